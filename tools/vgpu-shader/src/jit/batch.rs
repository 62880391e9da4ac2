// SPDX-License-Identifier: GPL-2.0

//! Steps that share one loop over the lanes, and pass their values in the host's registers.
//!
//! Its scalar steps run before the loop, in their order, and each scalar that the loop reads is
//! copied when its step's turn comes. So a batch ends where a step needs a whole mask that the loop
//! makes, or where EXEC changes.

use super::allocate::{self, Output};
use super::graph::{Graph, Id, Lanes, Node, Place, Results, Sources};
use super::x86::{self, Assembler, Condition, INPUT_SLOTS, MASK_OUTPUTS};
use super::{float, integer};
use crate::lane::{Signature, Type};
use crate::machine::temp;
use crate::ops;
use crate::step::{Src, Step};
use crate::wave::{sgpr, Layout};
use vgpu_isa::VectorOp::{v_div_fmas_f32, v_div_fmas_f64};
use vgpu_isa::{Op, ScalarOp, VectorOp};

/// What happens before the loop.
enum Setup {
    Scalar(Step),
    Splat { sgpr: u8, slot: u8 },
    Mask { sgpr: u8, slot: u8 },
}

/// The last value of a vector register, and the count of the instruction that wrote it.
struct Written {
    place: Place,
    value: Id,
    by: u8,
}

pub struct Batch {
    /// Its first step, at which the interpreter takes over if one of the `guards` holds.
    first: usize,
    guards: Vec<Condition>,
    setup: Vec<Setup>,
    vgprs: usize,
    graph: Graph,
    inactive: Id,
    /// The slots of the frame that are in use. The first has EXEC.
    slots: u8,
    /// The scalars that have not changed since they were copied.
    splats: Vec<(u8, Id)>,
    written: Vec<Written>,
    /// By their first scalar register.
    masks: Vec<(u8, Id)>,
}

fn apply(op: VectorOp, sources: Sources<'_>) -> Option<Results<'_>> {
    integer::apply(op, sources).or_else(|| float::apply(op, sources))
}

fn signature(op: VectorOp) -> Signature {
    ops::vector(op).expect("a step has it").signature
}

/// Whether the pair of scalar registers at `pair` has any of `count` from `first` on.
fn overlaps(pair: u8, first: u8, count: usize) -> bool {
    let (pair, first) = (usize::from(pair), usize::from(first));
    pair < first + count && first < pair + 2
}

/// Each lane's own bit of the mask in `slot`, as a condition that it is clear.
fn is_clear(graph: &Graph, slot: u8) -> Lanes<'_> {
    let own_bit = graph.add(Node::Load(Place::LaneBits));
    (graph.add(Node::MaskByte(slot)) & own_bit).equals(0)
}

impl Batch {
    pub fn new(first: usize, layout: Layout) -> Self {
        let graph = Graph::default();
        Self {
            first,
            guards: Vec::new(),
            setup: Vec::new(),
            vgprs: layout.vgprs(),
            inactive: is_clear(&graph, 0).id,
            graph,
            slots: 1,
            splats: Vec::new(),
            written: Vec::new(),
            masks: Vec::new(),
        }
    }

    /// Whether a new batch can start with `step`.
    pub fn knows(step: &Step) -> bool {
        match step.op {
            Some(Op::Scalar(op)) => op == ScalarOp::s_waitcnt || x86::scalar::writes(op).is_some(),
            Some(Op::Vector(op)) => {
                let graph = Graph::default();
                let (values, bit) = ([[graph.word(0); 2]; 3], graph.word(0));
                apply(op, Sources { values, bit }).is_some()
            }
            _ => false,
        }
    }

    fn makes(&self, first: u8, count: usize) -> bool {
        (self.masks.iter()).any(|&(pair, _)| overlaps(pair, first, count))
    }

    /// Whether this one can go on with a `step` that it knows.
    pub fn admits(&self, step: &Step) -> bool {
        let is_made = |src: &Src| src.is_scalar && self.makes(src.scalar, 1);
        if self.makes(sgpr::EXEC, 2) || step.src.as_flattened().iter().any(is_made) {
            return false;
        }
        let has_loop = !self.written.is_empty() || !self.masks.is_empty();
        match step.op {
            Some(Op::Scalar(op)) => x86::scalar::writes(op).is_none_or(|writes| {
                let sets_exec = writes.exec || overlaps(sgpr::EXEC, step.scalar_dst, writes.words);
                !(self.makes(step.scalar_dst, writes.words) || has_loop && sets_exec)
            }),
            // Its guard has to see the mask.
            Some(Op::Vector(v_div_fmas_f32 | v_div_fmas_f64)) => !has_loop && self.setup.is_empty(),
            Some(Op::Vector(op)) => {
                let has = |first| self.masks.iter().any(|&(pair, _)| pair == first);
                let is_whole = |first| has(first) || !self.makes(first, 2);
                let has_room = has(step.scalar_dst) || self.masks.len() < MASK_OUTPUTS;
                let Signature { src, sets_bit, .. } = signature(op);
                usize::from(self.slots) + step.src.as_flattened().len() < INPUT_SLOTS
                    && (!src.contains(&Type::Bit) || is_whole(step.scalar_src))
                    && (!sets_bit || is_whole(step.scalar_dst) && has_room)
            }
            _ => false,
        }
    }

