// SPDX-License-Identifier: GPL-2.0

//! Saves a queue's work in flight to the guest's memory, and restores it.
//!
//! The control stack ends CP_HQD_CNTL_STACK_SIZE bytes into the page after the MQD, and the waves
//! go into the context save area above the same offset. Both have AMD's layout. The packets in
//! flight have the model's own, and lie below the stack, where only the driver sees them.
//! A process can rewrite its waves, so nothing here is trusted.

mod packets;

use super::slots::SlotRun;
use super::waves::{Allocation, Waves, MAX_IN_FLIGHT};
use crate::chip::{Shape, PAGE_SIZE};
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use crate::report::report;
use vgpu_shader::{SavedWaves, Seat, Workgroup};
use zerocopy::IntoBytes;

/// The stack starts with two words that debuggers skip: this, and the dwords of the packets.
const MAGIC: u32 = u32::from_le_bytes(*b"vgpu");

/// Each wave takes a word, and each packet one for the size of its waves.
fn max_stack_bytes(shape: Shape) -> u32 {
    4 * (2 + MAX_IN_FLIGHT as u32 + shape.wave_slots())
}

/// CP_HQD_CNTL_STACK_OFFSET and CP_HQD_WG_STATE_OFFSET.
pub type Offsets = [u32; 2];

pub struct CwsrArea {
    /// Where the control stack's memory starts, in the driver's address space.
    stack: u64,
    stack_size: u32,
    /// Where the waves go, in the queue's address space.
    state: u64,
    capacity: u32,
}

impl CwsrArea {
    /// Takes CP_MQD_BASE_ADDR, CP_HQD_CTX_SAVE_BASE_ADDR, its size and CP_HQD_CNTL_STACK_SIZE.
    pub fn new(shape: Shape, mqd: u64, base: u64, size: u32, stack_size: u32) -> Self {
        let needed = max_stack_bytes(shape) + 4 * packets::MAX_DWORDS;
        let exists = mqd != 0 && base != 0 && stack_size >= needed;
        let most = shape.units * shape.chip.save_area_bytes_per_cu() as u32;
        let capacity = size.saturating_sub(stack_size).min(most);
        Self {
            stack: mqd + PAGE_SIZE,
            stack_size,
            state: base + u64::from(stack_size),
            capacity: if exists { capacity } else { 0 },
        }
    }

    pub fn room_for_workgroups(&self) -> usize {
        self.capacity as usize
    }

    /// The offsets while nothing is saved.
    pub fn empty(&self) -> Offsets {
        [self.stack_size; 2]
    }

    /// Saves the work in flight, if there is any and that succeeds.
    pub fn save(&self, fabric: &mut Fabric, vm: VmContext, waves: &Waves) -> Option<Offsets> {
        if waves.in_flight().is_empty() || !waves.can_be_saved() {
            return None;
        }
        let SavedWaves { stack, state } = SavedWaves::new(&waves.resident());
        let packets = packets::encode(waves);
        let words = [&packets[..], &[MAGIC, packets.len() as u32], &stack].concat();
        let start = self.stack_size.checked_sub(4 * words.len() as u32)?;
        fabric.write(vm, self.state, state.as_bytes()).ok()?;
        (fabric.write_dwords(VmContext::KERNEL, self.stack + u64::from(start), &words)).ok()?;
        fabric.counters().wave_saves += 1;
        Some([
            start + 4 * packets.len() as u32,
            self.stack_size + 4 * state.len() as u32,
        ])
    }

    /// Fills `waves`, which is new. Returns whether the offsets said that there was saved work.
    pub fn restore(
        &self,
        fabric: &mut Fabric,
        vm: VmContext,
        [stack_offset, state_offset]: Offsets,
        waves: &mut Waves,
    ) -> Result<bool, Stall> {
        if self.capacity == 0 || stack_offset >= self.stack_size {
            return Ok(false);
        }
        let corrupt = |why: &dyn std::fmt::Display| {
            report!("the saved waves at {:#x} are corrupt: {why}", self.state);
            Stall::BadPacket
        };
        let state_bytes = state_offset.wrapping_sub(self.stack_size);
        let stack_bytes = self.stack_size - stack_offset;
        if stack_bytes > max_stack_bytes(fabric.shape) || state_bytes > self.capacity {
            return Err(corrupt(&"their offsets are out of range"));
        }
        let top = self.stack + u64::from(stack_offset);
        let words = fabric.read_dwords(VmContext::KERNEL, top, stack_bytes as usize / 4)?;
        let &[MAGIC, dwords @ ..=packets::MAX_DWORDS, ref stack @ ..] = &words[..] else {
            return Err(corrupt(&"the control stack has no header"));
        };
        let start = top - 4 * u64::from(dwords);
        let packets = fabric.read_dwords(VmContext::KERNEL, start, dwords as usize)?;
        let mut saved = SavedWaves {
            stack: stack.into(),
            state: vec![0; state_bytes as usize / 4],
        };
        fabric.read(vm, self.state, saved.state.as_mut_bytes())?;

        let isa = fabric.shape.chip.isa;
        packets::decode(isa, waves, &packets).ok_or_else(|| corrupt(&"a packet is bad"))?;
        for (seat, workgroup) in saved.restore(isa).map_err(|why| corrupt(&why))? {
            (waves.restore(allocation(seat, &workgroup), workgroup))
                .ok_or_else(|| corrupt(&"a workgroup has no packet or no slots"))?;
        }
        Ok(true)
    }
}

fn allocation(seat: Seat, workgroup: &Workgroup) -> Allocation {
    Allocation {
        packet: seat.packet.into(),
        slots: SlotRun {
            first: seat.first_slot,
            count: workgroup.waves() as u32,
        },
        save_bytes: workgroup.saved_bytes(),
    }
}
