// SPDX-License-Identifier: GPL-2.0

//! Profiles: what each instruction of each kernel has done, kept on request for chosen processes.

use super::inspector::Inspector;
use super::record::{Executed, Record};
use super::symbol;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use vgpu_check::Guest;
use vgpu_isa::{Class, LANES};
use vgpu_report::profile::{Counts, Instruction, Kernel, Metric, Resources};
use vgpu_shader::Program;

/// A profile that is not renewed for so long counts no more, since its owner may have died.
const LEASE: Duration = Duration::from_secs(30);
const MAX_PROFILES: usize = 16;
/// The kernels and instructions that one profile has room for.
const MAX_ENTRIES: usize = 1 << 20;

/// A process may load another kernel at the same address, so this has the start of its code too.
type Key = (u16, u64, [u8; 256]);

struct Entry {
    kernel: Kernel,
    /// Where its code object is loaded, or else where it starts.
    base: u64,
    by_pc: BTreeMap<u64, Instruction>,
}

/// Which processes a profile is of.
pub enum Scope {
    Only(Vec<u16>),
    Except(Vec<u16>),
}

struct Profile {
    scope: Scope,
    /// `None` once it has been stopped.
    until: Option<Instant>,
    is_complete: bool,
    kernels: BTreeMap<Key, Entry>,
    entries: usize,
}

impl Profile {
    fn wants(&mut self, pasid: u16) -> bool {
        let is_chosen = match &self.scope {
            Scope::Only(pasids) => pasids.contains(&pasid),
            Scope::Except(pasids) => !pasids.contains(&pasid),
        };
        let Some(until) = self.until.filter(|_| is_chosen) else {
            return false;
        };
        let can_count = Instant::now() < until && self.entries < MAX_ENTRIES;
        self.is_complete &= can_count;
        can_count
    }

    fn entry(&mut self, guest: Inspector<'_>, pasid: u16, program: &Program) -> &mut Entry {
        let mut start = [0; 256];
        guest.read(program.entry, &mut start);
        let entry = self.kernels.entry((pasid, program.entry, start));
        let entry = entry.or_insert_with(|| {
            self.entries += 1;
            let place = guest.place(program.entry, &[program.entry]);
            let header = place.stack[0].header.clone();
            Entry {
                kernel: Kernel {
                    pasid,
                    symbol: place.symbol,
                    header,
                    ..Kernel::default()
                },
                base: symbol::base_of(guest.memory, guest.vm, program.entry)
                    .unwrap_or(program.entry),
                by_pc: BTreeMap::new(),
            }
        });
        let [vgprs, agprs, sgprs] = program.registers();
        entry.kernel.resources.grow_to(Resources {
            vgprs,
            agprs,
            sgprs,
            lds_bytes: program.lds_bytes() as u32,
            scratch_bytes: 0,
        });
        entry
    }
}

fn counts_of(it: &Executed) -> Counts {
    let (mut counts, tally, traffic) = (Counts::default(), it.tally, it.tally.traffic);
    let class = match it.inst.class {
        Class::Valu => Metric::Valu,
        Class::Mfma => Metric::Mfma,
        Class::Salu => Metric::Salu,
        Class::Smem => Metric::Smem,
        Class::Vmem | Class::Flat => Metric::Vmem,
        Class::Lds => Metric::Lds,
        Class::Branch => Metric::Branch,
        Class::Message | Class::Internal | Class::Gws => Metric::Other,
    };
    let direction = if it.writes() {
        Metric::StoredBytes
    } else {
        Metric::LoadedBytes
    };
    for (metric, count) in [
        (Metric::Instructions, tally.executions),
        (class, tally.executions),
        (
            Metric::ActiveLanes,
            u64::from(Metric::VECTOR.contains(&class)) * tally.lanes,
        ),
        (direction, traffic.global_bytes),
        (Metric::HostBytes, traffic.remote_bytes),
        (Metric::Lines, traffic.lines),
        (Metric::LeastLines, traffic.least_lines),
        (Metric::ScratchBytes, traffic.scratch_bytes),
        (Metric::LdsBytes, traffic.lds_bytes),
        (Metric::LdsCycles, traffic.lds_cycles),
        (Metric::BankConflicts, traffic.lds_conflicts),
    ] {
        counts[metric] = count;
    }
    counts
}

