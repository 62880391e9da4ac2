// SPDX-License-Identifier: GPL-2.0

//! What a step can see and change: one wave, its workgroup's LDS, and memory.

use crate::alu::Avx2;
use crate::memory::{AccessError, Global, Lds};
use crate::step::{Src, Value};
use crate::vreg::Vreg;
use crate::wave::{Layout, Wave};
use crate::{Context, Meter};
use std::array;

/// Vector registers that belong to the core. Their numbers follow those of a wave's registers.
pub mod temp {
    pub const FIRST: u16 = crate::wave::MAX_VGPRS as u16;
    pub const COUNT: usize = 128;

    /// Scalars spread over all lanes: `SPLAT_WAYS` registers for each half of each source, so
    /// that a loop finds most of its scalars still in place.
    pub const SPLAT: u16 = FIRST;
    pub const SPLAT_WAYS: u16 = 8;
    /// A pair of addresses that a memory step has computed.
    pub const ADDRESS: u16 = SPLAT + 6 * SPLAT_WAYS;
    /// Constant: zero.
    pub const ZERO: u16 = ADDRESS + 2;
    /// Constant: the number of each lane.
    pub const LANE_ID: u16 = ZERO + 1;
    /// A constant pair: for each lane, the mask of the lanes below it.
    pub const LANES_BELOW: u16 = LANE_ID + 1;
    /// From here on they pass values between the steps of one instruction.
    pub const FREE: u16 = LANES_BELOW + 2;
}

/// The registers that [`temp`] describes.
#[repr(transparent)]
pub struct Temporaries([Vreg; temp::COUNT]);

impl Default for Temporaries {
    fn default() -> Self {
        let temps = Self(array::from_fn(|_| Vreg::default()));
        let below = |lane: usize| (1u64 << lane) - 1;
        temps
            .get(temp::LANE_ID)
            .set(array::from_fn(|lane| lane as u32));
        temps
            .get(temp::LANES_BELOW)
            .set(array::from_fn(|lane| below(lane) as u32));
        temps
            .get(temp::LANES_BELOW + 1)
            .set(array::from_fn(|lane| (below(lane) >> 32) as u32));
        temps
    }
}

impl Temporaries {
    #[inline(always)]
    fn get(&self, index: u16) -> &Vreg {
        &self.0[usize::from(index) % temp::COUNT]
    }
}

/// Where execution goes after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// To the next step.
    Next,
    /// To the PC that the step has set.
    Jump,
    /// The instruction is complete, and [`Machine::event`] needs the scheduler.
    Pause,
    /// The instruction did not complete, because of [`Machine::event`].
    Abort,
}

/// Why a wave's turn ends.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Its quantum is over, or its STATUS has changed.
    Yield,
    /// It waits for time to pass or for memory to change.
    Sleep,
    /// It executed `s_icache_inv`.
    InvalidateCode,
    /// It has sent an interrupt.
    Interrupt,
    /// It executed `s_trap` with this id.
    Trap(u8),
    /// The instruction with these words cannot be executed.
    Illegal([u32; 2]),
    /// Memory refused an access.
    AccessError(AccessError),
}

/// When code is compiled.
#[derive(Default)]
pub struct Tiering {
    /// The run of a new block at which it is, or zero for none.
    pub hot_at: u32,
    /// The steps that may yet be during this run of the core.
    pub allowance: usize,
}

/// A wave that is being executed.
pub struct Machine<'a> {
    pub wave: &'a mut Wave,
    pub vgprs: &'a [Vreg],
    pub temps: &'a Temporaries,
    pub lds: Lds<'a>,
    pub global: Global<'a>,
    pub context: &'a Context,
    pub layout: Layout,
    /// The wave's place in its workgroup.
    pub index: usize,
    /// The core has to look at each instruction.
    pub is_watched: bool,
    pub is_metered: bool,
    pub meter: &'a mut Meter,
    /// What HW_ID reads.
    pub hw_id: u32,
    pub avx2: Option<Avx2>,
    pub tiering: &'a mut Tiering,
    /// What is left of the turn, in instructions. Slow steps charge extra.
    pub quantum: i32,
    pub event: Event,
}

impl<'a> Machine<'a> {
    #[inline(always)]
    pub fn register(&self, index: u16) -> &'a Vreg {
        self.vgprs
            .get(usize::from(index))
            .unwrap_or_else(|| self.temps.get(index))
    }

    #[inline(always)]
    pub fn temporary(&self, index: u16) -> &'a Vreg {
        self.temps.get(index)
    }

    /// A run of registers that lowering has checked or allocated.
    #[inline(always)]
    pub fn registers(&self, first: u16, count: usize) -> &'a [Vreg] {
        match first.checked_sub(temp::FIRST) {
            None => &self.vgprs[usize::from(first)..][..count],
            Some(first) => &self.temps.0[usize::from(first)..][..count],
        }
    }

    #[inline(always)]
    pub fn scalar(&self, src: Src) -> u32 {
        self.wave.get(src.scalar) | src.constant
    }

    #[inline(always)]
    pub fn scalar_pair(&self, [low, high]: Value) -> u64 {
        u64::from(self.scalar(low)) | (u64::from(self.scalar(high)) << 32)
    }

    /// The value of `src` in every lane.
    #[inline(always)]
    pub fn vector(&self, src: Src) -> &'a Vreg {
        let register = self.register(src.vector);
        if src.is_scalar {
            out_of_line();
            if register.lane(0) != self.scalar(src) {
                register.fill(self.scalar(src));
            }
        }
        register
    }

    pub fn pause(&mut self, event: Event) -> Flow {
        self.event = event;
        Flow::Pause
    }

    pub fn abort(&mut self, event: Event) -> Flow {
        self.event = event;
        Flow::Abort
    }

    /// Goes on after a memory access, or aborts if it was refused.
    #[inline(always)]
    pub fn proceed(&mut self, outcome: Result<(), AccessError>) -> Flow {
        match outcome {
            Ok(()) => Flow::Next,
            Err(error) => self.abort(Event::AccessError(error)),
        }
    }
}

/// Makes the compiler lay the other path out straight.
#[cold]
#[inline]
fn out_of_line() {}
