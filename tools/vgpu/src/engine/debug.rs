// SPDX-License-Identifier: GPL-2.0

//! The registers through which a debugger or a profiler reaches waves: watchpoints and host traps.

use super::sampler::Sampler;
use super::slots::{SlotRun, WaveSlots};
use crate::bits::{join, Bits};
use crate::chip::regs::TCP_WATCH0_ADDR_H;
use std::ops::Range;
use vgpu_shader::{WatchMode, Watchpoint, Workgroup, WATCHPOINTS};

const VALID: u32 = 31;

/// TCP_WATCHn_ADDR_H, ADDR_L and CNTL. Each watchpoint serves one VMID.
#[derive(Default)]
pub struct TcpWatch([[u32; 3]; WATCHPOINTS]);

impl TcpWatch {
    pub const REGISTERS: Range<u32> = TCP_WATCH0_ADDR_H..TCP_WATCH0_ADDR_H + 3 * WATCHPOINTS as u32;

    pub fn register(&mut self, index: u32) -> &mut u32 {
        &mut self.0.as_flattened_mut()[(index - TCP_WATCH0_ADDR_H) as usize]
    }

    /// Gives `vmid` those watchpoints whose `controls` are valid, and takes any other from it.
    pub fn assign(&mut self, vmid: u8, controls: [u32; WATCHPOINTS]) {
        for ([.., register], control) in self.0.iter_mut().zip(controls) {
            if control.bit(VALID) || register.bits(27, 24) == u32::from(vmid) {
                *register = control.with_bits(27, 24, vmid);
            }
        }
    }

    /// Their masks have 24 bits of an address from `shift` on. Higher ones always count.
    pub fn of(&self, vmid: u8, shift: u32) -> [Option<Watchpoint>; WATCHPOINTS] {
        use WatchMode::*;
        self.0.map(|[high, low, control]| {
            (control.bit(VALID) && control.bits(27, 24) == u32::from(vmid)).then(|| Watchpoint {
                address: join(low, high.bits(15, 0)),
                mask: (u64::MAX << shift).with_bits(shift + 23, shift, control.bits(23, 0))
                    % (1 << 48),
                mode: [Read, NonRead, Atomic, All][control.bits(30, 29) as usize],
            })
        })
    }
}

/// What SPI_GDBG_TRAP_CONFIG, TRAP_MASK and WAVE_CNTL2 mean for `vmid`, as SPI_GDBG_PER_VMID_CNTL.
pub fn control_of(vmid: u8, [config, mask, launch]: [u32; 3]) -> u32 {
    const TRAP_EN: u32 = 15;
    let traps = config.bit(TRAP_EN) && config.bit(16 + u32::from(vmid));
    let mode = u32::from(launch.bit(vmid.into())) * launch.bits(17, 16);
    0u32.with_bits(2, 1, mode).with_bit(3, traps).with_bits(
        13,
        4,
        u32::from(traps) * mask.bits(9, 0),
    )
}

/// A write to SQ_CMD that has waves enter their trap handler.
#[derive(Clone, Copy)]
pub struct HostTrap(u32);

impl HostTrap {
    /// `None` for the other commands, and for broadcasts to a part of the queues.
    pub fn new(command: u32) -> Option<Self> {
        const TRAP: u32 = 5;
        (command.bits(2, 0) == TRAP && command.bits(6, 4) <= 1).then_some(Self(command))
    }

    pub fn id(self) -> u8 {
        self.0.bits(11, 8) as u8
    }

    pub fn is_for_vmid(self, vmid: u8) -> bool {
        const CHECK_VMID: u32 = 7;
        !self.0.bit(CHECK_VMID) || self.0.bits(31, 28) == u32::from(vmid)
    }

    /// Otherwise it is for one wave slot of each compute unit.
    pub fn is_broadcast(self) -> bool {
        self.0.bit(4)
    }
}

/// The traps that a queue's waves have yet to take.
#[derive(Default)]
pub struct PendingTraps {
    /// The last broadcast's ID, and the slots whose workgroups have yet to be told of it.
    broadcast: Option<(u8, WaveSlots)>,
    pub sampler: Sampler,
}

impl PendingTraps {
    pub fn add(&mut self, trap: HostTrap, in_use: &WaveSlots, compute_units: u32) {
        if trap.is_broadcast() {
            self.broadcast = Some((trap.id(), in_use.clone()));
        } else {
            self.sampler.tick(trap.id(), compute_units);
        }
    }

    /// Comes before each slice of `workgroup`.
    pub fn deliver(&mut self, slots: SlotRun, workgroup: &mut Workgroup) {
        if let Some((id, waiting)) = &mut self.broadcast {
            if !waiting.are_free(slots) {
                workgroup.host_trap(*id);
            }
            waiting.set_in_use(slots, false);
        }
    }
}
