// SPDX-License-Identifier: GPL-2.0

//! Launches waves: shares the worker threads among the queues, in proportion to their weights.

use super::cp::Cp;
use super::hqd::Hqd;
use super::perfmon::sqtt::Activity;
use super::queue::Queue;
use super::slice::{Outcome, Probes, TimeSlice};
use super::sq::Sq;
use crate::bits::Bits;
use crate::chip::regs::*;
use crate::chip::{CuMask, MAX_XCCS, PAGE_SIZE};
use crate::fabric::ih::{client, source, IvEntry};
use crate::fabric::instruments::record::Record;
use crate::fabric::memory::{AccessError, ProtectionFault, VmContext};
use crate::fabric::Fabric;
use crate::report::report;
use std::time::Instant;
use vgpu_check::Guest;
use vgpu_shader::{Message, Stop, WaveState, Workgroup};

#[derive(Default)]
pub struct Spi {
    sqs: [Sq; MAX_XCCS],
    /// The service that the queue which ran last had received.
    virtual_time: u64,
}

/// The slot's queue, if it has a workgroup to run, now or after its rest.
fn runnable(hqd: &Hqd) -> Option<&Queue> {
    let queue = hqd.queue()?;
    (!hqd.is_faulted() && queue.waves.can_run(queue.sh.cu_mask())).then_some(queue)
}

fn awake(cp: &Cp, now: Instant) -> impl Iterator<Item = &Queue> {
    let queues = cp.hqds().filter_map(runnable);
    queues.filter(move |queue| queue.waves.resting_until().is_none_or(|until| until <= now))
}

fn priority(hqd: &Hqd) -> u32 {
    let pipe = hqd.get(CP_HQD_PIPE_PRIORITY).bits(1, 0);
    (hqd.get(CP_HQD_QUEUE_PRIORITY).bits(3, 0) + 1) << pipe
}

impl Spi {
    pub fn sq(&mut self, xcc: u8) -> &mut Sq {
        &mut self.sqs[usize::from(xcc)]
    }

    /// Gives a queue that starts neither a claim nor a debt.
    pub fn admit(&self, queue: &mut Queue) {
        queue.waves.set_virtual_time(self.virtual_time);
    }

    pub fn has_slice(&self, cp: &Cp, now: Instant) -> bool {
        awake(cp, now).next().is_some()
    }

    /// Where the waves of the process with `pasid` are, as far as its queues have slots.
    pub fn survey(&self, cp: &Cp, fabric: &Fabric, pasid: u16) -> Vec<vgpu_report::Waves> {
        /// Each takes a search for its code object.
        const MOST_PLACES: usize = 32;
        let queues = cp.hqds().filter_map(Hqd::queue);
        let mut places = Vec::new();
        for queue in queues.filter(|queue| fabric.ih.pasid(queue.wave_vm()) == pasid) {
            let mut positions: Vec<_> = queue.waves.positions().collect();
            positions.sort_unstable();
            for same in positions
                .chunk_by(|a, b| a == b)
                .take(MOST_PLACES - places.len())
            {
                let (entry, pc, state) = same[0];
                let state = match state {
                    WaveState::Running => "running",
                    WaveState::AtBarrier => "waiting at a barrier",
                    WaveState::Stalled => "waiting for a page",
                    WaveState::Halted => "halted",
                };
                places.push(vgpu_report::Waves {
                    place: fabric.inspector(queue.wave_vm()).place(entry, &[pc]),
                    state: state.into(),
                    count: same.len(),
                });
            }
        }
        places
    }

    /// When the first resting queue wants to run again.
    pub fn next_wake(&self, cp: &Cp) -> Option<Instant> {
        let queues = cp.hqds().filter_map(runnable);
        queues.filter_map(|queue| queue.waves.resting_until()).min()
    }

