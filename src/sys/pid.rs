// SPDX-License-Identifier: GPL-2.0

//! Processes as PID namespaces see them, and who may look into them.

use core::ptr::NonNull;
use kernel::{
    bindings,
    cred::Credential,
    pid_namespace::PidNamespace,
    sync::aref::ARef,
    task::{Pid, Task},
};

extern "C" {
    fn rkfd_get_pid(pid: *mut bindings::pid) -> *mut bindings::pid;
    fn rkfd_is_traced(task: *mut bindings::task_struct) -> bool;
    fn rkfd_own_tgid(task: *mut bindings::task_struct) -> Pid;
    fn rkfd_task_is_dumpable(task: *mut bindings::task_struct) -> bool;
    fn rkfd_shares_dmem_cgroup(task: *mut bindings::task_struct) -> bool;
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

    /// Its number as it knows it itself.
    pub(crate) fn own_number(&self) -> Option<Pid> {
        // SAFETY: The task is held.
        Some(unsafe { rkfd_own_tgid(self.leader()?.as_ptr()) }).filter(|&pid| pid != 0)
    }

    /// Whether its leader has a `ptrace` parent.
    pub(crate) fn is_traced(&self) -> bool {
        // SAFETY: The task is held.
        (self.leader()).is_some_and(|task| unsafe { rkfd_is_traced(task.as_ptr()) })
    }

    /// Whether that parent is a thread of the calling process.
    pub(crate) fn is_traced_by_caller(&self) -> bool {
        self.leader()
            .is_some_and(|task| super::ptrace::caller_traces(&task))
    }

    /// Whether the caller may learn the process's addresses.
    ///
    /// This follows the check for `/proc/PID/maps`, which modules cannot call. Nor can they ask the
    /// security modules, so the two labels have to be the same.
    pub(crate) fn may_be_inspected(&self) -> bool {
        let is_peer = |task: ARef<Task>| {
            // SAFETY: Both tasks are held, and the references to their credentials become ours.
            let [own, target] = [Task::current_raw(), task.as_ptr()].map(|task| unsafe {
                let cred = NonNull::new(bindings::get_task_cred(task).cast_mut())?;
                Some(ARef::<Credential>::from_raw(cred.cast()))
            });
            let (Some(own), Some(target)) = (own, target) else {
                return false;
            };
            // SAFETY: Credentials never change while they are held.
            let (me, it) = unsafe { (&*own.as_ptr(), &*target.as_ptr()) };
            [it.uid, it.euid, it.suid].map(|id| id.val) == [me.fsuid.val; 3]
                && [it.gid, it.egid, it.sgid].map(|id| id.val) == [me.fsgid.val; 3]
                && it.user_ns == me.user_ns
                && it.cap_permitted.val & !me.cap_effective.val == 0
                && target.get_secid() == own.get_secid()
                // SAFETY: The task is held.
                && unsafe { rkfd_task_is_dumpable(task.as_ptr()) }
        };
        *self == Self::current()
            || self.leader().is_some_and(is_peer)
            || super::task::is_capable(bindings::CAP_SYS_PTRACE)
    }

    /// Whether device memory that the caller is charged for counts against the process's cgroup.
    pub(crate) fn shares_dmem_cgroup(&self) -> bool {
        // SAFETY: The task is held.
        let shares = |task: ARef<Task>| unsafe { rkfd_shares_dmem_cgroup(task.as_ptr()) };
        *self == Self::current() || self.leader().is_some_and(shares)
    }

    fn leader(&self) -> Option<ARef<Task>> {
        // SAFETY: By the type invariant. The result is null or a reference, which becomes ours.
        unsafe {
            let task = bindings::get_pid_task(self.0, bindings::pid_type_PIDTYPE_TGID);
            Some(ARef::from_raw(NonNull::new(task)?.cast()))
        }
    }
}

impl Clone for ThreadGroup {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant. The new reference becomes the clone's.
        Self(unsafe { rkfd_get_pid(self.0) })
    }
}

impl Drop for ThreadGroup {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::put_pid(self.0) };
    }
}
