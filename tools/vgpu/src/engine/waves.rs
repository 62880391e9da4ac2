// SPDX-License-Identifier: GPL-2.0

//! The work that one queue has in flight, and its resident workgroups.
//!
//! Each queue has the wave slots of all its compute units to itself, so that none can keep
//! another from starting. What is resident always fits the queue's save area.

use super::debug::{HostTrap, PendingTraps};
use super::dispatch::Dispatch;
use super::relaunch::{next_compute_unit, Relaunch, SharedDispatch};
use super::slots::{SlotRun, WaveSlots};
use crate::chip::{CuMask, Shape};
use crate::fabric::Stall;
use fastrand::Rng;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use vgpu_shader::{Placement, Program, Seat, Stop, WaveState, Workgroup};

pub const MAX_IN_FLIGHT: usize = 8;
/// How long a queue rests when each of its workgroups only waits.
const REST: Duration = Duration::from_micros(100);
/// And when each waits for a page. Drivers answer by a doorbell, which ends this.
const REST_FOR_PAGES: Duration = Duration::from_millis(2);

/// For how many milliseconds a seed holds a dispatch back.
const HOLD_MS: std::ops::Range<u64> = 5..15;

/// What remains to be done when an AQL packet retires.
#[derive(Clone, Copy, Default)]
pub struct Completion {
    pub signal: u64,
    /// The clock when the packet started, if the queue is being profiled, else zero.
    pub started: u64,
    /// The runtime wants its scratch memory back afterwards.
    pub reclaims_scratch: bool,
}

/// A packet that has started and not retired.
pub struct InFlight {
    pub dispatch: Option<SharedDispatch>,
    /// Present for an AQL packet.
    pub completion: Option<Completion>,
    /// Its workgroups that have been launched and have not ended.
    resident: u32,
}

impl InFlight {
    fn next_workgroup(&self) -> Option<(Dispatch, Placement)> {
        let dispatch = *self.dispatch.as_ref()?.lock();
        Some((dispatch, dispatch.grid.peek()?))
    }

    fn is_done(&self) -> bool {
        self.resident == 0 && self.next_workgroup().is_none()
    }
}

/// What a resident workgroup holds.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// The packet that it belongs to, counted from the queue's start.
    pub packet: u64,
    pub slots: SlotRun,
    pub save_bytes: usize,
}

pub struct Waves {
    in_flight: VecDeque<InFlight>,
    /// The packets that have retired since the queue's start.
    retired: u64,
    ready: VecDeque<(Allocation, Workgroup)>,
    halted: Vec<(Allocation, Workgroup)>,
    /// No further slice starts: a dequeue is waiting for the running ones.
    paused: bool,
    /// The host time that the queue has had, divided by its weight.
    virtual_time: u64,
    resting_until: Option<Instant>,
    running: u32,
    shape: Shape,
    slots: WaveSlots,
    save_bytes: usize,
    save_capacity: usize,
    /// Where the last workgroup that had no predecessor was launched.
    compute_unit: u8,
    /// Slices in a row that ended with nothing to do but wait.
    waits: usize,
    /// The shortest rest that any of them asked for.
    rest: Duration,
    shuffle: Option<Shuffle>,
    /// Where the waves of the workgroups that workers have were, when those were taken.
    lent: Vec<(Allocation, Vec<(u64, WaveState)>)>,
    /// SPI_GDBG_PER_VMID_CNTL, for the workgroups that launch next.
    pub(super) debug_control: u32,
    pub(super) traps: PendingTraps,
    /// A wave has met a page fault. Those of the others, which soon follow, are not reported.
    pub(super) has_faulted: bool,
}

/// What a seed does to the order of things.
struct Shuffle {
    seed: u64,
    random: Rng,
    held_until: Option<Instant>,
}

