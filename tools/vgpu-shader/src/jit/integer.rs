// SPDX-License-Identifier: GPL-2.0

//! The operations on integers that are compiled. `ops` has what each must equal.

use super::graph::{Binary::*, Lanes, Results, Sources, Unary::*};
use vgpu_isa::VectorOp::{self, *};
use vgpu_isa::{Compare, DataType, Predicate};

type Pair<'g> = [Lanes<'g>; 2];

pub fn apply(op: VectorOp, sources: Sources<'_>) -> Option<Results<'_>> {
    if let Some(comparison) = op.compare() {
        return compare(comparison, sources.values).map(Results::from);
    }
    let one_word = word(op, sources).or_else(|| Some(half_word(op, sources)? & 0xffff));
    one_word.map(Results::from).or_else(|| wide(op, sources))
}

fn word(op: VectorOp, Sources { values, bit }: Sources<'_>) -> Option<Lanes<'_>> {
    let [a, b, c] = values.map(|[low, _]| low);
    Some(match op {
        v_mov_b32 | v_pk_mov_b32 => a,
        v_cndmask_b32 => bit.pick(b, a),
        v_not_b32 => !a,
        v_and_b32 => a & b,
        v_or_b32 => a | b,
        v_xor_b32 => a ^ b,
        v_xnor_b32 => !(a ^ b),
        v_and_or_b32 => a & b | c,
        v_or3_b32 => a | b | c,
        v_bfi_b32 => a & b | c.without(a),
        v_add_u32 | v_add_i32 => a + b,
        v_sub_u32 | v_sub_i32 => a - b,
        v_subrev_u32 => b - a,
        v_add3_u32 => a + b + c,
        v_xad_u32 => (a ^ b) + c,
        v_lshlrev_b32 => b << (a & 31),
        v_lshrrev_b32 => b >> (a & 31),
        v_ashrrev_i32 => b.signed_shr(a & 31),
        v_lshl_add_u32 => (a << (b & 31)) + c,
        v_lshl_or_b32 => (a << (b & 31)) | c,
        v_add_lshl_u32 => (a + b) << (c & 31),
        v_alignbit_b32 => shift_right([b, a], c & 31)[0],
        v_alignbyte_b32 => shift_right([b, a], (c << 3) & 31)[0],
        v_bfe_u32 => (a >> (b & 31)) & field(c),
        v_bfe_i32 => {
            let sign = field(c) ^ (field(c) >> 1);
            (a.signed_shr(b & 31) & field(c) ^ sign) - sign
        }
        v_mul_lo_u32 => a * b,
        v_mul_hi_u32 => product(a, b, false)[1],
        v_mul_hi_i32 => product(a, b, true)[1],
        v_mul_u32_u24 => (a & 0xff_ffff) * (b & 0xff_ffff),
        v_mad_u32_u24 => (a & 0xff_ffff) * (b & 0xff_ffff) + c,
        v_mul_i32_i24 => signed(a, 24) * signed(b, 24),
        v_mad_i32_i24 => signed(a, 24) * signed(b, 24) + c,
        v_min_i32 => a.binary(Pminsd, b),
        v_max_i32 => a.binary(Pmaxsd, b),
        v_min_u32 => a.binary(Pminud, b),
        v_max_u32 => a.binary(Pmaxud, b),
        v_min3_i32 => a.binary(Pminsd, b).binary(Pminsd, c),
        v_max3_i32 => a.binary(Pmaxsd, b).binary(Pmaxsd, c),
        v_min3_u32 => a.binary(Pminud, b).binary(Pminud, c),
        v_max3_u32 => a.binary(Pmaxud, b).binary(Pmaxud, c),
        v_med3_i32 => (a.binary(Pminsd, b)).binary(Pmaxsd, a.binary(Pmaxsd, b).binary(Pminsd, c)),
        v_med3_u32 => (a.binary(Pminud, b)).binary(Pmaxud, a.binary(Pmaxud, b).binary(Pminud, c)),
        v_dot2c_i32_i16 | v_dot2_i32_i16 => a.binary(Pmaddwd, b) + c,
        v_dot4c_i32_i8 | v_dot4_i32_i8 => dot_bytes(a, b, true) + c,
        v_dot4_u32_u8 => dot_bytes(a, b, false) + c,
        v_pack_b32_f16 => a & 0xffff | (b << 16),
        _ => return None,
    })
}

/// The result may have anything in its upper half.
fn half_word(op: VectorOp, sources: Sources<'_>) -> Option<Lanes<'_>> {
    let [a, b, c] = sources.values.map(|[low, _]| low);
    Some(match op {
        v_add_u16 | v_add_i16 | v_pk_add_u16 | v_pk_add_i16 => a + b,
        v_sub_u16 | v_sub_i16 | v_pk_sub_u16 | v_pk_sub_i16 => a - b,
        v_subrev_u16 => b - a,
        v_mul_lo_u16 | v_pk_mul_lo_u16 => a * b,
        v_mad_u16 | v_mad_i16 | v_mad_legacy_u16 | v_mad_legacy_i16 => a * b + c,
        v_lshlrev_b16 | v_pk_lshlrev_b16 => b << (a & 15),
        v_lshrrev_b16 | v_pk_lshrrev_b16 => (b & 0xffff) >> (a & 15),
        v_ashrrev_i16 | v_pk_ashrrev_i16 => signed(b, 16).signed_shr(a & 15),
        _ => return None,
    })
}

/// Those with a carry, or with 64 bits.
fn wide(op: VectorOp, Sources { values, bit }: Sources<'_>) -> Option<Results<'_>> {
    let ([[a, _], pair @ [b, _], c], none) = (values, bit.graph.word(0));
    Some(match op {
        v_add_co_u32 => add(a, b, none),
        v_sub_co_u32 => subtract(a, b, none),
        v_subrev_co_u32 => subtract(b, a, none),
        v_addc_co_u32 => add(a, b, bit),
        v_subb_co_u32 => subtract(a, b, bit),
        v_subbrev_co_u32 => subtract(b, a, bit),
        v_lshlrev_b64 => shift_left(pair, a & 63).into(),
        v_mov_b64 => values[0].into(),
        v_lshl_add_u64 => add_pairs(shift_left(values[0], b & 7), c),
        v_lshrrev_b64 => shift_right(pair, a & 63).into(),
        v_ashrrev_i64 => {
            let sign = pair[1].signed_shr(31);
            let shifted = shift_right(pair.map(|half| half ^ sign), a & 63);
            shifted.map(|half| half ^ sign).into()
        }
        v_mad_u64_u32 => add_pairs(product(a, b, false), c),
        v_mad_i64_i32 => {
            // The sign of the exact sum is its 65th bit.
            let product = product(a, b, true);
            let sum = add_pairs(product, c);
            let bit = (product[1] ^ c[1]).signed_shr(31) ^ sum.bit;
            Results { bit, ..sum }
        }
        _ => return None,
    })
}

fn compare<'g>(comparison: Compare, [a, b, _]: [Pair<'g>; 3]) -> Option<Lanes<'g>> {
    let less = |[a, a_high]: Pair<'g>, [b, b_high]: Pair<'g>| {
        let by_low_words = || a_high.equals(b_high) & a.below(b);
        Some(match comparison.ty {
            DataType::I16 => (a << 16).less(b << 16),
            DataType::B16 => (a & 0xffff).less(b & 0xffff),
            DataType::I32 => a.less(b),
            DataType::B32 => a.below(b),
            DataType::I64 => a_high.less(b_high) | by_low_words(),
            DataType::B64 => a_high.below(b_high) | by_low_words(),
            _ => return None,
        })
    };
    let equal = match comparison.ty {
        DataType::I16 | DataType::B16 => ((a[0] ^ b[0]) << 16).equals(0),
        DataType::I32 | DataType::B32 => a[0].equals(b[0]),
        DataType::I64 | DataType::B64 => a[0].equals(b[0]) & a[1].equals(b[1]),
        _ => return None,
    };
    Some(match comparison.predicate {
        Predicate::Eq => equal,
        Predicate::Lg => !equal,
        Predicate::Lt => less(a, b)?,
        Predicate::Ge => !less(a, b)?,
        Predicate::Gt => less(b, a)?,
        Predicate::Le => !less(b, a)?,
        _ => return None,
    })
}

/// Extends the sign of the low `bits`.
fn signed(value: Lanes<'_>, bits: u32) -> Lanes<'_> {
    (value << (32 - bits)).signed_shr(32 - bits)
}

fn field(width: Lanes<'_>) -> Lanes<'_> {
    (width.graph.word(1) << (width & 31)) - 1
}

fn add<'g>(a: Lanes<'g>, b: Lanes<'g>, carry: Lanes<'g>) -> Results<'g> {
    let sum = a + b - carry;
    Results {
        value: [sum; 2],
        bit: (a + b).below(b) | carry & sum.equals(0),
    }
}

fn subtract<'g>(a: Lanes<'g>, b: Lanes<'g>, borrow: Lanes<'g>) -> Results<'g> {
    Results {
        value: [a - b + borrow; 2],
        bit: a.below(b) | borrow & a.equals(b),
    }
}

