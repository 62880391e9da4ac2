// SPDX-License-Identifier: GPL-2.0

//! A task that a debugger names, and the pipe through which the debugger is woken.

use core::ptr::NonNull;
use kernel::{
    bindings,
    error::to_result,
    fs::{File, LocalFile},
    mm::{MmWithUser, MmWithUserAsync},
    prelude::*,
    sync::aref::ARef,
    task::{Pid, Task},
};

extern "C" {
    fn rkfd_get_task_by_vpid(number: Pid) -> *mut bindings::task_struct;
    fn rkfd_current_traces(task: *mut bindings::task_struct) -> bool;
    fn rkfd_write_task_mm(
        task: *mut bindings::task_struct,
        mm: *mut bindings::mm_struct,
        address: c_ulong,
        bytes: *const u8,
        count: c_int,
    ) -> c_int;
    fn rkfd_is_pipe_or_socket(file: *mut bindings::file) -> bool;
    fn rkfd_write_nowait(file: *mut bindings::file, bytes: *const u8, count: usize) -> isize;
}

/// Whether a thread of the calling process is the `ptrace` parent of `task`.
pub(super) fn caller_traces(task: &Task) -> bool {
    // SAFETY: The task is held.
    unsafe { rkfd_current_traces(task.as_ptr()) }
}

/// A task, with the address space that it had when it was found. That does not end meanwhile.
pub(crate) struct Target {
    task: ARef<Task>,
    mm: ARef<MmWithUserAsync>,
}

impl Target {
    /// The task that the caller knows as `number`, unless it has no user memory.
    pub(crate) fn find(number: Pid) -> Option<Self> {
        // SAFETY: The result is null or a reference to a task, which becomes ours.
        let task =
            unsafe { ARef::<Task>::from_raw(NonNull::new(rkfd_get_task_by_vpid(number))?.cast()) };
        // SAFETY: The task is held. The result is null or counts as a user, which becomes ours.
        let mm = unsafe {
            ARef::<MmWithUser>::from_raw(NonNull::new(bindings::get_task_mm(task.as_ptr()))?.cast())
        };
        let mm = MmWithUser::into_mmput_async(mm);
        Some(Self { task, mm })
    }

    pub(crate) fn mm(&self) -> &MmWithUser {
        &self.mm
    }

    /// Whether a thread of the calling process is its `ptrace` parent.
    pub(crate) fn is_traced_by_caller(&self) -> bool {
        caller_traces(&self.task)
    }

    /// Stores `bytes` in its memory, where it could itself.
    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result {
        let (task, count) = (self.task.as_ptr(), bytes.len().try_into()?);
        // SAFETY: Both are held, and `count` bytes are only read.
        to_result(unsafe {
            rkfd_write_task_mm(
                task,
                self.mm.as_raw(),
                address as c_ulong,
                bytes.as_ptr(),
                count,
            )
        })
    }
}

/// A pipe or a socket. A worker has the kernel's rights, so it must write to no other kind of file.
pub(crate) struct Pipe(ARef<File>);

impl Pipe {
    /// The file behind `fd`, or `None` if that is of another kind. Only for an ioctl.
    pub(crate) fn from_fd(fd: u32) -> Result<Option<Self>> {
        let file = LocalFile::fget(fd)?;
        // SAFETY: The file is held, and an ioctl makes no `fdget_pos` call.
        Ok(unsafe {
            rkfd_is_pipe_or_socket(file.as_ptr())
                .then(|| Self(LocalFile::assume_no_fdget_pos(file)))
        })
    }

    /// Writes `bytes` unless that would wait or fail, when the reader has enough or has gone.
    pub(crate) fn offer(&self, bytes: &[u8]) {
        // SAFETY: The file is held, and the bytes are only read.
        unsafe { rkfd_write_nowait(self.0.as_ptr(), bytes.as_ptr(), bytes.len()) };
    }
}
