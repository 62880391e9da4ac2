// SPDX-License-Identifier: GPL-2.0

//! When to trust interrupts: which kind to use, when they count as lost, and when as a storm.

/// How the driver learns that the ring has entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Msi,
    Intx,
    Polling,
}

impl Mode {
    /// Its name in the log.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Msi => "MSI",
            Self::Intx => "INTx",
            Self::Polling => "polling",
        }
    }
}

/// Why a [`Mode`] is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Default,
    Parameter,
    MsiUnavailable,
    MsiSilent,
    IntxUnavailable,
    IntxSilent,
}

/// The `msi` module parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MsiPolicy {
    Prefer,
    Never,
    Require,
}

impl MsiPolicy {
    pub(crate) fn from_parameter(value: i32) -> Option<Self> {
        match value {
            -1 => Some(Self::Prefer),
            0 => Some(Self::Never),
            1 => Some(Self::Require),
            _ => None,
        }
    }

    /// The mode to try first.
    pub(crate) fn first(self) -> (Mode, Reason) {
        match self {
            Self::Never => (Mode::Intx, Reason::Parameter),
            Self::Prefer | Self::Require => (Mode::Msi, Reason::Default),
        }
    }

    /// The mode to try when `mode` has failed.
    pub(crate) fn after(self, mode: Mode) -> Mode {
        match (self, mode) {
            (Self::Prefer, Mode::Msi) => Mode::Intx,
            _ => Mode::Polling,
        }
    }
}

/// The time between ticks of the watchdog while all is well.
pub(crate) const SLOW_TICK_MS: u32 = 24;

/// The most time between ticks, which a long wait with nothing to see comes to.
const IDLE_TICK_MS: u32 = 1000;

/// The time until the next tick, after `delay_ms` in which no wait began and no entry came.
///
/// A lost interrupt thus costs a wait about a quarter of its length, and an idle process little.
pub(crate) fn back_off(delay_ms: u32) -> u32 {
    (delay_ms + delay_ms / 4).min(IDLE_TICK_MS)
}

/// The time between ticks while they stand in for interrupts.
pub(crate) const FAST_TICK_MS: u32 = 4;

/// How many fast ticks an interrupt may be late by before it counts as lost.
///
/// This is counted in ticks rather than read from a clock, so that a stretch in which the whole
/// machine stood still, as a virtual one does on a busy host, counts for nothing.
pub(crate) const GIVE_UP_TICKS: u32 = 128;

/// How many ticks the ring may stay empty before the signal pages are looked at directly.
const SWEEP_TICKS: u32 = 3;

/// What a tick sees. The counts only grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Observation {
    pub(crate) interrupts: u64,
    pub(crate) entries: u64,
    /// Whether the device holds entries that it counts as unread, and so owes an interrupt.
    pub(crate) owed: bool,
    /// What the time between ticks has backed off to.
    pub(crate) delay_ms: u32,
}

/// What a tick must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    None,
    /// Deliver the entries, but do not tell the device: the interrupt stays owed, so one that is
    /// merely late still arrives and clears the suspicion.
    Rescue,
    /// The interrupt is lost. Move to the next mode.
    GiveUp,
    /// Scan the signal pages, in case the ring itself has stalled.
    Sweep,
}

/// Watches for entries that no interrupt announces, and for signals that no entry announces.
#[derive(Default)]
pub(crate) struct LossDetector {
    last: Observation,
    /// Ticks in a row that saw an interrupt owed, with none arriving in between.
    owed_ticks: u32,
    /// Ticks that stay fast after a rescue, because one lost interrupt is seldom the last.
    wary_ticks: u32,
    /// Ticks since the last entry or sweep.
    empty_ticks: u32,
    active: bool,
    stalled: bool,
}

impl LossDetector {
    /// A tick while interrupts are expected.
    pub(crate) fn tick(&mut self, now: Observation) -> Action {
        let last = core::mem::replace(&mut self.last, now);
        self.wary_ticks = self.wary_ticks.saturating_sub(1);
        if now.interrupts != last.interrupts || !now.owed {
            self.owed_ticks = 0;
        }
        self.active = now.entries != last.entries || now.owed;
        if self.active {
            self.empty_ticks = 0;
            self.stalled = false;
        }

        if now.owed {
            self.owed_ticks += 1;
            return match self.owed_ticks {
                // It may be on its way this very moment.
                1 => Action::None,
                2..=GIVE_UP_TICKS => {
                    self.wary_ticks = GIVE_UP_TICKS;
                    Action::Rescue
                }
                _ => {
                    self.owed_ticks = 0;
                    Action::GiveUp
                }
            };
        }
        self.empty_ticks += (now.delay_ms / SLOW_TICK_MS).max(1);
        if self.empty_ticks < SWEEP_TICKS && !self.stalled {
            return Action::None;
        }
        self.empty_ticks = 0;
        Action::Sweep
    }

    /// A tick that reads the ring whatever it sees, because no interrupt is expected.
    pub(crate) fn poll(&mut self, now: Observation) -> Action {
        self.tick(Observation { owed: false, ..now })
    }

    /// Records that the ring has stalled, which holds until an entry comes.
    pub(crate) fn note_stall(&mut self) {
        self.stalled = true;
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.stalled
    }

    /// Whether the last tick saw an entry.
    pub(crate) fn is_active(&self) -> bool {
        self.active
    }

    /// Whether an interrupt is owed, so that ticks must go on even if nobody waits.
    pub(crate) fn is_undecided(&self) -> bool {
        self.owed_ticks > 0
    }

    /// Whether ticks are standing in for interrupts or for the ring, or lately had to.
    pub(crate) fn is_standing_in(&self) -> bool {
        self.wary_ticks > 0 || self.stalled
    }
}

/// Tells a flood of entries from ordinary work.
///
/// Entries that wake nothing weigh more: each costs a scan, and nobody is served by taking an
/// interrupt for it.
#[derive(Default)]
pub(crate) struct StormMeter {
    weight: u32,
    since_ns: u64,
}

impl StormMeter {
    const STRAY_WEIGHT: u32 = 32;
    const LIMIT: u32 = 1024;
    const WINDOW_NS: u64 = 10_000_000;

    fn weigh(entries: u32, strays: u32) -> u32 {
        entries + strays * (Self::STRAY_WEIGHT - 1)
    }

    /// Counts one interrupt's entries, and returns whether a storm has begun. The clock is read
    /// only once in many entries.
    pub(crate) fn record(
        &mut self,
        entries: u32,
        strays: u32,
        now_ns: impl FnOnce() -> u64,
    ) -> bool {
        self.weight += Self::weigh(entries, strays);
        if self.weight < Self::LIMIT {
            return false;
        }
        let now_ns = now_ns();
        let elapsed = now_ns.wrapping_sub(self.since_ns);
        (self.weight, self.since_ns) = (0, now_ns);
        elapsed < Self::WINDOW_NS
    }

    /// Whether a storm is over, given what one fast tick found.
    pub(crate) fn is_calm(entries: u32, strays: u32) -> bool {
        Self::weigh(entries, strays) < Self::LIMIT / 8
    }
}
