// SPDX-License-Identifier: GPL-2.0

//! Operations as plain functions of one lane's values.
//!
//! The signature of such a function says how its operands are read from registers. A `bool`
//! operand or result is the lane's bit of a mask, or SCC for a scalar operation.

use std::mem;
use vgpu_isa::{Operand, Operands};

/// The format of an operand or result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    None,
    Bit,
    Int16,
    /// Converted to and from `f32` around the operation.
    F16,
    /// Left as bits.
    RawF16,
    Int32,
    F32,
    U64,
    I64,
    F64,
}

impl Type {
    /// The registers that a value takes.
    pub const fn words(self) -> usize {
        match self {
            Self::None | Self::Bit => 0,
            Self::U64 | Self::I64 | Self::F64 => 2,
            _ => 1,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::RawF16 | Self::F32 | Self::F64)
    }
}

/// A half-precision value, widened. As a result it is rounded to the nearest half.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct F16(pub f32);

/// The bits of a half-precision value.
#[derive(Clone, Copy)]
pub struct RawF16(pub u16);

/// A value that a lane can hold.
pub trait Lane: Copy {
    const TYPE: Type;
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

/// What an operation returns: a value, a bit, or both.
pub trait Output: Copy {
    type Value: Lane;
    const HAS_BIT: bool;
    fn parts(self) -> (Self::Value, bool);
}

macro_rules! lanes {
    ($($rust:ty: $format:ident, |$bits:pat_param| $from:expr, |$value:pat_param| $to:expr;)*) => {$(
        impl Lane for $rust {
            const TYPE: Type = Type::$format;
            #[inline(always)]
            fn from_bits($bits: u64) -> Self {
                $from
            }
            #[inline(always)]
            fn to_bits(self) -> u64 {
                let $value = self;
                $to
            }
        }

        impl Output for $rust {
            type Value = Self;
            const HAS_BIT: bool = false;
            #[inline(always)]
            fn parts(self) -> (Self, bool) {
                (self, false)
            }
        }
    )*};
}

lanes! {
    (): None, |_| {}, |()| 0;
    u16: Int16, |bits| bits as u16, |value| u64::from(value);
    i16: Int16, |bits| bits as i16, |value| u64::from(value as u16);
    F16: F16, |bits| F16(f32::from_bits(bits as u32)), |value| u64::from(value.0.to_bits());
    RawF16: RawF16, |bits| RawF16(bits as u16), |value| u64::from(value.0);
    u32: Int32, |bits| bits as u32, |value| u64::from(value);
    i32: Int32, |bits| bits as i32, |value| u64::from(value as u32);
    f32: F32, |bits| f32::from_bits(bits as u32), |value| u64::from(value.to_bits());
    u64: U64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
}

impl Lane for bool {
    const TYPE: Type = Type::Bit;

    /// The bit travels in the sign of a word, where the host's vector instructions want it.
    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        (bits as i32) < 0
    }

    #[inline(always)]
    fn to_bits(self) -> u64 {
        u64::from(u32::from(self).wrapping_neg())
    }
}

impl Output for bool {
    type Value = ();
    const HAS_BIT: bool = true;
    #[inline(always)]
    fn parts(self) -> ((), bool) {
        ((), self)
    }
}

impl<T: Lane> Output for (T, bool) {
    type Value = T;
    const HAS_BIT: bool = true;
    #[inline(always)]
    fn parts(self) -> Self {
        self
    }
}

/// The formats of an operation's operands and results.
#[derive(Clone, Copy)]
pub struct Signature {
    pub src: [Type; 4],
    pub dst: Type,
    pub sets_bit: bool,
}

impl Signature {
    /// Whether any value has 64 bits.
    #[cfg(target_arch = "x86_64")]
    pub const fn is_wide(&self) -> bool {
        let [a, b, c, _] = self.src;
        (a.words() | b.words() | c.words() | self.dst.words()) & 2 != 0
    }

    /// Whether the opcode table gives an instruction the operands that this function takes.
    pub fn matches(&self, operands: &Operands) -> bool {
        let dwords = |operand: &Operand| usize::from(operand.dwords);
        let sources = operands.src.iter().flatten().map(dwords);
        self.values().map(Type::words).eq(sources)
            && self.dst.words() == operands.dst.as_ref().map_or(0, dwords)
            && self.src.contains(&Type::Bit) == operands.cc_in.is_some()
            && self.sets_bit == operands.cc_out.is_some()
    }

    /// The formats of the operands that are values.
    pub fn values(&self) -> impl Iterator<Item = Type> + '_ {
        self.src.iter().copied().filter(|format| format.words() > 0)
    }
}

/// A function of one to four [`Lane`] values that captures nothing. `Args` only tells the
/// implementations apart.
pub trait LaneFn<Args>: Copy + 'static {
    type A: Lane;
    type B: Lane;
    type C: Lane;
    type D: Lane;
    type Out: Output;

    const SIGNATURE: Signature = Signature {
        src: [Self::A::TYPE, Self::B::TYPE, Self::C::TYPE, Self::D::TYPE],
        dst: <Self::Out as Output>::Value::TYPE,
        sets_bit: Self::Out::HAS_BIT,
    };

    fn apply(a: Self::A, b: Self::B, c: Self::C, d: Self::D) -> Self::Out;

    /// Applies the function to values in the form of [`Lane::to_bits`].
    #[inline(always)]
    fn apply_to_bits(a: u64, b: u64, c: u64, d: u64) -> (u64, bool) {
        let (a, b) = (Lane::from_bits(a), Lane::from_bits(b));
        let (value, bit) = Self::apply(a, b, Lane::from_bits(c), Lane::from_bits(d)).parts();
        (value.to_bits(), bit)
    }
}

/// The one value of a function type that captures nothing. Handlers are bare function pointers,
/// so this is how they get at the closure that they were instantiated for.
#[inline(always)]
fn instance<F: Copy + 'static>() -> F {
    const { assert!(mem::size_of::<F>() == 0, "an operation must not capture") };
    // SAFETY: `F` is a closure or function item without data, so it has no invalid value.
    unsafe { mem::zeroed() }
}

macro_rules! lane_fn {
    (
        $($used:ident: $param:ident),*;
        $a:pat => $A:ty, $b:pat => $B:ty, $c:pat => $C:ty, $d:pat => $D:ty
    ) => {
        impl<F, Out: Output, $($param: Lane),*> LaneFn<($($param,)*)> for F
        where
            F: Fn($($param),*) -> Out + Copy + 'static,
        {
            type A = $A;
            type B = $B;
            type C = $C;
            type D = $D;
            type Out = Out;

            #[inline(always)]
            fn apply($a: $A, $b: $B, $c: $C, $d: $D) -> Out {
                instance::<F>()($($used),*)
            }
        }
    };
}

lane_fn!(a: A; a => A, _ => (), _ => (), _ => ());
lane_fn!(a: A, b: B; a => A, b => B, _ => (), _ => ());
lane_fn!(a: A, b: B, c: C; a => A, b => B, c => C, _ => ());
lane_fn!(a: A, b: B, c: C, d: D; a => A, b => B, c => C, d => D);
