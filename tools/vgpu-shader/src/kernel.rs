// SPDX-License-Identifier: GPL-2.0

//! Turns a function of one lane into the handler of a vector or scalar step.

#[cfg(target_arch = "x86_64")]
pub mod avx2;

use crate::lane::{Lane, LaneFn, Signature, Type};
use crate::machine::{Flow, Machine};
use crate::ops::half;
use crate::step::{Handler, Step};
use crate::vreg::{lanes_in, split};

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
/// Values come from the step's sources and go to `dst`, or to `scalar_dst` for a scalar kernel.
/// A vector kernel's bits come from the mask in `scalar_src` and go to the mask in `scalar_dst`.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub signature: Signature,
    portable: Handler,
    avx2: Option<unsafe fn(&mut Machine<'_>, &Step) -> Flow>,
}

impl Kernel {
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
pub fn fast<F: LaneFn<Args>, Args>(function: F) -> Kernel {
    Kernel {
        #[cfg(target_arch = "x86_64")]
        avx2: Some(avx2::run::<F, Args>),
        ..slow(function)
    }
}

/// A vector operation that is applied to one active lane at a time.
pub fn slow<F: LaneFn<Args>, Args>(_: F) -> Kernel {
    let run =
        |m: &mut Machine<'_>, step: &Step| each_lane(m, step, &F::SIGNATURE, F::apply_to_bits);
    Kernel {
        signature: F::SIGNATURE,
        portable: Handler::new(run),
        avx2: None,
    }
}

/// A scalar operation.
pub fn scalar<F: LaneFn<Args>, Args>(_: F) -> Kernel {
    Kernel {
        signature: F::SIGNATURE,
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
    let (value, bit) = F::apply_to_bits([operand(0), operand(1), operand(2), 0]);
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

#[inline(never)]
fn each_lane(
    m: &mut Machine<'_>,
    step: &Step,
    signature: &Signature,
    apply: fn([u64; 4]) -> (u64, bool),
) -> Flow {
    const EXTRA_COST: i32 = 16;

    let sources = step.src.map(|halves| halves.map(|half| m.vector(half)));
    let bits_in = m.wave.pair(step.scalar_src);
    let results = m.registers(step.dst, signature.dst.words());
    let mut bits_out = 0;
    for lane in lanes_in(m.wave.exec()) {
        let mut operands = [((bits_in >> lane) & 1 != 0).to_bits(); 4];
        for ((operand, [low, high]), format) in operands.iter_mut().zip(sources).zip(signature.src)
        {
            match format {
                Type::Bit => {}
                Type::F16 => *operand = half::widen(low.lane(lane) as u16).to_bits().into(),
                _ => *operand = u64::from(low.lane(lane)) | (u64::from(high.lane(lane)) << 32),
            }
        }
        let (mut value, bit) = apply(operands);
        if signature.dst == Type::F16 {
            value = half::narrow(f32::from_bits(value as u32)).into();
        }
        split(results, lane, value);
        bits_out |= u64::from(bit) << lane;
    }
    if signature.sets_bit {
        m.wave.set_pair(step.scalar_dst, bits_out);
    }
    m.quantum -= EXTRA_COST;
    Flow::Next
}
