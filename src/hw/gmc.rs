// SPDX-License-Identifier: GPL-2.0

//! The memory hubs, which translate addresses for each XCC's shaders and for SDMA.
//!
//! VMID 0 is the driver's and has no page table: it reaches VRAM through the frame-buffer window
//! and system memory through the AGP aperture. Each other VMID is lent to one process at a time.

use super::{
    chip::{Chip, Hub},
    high,
    kiq::Batch,
    low, registers,
    shape::Shape,
    Mmio, Reg, Vmid,
};

registers! {
    mod gfxhub in "gc/gc_9_0" at crate::hw::chip::base::GC {
        MC_VM_FB_LOCATION_BASE @ 0:0x0980;
        MC_VM_FB_LOCATION_TOP @ 0:0x0981;
        MC_VM_AGP_BASE @ 0:0x0984;
        MC_VM_AGP_BOT @ 0:0x0983;
        MC_VM_AGP_TOP @ 0:0x0982;
        MC_VM_SYSTEM_APERTURE_LOW_ADDR @ 0:0x0985;
        MC_VM_SYSTEM_APERTURE_HIGH_ADDR @ 0:0x0986;
        MC_VM_MX_L1_TLB_CNTL @ 0:0x0987 {
            ENABLE_L1_TLB = 0x1,
            SYSTEM_ACCESS_MODE = 0x18,
            ENABLE_ADVANCED_DRIVER_MODEL = 0x40,
        };
        VM_L2_CNTL @ 0:0x0840 {
            ENABLE_L2_CACHE = 0x1,
            ENABLE_L2_FRAGMENT_PROCESSING = 0x2,
        };
        VM_L2_PROTECTION_FAULT_CNTL @ 0:0x0847 {
            CLEAR_PROTECTION_FAULT_STATUS_ADDR = 0x1,
        };
        VM_L2_PROTECTION_FAULT_STATUS @ 0:0x084b;
        VM_CONTEXT0_CNTL @ 0:0x0880 {
            ENABLE_CONTEXT = 0x1,
            PAGE_TABLE_DEPTH = 0x6,
            PAGE_TABLE_BLOCK_SIZE = 0x78,
            RETRY_PERMISSION_OR_INVALID_PAGE_FAULT = 0x80,
            RANGE_PROTECTION_FAULT_ENABLE_INTERRUPT = 0x200,
            RANGE_PROTECTION_FAULT_ENABLE_DEFAULT = 0x400,
            PDE0_PROTECTION_FAULT_ENABLE_INTERRUPT = 0x2000,
            PDE0_PROTECTION_FAULT_ENABLE_DEFAULT = 0x4000,
            VALID_PROTECTION_FAULT_ENABLE_INTERRUPT = 0x8000,
            VALID_PROTECTION_FAULT_ENABLE_DEFAULT = 0x10000,
            READ_PROTECTION_FAULT_ENABLE_INTERRUPT = 0x20000,
            READ_PROTECTION_FAULT_ENABLE_DEFAULT = 0x40000,
            WRITE_PROTECTION_FAULT_ENABLE_INTERRUPT = 0x80000,
            WRITE_PROTECTION_FAULT_ENABLE_DEFAULT = 0x100000,
            EXECUTE_PROTECTION_FAULT_ENABLE_INTERRUPT = 0x200000,
            EXECUTE_PROTECTION_FAULT_ENABLE_DEFAULT = 0x400000,
        };
        VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 @ 0:0x08eb;
        VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32 @ 0:0x090b;
        VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32 @ 0:0x092b;
        VM_INVALIDATE_ENG17_REQ @ 0:0x08b4 {
            PER_VMID_INVALIDATE_REQ = 0xffff,
            INVALIDATE_L2_PTES = 0x40000,
            INVALIDATE_L2_PDE0 = 0x80000,
            INVALIDATE_L2_PDE1 = 0x100000,
            INVALIDATE_L2_PDE2 = 0x200000,
            INVALIDATE_L1_PTES = 0x400000,
        };
        VM_INVALIDATE_ENG17_ACK @ 0:0x08c6;
        VM_INVALIDATE_ENG17_ADDR_RANGE_LO32 @ 0:0x08e9;
    }
}

