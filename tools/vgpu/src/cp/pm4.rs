// SPDX-License-Identifier: GPL-2.0

//! PM4 packets.

use super::dispatch::Dispatch;
use super::indirect::Indirect;
use super::queue::Queue;
use crate::bits::{compare, join, split, Bits};
use crate::chip;
use crate::gpu::{Gpu, Stall};
use crate::ih::Entry;
use crate::memory::Space;
use crate::regs::*;
use crate::report::report;

pub mod opcode {
    pub const NOP: u32 = 0x10;
    pub const DISPATCH_DIRECT: u32 = 0x15;
    pub const WRITE_DATA: u32 = 0x37;
    pub const WAIT_REG_MEM: u32 = 0x3c;
    pub const INDIRECT_BUFFER: u32 = 0x3f;
    pub const COPY_DATA: u32 = 0x40;
    pub const EVENT_WRITE: u32 = 0x46;
    pub const RELEASE_MEM: u32 = 0x49;
    pub const ACQUIRE_MEM: u32 = 0x58;
    pub const SET_SH_REG: u32 = 0x76;
    pub const SET_UCONFIG_REG: u32 = 0x79;
    pub const INVALIDATE_TLBS: u32 = 0x98;
    pub const SET_RESOURCES: u32 = 0xa0;
    pub const MAP_PROCESS: u32 = 0xa1;
    pub const MAP_QUEUES: u32 = 0xa2;
    pub const UNMAP_QUEUES: u32 = 0xa3;
    pub const QUERY_STATUS: u32 = 0xa4;
    pub const RUN_LIST: u32 = 0xa5;
}

const SH_REG_BASE: u32 = 0x2c00;
const UCONFIG_REG_BASE: u32 = 0xc000;

pub fn opcode_of(header: u32) -> u32 {
    header.bits(15, 8)
}

/// The length of the packet that starts with `header`.
pub fn packet_dwords(header: u32) -> Result<u32, Stall> {
    match (header.bits(31, 30), header.bits(29, 16)) {
        (2, _) => Ok(1),
        (3, 0x3fff) if opcode_of(header) == opcode::NOP => Ok(1),
        (3, count) => Ok(count + 2),
        _ => {
            report!("bad PM4 header {header:#010x}");
            Err(Stall::BadPacket)
        }
    }
}

/// The first `N` dwords of a packet's body.
pub fn operands<const N: usize>(body: &[u32]) -> Result<&[u32; N], Stall> {
    body.first_chunk().ok_or(Stall::BadPacket)
}

/// Only the driver's address space may touch registers and other queues.
pub fn require_privilege(space: Space) -> Result<(), Stall> {
    (space.vmid == 0).then_some(()).ok_or(Stall::BadPacket)
}

fn address(low: u32, high: u32) -> u64 {
    join(low & !3, high)
}

impl Gpu {
    /// Executes the packet at the head of the ring.
    pub(super) fn step_pm4(&mut self, queue: &mut Queue) -> Result<(), Stall> {
        let (base, size) = queue.ring;
        let header = self.read_u32(queue.space, base + queue.rptr % size * 4)?;
        let length = packet_dwords(header)?;
        if queue.available(&self.cp[queue.slot]) < length.into() {
            return Err(Stall::Sleep);
        }
        let packet = self.read_ring(queue.space, queue.ring, queue.rptr, length as usize)?;
        queue.indirect = self.execute_pm4(queue, queue.space, &packet)?;
        queue.rptr = (queue.rptr + u64::from(length)) % size;
        self.report_rptr(queue)
    }

    /// The report waits for the end of an indirect buffer: until then the queue is not idle.
    pub(super) fn report_rptr(&mut self, queue: &Queue) -> Result<(), Stall> {
        const NO_UPDATE_RPTR: u32 = 27;
        let hqd = &self.cp[queue.slot];
        let report = hqd.address(CP_HQD_PQ_RPTR_REPORT_ADDR);
        if report == 0 || queue.indirect.is_some() || hqd.get(CP_HQD_PQ_CONTROL).bit(NO_UPDATE_RPTR)
        {
            return Ok(());
        }
        self.write_u32(queue.space, report, queue.rptr as u32)
    }

    /// Executes a packet fetched from `space`, and returns the buffer that it jumps to.
    pub(super) fn execute_pm4(
        &mut self,
        queue: &mut Queue,
        space: Space,
        packet: &[u32],
    ) -> Result<Option<Indirect>, Stall> {
        let &[header, ref body @ ..] = packet else {
            return Ok(None);
        };
        let result = match opcode_of(header) {
            _ if body.is_empty() => Ok(()),
            opcode::INDIRECT_BUFFER => return Ok(Some(Indirect::new(operands(body)?, space))),
            opcode => self.execute_operation(queue, space, opcode, body),
        };
        if result == Err(Stall::BadPacket) {
            let (opcode, first) = (opcode_of(header), &packet[..packet.len().min(4)]);
            report!("PM4 opcode {opcode:#x} is unknown, malformed or not allowed: {first:08x?}");
        }
        result.map(|()| None)
    }

