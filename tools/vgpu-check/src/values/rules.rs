// SPDX-License-Identifier: GPL-2.0

//! Which bits of an operation's result depend on bits that nothing has set.
//!
//! Compilers leave garbage in whatever does not matter: the upper half of a 16-bit value, the
//! padding of a struct, the lanes of a mask that are off. So what only moves bits is followed bit by
//! bit, and a sum spoils only the bits above.

use std::ops::{BitAnd, BitOr, BitXor, Not};
use vgpu_isa::{DataType, Encoding, Inst, Predicate, ScalarOp, VectorOp};

/// A value, with the bits of it that mean nothing.
#[derive(Clone, Copy, Default)]
pub struct Bits {
    pub value: u64,
    pub unset: u64,
}

/// The unset bits of a result.
pub enum Outcome {
    Moved(u64),
    Computed(u64),
}
use Outcome::{Computed, Moved};

impl Not for Bits {
    type Output = Self;

    fn not(self) -> Self {
        Self {
            value: !self.value,
            ..self
        }
    }
}

impl BitAnd for Bits {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        let may_be_one = |bits: Self| bits.value | bits.unset;
        Self {
            value: self.value & other.value,
            unset: (self.unset | other.unset) & may_be_one(self) & may_be_one(other),
        }
    }
}

impl BitOr for Bits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}

impl BitXor for Bits {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        Self {
            value: self.value ^ other.value,
            unset: self.unset | other.unset,
        }
    }
}

/// All bits if any is.
fn spread(unset: u64) -> u64 {
    u64::from(unset != 0).wrapping_neg()
}

/// The lowest bit, and all above it.
fn carry(unset: u64) -> u64 {
    unset | unset.wrapping_neg()
}

fn low(bits: u64) -> u64 {
    1u64.checked_shl(bits as u32).unwrap_or(0).wrapping_sub(1)
}

impl Bits {
    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self {
            value: change(self.value),
            unset: change(self.unset),
        }
    }

    /// Whether it is not known if it is zero.
    pub fn may_be_zero_or_not(self) -> bool {
        self.unset != 0 && self.value & !self.unset == 0
    }

    fn shift(self, by: Self, width: u64, shift: impl Fn(u64, u64) -> u64) -> Self {
        let mut result = self.map(|bits| shift(bits, by.value % width));
        result.unset |= spread(by.unset % width);
        result
    }

    fn shl(self, by: Self, width: u64) -> Self {
        self.shift(by, width, |bits, by| bits << by)
    }

    fn shr(self, by: Self, width: u64) -> Self {
        self.shift(by, width, |bits, by| bits >> by)
    }

    fn sar(self, by: Self, width: u64) -> Self {
        self.shift(by, width, |bits, by| {
            ((bits << (64 - width)) as i64 >> (64 - width + by)) as u64
        })
    }

    /// The unset bits of a field, whose top one may be a sign.
    fn field(self, offset: u64, width: u64, is_signed: bool) -> u64 {
        let field = self.unset >> (offset % 64) & low(width);
        field | spread(field & u64::from(is_signed) << (width.saturating_sub(1) % 64)) & !low(width)
    }

    /// The unset bits of a product of the low `width` bits.
    fn times(self, other: Self, width: u64) -> u64 {
        let is_zero = |bits: Self| (bits.value | bits.unset) & low(width) == 0;
        carry((self.unset | other.unset) & low(width))
            & spread((!is_zero(self) && !is_zero(other)).into())
    }

    fn differs_from(self, other: Self) -> Outcome {
        Computed(spread((self ^ other).may_be_zero_or_not().into()))
    }
}

fn select(condition: Bits, [no, yes]: [Bits; 2]) -> Outcome {
    match (condition.unset, condition.value) {
        (0, 0) => Moved(no.unset),
        (0, _) => Moved(yes.unset),
        _ => Computed((no ^ yes).value | no.unset | yes.unset),
    }
}

