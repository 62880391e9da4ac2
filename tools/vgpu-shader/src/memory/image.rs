// SPDX-License-Identifier: GPL-2.0

//! Accesses through an image descriptor. Outside the image, loads give zero and stores are dropped.
//!
//! A step has the instruction's words as its first source, the first register of the coordinates
//! and of the data as the halves of its second, and in `immediate` the number of registers that
//! there are for coordinates. Results go to temporaries from `dst` on.

mod resource;
mod sampler;
mod tiling;

use super::{atomic, AccessError, Space};
use crate::machine::{Flow, Machine};
use crate::ops::{control, half};
use crate::step::Step;
use crate::vreg::{join, lanes_in, split, Vreg, LANES};
use resource::Image;
use sampler::Sampler;
use std::array;
use vgpu_isa::{Atomic, ImageModifiers, ImageOp, Inst, Location, Op, Operand, Packing, Texel};

/// The most registers that coordinates take.
pub const MAX_COORDINATES: usize = 4;

/// What an instruction is charged, beside its own.
const COST: i32 = 256;

/// One instruction at work.
struct Access<'a> {
    image: Image,
    fields: ImageModifiers,
    coordinates: &'a [Vreg],
    data: &'a [Vreg],
    result: &'a [Vreg],
    lanes: u64,
}

fn descriptor<const N: usize>(m: &Machine<'_>, operand: Option<Operand>) -> Option<[u32; N]> {
    let Location::Sgpr(first) = operand?.location else {
        return None;
    };
    Some(array::from_fn(|index| m.wave.get(first + index as u8)))
}

/// A descriptor that the model cannot follow makes the instruction illegal.
pub fn access(m: &mut Machine<'_>, step: &Step) -> Flow {
    m.quantum -= COST;
    match perform(m, step) {
        Some(outcome) => m.proceed(outcome),
        None => control::illegal(m, step),
    }
}

fn perform(m: &mut Machine<'_>, step: &Step) -> Option<Result<(), AccessError>> {
    // A step has no room for all the fields, and this costs little beside a wave's texels.
    let Inst {
        op: Op::Memory(op),
        operands,
        modifiers,
        ..
    } = vgpu_isa::decode(m.layout.isa, step.src[0].map(|word| word.constant)).ok()?
    else {
        return None;
    };
    let (fields, [coordinates, data]) = (modifiers.image?, step.src[1]);
    let access = Access {
        image: Image::decode(descriptor(m, operands.sbase)?, fields.d16)?,
        fields,
        coordinates: m.registers(coordinates.vector, step.immediate as usize),
        data: m.registers(
            data.vector,
            operands.src[0].map_or(0, |data| data.dwords.into()),
        ),
        result: m.registers(step.dst, fields.dwords()),
        lanes: m.wave.exec(),
    };
    let mut lanes = lanes_in(access.lanes);
    Some(match op.image()? {
        ImageOp::Load(texel) => lanes.try_for_each(|lane| access.load(&mut m.global, texel, lane)),
        ImageOp::Store(texel) => {
            lanes.try_for_each(|lane| access.store(&mut m.global, texel, lane))
        }
        ImageOp::Atomic(operation) => access.update(&mut m.global, operation),
        ImageOp::Resinfo => {
            lanes.for_each(|lane| access.deliver(lane, access.sizes(lane)));
            Ok(())
        }
        ImageOp::Sample => {
            let sampler = Sampler::decode(descriptor(m, operands.ssamp)?, fields.unorm)?;
            lanes.try_for_each(|lane| {
                let values = sampler.sample(&mut m.global, &access.image, access.point(lane));
                values.map(|values| access.deliver(lane, values))
            })
        }
    })
}

/// Value number `index` of those in `registers`, which hold two each if they are `packed`.
fn value(registers: &[Vreg], lane: usize, index: usize, packed: bool) -> u32 {
    let word = |index: usize| {
        registers
            .get(index)
            .map_or(0, |register| register.lane(lane))
    };
    match packed {
        true => (word(index / 2) >> (index % 2 * 16)) & 0xffff,
        false => word(index),
    }
}

