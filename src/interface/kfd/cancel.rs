// SPDX-License-Identifier: GPL-2.0

//! Cancelling one dispatch of an AQL queue.
//!
//! With the queue off the hardware, the packet is turned into a barrier that waits for nothing and
//! keeps its completion signal. If it had started, the queue's saved waves are discarded and the
//! queue is wound back, so that the command processor itself retires the packet.
//!
//! That firmware accepts this is inferred: amdkfd has no such call to compare with.

use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};

use crate::{
    abi::*,
    gpu::{QueueFormat, StoppedQueue},
    hw::trap,
    interface::ioctl::user_slice,
    log::reject,
    logic::aql::{PacketHead, Progress, Stage},
    mm::QueueBuffer,
    process::{Process, UserQueue},
};

/// Repeats an access to queue memory while that is being moved, which takes a moment.
fn retry<T>(mut access: impl FnMut() -> Result<T>) -> Result<T> {
    const ATTEMPTS: u32 = 1000;
    for _ in 1..ATTEMPTS {
        match access() {
            Err(error) if error == EAGAIN && !current!().signal_pending() => {
                fsleep(Delta::from_millis(1))
            }
            result => return result,
        }
    }
    access()
}

/// The ring of a stopped queue.
struct Packets<'a> {
    ring: &'a QueueBuffer,
    progress: Progress,
}

impl Packets<'_> {
    fn head(&self, index: u64) -> Result<PacketHead> {
        let mut head = PacketHead([0; 56]);
        retry(|| self.ring.read(self.progress.offset(index), &mut head.0))?;
        Ok(head)
    }

    /// Rewrites a dispatch so that it does nothing but complete.
    fn cancel(&self, index: u64) -> Result {
        let head = self.head(index)?;
        // The next packet to start may have had the runtime asked for scratch memory. ROCr then
        // reads it at any time, and aborts unless it is still a dispatch that needs some.
        let head = if index == self.progress.in_flight().end && head.needs_scratch() {
            head.with_kernel(trap::EMPTY_KERNEL)
        } else {
            head.to_barrier()
        };
        retry(|| self.ring.write(self.progress.offset(index), &head.0))
    }

    /// The dispatches in flight beside the one at `index`.
    fn overlapping(&self, index: u64) -> Result<KVec<u64>> {
        let mut overlapping = KVec::new();
        for other in self.progress.in_flight() {
            if other != index && self.head(other)?.is_dispatch() {
                overlapping.push(other, GFP_KERNEL)?;
            }
        }
        Ok(overlapping)
    }
}

pub(super) fn cancel_dispatch(
    process: &Process,
    args: &mut rkfd_ioctl_cancel_dispatch_args,
) -> Result {
    let room = core::mem::take(&mut args.num_lost) as usize;
    args.outcome = 0;
    if args.flags & !RKFD_CANCEL_FORCE != 0 {
        return Err(reject!(EINVAL, "flags {:#x} are unknown", args.flags));
    }
    let id = match args.ring_base_address {
        0 => args.queue_id,
        address => process.queue_with_ring(address)?,
    };
    process.with_queue(id, EINVAL, |_, queue| cancel(queue, args, room))
}

fn cancel(queue: &UserQueue, args: &mut rkfd_ioctl_cancel_dispatch_args, room: usize) -> Result {
    if queue.format != QueueFormat::Aql {
        return Err(reject!(
            EINVAL,
            "queue_id: only an AQL queue has dispatches to cancel"
        ));
    }

    let stopped = queue.handle.stop();
    let progress = retry(|| stopped.progress())?
        .ok_or_else(|| reject!(EINVAL, "the queue's read and write indices are corrupt"))?;
    let packets = Packets {
        ring: &queue.ring,
        progress,
    };
    let index = args.packet_index;
    args.outcome = match packets.progress.stage(index) {
        Stage::Finished => RKFD_CANCEL_ALREADY_FINISHED,
        Stage::Waiting if packets.head(index)?.is_dispatch() => {
            packets.cancel(index)?;
            RKFD_CANCEL_WAS_WAITING
        }
        Stage::InFlight if packets.head(index)?.is_dispatch() => {
            abort(&stopped, &packets, args, room)?;
            RKFD_CANCEL_WAS_RUNNING
        }
        _ => {
            return Err(reject!(
                EINVAL,
                "packet_index {} names no submitted dispatch",
                index
            ))
        }
    };
    Ok(())
}

/// Cancels a dispatch that has started, and names up to `room` of those that go with it.
fn abort(
    queue: &StoppedQueue<'_>,
    packets: &Packets<'_>,
    args: &mut rkfd_ioctl_cancel_dispatch_args,
    room: usize,
) -> Result {
    let lost = packets.overlapping(args.packet_index)?;
    args.num_lost = lost.len().try_into()?;
    let named = lost.get(..room).unwrap_or(&lost).as_bytes();
    (user_slice(args.lost_ptr, named.len())
        .writer()
        .write_slice(named))
    .map_err(|error| reject!(error, "lost_ptr cannot be written"))?;
    if !lost.is_empty() && args.flags & RKFD_CANCEL_FORCE == 0 {
        return Err(EBUSY);
    }

    lost.iter().try_for_each(|&index| packets.cancel(index))?;
    packets.cancel(args.packet_index)?;
    queue.rewind(packets.progress.offset(packets.progress.in_flight().start))
}