/// The result of an operation on masks, if it is one. `b` is EXEC for those that save that.
pub fn bitwise(op: ScalarOp, a: Bits, b: Bits) -> Option<Bits> {
    use ScalarOp::*;
    Some(match op {
        s_mov_b32 | s_mov_b64 => a,
        s_not_b32 | s_not_b64 => !a,
        s_and_b32 | s_and_b64 | s_and_saveexec_b64 => a & b,
        s_or_b32 | s_or_b64 | s_or_saveexec_b64 => a | b,
        s_xor_b32 | s_xor_b64 | s_xor_saveexec_b64 => a ^ b,
        s_andn2_b32 | s_andn2_b64 | s_andn2_saveexec_b64 => a & !b,
        s_orn2_b32 | s_orn2_b64 | s_orn2_saveexec_b64 => a | !b,
        s_nand_b32 | s_nand_b64 | s_nand_saveexec_b64 => !(a & b),
        s_nor_b32 | s_nor_b64 | s_nor_saveexec_b64 => !(a | b),
        s_xnor_b32 | s_xnor_b64 | s_xnor_saveexec_b64 => !(a ^ b),
        s_andn1_saveexec_b64 => !a & b,
        s_orn1_saveexec_b64 => !a | b,
        s_lshl_b32 => a.shl(b, 32),
        s_lshl_b64 => a.shl(b, 64),
        s_lshr_b32 => a.shr(b, 32),
        s_lshr_b64 => a.shr(b, 64),
        s_ashr_i32 => a.sar(b, 32),
        s_ashr_i64 => a.sar(b, 64),
        _ => return None,
    })
}

/// Any other scalar operation.
pub fn scalar(op: ScalarOp, [a, b, _]: [Bits; 3], scc: Bits) -> Outcome {
    use ScalarOp::*;
    let field =
        |is_signed| a.field(b.value & 0x3f, b.value >> 16 & 0x7f, is_signed) | spread(b.unset);
    match op {
        s_cselect_b32 | s_cselect_b64 | s_cmov_b32 | s_cmov_b64 | s_cmovk_i32 => {
            select(scc, [b, a])
        }
        s_bfe_u32 | s_bfe_u64 => Moved(field(false)),
        s_bfe_i32 | s_bfe_i64 => Moved(field(true)),
        s_sext_i32_i8 => Moved(a.field(0, 8, true)),
        s_sext_i32_i16 => Moved(a.field(0, 16, true)),
        s_pack_ll_b32_b16 => Moved(a.unset & 0xffff | b.unset << 16),
        s_pack_lh_b32_b16 => Moved(a.unset & 0xffff | b.unset & !0xffff),
        s_pack_hh_b32_b16 => Moved(a.unset >> 16 | b.unset & !0xffff),
        s_bitset0_b32 | s_bitset1_b32 => Moved(b.unset & !(1 << (a.value % 32))),
        s_bitset0_b64 | s_bitset1_b64 => Moved(b.unset & !(1 << (a.value % 64))),
        s_bitcmp0_b32 | s_bitcmp1_b32 => Computed(spread(a.shr(b, 32).unset & 1)),
        s_bitcmp0_b64 | s_bitcmp1_b64 => Computed(spread(a.shr(b, 64).unset & 1)),
        s_cmp_eq_i32 | s_cmp_lg_i32 | s_cmp_eq_u32 | s_cmp_lg_u32 | s_cmp_eq_u64 | s_cmp_lg_u64 => {
            a.differs_from(b)
        }
        s_add_u32 | s_sub_u32 | s_add_i32 | s_sub_i32 | s_addk_i32 => {
            Computed(carry(a.unset | b.unset))
        }
        s_mul_i32 | s_mulk_i32 => Computed(a.times(b, 32)),
        // The register that they name is not the one that they use.
        s_movrels_b32 | s_movrels_b64 => Moved(0),
        _ => Computed(spread(a.unset | b.unset | scc.unset)),
    }
}

fn permute(high: Bits, low: Bits, selectors: Bits) -> u64 {
    let bytes = high.unset << 32 | low.unset;
    let byte = |index: u64| match selectors.value >> (8 * index) & 0xff {
        selector @ ..8 => (bytes >> (8 * selector) & 0xff) << (8 * index),
        _ => 0,
    };
    (0..4).map(byte).sum::<u64>() | spread(selectors.unset)
}

/// An operation on two values side by side, each of which has `width` bits.
fn packed(inst: &Inst, sources: [Bits; 3], width: u64) -> Outcome {
    let (modifiers, is_vop3p) = (&inst.modifiers, inst.encoding == Encoding::Vop3p);
    let part =
        |index: usize, high: bool| sources[index].unset >> (width * u64::from(high)) & low(width);
    if inst.op == vgpu_isa::Op::Vector(VectorOp::v_pk_mov_b32) {
        return Moved(part(0, modifiers.op_sel[0]) | part(1, modifiers.op_sel[1]) << width);
    }
    let half = |high: &dyn Fn(usize) -> bool| {
        spread((0..3).fold(0, |all, index| all | part(index, high(index))))
    };
    let (lower, upper) = (
        half(&|index| modifiers.op_sel[index]),
        half(&|index| modifiers.op_sel_hi[index] || !is_vop3p),
    );
    Computed(lower & low(width) | upper << width)
}

