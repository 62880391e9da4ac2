// SPDX-License-Identifier: GPL-2.0

//! The element formats of images and of formatted buffer accesses.

use crate::ops::half;
use std::array;

mod number {
    pub const UNORM: u32 = 0;
    pub const SNORM: u32 = 1;
    pub const USCALED: u32 = 2;
    pub const SSCALED: u32 = 3;
    pub const UINT: u32 = 4;
    pub const SINT: u32 = 5;
    pub const FLOAT: u32 = 7;
    pub const SRGB: u32 = 9;
}

/// The values of a descriptor's DST_SEL fields.
const SELECT_ZERO: u32 = 0;
const SELECT_ONE: u32 = 1;
const SELECT_FIRST: u32 = 4;

fn from_srgb(encoded: f32) -> f32 {
    match encoded {
        ..=0.04045 => encoded / 12.92,
        _ => ((encoded + 0.055) / 1.055).powf(2.4),
    }
}

fn to_srgb(linear: f32) -> f32 {
    match linear {
        ..=0.003_130_8 => linear * 12.92,
        _ => 1.055 * linear.powf(1.0 / 2.4) - 0.055,
    }
}

/// How components are laid out in memory, and what registers hold of them.
pub struct Format {
    /// The bits of each component, lowest first.
    widths: &'static [u32],
    number: u32,
    selects: [u32; 4],
    d16: bool,
}

impl Format {
    /// `selects` is the descriptor word that starts with the DST_SEL fields, if they apply.
    pub fn new(data: u32, number: u32, selects: Option<u32>, d16: bool) -> Self {
        let widths: &[u32] = match data {
            1 => &[8],
            2 => &[16],
            3 => &[8; 2],
            4 => &[32],
            5 => &[16; 2],
            6 => &[11, 11, 10],
            7 => &[10, 11, 11],
            8 => &[2, 10, 10, 10],
            9 => &[10, 10, 10, 2],
            10 => &[8; 4],
            11 => &[32; 2],
            12 => &[16; 4],
            13 => &[32; 3],
            14 => &[32; 4],
            16 => &[5, 6, 5],
            17 => &[5, 5, 5, 1],
            18 => &[1, 5, 5, 5],
            19 => &[4; 4],
            _ => &[],
        };
        let selects = [0, 1, 2, 3]
            .map(|index| selects.map_or(SELECT_FIRST + index, |word| (word >> (3 * index)) & 7));
        Self {
            widths,
            number,
            selects,
            d16,
        }
    }

    pub fn bytes(&self) -> usize {
        self.widths.iter().sum::<u32>() as usize / 8
    }

