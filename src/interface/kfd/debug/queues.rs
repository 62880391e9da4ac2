// SPDX-License-Identifier: GPL-2.0

//! Suspending queues, so that a debugger can read and edit their waves, and resuming them.

use kernel::prelude::*;

use super::request::Request;
use crate::{
    abi::*,
    interface::{
        ioctl::{read_array, write_field},
        kfd::wave_state::WaveState,
    },
    log::reject,
    process::{exception, UserQueue, MAX_QUEUES},
    sys::task::breathe,
};

/// Has `action` tell whether it has dealt with each queue of a list, marks those that it has not,
/// and counts the others.
fn for_each(
    request: &Request<'_>,
    (address, count): (u64, u32),
    mut action: impl FnMut(u32) -> Result<bool>,
) -> Result<u32> {
    request.attached()?.check_runtime()?;
    if address == 0 && count != 0 {
        return Err(reject!(EINVAL, "queue_array_ptr is null"));
    }
    let mut ids = read_array::<u32>("queue_array_ptr", address, count, MAX_QUEUES)?;
    let mut done = 0;
    for id in &mut ids {
        breathe()?;
        match action(*id) {
            Ok(true) => done += 1,
            Ok(false) => *id |= KFD_DBG_QUEUE_INVALID_MASK,
            Err(_) => *id |= KFD_DBG_QUEUE_ERROR_MASK,
        }
    }
    write_field("queue_array_ptr", address, ids.as_bytes()).map(|()| done)
}

/// `grace_period` has no use, since a wave is saved wherever it is.
pub(super) fn suspend(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_suspend_queues_args,
) -> Result<u32> {
    for_each(request, (args.queue_array_ptr, args.num_queues), |id| {
        let mut target = request.attached()?;
        target.check_runtime()?;
        let suspend = |queue: &UserQueue| {
            // The debugger means an earlier queue, whose number this one has got.
            let (exceptions, source) = (target.exceptions(), queue.exceptions.source());
            (exceptions.take(source, 0) & exception(EC_QUEUE_NEW) == 0).then(|| {
                queue.handle.suspend();
                exceptions.take(source, args.exception_mask);
                (queue.save_area.clone()).map(|area| (area.start, WaveState::of(queue)))
            })
        };
        let suspended = target.with_queue(id, suspend).flatten();
        drop(target);
        if let Some(Some((address, state))) = &suspended {
            let state = state.as_ref().map_err(|error| *error)?;
            let written = state.write(*address, |at, bytes| request.target.write(at, bytes));
            written
                .map_err(|error| reject!(error, "queue {id}: its save area cannot be written"))?;
        }
        Ok(suspended.is_some())
    })
}

pub(super) fn resume(
    request: &Request<'_>,
    args: &mut kfd_ioctl_dbg_trap_resume_queues_args,
) -> Result<u32> {
    let list = (args.queue_array_ptr, args.num_queues);
    for_each(request, list, |id| Ok(request.attached()?.resume(id)))
}
