// SPDX-License-Identifier: GPL-2.0

//! Which bits of a wave's registers hold nothing that the program has set.

pub mod rules;

use crate::sites::Site;
use vgpu_isa::{sgpr, Location, Operand, Special, LANES};
use vgpu_shader::{lanes_in, WaveView};

/// SCC is kept as one more scalar register.
const SCC: usize = sgpr::COUNT;
const GENERAL_SGPRS: usize = sgpr::FLAT_SCRATCH as usize;

/// Where unset bits were first met.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Source {
    #[default]
    Register,
    Lds,
    Scratch,
    Memory(u64),
}

/// How the unset bits of a register have come there.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub source: Source,
    /// That of the load.
    pub site: Site,
    /// They have been used in arithmetic, and not only moved about.
    pub is_computed: bool,
}

/// An operand's first register.
#[derive(Clone, Copy)]
pub enum Register {
    Scalar(usize),
    Vector(usize),
}

impl Register {
    /// Register indexing adds `index`.
    #[inline]
    pub fn of(wave: &WaveView<'_, '_>, operand: &Operand, index: usize) -> Option<Self> {
        match operand.location {
            Location::Sgpr(first) => Some(Self::Scalar(first.into())),
            Location::Special(Special::Scc) => Some(Self::Scalar(SCC)),
            _ => Some(Self::Vector(wave.first_vgpr(operand)? + index)),
        }
    }

    #[inline]
    pub fn plus(self, words: usize) -> Self {
        match self {
            Self::Scalar(first) => Self::Scalar(first + words),
            Self::Vector(first) => Self::Vector(first + words),
        }
    }
}

#[derive(Clone, Default)]
struct Vector {
    /// The lanes that have an unset bit,
    lanes: u64,
    /// and those of them that have set ones too.
    partial: u64,
    bits: Option<Box<[u32; LANES]>>,
    origin: Origin,
}

/// Registers that the wave lacks count as set.
pub struct Values {
    scalars: [u32; SCC + 1],
    scalar_origins: [Origin; SCC + 1],
    vectors: Vec<Vector>,
}

impl Values {
    /// A wave starts with values in the first `sgprs`, and in the first `ids` of its `vgprs`.
    pub fn new(sgprs: usize, ids: usize, vgprs: usize) -> Self {
        let vector = |index| Vector {
            lanes: if index < ids { 0 } else { u64::MAX },
            ..Vector::default()
        };
        let is_unset = |index| (sgprs..GENERAL_SGPRS).contains(&index);
        Self {
            scalars: std::array::from_fn(|index| u32::from(is_unset(index)).wrapping_neg()),
            scalar_origins: [Origin::default(); SCC + 1],
            vectors: (0..vgprs).map(vector).collect(),
        }
    }

    /// The lanes in which some of `words` registers have an unset bit.
    #[inline]
    pub fn lanes(&self, first: Register, words: u8) -> u64 {
        let lanes = |word| match first.plus(word) {
            Register::Scalar(index) => {
                u64::from(self.scalars.get(index).is_some_and(|&bits| bits != 0)).wrapping_neg()
            }
            Register::Vector(index) => self.vectors.get(index).map_or(0, |vector| vector.lanes),
        };
        (0..words.into()).fold(0, |all, word| all | lanes(word))
    }

    #[inline]
    pub fn word(&self, register: Register, lane: usize) -> u32 {
        match register {
            Register::Scalar(index) => self.scalars.get(index).copied().unwrap_or(0),
            Register::Vector(index) => match self.vectors.get(index) {
                Some(Vector {
                    partial,
                    bits: Some(bits),
                    ..
                }) if partial >> lane & 1 != 0 => bits[lane],
                Some(vector) => (vector.lanes >> lane & 1).wrapping_neg() as u32,
                None => 0,
            },
        }
    }

    /// The unset bits in the first two of `words` registers.
    #[inline]
    pub fn bits(&self, first: Register, words: u8, lane: usize) -> u64 {
        let high = if words > 1 {
            self.word(first.plus(1), lane)
        } else {
            0
        };
        u64::from(self.word(first, lane)) | u64::from(high) << 32
    }

    /// That of the first of `words` registers that has unset bits in some of `lanes`.
    pub fn origin(&self, first: Register, words: u8, lanes: u64) -> Option<Origin> {
        let mut registers = (0..words.into()).map(|word| first.plus(word));
        Some(
            match registers.find(|&register| self.lanes(register, 1) & lanes != 0)? {
                Register::Scalar(index) => self.scalar_origins[index],
                Register::Vector(index) => self.vectors[index].origin,
            },
        )
    }

    /// Sets `words` registers, in `lanes` if they have any.
    #[inline]
    pub fn set(&mut self, first: Register, words: u8, lanes: u64) {
        for word in 0..words.into() {
            match first.plus(word) {
                Register::Scalar(index) => self
                    .scalars
                    .get_mut(index)
                    .into_iter()
                    .for_each(|bits| *bits = 0),
                Register::Vector(index) => {
                    self.vectors.get_mut(index).into_iter().for_each(|vector| {
                        vector.lanes &= !lanes;
                        vector.partial &= !lanes;
                    })
                }
            }
        }
    }

    /// Unsets `bits` in some lanes of a register that has just been set.
    pub fn unset(&mut self, register: Register, lanes: u64, bits: u32, origin: Origin) {
        match register {
            _ if bits == 0 => {}
            Register::Scalar(index) if index <= SCC => {
                (self.scalars[index], self.scalar_origins[index]) = (bits, origin)
            }
            Register::Vector(index) if index < self.vectors.len() => {
                let vector = &mut self.vectors[index];
                (vector.lanes, vector.origin) = (vector.lanes | lanes, origin);
                if bits != u32::MAX {
                    let each = vector.bits.get_or_insert_with(|| Box::new([0; LANES]));
                    lanes_in(lanes).for_each(|lane| each[lane] = bits);
                    vector.partial |= lanes;
                }
            }
            _ => {}
        }
    }

    /// Likewise in the first two of `words` registers.
    pub fn unset_pair(
        &mut self,
        first: Register,
        words: u8,
        lanes: u64,
        bits: u64,
        origin: Origin,
    ) {
        for word in 0..words.min(2) {
            self.unset(
                first.plus(word.into()),
                lanes,
                (bits >> (32 * word)) as u32,
                origin,
            );
        }
    }
}