fn add_pairs<'g>(a: Pair<'g>, b: Pair<'g>) -> Results<'g> {
    let low = add(a[0], b[0], a[0].graph.word(0));
    let high = add(a[1], b[1], low.bit);
    Results {
        value: [low.value[0], high.value[0]],
        ..high
    }
}

/// `count` is below 64. Each term is zero for the counts that it is not meant for.
fn shift_left<'g>([low, high]: Pair<'g>, count: Lanes<'g>) -> Pair<'g> {
    let rest = count.graph.word(32) - count;
    let high = (high << count) | (low >> rest) | (low << (count - 32));
    [low << count, high]
}

fn shift_right<'g>([low, high]: Pair<'g>, count: Lanes<'g>) -> Pair<'g> {
    let rest = count.graph.word(32) - count;
    let low = (low >> count) | (high << rest) | (high >> (count - 32));
    [low, high >> count]
}

/// The host multiplies only the even lanes to 64 bits.
fn product<'g>(a: Lanes<'g>, b: Lanes<'g>, is_signed: bool) -> Pair<'g> {
    const ODD_LANES: u8 = 0xaa;
    let multiply = if is_signed { Pmuldq } else { Pmuludq };
    let down = |lanes: Lanes<'g>| match lanes.is_uniform() {
        true => lanes,
        false => lanes.unary(Psrlq(32)),
    };
    let (even, odd) = (a.binary(multiply, b), down(a).binary(multiply, down(b)));
    [
        even.binary(Pblendd(ODD_LANES), odd.unary(Psllq(32))),
        even.unary(Psrlq(32)).binary(Pblendd(ODD_LANES), odd),
    ]
}

fn dot_bytes<'g>(a: Lanes<'g>, b: Lanes<'g>, is_signed: bool) -> Lanes<'g> {
    let odd = |bytes: Lanes<'g>| bytes.unary(if is_signed { Psraw(8) } else { Psrlw(8) });
    let even = |bytes: Lanes<'g>| odd(bytes.unary(Psllw(8)));
    even(a).binary(Pmaddwd, even(b)) + odd(a).binary(Pmaddwd, odd(b))
}
