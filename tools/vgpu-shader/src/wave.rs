// SPDX-License-Identifier: GPL-2.0

//! The registers of one wave.

pub const LANES: usize = 64;
pub const MAX_VGPRS: usize = 512;
pub const PC_MASK: u64 = (1 << 48) - 4;

/// One vector register.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Vreg(pub [u32; LANES]);

/// How a wave's vector register file is allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout(u8, u8);

impl Layout {
    pub fn from_granules(vgprs: u8, accum_offset: u8) -> Self {
        Self(vgprs & 0x3f, accum_offset & 0x3f)
    }

    pub fn vgprs(self) -> usize {
        (usize::from(self.0) + 1) * 8
    }
}

pub struct Wave {
    pub s: [u32; 128],
    pub v: Box<[Vreg]>,
    pub pc: u64,
    pub mode: u32,
}

impl Wave {
    pub fn new(layout: Layout) -> Self {
        Self {
            s: [0; 128],
            v: vec![Vreg([0; LANES]); layout.vgprs()].into(),
            pc: 0,
            mode: 0,
        }
    }

    pub fn set_exec(&mut self, exec: u64) {
        self.s[126] = exec as u32;
        self.s[127] = (exec >> 32) as u32;
    }
}
