// SPDX-License-Identifier: GPL-2.0

//! The names that user space has for fences, and the ioctls that wait for them or pass them on.

use kernel::prelude::*;

use super::file::{Call, File};
use crate::{
    abi::*,
    hw::submit::Engine,
    interface::ioctl::{read_array, reply},
    log::reject,
    submit::RingId,
    sys::{
        cgroup::GFP_CHARGED,
        fence::{Deadline, Fence},
        syncobj::{SyncPoint, Syncobj},
    },
};

/// The most fences that one call may wait for, and the most sync objects that it may signal.
pub(super) const MAX_FENCES: u32 = 4096;

/// The engine that amdgpu knows as `ip_type`, if the chip has one.
pub(super) fn engine(ip_type: u32) -> Option<Engine> {
    match ip_type {
        AMDGPU_HW_IP_COMPUTE => Some(Engine::Compute),
        AMDGPU_HW_IP_DMA => Some(Engine::Sdma),
        _ => None,
    }
}

pub(super) fn ring_id(ip_type: u32, ip_instance: u32, ring: u32) -> Result<RingId> {
    let engine = engine(ip_type).filter(|_| ip_instance == 0);
    engine
        .and_then(|engine| RingId::new(engine, ring))
        .ok_or_else(|| {
            reject!(
                EINVAL,
                "ip_type {ip_type}, ip_instance {ip_instance} and ring {ring} name no ring"
            )
        })
}

/// The fence by which a submission of the file has ended, or else `started`.
pub(super) fn submitted_fence(
    file: &File,
    name: &drm_amdgpu_fence,
    started: bool,
) -> Result<Fence> {
    let context = file.context(name.ctx_id)?;
    let (ring, number) = (
        ring_id(name.ip_type, name.ip_instance, name.ring)?,
        name.seq_no,
    );
    (context.fence(ring, number, started))
        .ok_or_else(|| reject!(EINVAL, "sequence number {number} has not been given out"))
}

/// The fence that a sync object holds at `point`.
pub(super) fn held_fence(call: &Call<'_>, handle: u32, point: u64, flags: u32) -> Result<Fence> {
    Syncobj::find_fence(&call.caller, handle, point, flags).map_err(|error| match error {
        ERESTARTSYS => error,
        _ => reject!(error, "sync object {handle} has no fence at point {point}"),
    })
}

/// A place for a fence in a sync object. amdgpu's error for an `unknown` one differs among calls.
pub(super) fn point(call: &Call<'_>, handle: u32, point: u64, unknown: Error) -> Result<SyncPoint> {
    let syncobj = Syncobj::find(&call.caller, handle);
    syncobj
        .ok_or_else(|| reject!(unknown, "handle {handle} names no sync object"))?
        .at(point)
}

/// Whether `fence` has signalled by `deadline`. If its submission failed, this fails likewise.
fn wait(fence: &Fence, deadline: Deadline) -> Result<bool> {
    fence.wait(deadline)?;
    fence.outcome().transpose().map(|ended| ended.is_some())
}

/// The answer is whether the submission is still busy.
pub(super) fn wait_one(file: &File, args: &mut drm_amdgpu_wait_cs_in) -> Result {
    let name = drm_amdgpu_fence {
        ctx_id: args.ctx_id,
        ip_type: args.ip_type,
        ip_instance: args.ip_instance,
        ring: args.ring,
        seq_no: args.handle,
    };
    let ended = wait(
        &submitted_fence(file, &name, false)?,
        Deadline(args.timeout),
    )?;
    reply(args, u64::from(!ended))
}

/// The answer is whether the wait ended in time, and the index of the fence that ended it.
pub(super) fn wait_many(file: &File, args: &mut drm_amdgpu_wait_fences_in) -> Result {
    let (mut fences, deadline) = (KVVec::new(), Deadline(args.timeout_ns));
    for name in read_array("fences", args.fences, args.fence_count, MAX_FENCES)? {
        fences.push(submitted_fence(file, &name, false)?, GFP_CHARGED)?;
    }
    if fences.is_empty() {
        return Err(reject!(EINVAL, "fence_count is zero"));
    } else if args.wait_all != 0 {
        let first_busy = fences
            .iter()
            .map(|fence| wait(fence, deadline))
            .find(|ended| *ended != Ok(true));
        return reply(args, u32::from(first_busy.unwrap_or(Ok(true))?));
    }
    let Some(first) = Fence::wait_for_any(&fences, deadline)? else {
        return reply(args, [0, u32::MAX]);
    };
    wait(fences.get(first).ok_or(EINVAL)?, deadline)?;
    reply(args, [1, first as u32])
}

pub(super) fn fence_to_handle(call: &Call<'_>, args: &mut drm_amdgpu_fence_to_handle_in) -> Result {
    let fence = submitted_fence(call, &args.fence, false)?;
    let handle = match args.what {
        AMDGPU_FENCE_TO_HANDLE_GET_SYNCOBJ => Syncobj::new(&fence)?.open(&call.caller),
        AMDGPU_FENCE_TO_HANDLE_GET_SYNCOBJ_FD => Syncobj::new(&fence)?.install(),
        AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD => fence.install(),
        what => Err(reject!(EINVAL, "what {what} is unknown")),
    };
    reply(args, handle?)
}
