// SPDX-License-Identifier: GPL-2.0

//! The opcode table, and the vocabulary that it is written in.
//!
//! A section starts with an encoding and a class. Each row has the opcode, the mnemonic, and the
//! [`Form`] from which the decoder learns the operands. It ends with the generations that have it,
//! unless all do.

use crate::{
    AddressMode, Atomic, Class, Compare, DataType, Element, Encoding, ImageOp, Isa, MemoryAccess,
    Mfma, Packing, Predicate, Sel, Texel, Transfer,
};

/// Defines an enum of operations, and a row for each.
macro_rules! table {
    (
        $(#[$doc:meta])* $name:ident;
        $($encoding:ident $class:ident { $($opcode:literal $mnemonic:ident $form:expr $(, $isas:ident)?;)* })*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(non_camel_case_types, missing_docs, reason = "the names are the mnemonics")]
        pub enum $name {
            $($($mnemonic,)*)*
        }

        impl $name {
            /// Every operation, at the index that casting it gives.
            pub const ALL: &[Self] = &[$($(Self::$mnemonic,)*)*];

            #[allow(unused_variables, reason = "all generations have the same scalar operations")]
            pub(crate) fn find(isa: Isa, encoding: Encoding, opcode: u32) -> Option<Self> {
                match (encoding, opcode) {
                    $($((Encoding::$encoding, $opcode) $(if $isas.contains(&isa))? => Some(Self::$mnemonic),)*)*
                    _ => None,
                }
            }

            pub(crate) fn row(self) -> &'static Row {
                static ROWS: [Row; $name::ALL.len()] = [$($(Row {
                    mnemonic: stringify!($mnemonic),
                    encoding: Encoding::$encoding,
                    class: Class::$class,
                    form: $form,
                },)*)*];
                &ROWS[self as usize]
            }
        }
    };
}

mod memory;
mod scalar;
mod vector;

pub use memory::MemoryOp;
pub use scalar::ScalarOp;
pub use vector::VectorOp;

const GCN5: &[Isa] = &[Isa::Gcn5];
const CDNA2: &[Isa] = &[Isa::Cdna2];
const CDNA3: &[Isa] = &[Isa::Cdna3];
const CDNA: &[Isa] = &[Isa::Cdna2, Isa::Cdna3];
const BEFORE_CDNA3: &[Isa] = &[Isa::Gcn5, Isa::Cdna2];

pub(crate) struct Row {
    pub mnemonic: &'static str,
    /// The shortest encoding that the operation has.
    pub encoding: Encoding,
    pub class: Class,
    pub form: Form,
}

#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// The results, then the sources.
    Alu(&'static [Slot], &'static [Slot]),
    Compare(Compare),
    Mfma(Mfma),
    Access(MemoryAccess),
    Image(ImageOp),
    /// Another operation in a memory encoding, and the fields that it uses.
    Uses(&'static [Field]),
}

/// A result or a source of an ALU operation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    /// Whatever the destination field, or the next source field, names.
    Value(DataType),
    /// Likewise, but a vector register that it names is an accumulation register.
    Agpr,
    /// Likewise, in half precision if its OPSEL_HI is set and else in single.
    Mix,
    /// A vector operation's result in a scalar register.
    Sgpr,
    /// A result that leaves the other half of its register alone.
    Half(DataType, Sel),
    /// A result for the byte that the upper half of OPSEL names.
    Byte,
    /// A source that the destination field names.
    Tied(DataType),
    /// A source that is always the second dword.
    Literal(DataType),
    /// A source that is SIMM16, extended as its type says.
    Simm16(DataType),
    Scc,
    Vcc,
    /// A mask of lanes: VCC, unless the encoding has a field for it.
    Mask,
    /// The kinds of [`crate::Immediate`].
    Branch,
    Waitcnt,
    Hwreg,
    Imm,
}

/// A field of a memory encoding.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    /// A result of this many dwords.
    Dst(u8),
    /// SMEM's base, of this many dwords, and its offsets.
    Sbase(u8),
    /// SDATA, as a number.
    ImmInSdata,
    Addr,
    Data0,
    /// A source in the place of ADDR.
    VgprInAddr,
    /// One that, like DATA0, may be an accumulation register.
    DataInAddr,
}