impl Access<'_> {
    fn coordinate(&self, lane: usize, index: usize) -> u32 {
        value(self.coordinates, lane, index, self.fields.a16)
    }

    fn has_slice(&self) -> bool {
        self.image.is_array && self.fields.da
    }

    /// The bits of x, of y, and of the depth or the slice.
    fn position(&self, lane: usize) -> [u32; 3] {
        let count = self.image.dimensions;
        array::from_fn(|axis| match axis {
            _ if axis < count => self.coordinate(lane, axis),
            2 if self.has_slice() => self.coordinate(lane, count),
            _ => 0,
        })
    }

    fn point(&self, lane: usize) -> [f32; 3] {
        self.position(lane).map(|bits| match self.fields.a16 {
            true => half::widen(bits as u16),
            false => f32::from_bits(bits),
        })
    }

    /// A level other than the first lies outside the image.
    fn texel(&self, lane: usize, mip: bool) -> [u32; 3] {
        let level = self.image.dimensions + usize::from(self.has_slice());
        match mip && self.coordinate(lane, level) != 0 {
            true => [u32::MAX; 3],
            false => self.position(lane),
        }
    }

    /// The components that are in registers, in their order there.
    fn components(&self) -> impl Iterator<Item = usize> {
        let dmask = self.fields.dmask.max(1);
        (0..4).filter(move |component| (dmask >> component) & 1 != 0)
    }

    fn deliver(&self, lane: usize, values: [u32; 4]) {
        let mut words = [0; 4];
        for (index, component) in self.components().enumerate() {
            match self.fields.d16 {
                true => words[index / 2] |= (values[component] & 0xffff) << (index % 2 * 16),
                false => words[index] = values[component],
            }
        }
        (self.result.iter().zip(words)).for_each(|(register, word)| register.set_lane(lane, word));
    }

    fn load(&self, space: &mut impl Space, texel: Texel, lane: usize) -> Result<(), AccessError> {
        let bits = self.image.read(space, self.texel(lane, texel.mip))?;
        let mut words: [u32; 4] = array::from_fn(|index| (bits >> (32 * index)) as u32);
        match (texel.packing, self.image.format.bytes()) {
            (Packing::Converted, _) => words = self.image.format.unpack(bits),
            (Packing::PackedSigned, 1) => words[0] = bits as i8 as u32,
            (Packing::PackedSigned, 2) => words[0] = bits as i16 as u32,
            _ => {}
        }
        self.deliver(lane, words);
        Ok(())
    }

    fn store(&self, space: &mut impl Space, texel: Texel, lane: usize) -> Result<(), AccessError> {
        let Some(address) = self.image.address(self.texel(lane, texel.mip)) else {
            return Ok(());
        };
        let mut values = [0; 4];
        for (index, component) in self.components().enumerate() {
            values[component] = value(self.data, lane, index, self.fields.d16);
        }
        let bits = match texel.packing {
            Packing::Converted => self.image.format.pack(values),
            _ => values
                .iter()
                .rev()
                .fold(0, |bits, &word| (bits << 32) | u128::from(word)),
        };
        space.write(address, &bits.to_le_bytes()[..self.image.format.bytes()])
    }

    /// A refusal leaves no lane's operation done.
    fn update(&self, space: &mut impl Space, operation: Atomic) -> Result<(), AccessError> {
        let dwords = self.data.len() >> usize::from(operation.has_second_operand());
        let ((data, second), bytes) = (self.data.split_at(dwords), 4 * dwords);
        let mut cells = [None; LANES];
        for lane in lanes_in(self.lanes) {
            let address = self.image.address(self.position(lane));
            cells[lane] = address.map(|at| space.cell(at, bytes)).transpose()?;
        }
        for lane in lanes_in(self.lanes) {
            let new =
                |old| atomic::apply(operation, bytes, old, join(data, lane), join(second, lane));
            let old = cells[lane].map_or(0, |cell| space.update(cell, new));
            split(&self.result[..dwords], lane, old);
        }
        Ok(())
    }

    /// The width, height, depth and number of levels. The slices of an array follow its dimensions.
    fn sizes(&self, lane: usize) -> [u32; 4] {
        let [width, height, depth] = self.image.size;
        match (self.coordinate(lane, 0), self.image.dimensions) {
            (_, 0) => [0; 4],
            (0, 1) if self.image.is_array => [width, depth, depth, 1],
            (0, _) => [width, height, depth, 1],
            _ => [0, 0, 0, 1],
        }
    }
}
