// SPDX-License-Identifier: GPL-2.0

//! Scalar arithmetic. A `bool` operand or result is SCC.

use super::bits::{self, pack, position};
use super::Op;
use crate::kernel::{scalar, Kernel};
use std::convert::identity;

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

pub fn sop2(opcode: u32) -> Option<Op> {
    Some(match opcode {
        0 => ("s_add_u32", scalar(u32::overflowing_add)),
        1 => ("s_sub_u32", scalar(u32::overflowing_sub)),
        2 => ("s_add_i32", scalar(i32::overflowing_add)),
        3 => ("s_sub_i32", scalar(i32::overflowing_sub)),
        4 => ("s_addc_u32", scalar(bits::add_with_carry)),
        5 => ("s_subb_u32", scalar(bits::sub_with_borrow)),
        6 => ("s_min_i32", scalar(|a: i32, b: i32| (a.min(b), a < b))),
        7 => ("s_min_u32", scalar(|a: u32, b: u32| (a.min(b), a < b))),
        8 => ("s_max_i32", scalar(|a: i32, b: i32| (a.max(b), a > b))),
        9 => ("s_max_u32", scalar(|a: u32, b: u32| (a.max(b), a > b))),
        10 => ("s_cselect_b32", scalar(select::<u32>)),
        11 => ("s_cselect_b64", scalar(select::<u64>)),
        12 => ("s_and_b32", scalar(|a: u32, b: u32| tested(a & b))),
        13 => ("s_and_b64", scalar(|a: u64, b: u64| tested(a & b))),
        14 => ("s_or_b32", scalar(|a: u32, b: u32| tested(a | b))),
        15 => ("s_or_b64", scalar(|a: u64, b: u64| tested(a | b))),
        16 => ("s_xor_b32", scalar(|a: u32, b: u32| tested(a ^ b))),
        17 => ("s_xor_b64", scalar(|a: u64, b: u64| tested(a ^ b))),
        18 => ("s_andn2_b32", scalar(|a: u32, b: u32| tested(a & !b))),
        19 => ("s_andn2_b64", scalar(|a: u64, b: u64| tested(a & !b))),
        20 => ("s_orn2_b32", scalar(|a: u32, b: u32| tested(a | !b))),
        21 => ("s_orn2_b64", scalar(|a: u64, b: u64| tested(a | !b))),
        22 => ("s_nand_b32", scalar(|a: u32, b: u32| tested(!(a & b)))),
        23 => ("s_nand_b64", scalar(|a: u64, b: u64| tested(!(a & b)))),
        24 => ("s_nor_b32", scalar(|a: u32, b: u32| tested(!(a | b)))),
        25 => ("s_nor_b64", scalar(|a: u64, b: u64| tested(!(a | b)))),
        26 => ("s_xnor_b32", scalar(|a: u32, b: u32| tested(!(a ^ b)))),
        27 => ("s_xnor_b64", scalar(|a: u64, b: u64| tested(!(a ^ b)))),
        28 => (
            "s_lshl_b32",
            scalar(|a: u32, b: u32| tested(a.wrapping_shl(b))),
        ),
        29 => (
            "s_lshl_b64",
            scalar(|a: u64, b: u32| tested(a.wrapping_shl(b))),
        ),
        30 => (
            "s_lshr_b32",
            scalar(|a: u32, b: u32| tested(a.wrapping_shr(b))),
        ),
        31 => (
            "s_lshr_b64",
            scalar(|a: u64, b: u32| tested(a.wrapping_shr(b))),
        ),
        32 => (
            "s_ashr_i32",
            scalar(|a: i32, b: u32| tested(a.wrapping_shr(b))),
        ),
        33 => (
            "s_ashr_i64",
            scalar(|a: i64, b: u32| tested(a.wrapping_shr(b))),
        ),
        34 => ("s_bfm_b32", scalar(bits::field_mask)),
        35 => (
            "s_bfm_b64",
            scalar(|a: u32, b: u32| (1u64.wrapping_shl(a) - 1).wrapping_shl(b)),
        ),
        36 => ("s_mul_i32", scalar(u32::wrapping_mul)),
        37 => (
            "s_bfe_u32",
            scalar(|a: u32, b: u32| tested(field(a.wrapping_shr(b).into(), b) as u32)),
        ),
        38 => (
            "s_bfe_i32",
            scalar(|a: i32, b: u32| tested(signed_field(a.wrapping_shr(b).into(), b) as i32)),
        ),
        39 => (
            "s_bfe_u64",
            scalar(|a: u64, b: u32| tested(field(a.wrapping_shr(b), b))),
        ),
        40 => (
            "s_bfe_i64",
            scalar(|a: i64, b: u32| tested(signed_field(a.wrapping_shr(b), b))),
        ),
        42 => (
            "s_absdiff_i32",
            scalar(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        ),
        44 => ("s_mul_hi_u32", scalar(bits::mul_hi_u32)),
        45 => ("s_mul_hi_i32", scalar(bits::mul_hi_i32)),
        46 => ("s_lshl1_add_u32", scalar(shift_add::<1>)),
        47 => ("s_lshl2_add_u32", scalar(shift_add::<2>)),
        48 => ("s_lshl3_add_u32", scalar(shift_add::<3>)),
        49 => ("s_lshl4_add_u32", scalar(shift_add::<4>)),
        50 => (
            "s_pack_ll_b32_b16",
            scalar(|a: u32, b: u32| pack(a as u16, b as u16)),
        ),
        51 => (
            "s_pack_lh_b32_b16",
            scalar(|a: u32, b: u32| bits::select(0xffff, a, b)),
        ),
        52 => (
            "s_pack_hh_b32_b16",
            scalar(|a: u32, b: u32| bits::select(0xffff, a >> 16, b)),
        ),
        _ => return None,
    })
}

/// A second operand is the old result.
pub fn sop1(opcode: u32) -> Option<Op> {
    Some(match opcode {
        0 => ("s_mov_b32", scalar(identity::<u32>)),
        1 => ("s_mov_b64", move_pair()),
        2 => ("s_cmov_b32", scalar(select::<u32>)),
        3 => ("s_cmov_b64", scalar(select::<u64>)),
        4 => ("s_not_b32", scalar(|a: u32| tested(!a))),
        5 => ("s_not_b64", scalar(|a: u64| tested(!a))),
        6 => (
            "s_wqm_b32",
            scalar(|a: u32| tested(whole_quads(a.into()) as u32)),
        ),
        7 => ("s_wqm_b64", scalar(|a: u64| tested(whole_quads(a)))),
        8 => ("s_brev_b32", scalar(u32::reverse_bits)),
        9 => ("s_brev_b64", scalar(u64::reverse_bits)),
        10 => ("s_bcnt0_i32_b32", scalar(|a: u32| tested(a.count_zeros()))),
        11 => ("s_bcnt0_i32_b64", scalar(|a: u64| tested(a.count_zeros()))),
        12 => ("s_bcnt1_i32_b32", scalar(|a: u32| tested(a.count_ones()))),
        13 => ("s_bcnt1_i32_b64", scalar(|a: u64| tested(a.count_ones()))),
        14 => (
            "s_ff0_i32_b32",
            scalar(|a: u32| position(a.trailing_ones(), 32)),
        ),
        15 => (
            "s_ff0_i32_b64",
            scalar(|a: u64| position(a.trailing_ones(), 64)),
        ),
        16 => (
            "s_ff1_i32_b32",
            scalar(|a: u32| position(a.trailing_zeros(), 32)),
        ),
        17 => (
            "s_ff1_i32_b64",
            scalar(|a: u64| position(a.trailing_zeros(), 64)),
        ),
        18 => (
            "s_flbit_i32_b32",
            scalar(|a: u32| position(a.leading_zeros(), 32)),
        ),
        19 => (
            "s_flbit_i32_b64",
            scalar(|a: u64| position(a.leading_zeros(), 64)),
        ),
        20 => (
            "s_flbit_i32",
            scalar(|a: i32| position((a ^ (a >> 31)).leading_zeros(), 32)),
        ),
        21 => (
            "s_flbit_i32_i64",
            scalar(|a: i64| position((a ^ (a >> 63)).leading_zeros(), 64)),
        ),
        22 => ("s_sext_i32_i8", scalar(|a: i32| i32::from(a as i8))),
        23 => ("s_sext_i32_i16", scalar(|a: i32| i32::from(a as i16))),
        24 => (
            "s_bitset0_b32",
            scalar(|bit: u32, old: u32| old & !1u32.wrapping_shl(bit)),
        ),
        25 => (
            "s_bitset0_b64",
            scalar(|bit: u32, old: u64| old & !1u64.wrapping_shl(bit)),
        ),
        26 => (
            "s_bitset1_b32",
            scalar(|bit: u32, old: u32| old | 1u32.wrapping_shl(bit)),
        ),
        27 => (
            "s_bitset1_b64",
            scalar(|bit: u32, old: u64| old | 1u64.wrapping_shl(bit)),
        ),
        40 => (
            "s_quadmask_b32",
            scalar(|a: u32| tested(quad_mask(a.into()) as u32)),
        ),
        41 => ("s_quadmask_b64", scalar(|a: u64| tested(quad_mask(a)))),
        48 => ("s_abs_i32", scalar(|a: i32| tested(a.wrapping_abs()))),
        55 => ("s_bitreplicate_b64_b32", scalar(replicate_bits)),
        _ => return None,
    })
}

pub fn move_pair() -> Kernel {
    scalar(identity::<u64>)
}

pub fn sopc(opcode: u32) -> Option<Op> {
    Some(match opcode {
        0 => ("s_cmp_eq_i32", scalar(|a: i32, b: i32| a == b)),
        1 => ("s_cmp_lg_i32", scalar(|a: i32, b: i32| a != b)),
        2 => ("s_cmp_gt_i32", scalar(|a: i32, b: i32| a > b)),
        3 => ("s_cmp_ge_i32", scalar(|a: i32, b: i32| a >= b)),
        4 => ("s_cmp_lt_i32", scalar(|a: i32, b: i32| a < b)),
        5 => ("s_cmp_le_i32", scalar(|a: i32, b: i32| a <= b)),
        6 => ("s_cmp_eq_u32", scalar(|a: u32, b: u32| a == b)),
        7 => ("s_cmp_lg_u32", scalar(|a: u32, b: u32| a != b)),
        8 => ("s_cmp_gt_u32", scalar(|a: u32, b: u32| a > b)),
        9 => ("s_cmp_ge_u32", scalar(|a: u32, b: u32| a >= b)),
        10 => ("s_cmp_lt_u32", scalar(|a: u32, b: u32| a < b)),
        11 => ("s_cmp_le_u32", scalar(|a: u32, b: u32| a <= b)),
        12 => (
            "s_bitcmp0_b32",
            scalar(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        ),
        13 => (
            "s_bitcmp1_b32",
            scalar(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 != 0),
        ),
        14 => (
            "s_bitcmp0_b64",
            scalar(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        ),
        15 => (
            "s_bitcmp1_b64",
            scalar(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 != 0),
        ),
        18 => ("s_cmp_eq_u64", scalar(|a: u64, b: u64| a == b)),
        19 => ("s_cmp_lg_u64", scalar(|a: u64, b: u64| a != b)),
        _ => return None,
    })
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
