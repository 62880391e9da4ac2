// SPDX-License-Identifier: GPL-2.0

//! The addresses that an instruction is about to use.

use super::WaveView;
use crate::memory::buffer::{Descriptor, Target};
use crate::vreg::mask_where;
use crate::wave::sgpr;
use crate::Access;
use std::array;
use vgpu_isa::{AddressMode, Encoding, Inst, Location, MemoryOp, Operand, Transfer, LANES};

/// What an address is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// The process's address space.
    Global,
    /// The workgroup's LDS.
    Lds,
    /// Each lane's own memory. The wave's part of it, with all lanes interleaved, is at `base`.
    Scratch {
        /// It moves with the stack pointer.
        base: u64,
    },
    /// An image or a buffer with a format. All that is told is where that starts.
    Formatted,
}

/// The part of an instruction's work that has one region, and one address for each lane.
pub struct DataAccess {
    /// What the addresses are in.
    pub region: Region,
    /// What happens at each.
    pub transfer: Transfer,
    /// The lanes that take part. A scalar access has lane 0 alone.
    pub lanes: u64,
    /// Those of other lanes mean nothing.
    pub addresses: [u64; LANES],
    /// The first vector register of the data that go to memory.
    pub data: Option<usize>,
    /// The dword of the instruction's result at which the data from memory begin.
    pub result: usize,
}

impl DataAccess {
    pub(super) fn permission(&self) -> Access {
        match self.transfer {
            Transfer::Load(_) => Access::Read,
            _ => Access::Write,
        }
    }
}

struct Lister<'a, 'm, 'w> {
    wave: &'a WaveView<'m, 'w>,
    inst: &'a Inst,
    transfer: Transfer,
    out: &'a mut Vec<DataAccess>,
}

/// Appends the accesses of `inst`. Lanes that a buffer's descriptor keeps out are in none.
pub(super) fn list(wave: &WaveView<'_, '_>, op: MemoryOp, inst: &Inst, out: &mut Vec<DataAccess>) {
    let stores = inst.operands.src[0].is_some();
    let texel = [Transfer::Load(4), Transfer::Store(4)][usize::from(stores)];
    let mut lister = Lister {
        wave,
        inst,
        transfer: op.access().map_or(texel, |access| access.transfer),
        out,
    };
    let (exec, offset) = (wave.exec(), i64::from(inst.modifiers.offset) as u64);
    let base = lister.value(inst.operands.sbase, 0);
    let Some(mode) = op.access().map(|access| access.mode) else {
        if op.image().is_some() {
            lister.add(Region::Formatted, exec, |_| base << 24 >> 16);
        }
        return;
    };
    let vaddr = lister.lanes_of(inst.operands.vaddr);
    let pointer = |lane: usize| base.wrapping_add(vaddr[lane]).wrapping_add(offset);
    let in_lds = |lane: usize| {
        let start = u64::from(wave.scalar(sgpr::M0) & 0xffff);
        start.wrapping_add(offset).wrapping_add(4 * lane as u64)
    };
    let scratch = Region::Scratch {
        base: wave.0.wave.pair(sgpr::FLAT_SCRATCH),
    };
    match mode {
        _ if inst.encoding == Encoding::Smem => return lister.scalar(mode),
        AddressMode::Global => lister.add(Region::Global, exec, pointer),
        AddressMode::Scratch => lister.add(scratch, exec, pointer),
        AddressMode::Flat => {
            let [shared, private] = [1, 5].map(|high| {
                let aperture = u64::from(wave.scalar(sgpr::APERTURES + high));
                exec & mask_where(|lane| aperture != 0 && vaddr[lane] >> 32 == aperture)
            });
            lister.add(Region::Global, exec & !shared & !private, pointer);
            lister.add(scratch, private & !shared, pointer);
            lister.add(Region::Lds, shared, pointer);
        }
        AddressMode::Buffer => lister.buffer(&vaddr),
        AddressMode::Format => lister.add(Region::Formatted, exec, |_| base << 16 >> 16),
        AddressMode::Lds => lister.add(Region::Lds, exec, pointer),
        AddressMode::LdsAddTid => lister.add(Region::Lds, exec, in_lds),
        AddressMode::Lds2 { stride } => {
            let unit = u64::from(stride) * lister.transfer.bytes() as u64;
            for (index, offset) in [offset, inst.modifiers.offset1.into()]
                .into_iter()
                .enumerate()
            {
                lister.add(Region::Lds, exec, |lane| vaddr[lane] + offset * unit);
                lister.amend(exec, index * lister.transfer.dwords(), lister.data(index));
            }
        }
    }
    if inst.modifiers.lds {
        lister.transfer = match lister.transfer {
            Transfer::Load(_) => Transfer::Store(4),
            _ => Transfer::Load(4),
        };
        lister.add(Region::Lds, exec, in_lds);
    }
}

