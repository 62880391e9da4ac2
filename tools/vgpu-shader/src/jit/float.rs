// SPDX-License-Identifier: GPL-2.0

//! The operations on floats that are compiled. `ops` has what each must equal, and says why.

use super::graph::{Binary, Binary::*, Lanes, Results, Sources, Unary, Unary::*, SIGN};
use std::ops;
use vgpu_isa::VectorOp::{self, *};
use vgpu_isa::{Compare, DataType, Predicate};

/// The predicates of `vcmpps`.
const EQUAL: u8 = 0;
const LESS: u8 = 1;
const AT_MOST: u8 = 2;
const UNORDERED: u8 = 3;

pub fn apply(op: VectorOp, sources: Sources<'_>) -> Option<Results<'_>> {
    let ty = match op.compare() {
        Some(comparison) => comparison.ty,
        None => match conversion(op, sources.values[0]) {
            Some(results) => return Some(results),
            None => format(op)?,
        },
    };
    let [low, high] = [0, 1].map(|half| sources.values.map(|value| value[half]));
    let one = |operands, is_double, integer| {
        let floats = <[Lanes<'_>; 3]>::map(operands, |bits| Floats { bits, is_double });
        arithmetic(op, floats, integer)
    };
    Some(match ty {
        DataType::F16
            if op
                .compare()
                .is_some_and(|it| it.predicate == Predicate::Class) =>
        {
            None?
        }
        DataType::F16 => {
            let (value, bit) = one(low.map(widen_half), false, low[1])?;
            let value = [narrow_to_half(value.bits); 2];
            Results { value, bit }
        }
        DataType::F32 => {
            let (value, bit) = one(low, false, low[1])?;
            let value = [value.bits; 2];
            Results { value, bit }
        }
        DataType::F64 => {
            let doubles = [0, 1, 2].map(|index| Lanes::interleave(low[index], high[index]));
            let integers = Lanes::interleave(low[1], low[1]);
            let half = |half: usize| one(doubles.map(|it| it[half]), true, integers[half]);
            let (first, second) = (half(0)?, half(1)?);
            Results {
                value: Lanes::separate([first.0.bits, second.0.bits]),
                bit: Lanes::separate([first.1, second.1])[0],
            }
        }
        _ => return None,
    })
}

/// The format of an operation that [`arithmetic`] has.
#[rustfmt::skip]
fn format(op: VectorOp) -> Option<DataType> {
    Some(match op {
        v_add_f16 | v_sub_f16 | v_subrev_f16 | v_mul_f16 | v_fma_f16 | v_min_f16 | v_max_f16
        | v_pk_add_f16 | v_pk_mul_f16 | v_pk_fma_f16 | v_pk_fmac_f16 => DataType::F16,
        v_add_f32 | v_sub_f32 | v_subrev_f32 | v_mul_f32 | v_fma_f32 | v_fmac_f32
        | v_pk_add_f32 | v_pk_mul_f32 | v_pk_fma_f32
        | v_fma_mix_f32 | v_fma_mixlo_f16 | v_fma_mixhi_f16
        | v_min_f32 | v_max_f32 | v_min3_f32 | v_max3_f32
        | v_trunc_f32 | v_ceil_f32 | v_floor_f32 | v_rndne_f32 | v_ldexp_f32
        | v_rcp_f32 | v_rcp_iflag_f32 | v_sqrt_f32
        | v_div_scale_f32 | v_div_fmas_f32 | v_div_fixup_f32 => DataType::F32,
        v_add_f64 | v_mul_f64 | v_fma_f64 | v_fmac_f64 | v_min_f64 | v_max_f64
        | v_trunc_f64 | v_ceil_f64 | v_floor_f64 | v_rndne_f64 | v_ldexp_f64
        | v_rcp_f64 | v_rsq_f64 | v_sqrt_f64
        | v_div_scale_f64 | v_div_fmas_f64 | v_div_fixup_f64 => DataType::F64,
        _ => return None,
    })
}

/// The value and the bit. `integer` is the second operand, for those that take it as one.
fn arithmetic<'g>(
    op: VectorOp,
    [a, b, c]: [Floats<'g>; 3],
    integer: Lanes<'g>,
) -> Option<(Floats<'g>, Lanes<'g>)> {
    if let Some(comparison) = op.compare() {
        return Some((a, compare(comparison, a, b, integer)?));
    }
    let value = match op {
        v_add_f16 | v_add_f32 | v_add_f64 | v_pk_add_f16 | v_pk_add_f32 => a + b,
        v_sub_f16 | v_sub_f32 => a - b,
        v_subrev_f16 | v_subrev_f32 => b - a,
        v_mul_f16 | v_mul_f32 | v_mul_f64 | v_pk_mul_f16 | v_pk_mul_f32 => a * b,
        v_fma_f16 | v_pk_fma_f16 | v_pk_fmac_f16 => fma_to_odd(a, b, c),
        // The batch leaves a division that was scaled to the interpreter.
        v_fma_f32 | v_fmac_f32 | v_pk_fma_f32 | v_fma_f64 | v_fmac_f64 | v_fma_mix_f32
        | v_fma_mixlo_f16 | v_fma_mixhi_f16 | v_div_fmas_f32 | v_div_fmas_f64 => {
            a.with(a.bits.fma(a.is_double, b.bits, c.bits))
        }
        v_min_f16 | v_min_f32 | v_min_f64 => a.min_num(b),
        v_max_f16 | v_max_f32 | v_max_f64 => a.max_num(b),
        v_min3_f32 => a.min_num(b).min_num(c),
        v_max3_f32 => a.max_num(b).max_num(c),
        v_rndne_f32 | v_rndne_f64 => a.round(0),
        v_floor_f32 | v_floor_f64 => a.round(1),
        v_ceil_f32 | v_ceil_f64 => a.round(2),
        v_trunc_f32 | v_trunc_f64 => a.round(3),
        v_ldexp_f32 | v_ldexp_f64 => a.ldexp(integer),
        v_rcp_f32 | v_rcp_iflag_f32 => a.flush().recip().flush(),
        v_sqrt_f32 => a.flush().sqrt(),
        v_rcp_f64 => a.recip(),
        v_rsq_f64 => a.sqrt().recip(),
        v_sqrt_f64 => a.sqrt(),
        v_div_scale_f32 | v_div_scale_f64 => return Some(div_scale(a, b, c)),
        v_div_fixup_f32 | v_div_fixup_f64 => div_fixup(a, b, c),
        _ => return None,
    };
    Some((value, value.bits))
}

fn conversion(op: VectorOp, [a, high]: [Lanes<'_>; 2]) -> Option<Results<'_>> {
    let floats = |is_double| move |bits| Floats { bits, is_double };
    let (single, double) = (floats(false), floats(true));
    let byte = |index: u32| ((a >> (8 * index)) & 0xff).unary(Cvtdq2ps);
    let word = match op {
        v_cvt_f32_ubyte0 => byte(0),
        v_cvt_f32_ubyte1 => byte(1),
        v_cvt_f32_ubyte2 => byte(2),
        v_cvt_f32_ubyte3 => byte(3),
        v_cvt_f32_i32 => a.unary(Cvtdq2ps),
        v_cvt_f32_u32 => {
            let [upper, lower] = [a >> 16, a & 0xffff].map(|half| half.unary(Cvtdq2ps));
            upper.fma(false, single(a).constant(65536.0).bits, lower)
        }
        v_cvt_i32_f32 => saturated(single(a)),
        v_cvt_u32_f32 => {
            // The host gives only the sign for 2^31 or more, so the rest is converted apart.
            let positive = single(a).binary(Maxps, Maxpd, single(a).constant(0.0));
            let whole = positive.bits.unary(Cvttps2dq);
            whole | saturated(positive - positive.constant(SIGN.into())) & whole.signed_shr(31)
        }
        v_cvt_f32_f16 => widen_half(a),
        v_cvt_f16_f32 => narrow_to_half(a),
        v_cvt_f32_f64 => narrow(Lanes::interleave(a, high)),
        v_rsq_f32 => {
            let wide = widen(single(a).flush().bits, Cvtps2pd);
            narrow(wide.map(|half| double(half).sqrt().recip().bits))
        }
        v_cvt_f64_f32 => return Some(Lanes::separate(widen(a, Cvtps2pd)).into()),
        v_cvt_f64_i32 => return Some(Lanes::separate(widen(a, Cvtdq2pd)).into()),
        v_cvt_f64_u32 => {
            let restore = |half| (double(half) + double(half).constant(SIGN.into())).bits;
            return Some(Lanes::separate(widen(a ^ SIGN, Cvtdq2pd).map(restore)).into());
        }
        _ => return None,
    };
    Some(word.into())
}

/// To a signed integer.
fn saturated(value: Floats<'_>) -> Lanes<'_> {
    let is_too_large = value.constant(SIGN.into()).test(AT_MOST, value);
    (value.bits.unary(Cvttps2dq) ^ is_too_large).without(value.is_nan())
}

/// Converts to doubles, in the order of [`Lanes::interleave`].
fn widen(lanes: Lanes<'_>, convert: Unary) -> [Lanes<'_>; 2] {
    [0x08, 0x0d].map(|quads| match lanes.is_uniform() {
        true => lanes.unary(convert),
        false => lanes.unary(Permq(quads)).unary(convert),
    })
}

fn narrow(doubles: [Lanes<'_>; 2]) -> Lanes<'_> {
    let [first, second] = doubles.map(|half| half.unary(Cvtpd2ps).unary(Permq(0x50)));
    first.binary(Pblendd(0xcc), second)
}

fn widen_half(lanes: Lanes<'_>) -> Lanes<'_> {
    let packed = (lanes & 0xffff).binary(Packusdw, lanes & 0xffff);
    packed.unary(Permq(0x08)).unary(Cvtph2ps)
}

fn narrow_to_half(lanes: Lanes<'_>) -> Lanes<'_> {
    lanes.unary(Cvtps2ph).unary(Pmovzxwd)
}

fn compare<'g>(
    comparison: Compare,
    a: Floats<'g>,
    b: Floats<'g>,
    classes: Lanes<'g>,
) -> Option<Lanes<'g>> {
    let predicate = match comparison.predicate {
        Predicate::Class => return Some(((classes >> a.class()) << 31).signed_shr(31)),
        Predicate::Eq => EQUAL,
        Predicate::Lt => LESS,
        Predicate::Le => AT_MOST,
        Predicate::U => UNORDERED,
        Predicate::Neq => 4,
        Predicate::Nlt => 5,
        Predicate::Nle => 6,
        Predicate::O => 7,
        Predicate::Nlg => 8,
        Predicate::Nge => 9,
        Predicate::Ngt => 10,
        Predicate::Lg => 12,
        Predicate::Ge => 13,
        Predicate::Gt => 14,
        Predicate::F | Predicate::Tru => return None,
    };
    Some(a.test(predicate, b))
}

/// For halves, in single precision.
fn fma_to_odd<'g>(a: Floats<'g>, b: Floats<'g>, c: Floats<'g>) -> Floats<'g> {
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    let error = (product - (sum - from_c)) + (c - from_c);
    let inexact = a.constant(0.0).test(LESS, error.abs());
    let rounded_away = inexact & (error.bits ^ sum.bits).signed_shr(31);
    a.with((sum.bits + rounded_away) | (inexact >> 31))
}

fn div_scale<'g>(
    value: Floats<'g>,
    denominator: Floats<'g>,
    numerator: Floats<'g>,
) -> (Floats<'g>, Lanes<'g>) {
    let (scale, gap, tiny) = match value.is_double {
        true => (128, 768, 53),
        false => (64, 96, 23),
    };
    let constant = |number: f64| value.constant(number);
    let (top, bottom, least) = (numerator.abs(), denominator.abs(), value.min_positive());
    let zero = top.equals(0.0) | bottom.equals(0.0);
    let huge_quotient = value.exceeds(numerator.exponent() - denominator.exponent(), gap - 1);
    let tiny_quotient = (top * constant(least.recip())).test(LESS, bottom);
    let huge_denominator = constant(least.recip()).test(LESS, bottom);
    let tiny_denominator = bottom.test(LESS, constant(least));
    let is_denominator = value.test(EQUAL, denominator);

    let [one, up, down] = [0, scale, -scale].map(|power| constant(2f64.powi(power)).bits);
    let mut factor = value.exceeds(numerator.exponent(), tiny).pick(one, up);
    factor = tiny_quotient.pick(value.test(EQUAL, numerator).pick(up, one), factor);
    factor = huge_denominator.pick(
        tiny_quotient.without(is_denominator).pick(one, down),
        factor,
    );
    factor = tiny_denominator.pick(up, factor);
    factor = huge_quotient.pick(is_denominator.pick(up, one), factor);
    factor = zero.pick(value.nan(), factor);
    let scaled = (huge_quotient | tiny_quotient.without(tiny_denominator)).without(zero);
    (value * value.with(factor), scaled)
}

fn div_fixup<'g>(
    quotient: Floats<'g>,
    denominator: Floats<'g>,
    numerator: Floats<'g>,
) -> Floats<'g> {
    let (top, bottom) = (numerator.abs(), denominator.abs());
    let (infinity, sign) = (quotient.constant(f64::INFINITY), quotient.sign());
    let infinite = bottom.equals(0.0) | top.equals(f64::INFINITY);
    let zero = bottom.equals(f64::INFINITY) | top.equals(0.0);
    let reach = quotient.bias() + u32::from(quotient.fraction_bits());
    let underflows = quotient.exceeds(denominator.exponent() - numerator.exponent(), reach);

    let is_finite = quotient.abs().test(LESS, infinity);
    let mut result = is_finite.pick(quotient.abs().bits, infinity.bits);
    result = infinite.pick(infinity.bits, result.without(zero | underflows));
    result = result | (numerator.bits ^ denominator.bits) & sign;
    result = (zero & infinite).pick(quotient.nan() | sign, result);
    for operand in [denominator, numerator] {
        result = (operand.is_nan()).pick(operand.bits | operand.quiet_bit(), result);
    }
    quotient.with(result)
}

/// Eight singles or four doubles. The integers that go with doubles are in their low words, and the
/// conditions in both.
#[derive(Clone, Copy)]
struct Floats<'g> {
    bits: Lanes<'g>,
    is_double: bool,
}

impl<'g> Floats<'g> {
    fn with(self, bits: Lanes<'g>) -> Self {
        Self { bits, ..self }
    }

    fn either<T>(self, single: T, double: T) -> T {
        if self.is_double {
            double
        } else {
            single
        }
    }

    fn binary(self, single: Binary, double: Binary, other: Self) -> Self {
        self.with(self.bits.binary(self.either(single, double), other.bits))
    }

    fn pattern(self, bits: u64) -> Lanes<'g> {
        (self.bits.graph).pair(self.either(bits.wrapping_mul(0x1_0000_0001), bits))
    }

    fn constant(self, value: f64) -> Self {
        self.with(self.pattern(self.either((value as f32).to_bits().into(), value.to_bits())))
    }

    fn fraction_bits(self) -> u8 {
        self.either(23, 52)
    }

    fn bias(self) -> u32 {
        self.either(127, 1023)
    }

    fn min_positive(self) -> f64 {
        self.either(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    fn sign(self) -> Lanes<'g> {
        self.constant(-0.0).bits
    }

    fn quiet_bit(self) -> Lanes<'g> {
        self.pattern(1 << (self.fraction_bits() - 1))
    }

    fn nan(self) -> Lanes<'g> {
        self.pattern(self.either(0x7fc << 20, 0x7ff8 << 48))
    }

    fn abs(self) -> Self {
        self.with(self.bits & self.pattern(u64::MAX >> self.either(33, 1)))
    }

    fn shifted_down(self, count: u8) -> Lanes<'g> {
        self.bits.unary(self.either(Psrld(count), Psrlq(count)))
    }

    fn exponent(self) -> Lanes<'g> {
        self.abs().shifted_down(self.fraction_bits())
    }

    fn power_of_two(self, exponent: Lanes<'g>) -> Self {
        let count = self.fraction_bits();
        self.with((exponent + self.bias()).unary(self.either(Pslld(count), Psllq(count))))
    }

    /// Whether a signed integer is above `limit`.
    fn exceeds(self, integer: Lanes<'g>, limit: u32) -> Lanes<'g> {
        let words = integer.binary(Pcmpgtd, limit);
        self.either(words, words.binary(Shufps(0xa0), words))
    }

    fn test(self, predicate: u8, other: Self) -> Lanes<'g> {
        self.binary(Cmpps(predicate), Cmppd(predicate), other).bits
    }

    fn equals(self, value: f64) -> Lanes<'g> {
        self.test(EQUAL, self.constant(value))
    }

    fn is_nan(self) -> Lanes<'g> {
        self.test(UNORDERED, self)
    }

    fn is_tiny(self) -> Lanes<'g> {
        self.abs().test(LESS, self.constant(self.min_positive()))
    }

    fn flush(self) -> Self {
        self.with(self.bits.without(self.is_tiny() & self.abs().bits))
    }

    fn recip(self) -> Self {
        self.constant(1.0).binary(Divps, Divpd, self)
    }

    fn sqrt(self) -> Self {
        self.with(self.bits.unary(self.either(Sqrtps, Sqrtpd)))
    }

    fn round(self, direction: u8) -> Self {
        self.with((self.bits).unary(self.either(Roundps(direction), Roundpd(direction))))
    }

    fn min_num(self, other: Self) -> Self {
        let [one, two] = [(self, other), (other, self)].map(|(a, b)| a.binary(Minps, Minpd, b));
        self.unless_nan(other, one.bits | two.bits)
    }

    fn max_num(self, other: Self) -> Self {
        let [one, two] = [(self, other), (other, self)].map(|(a, b)| a.binary(Maxps, Maxpd, b));
        self.unless_nan(other, one.bits & two.bits)
    }

    fn unless_nan(self, other: Self, ordered: Lanes<'g>) -> Self {
        let mut result = (self.is_nan()).pick(other.bits, other.is_nan().pick(self.bits, ordered));
        for operand in [other, self] {
            let is_quiet = self.with(operand.bits & self.nan()).is_nan();
            let signals = operand.is_nan().without(is_quiet);
            result = signals.pick(operand.bits | self.quiet_bit(), result);
        }
        self.with(result)
    }

    /// The bit of `v_cmp_class` that stands for it.
    fn class(self) -> Lanes<'g> {
        let (graph, magnitude) = (self.bits.graph, self.abs());
        let minus_rank = self.constant(0.0).test(LESS, magnitude)
            + self.constant(self.min_positive()).test(AT_MOST, magnitude)
            + magnitude.equals(f64::INFINITY);
        let is_negative = graph
            .word(0)
            .binary(self.either(Pcmpgtd, Pcmpgtq), self.bits);
        let number = is_negative.pick(minus_rank + 5, graph.word(6) - minus_rank);
        (self.is_nan()).pick(self.shifted_down(self.fraction_bits() - 1) & 1, number)
    }

    fn ldexp(self, exponent: Lanes<'g>) -> Self {
        let within = |value: Lanes<'g>, limit: u32| {
            (value.binary(Pmaxsd, limit.wrapping_neg())).binary(Pminsd, limit)
        };
        let infinity = self.constant(f64::INFINITY);
        let has_mantissa = self.abs().test(LESS, infinity).without(self.equals(0.0));
        let boost = self.is_tiny() & u32::from(self.fraction_bits());
        let normal = self * self.power_of_two(boost);
        let mantissa = normal.bits.without(infinity.bits) | self.constant(0.5).bits;
        let own = normal.exponent() - (self.bias() - 1) - boost;

        let total = within(own + within(exponent, 4 * self.bias()), self.bias() * 3 / 2);
        let half = (total + (total >> 31)).signed_shr(1);
        let mantissa = self.with(has_mantissa.pick(mantissa, self.bits));
        mantissa * self.power_of_two(half) * self.power_of_two(total - half)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $single:ident $double:ident;)*) => {$(
        impl ops::$trait for Floats<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary($single, $double, other)
            }
        }
    )*};
}

operators! {
    Add add Addps Addpd;
    Sub sub Subps Subpd;
    Mul mul Mulps Mulpd;
}
