// SPDX-License-Identifier: GPL-2.0

//! What a request to invalidate a TLB covers. The model drops nothing more.

use crate::bits::Bits;
use std::ops::RangeInclusive;

const PAGE_BITS: u32 = 36;
const LIGHT_WEIGHT: u32 = 1;

pub struct Invalidation {
    pub vmids: u16,
    /// Whether it covers the entries of small pages, and the directory entries that are large ones.
    pub small: bool,
    pub large: bool,
    /// Numbers of small pages.
    pub pages: RangeInclusive<u64>,
    /// Whether its acknowledgement waits for the accesses that have been translated already.
    pub drains: bool,
}

impl Invalidation {
    pub fn of_all(vmids: u16, flush_type: u32) -> Self {
        Self {
            vmids,
            small: true,
            large: true,
            pages: 0..=(1 << PAGE_BITS) - 1,
            drains: flush_type != LIGHT_WEIGHT,
        }
    }

    /// Takes an engine's VM_INVALIDATE_ENGn_REQ, and its pair of ADDR_RANGE registers.
    pub fn requested(request: u32, range: u64) -> Self {
        let (l2_ptes, l2_pde0, l1_ptes) = (request.bit(18), request.bit(19), request.bit(22));
        // As in PCIe's address translation: with the S bit, the lowest zero marks the size.
        let page = range.bits(PAGE_BITS, 1);
        let order = u32::from(range.bit(0)) * (page.trailing_ones() + 1).min(PAGE_BITS);
        let within = (1 << order) - 1;
        Self {
            small: l1_ptes && l2_ptes,
            large: l1_ptes && l2_pde0,
            pages: page & !within..=page | within,
            ..Self::of_all(request as u16, request.bits(17, 16))
        }
    }

    pub fn is_total(&self) -> bool {
        self.small && self.large && self.pages == Self::of_all(0, 0).pages
    }

    /// Whether it covers any of `count` pages from `first` on.
    pub fn overlaps(&self, first: u64, count: u64) -> bool {
        first <= *self.pages.end() && *self.pages.start() < first + count
    }
}