impl Waves {
    /// `save_capacity` is the room for workgroups in the queue's save area.
    pub(super) fn new(shape: Shape, save_capacity: usize, seed: Option<u64>) -> Self {
        Self {
            in_flight: VecDeque::new(),
            retired: 0,
            ready: VecDeque::new(),
            halted: Vec::new(),
            paused: false,
            virtual_time: 0,
            resting_until: None,
            running: 0,
            shape,
            slots: WaveSlots::new(shape.wave_slots()),
            save_bytes: 0,
            save_capacity,
            compute_unit: u8::MAX,
            waits: 0,
            rest: REST,
            shuffle: seed.map(|seed| Shuffle {
                seed,
                random: Rng::with_seed(seed),
                held_until: None,
            }),
            lent: Vec::new(),
            debug_control: 0,
            traps: PendingTraps::default(),
            has_faulted: false,
        }
    }

    /// Oldest first.
    pub fn in_flight(&self) -> &VecDeque<InFlight> {
        &self.in_flight
    }

    /// The workgroups that no worker has. Their packets are counted from the oldest in flight.
    pub(super) fn resident(&self) -> Vec<(Seat, &Workgroup)> {
        let seat = |allocation: Allocation| Seat {
            packet: (allocation.packet - self.retired) as u32,
            first_slot: allocation.slots.first,
            scratch_slots_per_engine: (self.dispatch(allocation))
                .map_or(0, |it| it.scratch_waves.div_ceil(self.shape.engines())),
        };
        let mut resident: Vec<_> = (self.ready.iter().chain(&self.halted))
            .map(|(allocation, workgroup)| (seat(*allocation), workgroup))
            .collect();
        // The control stack then needs one word for the sizes of all of a packet's waves.
        resident.sort_by_key(|(seat, _)| seat.packet);
        resident
    }

    /// Adds a saved workgroup, unless its packet is not in flight or its slots are taken.
    pub(super) fn restore(&mut self, allocation: Allocation, workgroup: Workgroup) -> Option<()> {
        self.admit(allocation)?;
        self.ready.push_back((allocation, workgroup));
        Some(())
    }

    /// Stops or allows further slices, and returns whether all have come to rest.
    pub(super) fn pause(&mut self, paused: bool) -> bool {
        self.paused = paused;
        paused && self.running == 0
    }

    pub(super) fn resting_until(&self) -> Option<Instant> {
        let held_until = self.shuffle.as_ref().and_then(|shuffle| shuffle.held_until);
        self.resting_until.max(held_until)
    }