    /// Appends a step that it admits.
    pub fn add(&mut self, step: &Step) -> Option<()> {
        match step.op? {
            Op::Scalar(ScalarOp::s_waitcnt) => self.guard(Condition::InStep),
            Op::Scalar(op) => {
                let writes = x86::scalar::writes(op)?;
                let changed =
                    usize::from(step.scalar_dst)..usize::from(step.scalar_dst) + writes.words;
                self.splats
                    .retain(|&(sgpr, _)| !changed.contains(&sgpr.into()));
                self.setup.push(Setup::Scalar(*step));
            }
            Op::Vector(op) => self.add_vector(op, step)?,
            Op::Memory(_) => return None,
        }
        Some(())
    }

    fn guard(&mut self, condition: Condition) {
        if !self.guards.contains(&condition) {
            self.guards.push(condition);
        }
    }

    fn add_vector(&mut self, op: VectorOp, step: &Step) -> Option<()> {
        let (signature, zero) = (signature(op), self.graph.word(0).id);
        let (mut values, mut bit) = ([[zero; 2]; 3], zero);
        for ((ids, value), format) in values.iter_mut().zip(step.src).zip(signature.src) {
            for (id, src) in ids.iter_mut().zip(value).take(format.words()) {
                *id = self.read(src);
            }
        }
        if matches!(op, v_div_fmas_f32 | v_div_fmas_f64) {
            self.guard(Condition::AnyActive(step.scalar_src));
        } else if signature.src.contains(&Type::Bit) {
            bit = self.read_mask(step.scalar_src);
        }
        let sources = Sources {
            values: values.map(|ids| ids.map(|id| self.graph.get(id))),
            bit: self.graph.get(bit),
        };
        let results = apply(op, sources)?;
        let (value, bit) = (results.value.map(|half| half.id), results.bit.id);

        for (register, value) in (step.dst..).zip(value).take(signature.dst.words()) {
            let (place, by) = (self.place(register), step.count);
            self.written.retain(|it| it.place != place);
            self.written.push(Written { place, value, by });
        }
        if signature.sets_bit {
            self.masks.retain(|&(pair, _)| pair != step.scalar_dst);
            self.masks.push((step.scalar_dst, bit));
        }
        Some(())
    }

    /// The register that `Machine::register` gives.
    fn place(&self, register: u16) -> Place {
        match usize::from(register) < self.vgprs {
            true => Place::Vgpr(register),
            false => Place::Temporary(register % temp::COUNT as u16),
        }
    }

    fn read(&mut self, src: Src) -> Id {
        if !src.is_scalar {
            let place = self.place(src.vector);
            let written = self.written.iter().find(|it| it.place == place);
            return written.map_or_else(|| self.graph.add(Node::Load(place)).id, |it| it.value);
        } else if src.scalar == sgpr::ZERO {
            return self.graph.word(src.constant).id;
        }
        if let Some(&(_, id)) = self.splats.iter().find(|(sgpr, _)| *sgpr == src.scalar) {
            return id;
        }
        let (sgpr, slot) = (src.scalar, self.take_slot());
        let id = self.graph.add(Node::Load(Place::Splat(slot))).id;
        self.setup.push(Setup::Splat { sgpr, slot });
        self.splats.push((sgpr, id));
        id
    }

    fn read_mask(&mut self, sgpr: u8) -> Id {
        if let Some(&(_, id)) = self.masks.iter().find(|(pair, _)| *pair == sgpr) {
            return id;
        }
        let slot = self.take_slot();
        self.setup.push(Setup::Mask { sgpr, slot });
        (!is_clear(&self.graph, slot)).id
    }

    fn take_slot(&mut self) -> u8 {
        self.slots += 1;
        self.slots - 1
    }

    /// `next` is the step that follows, which may need the temporaries of its instruction.
    pub fn assemble(&self, x86: &mut Assembler, next: Option<&Step>) -> Option<()> {
        for &guard in &self.guards {
            x86.leave_if(guard, self.first);
        }
        for setup in &self.setup {
            match *setup {
                Setup::Scalar(step) => x86.scalar(&step)?,
                Setup::Splat { sgpr, slot } => x86.copy_splat(sgpr, slot),
                Setup::Mask { sgpr, slot } => x86.copy_mask(sgpr, slot),
            }
        }
        let is_needed = |it: &&Written| {
            matches!(it.place, Place::Vgpr(_)) || next.is_some_and(|step| step.count == it.by)
        };
        let registers = (self.written.iter().filter(is_needed))
            .map(|written| (Output::Register(written.place), written.value));
        let masks = (0..).zip(&self.masks);
        let outputs: Vec<_> = registers
            .chain(masks.map(|(index, &(_, id))| (Output::Mask(index), id)))
            .collect();
        if !outputs.is_empty() {
            let nodes = self.graph.nodes();
            let all_lanes = allocate::best(&nodes, &outputs, None)?;
            let some_lanes = allocate::best(&nodes, &outputs, Some(self.inactive))?;
            let masks: Vec<u8> = self.masks.iter().map(|&(pair, _)| pair).collect();
            x86.loops(&all_lanes, &some_lanes, &masks);
        }
        Some(())
    }
}