registers! {
    mod osssys in "oss/osssys_4_2_0" at crate::hw::chip::base::OSSSYS {
        IH_VMID_0_LUT @ 0:0x0000;
        IH_VMID_0_LUT_MM @ 0:0x0010;
    }
}

impl Hub {
    /// This hub's twin of a register of `gfxhub`.
    fn reg(self, like: Reg) -> Reg {
        match like.0.checked_sub(gfxhub::MC_VM_FB_LOCATION_BASE.0) {
            Some(distance) => self.fb_location.offset(distance),
            None => self.l2_cntl.offset(like.0 - gfxhub::VM_L2_CNTL.0),
        }
    }
}

/// All hubs, as the CPU finds them.
fn hubs(shape: &Shape) -> impl Iterator<Item = Hub> {
    let [gfxhub, mmhub] = shape.chip.hubs;
    let twin = move |xcc| Hub {
        l2_cntl: gfxhub.l2_cntl.in_xcc(xcc),
        fb_location: gfxhub.fb_location.in_xcc(xcc),
    };
    (0..shape.xccs()).map(twin).chain([mmhub])
}

/// VMIDs, the driver's included.
pub(crate) const VMIDS: u32 = 16;

/// The width of the bus addresses that the AGP aperture covers.
pub(crate) const DMA_BITS: u32 = 44;

const VRAM_WINDOW: u64 = 1 << 40;
const AGP_APERTURE: u64 = 1 << DMA_BITS;

/// The address in VMID 0 of system memory at bus address `dma_address`.
pub(crate) const fn system_address(dma_address: u64) -> u64 {
    AGP_APERTURE + dma_address
}

/// The address in VMID 0 of byte `offset` of VRAM.
pub(crate) const fn vram_address(offset: u64) -> u64 {
    VRAM_WINDOW + offset
}

/// Whether any hub has seen a page fault since the last call.
pub(crate) fn take_fault_status(shape: &Shape, mmio: &impl Mmio) -> bool {
    use gfxhub::{VM_L2_PROTECTION_FAULT_CNTL as CNTL, VM_L2_PROTECTION_FAULT_STATUS as STATUS};

    let mut faulted = false;
    for hub in hubs(shape) {
        if mmio.read(hub.reg(STATUS)) != 0 {
            let clear = CNTL::CLEAR_PROTECTION_FAULT_STATUS_ADDR.mask();
            mmio.write(hub.reg(CNTL), mmio.read(hub.reg(CNTL)) | clear);
            faulted = true;
        }
    }
    faulted
}

/// Places VMID 0's apertures and turns translation on. `vram_size` is not zero.
pub(crate) fn init(shape: &Shape, mmio: &impl Mmio, vram_size: u64) {
    use gfxhub::{MC_VM_MX_L1_TLB_CNTL as L1, VM_L2_CNTL as L2, *};

    let (vram_end, agp_end) = (vram_address(vram_size - 1), 2 * AGP_APERTURE - 1);
    let l1 = L1::ENABLE_L1_TLB.mask()
        | L1::SYSTEM_ACCESS_MODE.of::<3>()
        | L1::ENABLE_ADVANCED_DRIVER_MODEL.mask();
    let l2 = L2::ENABLE_L2_CACHE.mask() | L2::ENABLE_L2_FRAGMENT_PROCESSING.mask();
    for hub in hubs(shape) {
        let write = |reg: Reg, value| mmio.write(hub.reg(reg), value);
        let write64 = |reg: Reg, value| {
            write(reg, low(value));
            write(reg.offset(1), high(value));
        };
        write(MC_VM_FB_LOCATION_BASE, low(VRAM_WINDOW >> 24));
        write(MC_VM_FB_LOCATION_TOP, low(vram_end >> 24));
        write(MC_VM_AGP_BASE, 0);
        write(MC_VM_AGP_BOT, low(AGP_APERTURE >> 24));
        write(MC_VM_AGP_TOP, low(agp_end >> 24));
        write(MC_VM_SYSTEM_APERTURE_LOW_ADDR, low(VRAM_WINDOW >> 18));
        write(MC_VM_SYSTEM_APERTURE_HIGH_ADDR, low(agp_end >> 18));
        write(L1, l1);
        write(L2, l2);

        // A start above the end leaves VMID 0 nothing outside its apertures.
        write64(VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32, 1);
        write64(VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32, 0);
        write(VM_CONTEXT0_CNTL, VM_CONTEXT0_CNTL::ENABLE_CONTEXT.mask());
        write64(VM_INVALIDATE_ENG17_ADDR_RANGE_LO32, (1 << 37) - 1);
    }
}

