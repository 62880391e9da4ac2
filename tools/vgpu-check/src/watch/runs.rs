// SPDX-License-Identifier: GPL-2.0

//! Lanes mostly use neighbouring addresses or the same one, so they are checked in runs.

use crate::shadow::PAGE_SIZE;
use vgpu_shader::{lanes_in, DataAccess};

/// Bytes within one page.
#[derive(Clone, Copy, PartialEq)]
pub struct Run {
    pub address: u64,
    pub length: usize,
}

impl Run {
    /// The first lane of `access` that uses `address`.
    #[cold]
    pub fn lane_at(access: &DataAccess, address: u64) -> usize {
        let uses = |&lane: &usize| {
            address.wrapping_sub(access.addresses[lane]) < access.transfer.bytes() as u64
        };
        lanes_in(access.lanes).find(uses).unwrap_or(0)
    }
}

/// Makes `runs` cover all the bytes that some `lanes` of `access` use.
pub fn gather(access: &DataAccess, lanes: u64, runs: &mut Vec<Run>) {
    runs.clear();
    let mut add = |mut address: u64, mut length: usize| {
        while length > 0 {
            let run = Run {
                address,
                length: length.min((PAGE_SIZE - address % PAGE_SIZE) as usize),
            };
            if runs.last() != Some(&run) {
                runs.push(run);
            }
            (address, length) = (address.wrapping_add(run.length as u64), length - run.length);
        }
    };
    let (size, mut start, mut length) = (access.transfer.bytes(), 0u64, 0);
    for lane in lanes_in(lanes) {
        let offset = access.addresses[lane].wrapping_sub(start);
        if offset <= length as u64 {
            length = length.max(offset as usize + size);
        } else {
            add(start, length);
            (start, length) = (access.addresses[lane], size);
        }
    }
    add(start, length);
}
