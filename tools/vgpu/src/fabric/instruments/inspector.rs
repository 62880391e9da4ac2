// SPDX-License-Identifier: GPL-2.0

//! Reaches a process's memory for the checker, reports and traces, and raises no fault.

use super::symbol;
use crate::fabric::memory::{pages, Memory, Physical, Target, VmContext};
use vgpu_check::Guest;
use vgpu_report::{Code, Place};
use vgpu_shader::Access;

#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub memory: &'a Memory,
    pub vm: VmContext,
}

impl Inspector<'_> {
    /// Stores `data`, up to the first page that is not writable memory.
    pub fn store(&self, address: u64, data: &[u8]) -> Option<()> {
        for (at, range) in pages(address, data.len()) {
            match self
                .memory
                .locate(self.vm, at, range.len(), Access::Write)
                .ok()?
            {
                Target::Memory(memory) => memory.write(&data[range]),
                Target::Bar(_) => return None,
            }
        }
        Some(())
    }

    fn code(&self, pc: u64) -> Code {
        let words = [0, 4].map(|offset| {
            let mut bytes = [0; 4];
            self.read(pc.wrapping_add(offset) & !3, &mut bytes);
            u32::from_le_bytes(bytes)
        });
        let mut header = vec![0; size_of::<object::elf::FileHeader64<object::LittleEndian>>()];
        let base = symbol::base_of(self.memory, self.vm, pc);
        let base = base.filter(|&base| self.read(base, &mut header).is_some());
        Code {
            header: base.map_or(Vec::new(), |_| header),
            address: pc - base.unwrap_or(0),
            word: words[0],
            mnemonic: vgpu_isa::decode(self.memory.shape.chip.isa, words)
                .ok()
                .map(|inst| inst.op.mnemonic().into()),
        }
    }
}

impl Guest for Inspector<'_> {
    fn read(&self, address: u64, data: &mut [u8]) -> Option<()> {
        for (at, range) in pages(address, data.len()) {
            match self
                .memory
                .locate(self.vm, at, range.len(), Access::Read)
                .ok()?
            {
                Target::Memory(memory) => memory.read(&mut data[range]),
                Target::Bar(_) => return None,
            }
        }
        Some(())
    }

    fn write(&self, address: u64, value: u64) {
        self.store(address & !7, &value.to_le_bytes());
    }

    fn is_fine_grained(&self, address: u64) -> bool {
        let extent = self
            .memory
            .translator(self.vm)
            .translate(address, Access::Read);
        extent.is_ok_and(|extent| extent.is_uncached && matches!(extent.start, Physical::Bus(_)))
    }

    fn place(&self, entry: u64, stack: &[u64]) -> Place {
        Place {
            symbol: symbol::name_of(self.memory, self.vm, entry),
            stack: stack.iter().map(|&pc| self.code(pc)).collect(),
        }
    }
}
