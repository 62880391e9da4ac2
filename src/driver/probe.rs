// SPDX-License-Identifier: GPL-2.0

//! A GPU, from probe to remove.

use kernel::{
    device::Core,
    pci,
    prelude::*,
    sync::{atomic::AtomicFlag, Arc},
    types::ScopeGuard,
};

use super::recovery;
use crate::{
    device::Gpu,
    gpu::{Copier, Hardware, Interrupts, Running, Scheduler},
    hw::{chip, chips, gmc},
    interface::{
        debugfs, render,
        sysfs::{ip_discovery, topology},
    },
    logic::irq::Mode,
    mm::{IpcTable, MemoryManager},
    process::registry::{self, GpuSlot},
    sys::{
        compat::{pci_device_table, IdInfo},
        drm,
        pci::Enabled,
        sysfs,
        work::{Work, Worker},
    },
};

/// What lasts while the driver is bound. Fields are dropped in order: first the ways in, then the
/// queues, and only then the memory that they could reach.
pub(crate) struct Binding<'bound> {
    _recovery: Worker,
    slot: GpuSlot,
    _topology: ScopeGuard<(), fn(())>,
    _debugfs: debugfs::GpuDirectory,
    _interrupt_state: sysfs::Directory,
    _ip_discovery: Option<sysfs::Directory>,
    _render_node: drm::Registration,
    _scheduler: Running<Scheduler>,
    /// Sends migrated pages home, and tells the processes that have used the GPU that the rest of
    /// their memory is lost.
    _removal: ScopeGuard<Arc<Gpu>, fn(Arc<Gpu>)>,
    _copier: Running<Copier>,
    _memory: Running<MemoryManager>,
    _interrupts: Running<Interrupts>,
    _enabled: Enabled<'bound>,
}

impl<'bound> Binding<'bound> {
    fn new(device: &'bound pci::Device<Core<'_>>) -> Result<Self> {
        // Silicon would also need its firmware loaded and its power managed.
        if (device.subsystem_vendor_id(), device.subsystem_device_id()) != chip::MODEL_SUBSYSTEM {
            dev_info!(device, "not binding: rkfd drives only the vgpu model\n");
            return Err(ENODEV);
        }
        let chip = chips::CHIPS
            .into_iter()
            .find(|chip| chip.device_id == device.device_id());
        let chip = chip.ok_or(ENODEV)?;
        let registry = registry::get()?;
        let slot = registry.claim_gpu_id(device.dev_id())?;

        let enabled = Enabled::new(device, gmc::DMA_BITS)?;
        let hardware = Hardware::new(device, enabled.function().clone(), chip, slot.id)?;
        hardware.init();

        let copier = Copier::start(&hardware)?;
        let node = drm::Device::new(hardware.device(), &render::DESCRIPTION)?;
        let memory = MemoryManager::start(&hardware, &copier, node, &registry.quotas)?;
        let recovery = Work::new()?;
        let scheduler = Scheduler::start(&hardware, recovery.clone())?;
        let interrupts = Interrupts::start(&scheduler)?;

        let gpu = Gpu {
            id: slot.id,
            hardware,
            interrupts: interrupts.clone(),
            scheduler: scheduler.clone(),
            memory: memory.clone(),
            vram_is_public: interrupts.mode() == Mode::Msi,
            ipc: IpcTable::new()?,
            recovery,
            asleep: AtomicFlag::new(false),
        };
        let gpu = Arc::new(gpu, GFP_KERNEL)?;
        let binding = Self {
            _debugfs: debugfs::add_gpu(&gpu)?,
            _interrupt_state: interrupts.publish_state()?,
            _ip_discovery: ip_discovery::publish(&gpu.hardware)?,
            _render_node: drm::Registration::new(&memory.device.node, gpu.clone())?,
            _recovery: recovery::start(&gpu)?,
            slot,
            _topology: ScopeGuard::new_with_data((), |()| {
                if let Err(error) = topology::update() {
                    pr_err!("the topology is left empty: {error:?}\n");
                }
            }),
            _scheduler: scheduler,
            _removal: ScopeGuard::new_with_data(gpu.clone(), |gpu| {
                if let Err(error) = gpu.memory.send_pages_home() {
                    dev_err!(
                        gpu.hardware.device(),
                        "migrated pages are lost: {error:?}\n"
                    );
                }
                recovery::notify(&gpu, true);
            }),
            _copier: copier,
            _memory: memory,
            _interrupts: interrupts,
            _enabled: enabled,
        };
        binding.slot.fill(&gpu);
        topology::update().map(|()| binding)
    }
}

/// The PCI driver.
pub(crate) struct PciDriver;

const fn pci_id(index: usize) -> pci::DeviceId {
    pci::DeviceId::from_id(pci::Vendor::ATI, chips::CHIPS[index].device_id as u32)
}

static_assert!(chips::CHIPS.len() == 3);
pci_device_table!(
    PCI_TABLE,
    (),
    [(pci_id(0), ()), (pci_id(1), ()), (pci_id(2), ())]
);

impl pci::Driver for PciDriver {
    type IdInfo = ();
    type Data<'bound> = Binding<'bound>;

    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;

    fn probe<'bound>(
        device: &'bound pci::Device<Core<'_>>,
        _info: IdInfo<'bound, ()>,
    ) -> impl PinInit<Binding<'bound>, Error> + 'bound {
        Binding::new(device)
    }
}