    fn execute_operation(
        &mut self,
        queue: &mut Queue,
        space: Space,
        opcode: u32,
        body: &[u32],
    ) -> Result<(), Stall> {
        match opcode {
            opcode::NOP => Ok(()),
            opcode::WRITE_DATA => self.write_data(space, body),
            opcode::COPY_DATA => self.copy_data(space, operands(body)?),
            opcode::WAIT_REG_MEM => self.wait_reg_mem(space, operands(body)?),
            opcode::RELEASE_MEM => self.release_mem(queue, space, operands(body)?),
            // Each event that a compute queue takes is a flush of its waves or of caches.
            opcode::EVENT_WRITE => queue.wait_for_idle(),
            opcode::ACQUIRE_MEM => {
                self.code_epoch += 1;
                Ok(())
            }
            opcode::SET_SH_REG => {
                let mut values = (SH_REG_BASE + body[0].bits(15, 0)..).zip(&body[1..]);
                let known = values.all(|(index, &value)| queue.sh.set(index, value));
                known.then_some(()).ok_or(Stall::BadPacket)
            }
            opcode::SET_UCONFIG_REG => {
                self.write_registers(space, UCONFIG_REG_BASE + body[0].bits(15, 0), 1, &body[1..])
            }
            // Waves run in their queue's address space only.
            opcode::DISPATCH_DIRECT if space == queue.space => {
                queue.waves.wait_for_room()?;
                let dispatch = Dispatch::direct(&queue.sh, operands(body)?);
                self.begin_dispatch(queue, dispatch.or(Err(Stall::BadPacket))?, None);
                Ok(())
            }
            _ => self.execute_management(queue.slot, space, opcode, body),
        }
    }

    fn write_registers(
        &mut self,
        space: Space,
        mut index: u32,
        step: u32,
        values: &[u32],
    ) -> Result<(), Stall> {
        require_privilege(space)?;
        for &value in values {
            self.write_register(index, value);
            index = index.wrapping_add(step);
        }
        Ok(())
    }

    /// Stores `data` at the destination of WRITE_DATA or COPY_DATA.
    fn store(
        &mut self,
        space: Space,
        select: u32,
        [low, high]: [u32; 2],
        increment: bool,
        data: &[u32],
    ) -> Result<(), Stall> {
        let at = address(low, high);
        match select {
            0 => self.write_registers(space, low.bits(17, 0), increment.into(), data),
            1 | 2 | 5 if increment => self.write_dwords(space, at, data),
            1 | 2 | 5 => data
                .iter()
                .try_for_each(|&word| self.write_u32(space, at, word)),
            _ => Err(Stall::BadPacket),
        }
    }

    fn write_data(&mut self, space: Space, body: &[u32]) -> Result<(), Stall> {
        let &[control, low, high] = operands(body)?;
        self.store(
            space,
            control.bits(11, 8),
            [low, high],
            !control.bit(16),
            &body[3..],
        )
    }

    fn copy_data(&mut self, space: Space, body: &[u32; 5]) -> Result<(), Stall> {
        let &[control, low, high, to_low, to_high] = body;
        let count = 1 + control.bits(16, 16);
        let data = match control.bits(3, 0) {
            0 => {
                require_privilege(space)?;
                (0..count)
                    .map(|i| self.read_register(low.bits(17, 0) + i))
                    .collect()
            }
            1 | 2 => self.read_dwords(space, address(low, high), count as usize)?,
            5 => vec![low, high],
            9 => split(chip::clock()).into(),
            _ => return Err(Stall::BadPacket),
        };
        self.store(
            space,
            control.bits(11, 8),
            [to_low, to_high],
            true,
            &data[..count as usize],
        )
    }

    fn wait_reg_mem(&mut self, space: Space, body: &[u32; 5]) -> Result<(), Stall> {
        let &[control, first, second, mut reference, mask] = body;
        let value = match (control.bits(5, 4), control.bits(7, 6)) {
            (1, 0 | 3) => self.read_u32(space, address(first, second))?,
            (0, 0) => {
                require_privilege(space)?;
                self.read_register(first.bits(17, 0))
            }
            (0, 1) => {
                self.write_registers(space, first.bits(17, 0), 1, &[reference])?;
                // The one value is both the request and, masked, the acknowledgement.
                reference &= mask;
                self.read_register(second.bits(17, 0))
            }
            _ => return Err(Stall::BadPacket),
        };
        let met = compare(control.bits(2, 0), value & mask, reference).ok_or(Stall::BadPacket)?;
        met.then_some(()).ok_or(Stall::Poll)
    }

    fn release_mem(&mut self, queue: &Queue, space: Space, body: &[u32; 7]) -> Result<(), Stall> {
        let &[_event, control, low, high, data_low, data_high, context] = body;
        let interrupts = match control.bits(26, 24) {
            0 | 3 => false,
            1 | 2 | 4 => true,
            _ => return Err(Stall::BadPacket),
        };
        queue.wait_for_idle()?;
        let at = address(low, high);
        match control.bits(31, 29) {
            0 => {}
            1 => self.write_u32(space, at, data_low)?,
            2 => self.write_u64(space, at, join(data_low, data_high))?,
            3 => self.write_u64(space, at, chip::clock())?,
            _ => return Err(Stall::BadPacket),
        }
        if interrupts {
            self.interrupt(Entry::end_of_pipe(space, queue.slot.ring_id(), context));
        }
        Ok(())
    }
}
