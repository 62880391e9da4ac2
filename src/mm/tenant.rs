// SPDX-License-Identifier: GPL-2.0

//! One process's shared virtual memory on one GPU, as its migrated pages and observers know it.
//!
//! A child inherits those pages, so this may outlive the process.

use core::ops::Range;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex, MutexGuard,
    },
};

use super::{account::Account, device::BoDevice};
use crate::{
    abi::*,
    gpu::{Direction, SmiEvent, SmiMigration},
    logic::svm::{ranges::AttributeMap, Attributes, SYSTEM},
    sys::{cgroup::GFP_CHARGED, clock::monotonic_ns, pid::ThreadGroup, task::Identity, trace},
};

/// The attributes of one process, for all its GPUs.
#[pin_data]
pub(super) struct SharedAttributes {
    #[pin]
    map: Mutex<AttributeMap>,
}

impl SharedAttributes {
    pub(super) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { map <- new_mutex!(AttributeMap::new()) }),
            GFP_CHARGED,
        )
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, AttributeMap> {
        self.map.lock()
    }

    /// As [`AttributeMap::within`], with the lock dropped in between.
    pub(super) fn within(
        &self,
        mut range: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, Attributes)> + '_ {
        core::iter::from_fn(move || {
            let (part, attributes) = self.lock().within(range.clone()).next()?;
            range.start = part.end;
            Some((part, attributes))
        })
    }

    /// The attributes at `address`, and how far they hold. Also whether they have been set.
    pub(super) fn at(&self, address: u64) -> (Range<u64>, Attributes, bool) {
        let map = self.lock();
        let (range, set) = map.at(address);
        (
            range,
            set.unwrap_or(Attributes::new(map.xnack)),
            set.is_some(),
        )
    }
}

/// A number that observers read.
pub(super) struct Count(Atomic<u64>);

impl Default for Count {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Count {
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn add(&self, amount: u64) {
        self.0.add(amount, Relaxed);
    }

    pub(super) fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }
}

/// The fields of [`rkfd_svm_status`] that count.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) vram: Count,
    pub(super) gpu_faults: Count,
    pub(super) cpu_faults: Count,
    pub(super) contended: Count,
    to_vram: Count,
    to_system: Count,
    evicted: Count,
}

pub(super) struct Tenant {
    pub(super) device: Arc<BoDevice>,
    pub(super) account: Arc<Account>,
    pub(super) attributes: Arc<SharedAttributes>,
    pub(super) group: ThreadGroup,
    pub(super) owner: Identity,
    pub(super) counts: Counts,
}

impl Tenant {
    pub(super) fn announce(&self, event: SmiEvent) {
        (self.device.hardware.smi).announce(event, &self.group, &self.owner);
    }

    pub(super) fn status(&self) -> rkfd_svm_status {
        let (map, counts) = (self.attributes.lock(), &self.counts);
        rkfd_svm_status {
            xnack: map.xnack.into(),
            ranges: map.count() as u32,
            vram: counts.vram.get(),
            gpu_faults: counts.gpu_faults.get(),
            cpu_faults: counts.cpu_faults.get(),
            to_vram: counts.to_vram.get(),
            to_system: counts.to_system.get(),
            evicted: counts.evicted.get(),
            contended: counts.contended.get(),
        }
    }

    /// Describes a move of `range` for a `KFD_MIGRATE_TRIGGER_*`, which may take many steps or none.
    pub(super) fn span(&self, range: &Range<u64>, direction: Direction, trigger: u32) -> Span<'_> {
        let (gpu_id, (_, attributes, _)) =
            (self.device.hardware.gpu_id, self.attributes.at(range.start));
        let (from, to) = match direction {
            Direction::ToVram => (SYSTEM, gpu_id),
            Direction::ToSystem => (gpu_id, SYSTEM),
        };
        Span {
            tenant: self,
            what: SmiMigration {
                start: range.start,
                size: range.end - range.start,
                from,
                to,
                prefetch: attributes.prefetch,
                preferred: attributes.preferred,
                trigger,
            },
            began: None,
            moved: 0,
            error: 0,
        }
    }
}

/// A migration. Observers hear of its first step, and of its end when this is dropped.
pub(super) struct Span<'a> {
    tenant: &'a Tenant,
    what: SmiMigration,
    began: Option<u64>,
    /// The bytes so far.
    pub(super) moved: u64,
    error: i32,
}

impl Span<'_> {
    /// Takes a step, which returns the bytes that it has moved.
    pub(super) fn step(&mut self, step: impl FnOnce() -> Result<u64>) -> Result {
        if self.began.is_none() {
            self.began = Some(monotonic_ns());
            self.tenant.announce(SmiEvent::MigrateStart(self.what));
        }
        let bytes = step().inspect_err(|error| self.error = error.to_errno())?;
        let counts = &self.tenant.counts;
        match self.what.to {
            SYSTEM => counts.to_system.add(bytes),
            _ => counts.to_vram.add(bytes),
        }
        if self.what.trigger == KFD_MIGRATE_TRIGGER_TTM_EVICTION {
            counts.evicted.add(bytes);
        }
        self.moved += bytes;
        Ok(())
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        let (Some(began), what, tenant) = (self.began, self.what, self.tenant) else {
            return;
        };
        let (gpu_id, pid) = (tenant.device.hardware.gpu_id, tenant.owner.pid);
        let (to_vram, ns) = (what.to != SYSTEM, monotonic_ns().saturating_sub(began));
        trace::migrate(
            gpu_id,
            pid,
            what.start,
            self.moved,
            to_vram.into(),
            what.trigger,
            ns,
        );
        tenant.announce(SmiEvent::MigrateEnd(what, self.error));
    }
}