impl Lister<'_, '_, '_> {
    fn value(&self, operand: Option<Operand>, lane: usize) -> u64 {
        operand.map_or(0, |operand| self.wave.value(&operand, lane))
    }

    fn lanes_of(&self, operand: Option<Operand>) -> [u64; LANES] {
        let word = |index: u8| {
            let operand = operand.filter(|operand| index < operand.dwords)?;
            let number = self.wave.first_vgpr(&operand)? + usize::from(index);
            Some(self.wave.0.vgprs.get(number)?.get())
        };
        let [low, high] = [0, 1].map(|index| word(index).unwrap_or([0; LANES]));
        array::from_fn(|lane| u64::from(low[lane]) | (u64::from(high[lane]) << 32))
    }

    fn data(&self, source: usize) -> Option<usize> {
        self.wave
            .first_vgpr(self.inst.operands.src[source].as_ref()?)
    }

    fn add(&mut self, region: Region, lanes: u64, address: impl Fn(usize) -> u64) {
        let width = match region {
            Region::Lds | Region::Scratch { .. } => u32::MAX.into(),
            _ => u64::MAX,
        };
        if lanes != 0 {
            self.out.push(DataAccess {
                region,
                transfer: self.transfer,
                lanes,
                addresses: array::from_fn(|lane| address(lane) & width),
                data: self.data(0),
                result: 0,
            });
        }
    }

    /// Gives other registers to what has just been added for `lanes`.
    fn amend(&mut self, lanes: u64, result: usize, data: Option<usize>) {
        if let Some(last) = self.out.last_mut().filter(|_| lanes != 0) {
            (last.result, last.data) = (result, data);
        }
    }

    /// Compilers use plain pointers alone.
    fn scalar(&mut self, mode: AddressMode) {
        let operands = &self.inst.operands;
        let address = (self.value(operands.sbase, 0))
            .wrapping_add(self.value(operands.soffset, 0))
            .wrapping_add_signed(self.inst.modifiers.offset.into());
        if !matches!(mode, AddressMode::Buffer | AddressMode::Scratch) {
            self.add(Region::Global, 1, |_| address & !3);
        }
    }

    fn buffer(&mut self, vaddr: &[u64; LANES]) {
        let (m, modifiers, exec) = (&*self.wave.0, &self.inst.modifiers, self.wave.exec());
        let Some(Location::Sgpr(first)) = self.inst.operands.sbase.map(|base| base.location) else {
            return;
        };
        let shift = 32 * u32::from(modifiers.idxen);
        let target = Target {
            buffer: Descriptor::read(m.wave, first),
            index: modifiers.idxen.then(|| vaddr.map(|both| both as u32)),
            offset: vaddr
                .map(|both| ((both >> shift) as u32).wrapping_add_signed(modifiers.offset)),
            scalar_offset: self.value(self.inst.operands.soffset, 0) as u32,
        };
        if target.buffer.is_scratch() {
            let base = target.buffer.base.wrapping_add(target.scalar_offset.into());
            return self.add(Region::Scratch { base }, exec, |lane| {
                target.offset[lane].into()
            });
        }
        // Each word has a range check of its own.
        let (whole, words) = (self.transfer, self.transfer.dwords());
        self.transfer = match whole {
            Transfer::Load(bytes) => Transfer::Load(bytes.min(4)),
            Transfer::Store(bytes) => Transfer::Store(bytes.min(4)),
            atomic => atomic,
        };
        for word in (0..words).step_by(self.transfer.dwords()) {
            let skip = 4 * word as u32;
            let lanes = exec & target.in_range(skip + self.transfer.bytes() as u32);
            let addresses = target.lane_addresses(m, skip);
            self.add(Region::Global, lanes, |lane| addresses[lane]);
            self.amend(lanes, word, self.data(0).map(|first| first + word));
        }
    }
}
