// SPDX-License-Identifier: GPL-2.0

//! The file operations of `/dev/kfd`, and its table of ioctls.

mod cancel;
mod process;
mod queue;

use kernel::{
    fs::File,
    ioctl::{_IOC_DIR, _IOC_NR, _IOC_SIZE},
    mm::virt::VmaNew,
    prelude::*,
    sync::Arc,
    uaccess::UserSlice,
};

use super::{log::reject, process::Process, registry};
use crate::{
    abi::*,
    sys::{chrdev, task},
};

/// Declares which function serves each ioctl. Only the number selects; see [`Call::serve`].
macro_rules! ioctls {
    ($($command:ident => $handler:path,)*) => {
        fn dispatch(call: Call<'_>) -> Result {
            match _IOC_NR(call.command) {
                $(number if number == _IOC_NR($command) => call.serve($command, $handler),)*
                number => Err(unserved(number)),
            }
        }
    };
}

ioctls! {
    AMDKFD_IOC_GET_VERSION => process::get_version,
    AMDKFD_IOC_GET_CLOCK_COUNTERS => process::get_clock_counters,
    AMDKFD_IOC_GET_PROCESS_APERTURES => process::get_apertures,
    AMDKFD_IOC_GET_PROCESS_APERTURES_NEW => process::get_apertures_new,
    AMDKFD_IOC_GET_TILE_CONFIG => process::get_tile_config,
    AMDKFD_IOC_SET_MEMORY_POLICY => process::set_memory_policy,
    AMDKFD_IOC_SET_SCRATCH_BACKING_VA => process::set_scratch_backing_va,
    AMDKFD_IOC_SET_TRAP_HANDLER => process::set_trap_handler,
    AMDKFD_IOC_SET_XNACK_MODE => process::set_xnack_mode,

    AMDKFD_IOC_CREATE_QUEUE => queue::create,
    AMDKFD_IOC_DESTROY_QUEUE => queue::destroy,
    AMDKFD_IOC_UPDATE_QUEUE => queue::update,
    AMDKFD_IOC_SET_CU_MASK => queue::set_cu_mask,
    AMDKFD_IOC_GET_QUEUE_WAVE_STATE => queue::get_wave_state,
    AMDKFD_IOC_ALLOC_QUEUE_GWS => queue::alloc_gws,
    RKFD_IOC_CANCEL_DISPATCH => cancel::cancel_dispatch,
}

/// The error for an ioctl that is not in the table.
fn unserved(number: u32) -> Error {
    let retired = _IOC_NR(AMDKFD_IOC_DBG_REGISTER_DEPRECATED)..=_IOC_NR(AMDKFD_IOC_DBG_WAVE_CONTROL_DEPRECATED);
    if retired.contains(&number) {
        reject!(EPERM, "ioctl {:#04x} is retired", number)
    } else if (AMDKFD_COMMAND_START..AMDKFD_COMMAND_END).contains(&number) {
        reject!(EOPNOTSUPP, "ioctl {:#04x} is not implemented", number)
    } else {
        reject!(ENOTTY, "ioctl {:#04x} does not exist", number)
    }
}

/// One call of an ioctl.
struct Call<'a> {
    process: &'a Process,
    command: u32,
    argument: UserPtr,
}

impl Call<'_> {
    /// Runs `handler` on a copy of the arguments.
    ///
    /// Clients are built against many versions of the structures. So the size is the caller's and
    /// missing fields are zero, while the direction is that of `declared`. Results are copied out
    /// even with an error, because some report how far the call got.
    #[inline(never)]
    fn serve<T: FromBytes + IntoBytes>(&self, declared: u32, handler: fn(&Process, &mut T) -> Result) -> Result {
        const COPY_IN: u32 = 1;
        const COPY_OUT: u32 = 2;

        let size = _IOC_SIZE(self.command).min(size_of::<T>());
        let user = || UserSlice::new(self.argument, size);
        let mut arguments = T::new_zeroed();
        if _IOC_DIR(declared) & COPY_IN != 0 {
            user().reader().read_slice(&mut arguments.as_mut_bytes()[..size])?;
        }
        let result = handler(self.process, &mut arguments);
        if _IOC_DIR(declared) & COPY_OUT != 0 {
            user().writer().write_slice(&arguments.as_mut_bytes()[..size])?;
        }
        result
    }
}

/// The `size` bytes at an address that an ioctl was given.
fn user_slice(address: u64, size: usize) -> UserSlice {
    UserSlice::new(UserPtr::from_addr(address as usize), size)
}

fn check_caller(process: &Process) -> Result {
    if !process.is_current() {
        return Err(reject!(EBADF, "this file of /dev/kfd belongs to another process"));
    }
    Ok(())
}

impl chrdev::Operations for Process {
    fn open(_: &File) -> Result<Arc<Self>> {
        if task::is_compat() {
            return Err(reject!(EPERM, "32-bit programs are not supported"));
        }
        registry::get()?.current_process()
    }

    fn ioctl(&self, command: u32, argument: UserPtr) -> Result {
        check_caller(self)?;
        dispatch(Call { process: self, command, argument })
    }

    fn mmap(&self, vma: &VmaNew) -> Result {
        check_caller(self)?;
        self.memory.mmap(vma)
    }
}
