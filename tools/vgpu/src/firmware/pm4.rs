// SPDX-License-Identifier: GPL-2.0

//! The PM4 packets that any queue may hold.

mod memory;

use super::kiq::Kiq;
use super::packet::{opcode, opcode_of, operands};
use crate::bits::{compare, join, split, Bits};
use crate::chip::regs::{GPU_HDP_FLUSH_DONE, GPU_HDP_FLUSH_REQ};
use crate::engine::{Dispatch, IndirectBuffer, Perfmon, Queue, Slot};
use crate::fabric::ih::IvEntry;
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use crate::report::report;

const SH_REG_BASE: u32 = 0x2c00;
const UCONFIG_REG_BASE: u32 = 0xc000;
/// A source or destination of COPY_DATA that is a register too.
const PERFCOUNTERS: u32 = 4;

fn address(low: u32, high: u32) -> u64 {
    join(low & !3, high)
}

/// The registers that a packet gets to.
pub enum Reach<'a> {
    /// All, and other queues.
    Driver(Kiq<'a>),
    /// Those of profilers.
    Process(&'a mut Perfmon),
}

/// All that a packet may touch.
pub struct Pm4<'a> {
    fabric: &'a mut Fabric,
    queue: &'a mut Queue,
    /// Where the packet was fetched from, which is where its addresses are.
    vm: VmContext,
    reach: Reach<'a>,
}

impl<'a> Pm4<'a> {
    pub fn new(
        fabric: &'a mut Fabric,
        queue: &'a mut Queue,
        vm: VmContext,
        reach: Reach<'a>,
    ) -> Self {
        Self {
            fabric,
            queue,
            vm,
            reach,
        }
    }

    /// Executes a packet, and returns the buffer that it jumps to.
    pub fn execute(&mut self, packet: &[u32]) -> Result<Option<IndirectBuffer>, Stall> {
        let &[header, ref body @ ..] = packet else {
            return Ok(None);
        };
        let result = match opcode_of(header) {
            _ if body.is_empty() => Ok(()),
            opcode::INDIRECT_BUFFER => {
                return Ok(Some(IndirectBuffer::new(operands(body)?, self.vm)))
            }
            opcode => self.execute_operation(opcode, body),
        };
        if result == Err(Stall::BadPacket) {
            let (opcode, first) = (opcode_of(header), &packet[..packet.len().min(4)]);
            report!("PM4 opcode {opcode:#x} is unknown, malformed or not allowed: {first:08x?}");
        }
        result.map(|()| None)
    }

    fn execute_operation(&mut self, opcode: u32, body: &[u32]) -> Result<(), Stall> {
        let is_graphics = self.queue.slot == Slot::GRAPHICS;
        match opcode {
            opcode::NOP => Ok(()),
            // Whoever has fetched it does the skipping.
            opcode::PRED_EXEC if self.fabric.shape.chip.xccs > 1 => Ok(()),
            opcode::WRITE_DATA => self.write_data(body),
            opcode::COPY_DATA => self.copy_data(operands(body)?),
            opcode::ATOMIC_MEM => self.atomic_mem(operands(body)?),
            opcode::DMA_DATA => self.dma_data(operands(body)?),
            opcode::WAIT_REG_MEM => self.wait_reg_mem(operands(body)?),
            opcode::RELEASE_MEM => self.release_mem(operands(body)?),
            // Each event that a compute queue takes is a flush of its waves or of caches.
            opcode::EVENT_WRITE => self.queue.wait_for_idle(),
            opcode::ACQUIRE_MEM => {
                const SH_ICACHE_ACTION_ENA: u32 = 29;
                if body[0].bit(SH_ICACHE_ACTION_ENA) {
                    self.fabric.invalidate_code();
                }
                Ok(())
            }
            opcode::SET_SH_REG => {
                let mut values = (SH_REG_BASE + body[0].bits(15, 0)..).zip(&body[1..]);
                let known = values.all(|(index, &value)| self.queue.sh.set(index, value));
                known.then_some(()).ok_or(Stall::BadPacket)
            }
            opcode::SET_UCONFIG_REG => {
                self.write_registers(UCONFIG_REG_BASE + body[0].bits(15, 0), 1, &body[1..])
            }
            opcode::DISPATCH_DIRECT => {
                self.queue.set_wave_vm(self.vm)?;
                self.queue.waves.wait_for_room()?;
                let dispatch =
                    Dispatch::direct(self.fabric.shape.chip.isa, &self.queue.sh, operands(body)?);
                let dispatch = dispatch.or(Err(Stall::BadPacket))?;
                let private_bytes = match dispatch.scratch_waves {
                    0 => 0,
                    _ => dispatch.program.scratch_bytes_per_wave / vgpu_isa::LANES as u32,
                };
                self.queue
                    .begin_dispatch(self.fabric, dispatch, private_bytes, None);
                Ok(())
            }
            // Skipping is for preemption, which the graphics ring has not got.
            opcode::COND_EXEC if is_graphics => {
                let &[low, high] = operands(body)?;
                let runs = self.fabric.read_u32(self.vm, address(low, high))? != 0;
                runs.then_some(()).ok_or(Stall::BadPacket)
            }
            _ if is_graphics && opcode::GRAPHICS_STATE.contains(&opcode) => Ok(()),
            _ => match &mut self.reach {
                Reach::Driver(kiq) => kiq.execute(self.fabric, opcode, body),
                Reach::Process(_) => Err(Stall::BadPacket),
            },
        }
    }

