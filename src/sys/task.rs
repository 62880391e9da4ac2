// SPDX-License-Identifier: GPL-2.0

//! Facts about the calling task.

use kernel::{bindings, error::to_result, fmt, mm::MmWithUser, prelude::*, str::BStr, task::Pid};

extern "C" {
    fn rkfd_in_compat_syscall() -> bool;
    fn rkfd_access_ok(address: c_ulong, size: usize) -> bool;
    fn rkfd_current_name(name: *mut c_char, size: usize);
    fn rkfd_fatal_signal_pending() -> bool;
    fn rkfd_current_was_killed() -> bool;
    fn rkfd_cond_resched();
    fn rkfd_current_tgid() -> Pid;
    fn rkfd_capable(capability: c_int) -> bool;
    fn rkfd_current_is_bare_kthread() -> bool;
    fn rkfd_current_user() -> u32;
    fn rkfd_devcgroup_check_char(major: u32, minor: u32) -> c_int;
}

/// Whether the caller is 32-bit code.
pub(crate) fn is_compat() -> bool {
    // SAFETY: It only reads the current task.
    unsafe { rkfd_in_compat_syscall() }
}

/// Whether a range lies in the half of the address space that belongs to user space.
pub(crate) fn is_user_range(address: u64, size: usize) -> bool {
    // SAFETY: It only compares numbers.
    unsafe { rkfd_access_ok(address as c_ulong, size) }
}

/// Checks that the caller's device cgroup lets it read and write a character device.
pub(crate) fn may_use_char_device(major: u32, minor: u32) -> Result {
    // SAFETY: It only reads the current task's cgroup.
    to_result(unsafe { rkfd_devcgroup_check_char(major, minor) })
}

/// Whether the caller has `CAP_SYS_ADMIN` over the whole machine.
pub(crate) fn is_administrator() -> bool {
    is_capable(bindings::CAP_SYS_ADMIN)
}

/// Whether the caller may put its work before that of others.
pub(crate) fn may_raise_priority() -> bool {
    is_capable(bindings::CAP_SYS_NICE)
}

/// Whether the caller may dump and restore processes.
pub(crate) fn may_checkpoint() -> bool {
    is_capable(bindings::CAP_CHECKPOINT_RESTORE) || is_administrator()
}

/// Whether the caller may observe the performance of others.
pub(crate) fn may_monitor_performance() -> bool {
    is_capable(bindings::CAP_PERFMON) || is_administrator()
}

/// Whether the caller is exiting because of a signal.
pub(crate) fn was_killed() -> bool {
    // SAFETY: It only reads the current task.
    unsafe { rkfd_current_was_killed() }
}

/// Runs `access` with `mm` as the user memory of the caller, which has to be a kernel thread.
pub(crate) fn with_address_space(mm: &MmWithUser, access: impl FnOnce() -> Result) -> Result {
    // SAFETY: It only reads the current task.
    if !unsafe { rkfd_current_is_bare_kthread() } {
        return Err(EINVAL);
    }
    // SAFETY: The caller is a kernel thread with no address space, and `mm` has a user until the
    // thread gives it up again below.
    unsafe { bindings::kthread_use_mm(mm.as_raw()) };
    let result = access();
    // SAFETY: This undoes the call above.
    unsafe { bindings::kthread_unuse_mm(mm.as_raw()) };
    result
}

/// Whether the caller has a capability over the whole machine. Lacking it is not audited.
pub(super) fn is_capable(capability: u32) -> bool {
    // SAFETY: It only reads the current task's credentials.
    unsafe { rkfd_capable(capability as c_int) }
}

/// The calling process's ID in the initial PID namespace.
pub(crate) fn current_tgid() -> Pid {
    // SAFETY: It only reads the current task.
    unsafe { rkfd_current_tgid() }
}

/// Lets others run in the course of long work, and ends that with `EINTR` if the task is killed.
pub(crate) fn breathe() -> Result {
    // SAFETY: Both only concern the current task.
    let killed = unsafe {
        rkfd_cond_resched();
        rkfd_fatal_signal_pending()
    };
    if killed {
        return Err(EINTR);
    }
    Ok(())
}

/// Runs `register`, which registers an MMU notifier and so gives up at any pending signal.
///
/// It then runs again while signals that have a handler wait. After any other, the call restarts.
pub(super) fn despite_signals(register: impl Fn() -> c_int) -> Result {
    match to_result(register()) {
        Err(EINTR) => {}
        result => return result,
    }
    let mut mask = bindings::sigset_t {
        sig: [!(1 << (bindings::SIGKILL - 1) | 1 << (bindings::SIGSTOP - 1))],
    };
    let mut saved = bindings::sigset_t { sig: [0] };
    // SAFETY: Both sets are valid, and only the current task's mask changes.
    unsafe { bindings::sigprocmask(bindings::SIG_BLOCK as c_int, &mut mask, &mut saved) };
    let result = to_result(register());
    // SAFETY: As above.
    unsafe { bindings::sigprocmask(bindings::SIG_SETMASK as c_int, &mut saved, &mut mask) };
    match result {
        Err(EINTR) => Err(ERESTARTNOINTR),
        result => result,
    }
}

/// A process as logs name it. The name is the user's choice, so it is shown quoted and escaped.
#[derive(Clone, Copy)]
pub(crate) struct Identity {
    pub(crate) pid: i32,
    name: [u8; 16],
}

impl Identity {
    /// The calling process, with its ID in the initial PID namespace.
    pub(crate) fn current() -> Self {
        let mut name = [0; 16];
        // SAFETY: `name` has room for the size given.
        unsafe { rkfd_current_name(name.as_mut_ptr(), name.len()) };
        Self {
            pid: current_tgid(),
            name,
        }
    }

    /// The name, which is formatted with its control characters escaped.
    pub(crate) fn name(&self) -> &BStr {
        let name = self.name.split(|&byte| byte == 0).next();
        BStr::from_bytes(name.unwrap_or_default())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pid {} {:?}", self.pid, self.name())
    }
}

/// Whom quotas count against: a real user ID, or the user who made the user namespace it is in.
///
/// Subordinate IDs and set-user-ID programs thus give nobody a second share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct User(u32);

impl User {
    /// The user behind the calling task.
    pub(crate) fn current() -> Self {
        // SAFETY: It only reads the current task's credentials.
        Self(unsafe { rkfd_current_user() })
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "uid {}", self.0)
    }
}
