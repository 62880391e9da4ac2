// SPDX-License-Identifier: GPL-2.0

//! The workgroups of a dispatch, and which of them have yet to launch.

use std::array;
use vgpu_shader::Placement;

/// As many as a control stack of one page holds, for each packet in flight.
pub const MAX_RETURNED: usize = 8;

/// Workgroups of one size that follow each other along the first axis.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub first: [u32; 3],
    pub count: u32,
}

impl Span {
    /// Takes up to `most` workgroups off the front. They lie `stride` apart.
    pub fn take(&mut self, most: u32, stride: u32) -> Self {
        let (first, count) = (self.first, self.count.min(most));
        self.first[0] = first[0].wrapping_add(count.wrapping_mul(stride));
        self.count -= count;
        Self { first, count }
    }
}

#[derive(Clone, Copy)]
pub struct Grid {
    /// The work-items of a workgroup, and of the last one along each axis.
    pub full: [u32; 3],
    pub last: [u32; 3],
    /// The ids of the workgroups are in `start..end`.
    pub start: [u32; 3],
    pub end: [u32; 3],
    pub next: [u32; 3],
    /// One in so many is this XCC's.
    pub stride: u32,
    /// Full workgroups before `next` that were reserved and not launched. They go first.
    pub returned: [Span; MAX_RETURNED],
    /// How many empty ones of those are kept for workers.
    pub kept: usize,
}

impl Grid {
    /// Covers `items` work-items with workgroups of `group`.
    pub fn of_items(items: [u32; 3], group: [u32; 3]) -> Self {
        let side = |axis: usize| group[axis].max(1);
        Self {
            full: group,
            last: array::from_fn(|axis| items[axis].wrapping_sub(1) % side(axis) + 1),
            start: [0; 3],
            end: array::from_fn(|axis| items[axis].div_ceil(side(axis))),
            next: [0; 3],
            stride: 1,
            returned: Default::default(),
            kept: 0,
        }
    }

    /// Deals the workgroups to `xccs` in turn, and keeps those of number `share`.
    pub fn keep_share(&mut self, share: u32, xccs: u32) {
        self.advance(share);
        self.stride = xccs;
    }

    /// Of all XCCs.
    pub fn workgroups(&self) -> u64 {
        let sides = (0..3).map(|axis| self.end[axis].saturating_sub(self.start[axis]));
        sides.map(u64::from).fold(1, u64::saturating_mul)
    }

    /// The next workgroup to launch.
    pub fn peek(&self) -> Option<Placement> {
        let side = |axis: usize| match self.end[axis] - self.next[axis] {
            1 => self.last[axis].clamp(1, self.full[axis].max(1)),
            _ => self.full[axis],
        };
        let is_inside = |axis: usize| self.next[axis] < self.end[axis];
        let (id, size) = match self.earliest_returned() {
            Some(index) => (self.returned[index].first, self.full),
            None if (0..3).all(is_inside) => (self.next, array::from_fn(side)),
            None => return None,
        };
        Some(Placement {
            id,
            size,
            ..Placement::default()
        })
    }

    /// Takes the next workgroup, if it has this size.
    pub fn take(&mut self, size: [u32; 3]) -> Option<[u32; 3]> {
        let id = self.peek().filter(|next| next.size == size)?.id;
        match self.earliest_returned() {
            Some(index) => _ = self.returned[index].take(1, self.stride),
            None => self.advance(1),
        }
        Some(id)
    }

    /// Keeps room for one [`Self::give_back`], if there is any.
    pub fn keep_room(&mut self) -> bool {
        let has_room = self.returned.iter().filter(|span| span.count == 0).count() > self.kept;
        self.kept += usize::from(has_room);
        has_room
    }

