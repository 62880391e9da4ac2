// SPDX-License-Identifier: GPL-2.0

//! The hardware's side of an address space: its page table, and the queues that run in it.
//!
//! Nothing allocates under this lock, so MMU notifiers may take it.

use core::{
    borrow::{Borrow, BorrowMut},
    mem,
    ops::Range,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex, MutexGuard,
    },
};

use super::{account::Account, device::BoDevice, segment::Segment};
use crate::{
    collections::Map,
    gpu::{Client, ClientStats, EvictionTrigger, PauseGuard},
    logic::{
        pagetable::{Access, Domain, Extent, PageTable, Table},
        va::{Ranges, Spare, PAGE_SIZE},
    },
    quota::Charge,
    sys::{
        cgroup::GFP_CHARGED,
        compat::barrier::{dma_mb, Write},
        dma,
        pages::{Page, PageTableCharge},
    },
    usage::{self, Counted},
};

/// A table in system memory.
struct TablePage {
    page: dma::Mapping<Page>,
    _charges: (Charge, PageTableCharge, Counted),
}

impl TablePage {
    fn new(device: &BoDevice, account: &Account) -> Result<Self> {
        let _charges = (
            account.charge_metadata(PAGE_SIZE)?,
            PageTableCharge::new(&account.mm),
            usage::PAGE_TABLES.count(1),
        );
        let page = device.dma.map(Page::new()?, |page| Ok(page.for_dma()))?;
        Ok(Self { page, _charges })
    }
}

impl Table for TablePage {
    fn address(&self) -> u64 {
        self.page.runs().first().map_or(0, |run| run.address)
    }

    fn get(&self, index: usize) -> u64 {
        let entry = self.page.memory().words().get(index);
        entry.map_or(0, |entry| entry.load(Relaxed))
    }

    fn set(&self, index: usize, value: u64) {
        if let Some(entry) = self.page.memory().words().get(index) {
            entry.store(value, Relaxed);
        }
    }
}

/// Why the queues of an address space may have to wait. The first is no eviction.
const REASONS: [Option<EvictionTrigger>; 4] = [
    None,
    Some(EvictionTrigger::Svm),
    Some(EvictionTrigger::Userptr),
    Some(EvictionTrigger::Vram),
];

/// A client whose queues run in the address space.
struct Attached {
    client: Arc<Client>,
    /// For each of the [`REASONS`].
    pauses: [Option<PauseGuard>; REASONS.len()],
}

/// For how long the queues of an address space have had work.
#[derive(Clone, Copy, Default)]
pub(crate) struct EngineTimes {
    pub(crate) compute_ns: u64,
    pub(crate) sdma_ns: u64,
}

impl EngineTimes {
    fn plus(self, stats: ClientStats) -> Self {
        Self {
            compute_ns: self.compute_ns + stats.compute_ns,
            sdma_ns: self.sdma_ns + stats.sdma_ns,
        }
    }
}

/// What becomes of a segment of shared virtual memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Kept,
    Removed,
    /// It is removed, and listed as stale until a pass has mapped its range again.
    Restored,
}

/// What the lock guards.
pub(super) struct Commit {
    table: PageTable<TablePage>,
    /// The shared virtual memory that is in the table, and what has to come back into it.
    segments: Ranges<Segment>,
    stale: Ranges<Segment>,
    /// By PASID.
    clients: Map<u16, Attached>,
    /// How many hold the queues back, for each of the [`REASONS`].
    pauses: [u32; REASONS.len()],
    /// Of the clients that have left.
    times: EngineTimes,
}

impl Borrow<PageTable<TablePage>> for Commit {
    fn borrow(&self) -> &PageTable<TablePage> {
        &self.table
    }
}

impl BorrowMut<PageTable<TablePage>> for Commit {
    fn borrow_mut(&mut self) -> &mut PageTable<TablePage> {
        &mut self.table
    }
}

impl Commit {
    /// Shows reserved extents to the GPU, in place of those that are `replaced`.
    pub(super) fn write(
        &self,
        replaced: &[Extent],
        extents: &[Extent],
        domain: Domain,
        access: Access,
    ) {
        self.table.clear(replaced);
        self.table.write(extents, domain, access);
        dma_mb(Write);
    }

    /// Takes written extents from the GPU, and from its TLB.
    pub(super) fn unmap(&mut self, extents: &[Extent]) {
        self.table.clear(extents);
        self.release(extents);
    }