    /// The next slice, of the queue that has had least.
    pub fn take_slice(
        &mut self,
        cp: &mut Cp,
        fabric: &mut Fabric,
        now: Instant,
    ) -> Option<TimeSlice> {
        let slot = awake(cp, now)
            .min_by_key(|queue| queue.waves.virtual_time())?
            .slot;
        let doorbell_id = cp[slot].doorbell_id();
        let queue = cp[slot].queue_mut()?;
        queue.waves.debug_control = self
            .sq(slot.xcc)
            .read(queue.wave_vm().vmid, SPI_GDBG_PER_VMID_CNTL);
        let (allocation, workgroup) = queue.waves.take(queue.sh.cu_mask())?;
        let most = &mut fabric.counters().most_workers_on_a_queue;
        *most = u64::max(*most, queue.waves.running().into());
        let dispatch = queue.waves.dispatch(allocation);
        let (program, checked) =
            dispatch.map_or_else(Default::default, |it| (it.program, it.checked));
        let checker = fabric.instruments.checker.clone().filter(|_| checked != 0);
        let probes = self.probes(fabric, queue, &workgroup);
        let relaunch = match probes {
            // Each workgroup has its tokens, and each compute unit its counters.
            Probes {
                traced: Some(_), ..
            } => None,
            Probes {
                perfcount: Some(_), ..
            } => {
                let own = 1 << (u32::from(probes.record.compute_unit) % CuMask::BITS);
                queue.waves.relaunch(allocation, own)
            }
            _ => queue.waves.relaunch(allocation, queue.sh.cu_mask()),
        };
        // Being idle earns no credit.
        self.virtual_time = self.virtual_time.max(queue.waves.virtual_time());
        queue.waves.set_virtual_time(self.virtual_time);
        Some(TimeSlice {
            slot,
            activation: queue.activation(),
            allocation,
            vm: queue.wave_vm(),
            context: self
                .sq(slot.xcc)
                .context(queue.wave_vm(), doorbell_id, fabric),
            workgroup,
            relaunch,
            gws: queue.gws(),
            program,
            check: checker.map(|checker| (checker, checked)),
            probes,
        })
    }

    fn probes(&mut self, fabric: &mut Fabric, queue: &mut Queue, workgroup: &Workgroup) -> Probes {
        let (pasid, enable) = (
            fabric.ih.pasid(queue.wave_vm()),
            queue.sh.perfcount_enable(),
        );
        let perfmon = &mut self.sq(queue.slot.xcc).perfmon;
        let perfcount = perfmon.counts(pasid, enable).then_some(enable);
        let record = Record {
            pasid,
            compute_unit: workgroup.placement().compute_unit,
            ..Record::default()
        };
        let trace = perfmon.trace(pasid);
        Probes {
            is_metered: fabric.instruments.profiler.wants(pasid) || perfcount.is_some(),
            perfcount,
            traced: trace.is_some().then_some(workgroup.is_new()),
            issues: trace
                .filter(|trace| trace.is_detailed(&record))
                .map(|_| Vec::new()),
            record,
            sample: queue.waves.traps.sampler.draw(),
            has_sampled: false,
        }
    }

    /// Gives the profilers what they wanted of a slice of `queue`.
    fn deliver_probes(
        &mut self,
        fabric: &mut Fabric,
        queue: &mut Queue,
        slice: &TimeSlice,
        stop: &Stop,
    ) {
        let (probes, record) = (&slice.probes, &slice.probes.record);
        if probes.is_metered {
            let (profiler, guest) = fabric.profiler(slice.vm);
            profiler.count(guest, &slice.program, record);
        }
        let perfmon = &mut self.sq(slice.slot.xcc).perfmon;
        if let Some(enable) = probes.perfcount {
            perfmon.count(fabric, slice.vm, enable, record);
        }
        if let Some((is_new, trace)) = probes.traced.zip(perfmon.trace(record.pasid)) {
            let activity = Activity {
                name: (queue.doorbell(), slice.allocation.slots.first),
                pipe: slice.slot.ring_id() % 16,
                entry: slice.program.entry,
                waves: slice.workgroup.waves(),
                is_new,
                has_ended: *stop == Stop::Done,
                issues: probes.issues.as_deref().unwrap_or_default(),
            };
            trace.add(fabric.inspector(slice.vm), record, &activity);
        }
    }

