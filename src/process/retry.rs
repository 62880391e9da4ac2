// SPDX-License-Identifier: GPL-2.0

//! The worker that serves a process's retry faults. Each process has its own, so however many one
//! of them has, they wait only for each other.

use kernel::{mm::Mm, prelude::*, sync::Arc};

use super::{context::Contexts, exception::Exceptions};
use crate::{
    mm::Svm,
    sys::{
        cgroup::GFP_CHARGED,
        work::{Work, Worker},
    },
};

/// Serves the faults of the `contexts` of `mm` while the result lives.
pub(super) fn start(
    mm: &Mm,
    svm: &Arc<Svm>,
    exceptions: &Arc<Exceptions>,
    contexts: &Contexts,
) -> Result<Worker> {
    let (work, svm, mut sources) = (Work::new()?, svm.clone(), KVec::new());
    for context in contexts {
        sources.push(context.interrupts.retry_faults(&work), GFP_CHARGED)?;
    }
    let (again, exceptions) = (work.clone(), exceptions.clone());
    // One fault of each GPU at a time: the process cannot end while this runs.
    Worker::start_for(mm, &work, move |mm| {
        for (index, source) in sources.iter().enumerate() {
            if let Some(fault) = source.take() {
                // For a debugger the access has to fail, so that its wave traps where it is.
                let fails_by_itself = || {
                    exceptions.debugger_wants_faults() && svm.refuse(index, fault.address).is_ok()
                };
                let fatal = svm.fault(mm, index, fault).filter(|_| !fails_by_itself());
                source.finish(fault, fatal);
                again.run_unless_due(0);
            }
        }
    })
}