    /// Ends the reservation of extents that were replaced or never written.
    pub(super) fn release(&mut self, extents: &[Extent]) {
        self.table.release(extents, || flush_tlbs(&self.clients));
    }

    pub(super) fn segments(&self) -> &Ranges<Segment> {
        &self.segments
    }

    /// Shows the GPU a segment whose extents are reserved, where nothing is mapped.
    pub(super) fn add_segment(
        &mut self,
        spare: Spare<Segment>,
        range: Range<u64>,
        segment: Segment,
    ) {
        for pages in &segment.pages {
            self.write(&[], &pages.extents, pages.domain, segment.access);
        }
        self.segments.insert_into(spare, range, segment);
    }

    /// Takes segments that overlap `range` from the GPU, with one flush. Returns where they lay.
    pub(super) fn remove_segments(
        &mut self,
        range: &Range<u64>,
        fate: &dyn Fn(&Range<u64>, &Segment) -> Fate,
    ) -> Option<Range<u64>> {
        let (mut rest, mut removed) = (range.clone(), Ranges::new());
        let goes = |(at, segment): &(Range<u64>, &Segment)| fate(at, segment) != Fate::Kept;
        loop {
            let Some((at, segment)) = self.segments.touching(rest.clone()).find(goes) else {
                break;
            };
            segment
                .extents()
                .for_each(|extents| self.table.clear(extents));
            self.segments.move_to(at.start, &mut removed);
            rest.start = at.end;
        }
        let hull = removed.first()?.start..rest.start;
        let extents = || removed.iter().flat_map(|(_, segment)| segment.extents());
        self.table
            .release_all(extents, || flush_tlbs(&self.clients));
        while let Some((at, segment)) = removed.first().and_then(|at| removed.get_mut(at.start)) {
            let (is_restored, mode) = (fate(&at, segment) == Fate::Restored, segment.mode);
            if let Some(spare) = removed.remove_to_spare(at.start).filter(|_| is_restored) {
                self.list_as_stale(spare, at, Segment::empty(mode));
            }
        }
        Some(hull)
    }

    /// A range can be mapped and lost again before the pass, so it swallows those that it overlaps.
    fn list_as_stale(&mut self, spare: Spare<Segment>, mut range: Range<u64>, segment: Segment) {
        while let Some((other, _)) = self.stale.last_touching(range.clone()) {
            self.stale.remove(other.start);
            range = range.start.min(other.start)..range.end.max(other.end);
        }
        self.stale.insert_into(spare, range, segment);
    }

    /// The ranges that have to be mapped again.
    pub(super) fn take_stale(&mut self) -> Ranges<Segment> {
        mem::replace(&mut self.stale, Ranges::new())
    }

    /// Takes back those that could not be.
    pub(super) fn add_stale(&mut self, stale: &mut Ranges<Segment>) {
        while let Some((at, segment)) = stale.first().and_then(|at| stale.get_mut(at.start)) {
            let segment = Segment::empty(segment.mode);
            if let Some(spare) = stale.remove_to_spare(at.start) {
                self.list_as_stale(spare, at, segment);
            }
        }
    }

    /// Counts one pause more or less, and returns once the clients have followed.
    fn add_pause(&mut self, reason: Option<EvictionTrigger>, change: i32) {
        for (count, _) in (self.pauses.iter_mut().zip(REASONS)).filter(|(_, r)| *r == reason) {
            *count = count.saturating_add_signed(change);
        }
        self.apply_pauses();
    }

    fn apply_pauses(&mut self) {
        for Attached { client, pauses } in self.clients.values_mut() {
            for ((pause, count), reason) in pauses.iter_mut().zip(self.pauses).zip(REASONS) {
                *pause =
                    (count != 0).then(|| pause.take().unwrap_or_else(|| client.pause_for(reason)));
            }
        }
    }
}

fn flush_tlbs(clients: &Map<u16, Attached>) {
    (clients.iter()).for_each(|(_, attached)| attached.client.flush_tlb());
}

/// A page table, and who pays for it.
#[pin_data]
pub(crate) struct Tables {
    pub(crate) device: Arc<BoDevice>,
    pub(crate) account: Arc<Account>,
    #[pin]
    commit: Mutex<Commit>,
}

