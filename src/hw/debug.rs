// SPDX-License-Identifier: GPL-2.0

//! The registers that serve a debugger.

use super::{high, kiq::Batch, low, registers, Bounded, Vmid};
use crate::logic::debug::Launch;

registers! {
    mod regs in "gc/gc_9_4_2" at crate::hw::chip::base::GC {
        SPI_GDBG_PER_VMID_CNTL @ 0:0x11d3 {
            LAUNCH_MODE = 0x6,
            TRAP_EN = 0x8,
            EXCP_EN = 0x1ff0,
            EXCP_REPLACE = 0x2000,
        };
        TCP_WATCH0_ADDR_H @ 0:0x12a0 {
            ADDR = 0xffff,
        };
        TCP_WATCH0_ADDR_L @ 0:0x12a1;
        TCP_WATCH0_CNTL @ 0:0x12a2 {
            MASK = 0xffffff,
            VMID = 0xf000000,
            MODE = 0x60000000,
            VALID = 0x80000000,
        };
        TCP_WATCH1_ADDR_H @ 0:0x12a3;
    }
}
use regs::*;

/// The lowest and the highest bit of an address that a watchpoint can be told to ignore.
pub(crate) const WATCH_MASK_BITS: (u32, u32) = (6, 29);

/// It is hit by an address that equals `address` wherever `mask` does not leave a bit out.
#[derive(Clone, Copy)]
pub(crate) struct Watchpoint {
    pub(crate) address: u64,
    pub(crate) mask: u32,
    /// Reads, all but reads, atomic operations, or all.
    pub(crate) mode: Bounded<2>,
}

/// Sets how waves launch in the VMID that `GRBM_GFX_CNTL` selects.
pub(super) fn set_launch(batch: &mut impl Batch, launch: Launch) {
    use SPI_GDBG_PER_VMID_CNTL::*;
    let control = LAUNCH_MODE.with(Bounded::<2>::truncate(launch.mode as u32))
        | TRAP_EN.with(Bounded::flag(launch.identified))
        | EXCP_EN.with(Bounded::<9>::truncate(launch.exceptions()))
        | EXCP_REPLACE.with(Bounded::flag(launch.replaces_exceptions));
    batch.write(SPI_GDBG_PER_VMID_CNTL, control);
}

/// Has watchpoint `id` look at the accesses of `vmid`, or at none.
pub(crate) fn set_watchpoint(batch: &mut impl Batch, id: u32, vmid: Vmid, to: Option<Watchpoint>) {
    use TCP_WATCH0_CNTL::*;
    let distance = id * (TCP_WATCH1_ADDR_H.0 - TCP_WATCH0_ADDR_H.0);
    // Its last owner may be running, and must not meet half of the change.
    batch.write(TCP_WATCH0_CNTL.offset(distance), 0);
    let Some(watch) = to else { return };
    let upper = TCP_WATCH0_ADDR_H::ADDR.get(high(watch.address));
    let mask = Bounded::<24>::truncate(watch.mask >> WATCH_MASK_BITS.0);
    let control = MASK.with(mask) | VMID.with(vmid) | MODE.with(watch.mode) | VALID.mask();
    batch.write(TCP_WATCH0_ADDR_H.offset(distance), upper);
    batch.write(TCP_WATCH0_ADDR_L.offset(distance), low(watch.address));
    batch.write(TCP_WATCH0_CNTL.offset(distance), control);
}
