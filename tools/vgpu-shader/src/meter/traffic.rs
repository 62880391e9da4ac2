// SPDX-License-Identifier: GPL-2.0

//! What an access costs, by the rules that AMD documents for the vector cache and the LDS.

use crate::vreg::lanes_in;
use crate::{DataAccess, Region};
use vgpu_isa::Transfer;

/// The size of a line of the vector cache.
pub const LINE_BYTES: u64 = 64;
/// The LDS serves one word from each bank in a cycle.
pub const BANK_BYTES: u64 = 4;
const BANKS: usize = 32;

macro_rules! traffic {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Sums over some vector accesses.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Traffic {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Traffic {
            /// Adds each sum of `other`.
            #[inline(always)]
            pub fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }

            pub(super) fn subtract(&mut self, other: &Self) {
                $(self.$name -= other.$name;)*
            }
        }
    };
}

traffic! {
    /// What the lanes have asked of global memory and of images.
    global_bytes,
    /// The part of that which is not in the GPU's own VRAM, by each access's first lane.
    remote_bytes,
    /// The cache lines that each access has touched.
    lines,
    /// The lines that would have held its bytes side by side, if those are fewer.
    least_lines,
    /// What the lanes have asked of their private memory.
    scratch_bytes,
    /// And of the LDS.
    lds_bytes,
    /// The cycles that the LDS has taken.
    lds_cycles,
    /// Those of them that were due to bank conflicts.
    lds_conflicts,
    /// The instructions that have used the LDS and nothing else.
    lds_only,
}

/// A set of up to 256 numbers that is quick to empty.
pub struct Seen {
    /// A number, and the generation in which it was put there.
    slots: Box<[(u64, u64); 512]>,
    generation: u64,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            slots: Box::new([(0, 0); 512]),
            generation: 1,
        }
    }
}

impl Seen {
    fn clear(&mut self) {
        self.generation += 1;
    }

    /// Returns whether it is new.
    #[inline]
    fn insert(&mut self, number: u64) -> bool {
        let mut index = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55) as usize;
        loop {
            let slot = &mut self.slots[index % 512];
            if slot.1 != self.generation {
                *slot = (number, self.generation);
                return true;
            } else if slot.0 == number {
                return false;
            }
            index += 1;
        }
    }
}

/// The units of `size` bytes that the access of `lane` touches.
#[inline(always)]
fn units(access: &DataAccess, lane: usize, size: u64) -> std::ops::Range<u64> {
    let (start, bytes) = (access.addresses[lane], access.transfer.bytes() as u64);
    start / size..start / size + (start % size + bytes).div_ceil(size)
}

/// The groups of lanes that the LDS serves together: 128 bytes' worth.
fn phases(transfer: Transfer) -> &'static [u64] {
    const A: u64 = 0x00f0_000f;
    const B: u64 = 0x000f_00f0;
    match transfer {
        Transfer::Load(9..) => &[A, B, A << 8, B << 8, A << 32, B << 32, A << 40, B << 40],
        _ if transfer.bytes() > 8 => &[
            0xff,
            0xff << 8,
            0xff << 16,
            0xff << 24,
            0xff << 32,
            0xff << 40,
            0xff << 48,
            0xff << 56,
        ],
        _ if transfer.bytes() > 4 => &[0xffff, 0xffff << 16, 0xffff << 32, 0xffff << 48],
        _ => &[0xffff_ffff, 0xffff_ffff << 32],
    }
}

impl Traffic {
    /// Measures the `accesses` of one instruction. Also returns its first address in global memory.
    pub(super) fn of(accesses: &[DataAccess], seen: &mut Seen) -> (Self, Option<u64>) {
        let (mut traffic, mut global) = (Self::default(), None);
        for access in accesses {
            let bytes = u64::from(access.lanes.count_ones()) * access.transfer.bytes() as u64;
            let first = access.addresses[access.lanes.trailing_zeros() as usize];
            match access.region {
                Region::Global | Region::Formatted => {
                    traffic.global_bytes += bytes;
                    global = global.or(Some(first));
                }
                Region::Scratch { .. } => traffic.scratch_bytes += bytes,
                Region::Lds => {
                    traffic.lds_bytes += bytes;
                    traffic.count_cycles(access, seen);
                }
            }
        }
        // A buffer's access comes word by word, and its words may share lines.
        seen.clear();
        for access in accesses.iter().filter(|it| it.region == Region::Global) {
            for lane in lanes_in(access.lanes) {
                for line in units(access, lane, LINE_BYTES) {
                    traffic.lines += u64::from(traffic.lines < 256 && seen.insert(line));
                }
            }
        }
        traffic.least_lines = traffic.lines.min(traffic.global_bytes.div_ceil(LINE_BYTES));
        traffic.lds_only =
            (traffic.lds_bytes != 0 && traffic.global_bytes + traffic.scratch_bytes == 0).into();
        (traffic, global)
    }

    /// Each group of lanes takes a cycle for each different word that it needs of one bank.
    fn count_cycles(&mut self, access: &DataAccess, seen: &mut Seen) {
        for lanes in phases(access.transfer)
            .iter()
            .map(|phase| phase & access.lanes)
        {
            let mut words = [0u8; BANKS];
            seen.clear();
            for lane in lanes_in(lanes) {
                for word in units(access, lane, BANK_BYTES) {
                    words[word as usize % BANKS] += u8::from(seen.insert(word));
                }
            }
            let cycles = u64::from(words.into_iter().max().unwrap_or(0));
            self.lds_cycles += cycles;
            self.lds_conflicts += cycles.saturating_sub(1);
        }
    }
}
