// SPDX-License-Identifier: GPL-2.0

//! The objects of the driver, and the locks that guard them.
//!
//! A [`device::Gpu`] is one bound PCI function. A [`process::Process`] is one address space that
//! has opened `/dev/kfd`. Either may outlive the other: what is left of an unbound GPU only fails.
//!
//! # Lock order
//!
//! A lock may be taken while holding those above it.
//!
//! 1. The PCI device's lock, then `Control::held_off`, one each per GPU; or `Registry::tree`
//! 2. `Registry::processes`, then `Registry::gpus`
//! 3. `Queues::table`, one per process
//! 4. `Interrupts::setup`, one per GPU
//! 5. `ProcessMemory::handles`, one per process, or `File::handles`, one per render node file
//! 6. `mmap_lock`, and so any access to user memory
//! 7. `Presence::acquired`, `Portal::buffers`, `DeviceMemory::shares` and `DeviceMemory::bound`
//! 8. `DeviceMemory::pressure`, one per GPU
//! 9. `Contents::layout`, then `Window::shown`, one each per buffer
//! 10. `AddressSpace::open`, one per process and GPU
//! 11. `DeviceMemory::ledger`, `Vram::unused`, then `Vram::freed`, one each per GPU
//! 12. Allocation, which can enter MMU notifiers. Holders of the locks below never allocate.
//! 13. `Tracker::state`, one per process
//! 14. `Scheduler::state`, one per GPU
//! 15. `Copier::ring`, `Contents::settled`, `Contents::metadata` and `Mirror::snapshot`, none
//!     of which nest
//! 16. `Interrupts::state`, one per GPU, which the interrupt handler takes
//! 17. `Events::state`, one per process, or `SmiListeners::listeners`, one per GPU
//! 18. Other spinlocks, none of which nest.

mod device;
mod event;
mod ioctl;
mod kfd;
mod memory;
mod power;
mod proc_tree;
mod process;
mod queue;
mod recovery;
mod registry;
mod render;
mod topology;

use kernel::{driver, prelude::*, InPlaceModule};

use crate::sys::{
    exit,
    power::Adapter,
    sysfs::{Directory, ModuleAlias},
};
use crate::{log, usage};

/// `rocminfo` runs only if a module of this name is live.
const AMDGPU: &CStr = c"amdgpu";

/// The loaded module. Fields are dropped in order, which is the reverse of start-up.
#[pin_data]
pub(crate) struct Driver {
    #[pin]
    _pci: driver::Registration<Adapter<device::PciDriver>>,
    _registry: registry::Registration,
    _parameters: Directory,
    _alias: ModuleAlias,
    _exits: exit::Reaper,
}

impl InPlaceModule for Driver {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _exits: exit::Reaper::new()?,
            _alias: claim_amdgpu_name()?,
            _parameters: show_amdgpu_parameters()?,
            _registry: registry::Registration::new()?,
            _pci <- driver::Registration::new(c"rkfd", module),
        })
    }
}

fn claim_amdgpu_name() -> Result<ModuleAlias> {
    if ModuleAlias::is_taken(AMDGPU) {
        pr_err!("amdgpu is loaded and holds /dev/kfd and its names in sysfs; unload it first\n");
        return Err(EBUSY);
    }
    ModuleAlias::new(AMDGPU)
}

/// Clients learn from amdgpu's parameter whether running waves can be saved and restored.
fn show_amdgpu_parameters() -> Result<Directory> {
    let mut directory = Directory::of_module(c"parameters")?;
    directory.file(c"cwsr_enable", |text| Ok(text.write_str("1\n")?))?;
    Ok(directory)
}
