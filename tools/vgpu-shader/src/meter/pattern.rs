// SPDX-License-Identifier: GPL-2.0

//! How an instruction's addresses lay relative to each other, the last time that it was measured.

use super::traffic::{Traffic, BANK_BYTES, LINE_BYTES};
use crate::machine::{temp, Machine};
use crate::memory::buffer::Descriptor;
use crate::vreg::LANES;
use crate::wave::sgpr;
use vgpu_isa::{AddressMode, Inst, Location, Op, Operand};

/// Where the addresses come from.
#[derive(Clone, Copy)]
enum Source {
    /// The sum of these vector registers, this pair of scalar ones and a constant.
    Registers {
        vector: [u16; 2],
        scalar: u8,
        /// Addresses that are this far apart are measured alike.
        period: u64,
    },
    /// A buffer with the descriptor in these registers, which is of scratch memory.
    Scratch(u8),
}

pub struct Pattern {
    source: Source,
    exec: u64,
    /// For each active lane all ones, and the distance of its address from that of the first.
    active: [u32; LANES],
    distances: [u32; LANES],
    /// The upper half of all their vector addresses.
    high: u32,
    /// The first lane's address without the constant, and with it if it is in global memory.
    first: u64,
    global: Option<u64>,
    traffic: Traffic,
}

impl Source {
    fn of(m: &Machine<'_>, inst: &Inst) -> Option<Self> {
        let Op::Memory(op) = inst.op else { return None };
        let scalar = match inst.operands.sbase.map(|base| base.location) {
            Some(Location::Sgpr(first)) => first,
            _ => sgpr::ZERO,
        };
        let period = match op.access().filter(|_| !inst.modifiers.lds)?.mode {
            AddressMode::Lds | AddressMode::Lds2 { .. } => BANK_BYTES,
            AddressMode::Global | AddressMode::Flat => LINE_BYTES,
            AddressMode::Buffer => return Some(Self::Scratch(scalar)),
            _ => return None,
        };
        let Operand {
            location: Location::Vgpr(low),
            dwords,
            ..
        } = inst.operands.vaddr?
        else {
            return None;
        };
        let (low, is_wide) = (u16::from(low), dwords == 2);
        let vector = [low, if is_wide { low + 1 } else { temp::ZERO }];
        (usize::from(low + u16::from(is_wide)) < m.vgprs.len()).then_some(Self::Registers {
            vector,
            scalar,
            period,
        })
    }
}

impl Pattern {
    /// Notes what `inst` is about to do, in the memory of `old`, if that can be recognised.
    pub fn learn(
        old: Option<Box<Self>>,
        m: &Machine<'_>,
        inst: &Inst,
        traffic: Traffic,
        global: Option<u64>,
    ) -> Option<Box<Self>> {
        let (source, exec) = (Source::of(m, inst)?, m.wave.exec());
        let mut new = Self {
            source,
            exec,
            active: std::array::from_fn(|lane| ((exec >> lane) as u32 & 1).wrapping_neg()),
            distances: [0; LANES],
            high: 0,
            first: 0,
            global,
            traffic,
        };
        if let Source::Registers { vector, scalar, .. } = source {
            let (low, lane) = (m.register(vector[0]), exec.trailing_zeros() as usize);
            new.distances = low.map(|own| own.wrapping_sub(low.lane(lane)));
            new.high = m.register(vector[1]).lane(lane);
            new.first = m.wave.pair(scalar).wrapping_add(low.lane(lane).into());
        }
        new.recognise(m)?;
        let Some(mut old) = old else {
            return Some(Box::new(new));
        };
        *old = new;
        Some(old)
    }

    /// What the instruction is about to move, and where in global memory, if it has this pattern.
    #[inline(always)]
    pub fn recognise(&self, m: &Machine<'_>) -> Option<(Traffic, Option<u64>)> {
        (m.wave.exec() == self.exec).then_some(())?;
        let (vector, scalar, period) = match self.source {
            Source::Registers {
                vector,
                scalar,
                period,
            } => (vector, scalar, period),
            Source::Scratch(first) => {
                let is_scratch = Descriptor::read(m.wave, first).is_scratch();
                return is_scratch.then_some((self.traffic, None));
            }
        };
        let (low, high) = (m.register(vector[0]), m.register(vector[1]));
        let (origin, mut differs) = (low.lane(self.exec.trailing_zeros() as usize), 0);
        for lane in 0..LANES {
            let distance = low.lane(lane).wrapping_sub(origin);
            differs |= ((distance ^ self.distances[lane]) | (high.lane(lane) ^ self.high))
                & self.active[lane];
        }
        let shift = (m.wave.pair(scalar).wrapping_add(origin.into())).wrapping_sub(self.first);
        let global = self.global.map(|address| address.wrapping_add(shift));
        (differs == 0 && shift & (period - 1) == 0).then_some((self.traffic, global))
    }
}
