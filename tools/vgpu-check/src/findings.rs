// SPDX-License-Identifier: GPL-2.0

//! Keeps each finding once, with a count.

use crate::sites::Site;
use rustc_hash::FxHashMap;
use vgpu_report::{Finding, Findings, HostCall, Rule, Side};

const MOST_FINDINGS: usize = 10_000;

/// A site of the kernel with some number. The copy engine has the default.
pub type Spot = (u32, Site);

/// What is said about the first occurrence.
#[derive(Default)]
pub struct Story {
    pub message: String,
    pub sides: Vec<Side>,
    pub calls: Vec<HostCall>,
}

#[derive(Default)]
pub struct Reporter {
    pub findings: Findings,
    indices: FxHashMap<(Rule, [Spot; 2]), usize>,
}

impl Reporter {
    #[cold]
    pub fn report(&mut self, rule: Rule, spots: [Spot; 2], story: impl FnOnce() -> Story) {
        let list = &mut self.findings.list;
        if let Some(&index) = self.indices.get(&(rule, spots)) {
            list[index].count += 1;
        } else if list.len() == MOST_FINDINGS {
            self.findings.lost += 1;
        } else {
            let Story {
                message,
                sides,
                calls,
            } = story();
            self.indices.insert((rule, spots), list.len());
            list.push(Finding {
                rule,
                message,
                sides,
                calls,
                count: 1,
            });
        }
    }
}
