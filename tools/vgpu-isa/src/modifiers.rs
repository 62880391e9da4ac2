// SPDX-License-Identifier: GPL-2.0

//! The fields of an instruction that are neither its opcode nor an operand.

use crate::{ImageModifiers, LANES};

/// The modifiers of an instruction. Those that its format lacks have their default value, and
/// arrays have an element for each source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers {
    /// Takes the absolute value of a source.
    pub abs: [bool; 3],
    /// Then negates it, or in VOP3P what the low half of the result uses of it.
    pub neg: [bool; 3],
    /// Negates what the high half uses. For `v_fma_mix*` the decoder has made it `abs`.
    pub neg_hi: [bool; 3],
    /// Extends the sign of the part of a source that SDWA selects.
    pub sext: [bool; 3],
    /// In VOP3P, the low half of the result uses the high half of a source. In VOP3 there is a
    /// fourth, for the result, and [`crate::Operand::sel`] shows their effect.
    pub op_sel: [bool; 4],
    /// The high half of the result uses the high half of a source.
    pub op_sel_hi: [bool; 3],
    /// Saturates an integer result, or limits a floating-point one to the range from 0 to 1.
    pub clamp: bool,
    /// Scales a floating-point result.
    pub omod: Omod,
    /// What becomes of the bits of the destination outside its [`crate::Operand::sel`].
    pub dst_unused: DstUnused,
    /// Takes the first source from other lanes.
    pub dpp: Option<Dpp>,

    /// MFMA: two to the power of this many blocks share one block of A.
    pub cbsz: u8,
    /// MFMA: which block that is.
    pub abid: u8,
    /// MFMA: how the lanes of B are swizzled.
    pub blgp: u8,

    /// Is added to a memory address. It counts bytes, but see [`crate::AddressMode::Lds2`].
    pub offset: i32,
    /// The second offset of [`crate::AddressMode::Lds2`].
    pub offset1: u8,
    /// How the access treats the caches.
    pub cache: CachePolicy,
    /// The data go to or come from the LDS, not registers.
    pub lds: bool,
    /// A DS instruction is for the global data share.
    pub gds: bool,
    /// Each lane has an index into the buffer.
    pub idxen: bool,
    /// Each lane has an offset into the buffer.
    pub offen: bool,
    /// The format of MTBUF, which replaces that of the descriptor.
    pub format: Option<BufferFormat>,
    /// The fields of MIMG, but for its cache bits.
    pub image: Option<ImageModifiers>,

    /// An immediate field that is no source.
    pub immediate: Option<Immediate>,
}

/// The output modifier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Omod {
    #[default]
    None,
    Mul2,
    Mul4,
    Div2,
}

/// What becomes of the other bits of a register when a part of it is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DstUnused {
    /// They are cleared.
    #[default]
    Pad,
    /// Those below are cleared, and those above take the sign.
    Sext,
    /// They stay.
    Preserve,
}

/// The cache bits of a memory instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CachePolicy {
    /// Globally coherent. On an atomic operation it asks for the old value instead.
    pub glc: bool,
    /// System level coherent: the data are streamed through L2.
    pub slc: bool,
    /// System cache coherent.
    pub scc: bool,
    /// Non-volatile, in SMEM.
    pub nv: bool,
}

impl CachePolicy {
    /// Whether a load is meant to see what other waves store.
    pub fn is_coherent(self) -> bool {
        self.glc || self.scc
    }
}

/// The format of the elements of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferFormat {
    /// The data format: the widths of the components.
    pub dfmt: u8,
    /// The numeric format.
    pub nfmt: u8,
}

/// An immediate field that is no source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Immediate {
    /// A branch's target, in dwords from the next instruction.
    Branch(i16),
    /// The operand of `s_waitcnt`.
    Waitcnt(Waitcnt),
    /// The operand of `s_getreg_b32` and `s_setreg*`.
    Hwreg(Hwreg),
    /// Any other, such as the wait states of `s_nop`, less one, or a trap's or a message's id.
    Value(u16),
}

/// How many operations of each kind `s_waitcnt` lets remain outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waitcnt {
    /// Vector memory. At 63 it does not wait.
    pub vmcnt: u8,
    /// Exports and GDS. At 7 it does not wait.
    pub expcnt: u8,
    /// LDS, GDS, scalar memory and messages. At 15 it does not wait.
    pub lgkmcnt: u8,
}

/// Some bits of a hardware register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hwreg {
    /// The register.
    pub id: u8,
    /// The lowest bit, below 32.
    pub offset: u8,
    /// The number of bits, from 1 to 32.
    pub size: u8,
}

/// The fields of data-parallel primitives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp {
    /// Which lane each lane reads.
    pub ctrl: DppCtrl,
    /// The rows of 16 lanes that are written.
    pub row_mask: u8,
    /// The banks of 4 lanes in each row that are written.
    pub bank_mask: u8,
    /// A lane without a source reads zero. Otherwise it is not written.
    pub bound_ctrl: bool,
}

/// A value of DPP_CTRL that has a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DppCtrl(u16);

impl DppCtrl {
    /// The number of values that the field can hold.
    pub const VALUES: u16 = 0x200;

    /// The control with these bits, unless they are reserved.
    pub fn new(bits: u16) -> Option<Self> {
        Self(bits).pattern(0).map(|_| Self(bits))
    }

    /// The field's value.
    pub fn bits(self) -> u16 {
        self.0
    }

    /// The lane that `lane` reads, if it has one.
    pub fn source(self, lane: usize) -> Option<usize> {
        self.pattern(lane).flatten()
    }

    fn pattern(self, lane: usize) -> Option<Option<usize>> {
        const ROW: usize = 16;

        let control = usize::from(self.0);
        let (row, column, amount) = (lane / ROW * ROW, lane % ROW, control % ROW);
        Some(match control {
            0x000..=0x0ff => Some(lane & !3 | (control >> (lane % 4 * 2)) & 3), // quad_perm
            0x101..=0x10f => (column + amount < ROW).then_some(lane + amount),  // row_shl
            0x111..=0x11f => (column >= amount).then(|| lane - amount),         // row_shr
            0x121..=0x12f => Some(row + (column + ROW - amount) % ROW),         // row_ror
            0x130 => (lane + 1 < LANES).then_some(lane + 1),                    // wave_shl
            0x134 => Some((lane + 1) % LANES),                                  // wave_rol
            0x138 => lane.checked_sub(1),                                       // wave_shr
            0x13c => Some((lane + LANES - 1) % LANES),                          // wave_ror
            0x140 => Some(lane ^ 15),                                           // row_mirror
            0x141 => Some(lane ^ 7),                                            // row_half_mirror
            0x142 => row.checked_sub(1),                                        // row_bcast:15
            0x143 => (lane >= 32).then_some(31),                                // row_bcast:31
            0x150..=0x15f => Some(row + amount),                                // row_newbcast
            _ => return None,
        })
    }
}