/// A vector operation in one lane. `condition` is that lane's bit of a mask or a carry.
pub fn vector(op: VectorOp, inst: &Inst, [a, b, c]: [Bits; 3], condition: Bits) -> Outcome {
    use VectorOp::*;
    let pair = a.map(|high| high << 32) | b;
    match op {
        v_mov_b32 | v_mov_b64 | v_not_b32 | v_accvgpr_mov_b32 | v_accvgpr_read_b32
        | v_accvgpr_write_b32 => Moved(a.unset),
        v_cndmask_b32 => select(condition, [a, b]),
        v_and_b32 => Moved((a & b).unset),
        v_or_b32 => Moved((a | b).unset),
        v_xor_b32 | v_xnor_b32 => Computed((a ^ b).unset),
        v_or3_b32 => Moved((a | b | c).unset),
        v_and_or_b32 => Moved((a & b | c).unset),
        v_lshl_or_b32 => Moved((a.shl(b, 32) | c).unset),
        v_bfi_b32 => Moved((a & b | !a & c).unset),
        v_lshlrev_b16 => Moved(b.shl(a, 16).unset),
        v_lshlrev_b32 => Moved(b.shl(a, 32).unset),
        v_lshlrev_b64 => Moved(b.shl(a, 64).unset),
        v_lshrrev_b16 => Moved(b.shr(a, 16).unset),
        v_lshrrev_b32 => Moved(b.shr(a, 32).unset),
        v_lshrrev_b64 => Moved(b.shr(a, 64).unset),
        v_ashrrev_i16 => Moved(b.sar(a, 16).unset),
        v_ashrrev_i32 => Moved(b.sar(a, 32).unset),
        v_ashrrev_i64 => Moved(b.sar(a, 64).unset),
        v_bfe_u32 | v_bfe_i32 => Moved(
            a.field(b.value % 32, c.value % 32, op == v_bfe_i32) | spread((b.unset | c.unset) % 32),
        ),
        v_alignbit_b32 => Moved(pair.shr(c, 32).unset),
        v_alignbyte_b32 => Moved(pair.shr(c.map(|bytes| bytes << 3), 32).unset),
        v_perm_b32 => Moved(permute(a, b, c)),
        v_pack_b32_f16 => Moved(a.unset | b.unset << 16),
        v_cvt_pkrtz_f16_f32 | v_cvt_pk_u16_u32 | v_cvt_pk_i16_i32 | v_cvt_pknorm_i16_f32
        | v_cvt_pknorm_u16_f32 => Computed(spread(a.unset) & 0xffff | spread(b.unset) << 16),
        v_cvt_f32_ubyte0 => Computed(spread(a.field(0, 8, false))),
        v_cvt_f32_ubyte1 => Computed(spread(a.field(8, 8, false))),
        v_cvt_f32_ubyte2 => Computed(spread(a.field(16, 8, false))),
        v_cvt_f32_ubyte3 => Computed(spread(a.field(24, 8, false))),
        v_add_u32 | v_sub_u32 | v_subrev_u32 | v_add_u16 | v_sub_u16 | v_subrev_u16
        | v_add3_u32 | v_xad_u32 | v_add_co_u32 | v_sub_co_u32 | v_subrev_co_u32
        | v_addc_co_u32 | v_subb_co_u32 | v_subbrev_co_u32 => {
            Computed(carry(a.unset | b.unset | c.unset | condition.unset))
        }
        v_lshl_add_u32 => Computed(carry(a.shl(b, 32).unset | c.unset)),
        v_lshl_add_u64 => Computed(carry(a.shl(b, 64).unset | c.unset)),
        v_add_lshl_u32 => Computed(carry((a ^ b).shl(c, 32).unset)),
        v_mul_u32_u24 | v_mul_i32_i24 | v_mad_u32_u24 | v_mad_i32_i24 => {
            Computed(carry(a.times(b, 24) | c.unset))
        }
        v_mul_lo_u16 | v_mad_u16 | v_mad_legacy_u16 | v_mul_lo_u32 | v_mad_u64_u32
        | v_mad_i64_i32 => Computed(carry(a.times(b, 32) | c.unset)),
        _ => match (op.compare(), inst.operands.dst.map(|dst| dst.ty)) {
            (Some(compare), _) if matches!(compare.predicate, Predicate::Eq | Predicate::Lg) => {
                a.differs_from(b)
            }
            (_, Some(DataType::PkB16 | DataType::PkF16)) => packed(inst, [a, b, c], 16),
            (_, Some(DataType::PkF32)) => packed(inst, [a, b, c], 32),
            _ => Computed(spread(a.unset | b.unset | c.unset | condition.unset)),
        },
    }
}
