// SPDX-License-Identifier: GPL-2.0

//! What a batch computes for eight lanes, as a graph of the host's vector instructions.
//!
//! It folds constants and shares equal nodes as it grows, so an operation can be written for its
//! general case.

use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops;

/// A node, which comes after those that it reads.
pub type Id = usize;

/// Memory that an instruction can have as an operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// These 64 bits, repeated.
    Constant(u64),
    /// In each of the eight lanes, the bit of that number.
    LaneBits,
    /// A slot of the frame that has one value for all lanes.
    Splat(u8),
    Vgpr(u16),
    Temporary(u16),
    Spill(u8),
}

/// The names are x86's, as are the meanings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Unary {
    Pslld(u8), Psrld(u8), Psrad(u8), Psllq(u8), Psrlq(u8), Psllw(u8), Psrlw(u8), Psraw(u8),
    Permq(u8), Pmovzxwd, Roundps(u8), Roundpd(u8), Sqrtps, Sqrtpd,
    Cvtdq2ps, Cvttps2dq, Cvtdq2pd, Cvtps2pd, Cvtpd2ps, Cvtph2ps, Cvtps2ph,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Binary {
    Pand, Pandn, Por, Pxor, Paddd, Psubd, Pmulld, Pmuludq, Pmuldq, Pmaddwd,
    Psllvd, Psrlvd, Psravd, Pminsd, Pmaxsd, Pminud, Pmaxud, Pcmpeqd, Pcmpgtd, Pcmpgtq,
    Punpckldq, Punpckhdq, Packusdw, Shufps(u8), Pblendd(u8), Cmpps(u8), Cmppd(u8),
    Addps, Subps, Mulps, Divps, Minps, Maxps, Addpd, Subpd, Mulpd, Divpd, Minpd, Maxpd,
}
use Binary::*;

impl Binary {
    /// Those on floats are not, as they prefer the NaN of their first operand.
    #[rustfmt::skip]
    pub fn is_commutative(self) -> bool {
        matches!(self, Pand | Por | Pxor | Paddd | Pmulld | Pmuludq | Pmuldq | Pmaddwd
            | Pminsd | Pmaxsd | Pminud | Pmaxud | Pcmpeqd)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    Load(Place),
    /// In every byte, the eight lanes' bits of the mask in this slot of the frame.
    MaskByte(u8),
    Unary(Unary, Id),
    Binary(Binary, [Id; 2]),
    /// The product of the first two plus the third.
    Fma {
        is_double: bool,
        of: [Id; 3],
    },
    /// The second where the first has its sign set, and the third elsewhere.
    Select([Id; 3]),
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        match self {
            Self::Load(_) | Self::MaskByte(_) => &[],
            Self::Unary(_, operand) => std::slice::from_ref(operand),
            Self::Binary(_, operands) => operands,
            Self::Fma { of, .. } | Self::Select(of) => of,
        }
    }
}

#[derive(Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    ids: RefCell<FxHashMap<Node, Id>>,
}

impl Graph {
    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.borrow().clone()
    }

    pub fn get(&self, id: Id) -> Lanes<'_> {
        Lanes { graph: self, id }
    }

    pub fn add(&self, node: Node) -> Lanes<'_> {
        let mut nodes = self.nodes.borrow_mut();
        self.get(*self.ids.borrow_mut().entry(node).or_insert_with(|| {
            nodes.push(node);
            nodes.len() - 1
        }))
    }

    pub fn pair(&self, bits: u64) -> Lanes<'_> {
        self.add(Node::Load(Place::Constant(bits)))
    }

    pub fn word(&self, bits: u32) -> Lanes<'_> {
        self.pair(u64::from(bits) * 0x1_0000_0001)
    }
}

/// A value in each of eight lanes. A condition is all ones or all zeros. The operators are those of
/// 32-bit integers without a sign, and a shift by 32 or more gives zero.
#[derive(Clone, Copy)]
pub struct Lanes<'g> {
    pub graph: &'g Graph,
    pub id: Id,
}

/// Lanes, or a constant for all of them.
pub trait Operand<'g>: Copy {
    fn lanes(self, graph: &'g Graph) -> Lanes<'g>;
}

impl<'g> Operand<'g> for Lanes<'g> {
    fn lanes(self, _: &'g Graph) -> Self {
        self
    }
}

impl<'g> Operand<'g> for u32 {
    fn lanes(self, graph: &'g Graph) -> Lanes<'g> {
        graph.word(self)
    }
}

/// Take the low and the high words out of two vectors of 64-bit values.
const LOW_WORDS: Binary = Shufps(0x88);
const HIGH_WORDS: Binary = Shufps(0xdd);
pub const SIGN: u32 = 1 << 31;

impl<'g> Lanes<'g> {
    fn node(self) -> Node {
        self.graph.nodes.borrow()[self.id]
    }

    fn constant(self) -> Option<u32> {
        match self.node() {
            Node::Load(Place::Constant(bits)) if bits >> 32 == bits & 0xffff_ffff => {
                Some(bits as u32)
            }
            _ => None,
        }
    }

    /// What it is the complement of, if it is one.
    fn negated(self) -> Option<Self> {
        let Node::Binary(Pxor, operands) = self.node() else {
            return None;
        };
        let [value, bits] = operands.map(|id| self.graph.get(id));
        (bits.constant() == Some(u32::MAX)).then_some(value)
    }

    /// Whether all lanes are known to be the same.
    pub fn is_uniform(self) -> bool {
        self.constant().is_some() || matches!(self.node(), Node::Load(Place::Splat(_)))
    }

    pub fn unary(self, op: Unary) -> Self {
        self.graph.add(Node::Unary(op, self.id))
    }

