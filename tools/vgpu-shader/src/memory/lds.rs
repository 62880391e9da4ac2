// SPDX-License-Identifier: GPL-2.0

//! The local data share. Addresses have 32 bits; beyond the allocation, words read as zero and
//! writes are dropped.

use super::segment::Addressing;
use super::transfer::Addresses;
use super::{AccessError, Space, Window};
use crate::machine::{temp, Flow, Machine};
use crate::step::Step;
use crate::vreg::lanes_in;
use crate::wave::sgpr;
use crate::Access;

pub struct Lds<'a>(pub &'a mut [u8]);

impl Lds<'_> {
    /// The bytes from `address` to the end of the allocation.
    #[inline(always)]
    fn rest(&mut self, address: u64) -> &mut [u8] {
        self.0
            .get_mut(address as u32 as usize..)
            .unwrap_or_default()
    }
}

impl Space for Lds<'_> {
    const IS_WIDE: bool = false;
    const MAY_REFUSE: bool = false;

    /// An address and a size.
    type Cell = (u64, usize);

    #[inline(always)]
    fn window(&mut self, address: u64, _: Access) -> Option<Window> {
        let before = address as u32;
        let after = (self.0.len() as u32).checked_sub(before)?;
        let host = self.0.as_mut_ptr().wrapping_add(before as usize);
        Some(Window {
            host,
            before,
            after,
        })
    }

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), AccessError> {
        data.fill(0);
        data.iter_mut()
            .zip(self.rest(address))
            .for_each(|(to, from)| *to = *from);
        Ok(())
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), AccessError> {
        self.rest(address)
            .iter_mut()
            .zip(data)
            .for_each(|(to, from)| *to = *from);
        Ok(())
    }

    #[inline(always)]
    fn cell(&mut self, address: u64, bytes: usize) -> Result<Self::Cell, AccessError> {
        Ok((address, bytes))
    }

    #[inline(always)]
    fn update(&mut self, (address, bytes): Self::Cell, new: impl Fn(u64) -> u64) -> u64 {
        let rest = self.rest(address);
        if let (Some(word), 4) = (rest.first_chunk_mut(), bytes) {
            let old = u32::from_le_bytes(*word).into();
            *word = (new(old) as u32).to_le_bytes();
            return old;
        }
        let (mut old, inside) = ([0; 8], bytes.min(rest.len()));
        old[..inside].copy_from_slice(&rest[..inside]);
        let old = u64::from_le_bytes(old);
        rest[..inside].copy_from_slice(&new(old).to_le_bytes()[..inside]);
        old
    }
}

/// The first source plus `immediate`.
pub(super) struct LdsAddress;

impl Addressing for LdsAddress {
    type Space<'a> = Lds<'a>;

    #[inline(always)]
    fn space<'m, 'a>(m: &'m mut Machine<'a>) -> &'m mut Lds<'a> {
        &mut m.lds
    }

    #[inline(always)]
    fn plain<'a>(m: &Machine<'a>, step: &Step, _: usize) -> Option<Addresses<'a>> {
        Some(Addresses {
            base: step.immediate as u64,
            low: m.register(step.src[0][0].vector),
            high: m.temporary(temp::ZERO),
            lanes: m.wave.exec(),
        })
    }
}

/// Adds `SIGN` to a counter for each active lane, and gives all of them its old value.
pub fn append<const SIGN: i64>(m: &mut Machine<'_>, step: &Step) -> Flow {
    let exec = m.wave.exec();
    let address = u64::from(m.wave.get(sgpr::M0) & 0xffff) + step.immediate as u64;
    let change = SIGN * i64::from(exec.count_ones());
    let old = (m.lds).update((address, 4), |old| old.wrapping_add_signed(change));
    let result = m.register(step.dst);
    lanes_in(exec).for_each(|lane| result.set_lane(lane, old as u32));
    Flow::Next
}