    pub fn is_known(&self) -> bool {
        let numbers = match self.number {
            ..=number::SINT => true,
            number::FLOAT => self.widths.iter().all(|&width| width >= 10),
            number::SRGB => self.widths.iter().all(|&width| width == 8),
            _ => false,
        };
        numbers && !self.widths.is_empty()
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.number, number::UINT | number::SINT)
    }

    fn one(&self) -> u32 {
        if self.is_integer() {
            1
        } else {
            1f32.to_bits()
        }
    }

    /// The values for four registers.
    pub fn unpack(&self, element: u128) -> [u32; 4] {
        self.narrow(self.values(element))
    }

    /// Likewise, but with 32 bits each even under `d16`.
    pub fn values(&self, mut element: u128) -> [u32; 4] {
        let mut components = [
            0,
            0,
            0,
            if self.widths.is_empty() {
                0
            } else {
                self.one()
            },
        ];
        for (index, (component, &width)) in components.iter_mut().zip(self.widths).enumerate() {
            *component = self.decode(element as u32 & (u32::MAX >> (32 - width)), width);
            if self.is_srgb(index) {
                *component = from_srgb(f32::from_bits(*component)).to_bits();
            }
            element >>= width;
        }
        self.select(|_, component| components[component])
    }

    /// The [`Self::values`] of a colour whose red, green, blue and alpha are each zero or one.
    pub fn border(&self, ones: [bool; 4]) -> [u32; 4] {
        self.select(|register, _| if ones[register] { self.one() } else { 0 })
    }

    /// Applies the DST_SEL fields. `get` is given a register and the component that it selects.
    fn select(&self, get: impl Fn(usize, usize) -> u32) -> [u32; 4] {
        array::from_fn(|register| match self.selects[register] {
            SELECT_ONE => self.one(),
            select @ SELECT_FIRST.. => get(register, (select - SELECT_FIRST) as usize),
            SELECT_ZERO | 2.. => 0,
        })
    }

    /// Makes [`Self::values`] what the registers hold.
    pub fn narrow(&self, values: [u32; 4]) -> [u32; 4] {
        values.map(|value| match (self.d16, self.is_integer()) {
            (false, _) => value,
            (true, true) => value & 0xffff,
            (true, false) => half::narrow(f32::from_bits(value)).into(),
        })
    }

    /// Alpha is always linear.
    fn is_srgb(&self, component: usize) -> bool {
        self.number == number::SRGB && component < 3
    }

    /// The element that holds the values of four registers. A component comes from the first
    /// register that a load would put it in.
    pub fn pack(&self, values: [u32; 4]) -> u128 {
        let components = self.widths.iter().enumerate().rev();
        components.fold(0, |element, (index, &width)| {
            let selects_it = |&select| select == SELECT_FIRST + index as u32;
            let value = values[self.selects.iter().position(selects_it).unwrap_or(index)];
            let mut value = match (self.d16, self.number) {
                (false, _) => value,
                (true, number::UINT) => value & 0xffff,
                (true, number::SINT) => value as i16 as u32,
                (true, _) => half::widen(value as u16).to_bits(),
            };
            if self.is_srgb(index) {
                value = to_srgb(f32::from_bits(value)).to_bits();
            }
            (element << width) | u128::from(self.encode(value, width) & (u32::MAX >> (32 - width)))
        })
    }

    fn decode(&self, bits: u32, width: u32) -> u32 {
        let signed = (bits << (32 - width)) as i32 >> (32 - width);
        let max = f64::from(u32::MAX >> (32 - width));
        let value = match self.number {
            number::UNORM | number::SRGB => (f64::from(bits) / max) as f32,
            number::SNORM => (f64::from(signed) / (max / 2.0).floor()).max(-1.0) as f32,
            number::USCALED => bits as f32,
            number::SSCALED => signed as f32,
            number::UINT => return bits,
            number::SINT => return signed as u32,
            _ if width == 32 => return bits,
            // Narrower floats are halves without a sign and with a shorter fraction.
            _ => half::widen((bits << 15u32.saturating_sub(width)) as u16),
        };
        value.to_bits()
    }

    fn encode(&self, register: u32, width: u32) -> u32 {
        let value = f32::from_bits(register);
        let max = f64::from(u32::MAX >> (32 - width));
        let signed_max = (max / 2.0).floor();
        let unsigned = |value: f64| value.clamp(0.0, max) as u32;
        let signed = |value: f64| value.clamp(-signed_max - 1.0, signed_max) as i32 as u32;
        match self.number {
            number::UNORM | number::SRGB => unsigned((f64::from(value) * max).round_ties_even()),
            number::SNORM => {
                signed((f64::from(value.clamp(-1.0, 1.0)) * signed_max).round_ties_even())
            }
            number::USCALED => unsigned(value.into()),
            number::SSCALED => signed(value.into()),
            number::UINT => unsigned(register.into()),
            number::SINT => signed((register as i32).into()),
            _ if width == 32 => register,
            _ if width == 16 => half::narrow(value).into(),
            _ if value <= 0.0 => 0,
            _ => u32::from(half::narrow_toward_zero(value)) >> (15 - width),
        }
    }
}
