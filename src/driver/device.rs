// SPDX-License-Identifier: GPL-2.0

//! A GPU, from probe to remove.

use kernel::{device::Core, pci, prelude::*, sync::Arc, types::ScopeGuard};

use super::{memory::DeviceMemory, recovery, registry, render};
use crate::{
    gpu::{Copier, Hardware, Interrupts, Running, Scheduler},
    hw::{chip, gmc},
    logic::irq::Mode,
    sys::{
        pci::Enabled,
        sysfs,
        work::{Work, Worker},
    },
};

/// A GPU. Processes keep it after it has been unbound, when whatever needs the hardware fails.
pub(crate) struct Gpu {
    /// The number that user space knows it by: not zero, and within 16 bits.
    pub(crate) id: u32,
    pub(crate) hardware: Arc<Hardware>,
    pub(crate) interrupts: Arc<Interrupts>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) memory: Arc<DeviceMemory>,
    /// Whether clients are told that the CPU can use VRAM. After INTx, QEMU traps each access.
    pub(crate) vram_is_public: bool,
    pub(super) recovery: Pin<KBox<recovery::Control>>,
}

/// Runs `stop` on a part of the GPU when dropped.
type Stop<T> = ScopeGuard<Arc<T>, fn(Arc<T>)>;

/// What lasts while the driver is bound. Fields are dropped in order: first the ways in, then the
/// queues, and only then the memory that they could reach.
pub(crate) struct Binding<'bound> {
    _recovery: Worker,
    _listing: registry::Listing,
    _interrupt_state: sysfs::Directory,
    _render_node: render::Node,
    _scheduler: Running<Scheduler>,
    _farewell: Stop<Gpu>,
    _copier: Running<Copier>,
    _memory: Stop<DeviceMemory>,
    _interrupts: Running<Interrupts>,
    _enabled: Enabled<'bound>,
}

impl<'bound> Binding<'bound> {
    fn new(device: &'bound pci::Device<Core<'_>>) -> Result<Self> {
        // A real MI210 would also need its firmware loaded and its power managed.
        if (device.subsystem_vendor_id(), device.subsystem_device_id()) != chip::MODEL_SUBSYSTEM {
            dev_info!(device, "not binding: rkfd drives only the vgpu model\n");
            return Err(ENODEV);
        }
        let registry = registry::get()?;
        let id = registry.claim_gpu_id(device.dev_id())?;

        let enabled = Enabled::new(device, gmc::DMA_BITS)?;
        let hardware = Hardware::new(device, enabled.function().clone(), id.get())?;
        hardware.init();

        let copier = Copier::start(&hardware)?;
        let memory = DeviceMemory::new(&hardware, &copier, id.get())?;
        let memory = Stop::new_with_data(memory, |memory| memory.shutdown());
        let recovery = Work::new()?;
        let running = Scheduler::start(&hardware, recovery.clone())?;
        let interrupts = Interrupts::start(&running)?;

        let gpu = Gpu {
            id: id.get(),
            hardware,
            interrupts: interrupts.clone(),
            scheduler: running.clone(),
            memory: memory.clone(),
            vram_is_public: interrupts.mode() == Mode::Msi,
            recovery: recovery::Control::new(&recovery)?,
        };
        let gpu = Arc::new(gpu, GFP_KERNEL)?;
        let render_node = render::Node::register(&gpu.memory)?;
        let recovery = recovery::start(&registry, &gpu)?;
        let farewell = Stop::new_with_data(gpu.clone(), |gpu| {
            if let Ok(registry) = registry::get() {
                recovery::tell_losers(&registry, &gpu, true);
            }
        });
        Ok(Self {
            _interrupt_state: interrupts.publish_state()?,
            _listing: id.list(gpu)?,
            _recovery: recovery,
            _render_node: render_node,
            _scheduler: running,
            _farewell: farewell,
            _copier: copier,
            _memory: memory,
            _interrupts: interrupts,
            _enabled: enabled,
        })
    }
}

/// The PCI driver.
pub(crate) struct PciDriver;

kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [(
        pci::DeviceId::from_id(pci::Vendor::ATI, chip::DEVICE_ID as u32),
        ()
    )]
);

impl pci::Driver for PciDriver {
    type IdInfo = ();
    type Data<'bound> = Binding<'bound>;

    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;

    fn probe<'bound>(
        device: &'bound pci::Device<Core<'_>>,
        _: Option<&'bound ()>,
    ) -> impl PinInit<Binding<'bound>, Error> + 'bound {
        Binding::new(device)
    }
}
