// SPDX-License-Identifier: GPL-2.0

//! The gfx9 page table format.

use super::Physical;
use crate::bits::Bits;
use vgpu_shader::Access;

/// A directory or table entry.
#[derive(Clone, Copy, Default)]
pub struct Pte(pub u64);

impl Pte {
    const PAGE_ADDRESS: u64 = 0xffff_ffff_f000;
    const TABLE_ADDRESS: u64 = 0xffff_ffff_ffc0;

    fn valid(self) -> Option<Self> {
        self.0.bit(0).then_some(self)
    }

    fn directory_entry_is_page(self) -> bool {
        self.0.bit(54)
    }

    fn translates_further(self) -> bool {
        self.0.bit(56)
    }

    fn block_fragment_size(self) -> u32 {
        self.0.bits(63, 59) as u32
    }

    /// PRT, by which a driver ends the retries of an access that the entry does not allow.
    pub fn forbids_retry(self) -> bool {
        self.0.bit(51)
    }

    /// MTYPE is UC, which drivers choose for fine-grained system memory.
    pub fn is_uncached(self) -> bool {
        self.0.bits(58, 57) == 3
    }

    pub fn allows(self, access: Access) -> bool {
        self.0.bit(match access {
            Access::Execute => 4,
            Access::Read => 5,
            Access::Write => 6,
        })
    }

    fn physical(self, address: u64, fb_offset: u64) -> Physical {
        if self.0.bit(1) {
            Physical::Bus(address)
        } else {
            Physical::Vram(address.wrapping_sub(fb_offset))
        }
    }

    /// Where byte `offset` of this entry's page is.
    pub fn page(self, offset: u64, fb_offset: u64) -> Physical {
        self.physical((self.0 & Self::PAGE_ADDRESS) + offset, fb_offset)
    }

    /// The entry for the 4 KiB page at `address`, within this one's page of `1 << shift` bytes.
    pub fn narrow(self, address: u64, shift: u32) -> Self {
        let page = (self.0 & Self::PAGE_ADDRESS) + (address.bits(shift - 1, 0) & !0xfff);
        Self(self.0 & !Self::PAGE_ADDRESS | page & Self::PAGE_ADDRESS)
    }
}

/// Pages of this many bits of size, or more, are looked up in pieces of that size.
pub const LARGE_SHIFT: u32 = 21;

/// The entry for the page around an address.
#[derive(Clone, Copy)]
pub enum Leaf {
    Small(Pte),
    Large(Pte),
}

impl Leaf {
    /// The part at `address` of `entry`'s page, which has `1 << shift` bytes.
    fn of(entry: Pte, address: u64, shift: u32) -> Self {
        match shift {
            ..LARGE_SHIFT => Self::Small(entry.narrow(address, shift)),
            _ => Self::Large(entry.narrow(address >> LARGE_SHIFT << LARGE_SHIFT, shift)),
        }
    }
}

/// The tables of one context.
pub struct Tables {
    pub root: Pte,
    /// Levels of directories, 0 to 3.
    pub depth: u32,
    /// A last-level table covers `2 MiB << block_size`; 0 to 15.
    pub block_size: u32,
    pub fb_offset: u64,
}

impl Tables {
    /// The valid entry for `address`, counted from the context's start.
    pub fn walk(&self, address: u64, read: impl Fn(Physical) -> Option<u64>) -> Option<Leaf> {
        let child = |table: Pte, index: u64| {
            let at = (table.0 & Pte::TABLE_ADDRESS) + index * 8;
            Pte(read(table.physical(at, self.fb_offset))?).valid()
        };

        let mut entry = self.root.valid()?;
        let mut rest = address.bits(47, 0);
        for level in (0..self.depth).rev() {
            let shift = 21 + self.block_size + 9 * level;
            entry = child(entry, rest >> shift)?;
            rest = rest.bits(shift - 1, 0);
            if entry.directory_entry_is_page() {
                return Some(Leaf::of(entry, rest, shift));
            }
        }

        let shift = 12 + entry.block_fragment_size();
        entry = child(entry, rest >> shift)?;
        if entry.translates_further() {
            child(entry, rest.bits(shift - 1, 0) >> 12).map(Leaf::Small)
        } else {
            Some(Leaf::of(entry, rest, shift))
        }
    }
}
