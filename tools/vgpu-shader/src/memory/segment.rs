// SPDX-License-Identifier: GPL-2.0

//! The handlers of untyped vector accesses. Loads and stores get one for each size, whose common
//! case takes no further call.

use super::transfer::{Addresses, Request};
use super::{Space, Transfer};
use crate::alu::Avx2;
use crate::machine::{Flow, Machine};
use crate::step::{Handler, Step};

/// A way to turn a step's operands into addresses.
pub(super) trait Addressing {
    type Space<'a>: Space;

    fn space<'m, 'a>(m: &'m mut Machine<'a>) -> &'m mut Self::Space<'a>;

    /// The addresses, unless the access needs [`Addressing::general`].
    fn plain<'a>(m: &Machine<'a>, step: &Step, bytes: usize) -> Option<Addresses<'a>>;

    /// Handles any access. This one does for those that are always plain.
    fn general(m: &mut Machine<'_>, step: &Step) -> Flow {
        let request = Request::of(m, step);
        let at = Self::plain(m, step, step.transfer.bytes()).expect("the access is plain");
        let outcome = request.perform(Self::space(m), &at);
        m.proceed(outcome)
    }
}

/// The kind of address that a memory step has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Segment {
    Global,
    Flat,
    Buffer,
    Lds,
}

impl Segment {
    pub fn handler(self, transfer: Transfer, avx2: Option<Avx2>) -> Handler {
        match self {
            Self::Global => handler::<super::flat::GlobalAddress>(transfer, avx2),
            Self::Flat => handler::<super::flat::FlatAddress>(transfer, avx2),
            Self::Buffer => handler::<super::buffer::BufferAddress>(transfer, avx2),
            Self::Lds => handler::<super::lds::LdsAddress>(transfer, avx2),
        }
    }
}

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn handler<A: Addressing>(transfer: Transfer, avx2: Option<Avx2>) -> Handler {
    #[cfg(target_arch = "x86_64")]
    if let Some(run) = avx2.and(sized::function::<A>(transfer)) {
        // SAFETY: the function needs only the host features that `avx2` proves.
        return unsafe { Handler::new_unchecked(run) };
    }
    Handler::new(A::general)
}

#[cfg(target_arch = "x86_64")]
mod sized {
    use super::{Addressing, Flow, Machine, Space, Step, Transfer};
    use crate::alu::for_avx2;
    use crate::memory::transfer::avx2;
    use crate::vreg::LANES;

    type Function = unsafe fn(&mut Machine<'_>, &Step) -> Flow;

    pub fn function<A: Addressing>(transfer: Transfer) -> Option<Function> {
        Some(match transfer {
            Transfer::Load(1) => load::<A, 1>,
            Transfer::Load(2) => load::<A, 2>,
            Transfer::Load(4) => load::<A, 4>,
            Transfer::Load(8) => load::<A, 8>,
            Transfer::Load(12) => load::<A, 12>,
            Transfer::Load(16) => load::<A, 16>,
            Transfer::Store(1) => store::<A, 1>,
            Transfer::Store(2) => store::<A, 2>,
            Transfer::Store(4) => store::<A, 4>,
            Transfer::Store(8) => store::<A, 8>,
            Transfer::Store(12) => store::<A, 12>,
            Transfer::Store(16) => store::<A, 16>,
            _ => return None,
        })
    }

    for_avx2! {
        unsafe fn load<A: Addressing, const BYTES: usize>(m: &mut Machine<'_>, step: &Step) -> Flow {
            let Some(at) = A::plain(m, step, BYTES) else {
                return A::general(m, step);
            };
            let to = m.registers(step.dst, BYTES.div_ceil(4));
            let outcome = avx2::load::<_, BYTES>(A::space(m), &at, to, |space, host| {
                space.prefetch(step, host, BYTES * LANES);
            });
            m.proceed(outcome)
        }
    }

    for_avx2! {
        unsafe fn store<A: Addressing, const BYTES: usize>(m: &mut Machine<'_>, step: &Step) -> Flow {
            let Some(at) = A::plain(m, step, BYTES) else {
                return A::general(m, step);
            };
            let from = m.registers(step.src[1][0].vector, BYTES.div_ceil(4));
            let outcome = avx2::store::<_, BYTES>(A::space(m), &at, from, |space, host| {
                space.prefetch(step, host, BYTES * LANES);
            });
            m.proceed(outcome)
        }
    }
}
