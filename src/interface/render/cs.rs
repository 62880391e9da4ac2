// SPDX-License-Identifier: GPL-2.0

//! `AMDGPU_CS`, which puts a submission in order with all others that use its buffers.

use core::mem::take;
use kernel::{prelude::*, sync::Arc};

use super::{
    chunks::Request,
    file::{Call, Handles},
};
use crate::{
    abi::*,
    interface::ioctl::reply,
    log::reject,
    mm::GemObject,
    submit::Job,
    sys::{cgroup::GFP_CHARGED, resv::Resv},
};

pub(super) fn submit(call: &Call<'_>, args: &mut drm_amdgpu_cs_in) -> Result {
    if args.flags != 0 {
        return Err(reject!(EINVAL, "flags {:#x} are not supported", args.flags));
    }
    let context = call.context(args.ctx_id)?;
    let mut request = Request::read(call, args)?;
    let ring = (request.ring).ok_or_else(|| reject!(EINVAL, "chunks hold no indirect buffer"))?;
    let buffers = take(&mut request.buffers);
    // Another thread may take the room first.
    let number = loop {
        context.wait_for_room(ring)?;
        let mut handles = call.handles()?;
        let publish = |job: &mut Job| publish(&mut handles, &mut request, job);
        if let Some(number) = context.submit(ring, &buffers, publish)? {
            break number;
        }
    };
    reply(args, number)
}

/// Makes `job` wait for what other files do with `object`. The file's own are in its own order.
fn synchronise(handles: &mut Handles, object: &GemObject, job: &mut Job) -> Result {
    if object.has_flag(AMDGPU_GEM_CREATE_EXPLICIT_SYNC) {
        return Ok(());
    }
    object.resv().try_for_each_user(|fence| {
        if !handles.fences.covers(&fence) && !job.dependencies.contains(&fence) {
            job.dependencies.push(fence, GFP_CHARGED)?;
        }
        Ok(())
    })
}

/// Gives `job` its dependencies, and its fence to its buffers and sync objects: to all or to none.
fn publish(handles: &mut Handles, request: &mut Request, job: &mut Job) -> Result {
    (job.dependencies, job.user_fence) =
        (take(&mut request.dependencies), request.user_fence.take());
    let objects: &[Arc<GemObject>] = request.list.as_deref().map_or(&[], |list| list);
    let mut resvs = KVVec::with_capacity(objects.len(), GFP_CHARGED)?;
    for object in objects {
        resvs.push_within_capacity(object.resv())?;
        handles
            .of(object)
            .map_or(Ok(()), |handle| handle.fences.reserve())?;
    }
    handles.fences.reserve()?;
    Resv::lock_all(resvs, |locked| {
        (objects.iter()).try_for_each(|object| synchronise(handles, object, job))?;
        locked.add_writer(job.fence());
        Ok(())
    })?;

    let fence = job.fence();
    for object in objects {
        handles
            .of(object)
            .into_iter()
            .for_each(|handle| handle.fences.add(fence));
    }
    handles.fences.add(fence);
    take(&mut request.signals)
        .into_iter()
        .for_each(|point| point.set(fence));
    Ok(())
}
