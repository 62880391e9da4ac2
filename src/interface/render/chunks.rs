// SPDX-License-Identifier: GPL-2.0

//! Reading and checking the chunks that a submission is made of.

use kernel::{prelude::*, sync::Arc};

use super::{
    bo_list,
    file::{BoList, Call},
    sync::{self, MAX_FENCES},
};
use crate::{
    abi::*,
    hw::submit::{IndirectBuffer, LONGEST_BUFFER},
    interface::ioctl::{read_array, read_one, Arguments},
    log::reject,
    logic::va::PAGE_SIZE,
    mm::{Kind, SignalPage},
    submit::{RingId, UserFence},
    sys::{cgroup::GFP_CHARGED, fence::Fence, syncobj::SyncPoint, task::breathe},
};

/// The most chunks in a submission.
const MAX_CHUNKS: u32 = 1024;

/// The flags of an indirect buffer that ask for nothing more than each gets.
const BUFFER_FLAGS: u32 = AMDGPU_IB_FLAG_PREAMBLE
    | AMDGPU_IB_FLAG_PREEMPT
    | AMDGPU_IB_FLAG_TC_WB_NOT_INVALIDATE
    | AMDGPU_IB_FLAG_EMIT_MEM_SYNC;

/// All that the chunks have asked for.
#[derive(Default)]
pub(super) struct Request {
    pub(super) ring: Option<RingId>,
    pub(super) buffers: KVec<IndirectBuffer>,
    pub(super) list: Option<Arc<BoList>>,
    pub(super) user_fence: Option<UserFence>,
    pub(super) dependencies: KVVec<Fence>,
    pub(super) signals: KVVec<SyncPoint>,
}

/// The one structure in a chunk, which may be longer.
fn one<T: Arguments>(chunk: &drm_amdgpu_cs_chunk) -> Result<T> {
    if (chunk.length_dw as usize) < size_of::<T>() / 4 {
        return Err(reject!(
            EINVAL,
            "length_dw is too small for chunk_id {}",
            chunk.chunk_id
        ));
    }
    read_one("chunk_data", chunk.chunk_data)
}

/// Adds to `all` what `make` gives for each structure in a chunk.
fn extend<T: Arguments + Clone, U>(
    all: &mut KVVec<U>,
    chunk: &drm_amdgpu_cs_chunk,
    make: impl Fn(T) -> Result<U>,
) -> Result {
    let count = chunk.length_dw / (size_of::<T>() / 4) as u32;
    let room = MAX_FENCES - all.len() as u32;
    for entry in read_array("chunk_data", chunk.chunk_data, count, room)? {
        all.push(make(entry)?, GFP_CHARGED)?;
    }
    Ok(())
}

impl Request {
    pub(super) fn read(call: &Call<'_>, args: &drm_amdgpu_cs_in) -> Result<Self> {
        let mut request = Self::default();
        for address in read_array("chunks", args.chunks, args.num_chunks, MAX_CHUNKS)? {
            request.add(call, &read_one("chunks", address)?)?;
            breathe()?;
        }
        if let handle @ 1.. = args.bo_list_handle {
            let list = call.handles()?.lists.table.get(&handle).cloned();
            request.set_list(list.ok_or_else(|| bo_list::unknown(handle))?)?;
        }
        Ok(request)
    }