/// Gives `vmid` the 48-bit address space under directory entry `root`, with nothing cached of the
/// last one, and has its interrupts carry `pasid`. With `xnack`, accesses wait for missing pages.
pub(crate) fn bind(
    chip: &Chip,
    batch: &mut impl Batch,
    vmid: Vmid,
    pasid: u16,
    root: u64,
    xnack: bool,
) {
    use gfxhub::{VM_CONTEXT0_CNTL as CNTL, *};

    let retry = CNTL::RETRY_PERMISSION_OR_INVALID_PAGE_FAULT.mask();
    // Depth 2 with blocks of 2^9 is four levels whose last is reached by "translate further".
    let control = CNTL::ENABLE_CONTEXT.mask()
        | CNTL::PAGE_TABLE_DEPTH.of::<2>()
        | CNTL::PAGE_TABLE_BLOCK_SIZE.of::<9>()
        | if xnack { retry } else { 0 }
        | CNTL::RANGE_PROTECTION_FAULT_ENABLE_INTERRUPT.mask()
        | CNTL::RANGE_PROTECTION_FAULT_ENABLE_DEFAULT.mask()
        | CNTL::PDE0_PROTECTION_FAULT_ENABLE_INTERRUPT.mask()
        | CNTL::PDE0_PROTECTION_FAULT_ENABLE_DEFAULT.mask()
        | CNTL::VALID_PROTECTION_FAULT_ENABLE_INTERRUPT.mask()
        | CNTL::VALID_PROTECTION_FAULT_ENABLE_DEFAULT.mask()
        | CNTL::READ_PROTECTION_FAULT_ENABLE_INTERRUPT.mask()
        | CNTL::READ_PROTECTION_FAULT_ENABLE_DEFAULT.mask()
        | CNTL::WRITE_PROTECTION_FAULT_ENABLE_INTERRUPT.mask()
        | CNTL::WRITE_PROTECTION_FAULT_ENABLE_DEFAULT.mask()
        | CNTL::EXECUTE_PROTECTION_FAULT_ENABLE_INTERRUPT.mask()
        | CNTL::EXECUTE_PROTECTION_FAULT_ENABLE_DEFAULT.mask();

    for hub in chip.hubs {
        let (pair, last_page) = (2 * vmid.get(), (1 << 36) - 1);
        batch.write64(
            hub.reg(VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32).offset(pair),
            root,
        );
        batch.write64(
            hub.reg(VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32).offset(pair),
            0,
        );
        batch.write64(
            hub.reg(VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32).offset(pair),
            last_page,
        );
        batch.write(hub.reg(CNTL).offset(vmid.get()), control);
    }
    batch.write(osssys::IH_VMID_0_LUT.offset(vmid.get()), pasid.into());
    batch.write(osssys::IH_VMID_0_LUT_MM.offset(vmid.get()), pasid.into());
    invalidate(chip, batch, vmid);
}

/// Drops every cached translation of `vmid`.
pub(crate) fn invalidate(chip: &Chip, batch: &mut impl Batch, vmid: Vmid) {
    use gfxhub::{VM_INVALIDATE_ENG17_ACK as ACK, VM_INVALIDATE_ENG17_REQ as REQ};

    let request = REQ::PER_VMID_INVALIDATE_REQ.with(vmid.as_mask())
        | REQ::INVALIDATE_L2_PTES.mask()
        | REQ::INVALIDATE_L2_PDE0.mask()
        | REQ::INVALIDATE_L2_PDE1.mask()
        | REQ::INVALIDATE_L2_PDE2.mask()
        | REQ::INVALIDATE_L1_PTES.mask();
    for hub in chip.hubs {
        batch.write(hub.reg(REQ), request);
        batch.wait_until_set(hub.reg(ACK), vmid.as_mask().get());
    }
}
