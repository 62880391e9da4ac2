// SPDX-License-Identifier: GPL-2.0

//! The file operations of `/dev/kfd`, and its table of ioctls.

mod cancel;
mod criu;
mod debug;
mod event;
mod file;
mod memory;
mod process;
mod profiler;
mod query;
mod queue;
mod smi;
mod svm;
mod wave_state;

use kernel::{ioctl::_IOC_NR, mm::virt::VmaNew, prelude::*, sync::Arc};

use self::file::KfdFile;
use super::ioctl;
use crate::{
    abi::{mmap_offset::Target, *},
    log::reject,
    mm::Kind,
    process::Process,
    sys::{chrdev, mmap, task, trace},
};

/// Creates `/dev/kfd`.
pub(crate) fn register() -> Result<chrdev::Registration> {
    chrdev::Registration::new::<KfdFile>(c"kfd")
}

/// Declares which function serves each ioctl. Only the number selects; see [`ioctl::serve`].
macro_rules! ioctls {
    ($($command:ident => $handler:path,)*) => {
        fn dispatch(process: &Process, command: u32, argument: UserPtr) -> Result<u32> {
            match _IOC_NR(command) {
                $(number if number == _IOC_NR($command) => {
                    ioctl::serve(process, $command, command, argument, $handler)
                })*
                // Its arguments alone have no fixed size.
                number if number == _IOC_NR(AMDKFD_IOC_SVM) => svm::serve(process, command, argument),
                // Its number in AMD's own driver, by which ROCm's profilers call it.
                0x86 => ioctl::serve(process, AMDKFD_IOC_PROFILER, command, argument, profiler::profiler),
                // It alone can return a count.
                number if number == _IOC_NR(AMDKFD_IOC_DBG_TRAP) => {
                    return ioctl::serve(process, AMDKFD_IOC_DBG_TRAP, command, argument, debug::serve);
                }
                number => Err(unserved(number)),
            }
            .map(|()| 0)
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
    AMDKFD_IOC_RUNTIME_ENABLE => process::runtime_enable,

    AMDKFD_IOC_ACQUIRE_VM => memory::acquire_vm,
    AMDKFD_IOC_AVAILABLE_MEMORY => memory::available,
    AMDKFD_IOC_ALLOC_MEMORY_OF_GPU => memory::allocate,
    AMDKFD_IOC_FREE_MEMORY_OF_GPU => memory::free,
    AMDKFD_IOC_MAP_MEMORY_TO_GPU => memory::map,
    AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU => memory::unmap,
    AMDKFD_IOC_EXPORT_DMABUF => memory::export_dmabuf,
    AMDKFD_IOC_GET_DMABUF_INFO => memory::dmabuf_info,
    AMDKFD_IOC_IMPORT_DMABUF => memory::import_dmabuf,
    AMDKFD_IOC_IPC_EXPORT_HANDLE => memory::ipc_export,
    AMDKFD_IOC_IPC_IMPORT_HANDLE => memory::ipc_import,

    AMDKFD_IOC_SET_XNACK_MODE => svm::set_xnack_mode,

    AMDKFD_IOC_CREATE_QUEUE => queue::create,
    AMDKFD_IOC_DESTROY_QUEUE => queue::destroy,
    AMDKFD_IOC_UPDATE_QUEUE => queue::update,
    AMDKFD_IOC_SET_CU_MASK => queue::set_cu_mask,
    AMDKFD_IOC_GET_QUEUE_WAVE_STATE => queue::get_wave_state,
    AMDKFD_IOC_ALLOC_QUEUE_GWS => queue::alloc_gws,
    RKFD_IOC_CANCEL_DISPATCH => cancel::cancel_dispatch,

    AMDKFD_IOC_CREATE_EVENT => event::create,
    AMDKFD_IOC_DESTROY_EVENT => event::destroy,
    AMDKFD_IOC_SET_EVENT => event::set,
    AMDKFD_IOC_RESET_EVENT => event::reset,
    AMDKFD_IOC_WAIT_EVENTS => event::wait,
    RKFD_IOC_SET_SIGNAL_PAGE => event::set_signal_page,
    RKFD_IOC_EVENT_FD => event::open_file,

    AMDKFD_IOC_PROFILER => profiler::profiler,
    AMDKFD_IOC_PC_SAMPLE => profiler::pc_sample,
    AMDKFD_IOC_RLC_SPM => profiler::rlc_spm,

    AMDKFD_IOC_SMI_EVENTS => smi::open_file,
    RKFD_IOC_QUERY => query::query,
}

/// The error for an ioctl that is not in the table.
fn unserved(number: u32) -> Error {
    let retired = _IOC_NR(AMDKFD_IOC_DBG_REGISTER_DEPRECATED)
        ..=_IOC_NR(AMDKFD_IOC_DBG_WAVE_CONTROL_DEPRECATED);
    if retired.contains(&number) {
        reject!(EPERM, "ioctl {number:#04x} is retired")
    } else {
        reject!(ENOTTY, "ioctl {number:#04x} does not exist")
    }
}

impl chrdev::Operations for KfdFile {
    fn open() -> Result<Arc<Self>> {
        if task::is_compat() {
            return Err(reject!(EPERM, "32-bit programs are not supported"));
        }
        KfdFile::open()
    }

    fn ioctl(&self, command: u32, argument: UserPtr) -> Result<u32> {
        trace::ioctl_enter(_IOC_NR(command));
        let result = match _IOC_NR(command) {
            number if number == _IOC_NR(AMDKFD_IOC_CRIU_OP) => self
                .as_owner_or_tracer(|subject| {
                    ioctl::serve(subject, AMDKFD_IOC_CRIU_OP, command, argument, criu::serve)
                })
                .map(|()| 0),
            number if number == _IOC_NR(AMDKFD_IOC_CREATE_PROCESS) => {
                self.create_process().map(|()| 0)
            }
            _ => self.as_owner(|process| dispatch(process, command, argument)),
        };
        trace::ioctl_exit(_IOC_NR(command), result.err().map_or(0, Error::to_errno));
        result
    }

    fn mmap(&self, vma: &VmaNew) -> Result {
        self.as_owner(|process| {
            let (target, gpu_id) = Target::of(mmap::offset(vma))
                .ok_or_else(|| reject!(EINVAL, "mmap offset names neither doorbells nor MMIO"))?;
            let kind = match target {
                Target::Doorbells => Kind::Doorbells,
                Target::FlushPage => Kind::FlushPage,
            };
            process.context(gpu_id).map_err(|_| ENODEV)?.mmap(vma, kind)
        })
    }
}
