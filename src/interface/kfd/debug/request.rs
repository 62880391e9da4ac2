// SPDX-License-Identifier: GPL-2.0

//! Finding the process that a debugger names, and deciding whether it may.

use kernel::{prelude::*, sync::Arc};

use crate::{
    abi::kfd_runtime_info,
    log::reject,
    process::{
        registry::{self, Entry},
        Attached, Contexts, DebuggerId, Process,
    },
    sys::{
        exit::MmLocal,
        ptrace::{Pipe, Target},
    },
};

/// One call of a debugger that may debug its target.
pub(super) struct Request<'a> {
    caller: &'a Process,
    debugger: DebuggerId,
    pub(super) target: Target,
    entry: Arc<MmLocal<Entry>>,
}

impl<'a> Request<'a> {
    /// Only the process itself, its tracer and the debugger that is attached get any further.
    pub(super) fn new(caller: &'a Process, pid: u32, is_attaching: bool) -> Result<Self> {
        let missing = || reject!(ESRCH, "pid {pid} names no process that uses a GPU");
        let target = pid.try_into().ok().and_then(Target::find);
        let (target, registry) = (target.ok_or_else(missing)?, registry::get()?);
        let debugger = registry.debugger(current!().mm().ok_or(ESRCH)?)?;
        let is_traced = target.is_traced_by_caller();
        let entry = match is_attaching && is_traced {
            true => registry.enter(target.mm())?,
            false => registry.find(target.mm()).ok_or_else(missing)?,
        };
        let request = Self {
            caller,
            debugger,
            target,
            entry,
        };
        let debug = &request.entry()?.debug;
        if !(Arc::ptr_eq(debug, &caller.debug) || is_traced || debug.is_attached_by(debugger)) {
            return Err(reject!(EPERM, "pid {pid} is not traced by the caller"));
        }
        Ok(request)
    }

    fn entry(&self) -> Result<&Entry> {
        self.entry.get(self.target.mm()).ok_or(ESRCH)
    }

    /// The target's GPUs, or while it has yet to open the device, those of the debugger.
    pub(super) fn gpus(&self) -> &Contexts {
        let process = self.entry().ok().and_then(|entry| entry.process.as_ref());
        &process.map_or(self.caller, |process| process).contexts
    }

    pub(super) fn attach(&self, wanted: u64, pipe: Option<Pipe>) -> Result<kfd_runtime_info> {
        let entry = self.entry()?;
        (entry.debug).attach(|| entry.contexts(), self.debugger, (wanted, pipe))
    }

    pub(super) fn attached(&self) -> Result<Attached<'_>> {
        (self.entry()?.attached()).ok_or_else(|| reject!(EINVAL, "op needs a debugger, by ENABLE"))
    }
}
