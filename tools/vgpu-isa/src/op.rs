// SPDX-License-Identifier: GPL-2.0

//! Operations, and what the table says about each.

use crate::table::{Form, Row};
use crate::{DataType, Encoding, ImageOp, Isa, MemoryAccess, MemoryOp, ScalarOp, VectorOp, LANES};

/// An operation, whatever format it is encoded in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Scalar arithmetic and program control.
    Scalar(ScalarOp),
    /// Vector and matrix arithmetic.
    Vector(VectorOp),
    /// Scalar and vector memory, and the data shares.
    Memory(MemoryOp),
}

impl Op {
    /// The operation that has `opcode` in `encoding`.
    pub(crate) fn find(isa: Isa, encoding: Encoding, opcode: u32) -> Option<Self> {
        use Encoding::*;
        match (encoding, opcode) {
            (Sop2 | Sopk | Sop1 | Sopc | Sopp, _) => {
                ScalarOp::find(isa, encoding, opcode).map(Self::Scalar)
            }
            // CDNA has moved it, to make room for `v_fmac_f64`.
            (Vop2, 4) if isa == Isa::Gcn5 => Some(Self::Vector(VectorOp::v_mul_legacy_f32)),
            // VOP3 is also the long form of these three.
            (Vop3, ..0x100) => Self::find(isa, Vopc, opcode),
            (Vop3, 0x100..0x140) => Self::find(isa, Vop2, opcode - 0x100),
            (Vop3, 0x140..0x1c0) => Self::find(isa, Vop1, opcode - 0x140),
            (Vop2 | Vop1 | Vopc | Vop3 | Vop3p, _) => {
                VectorOp::find(isa, encoding, opcode).map(Self::Vector)
            }
            _ => MemoryOp::find(isa, encoding, opcode).map(Self::Memory),
        }
    }

    pub(crate) fn row(self) -> &'static Row {
        match self {
            Self::Scalar(op) => op.row(),
            Self::Vector(op) => op.row(),
            Self::Memory(op) => op.row(),
        }
    }

    /// The mnemonic, without a suffix for the encoding.
    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }
}

impl ScalarOp {
    /// Whether it combines its source with EXEC, and has the old mask as its result.
    pub fn saves_exec(self) -> bool {
        self.row().mnemonic.ends_with("_saveexec_b64")
    }
}

impl VectorOp {
    /// What it tests, if it is a `v_cmp*`.
    pub fn compare(self) -> Option<Compare> {
        match self.row().form {
            Form::Compare(compare) => Some(compare),
            _ => None,
        }
    }

    /// What it multiplies, if it is a `v_mfma*` or a `v_smfmac*`.
    pub fn mfma(self) -> Option<Mfma> {
        match self.row().form {
            Form::Mfma(mfma) => Some(mfma),
            _ => None,
        }
    }
}

impl MemoryOp {
    /// What it does, if it is a load, a store or an atomic operation.
    pub fn access(self) -> Option<MemoryAccess> {
        match self.row().form {
            Form::Access(access) => Some(access),
            _ => None,
        }
    }

    /// What it does, if it is an `image_*`.
    pub fn image(self) -> Option<ImageOp> {
        match self.row().form {
            Form::Image(image) => Some(image),
            _ => None,
        }
    }
}

/// The kind of an operation, by the unit that it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Scalar arithmetic, and access to hardware registers.
    Salu,
    /// Jumps, calls and returns, taken or not.
    Branch,
    /// `s_sendmsg` and `s_sendmsghalt`.
    Message,
    /// The rest of program control, such as `s_nop`, `s_waitcnt`, `s_barrier` and `s_endpgm`.
    Internal,
    /// Vector arithmetic.
    Valu,
    /// Matrix multiplication.
    Mfma,
    /// Scalar memory.
    Smem,
    /// Buffers, images, and global and scratch memory.
    Vmem,
    /// Flat memory, which may turn out to be the LDS.
    Flat,
    /// The local data share, and the permutes that use its crossbar.
    Lds,
    /// Global wave sync.
    Gws,
}

/// A vector comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Compare {
    /// What it tests.
    pub predicate: Predicate,
    /// The type of the values.
    pub ty: DataType,
    /// The result also goes to EXEC: it is a `v_cmpx*`.
    pub writes_exec: bool,
}

/// What a comparison tests. For integers, `ne` is `Lg` and `t` is `Tru`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Predicate {
    F,
    Lt,
    Eq,
    Le,
    Gt,
    Lg,
    Ge,
    O,
    U,
    Nge,
    Nlg,
    Ngt,
    Nle,
    Neq,
    Nlt,
    Tru,
    /// The first source is in one of the classes whose mask is the second.
    Class,
}

/// The type of the elements of an MFMA's A and B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum Element {
    I8,
    Fp8,
    Bf8,
    F16,
    Bf16,
    Xf32,
    F32,
    F64,
}

/// The shape of D = A × B + C. Each block of D is square.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mfma {
    /// The type of A.
    pub element: Element,
    /// The type of B, which has the same size.
    pub b_element: Element,
    /// The rows and columns of D.
    pub n: usize,
    /// The columns of A and rows of B.
    pub k: usize,
    /// The number of independent products.
    pub blocks: usize,
    /// A has two of each four elements along K, and a register of indices says which.
    pub is_sparse: bool,
}

impl Mfma {
    /// The consecutive elements along K that one lane holds of B, and of a dense A.
    #[inline]
    pub fn per_lane(&self) -> usize {
        self.n * self.k * self.blocks / LANES
    }

    /// The registers of B, and of a dense A.
    #[inline]
    pub fn input_dwords(&self) -> usize {
        let bytes = match self.element {
            Element::I8 | Element::Fp8 | Element::Bf8 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::Xf32 | Element::F32 => 4,
            Element::F64 => 8,
        };
        self.per_lane() * bytes / 4
    }

    /// The registers of C, and of D.
    #[inline]
    pub fn output_dwords(&self) -> usize {
        let dwords = if self.element == Element::F64 { 2 } else { 1 };
        self.n * self.n * self.blocks / LANES * dwords
    }
}