impl Tables {
    pub(super) fn new(device: &Arc<BoDevice>, account: Arc<Account>) -> Result<Arc<Self>> {
        let table = PageTable::new(TablePage::new(device, &account)?);
        let tables = pin_init!(Self {
            device: device.clone(),
            account,
            commit <- new_mutex!(Commit {
                table,
                segments: Ranges::new(),
                stale: Ranges::new(),
                clients: Map::new(),
                pauses: Default::default(),
                times: EngineTimes::default(),
            }),
        });
        Arc::pin_init(tables, GFP_CHARGED)
    }

    /// Has the queues of `client` run in this address space while the result lives.
    pub(crate) fn attach(self: &Arc<Self>, client: &Arc<Client>) -> Result<VmAttachment> {
        let attached = Attached {
            client: client.clone(),
            pauses: Default::default(),
        };
        let node = Map::node(client.pasid(), attached)?;
        let mut commit = self.lock();
        client.set_page_table(commit.table.root_entry());
        commit.clients.insert_node(node);
        commit.apply_pauses();
        Ok(VmAttachment(self.clone(), client.clone()))
    }

    /// The client with `pasid`, while it is attached.
    pub(crate) fn client(&self, pasid: u16) -> Option<Arc<Client>> {
        Some(self.lock().clients.get(&pasid)?.client.clone())
    }

    /// The clients that are attached, with the lock dropped in between.
    pub(super) fn clients(&self) -> impl Iterator<Item = Arc<Client>> + '_ {
        let mut next = Some(0);
        core::iter::from_fn(move || {
            let commit = self.lock();
            let pasid = commit.clients.ceiling(&next?)?;
            next = pasid.checked_add(1);
            Some(commit.clients.get(&pasid)?.client.clone())
        })
    }

    /// The sums over all clients, past and present.
    pub(crate) fn engine_times(&self) -> EngineTimes {
        let commit = self.lock();
        (commit.clients.iter()).fold(commit.times, |sum, (_, attached)| {
            sum.plus(attached.client.stats())
        })
    }

    /// Keeps all queues off the hardware while the result lives, those of later clients too.
    pub(super) fn pause(&self, reason: Option<EvictionTrigger>) -> VmPause<'_> {
        self.lock().add_pause(reason, 1);
        VmPause(self, reason)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Commit> {
        self.commit.lock()
    }

    /// Allocates the tables that `extents` need, and only then takes the lock for good.
    pub(super) fn reserve(&self, extents: &[Extent]) -> Result<MutexGuard<'_, Commit>> {
        let allocate = || TablePage::new(&self.device, &self.account);
        PageTable::reserve(|| self.lock(), extents, allocate)
    }
}

/// Keeps the queues of an address space off the hardware.
pub(super) struct VmPause<'a>(&'a Tables, Option<EvictionTrigger>);

impl Drop for VmPause<'_> {
    fn drop(&mut self) {
        self.0.lock().add_pause(self.1, -1);
    }
}

/// Says whether a page table may name user pages that are gone. While it does, no queue runs there.
pub(super) struct StaleMark {
    pub(super) tables: Arc<Tables>,
    /// It changes only under their lock.
    is_set: AtomicFlag,
}

impl StaleMark {
    pub(super) fn new(tables: &Arc<Tables>) -> Self {
        Self {
            tables: tables.clone(),
            is_set: AtomicFlag::new(false),
        }
    }

    /// Returns once the queues have stopped.
    pub(super) fn set(&self) {
        let mut commit = self.tables.lock();
        if !self.is_set.xchg(true, Relaxed) {
            commit.add_pause(Some(EvictionTrigger::Userptr), 1);
        }
    }

    /// Lets the queues go on if all `is_valid`, which no [`Self::set`] can overtake.
    pub(super) fn clear_if(&self, is_valid: impl FnOnce() -> bool) {
        let mut commit = self.tables.lock();
        if is_valid() && self.is_set.xchg(false, Relaxed) {
            commit.add_pause(Some(EvictionTrigger::Userptr), -1);
        }
    }
}

impl Drop for StaleMark {
    fn drop(&mut self) {
        self.clear_if(|| true);
    }
}

/// Ties a client to an address space. Dropping it stops the client's queues for good.
pub(crate) struct VmAttachment(Arc<Tables>, Arc<Client>);

impl Drop for VmAttachment {
    fn drop(&mut self) {
        let Self(tables, client) = self;
        client.halt_and_wait();
        let mut commit = tables.lock();
        commit.times = commit.times.plus(client.last_stats());
        commit.clients.remove(&client.pasid());
    }
}