    fn add(&mut self, call: &Call<'_>, chunk: &drm_amdgpu_cs_chunk) -> Result {
        let (dependencies, signals) = (&mut self.dependencies, &mut self.signals);
        match chunk.chunk_id {
            AMDGPU_CHUNK_ID_IB => self.add_buffer(&one(chunk)?),
            AMDGPU_CHUNK_ID_FENCE => self.set_user_fence(call, &one(chunk)?),
            AMDGPU_CHUNK_ID_BO_HANDLES => self.set_list(bo_list::read(call, &one(chunk)?)?),
            id @ (AMDGPU_CHUNK_ID_DEPENDENCIES | AMDGPU_CHUNK_ID_SCHEDULED_DEPENDENCIES) => {
                extend(dependencies, chunk, |other: drm_amdgpu_cs_chunk_dep| {
                    let name = drm_amdgpu_fence {
                        ctx_id: other.ctx_id,
                        ip_type: other.ip_type,
                        ip_instance: other.ip_instance,
                        ring: other.ring,
                        seq_no: other.handle,
                    };
                    sync::submitted_fence(call, &name, id == AMDGPU_CHUNK_ID_SCHEDULED_DEPENDENCIES)
                })
            }
            AMDGPU_CHUNK_ID_SYNCOBJ_IN => extend(dependencies, chunk, |handle| {
                sync::held_fence(call, handle, 0, 0)
            }),
            AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_WAIT => {
                extend(dependencies, chunk, |at: drm_amdgpu_cs_chunk_syncobj| {
                    sync::held_fence(call, at.handle, at.point, at.flags)
                })
            }
            AMDGPU_CHUNK_ID_SYNCOBJ_OUT => extend(signals, chunk, |handle| {
                sync::point(call, handle, 0, EINVAL)
            }),
            AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL => {
                extend(signals, chunk, |at: drm_amdgpu_cs_chunk_syncobj| {
                    sync::point(call, at.handle, at.point, EINVAL)
                })
            }
            id => Err(reject!(EINVAL, "chunk_id {id} is not supported")),
        }
    }

    fn add_buffer(&mut self, buffer: &drm_amdgpu_cs_chunk_ib) -> Result {
        let ring = sync::ring_id(buffer.ip_type, buffer.ip_instance, buffer.ring)?;
        let (address, dwords, flags) = (buffer.va_start, buffer.ib_bytes / 4, buffer.flags);
        let (most, alignment) = (ring.engine.most_buffers(), ring.engine.buffer_alignment());
        if *self.ring.get_or_insert(ring) != ring {
            Err(reject!(
                EINVAL,
                "ring: all buffers of a submission need the same"
            ))
        } else if self.buffers.len() == most {
            Err(reject!(
                EINVAL,
                "num_chunks: a submission takes {most} buffers at most"
            ))
        } else if flags & !BUFFER_FLAGS != 0 {
            Err(reject!(EINVAL, "flags {flags:#x} are not supported"))
        } else if dwords > LONGEST_BUFFER {
            Err(reject!(EINVAL, "ib_bytes {} is too large", buffer.ib_bytes))
        } else if address % alignment != 0 {
            Err(reject!(
                EINVAL,
                "va_start {address:#x} is no multiple of {alignment}"
            ))
        } else {
            Ok(self
                .buffers
                .push(IndirectBuffer { address, dwords }, GFP_CHARGED)?)
        }
    }

    fn set_list(&mut self, list: Arc<BoList>) -> Result {
        match self.list.replace(list) {
            Some(_) => Err(reject!(
                EINVAL,
                "bo_list_handle: a submission takes one list"
            )),
            None => Ok(()),
        }
    }

    fn set_user_fence(&mut self, call: &Call<'_>, place: &drm_amdgpu_cs_chunk_fence) -> Result {
        let &drm_amdgpu_cs_chunk_fence { handle, offset } = place;
        let object = call
            .handles()?
            .get(handle)
            .map_err(|_| EINVAL)?
            .object
            .clone();
        if self.user_fence.is_some() {
            return Err(reject!(
                EINVAL,
                "chunk_id: a submission takes one user fence"
            ));
        } else if object.kind != Kind::System || object.size != PAGE_SIZE {
            return Err(reject!(EINVAL, "handle {handle} is not one page of GTT"));
        } else if offset % 8 != 0 || u64::from(offset) >= PAGE_SIZE {
            return Err(reject!(
                EINVAL,
                "offset {offset} is not that of a word in the page"
            ));
        }
        self.user_fence = Some(UserFence(SignalPage::new(&object)?, offset as usize / 8));
        Ok(())
    }
}
