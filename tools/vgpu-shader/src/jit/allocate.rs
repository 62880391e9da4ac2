// SPDX-License-Identifier: GPL-2.0

//! Puts a graph into the host's vector registers, as the body of a loop over the lanes.

use super::graph::{Binary, Id, Node, Place, Unary};

/// The host's vector registers.
const REGISTERS: u8 = 16;
/// The values that can be out of a register at one time.
pub const SPILLS: usize = 32;

/// Where a value has to end up.
#[derive(Clone, Copy)]
pub enum Output {
    Register(Place),
    /// By its number in the batch.
    Mask(u8),
}

#[derive(Clone, Copy)]
pub enum Operand {
    Ymm(u8),
    Memory(Place),
}

/// An instruction of the host. Its first field is the register that it writes, if it writes one.
#[derive(Clone, Copy)]
pub enum Inst {
    Move(u8, Operand),
    MaskByte(u8, u8),
    Unary(u8, Unary, u8),
    Binary(u8, Binary, u8, Operand),
    /// Adds a product, of doubles if the flag is set.
    Fma(u8, bool, u8, Operand),
    Select(u8, u8, Operand, u8),
    Store(Place, u8),
    /// Adds the signs of a register to a mask.
    Collect(u8, u8),
}

/// The body of a loop. Each turn runs it for `ways` groups of eight lanes, which have `registers` each.
pub struct Body {
    pub insts: Vec<Inst>,
    pub ways: u8,
    pub registers: u8,
}

/// Two groups side by side hide each other's latency, as long as half the registers will do.
/// The lanes in `inactive` keep what their registers have.
pub fn best(nodes: &[Node], outputs: &[(Output, Id)], inactive: Option<Id>) -> Option<Body> {
    let tasks = schedule(nodes, outputs, inactive);
    let body = |ways: u8| {
        let registers = REGISTERS / ways;
        let insts = Allocator::new(nodes, &tasks, registers).run(&tasks)?;
        Some(Body {
            insts,
            ways,
            registers,
        })
    };
    let one = body(1)?;
    let two = body(2).filter(|two| two.insts.len() <= one.insts.len() * 9 / 8 + 1);
    Some(two.unwrap_or(one))
}

#[derive(Clone, Copy)]
enum Task {
    Compute(Id),
    /// With the lanes that are not to be written.
    Deliver(Output, Id, Option<Id>),
}

impl Task {
    fn operands(self, nodes: &[Node]) -> Vec<Id> {
        match self {
            Self::Compute(id) => nodes[id].operands().to_vec(),
            Self::Deliver(_, value, inactive) => inactive.into_iter().chain([value]).collect(),
        }
    }
}

/// The nodes that matter, in their order. A register is written once its old value has been used.
fn schedule(nodes: &[Node], outputs: &[(Output, Id)], inactive: Option<Id>) -> Vec<Task> {
    let delivery = |&(output, value): &(Output, Id)| match output {
        Output::Register(Place::Vgpr(_)) => Task::Deliver(output, value, inactive),
        _ => Task::Deliver(output, value, None),
    };
    let mut is_needed = vec![false; nodes.len()];
    for operand in outputs.iter().flat_map(|it| delivery(it).operands(nodes)) {
        is_needed[operand] = true;
    }
    let (mut tasks, mut last_reads) = (Vec::new(), Vec::new());
    for (id, node) in nodes.iter().enumerate().rev() {
        if is_needed[id] && !matches!(node, Node::Load(_)) {
            tasks.push((2 * id, Task::Compute(id)));
            for &operand in node.operands() {
                let is_last = !std::mem::replace(&mut is_needed[operand], true);
                if let Node::Load(place) = nodes[operand] {
                    last_reads.extend(is_last.then_some((place, id)));
                }
            }
        }
    }
    for it @ &(output, value) in outputs {
        let reads = last_reads.iter().filter_map(|&(place, id)| match output {
            Output::Register(own) if own == place => Some(id),
            _ => None,
        });
        let after = reads.chain(inactive).fold(value, Id::max);
        tasks.push((2 * after + 1, delivery(it)));
    }
    tasks.sort_by_key(|&(position, _)| position);
    tasks.into_iter().map(|(_, task)| task).collect()
}

struct Allocator<'a> {
    nodes: &'a [Node],
    /// For each node the tasks that are yet to read it, the next one last.
    reads: Vec<Vec<usize>>,
    /// Where in memory each node's value is, if it is.
    homes: Vec<Option<Place>>,
    held: Vec<Option<Id>>,
    /// A bit for each register that the present task needs.
    pinned: u16,
    free_spills: Vec<u8>,
    insts: Vec<Inst>,
}

impl<'a> Allocator<'a> {
    fn new(nodes: &'a [Node], tasks: &[Task], registers: u8) -> Self {
        let mut reads = vec![Vec::new(); nodes.len()];
        for (index, task) in tasks.iter().enumerate().rev() {
            (task.operands(nodes).into_iter()).for_each(|id| reads[id].push(index));
        }
        let home = |node: &Node| match *node {
            Node::Load(place) => Some(place),
            _ => None,
        };
        Self {
            nodes,
            reads,
            homes: nodes.iter().map(home).collect(),
            held: vec![None; registers.into()],
            pinned: 0,
            free_spills: (0..SPILLS as u8).rev().collect(),
            insts: Vec::new(),
        }
    }