/// The profiles by their numbers. They survive resets.
#[derive(Default)]
pub struct Profiler {
    profiles: BTreeMap<u64, Profile>,
    last: u64,
}

impl Profiler {
    /// Returns the profile's number.
    pub fn start(&mut self, scope: Scope) -> Result<u64, String> {
        let now = Instant::now();
        if self.profiles.len() == MAX_PROFILES {
            (self.profiles).retain(|_, profile| profile.until.is_some_and(|until| now < until));
        }
        if self.profiles.len() == MAX_PROFILES {
            return Err(format!("{MAX_PROFILES} profiles are running already"));
        }
        let profile = Profile {
            scope,
            until: Some(now + LEASE),
            is_complete: true,
            kernels: BTreeMap::new(),
            entries: 0,
        };
        self.last += 1;
        self.profiles.insert(self.last, profile);
        Ok(self.last)
    }

    pub fn renew(&mut self, number: u64) -> Option<()> {
        *self.profiles.get_mut(&number)?.until.as_mut()? = Instant::now() + LEASE;
        Some(())
    }

    /// Returns whether the profile has all that its processes did meanwhile.
    pub fn stop(&mut self, number: u64) -> Option<bool> {
        let profile = self.profiles.get_mut(&number)?;
        profile.until = None;
        Some(profile.is_complete)
    }

    /// Takes one kernel of a profile that has stopped. When there is none, the profile is gone.
    pub fn read(&mut self, number: u64) -> Option<Option<Kernel>> {
        let profile = self
            .profiles
            .get_mut(&number)
            .filter(|it| it.until.is_none())?;
        let Some((_, entry)) = profile.kernels.pop_first() else {
            self.profiles.remove(&number);
            return Some(None);
        };
        let instructions = entry.by_pc.into_values().collect();
        Some(Some(Kernel {
            instructions,
            ..entry.kernel
        }))
    }

    fn of(&mut self, pasid: u16) -> impl Iterator<Item = &mut Profile> {
        (self.profiles.values_mut())
            .filter_map(move |profile| profile.wants(pasid).then_some(profile))
    }

    pub fn wants(&mut self, pasid: u16) -> bool {
        self.of(pasid).count() != 0
    }

    pub fn count_dispatch(
        &mut self,
        guest: Inspector<'_>,
        pasid: u16,
        program: &Program,
        scratch_bytes: u32,
    ) {
        for profile in self.of(pasid) {
            let kernel = &mut profile.entry(guest, pasid, program).kernel;
            kernel.calls += 1;
            kernel.resources.grow_to(Resources {
                scratch_bytes,
                ..Resources::default()
            });
        }
    }

    pub fn count(&mut self, guest: Inspector<'_>, program: &Program, record: &Record) {
        for profile in self.of(record.pasid) {
            let entry = profile.entry(guest, record.pasid, program);
            let waves = record
                .launches
                .iter()
                .map(|items| u64::from(items.div_ceil(LANES as u32)));
            entry.kernel.waves += waves.sum::<u64>();
            let known = entry.by_pc.len();
            for it in &record.executed {
                let instruction = entry.by_pc.entry(it.pc).or_insert_with(|| Instruction {
                    address: it.pc.wrapping_sub(entry.base),
                    word: it.word,
                    mnemonic: it.inst.op.mnemonic().into(),
                    counts: Counts::default(),
                });
                instruction.counts += &counts_of(it);
            }
            profile.entries += entry.by_pc.len() - known;
        }
    }
}
