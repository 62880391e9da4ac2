// SPDX-License-Identifier: GPL-2.0

//! Injected faults: their names, their options, and which of them are set.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

/// A way for the device to misbehave. `Documentation/faults.rst` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    NoMsi,
    DropMsi,
    DropIrq,
    StallIh,
    OverflowIh,
    GarbageIh,
    GarbageWptr,
    GarbageRegisters,
    Storm,
    SpuriousIntx,
    IgnorePreempt,
    FailQueueReset,
    FreezeCp,
    LazyHdp,
    Unplug,
}

const CHANCE: &[&str] = &["after", "count", "percent", "seed"];

/// Each kind, in the order of its definition, with its name and its options.
const KINDS: [(Kind, &str, &[&str]); 15] = [
    (Kind::NoMsi, "no-msi", &[]),
    (Kind::DropMsi, "drop-msi", CHANCE),
    (Kind::DropIrq, "drop-irq", CHANCE),
    (Kind::StallIh, "stall-ih", &[]),
    (Kind::OverflowIh, "overflow-ih", CHANCE),
    (Kind::GarbageIh, "garbage-ih", &["count", "seed", "pasid"]),
    (Kind::GarbageWptr, "garbage-wptr", CHANCE),
    (Kind::GarbageRegisters, "garbage-registers", CHANCE),
    (Kind::Storm, "storm", &["pasid", "rate", "count"]),
    (Kind::SpuriousIntx, "spurious-intx", &["rate", "count"]),
    (Kind::IgnorePreempt, "ignore-preempt", &["pasid"]),
    (Kind::FailQueueReset, "fail-queue-reset", &[]),
    (Kind::FreezeCp, "freeze-cp", &[]),
    (Kind::LazyHdp, "lazy-hdp", &[]),
    (Kind::Unplug, "unplug", &[]),
];

impl Kind {
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = KINDS.iter().find(|(_, known, _)| *known == name);
        found.map(|&(kind, ..)| kind).ok_or_else(|| {
            let names = KINDS.map(|(_, name, _)| name).join(", ");
            format!("unknown fault {name:?}; the faults are {names}")
        })
    }
}

/// A number in decimal, or in hexadecimal after `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// A fault with its options, written `NAME[:KEY=VALUE,...]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub(crate) kind: Kind,
    options: BTreeMap<&'static str, u64>,
}

impl Spec {
    fn option(&self, key: &str) -> Option<u64> {
        self.options.get(key).copied()
    }
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once(':').unwrap_or((text, ""));
        let kind: Kind = name.parse()?;
        let keys = KINDS[kind as usize].2;
        let mut options = BTreeMap::new();
        for option in list.split_terminator(',') {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            let Some(&key) = keys.iter().find(|&&known| known == key) else {
                let keys = if keys.is_empty() {
                    "none".into()
                } else {
                    keys.join(", ")
                };
                return Err(format!("{name} has no option {key:?}; it takes {keys}"));
            };
            let (min, max) = match key {
                "percent" => (0, 100),
                "pasid" => (0, u16::MAX.into()),
                "rate" => (1, 10_000_000),
                "count" => (1, u64::MAX),
                _ => (0, u64::MAX),
            };
            let value = parse_number(value).filter(|value| (min..=max).contains(value));
            let value = value.ok_or_else(|| format!("{key} needs a number from {min} to {max}"))?;
            options.insert(key, value);
        }
        Ok(Self { kind, options })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.name())?;
        for (index, (key, value)) in self.options.iter().enumerate() {
            write!(f, "{}{key}={value}", if index == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}

/// A fault that is set.
pub(crate) struct Active {
    spec: Spec,
    pub random: fastrand::Rng,
    /// The chances to strike that are still to be let pass.
    spared: u64,
    /// How many more times it strikes.
    left: u64,
    /// When a periodic fault last struck.
    last: Instant,
}

impl Active {
    fn new(spec: Spec) -> Self {
        let default_count = match spec.kind {
            Kind::OverflowIh if spec.option("percent").is_none() => 1,
            Kind::GarbageIh => 64,
            _ => u64::MAX,
        };
        Self {
            random: fastrand::Rng::with_seed(spec.option("seed").unwrap_or(0)),
            spared: spec.option("after").unwrap_or(0),
            left: spec.option("count").unwrap_or(default_count),
            last: Instant::now(),
            spec,
        }
    }

    pub fn pasid(&self) -> Option<u16> {
        self.spec.option("pasid").map(|pasid| pasid as u16)
    }

    /// How often a periodic fault is due to strike now, up to `limit`.
    pub fn due(&mut self, now: Instant, limit: u64) -> u64 {
        let rate = match self.spec.kind {
            Kind::Storm => self.spec.option("rate").unwrap_or(100_000),
            Kind::SpuriousIntx => self.spec.option("rate").unwrap_or(1000),
            _ => return self.take(limit),
        };
        let period = Duration::from_nanos(1_000_000_000 / rate);
        let due = (now.duration_since(self.last).as_nanos() / period.as_nanos()) as u64;
        self.last = if due > limit {
            now
        } else {
            self.last + period * due as u32
        };
        self.take(due.min(limit))
    }

    fn take(&mut self, strikes: u64) -> u64 {
        let strikes = strikes.min(self.left);
        self.left -= strikes;
        strikes
    }
}

#[derive(Default)]
pub(crate) struct Faults(BTreeMap<Kind, Active>);

impl Faults {
    pub fn set(&mut self, spec: Spec) {
        self.0.insert(spec.kind, Active::new(spec));
    }

    pub fn clear(&mut self, which: impl Fn(Kind) -> bool) {
        self.0.retain(|&kind, _| !which(kind));
    }

    /// The faults that can still strike.
    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        let live = self.0.values().filter(|fault| fault.left > 0);
        live.map(|fault| &fault.spec)
    }

    pub fn get(&mut self, kind: Kind) -> Option<&mut Active> {
        self.0.get_mut(&kind).filter(|fault| fault.left > 0)
    }

    pub fn is_set(&self, kind: Kind) -> bool {
        self.0.get(&kind).is_some_and(|fault| fault.left > 0)
    }

    /// Gives `kind` a chance to strike.
    pub fn strikes(&mut self, kind: Kind) -> bool {
        self.strike(kind).is_some()
    }

    /// As [`Self::strikes`], with the fault's source of chance for the details.
    pub fn strike(&mut self, kind: Kind) -> Option<&mut fastrand::Rng> {
        let fault = self.get(kind)?;
        if fault.spared > 0 {
            fault.spared -= 1;
            return None;
        }
        let percent = fault.spec.option("percent").unwrap_or(100);
        (fault.random.u64(..100) < percent && fault.take(1) == 1).then_some(&mut fault.random)
    }
}