    fn run(mut self, tasks: &[Task]) -> Option<Vec<Inst>> {
        for &task in tasks {
            self.pinned = 0;
            for id in task.operands(self.nodes) {
                self.pinned |= self.holder(id).map_or(0, |register| 1 << register);
            }
            match task {
                Task::Compute(id) => self.compute(id)?,
                Task::Deliver(output, value, inactive) => {
                    self.deliver(output, value, inactive)?;
                    self.release(&task.operands(self.nodes));
                }
            }
        }
        Some(self.insts)
    }

    fn holder(&self, id: Id) -> Option<u8> {
        (0..)
            .zip(&self.held)
            .find(|it| *it.1 == Some(id))
            .map(|it| it.0)
    }

    /// Finds a register, if need be by evicting the value that is read last.
    fn vacate(&mut self) -> Option<u8> {
        let unpinned = (0u8..)
            .zip(&self.held)
            .filter(|it| (self.pinned >> it.0) & 1 == 0);
        let next_read = |held: Option<Id>| held.and_then(|id| self.reads[id].last().copied());
        let (register, _) = unpinned.max_by_key(|it| next_read(*it.1).unwrap_or(usize::MAX))?;
        if let Some(id) = self.held[usize::from(register)].take() {
            if self.homes[id].is_none() {
                let place = Place::Spill(self.free_spills.pop()?);
                self.insts.push(Inst::Store(place, register));
                self.homes[id] = Some(place);
            }
        }
        self.pinned |= 1 << register;
        Some(register)
    }

    fn operand(&self, id: Id) -> Option<Operand> {
        (self.holder(id).map(Operand::Ymm)).or(self.homes[id].map(Operand::Memory))
    }

    fn register(&mut self, id: Id) -> Option<u8> {
        self.holder(id).or_else(|| {
            let register = self.vacate()?;
            self.insts.push(Inst::Move(register, self.operand(id)?));
            self.held[usize::from(register)] = Some(id);
            Some(register)
        })
    }

    /// Notes that these have been read, and frees what holds those that are done with.
    fn release(&mut self, operands: &[Id]) {
        for &id in operands {
            self.reads[id].pop();
            if self.reads[id].is_empty() {
                if let Some(register) = self.holder(id) {
                    self.held[usize::from(register)] = None;
                    self.pinned &= !(1 << register);
                }
                if let Some(Place::Spill(slot)) = self.homes[id].take() {
                    self.free_spills.push(slot);
                }
            }
        }
    }

    /// A register for the result of `id`, which may be that of an operand.
    fn result(&mut self, id: Id) -> Option<u8> {
        // A spill for it must not take the slot of an operand that is still to be read.
        let free_before = self.free_spills.len();
        self.release(self.nodes[id].operands());
        let freed = self.free_spills.split_off(free_before);
        let register = self.vacate()?;
        self.free_spills.extend(freed);
        self.held[usize::from(register)] = Some(id);
        Some(register)
    }

    fn compute(&mut self, id: Id) -> Option<()> {
        let inst = match self.nodes[id] {
            Node::Load(_) => return None,
            Node::MaskByte(slot) => Inst::MaskByte(self.result(id)?, slot),
            Node::Unary(op, a) => {
                let a = self.register(a)?;
                Inst::Unary(self.result(id)?, op, a)
            }
            Node::Binary(op, [a, b]) => {
                let swap = op.is_commutative() && self.holder(a).is_none();
                let (a, b) = if swap && self.holder(b).is_some() {
                    (b, a)
                } else {
                    (a, b)
                };
                let (a, b) = (self.register(a)?, self.operand(b)?);
                Inst::Binary(self.result(id)?, op, a, b)
            }
            Node::Select([condition, then, otherwise]) => {
                let (condition, otherwise) = (self.register(condition)?, self.register(otherwise)?);
                let then = self.operand(then)?;
                Inst::Select(self.result(id)?, condition, then, otherwise)
            }
            Node::Fma { is_double, of } => {
                let (a, b) = (self.register(of[0])?, self.operand(of[1])?);
                let sum = match self.holder(of[2]).filter(|_| self.reads[of[2]].len() == 1) {
                    Some(last_use) => last_use,
                    None => {
                        let copy = self.vacate()?;
                        self.insts.push(Inst::Move(copy, self.operand(of[2])?));
                        copy
                    }
                };
                self.release(&of);
                self.held[usize::from(sum)] = Some(id);
                Inst::Fma(sum, is_double, a, b)
            }
        };
        self.insts.push(inst);
        Some(())
    }

    fn deliver(&mut self, output: Output, value: Id, inactive: Option<Id>) -> Option<()> {
        let mut from = self.register(value)?;
        let place = match output {
            Output::Register(place) => place,
            Output::Mask(index) => {
                self.insts.push(Inst::Collect(index, from));
                return Some(());
            }
        };
        // Another register may be about to get this one's old value.
        let is_at_risk = |id: &Id| self.homes[*id] == Some(place) && !self.reads[*id].is_empty();
        if let Some(old) = (0..self.nodes.len()).find(is_at_risk) {
            self.register(old)?;
            self.homes[old] = None;
        }
        if let Some(inactive) = inactive {
            let (inactive, merged) = (self.register(inactive)?, self.vacate()?);
            (self.insts).push(Inst::Select(merged, inactive, Operand::Memory(place), from));
            from = merged;
        }
        self.insts.push(Inst::Store(place, from));
        self.homes[value].get_or_insert(place);
        Some(())
    }
}