const B16: Slot = Slot::Value(DataType::B16);
const I16: Slot = Slot::Value(DataType::I16);
const F16: Slot = Slot::Value(DataType::F16);
const PK_B16: Slot = Slot::Value(DataType::PkB16);
const PK_F16: Slot = Slot::Value(DataType::PkF16);
const B32: Slot = Slot::Value(DataType::B32);
const I32: Slot = Slot::Value(DataType::I32);
const F32: Slot = Slot::Value(DataType::F32);
const B64: Slot = Slot::Value(DataType::B64);
const I64: Slot = Slot::Value(DataType::I64);
const F64: Slot = Slot::Value(DataType::F64);
const PK_F32: Slot = Slot::Value(DataType::PkF32);
const B128: Slot = Slot::Value(DataType::B128);

const fn type_of(slot: Slot) -> DataType {
    match slot {
        Slot::Value(ty) => ty,
        _ => panic!("the table has a slot where it needs a type"),
    }
}

const fn tied(slot: Slot) -> Slot {
    Slot::Tied(type_of(slot))
}

const fn literal(slot: Slot) -> Slot {
    Slot::Literal(type_of(slot))
}

const fn simm16(slot: Slot) -> Slot {
    Slot::Simm16(type_of(slot))
}

const fn lo(slot: Slot) -> Slot {
    Slot::Half(type_of(slot), Sel::Word0)
}

const fn hi(slot: Slot) -> Slot {
    Slot::Half(type_of(slot), Sel::Word1)
}

const fn compare(predicate: Predicate, slot: Slot, writes_exec: bool) -> Form {
    Form::Compare(Compare {
        predicate,
        ty: type_of(slot),
        writes_exec,
    })
}

const fn cmp(predicate: Predicate, slot: Slot) -> Form {
    compare(predicate, slot, false)
}

const fn cmpx(predicate: Predicate, slot: Slot) -> Form {
    compare(predicate, slot, true)
}

const fn mfma(element: Element, n: usize, k: usize, blocks: usize) -> Form {
    Form::Mfma(Mfma {
        element,
        b_element: element,
        n,
        k,
        blocks,
        is_sparse: false,
    })
}

const fn mfma_of([element, b_element]: [Element; 2], n: usize, k: usize, is_sparse: bool) -> Form {
    Form::Mfma(Mfma {
        element,
        b_element,
        n,
        k,
        blocks: 1,
        is_sparse,
    })
}

const fn dense(elements: [Element; 2], n: usize, k: usize) -> Form {
    mfma_of(elements, n, k, false)
}

const fn sparse(elements: [Element; 2], n: usize, k: usize) -> Form {
    mfma_of(elements, n, k, true)
}

const fn access(mode: AddressMode, transfer: Transfer) -> Form {
    Form::Access(MemoryAccess {
        mode,
        transfer,
        signed: false,
        sel: Sel::Dword,
        rtn: false,
    })
}

const fn load(mode: AddressMode, bytes: u8) -> Form {
    access(mode, Transfer::Load(bytes))
}

const fn store(mode: AddressMode, bytes: u8) -> Form {
    access(mode, Transfer::Store(bytes))
}

const fn atomic(mode: AddressMode, operation: Atomic, bytes: u8) -> Form {
    access(mode, Transfer::Atomic(operation, bytes))
}

const fn image_load(packing: Packing, mip: bool) -> Form {
    Form::Image(ImageOp::Load(Texel { mip, packing }))
}

const fn image_store(packing: Packing, mip: bool) -> Form {
    Form::Image(ImageOp::Store(Texel { mip, packing }))
}

const fn image_atomic(operation: Atomic) -> Form {
    Form::Image(ImageOp::Atomic(operation))
}

impl Form {
    const fn access_mut(&mut self) -> &mut MemoryAccess {
        match self {
            Self::Access(access) => access,
            _ => panic!("the table qualifies what is no access"),
        }
    }

    const fn signed(mut self) -> Self {
        self.access_mut().signed = true;
        self
    }

    const fn d16(mut self) -> Self {
        self.access_mut().sel = Sel::Word0;
        self
    }

    const fn d16_hi(mut self) -> Self {
        self.access_mut().sel = Sel::Word1;
        self
    }

    const fn rtn(mut self) -> Self {
        self.access_mut().rtn = true;
        self
    }
}
