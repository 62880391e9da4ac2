// SPDX-License-Identifier: GPL-2.0

//! Gives the places in a kernel numbers that are small enough to keep with each word of memory.

use crate::findings::Spot;
use crate::Guest;
use rustc_hash::FxHashMap;
use std::iter;
use vgpu_report::Place;

/// An instruction, as reached through one series of calls. The default is none.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Site(pub u32);

const MOST_SITES: usize = 1 << 18;

pub struct Kernel {
    /// Unique among all processes.
    number: u32,
    entry: u64,
    /// For each site from 1 on, the call that it is under and its address.
    sites: Vec<(Site, u64)>,
    numbers: FxHashMap<(Site, u64), Site>,
}

impl Kernel {
    pub fn new(number: u32, entry: u64) -> Self {
        Self {
            number,
            entry,
            sites: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }

    pub fn site(&mut self, call: Site, pc: u64) -> Site {
        if self.sites.len() == MOST_SITES {
            return self.numbers.get(&(call, pc)).copied().unwrap_or_default();
        }
        *self.numbers.entry((call, pc)).or_insert_with(|| {
            self.sites.push((call, pc));
            Site(self.sites.len() as u32)
        })
    }

    /// The call that `site` is under, and its address.
    pub fn parts(&self, site: Site) -> Option<(Site, u64)> {
        self.sites.get((site.0 as usize).checked_sub(1)?).copied()
    }

    pub fn spot(&self, site: Site) -> Spot {
        (self.number, site)
    }

    pub fn place(&self, guest: &dyn Guest, site: Site) -> Place {
        const MOST_FRAMES: usize = 32;
        let frames = iter::successors(self.parts(site), |(call, _)| self.parts(*call));
        let stack: Vec<_> = frames.take(MOST_FRAMES).map(|(_, pc)| pc).collect();
        guest.place(self.entry, &stack)
    }
}
