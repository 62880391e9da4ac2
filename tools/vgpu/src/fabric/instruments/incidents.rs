// SPDX-License-Identifier: GPL-2.0

//! The last faults, traps and illegal instructions of waves. No driver hears where they were.

use super::inspector::Inspector;
use std::collections::VecDeque;
use vgpu_check::Guest;
use vgpu_report::{Finding, Rule, Side};
use vgpu_shader::{Access, Exception, Incident, Stop};

const CAPACITY: usize = 16;

/// An incident, with the workgroup that has had it.
pub struct Scene<'a> {
    pub inspector: Inspector<'a>,
    pub pasid: u16,
    /// Where its kernel starts.
    pub entry: u64,
    pub workgroup: [u32; 3],
    pub incident: Incident,
    pub stop: &'a Stop,
}

impl Scene<'_> {
    fn describe(&self) -> Option<(Rule, String)> {
        Some(match self.stop {
            _ if self.incident.is_abort => (
                Rule::Trap,
                "the kernel has aborted, as after a failed assertion".into(),
            ),
            Stop::Fault {
                address, access, ..
            } => {
                let access = match access {
                    Access::Read => "read",
                    Access::Write => "write",
                    Access::Execute => "execute",
                };
                (
                    Rule::Fault,
                    format!("the kernel may not {access} address {address:#x}"),
                )
            }
            Stop::Exception {
                cause: cause @ Exception::MemoryViolation { .. },
                ..
            } => (Rule::Fault, cause.to_string()),
            Stop::Exception { cause, .. } => (Rule::IllegalInstruction, cause.to_string()),
            _ => return None,
        })
    }
}

/// Each under its process and its address.
#[derive(Default)]
pub struct Incidents(VecDeque<((u16, u64), Finding)>);

impl Incidents {
    pub fn add(&mut self, scene: &Scene<'_>) {
        let Incident { pc, wave, lane, .. } = scene.incident;
        if let Some((_, known)) = self.0.iter_mut().find(|(key, _)| *key == (scene.pasid, pc)) {
            known.count += 1;
        } else if let Some((rule, message)) = scene.describe() {
            let sides = vec![Side {
                action: "first".into(),
                place: Some(scene.inspector.place(scene.entry, &[pc])),
                workgroup: Some(scene.workgroup),
                wave: Some(wave),
                lane: Some(lane),
            }];
            self.0.drain(..(self.0.len() + 1).saturating_sub(CAPACITY));
            let finding = Finding {
                rule,
                message,
                sides,
                calls: Vec::new(),
                count: 1,
            };
            self.0.push_back(((scene.pasid, pc), finding));
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().map(|(_, finding)| finding)
    }
}
