// SPDX-License-Identifier: GPL-2.0

//! `AMDGPU_CTX`, which makes and frees contexts, and tells whether they have been lost.

use kernel::prelude::*;

use super::file::File;
use crate::{
    abi::*,
    interface::ioctl::reply,
    log::reject,
    submit::{Context, Loss},
    sys::task,
};

/// The priority of a context's queues. As in amdgpu, a value with no meaning is the normal one.
fn queue_priority(priority: i32) -> Result<u8> {
    const HIGH: i32 = AMDGPU_CTX_PRIORITY_HIGH as i32;
    const VERY_HIGH: i32 = AMDGPU_CTX_PRIORITY_VERY_HIGH as i32;
    match priority {
        HIGH | VERY_HIGH if !task::may_raise_priority() => {
            Err(reject!(EACCES, "priority {priority} needs CAP_SYS_NICE"))
        }
        VERY_HIGH => Ok(15),
        HIGH => Ok(11),
        AMDGPU_CTX_PRIORITY_LOW => Ok(3),
        AMDGPU_CTX_PRIORITY_VERY_LOW => Ok(0),
        _ => Ok(7),
    }
}

pub(super) fn operate(file: &File, args: &mut drm_amdgpu_ctx_in) -> Result {
    let (id, flags) = (args.ctx_id, args.flags);
    // For SET_STABLE_PSTATE they name the clocks, of which there is one set.
    if flags != 0 {
        return Err(reject!(EINVAL, "flags {flags:#x} are not supported"));
    }
    match args.op {
        AMDGPU_CTX_OP_ALLOC_CTX => {
            let context =
                Context::new(&file.gpu, file.memory.vm()?, queue_priority(args.priority)?)?;
            reply(args, file.handles()?.contexts.add(context)?)
        }
        AMDGPU_CTX_OP_FREE_CTX => {
            let context = file.context(id)?;
            file.handles()?.contexts.table.remove(&id);
            Context::drain([&*context].into_iter());
            Ok(())
        }
        AMDGPU_CTX_OP_QUERY_STATE => reply(args, state(file.context(id)?.loss())),
        AMDGPU_CTX_OP_QUERY_STATE2 => reply(args, state_flags(file, &*file.context(id)?)),
        AMDGPU_CTX_OP_GET_STABLE_PSTATE => file.context(id).and_then(|_| reply(args, 0u32)),
        AMDGPU_CTX_OP_SET_STABLE_PSTATE => file.context(id).map(drop),
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}

fn state(loss: Option<Loss>) -> drm_amdgpu_ctx_out_state {
    drm_amdgpu_ctx_out_state {
        flags: 0,
        hangs: 0,
        reset_status: match loss {
            None => AMDGPU_CTX_NO_RESET,
            Some(Loss::Hang | Loss::Fault) => AMDGPU_CTX_GUILTY_RESET,
            Some(Loss::DeviceReset | Loss::Unbound) => AMDGPU_CTX_UNKNOWN_RESET,
        },
    }
}

fn state_flags(file: &File, context: &Context) -> u64 {
    let when = |condition, flag| if condition { u64::from(flag) } else { 0 };
    let loss = context.loss();
    when(loss.is_some(), AMDGPU_CTX_QUERY2_FLAGS_RESET)
        | when(context.has_lost_vram(), AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST)
        | when(
            matches!(loss, Some(Loss::Hang | Loss::Fault)),
            AMDGPU_CTX_QUERY2_FLAGS_GUILTY,
        )
        | when(
            file.gpu.scheduler.awaits_restart(),
            AMDGPU_CTX_QUERY2_FLAGS_RESET_IN_PROGRESS,
        )
}
