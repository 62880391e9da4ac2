// SPDX-License-Identifier: GPL-2.0

//! Access to one GPU's PCI function, for holders that may outlive its binding.
//!
//! This is what joins the sequences of [`crate::hw`] to real BARs and real memory.

use kernel::{
    alloc::Flags,
    device::{Bound, Device},
    io::Io,
    new_mutex,
    pci::{self},
    prelude::*,
    sync::{atomic::Relaxed, Arc, Mutex},
};

use super::smi::SmiListeners;
use crate::{
    hw::{
        chip::Chip, discovery, gfx, gmc, nbio, sdma, shape::Shape, xcc, Doorbell, Dwords, Mmio, Reg,
    },
    log::ratelimited,
    sys::{
        coherent::SharedDwords,
        compat::{
            barrier::{mb, Full},
            DevresBar,
        },
        pci::{Entered, Function},
        work::Work,
    },
};

/// A GPU's registers and doorbells. Once it is unbound they behave as if it had been unplugged.
#[pin_data]
pub(crate) struct Hardware {
    pub(crate) function: Arc<Function>,
    /// The GPU's number, for trace events.
    pub(crate) gpu_id: u32,
    registers: DevresBar<{ nbio::REGISTER_BAR_SIZE }>,
    doorbells: DevresBar<{ nbio::DOORBELL_BAR_SIZE }>,
    pub(crate) chip: &'static Chip,
    /// Whole, or empty on a chip that has none.
    pub(crate) discovery_table: KVec<u8>,
    /// The bytes of VRAM that the driver may use: not zero, and within its BAR.
    pub(crate) vram_size: u64,
    pub(crate) shape: Shape,
    /// Resets the device for the copier, whose lock comes after the scheduler's.
    pub(super) reset_work: Arc<Work>,
    /// Those who listen for its SMI events.
    pub(crate) smi: Arc<SmiListeners>,
    #[pin]
    clock_latch: Mutex<()>,
}

impl Hardware {
    /// Maps the BARs of `device`, which is `function`.
    pub(crate) fn new(
        device: &pci::Device<Bound>,
        function: Arc<Function>,
        chip: &'static Chip,
        gpu_id: u32,
    ) -> Result<Arc<Self>> {
        let registers = device.iomap_region_sized(nbio::REGISTER_BAR, c"rkfd")?;
        let vram_size = u64::from(registers.try_read32(byte(nbio::VRAM_MIB.0))?) << 20;
        let reserved = u64::from(chip.has_discovery_table) * discovery::RESERVED_BYTES;
        if !(reserved + 1..=device.resource_len(nbio::VRAM_BAR)?).contains(&vram_size) {
            dev_err!(device, "{vram_size} bytes of VRAM do not fit its BAR\n");
            return Err(ENODEV);
        }

        let (write, read) = (
            |reg: Reg, value| registers.try_write32(value, byte(reg.0)),
            |reg: Reg| registers.try_read32(byte(reg.0)),
        );
        let (mut discovery_table, mut xccs) = (KVec::new(), Some(1));
        if chip.has_discovery_table {
            discovery_table.resize(discovery::MAX_BYTES, 0, GFP_KERNEL)?;
            let size = discovery::read(write, read, vram_size, &mut discovery_table);
            discovery_table.truncate(size.unwrap_or(0));
            xccs = discovery::blocks(&discovery_table).and_then(xcc::count);
        }
        let Some(xccs) = xccs else {
            dev_err!(
                device,
                "its discovery table is damaged, or has XCCs that rkfd cannot reach\n"
            );
            return Err(ENODEV);
        };
        let Some(shape) = Shape::read(chip, xccs, write, read)? else {
            dev_err!(device, "it has no compute unit\n");
            return Err(ENODEV);
        };

        let smi = SmiListeners::new(gpu_id)?;
        let hardware = try_pin_init!(Self {
            function,
            gpu_id,
            registers: registers.into_devres()?,
            doorbells: device.iomap_region_sized(nbio::DOORBELL_BAR, c"rkfd")?.into_devres()?,
            chip,
            discovery_table,
            vram_size: vram_size - reserved,
            shape,
            reset_work: Work::new()?,
            smi,
            clock_latch <- new_mutex!(()),
        });
        Arc::pin_init(hardware, GFP_KERNEL)
    }

    /// Programs what every other part depends on. A reset undoes this.
    pub(crate) fn init(&self) {
        nbio::init(self.chip, self);
        gmc::init(&self.shape, self, self.vram_size);
        sdma::start(&self.chip.sdma, self);
    }

    /// The device, for messages.
    pub(crate) fn device(&self) -> &Device {
        self.function.device().as_ref()
    }

    /// Holds unbinding off while the result lives, or fails with `ENODEV`.
    pub(crate) fn enter(&self) -> Result<Entered<'_>> {
        self.function.enter()
    }

    /// Allocates `count` zeroed dwords that VMID 0 can reach.
    pub(super) fn allocate_dwords(&self, count: usize, flags: Flags) -> Result<SharedDwords> {
        SharedDwords::new(&self.function, count, flags)
    }

    /// Has the device reset soon, because `engine` has hung. Any context may call this.
    pub(super) fn request_reset(&self, engine: &str) {
        ratelimited!(dev_err!(self.device(), "{engine} does not answer\n"));
        self.reset_work.run_now();
    }

    /// Waits for the writes that are on their way to or from the device, messages included.
    pub(super) fn flush(&self) {
        self.read(nbio::VRAM_MIB);
    }

    /// Lets the engines see what this CPU has stored in VRAM.
    pub(crate) fn flush_hdp(&self) {
        // The stores may still be in the CPU's write-combining buffers.
        mb(Full);
        nbio::flush_hdp(self);
        self.flush();
    }

    /// The clock that stamps dispatches.
    pub(crate) fn gpu_clock(&self) -> u64 {
        let _latch = self.clock_latch.lock();
        gfx::clock(self)
    }
}

/// The byte offset of a dword of a BAR.
fn byte(dword: u32) -> usize {
    dword as usize * 4
}

// An access fails only if the device is gone, which a write has no way and no need to report.
impl Mmio for Hardware {
    fn read(&self, reg: Reg) -> u32 {
        let value = self
            .registers
            .try_access_with(|bar| bar.try_read32(byte(reg.0)));
        value.and_then(Result::ok).unwrap_or(u32::MAX)
    }

    fn write(&self, reg: Reg, value: u32) {
        self.registers
            .try_access_with(|bar| bar.try_write32(value, byte(reg.0)));
    }

    fn ring32(&self, doorbell: Doorbell, value: u32) {
        self.doorbells
            .try_access_with(|bar| bar.try_write32(value, byte(doorbell.index())));
    }

    fn ring64(&self, doorbell: Doorbell, value: u64) {
        self.doorbells
            .try_access_with(|bar| bar.try_write64(value, byte(doorbell.index())));
    }
}

impl Dwords for SharedDwords {
    fn get(&self, index: usize) -> u32 {
        self.dwords().get(index).map_or(0, |at| at.load(Relaxed))
    }

    fn set(&self, index: usize, value: u32) {
        if let Some(dword) = self.dwords().get(index) {
            dword.store(value, Relaxed);
        }
    }

    fn address(&self, index: usize) -> u64 {
        gmc::system_address(self.dma_address()) + 4 * index as u64
    }
}