    fn read_register(&mut self, index: u32) -> Result<u32, Stall> {
        match &mut self.reach {
            Reach::Driver(kiq) => Ok(kiq.read_register(self.fabric, index)),
            Reach::Process(perfmon) => perfmon
                .read(self.fabric, self.vm, index)
                .ok_or(Stall::BadPacket),
        }
    }

    fn write_registers(&mut self, mut index: u32, step: u32, values: &[u32]) -> Result<(), Stall> {
        for &value in values {
            match &mut self.reach {
                Reach::Driver(kiq) => kiq.write_register(self.fabric, index, value),
                Reach::Process(perfmon) => perfmon
                    .write(self.fabric, self.vm, index, value)
                    .ok_or(Stall::BadPacket)?,
            }
            index = index.wrapping_add(step);
        }
        Ok(())
    }

    /// Stores `data` at the destination of WRITE_DATA or COPY_DATA.
    fn store(
        &mut self,
        select: u32,
        [low, high]: [u32; 2],
        increment: bool,
        data: &[u32],
    ) -> Result<(), Stall> {
        let at = address(low, high);
        match select {
            0 | PERFCOUNTERS => self.write_registers(low.bits(17, 0), increment.into(), data),
            1 | 2 | 5 if increment => self.fabric.write_dwords(self.vm, at, data),
            1 | 2 | 5 => data
                .iter()
                .try_for_each(|&word| self.fabric.write_u32(self.vm, at, word)),
            _ => Err(Stall::BadPacket),
        }
    }

    fn write_data(&mut self, body: &[u32]) -> Result<(), Stall> {
        let &[control, low, high] = operands(body)?;
        self.store(
            control.bits(11, 8),
            [low, high],
            !control.bit(16),
            &body[3..],
        )
    }

    fn copy_data(&mut self, body: &[u32; 5]) -> Result<(), Stall> {
        let &[control, low, high, to_low, to_high] = body;
        let count = 1 + control.bits(16, 16);
        let data = match control.bits(3, 0) {
            0 | PERFCOUNTERS => (0..count)
                .map(|i| self.read_register(low.bits(17, 0) + i))
                .collect::<Result<_, _>>()?,
            1 | 2 => self
                .fabric
                .read_dwords(self.vm, address(low, high), count as usize)?,
            5 => vec![low, high],
            6 => split(self.queue.progress.atomic_result).into(),
            9 => split(self.fabric.clock()).into(),
            _ => return Err(Stall::BadPacket),
        };
        self.store(
            control.bits(11, 8),
            [to_low, to_high],
            true,
            &data[..count as usize],
        )
    }

    fn wait_reg_mem(&mut self, body: &[u32; 5]) -> Result<(), Stall> {
        let &[control, first, second, mut reference, mask] = body;
        let value = match (control.bits(5, 4), control.bits(7, 6)) {
            (1, 0 | 3) => self.fabric.read_u32(self.vm, address(first, second))?,
            // aqlprofile counts from where the registers that a process can have start.
            (0, 0) if matches!(self.reach, Reach::Process(_)) => {
                self.read_register(first.bits(17, 0) | UCONFIG_REG_BASE)?
            }
            (0, 0) => self.read_register(first.bits(17, 0))?,
            // A process may flush the HDP, which takes no time.
            (0, 1)
                if [first, second] == [GPU_HDP_FLUSH_REQ, GPU_HDP_FLUSH_DONE]
                    && !self.vm.is_privileged() =>
            {
                self.fabric.flush_hdp();
                reference & mask
            }
            (0, 1) => {
                self.write_registers(first.bits(17, 0), 1, &[reference])?;
                // The one value is both the request and, masked, the acknowledgement.
                reference &= mask;
                self.read_register(second.bits(17, 0))?
            }
            _ => return Err(Stall::BadPacket),
        };
        let met = compare(control.bits(2, 0), value & mask, reference).ok_or(Stall::BadPacket)?;
        met.then_some(()).ok_or(Stall::Poll)
    }

    fn release_mem(&mut self, body: &[u32; 7]) -> Result<(), Stall> {
        let &[_event, control, low, high, data_low, data_high, context] = body;
        let interrupts = match control.bits(26, 24) {
            0 | 3 => false,
            1 | 2 | 4 => true,
            _ => return Err(Stall::BadPacket),
        };
        self.queue.wait_for_idle()?;
        let at = address(low, high);
        match control.bits(31, 29) {
            0 => {}
            1 => self.fabric.write_u32(self.vm, at, data_low)?,
            2 => self
                .fabric
                .write_u64(self.vm, at, join(data_low, data_high))?,
            3 => self.fabric.write_u64(self.vm, at, self.fabric.clock())?,
            _ => return Err(Stall::BadPacket),
        }
        if interrupts {
            self.fabric.interrupt_from_pipe(IvEntry::end_of_pipe(
                self.vm,
                self.queue.slot.ring_id(),
                context,
            ));
        }
        Ok(())
    }
}
