// SPDX-License-Identifier: GPL-2.0

//! Vector operations that have only the 64-bit encoding.

use super::bits::{self, i24, pack, u24};
use super::division::{self, Division};
use super::float::{self, cube_face, Float};
use super::half;
use super::vop1::{signed_norm, unsigned_norm};
use crate::alu::{fast, rarely_slow, slow, AluOp};
use crate::lane::{RawF16, F16};
use vgpu_isa::VectorOp::{self, *};

pub fn alu_op(op: VectorOp) -> Option<AluOp> {
    Some(match op {
        v_mad_legacy_f32 => slow(mad_legacy),
        v_mad_f32 => fast(float::mad),
        v_mad_i32_i24 => fast(mad_i24),
        v_mad_u32_u24 => fast(mad_u24),
        v_cubeid_f32 => slow(|x: f32, y: f32, z: f32| cube_face(x, y, z).id),
        v_cubesc_f32 => slow(|x: f32, y: f32, z: f32| cube_face(x, y, z).s),
        v_cubetc_f32 => slow(|x: f32, y: f32, z: f32| cube_face(x, y, z).t),
        v_cubema_f32 => slow(|x: f32, y: f32, z: f32| cube_face(x, y, z).twice_major_axis),
        v_bfe_u32 => fast(bits::extract_unsigned),
        v_bfe_i32 => fast(bits::extract_signed),
        v_bfi_b32 => fast(bits::select),
        v_fma_f32 => fast(f32::fused),
        v_fma_f64 => fast(f64::fused),
        v_lerp_u8 => slow(bits::average_bytes),
        v_alignbit_b32 => fast(bits::align),
        v_alignbyte_b32 => fast(|a: u32, b: u32, c: u32| bits::align(a, b, c << 3)),
        v_min3_f32 => fast(|a: f32, b: f32, c: f32| a.min_num(b).min_num(c)),
        v_min3_i32 => fast(min3::<i32>),
        v_min3_u32 => fast(min3::<u32>),
        v_max3_f32 => fast(|a: f32, b: f32, c: f32| a.max_num(b).max_num(c)),
        v_max3_i32 => fast(max3::<i32>),
        v_max3_u32 => fast(max3::<u32>),
        v_med3_f32 => fast(f32::median),
        v_med3_i32 => fast(bits::median::<i32>),
        v_med3_u32 => fast(bits::median::<u32>),
        v_sad_u8 => slow(sad_bytes::<false, 0>),
        v_sad_hi_u8 => slow(sad_bytes::<false, 16>),
        v_sad_u16 => slow(|a: u32, b: u32, c: u32| bits::sad_halves(a, b).wrapping_add(c)),
        v_sad_u32 => slow(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        v_cvt_pk_u8_f32 => slow(insert_byte),
        v_div_fixup_f32 => fast(f32::div_fixup),
        v_div_fixup_f64 => fast(f64::div_fixup),
        v_div_scale_f32 => fast(f32::div_scale),
        v_div_scale_f64 => fast(f64::div_scale),
        v_div_fmas_f32 => rarely_slow(f32::fused, f32::div_fmas),
        v_div_fmas_f64 => rarely_slow(f64::fused, f64::div_fmas),
        v_msad_u8 => slow(sad_bytes::<true, 0>),
        v_qsad_pk_u16_u8 => slow(|a: u64, b: u32, c: u64| bits::quad_sad(a, b, c, false)),
        v_mqsad_pk_u16_u8 => slow(|a: u64, b: u32, c: u64| bits::quad_sad(a, b, c, true)),
        v_mad_u64_u32 => fast(mad_u64),
        v_mad_i64_i32 => fast(mad_i64),
        v_mad_legacy_f16 => slow(half::mad),
        v_mad_legacy_u16 => fast(mad_16),
        v_mad_legacy_i16 => fast(mad_16),
        v_perm_b32 => fast(bits::permute_bytes),
        v_fma_legacy_f16 => fast(half::fma),
        v_div_fixup_legacy_f16 => slow(div_fixup_f16),
        v_cvt_pkaccum_u8_f32 => slow(insert_byte),
        v_mad_u32_u16 => slow(|a: u16, b: u16, c: u32| mad_u24(a.into(), b.into(), c)),
        v_mad_i32_i16 => slow(|a: i16, b: i16, c: i32| mad_i24(a.into(), b.into(), c)),
        v_xad_u32 => fast(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        v_min3_f16 => slow(|a: F16, b: F16, c: F16| F16(a.0.min_num(b.0).min_num(c.0))),
        v_min3_i16 => slow(min3::<i16>),
        v_min3_u16 => slow(min3::<u16>),
        v_max3_f16 => slow(|a: F16, b: F16, c: F16| F16(a.0.max_num(b.0).max_num(c.0))),
        v_max3_i16 => slow(max3::<i16>),
        v_max3_u16 => slow(max3::<u16>),
        v_med3_f16 => slow(|a: F16, b: F16, c: F16| F16(a.0.median(b.0, c.0))),
        v_med3_i16 => slow(bits::median::<i16>),
        v_med3_u16 => slow(bits::median::<u16>),
        v_lshl_add_u64 => fast(|a: u64, shift: u32, c: u64| (a << (shift % 8)).wrapping_add(c)),
        v_lshl_add_u32 => fast(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        v_add_lshl_u32 => fast(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        v_add3_u32 => fast(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        v_lshl_or_b32 => fast(shift_left_or),
        v_and_or_b32 => fast(|a: u32, b: u32, c: u32| a & b | c),
        v_or3_b32 => fast(|a: u32, b: u32, c: u32| a | b | c),
        v_mad_f16 => slow(half::mad),
        v_mad_u16 => fast(mad_16),
        v_mad_i16 => fast(mad_16),
        v_fma_f16 => fast(half::fma),
        v_div_fixup_f16 => slow(div_fixup_f16),
        v_add_f64 => fast(f64::plus),
        v_mul_f64 => fast(f64::times),
        v_min_f64 => fast(f64::min_num),
        v_max_f64 => fast(f64::max_num),
        v_ldexp_f64 => fast(f64::ldexp),
        v_mul_lo_u32 => fast(u32::wrapping_mul),
        v_mul_hi_u32 => fast(bits::mul_hi_u32),
        v_mul_hi_i32 => fast(bits::mul_hi_i32),
        v_ldexp_f32 => fast(ldexp_f32),
        v_bcnt_u32_b32 => fast(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        v_mbcnt_lo_u32_b32 => fast(count_masked),
        v_mbcnt_hi_u32_b32 => fast(count_masked),
        v_lshlrev_b64 => fast(|shift: u32, a: u64| a.wrapping_shl(shift)),
        v_lshrrev_b64 => fast(|shift: u32, a: u64| a.wrapping_shr(shift)),
        v_ashrrev_i64 => fast(|shift: u32, a: i64| a.wrapping_shr(shift)),
        v_trig_preop_f64 => slow(division::trig_preop),
        v_bfm_b32 => fast(bits::field_mask),
        v_cvt_pknorm_i16_f32 => slow(|a: f32, b: f32| pack_with(signed_norm, a, b)),
        v_cvt_pknorm_u16_f32 => slow(|a: f32, b: f32| pack_with(unsigned_norm, a, b)),
        v_cvt_pkrtz_f16_f32 => slow(pack_toward_zero),
        v_cvt_pk_u16_u32 => slow(|a: u32, b: u32| pack_with(bits::saturate_u16, a, b)),
        v_cvt_pk_i16_i32 => slow(pack_saturated),
        v_cvt_pknorm_i16_f16 => slow(|a: F16, b: F16| pack_with(signed_norm, a.0, b.0)),
        v_cvt_pknorm_u16_f16 => slow(|a: F16, b: F16| pack_with(unsigned_norm, a.0, b.0)),
        v_add_i32 => fast(u32::wrapping_add),
        v_sub_i32 => fast(u32::wrapping_sub),
        v_add_i16 => fast(u16::wrapping_add),
        v_sub_i16 => fast(u16::wrapping_sub),
        v_pack_b32_f16 => fast(|a: RawF16, b: RawF16| pack(a.0, b.0)),
        v_mul_legacy_f32 => slow(float::mul_legacy),
        _ => return None,
    })
}

fn mad_legacy(a: f32, b: f32, c: f32) -> f32 {
    float::mad(float::mul_legacy(a.flush(), b.flush()), 1.0, c)
}

#[inline(always)]
pub fn mad_16(a: u16, b: u16, c: u16) -> u16 {
    a.wrapping_mul(b).wrapping_add(c)
}

#[inline(always)]
fn mad_i24(a: i32, b: i32, c: i32) -> i32 {
    i24(a).wrapping_mul(i24(b)).wrapping_add(c)
}

#[inline(always)]
fn mad_u24(a: u32, b: u32, c: u32) -> u32 {
    u24(a).wrapping_mul(u24(b)).wrapping_add(c)
}

#[inline(always)]
fn mad_u64(a: u32, b: u32, c: u64) -> (u64, bool) {
    let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
    (sum, sum < c)
}

/// The bit is the sign of the exact, 65-bit sum.
#[inline(always)]
fn mad_i64(a: i32, b: i32, c: i64) -> (i64, bool) {
    let product = i64::from(a) * i64::from(b);
    (product.wrapping_add(c), c < -product)
}

#[inline(always)]
fn shift_left_or(a: u32, shift: u32, b: u32) -> u32 {
    a.wrapping_shl(shift) | b
}

#[inline(always)]
fn min3<T: Ord>(a: T, b: T, c: T) -> T {
    a.min(b).min(c)
}

#[inline(always)]
fn max3<T: Ord>(a: T, b: T, c: T) -> T {
    a.max(b).max(c)
}

/// The product is exact in double precision.
#[inline(always)]
fn ldexp_f32(a: f32, exponent: i32) -> f32 {
    let scale = f64::from_bits(u64::from((exponent.clamp(-300, 300) + 1023) as u32) << 52);
    (f64::from(a) * scale) as f32
}

/// Lowering supplies `below`, the mask of the lanes below this one.
#[inline(always)]
fn count_masked(mask: u32, base: u32, below: u32) -> u32 {
    (mask & below).count_ones().wrapping_add(base)
}

pub fn sad_bytes<const MASKED: bool, const SHIFT: u32>(a: u32, b: u32, sum: u32) -> u32 {
    (bits::sad_bytes(a, b, MASKED) << SHIFT).wrapping_add(sum)
}

fn insert_byte(value: f32, index: u32, word: u32) -> u32 {
    let shift = 8 * (index & 3);
    bits::select(
        0xff << shift,
        u32::from(value.round_ties_even() as u8) << shift,
        word,
    )
}

fn div_fixup_f16(quotient: F16, denominator: F16, numerator: F16) -> F16 {
    F16(quotient.0.div_fixup(denominator.0, numerator.0))
}

fn pack_with<T>(narrow: fn(T) -> u16, low: T, high: T) -> u32 {
    pack(narrow(low), narrow(high))
}

fn pack_toward_zero(low: f32, high: f32) -> u32 {
    pack_with(half::narrow_toward_zero, low, high)
}

fn pack_saturated(low: i32, high: i32) -> u32 {
    pack_with(|value| bits::saturate_i16(value) as u16, low, high)
}
