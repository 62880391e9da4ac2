// SPDX-License-Identifier: GPL-2.0

//! The hardware's side of an address space: its page table, and the queues that run in it.
//!
//! Nothing allocates under this lock, so MMU notifiers may take it.

use core::borrow::{Borrow, BorrowMut};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{atomic::Relaxed, Arc, Mutex, MutexGuard},
};

use super::{account::Account, device::BoDevice};
use crate::{
    gpu::{Client, EvictionTrigger, PauseGuard},
    logic::{
        pagetable::{Access, Domain, Extent, PageTable, Table},
        va::PAGE_SIZE,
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

/// What the lock guards.
pub(super) struct Commit {
    table: PageTable<TablePage>,
    client: Option<Arc<Client>>,
    /// Held while the table may name user pages that are gone.
    stale: Option<PauseGuard>,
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
        let flush = || self.client.iter().for_each(|client| client.flush_tlb());
        self.table.release(extents, flush);
    }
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
            commit <- new_mutex!(Commit { table, client: None, stale: None }),
        });
        Arc::pin_init(tables, GFP_CHARGED)
    }

    /// Has the queues of `client` run in this address space while the result lives.
    pub(crate) fn attach(self: &Arc<Self>, client: &Arc<Client>) -> VmAttachment {
        let mut commit = self.lock();
        client.set_page_table(commit.table.root_entry());
        commit.client = Some(client.clone());
        VmAttachment(self.clone(), client.clone())
    }

    /// The client that is attached.
    pub(crate) fn client(&self) -> Option<Arc<Client>> {
        self.lock().client.clone()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Commit> {
        self.commit.lock()
    }

    /// Allocates the tables that `extents` need, and only then takes the lock for good.
    pub(super) fn reserve(&self, extents: &[Extent]) -> Result<MutexGuard<'_, Commit>> {
        let allocate = || TablePage::new(&self.device, &self.account);
        PageTable::reserve(|| self.lock(), extents, allocate)
    }

    /// Stops the queues until [`Self::resume_if`], because user pages are about to go.
    pub(super) fn invalidate(&self) {
        let commit = &mut *self.lock();
        if let (Some(client), None) = (&commit.client, &commit.stale) {
            commit.stale = Some(client.evict(EvictionTrigger::Userptr));
        }
    }

    /// Lets the queues go on if all `is_valid`, which no [`Self::invalidate`] can overtake.
    pub(super) fn resume_if(&self, is_valid: impl FnOnce() -> bool) {
        self.lock().stale.take_if(|_| is_valid());
    }
}

/// Ties a client to an address space. Dropping it stops the client's queues for good.
pub(crate) struct VmAttachment(Arc<Tables>, Arc<Client>);

impl Drop for VmAttachment {
    fn drop(&mut self) {
        self.1.halt_and_wait();
        let commit = &mut *self.0.lock();
        (commit.client, commit.stale) = (None, None);
    }
}
