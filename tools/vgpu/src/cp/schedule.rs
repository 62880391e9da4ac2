// SPDX-License-Identifier: GPL-2.0

//! Shares the worker threads among the queues, in proportion to their weights.

use super::dispatch::Dispatch;
use super::hqd::Hqd;
use super::queue::Queue;
use super::signal::Completion;
use super::waves::Lease;
use super::{CommandProcessor, Slot};
use crate::bits::{join, Bits};
use crate::gpu::Gpu;
use crate::ih::{client, source, Entry};
use crate::journal::{Place, Step};
use crate::memory::{Miss, Refusal, Space};
use crate::regs::*;
use crate::report::report;
use crate::worker::{Job, Outcome};
use std::time::Instant;
use vgpu_shader::{Context, Stop};

/// Says where a workgroup that is out with a worker belongs.
#[derive(Clone, Copy)]
pub struct Ticket {
    slot: Slot,
    activation: u64,
    lease: Lease,
}

/// The slot's queue, if it has a workgroup to run, now or after its rest.
fn runnable(hqd: &Hqd) -> Option<&Queue> {
    let queue = hqd.queue.as_deref()?;
    (!hqd.faulted && queue.waves.can_run(queue.sh.cu_mask())).then_some(queue)
}

fn weight(hqd: &Hqd, queue: &Queue) -> u64 {
    let pipe = hqd.get(CP_HQD_PIPE_PRIORITY).bits(1, 0);
    let priority = (hqd.get(CP_HQD_QUEUE_PRIORITY).bits(3, 0) + 1) << pipe;
    (priority * queue.sh.cu_mask().count_ones().max(1)).into()
}

impl CommandProcessor {
    fn awake(&self, now: Instant) -> impl Iterator<Item = &Queue> {
        let queues = self.hqds.iter().filter_map(runnable);
        queues.filter(move |queue| queue.waves.resting_until.is_none_or(|until| until <= now))
    }

    pub fn has_job(&self, now: Instant) -> bool {
        self.awake(now).next().is_some()
    }

    /// When the first resting queue wants to run again.
    pub fn next_wake(&self) -> Option<Instant> {
        let queues = self.hqds.iter().filter_map(runnable);
        queues.filter_map(|queue| queue.waves.resting_until).min()
    }
}

impl Gpu {
    pub(super) fn begin_dispatch(
        &mut self,
        queue: &mut Queue,
        dispatch: Dispatch,
        completion: Option<Completion>,
    ) {
        if queue.sh.cu_mask() == 0 {
            report!("a dispatch cannot start: the CU mask of its queue is empty");
        }
        self.counters.dispatches += 1;
        self.code_epoch += 1;
        let step = Step::Dispatch {
            code: dispatch.program.entry,
            workgroups: dispatch.grid.workgroups(),
        };
        self.log_packet(queue, queue.next_index(), step);
        queue.waves.begin(Some(dispatch), completion);
    }

    /// `index` counts for an AQL queue alone.
    pub(super) fn log_packet(&mut self, queue: &Queue, index: u64, step: Step) {
        let place = Place {
            space: queue.space,
            doorbell: self.cp[queue.slot].doorbell(),
            packet: queue.aql.then_some(index),
        };
        self.log_step(place, step);
    }

    /// The next slice, of the queue that has had least.
    pub fn take_job(&mut self, now: Instant) -> Option<Job> {
        let slot = self
            .cp
            .awake(now)
            .min_by_key(|queue| queue.waves.virtual_time)?
            .slot;
        let floor = self.cp.virtual_time;
        let hqd = &mut self.cp[slot];
        let (activation, doorbell_id) = (hqd.activation, hqd.doorbell_id());
        let queue = hqd.queue.as_mut()?;
        let (lease, workgroup) = queue.waves.take(queue.sh.cu_mask())?;
        let successors = queue.waves.successors(lease, queue.sh.cu_mask());
        // Being idle earns no credit.
        queue.waves.virtual_time = queue.waves.virtual_time.max(floor);
        let (space, gws) = (queue.space, queue.gws.clone());
        self.cp.virtual_time = queue.waves.virtual_time;
        Some(Job {
            ticket: Ticket {
                slot,
                activation,
                lease,
            },
            space,
            context: self.shader_context(space.vmid, doorbell_id),
            workgroup,
            successors,
            gws,
        })
    }

    fn shader_context(&mut self, vmid: u8, doorbell_id: u32) -> Context {
        let mut get = |index| *self.registers.of_vmid(vmid, index);
        let sh_mem_bases = get(SH_MEM_BASES);
        let mut address = |low| join(get(low), get(low + 1)).bits(39, 0) << 8;
        Context {
            vmid,
            sh_mem_bases,
            tba: Some(address(SQ_SHADER_TBA_LO)).filter(|&tba| tba != 0),
            tma: address(SQ_SHADER_TMA_LO),
            doorbell_id,
            code_epoch: self.code_epoch,
        }
    }

    pub fn finish_job(&mut self, outcome: Outcome) {
        let Outcome {
            job,
            stop,
            effects,
            instructions,
            elapsed,
        } = outcome;
        let Ticket {
            slot,
            activation,
            lease,
        } = job.ticket;
        self.counters.wave_instructions += instructions;
        let hqd = &self.cp[slot];
        let Some(queue) = hqd.queue.as_ref().filter(|_| hqd.activation == activation) else {
            return;
        };
        let share = (elapsed.as_nanos() as u64).div_ceil(weight(hqd, queue));

        let hqd = &mut self.cp[slot];
        let mut wakes_engines = !effects.bar_writes.is_empty() || hqd.dequeue_request().is_some();
        if let Some(Queue { waves, .. }) = hqd.queue.as_deref_mut() {
            waves.virtual_time += share;
            match stop {
                Stop::Done => waves.release(lease),
                Stop::Halted => waves.park(lease, job.workgroup),
                _ => waves.put_back(lease, job.workgroup, stop == Stop::Waiting),
            }
            wakes_engines |= waves.oldest_is_done();
        }

        if effects.wrote {
            self.count_write(job.space);
        }
        self.report_stop(slot, job.space, stop, effects.miss);
        for (bar, offset, data) in &effects.bar_writes {
            self.write_bar(*bar, *offset, data);
        }
        if wakes_engines {
            self.advance();
        }
    }

    fn report_stop(&mut self, slot: Slot, space: Space, stop: Stop, miss: Option<Miss>) {
        match stop {
            Stop::Fault { address, access } if !self.cp[slot].faulted => {
                let miss = miss.unwrap_or(Miss::Refused(Refusal::NotPresent));
                self.raise_fault(space, address, access, miss);
                self.cp[slot].faulted = true;
            }
            Stop::Interrupt {
                data,
                privileged,
                wave,
            } => {
                const FROM_INSTRUCTION: u32 = 1 << 26;
                let origin = u32::from(privileged) << 13 | u32::from(wave & 0xf) << 14;
                let low = data.bits(11, 0) | data.bits(15, 12) << 28;
                self.interrupt(Entry {
                    client: client::SE0SH,
                    source: source::SHADER_MESSAGE,
                    ring: slot.ring_id(),
                    space,
                    context: [low | origin | FROM_INSTRUCTION, data.bits(23, 16)],
                });
            }
            Stop::Exception { pc, cause, .. } => report!("{cause}, in the wave at {pc:#x}"),
            _ => {}
        }
    }
}
