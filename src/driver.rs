// SPDX-License-Identifier: GPL-2.0

//! The module from load to unload, and each GPU from probe to unbind.

mod power;
mod probe;
mod recovery;

use kernel::{driver, prelude::*, sync::Mutex, InPlaceModule};

use crate::{
    interface::{
        debugfs, kfd,
        sysfs::{proc, topology},
    },
    process::registry::Registry,
    sys::{
        chrdev, devmem, exit,
        global::Published,
        power::Adapter,
        sysfs::{Directory, ModuleAlias},
        work::Worker,
    },
};

/// `rocminfo` runs only if a module of this name is live.
const AMDGPU: &CStr = c"amdgpu";

/// The loaded module. Fields are dropped in order, which is the reverse of start-up.
#[pin_data]
pub(crate) struct Driver {
    #[pin]
    _pci: driver::Registration<Adapter<probe::PciDriver>>,
    _proc: Worker,
    _topology: Published<Mutex<topology::Topology>>,
    kfd: chrdev::Registration,
    _debugfs: Published<debugfs::Root>,
    _registry: Published<Registry>,
    _parameters: Directory,
    _alias: ModuleAlias,
    _exits: exit::Reaper,
    _device_pages: devmem::Reaper,
}

impl InPlaceModule for Driver {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _device_pages: devmem::Reaper::new()?,
            _exits: exit::Reaper::new()?,
            _alias: claim_amdgpu_name()?,
            _parameters: show_amdgpu_parameters()?,
            _registry: Registry::publish()?,
            _debugfs: debugfs::publish()?,
            kfd: kfd::register()?,
            _topology: topology::publish(kfd.directory(c"topology")?)?,
            _proc: proc::start(kfd.directory(c"proc")?)?,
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
