// SPDX-License-Identifier: GPL-2.0

//! One process, and what the model says about its packets.

use crate::allocations::Allocations;
use crate::findings::{Reporter, Spot};
use crate::history::{History, Kind};
use crate::log::{self, kind, Event, Header};
use crate::order::{Clock, Order, Work};
use crate::shadow::{Conflict, Shadow};
use crate::sites::Kernel;
use crate::watch::{Group, Watcher};
use crate::Guest;
use rustc_hash::FxHashMap;
use std::mem::offset_of;
use vgpu_report::{HostCall, Side};
use vgpu_shader::{Observer, Placement, Program, Stop};
use zerocopy::{FromBytes, IntoBytes};

/// Where a signal has its value.
const SIGNAL_VALUE: u64 = 8;

/// What an AQL packet says about its kernel.
#[derive(Clone, Copy)]
pub struct Launch {
    /// Its registers.
    pub program: Program,
    /// The LDS of a workgroup, before any rounding.
    pub lds_bytes: u32,
    /// The scratch memory of a lane.
    pub private_bytes: u32,
    /// Where the queue's scratch memory starts.
    pub scratch: u64,
}

pub struct Dispatch {
    pub launch: Launch,
    pub work: Work,
    /// Its place in [`Memory::kernels`].
    pub kernel: u32,
    pub clock: Clock,
    /// What its workgroups that have ended knew.
    pub learnt: u64,
}

/// What is known about a process's memory, and who has used it.
#[derive(Default)]
pub struct Memory {
    pub allocations: Allocations,
    pub shadow: Shadow,
    pub history: History,
    pub kernels: Vec<Kernel>,
}

impl Memory {
    /// Keeps the allocations alone. That can hide a bug, and never shows a false one.
    pub fn forget(&mut self) {
        if self.history.bytes() != 0 {
            self.allocations.share_all();
            self.history.clear();
            self.shadow = Shadow::default();
        }
    }

    pub fn footprint(&self) -> [usize; 2] {
        let [covered, taken] = self.shadow.footprint();
        [covered, taken + self.history.bytes()]
    }

    pub fn describe(&self, address: u64) -> (String, Vec<HostCall>) {
        let found = self.allocations.near(address);
        found.map_or((format!("{address:#x}"), Vec::new()), |found| {
            found.describe(address)
        })
    }

    fn kernel_of(&self, conflict: Conflict) -> Option<(&Kernel, [u32; 3])> {
        let (kernel, workgroup) = self.history.entry(conflict.earlier)?.workgroup?;
        Some((&self.kernels[kernel as usize], workgroup))
    }

    pub fn spot_of(&self, conflict: Conflict) -> Spot {
        let found = self.kernel_of(conflict);
        found.map_or(Spot::default(), |(kernel, _)| {
            kernel.spot(conflict.earlier.site())
        })
    }

    pub fn side_of(&self, conflict: Conflict, guest: &dyn Guest) -> Side {
        let Some((kernel, workgroup)) = self.kernel_of(conflict) else {
            let action = ["the earlier read", "the earlier write"][usize::from(conflict.is_write)];
            return Side {
                action: action.into(),
                ..Side::default()
            };
        };
        let action = match (conflict.earlier.kind(), conflict.is_write) {
            (Kind::Accumulating, _) => "the earlier atomic",
            (_, true) => "the earlier store",
            (_, false) => "the earlier load",
        };
        Side {
            action: action.into(),
            place: Some(kernel.place(guest, conflict.earlier.site())),
            workgroup: Some(workgroup),
            wave: Some(conflict.earlier.wave()),
            lane: None,
        }
    }
}

/// This GPU's view of the process's [`log`].
#[derive(Clone, Copy)]
struct Reader {
    address: u64,
    session: u64,
    tail: usize,
}

#[derive(Default)]
pub struct Process {
    pub memory: Memory,
    pub order: Order,
    reader: Option<Reader>,
    /// By their entry points.
    kernels: FxHashMap<u64, u32>,
    /// Those in flight, by their serial numbers.
    dispatches: FxHashMap<u32, (Dispatch, FxHashMap<[u32; 3], Group>)>,
}

/// The checker, at work on one process. Queues go by their doorbells.
pub struct Session<'a> {
    pub(crate) process: &'a mut Process,
    pub(crate) reporter: &'a mut Reporter,
    pub(crate) serial: &'a mut u32,
    pub(crate) guest: &'a dyn Guest,
}

