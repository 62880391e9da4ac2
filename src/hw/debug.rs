// SPDX-License-Identifier: GPL-2.0

//! The registers that serve a debugger.

use super::{chip::DebugFeatures, high, kiq::Batch, low, registers, Bounded, Vmid};
use crate::logic::debug::{Launch, LaunchMode};

registers! {
    mod regs in "gc/gc_9_4_3" at crate::hw::chip::base::GC {
        SPI_GDBG_PER_VMID_CNTL @ 0:0x11d3 {
            LAUNCH_MODE = 0x6,
            TRAP_EN = 0x8,
            EXCP_EN = 0x1ff0,
            EXCP_REPLACE = 0x2000,
            TRAP_ON_START = 0x4000,
            TRAP_ON_END = 0x8000,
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

registers! {
    mod global in "gc/gc_9_0" at crate::hw::chip::base::GC {
        SPI_GDBG_TRAP_CONFIG @ 0:0x11d2 {
            TRAP_EN = 0x8000,
            VMID_SEL = 0xffff0000,
        };
        SPI_GDBG_TRAP_MASK @ 0:0x11d3;
        SPI_GDBG_WAVE_CNTL2 @ 0:0x11d4 {
            VMID_MASK = 0xffff,
            MODE = 0x30000,
        };
    }
}

impl DebugFeatures {
    /// Those that a debugger may have waves trap on.
    pub(crate) fn exceptions(&self) -> u32 {
        match (self.is_global, self.traps_at_start_and_end) {
            (true, _) => Launch::ADDRESS_WATCH,
            (_, true) => Launch::EXCEPTIONS | Launch::WAVE_START | Launch::WAVE_END,
            _ => Launch::EXCEPTIONS,
        }
    }
}

/// It is hit by an address that equals `address` wherever `mask` does not leave a bit out.
#[derive(Clone, Copy)]
pub(crate) struct Watchpoint {
    pub(crate) address: u64,
    pub(crate) mask: u32,
    /// Reads, all but reads, atomic operations, or all.
    pub(crate) mode: Bounded<2>,
}

/// Sets how waves launch.
#[derive(Default)]
pub(crate) struct Launcher {
    /// A bit for each VMID whose waves start halted, where the registers are global.
    halted: u32,
}

impl Launcher {
    /// `GRBM_GFX_CNTL` selects `vmid`.
    pub(crate) fn set(
        &mut self,
        features: &DebugFeatures,
        batch: &mut impl Batch,
        vmid: Vmid,
        mut launch: Launch,
    ) {
        if !features.is_global {
            launch.identified |= features.always_identifies;
            return batch.write(SPI_GDBG_PER_VMID_CNTL, per_vmid_control(launch));
        }
        use global::{SPI_GDBG_TRAP_CONFIG as CONFIG, SPI_GDBG_WAVE_CNTL2 as MODES, *};
        let own = vmid.as_mask().get();
        self.halted = self.halted & !own
            | if launch.mode == LaunchMode::Halt {
                own
            } else {
                0
            };
        let halted = MODES::VMID_MASK.with(Bounded::<16>::truncate(self.halted));
        // Neither matters to a wave that no debugger looks at.
        batch.write(CONFIG, CONFIG::TRAP_EN.mask() | CONFIG::VMID_SEL.mask());
        batch.write(SPI_GDBG_TRAP_MASK, Launch::ADDRESS_WATCH);
        batch.write(
            MODES,
            halted | MODES::MODE.of::<{ LaunchMode::Halt as u32 }>(),
        );
    }
}

fn per_vmid_control(launch: Launch) -> u32 {
    use SPI_GDBG_PER_VMID_CNTL::*;
    let traps_on = |event: u32| Bounded::flag(launch.exceptions() & event != 0);
    LAUNCH_MODE.with(Bounded::<2>::truncate(launch.mode as u32))
        | TRAP_EN.with(Bounded::flag(launch.identified))
        | EXCP_EN.with(Bounded::<9>::truncate(launch.exceptions()))
        | EXCP_REPLACE.with(Bounded::flag(launch.replaces_exceptions))
        | TRAP_ON_START.with(traps_on(Launch::WAVE_START))
        | TRAP_ON_END.with(traps_on(Launch::WAVE_END))
}

/// Has watchpoint `id` look at the accesses of `vmid`, or at none.
pub(crate) fn set_watchpoint(
    features: &DebugFeatures,
    batch: &mut impl Batch,
    id: u32,
    vmid: Vmid,
    to: Option<Watchpoint>,
) {
    use TCP_WATCH0_CNTL::*;
    let distance = id * (TCP_WATCH1_ADDR_H.0 - TCP_WATCH0_ADDR_H.0);
    // Its last owner may be running, and must not meet half of the change.
    batch.write(TCP_WATCH0_CNTL.offset(distance), 0);
    let Some(watch) = to else { return };
    let upper = TCP_WATCH0_ADDR_H::ADDR.get(high(watch.address));
    let mask = Bounded::<24>::truncate(watch.mask >> features.watch_shift);
    let control = MASK.with(mask) | VMID.with(vmid) | MODE.with(watch.mode) | VALID.mask();
    batch.write(TCP_WATCH0_ADDR_H.offset(distance), upper);
    batch.write(TCP_WATCH0_ADDR_L.offset(distance), low(watch.address));
    batch.write(TCP_WATCH0_CNTL.offset(distance), control);
}