    pub fn binary(self, op: Binary, other: impl Operand<'g>) -> Self {
        let (graph, other) = (self.graph, other.lanes(self.graph));
        let folded = match (self.constant(), other.constant()) {
            (Some(a), Some(b)) => fold(op, a, b).map(|bits| graph.word(bits)),
            (Some(_), None) if op.is_commutative() => Some(other.binary(op, self)),
            (Some(0), None) if matches!(op, Psllvd | Psrlvd | Psravd) => Some(self),
            (None, Some(b)) => self.with_constant(op, b),
            _ => None,
        };
        folded.unwrap_or_else(|| graph.add(Node::Binary(op, [self.id, other.id])))
    }

    fn with_constant(self, op: Binary, b: u32) -> Option<Self> {
        Some(match (op, b) {
            (Por | Pxor | Paddd | Psubd | Psllvd | Psrlvd | Psravd, 0) | (Pand, u32::MAX) => self,
            (Pand | Pmulld | Pminud, 0) | (Psllvd | Psrlvd, 32..) => self.graph.word(0),
            (Psllvd, _) => self.unary(Unary::Pslld(b as u8)),
            (Psrlvd, _) => self.unary(Unary::Psrld(b as u8)),
            (Psravd, _) => self.unary(Unary::Psrad(b.min(31) as u8)),
            _ => return None,
        })
    }

    pub fn fma(self, is_double: bool, factor: Self, addend: Self) -> Self {
        let of = [self.id, factor.id, addend.id];
        self.graph.add(Node::Fma { is_double, of })
    }

    /// `then` in the lanes where this condition holds, and `otherwise` in the rest.
    pub fn pick(self, then: impl Operand<'g>, otherwise: impl Operand<'g>) -> Self {
        let (then, otherwise) = (then.lanes(self.graph), otherwise.lanes(self.graph));
        if let Some(opposite) = self.negated() {
            return opposite.pick(otherwise, then);
        }
        match (then.constant(), otherwise.constant()) {
            (_, Some(0)) => self & then,
            (Some(0), _) => otherwise.without(self),
            _ => (self.graph).add(Node::Select([self.id, then.id, otherwise.id])),
        }
    }

    pub fn without(self, bits: Self) -> Self {
        match bits.constant() {
            Some(bits) => self & !bits,
            None => bits.binary(Pandn, self),
        }
    }

    pub fn signed_shr(self, count: impl Operand<'g>) -> Self {
        self.binary(Psravd, count)
    }

    pub fn equals(self, other: impl Operand<'g>) -> Self {
        self.binary(Pcmpeqd, other)
    }

    /// With signs.
    pub fn less(self, other: Self) -> Self {
        other.binary(Pcmpgtd, self)
    }

    /// Without.
    pub fn below(self, other: Self) -> Self {
        match other.constant() {
            Some(0) => other,
            _ => (self ^ SIGN).less(other ^ SIGN),
        }
    }

    /// Joins each lane's words to 64 bits: those of lanes 0, 1, 4 and 5, and then of the others.
    pub fn interleave(low: Self, high: Self) -> [Self; 2] {
        match (low.node(), high.node(), low.constant().zip(high.constant())) {
            (.., Some((a, b))) => [low.graph.pair(u64::from(a) | (u64::from(b) << 32)); 2],
            (Node::Binary(LOW_WORDS, a), Node::Binary(HIGH_WORDS, b), _) if a == b => {
                a.map(|id| low.graph.get(id))
            }
            _ if low.is_uniform() && high.is_uniform() => [low.binary(Punpckldq, high); 2],
            _ => [Punpckldq, Punpckhdq].map(|op| low.binary(op, high)),
        }
    }

    /// The reverse of [`Self::interleave`].
    pub fn separate([first, second]: [Self; 2]) -> [Self; 2] {
        [LOW_WORDS, HIGH_WORDS].map(|op| first.binary(op, second))
    }
}

fn fold(op: Binary, a: u32, b: u32) -> Option<u32> {
    Some(match op {
        Pand => a & b,
        Por => a | b,
        Pxor => a ^ b,
        Paddd => a.wrapping_add(b),
        Psubd => a.wrapping_sub(b),
        Psllvd => a.checked_shl(b).unwrap_or(0),
        Psrlvd => a.checked_shr(b).unwrap_or(0),
        _ => return None,
    })
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Lanes<'g> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary($op, other)
            }
        }
    )*};
}

operators! {
    Add add Paddd;
    Sub sub Psubd;
    Mul mul Pmulld;
    BitAnd bitand Pand;
    BitOr bitor Por;
    BitXor bitxor Pxor;
    Shl shl Psllvd;
    Shr shr Psrlvd;
}

impl ops::Not for Lanes<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self ^ u32::MAX
    }
}

/// The operands of an operation: the low and the high words of each value, and the lanes' bits.
#[derive(Clone, Copy)]
pub struct Sources<'g> {
    pub values: [[Lanes<'g>; 2]; 3],
    pub bit: Lanes<'g>,
}

/// Likewise its results, of which its signature says which count.
#[derive(Clone, Copy)]
pub struct Results<'g> {
    pub value: [Lanes<'g>; 2],
    pub bit: Lanes<'g>,
}

/// A word, or a condition.
impl<'g> From<Lanes<'g>> for Results<'g> {
    fn from(lanes: Lanes<'g>) -> Self {
        [lanes; 2].into()
    }
}

impl<'g> From<[Lanes<'g>; 2]> for Results<'g> {
    fn from(value: [Lanes<'g>; 2]) -> Self {
        let bit = value[0];
        Self { value, bit }
    }
}
