// SPDX-License-Identifier: GPL-2.0

//! Scalar arithmetic. A `bool` operand or result is SCC.

use super::bits::{self, pack, position};
use crate::alu::{scalar, AluOp};
use std::convert::identity;
use vgpu_isa::Op;
use vgpu_isa::ScalarOp::{self, *};

/// Most logic sets SCC if its result is not zero.
#[inline(always)]
fn tested<T: Default + PartialEq + Copy>(result: T) -> (T, bool) {
    (result, result != T::default())
}

fn select<T>(set: T, clear: T, scc: bool) -> T {
    if scc {
        set
    } else {
        clear
    }
}

pub fn alu_op(op: ScalarOp) -> Option<AluOp> {
    Some(match op {
        s_add_u32 => scalar(u32::overflowing_add),
        s_sub_u32 => scalar(u32::overflowing_sub),
        s_add_i32 | s_addk_i32 => scalar(i32::overflowing_add),
        s_sub_i32 => scalar(i32::overflowing_sub),
        s_addc_u32 => scalar(bits::add_with_carry),
        s_subb_u32 => scalar(bits::sub_with_borrow),
        s_min_i32 => scalar(|a: i32, b: i32| (a.min(b), a < b)),
        s_min_u32 => scalar(|a: u32, b: u32| (a.min(b), a < b)),
        s_max_i32 => scalar(|a: i32, b: i32| (a.max(b), a > b)),
        s_max_u32 => scalar(|a: u32, b: u32| (a.max(b), a > b)),
        s_cselect_b32 => scalar(select::<u32>),
        s_cselect_b64 => scalar(select::<u64>),
        s_and_b32 => scalar(|a: u32, b: u32| tested(a & b)),
        s_and_b64 => scalar(|a: u64, b: u64| tested(a & b)),
        s_or_b32 => scalar(|a: u32, b: u32| tested(a | b)),
        s_or_b64 => scalar(|a: u64, b: u64| tested(a | b)),
        s_xor_b32 => scalar(|a: u32, b: u32| tested(a ^ b)),
        s_xor_b64 => scalar(|a: u64, b: u64| tested(a ^ b)),
        s_andn2_b32 => scalar(|a: u32, b: u32| tested(a & !b)),
        s_andn2_b64 => scalar(|a: u64, b: u64| tested(a & !b)),
        s_orn2_b32 => scalar(|a: u32, b: u32| tested(a | !b)),
        s_orn2_b64 => scalar(|a: u64, b: u64| tested(a | !b)),
        s_nand_b32 => scalar(|a: u32, b: u32| tested(!(a & b))),
        s_nand_b64 => scalar(|a: u64, b: u64| tested(!(a & b))),
        s_nor_b32 => scalar(|a: u32, b: u32| tested(!(a | b))),
        s_nor_b64 => scalar(|a: u64, b: u64| tested(!(a | b))),
        s_xnor_b32 => scalar(|a: u32, b: u32| tested(!(a ^ b))),
        s_xnor_b64 => scalar(|a: u64, b: u64| tested(!(a ^ b))),
        s_lshl_b32 => scalar(|a: u32, b: u32| tested(a.wrapping_shl(b))),
        s_lshl_b64 => scalar(|a: u64, b: u32| tested(a.wrapping_shl(b))),
        s_lshr_b32 => scalar(|a: u32, b: u32| tested(a.wrapping_shr(b))),
        s_lshr_b64 => scalar(|a: u64, b: u32| tested(a.wrapping_shr(b))),
        s_ashr_i32 => scalar(|a: i32, b: u32| tested(a.wrapping_shr(b))),
        s_ashr_i64 => scalar(|a: i64, b: u32| tested(a.wrapping_shr(b))),
        s_bfm_b32 => scalar(bits::field_mask),
        s_bfm_b64 => scalar(|a: u32, b: u32| (1u64.wrapping_shl(a) - 1).wrapping_shl(b)),
        s_mul_i32 | s_mulk_i32 => scalar(u32::wrapping_mul),
        s_bfe_u32 => scalar(|a: u32, b: u32| tested(field(a.wrapping_shr(b).into(), b) as u32)),
        s_bfe_i32 => {
            scalar(|a: i32, b: u32| tested(signed_field(a.wrapping_shr(b).into(), b) as i32))
        }
        s_bfe_u64 => scalar(|a: u64, b: u32| tested(field(a.wrapping_shr(b), b))),
        s_bfe_i64 => scalar(|a: i64, b: u32| tested(signed_field(a.wrapping_shr(b), b))),
        s_absdiff_i32 => scalar(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        s_mul_hi_u32 => scalar(bits::mul_hi_u32),
        s_mul_hi_i32 => scalar(bits::mul_hi_i32),
        s_lshl1_add_u32 => scalar(shift_add::<1>),
        s_lshl2_add_u32 => scalar(shift_add::<2>),
        s_lshl3_add_u32 => scalar(shift_add::<3>),
        s_lshl4_add_u32 => scalar(shift_add::<4>),
        s_pack_ll_b32_b16 => scalar(|a: u32, b: u32| pack(a as u16, b as u16)),
        s_pack_lh_b32_b16 => scalar(|a: u32, b: u32| bits::select(0xffff, a, b)),
        s_pack_hh_b32_b16 => scalar(|a: u32, b: u32| bits::select(0xffff, a >> 16, b)),
        s_mov_b32 | s_movk_i32 => scalar(identity::<u32>),
        s_mov_b64 => move_pair(),
        s_cmov_b32 | s_cmovk_i32 => scalar(select::<u32>),
        s_cmov_b64 => scalar(select::<u64>),
        s_not_b32 => scalar(|a: u32| tested(!a)),
        s_not_b64 => scalar(|a: u64| tested(!a)),
        s_wqm_b32 => scalar(|a: u32| tested(whole_quads(a.into()) as u32)),
        s_wqm_b64 => scalar(|a: u64| tested(whole_quads(a))),
        s_brev_b32 => scalar(u32::reverse_bits),
        s_brev_b64 => scalar(u64::reverse_bits),
        s_bcnt0_i32_b32 => scalar(|a: u32| tested(a.count_zeros())),
        s_bcnt0_i32_b64 => scalar(|a: u64| tested(a.count_zeros())),
        s_bcnt1_i32_b32 => scalar(|a: u32| tested(a.count_ones())),
        s_bcnt1_i32_b64 => scalar(|a: u64| tested(a.count_ones())),
        s_ff0_i32_b32 => scalar(|a: u32| position(a.trailing_ones(), 32)),
        s_ff0_i32_b64 => scalar(|a: u64| position(a.trailing_ones(), 64)),
        s_ff1_i32_b32 => scalar(|a: u32| position(a.trailing_zeros(), 32)),
        s_ff1_i32_b64 => scalar(|a: u64| position(a.trailing_zeros(), 64)),
        s_flbit_i32_b32 => scalar(|a: u32| position(a.leading_zeros(), 32)),
        s_flbit_i32_b64 => scalar(|a: u64| position(a.leading_zeros(), 64)),
        s_flbit_i32 => scalar(|a: i32| position((a ^ (a >> 31)).leading_zeros(), 32)),
        s_flbit_i32_i64 => scalar(|a: i64| position((a ^ (a >> 63)).leading_zeros(), 64)),
        s_sext_i32_i8 => scalar(|a: i32| i32::from(a as i8)),
        s_sext_i32_i16 => scalar(|a: i32| i32::from(a as i16)),
        s_bitset0_b32 => scalar(|bit: u32, old: u32| old & !1u32.wrapping_shl(bit)),
        s_bitset0_b64 => scalar(|bit: u32, old: u64| old & !1u64.wrapping_shl(bit)),
        s_bitset1_b32 => scalar(|bit: u32, old: u32| old | 1u32.wrapping_shl(bit)),
        s_bitset1_b64 => scalar(|bit: u32, old: u64| old | 1u64.wrapping_shl(bit)),
        s_quadmask_b32 => scalar(|a: u32| tested(quad_mask(a.into()) as u32)),
        s_quadmask_b64 => scalar(|a: u64| tested(quad_mask(a))),
        s_abs_i32 => scalar(|a: i32| tested(a.wrapping_abs())),
        s_bitreplicate_b64_b32 => scalar(replicate_bits),
        s_cmp_eq_i32 | s_cmpk_eq_i32 => scalar(|a: i32, b: i32| a == b),
        s_cmp_lg_i32 | s_cmpk_lg_i32 => scalar(|a: i32, b: i32| a != b),
        s_cmp_gt_i32 | s_cmpk_gt_i32 => scalar(|a: i32, b: i32| a > b),
        s_cmp_ge_i32 | s_cmpk_ge_i32 => scalar(|a: i32, b: i32| a >= b),
        s_cmp_lt_i32 | s_cmpk_lt_i32 => scalar(|a: i32, b: i32| a < b),
        s_cmp_le_i32 | s_cmpk_le_i32 => scalar(|a: i32, b: i32| a <= b),
        s_cmp_eq_u32 | s_cmpk_eq_u32 => scalar(|a: u32, b: u32| a == b),
        s_cmp_lg_u32 | s_cmpk_lg_u32 => scalar(|a: u32, b: u32| a != b),
        s_cmp_gt_u32 | s_cmpk_gt_u32 => scalar(|a: u32, b: u32| a > b),
        s_cmp_ge_u32 | s_cmpk_ge_u32 => scalar(|a: u32, b: u32| a >= b),
        s_cmp_lt_u32 | s_cmpk_lt_u32 => scalar(|a: u32, b: u32| a < b),
        s_cmp_le_u32 | s_cmpk_le_u32 => scalar(|a: u32, b: u32| a <= b),
        s_bitcmp0_b32 => scalar(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        s_bitcmp1_b32 => scalar(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 != 0),
        s_bitcmp0_b64 => scalar(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        s_bitcmp1_b64 => scalar(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 != 0),
        s_cmp_eq_u64 => scalar(|a: u64, b: u64| a == b),
        s_cmp_lg_u64 => scalar(|a: u64, b: u64| a != b),
        _ => return None,
    })
}

pub fn move_pair() -> AluOp {
    scalar(identity::<u64>).named(Op::Scalar(s_mov_b64))
}

/// Keeps the number of low bits that bits 22:16 of `control` give.
fn field(value: u64, control: u32) -> u64 {
    value & !u64::MAX.checked_shl((control >> 16) & 0x7f).unwrap_or(0)
}

fn signed_field(value: i64, control: u32) -> i64 {
    match 64u32.saturating_sub((control >> 16) & 0x7f) {
        64 => 0,
        unused => value << unused >> unused,
    }
}

fn shift_add<const SHIFT: u32>(a: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << SHIFT) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

fn whole_quads(mask: u64) -> u64 {
    ((mask | (mask >> 1) | (mask >> 2) | (mask >> 3)) & 0x1111_1111_1111_1111) * 0xf
}

fn quad_mask(mask: u64) -> u64 {
    (0..16)
        .map(|quad| u64::from((mask >> (4 * quad)) & 0xf != 0) << quad)
        .sum()
}

fn replicate_bits(bits: u32) -> u64 {
    (0..32)
        .map(|bit| (u64::from((bits >> bit) & 1) * 3) << (2 * bit))
        .sum()
}
