// SPDX-License-Identifier: GPL-2.0

//! The memory side of one GPU, from probe to unbind.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

use super::{buffer::Contents, share::Shares, space::AddressSpace, vram::Vram};
use crate::{
    collections::Map,
    driver::{log::reject, render},
    gpu::{Client, Copier, Hardware},
    hw::nbio,
    logic::{residency::Ledger, va::PAGE_SIZE},
    sys::{
        bar::Region,
        cgroup, drm,
        work::{Work, Worker},
    },
};

/// What refers back to the device or bears its name, and so has to go at unbind.
struct Bound {
    cgroup_region: cgroup::Region,
    spaces: Map<u64, Arc<AddressSpace>>,
    _workers: [Worker; 2],
}

/// One GPU's VRAM, and the address spaces and buffers that use the GPU.
#[pin_data]
pub(crate) struct DeviceMemory {
    pub(crate) gpu_id: u32,
    pub(crate) hardware: Arc<Hardware>,
    /// The render node, in whose address space all CPU mappings lie.
    pub(crate) node: drm::Device,
    pub(super) vram: Arc<Vram>,
    pub(super) restore_work: Arc<Work>,
    /// Held by whoever evicts for room or restores, so that the one does not undo the other.
    /// It says whether VRAM is being kept empty.
    #[pin]
    pub(super) pressure: Mutex<bool>,
    #[pin]
    pub(super) ledger: Mutex<Ledger<Arc<Contents>>>,
    #[pin]
    pub(super) shares: Mutex<Shares>,
    #[pin]
    bound: Mutex<Option<Bound>>,
}

impl DeviceMemory {
    /// Sets up memory on a device whose hubs and engines run. The caller must shut it down.
    pub(crate) fn new(
        hardware: &Arc<Hardware>,
        copier: &Arc<Copier>,
        gpu_id: u32,
    ) -> Result<Arc<Self>> {
        let memory = try_pin_init!(Self {
            gpu_id,
            hardware: hardware.clone(),
            node: drm::Device::new(hardware.device(), &render::DESCRIPTION)?,
            restore_work: Work::new()?,
            vram: Vram::new(hardware, copier)?,
            pressure <- new_mutex!(false),
            ledger <- new_mutex!(Ledger::new()),
            shares <- new_mutex!(Shares::new()),
            bound <- new_mutex!(None),
        });
        let memory = Arc::pin_init(memory, GFP_KERNEL)?;

        let (vram, device) = (memory.vram.clone(), memory.clone());
        let workers = [
            Worker::start(&memory.vram.scrub_work, move || vram.scrub())?,
            Worker::start(&memory.restore_work, move || device.restore())?,
        ];
        *memory.bound.lock() = Some(Bound {
            cgroup_region: cgroup::Region::new(hardware.device(), hardware.vram_size)?,
            spaces: Map::new(),
            _workers: workers,
        });
        Ok(memory)
    }

    /// The size of VRAM in bytes.
    pub(crate) fn vram_size(&self) -> u64 {
        self.hardware.vram_size
    }

    /// The minor number of the render node.
    pub(crate) fn render_minor(&self) -> u32 {
        self.node.render_minor()
    }

    /// Carries on after a device reset, with all VRAM zero. This allocates nothing.
    pub(crate) fn restart(&self) -> Result {
        self.vram.restart()
    }

    /// Takes DMA from a device whose queues have stopped, until it is reset and restarted.
    pub(crate) fn suspend(&self) {
        self.vram.copier.halt();
    }

    /// Takes all system memory from a device whose queues have stopped for good.
    ///
    /// Buffers stay, so that their owners can still free them.
    pub(crate) fn shutdown(&self) {
        let bound = self.bound.lock().take();
        for (_, space) in bound.iter().flat_map(|bound| bound.spaces.iter()) {
            space.close();
        }
    }

    /// Charges `size` bytes of VRAM to the caller's dmem cgroup.
    pub(super) fn charge_cgroup(&self, size: u64) -> Result<cgroup::Charge> {
        let bound = self.bound.lock();
        let charge = bound.as_ref().ok_or(ENODEV)?.cgroup_region.charge(size);
        charge.map_err(|error| match error {
            EAGAIN => reject!(ENOMEM, "size {size} is more than dmem.max leaves"),
            _ => error,
        })
    }

    pub(super) fn add_space(&self, space: &Arc<AddressSpace>) -> Result {
        let mut bound = self.bound.lock();
        Ok((*bound)
            .as_mut()
            .ok_or(ENODEV)?
            .spaces
            .insert(space.account.id, space.clone())?)
    }

    pub(super) fn remove_space(&self, space: &AddressSpace) {
        if let Some(bound) = &mut *self.bound.lock() {
            bound.spaces.remove(&space.account.id);
        }
    }

    pub(super) fn doorbells_of(&self, client: &Client) -> Result<Region> {
        Region::new(&self.hardware.function, nbio::DOORBELL_BAR)?.part(
            client.doorbell_offset(),
            nbio::PROCESS_DOORBELLS_SIZE.into(),
        )
    }

    pub(super) fn flush_page(&self) -> Result<Region> {
        Region::new(&self.hardware.function, nbio::REGISTER_BAR)?
            .part(nbio::HDP_FLUSH_PAGE.into(), PAGE_SIZE)
    }
}