impl Session<'_> {
    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.guest
            .read(address, value.as_mut_bytes())
            .map(|()| value)
    }

    /// Hears of a barrier-AND packet's reserved fields, which may announce a [`log`].
    pub fn announce(&mut self, marker: u32, address: u64) {
        let tail = marker.wrapping_sub(log::ANNOUNCEMENT) as usize;
        let header = (tail < log::MOST_GPUS).then(|| self.read::<Header>(address));
        let Some(Header { session, .. }) = header.flatten() else {
            return;
        };
        if self
            .process
            .reader
            .is_none_or(|reader| reader.session != session)
        {
            *self.process = Process::default();
            self.process.reader = Some(Reader {
                address,
                session,
                tail,
            });
        }
    }

    /// Follows the log, and returns whether it tells of all that orders this GPU's packets.
    fn follow(&mut self, reader: Reader) -> Option<bool> {
        let header = self.read::<Header>(reader.address)?;
        let unread = header.tails[reader.tail]..header.head;
        let count = unread.end.checked_sub(unread.start)?;
        (header.session == reader.session && count <= log::CAPACITY).then_some(())?;
        for index in unread {
            let mut event: Event = self.read(reader.address.wrapping_add(log::place_of(index)))?;
            // Another GPU's copy engine may write to it.
            if event.kind == kind::ALLOCATED_ON_GPU && header.gpus != 1 {
                event.kind = kind::ALLOCATED;
            }
            let Process { memory, order, .. } = &mut *self.process;
            match event.kind {
                kind::SAW => order.host_saw(event.address.wrapping_add(SIGNAL_VALUE)),
                kind::AWAITS => order.host_awaits(event.address.wrapping_add(SIGNAL_VALUE)),
                kind::WAITED => order.host_saw_everything(),
                _ => (memory.allocations.apply(&event).into_iter())
                    .for_each(|range| memory.shadow.forget(range)),
            }
        }
        let tail = offset_of!(Header, tails) + reader.tail * size_of::<u64>();
        self.guest
            .write(reader.address.wrapping_add(tail as u64), header.head);
        Some(header.gpus == 1)
    }

    fn catch_up(&mut self) {
        match self.process.reader.map(|reader| self.follow(reader)) {
            Some(Some(true)) => {}
            // The PASID is another process's now.
            Some(None) => *self.process = Process::default(),
            _ => self.process.order.host_saw_everything(),
        }
    }

    /// A packet starts, or has stopped waiting. Returns the number of its queue.
    pub fn start(&mut self, doorbell: u32, after_earlier_ones: bool) -> usize {
        self.catch_up();
        let queue = self.process.order.queue(doorbell);
        self.process.order.start(queue, after_earlier_ones);
        queue
    }

    pub(crate) fn start_work(&mut self, doorbell: u32, after_earlier_ones: bool) -> (Work, Clock) {
        let queue = self.start(doorbell, after_earlier_ones);
        if self.process.memory.history.is_spent() && self.process.dispatches.is_empty() {
            self.process.memory.forget();
        }
        *self.serial = self.serial.saturating_add(1);
        let work = Work {
            queue,
            serial: *self.serial,
        };
        (work, self.process.order.started(queue).clone())
    }

    /// A queue has seen the value at `address` that it waited for.
    pub fn wait(&mut self, doorbell: u32, address: u64) {
        let queue = self.process.order.queue(doorbell);
        self.process.order.wait(queue, address & !7);
    }

    /// A queue is about to change the value at `address`, for all that it has retired.
    pub fn signal(&mut self, doorbell: u32, address: u64) {
        self.catch_up();
        let queue = self.process.order.queue(doorbell);
        self.process.order.signal(queue, address & !7);
    }

    /// A dispatch starts. Returns the number that it goes by, which is never zero.
    pub fn dispatch(&mut self, doorbell: u32, after_earlier_ones: bool, launch: Launch) -> u32 {
        let (work, clock) = self.start_work(doorbell, after_earlier_ones);
        let Process {
            memory,
            kernels,
            dispatches,
            ..
        } = &mut *self.process;
        let kernel = *kernels.entry(launch.program.entry).or_insert_with(|| {
            memory
                .kernels
                .push(Kernel::new(work.serial, launch.program.entry));
            memory.kernels.len() as u32 - 1
        });
        let dispatch = Dispatch {
            launch,
            work,
            kernel,
            clock,
            learnt: 0,
        };
        dispatches.insert(work.serial, (dispatch, FxHashMap::default()));
        work.serial
    }

    /// Has `run` run a workgroup of a dispatch under an observer, unless the dispatch is unknown.
    pub fn watch(
        &mut self,
        dispatch: u32,
        placement: &Placement,
        run: impl FnOnce(&mut dyn Observer) -> Stop,
    ) -> Option<Stop> {
        let Process {
            memory,
            order,
            dispatches,
            ..
        } = &mut *self.process;
        let (dispatch, groups) = dispatches.get_mut(&dispatch)?;
        let new = || Group::new(dispatch, placement, &mut memory.history);
        let group = groups.entry(placement.id).or_insert_with(new);
        let stop = run(&mut Watcher {
            memory,
            order,
            dispatch,
            group,
            reporter: self.reporter,
            guest: self.guest,
            runs: Vec::new(),
        });
        if stop == Stop::Done {
            dispatch.learnt = dispatch.learnt.max(group.known());
            groups.remove(&placement.id);
        }
        Some(stop)
    }

    /// All workgroups of a dispatch have ended.
    pub fn retire(&mut self, dispatch: u32) {
        if let Some((mut dispatch, _)) = self.process.dispatches.remove(&dispatch) {
            dispatch.clock.known = dispatch.clock.known.max(dispatch.learnt);
            self.process.order.finish(dispatch.work, &dispatch.clock);
        }
    }
}
