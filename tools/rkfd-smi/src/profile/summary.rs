// SPDX-License-Identifier: GPL-2.0

//! Sums the counts by kernel and by line, and judges them. This is also the JSON.
//!
//! Nothing in it depends on time or on the order of things, so two runs give the same.

use serde::ser::{Serialize, SerializeMap, Serializer};
use std::collections::BTreeMap;
use vgpu_report::profile::{self, Counts, Metric, Resources};
use vgpu_report::{Line, Sources};

const LANES: u64 = 64;

/// Counts, which JSON has by their names.
#[derive(Default)]
pub struct Totals(pub Counts);

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for &(metric, name, _) in Metric::ALL {
            map.serialize_entry(name, &self.0[metric])?;
        }
        map.end()
    }
}

impl Totals {
    /// The lanes that its vector instructions could have used.
    pub fn lanes(&self) -> u64 {
        LANES
            * Metric::VECTOR
                .iter()
                .map(|&class| self.0[class])
                .sum::<u64>()
    }

    pub fn global_bytes(&self) -> u64 {
        self.0[Metric::LoadedBytes] + self.0[Metric::StoredBytes]
    }
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Waste {
    Divergence,
    Uncoalesced,
    BankConflicts,
    Spills,
    HostMemory,
}

impl Waste {
    /// Each, and the percentage above which it is worth a word.
    const LIMITS: [(Self, u64); 5] = [
        (Self::Divergence, 25),
        (Self::Uncoalesced, 50),
        (Self::BankConflicts, 25),
        (Self::Spills, 0),
        (Self::HostMemory, 5),
    ];

    /// How much of it there is, and out of how much.
    pub fn measure(self, totals: &Totals) -> (u64, u64) {
        let count = |metric| totals.0[metric];
        match self {
            Self::Divergence => (totals.lanes() - count(Metric::ActiveLanes), totals.lanes()),
            Self::Uncoalesced => (
                count(Metric::Lines) - count(Metric::LeastLines),
                count(Metric::Lines),
            ),
            Self::BankConflicts => (count(Metric::BankConflicts), count(Metric::LdsCycles)),
            Self::Spills => (
                count(Metric::ScratchBytes),
                count(Metric::ScratchBytes) + totals.global_bytes(),
            ),
            Self::HostMemory => (count(Metric::HostBytes), totals.global_bytes()),
        }
    }
}

#[derive(serde::Serialize)]
pub struct Finding {
    pub kind: Waste,
    /// Where most of it is.
    pub place: String,
}

/// A line of the program's own source, or else one instruction.
#[derive(serde::Serialize)]
pub struct Place {
    pub place: String,
    #[serde(skip)]
    pub line: Option<Line>,
    pub counts: Totals,
}

#[derive(Default, serde::Serialize)]
pub struct Kernel {
    pub name: String,
    pub calls: u64,
    pub waves: u64,
    pub resources: Resources,
    pub counts: Totals,
    pub findings: Vec<Finding>,
    /// Those with the most instructions first, as are the kernels.
    pub places: Vec<Place>,
}

#[derive(serde::Serialize)]
pub struct Summary {
    pub kernels: Vec<Kernel>,
}

fn hottest_first(totals: &Totals) -> std::cmp::Reverse<u64> {
    std::cmp::Reverse(totals.0[Metric::Instructions])
}

impl Kernel {
    /// Takes the kernels of all processes and GPUs that have this `name`.
    fn new(name: String, parts: &[&profile::Kernel], sources: &mut Sources) -> Self {
        let (mut kernel, mut places) = (
            Self {
                name,
                ..Self::default()
            },
            BTreeMap::new(),
        );
        for part in parts {
            kernel.calls += part.calls;
            kernel.waves += part.waves;
            kernel.resources.grow_to(part.resources);
            for instruction in &part.instructions {
                let at = part.place(Some(instruction));
                let line = sources.trace(&at).into_iter().next();
                let name = line
                    .as_ref()
                    .map_or_else(|| at.stack[0].to_string(), Line::to_string);
                let place = places.entry(name.clone()).or_insert(Place {
                    place: name,
                    line,
                    counts: Totals::default(),
                });
                place.counts.0 += &instruction.counts;
                kernel.counts.0 += &instruction.counts;
            }
        }
        kernel.places = places.into_values().collect();
        kernel
            .places
            .sort_by_key(|place| hottest_first(&place.counts));
        // Only the runtime's own kernels for copies have no name.
        let is_judged = parts.iter().any(|part| part.symbol.is_some());
        kernel.findings = (Waste::LIMITS.into_iter())
            .filter(|_| is_judged)
            .filter_map(|(kind, limit)| kernel.find(kind, limit))
            .collect();
        kernel
    }

    fn find(&self, kind: Waste, limit: u64) -> Option<Finding> {
        let (wasted, all) = kind.measure(&self.counts);
        let worst = self
            .places
            .iter()
            .rev()
            .max_by_key(|place| kind.measure(&place.counts).0)?;
        let place = worst.place.clone();
        (u128::from(wasted) * 100 > u128::from(all) * u128::from(limit))
            .then_some(Finding { kind, place })
    }
}

impl Summary {
    pub fn new(parts: &[profile::Kernel], sources: &mut Sources) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for part in parts {
            by_name
                .entry(part.place(None).kernel())
                .or_default()
                .push(part);
        }
        let mut kernels = Vec::from_iter(
            by_name
                .into_iter()
                .map(|(name, parts)| Kernel::new(name, &parts, sources)),
        );
        kernels.sort_by_key(|kernel| hottest_first(&kernel.counts));
        Self { kernels }
    }
}