    /// Takes the next workgroups, if they have this size: up to `wanted`, and at least one.
    pub fn reserve(&mut self, size: [u32; 3], wanted: u32) -> Option<Span> {
        let first = self.peek().filter(|next| next.size == size)?.id;
        if let Some(index) = self.earliest_returned() {
            return Some(self.returned[index].take(wanted.max(1), self.stride));
        }
        // The last of a row may be partial.
        let alike = (self.end[0] - first[0] - 1).div_ceil(self.stride);
        let count = if size == self.full { alike } else { 0 }.min(wanted).max(1);
        self.advance(count);
        Some(Span { first, count })
    }

    /// Takes back what is left of a reservation.
    pub fn give_back(&mut self, span: Span) {
        let free = self.returned.iter_mut().find(|span| span.count == 0);
        *free.expect("no room was kept") = span;
        self.kept -= 1;
    }

    fn earliest_returned(&self) -> Option<usize> {
        let waiting = self.returned.iter().enumerate();
        let waiting = waiting.filter(|(_, span)| span.count > 0);
        let (index, _) = waiting.min_by_key(|(_, span)| [2, 1, 0].map(|axis| span.first[axis]))?;
        Some(index)
    }

    /// Moves `next` on by `count` strides.
    fn advance(&mut self, count: u32) {
        let mut carry = u64::from(count) * u64::from(self.stride);
        for axis in 0..2 {
            let side = u64::from(self.end[axis].saturating_sub(self.start[axis])).max(1);
            let place = u64::from(self.next[axis].wrapping_sub(self.start[axis])) + carry;
            if place < side {
                return self.next[axis] += carry as u32;
            }
            (self.next[axis], carry) = (self.start[axis] + (place % side) as u32, place / side);
        }
        self.next[2] = self.next[2].saturating_add(carry as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The IDs and sizes of the workgroups that are launched, as workers reserve and give back.
    fn launch_all(mut grid: Grid, random: &mut fastrand::Rng) -> Vec<([u32; 3], [u32; 3])> {
        let mut workers = [(Span::default(), [0; 3], false); 16];
        let mut launched = Vec::new();
        while grid.peek().is_some() || workers.iter().any(|(span, ..)| span.count > 0) {
            let (span, size, has_room) = &mut workers[random.usize(..workers.len())];
            match grid.peek() {
                _ if *has_room && random.u8(..4) == 0 => {
                    *has_room = false;
                    grid.give_back(span.take(u32::MAX, grid.stride));
                }
                Some(next) if span.count == 0 && random.bool() => {
                    launched.push((grid.take(next.size).unwrap(), next.size));
                }
                Some(next) if span.count == 0 => {
                    assert!(grid.reserve([9; 3], 1).is_none());
                    *has_room = *has_room || grid.keep_room();
                    let wanted = if *has_room { random.u32(..20) } else { 1 };
                    (*span, *size) = (grid.reserve(next.size, wanted).unwrap(), next.size);
                }
                _ => {}
            }
            if span.count > 0 {
                launched.push((span.take(1, grid.stride).first, *size));
            }
        }
        launched
    }

    #[test]
    fn each_workgroup_launches_once_and_in_its_xcc() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let width = 1 + (random.u32(..300) >> random.u8(..8));
            let items = [width, random.u32(1..8), random.u32(1..4)];
            let (whole, xccs) = (Grid::of_items(items, [4, 2, 2]), random.u32(1..4));
            let mut numbers = Vec::new();
            for share in 0..xccs {
                let mut grid = whole;
                grid.keep_share(share, xccs);
                for (id, size) in launch_all(grid, &mut random) {
                    let left = |axis: usize| items[axis] - id[axis] * grid.full[axis];
                    assert_eq!(size, array::from_fn(|axis| left(axis).min(grid.full[axis])));
                    let number = id[0] + grid.end[0] * (id[1] + grid.end[1] * id[2]);
                    assert_eq!(number % xccs, share);
                    numbers.push(u64::from(number));
                }
            }
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..whole.workgroups()));
        }
    }
}
