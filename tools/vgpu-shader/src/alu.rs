// SPDX-License-Identifier: GPL-2.0

//! Turns a function of one lane into the handler of a vector or scalar step.

#[cfg(target_arch = "x86_64")]
pub mod avx2;

use crate::lane::{Lane, LaneFn, Signature, Type};
use crate::machine::{Flow, Machine};
use crate::ops::half;
use crate::step::{Handler, Step, Value};
use crate::vreg::{lanes_in, Vreg};
use vgpu_isa::Op;

/// Proof that the host has AVX2 and the extensions that came with it.
#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
        {
            return Some(Self(()));
        }
        None
    }
}

/// Compiles an `unsafe fn` for the hosts that [`Avx2`] stands for. Calling it needs that proof.
macro_rules! for_avx2 {
    ($function:item) => {
        #[cfg_attr(
            target_arch = "x86_64",
            target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")
        )]
        $function
    };
}
pub(crate) use for_avx2;

/// An operation, ready to be put into a step.
///
/// Values come from the step's sources and go to `dst`, or to `scalar_dst` for a scalar operation.
/// A vector operation's bits come from the mask in `scalar_src` and go to the mask in `scalar_dst`.
#[derive(Clone, Copy)]
pub struct AluOp {
    pub signature: Signature,
    /// As [`Step::op`].
    pub op: Option<Op>,
    portable: Handler,
    avx2: Option<unsafe fn(&mut Machine<'_>, &Step) -> Flow>,
}

impl AluOp {
    /// Says that it is all there is to `op`.
    pub fn named(self, op: Op) -> Self {
        let op = Some(op);
        Self { op, ..self }
    }

    pub fn handler(&self, avx2: Option<Avx2>) -> Handler {
        match avx2.and(self.avx2) {
            // SAFETY: the function needs only the host features that `avx2` proves.
            Some(run) => unsafe { Handler::new_unchecked(run) },
            None => self.portable,
        }
    }
}

/// A vector operation that is worth compiling to the host's vector instructions. It is also
/// applied to inactive lanes, so it should not branch.
pub fn fast<F: LaneFn<Args>, Args>(function: F) -> AluOp {
    AluOp {
        #[cfg(target_arch = "x86_64")]
        avx2: Some(avx2::run::<F, Args>),
        ..slow(function)
    }
}

/// A vector operation that is applied to one active lane at a time.
pub fn slow<F: LaneFn<Args>, Args>(_: F) -> AluOp {
    AluOp {
        signature: F::SIGNATURE,
        op: None,
        portable: Handler::new(each_lane::<F, Args>),
        avx2: None,
    }
}

/// The vector operation `general`, for which `common` can stand in where the bit is clear.
pub fn rarely_slow<F: LaneFn<A>, A, G: LaneFn<B>, B>(_common: F, general: G) -> AluOp {
    #[cfg(target_arch = "x86_64")]
    unsafe fn run<F: LaneFn<A>, A, G: LaneFn<B>, B>(m: &mut Machine<'_>, step: &Step) -> Flow {
        match m.wave.pair(step.scalar_src) & m.wave.exec() {
            0 => avx2::run::<F, A>(m, step),
            _ => each_lane::<G, B>(m, step),
        }
    }
    AluOp {
        #[cfg(target_arch = "x86_64")]
        avx2: Some(run::<F, A, G, B>),
        ..slow(general)
    }
}

/// A scalar operation.
pub fn scalar<F: LaneFn<Args>, Args>(_: F) -> AluOp {
    AluOp {
        signature: F::SIGNATURE,
        op: None,
        portable: Handler::new(run_scalar::<F, Args>),
        avx2: None,
    }
}

fn run_scalar<F: LaneFn<Args>, Args>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let Signature { src, dst, sets_bit } = F::SIGNATURE;
    let operand = |index: usize| match src[index] {
        Type::Bit => m.wave.scc.to_bits(),
        _ => m.scalar_pair(step.src[index]),
    };
    let (value, bit) = F::apply_to_bits(operand(0), operand(1), operand(2), 0);
    match dst.words() {
        0 => {}
        1 => m.wave.set(step.scalar_dst, value as u32),
        _ => m.wave.set_pair(step.scalar_dst, value),
    }
    if sets_bit {
        m.wave.scc = bit;
    }
    Flow::Next
}

/// The registers of a step that goes lane by lane.
struct Operands<'a> {
    sources: [[&'a Vreg; 2]; 3],
    results: [&'a Vreg; 2],
    bits: u64,
}

impl<'a> Operands<'a> {
    #[inline(never)]
    fn of(m: &mut Machine<'a>, step: &Step) -> Self {
        const EXTRA_COST: i32 = 16;

        m.quantum -= EXTRA_COST;
        let halves = |[low, high]: Value| [m.vector(low), m.vector(high)];
        Self {
            sources: [
                halves(step.src[0]),
                halves(step.src[1]),
                halves(step.src[2]),
            ],
            results: [m.register(step.dst), m.register(step.dst.wrapping_add(1))],
            bits: m.wave.pair(step.scalar_src),
        }
    }

    #[inline(always)]
    fn get<T: Lane>(&self, position: usize, lane: usize) -> u64 {
        let [low, high] = self.sources[position % 3];
        if const { matches!(T::TYPE, Type::Bit) } {
            ((self.bits >> lane) & 1 != 0).to_bits()
        } else if const { matches!(T::TYPE, Type::F16) } {
            half::widen(low.lane(lane) as u16).to_bits().into()
        } else {
            u64::from(low.lane(lane)) | (u64::from(high.lane(lane)) << 32)
        }
    }
}

fn each_lane<F: LaneFn<Args>, Args>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let operands = Operands::of(m, step);
    let [low, high] = operands.results;
    let mut bits_out = 0;
    for lane in lanes_in(m.wave.exec()) {
        let (value, bit) = F::apply_to_bits(
            operands.get::<F::A>(0, lane),
            operands.get::<F::B>(1, lane),
            operands.get::<F::C>(2, lane),
            operands.get::<F::D>(3, lane),
        );
        if const { matches!(F::SIGNATURE.dst, Type::F16) } {
            low.set_lane(lane, half::narrow(f32::from_bits(value as u32)).into());
        } else if const { F::SIGNATURE.dst.words() > 0 } {
            low.set_lane(lane, value as u32);
        }
        if const { F::SIGNATURE.dst.words() > 1 } {
            high.set_lane(lane, (value >> 32) as u32);
        }
        bits_out |= u64::from(bit) << lane;
    }
    if F::SIGNATURE.sets_bit {
        m.wave.set_pair(step.scalar_dst, bits_out);
    }
    Flow::Next
}
