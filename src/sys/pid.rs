// SPDX-License-Identifier: GPL-2.0

//! Processes as PID namespaces see them, and who may look into them.

use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    cred::Credential,
    pid_namespace::PidNamespace,
    sync::aref::ARef,
    task::{Kuid, Pid, Task},
};

extern "C" {
    fn rkfd_task_is_dumpable(task: *mut bindings::task_struct) -> bool;
    fn rkfd_current_has_caps_of(cred: *const bindings::cred) -> bool;
}

/// A process, which unlike its number is never mistaken for a later one.
///
/// # Invariants
///
/// The pointer owns a reference to the `struct pid` of a thread group.
#[derive(PartialEq, Eq)]
pub(crate) struct ThreadGroup(*mut bindings::pid);

// SAFETY: The last reference can be dropped from any thread.
unsafe impl Send for ThreadGroup {}
// SAFETY: The numbers of a `struct pid` never change, and its task is found under RCU.
unsafe impl Sync for ThreadGroup {}

impl ThreadGroup {
    /// The calling process.
    pub(crate) fn current() -> Self {
        // SAFETY: The current task is valid.
        Self(unsafe {
            bindings::get_task_pid(Task::current_raw(), bindings::pid_type_PIDTYPE_TGID)
        })
    }

    /// Its number in `namespace`, unless it is not seen from there. Any context may call this.
    pub(crate) fn number_in(&self, namespace: &PidNamespace) -> Option<Pid> {
        // SAFETY: Both are valid.
        Some(unsafe { bindings::pid_nr_ns(self.0, namespace.as_ptr()) }).filter(|&pid| pid != 0)
    }

    /// Its number as the caller knows it.
    pub(crate) fn number(&self) -> Option<Pid> {
        self.number_in(kernel::current!().active_pid_ns()?)
    }

    /// Whether the caller may learn the process's addresses. This follows `ptrace_may_access`,
    /// which modules cannot call.
    pub(crate) fn may_be_inspected(&self) -> bool {
        let is_peer = |task: ARef<Task>| {
            // SAFETY: The task is held, and the reference to its credentials becomes ours.
            unsafe {
                let Some(cred) = NonNull::new(bindings::get_task_cred(task.as_ptr()).cast_mut())
                else {
                    return false;
                };
                let cred = ARef::<Credential>::from_raw(cred.cast());
                let raw = &*cred.as_ptr();
                [raw.uid, raw.euid, raw.suid].map(Kuid::from_raw) == [Kuid::current_euid(); 3]
                    && rkfd_current_has_caps_of(ptr::from_ref(raw))
                    && rkfd_task_is_dumpable(task.as_ptr())
            }
        };
        self.leader().is_some_and(is_peer)
            // SAFETY: It only reads the current task's credentials.
            || unsafe { bindings::capable_noaudit(bindings::CAP_SYS_PTRACE as i32) }
    }

    fn leader(&self) -> Option<ARef<Task>> {
        // SAFETY: By the type invariant. The result is null or a reference, which becomes ours.
        unsafe {
            let task = bindings::get_pid_task(self.0, bindings::pid_type_PIDTYPE_TGID);
            Some(ARef::from_raw(NonNull::new(task)?.cast()))
        }
    }
}

impl Drop for ThreadGroup {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::put_pid(self.0) };
    }
}