    /// Takes a workgroup back, and returns whether the other engines now have something to do.
    pub fn finish_slice(&mut self, cp: &mut Cp, fabric: &mut Fabric, outcome: Outcome) -> bool {
        let Outcome {
            mut slice,
            stop,
            effects,
            instructions,
            elapsed,
        } = outcome;
        fabric.counters().wave_instructions += instructions;
        let hqd = &mut cp[slice.slot];
        let (priority, leaving) = (priority(hqd), hqd.dequeue_request().is_some());
        let Some(queue) = hqd
            .queue_mut()
            .filter(|queue| queue.activation() == slice.activation)
        else {
            return false;
        };

        (queue.waves.traps.sampler).advance(instructions, slice.probes.has_sampled);
        self.deliver_probes(fabric, queue, &slice, &stop);
        let is_fault = matches!(stop, Stop::Fault { .. });
        let is_repeat = is_fault && std::mem::replace(&mut queue.waves.has_faulted, true);
        let incident = slice.workgroup.take_incident().filter(|_| !is_repeat);
        if let Some(incident) = incident {
            let workgroup = slice.workgroup.placement().id;
            fabric.note_incident(slice.vm, (slice.program.entry, workgroup), incident, &stop);
        }
        let weight = priority * queue.sh.cu_mask().count_ones().max(1);
        let share = (elapsed.as_nanos() as u64).div_ceil(weight.into());
        let waves = &mut queue.waves;
        waves.set_virtual_time(waves.virtual_time() + share);
        match stop {
            Stop::Done => waves.release(slice.allocation),
            Stop::Halted => waves.park(slice.allocation, slice.workgroup),
            _ => waves.put_back(slice.allocation, slice.workgroup, &stop),
        }
        let wakes_engines = leaving || waves.oldest_is_done() || !effects.bar_writes.is_empty();

        if effects.wrote {
            fabric.count_write(slice.vm);
        }
        for (page, access) in effects.retries {
            // The driver may have mapped the page since, and would take a report for a new fault.
            let now = fabric.memory().locate(slice.vm, page, 1, access);
            if let Err(error @ AccessError::Retry(_)) = now {
                fabric.raise_fault(slice.vm, page, access, error);
            }
        }
        match stop {
            Stop::Fault {
                address,
                access,
                trapped,
            } => {
                let unmapped = AccessError::Protection(ProtectionFault::NotPresent);
                if !is_repeat {
                    let error = effects.errors.get(&(address & !(PAGE_SIZE - 1)));
                    fabric.raise_fault(slice.vm, address, access, *error.unwrap_or(&unmapped));
                }
                if !trapped {
                    hqd.fault();
                }
            }
            Stop::Exception { pc, cause, .. } => report!("{cause}, in the wave at {pc:#x}"),
            _ => {}
        }
        for message in effects.messages {
            fabric.interrupt(message_entry(hqd, slice.vm, message));
        }
        for write in effects.bar_writes {
            fabric.post_write(write);
        }
        wakes_engines
    }
}

fn message_entry(hqd: &Hqd, vm: VmContext, message: Message) -> IvEntry {
    const FROM_INSTRUCTION: u32 = 26;
    let low = (message.data.bits(11, 0))
        .with_bit(13, message.privileged)
        .with_bits(17, 14, message.wave)
        .with_bit(FROM_INSTRUCTION, true)
        .with_bits(31, 28, message.data.bits(15, 12));
    IvEntry {
        client: client::SE0SH,
        source: source::SHADER_MESSAGE,
        ring: hqd.slot().ring_id(),
        vm,
        context: [low, message.data.bits(23, 16), 0],
    }
}