    /// For each resident wave: where its kernel starts, where it is, and what it does there.
    pub fn positions(&self) -> impl Iterator<Item = (u64, u64, WaveState)> + '_ {
        let at_rest = self.ready.iter().chain(&self.halted);
        let at_rest =
            at_rest.map(|(allocation, workgroup)| (*allocation, workgroup.positions().collect()));
        at_rest
            .chain(self.lent.clone())
            .flat_map(|(allocation, waves)| {
                let entry = self
                    .dispatch(allocation)
                    .map_or(0, |dispatch| dispatch.program.entry);
                Vec::into_iter(waves).map(move |(pc, state)| (entry, pc, state))
            })
    }

    pub(super) fn virtual_time(&self) -> u64 {
        self.virtual_time
    }

    pub(super) fn set_virtual_time(&mut self, time: u64) {
        self.virtual_time = time;
    }

    pub(super) fn running(&self) -> u32 {
        self.running
    }

    /// Whether some workgroup has yet to end.
    pub(super) fn has_work(&self) -> bool {
        !self.in_flight.iter().all(InFlight::is_done)
    }

    pub(super) fn can_be_saved(&self) -> bool {
        self.save_capacity > 0 && self.save_bytes <= self.save_capacity
    }

    pub fn oldest_is_done(&self) -> bool {
        self.in_flight.front().is_some_and(InFlight::is_done)
    }

    pub fn wait_for_room(&self) -> Result<(), Stall> {
        let room = self.in_flight.len() < MAX_IN_FLIGHT;
        room.then_some(()).ok_or(Stall::Sleep)
    }

    pub fn begin(&mut self, dispatch: Option<Dispatch>, completion: Option<Completion>) {
        let is_first = dispatch.is_some() && self.shuffle.is_some() && !self.has_work();
        if let Some(shuffle) = self.shuffle.as_mut().filter(|_| is_first) {
            // Its order then depends on nothing that came before.
            shuffle.random.seed(shuffle.seed);
            shuffle.held_until =
                Some(Instant::now() + Duration::from_millis(shuffle.random.u64(HOLD_MS)));
        }
        self.in_flight.push_back(InFlight {
            dispatch: dispatch.map(Mutex::new).map(Arc::new),
            completion,
            resident: 0,
        });
        self.resting_until = None;
    }

    pub fn retire(&mut self) {
        self.in_flight.pop_front();
        self.retired += 1;
    }

    /// Whether [`Waves::take`] has a workgroup to give.
    pub(super) fn can_run(&self, cu_mask: CuMask) -> bool {
        !self.paused
            && self.running < cu_mask.count_ones()
            && (!self.ready.is_empty() || self.plan_launch(cu_mask).is_some())
    }

    /// Gives out a workgroup for a slice: a new one if there is room, else the next in turn.
    pub(super) fn take(&mut self, cu_mask: CuMask) -> Option<(Allocation, Workgroup)> {
        let (allocation, mut workgroup) = match self.shuffle {
            None => self.launch(cu_mask).or_else(|| self.resume(0))?,
            Some(_) => self.take_any(cu_mask)?,
        };
        self.traps.deliver(allocation.slots, &mut workgroup);
        self.running += 1;
        Some((allocation, workgroup))
    }

    /// Has the waves that there are take `trap`, in their next slices.
    pub(super) fn host_trap(&mut self, trap: HostTrap, cu_mask: CuMask) {
        if self.has_work() {
            self.traps.add(trap, &self.slots, cu_mask.count_ones());
            self.wake();
        }
    }

    /// Workgroups still launch in order, which kernels that wait for earlier ones rely on.
    fn take_any(&mut self, cu_mask: CuMask) -> Option<(Allocation, Workgroup)> {
        while let Some(launched) = self.launch(cu_mask) {
            self.ready.push_back(launched);
        }
        let random = &mut self.shuffle.as_mut()?.random;
        let (index, seed) = (random.choice(0..self.ready.len())?, random.u64(..));
        let (allocation, mut workgroup) = self.resume(index)?;
        workgroup.shuffle(seed);
        Some((allocation, workgroup))
    }

    fn resume(&mut self, index: usize) -> Option<(Allocation, Workgroup)> {
        let (allocation, workgroup) = self.ready.remove(index)?;
        self.lent
            .push((allocation, workgroup.positions().collect()));
        Some((allocation, workgroup))
    }

    fn end_slice(&mut self, allocation: Allocation) {
        self.running -= 1;
        self.lent.retain(|(lent, _)| lent.slots != allocation.slots);
    }

    pub(super) fn dispatch(&self, allocation: Allocation) -> Option<Dispatch> {
        Some(*self.dispatch_of(allocation)?.lock())
    }

    /// What may follow the workgroup that holds `allocation`, and inherit it.
    pub(super) fn relaunch(&self, allocation: Allocation, cu_mask: CuMask) -> Option<Relaunch> {
        self.shuffle.is_none().then_some(())?;
        Some(Relaunch::new(
            self.dispatch_of(allocation)?.clone(),
            cu_mask,
            self.debug_control,
        ))
    }

    fn dispatch_of(&self, allocation: Allocation) -> Option<&SharedDispatch> {
        let packet = &self.in_flight[(allocation.packet - self.retired) as usize];
        packet.dispatch.as_ref()
    }

    /// Takes back a workgroup that can run on after `stop`.
    pub(super) fn put_back(&mut self, allocation: Allocation, workgroup: Workgroup, stop: &Stop) {
        self.end_slice(allocation);
        self.ready.push_back((allocation, workgroup));
        self.resting_until = None;
        let rest = match stop {
            Stop::Waiting => REST,
            Stop::Stalled => REST_FOR_PAGES,
            _ => return self.wake(),
        };
        self.rest = match self.waits {
            0 => rest,
            _ => rest.min(self.rest),
        };
        self.waits += 1;
        if self.waits >= self.ready.len() + self.running as usize {
            self.waits = 0;
            self.resting_until = Some(Instant::now() + self.rest);
        }
    }

    /// Gives every workgroup another slice before the next rest.
    pub(super) fn wake(&mut self) {
        (self.waits, self.resting_until) = (0, None);
    }

    pub(super) fn park(&mut self, allocation: Allocation, workgroup: Workgroup) {
        self.end_slice(allocation);
        self.halted.push((allocation, workgroup));
    }

    /// Frees what a workgroup that has ended held.
    pub(super) fn release(&mut self, allocation: Allocation) {
        self.end_slice(allocation);
        self.slots.set_in_use(allocation.slots, false);
        self.save_bytes -= allocation.save_bytes;
        self.in_flight[(allocation.packet - self.retired) as usize].resident -= 1;
        self.resting_until = None;
    }

    /// Accounts for a workgroup, unless its packet is not in flight or its slots are taken.
    fn admit(&mut self, allocation: Allocation) -> Option<()> {
        let packet = self
            .in_flight
            .get_mut((allocation.packet - self.retired) as usize)?;
        self.slots.are_free(allocation.slots).then(|| {
            packet.resident += 1;
            self.slots.set_in_use(allocation.slots, true);
            self.save_bytes += allocation.save_bytes;
        })
    }

    /// Workgroups launch in order, each when there are slots and save space for it.
    fn plan_launch(&self, cu_mask: CuMask) -> Option<(Allocation, Placement)> {
        let mut packets = (self.retired..).zip(&self.in_flight);
        let (packet, (dispatch, mut placement)) =
            packets.find_map(|(number, packet)| Some((number, packet.next_workgroup()?)))?;

        let cus = cu_mask.count_ones();
        let save_bytes = dispatch.program.saved_bytes(placement.size).ok()?;
        let mut room = cus as usize * self.shape.chip.save_area_bytes_per_cu();
        if self.save_capacity > 0 {
            room = room.min(self.save_capacity);
        }
        if self.save_bytes > 0 && self.save_bytes + save_bytes > room {
            return None;
        }

        let waves = dispatch.program.waves(placement.size).ok()? as u32;
        let mut limit = cus * self.shape.chip.waves_per_cu;
        if dispatch.scratch_waves > 0 {
            limit = limit.min(dispatch.scratch_waves.max(waves));
        }
        let slots = self.slots.find(waves, limit)?;

        placement.compute_unit = next_compute_unit(cu_mask, self.compute_unit);
        let bytes_per_wave = dispatch.program.scratch_bytes_per_wave;
        placement.scratch_offset = slots.first.wrapping_mul(bytes_per_wave);
        Some((
            Allocation {
                packet,
                slots,
                save_bytes,
            },
            placement,
        ))
    }

    fn launch(&mut self, cu_mask: CuMask) -> Option<(Allocation, Workgroup)> {
        let (allocation, mut placement) = self.plan_launch(cu_mask)?;
        let mut dispatch = self.dispatch_of(allocation)?.lock();
        // A worker may have taken the one that was planned.
        placement.id = dispatch.grid.take(placement.size)?;
        let program = Program {
            debug_control: self.debug_control,
            ..dispatch.program
        };
        drop(dispatch);
        let workgroup = Workgroup::new(&program, &placement).ok()?;
        self.admit(allocation)?;
        self.compute_unit = placement.compute_unit;
        self.waits = 0;
        Some((allocation, workgroup))
    }
}
