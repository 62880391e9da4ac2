// SPDX-License-Identifier: GPL-2.0

//! The address space of one process on one GPU.
//!
//! It owns every bus address that its page table names, so closing it leaves the device with none.

use core::{mem, ops::Range};
use kernel::{
    mm::Mm,
    new_mutex,
    prelude::*,
    sync::{
        atomic::Relaxed,
        barrier::{dma_mb, Write},
        Arc, Mutex,
    },
};

use super::{account::Account, mapping::Mapping, storage::Storage, DeviceMemory};
use crate::{
    driver::{
        log::reject,
        usage::{self, Counted},
    },
    gpu::Client,
    logic::{
        pagetable::{Domain, Extent, PageTable, Table},
        va::{Ranges, Refusal},
    },
    sys::{
        cgroup::{self, GFP_CHARGED},
        dma::{self, MappedPage},
        pci::Entered,
        runs::{Run, Runs},
    },
};

/// A table in system memory.
struct TablePage {
    page: MappedPage,
    _counted: Counted,
}

impl TablePage {
    fn new(device: &DeviceMemory) -> Result<Self> {
        let page = MappedPage::new(device.hardware.enter()?.as_ref())?;
        Ok(Self {
            page,
            _counted: usage::PAGE_TABLES.count(1),
        })
    }
}

impl Table for TablePage {
    fn address(&self) -> u64 {
        self.page.dma_address()
    }

    fn get(&self, index: usize) -> u64 {
        self.page
            .words()
            .get(index)
            .map_or(0, |entry| entry.load(Relaxed))
    }

    fn set(&self, index: usize, value: u64) {
        if let Some(entry) = self.page.words().get(index) {
            entry.store(value, Relaxed);
        }
    }
}

/// Where a mapping's pages are for this GPU. It keeps them there.
struct Placement {
    extents: KVVec<Extent>,
    domain: Domain,
    _bus: Option<dma::Mapping>,
    _storage: Arc<Storage>,
}

impl Placement {
    fn new(mapping: &Mapping, storage: &Arc<Storage>) -> Result<Self> {
        let device = mapping.space.device.hardware.enter()?;
        let device = device.as_ref();
        let placed = |domain, extents, bus| Self {
            extents,
            domain,
            _bus: bus,
            _storage: storage.clone(),
        };
        let bus = match &**storage {
            Storage::Vram(_) if mapping.is_peer() => return Err(EXDEV),
            Storage::Vram(blocks) => {
                return Ok(placed(Domain::Vram, extents(mapping, blocks.runs())?, None))
            }
            Storage::Io { region, .. } if mapping.is_peer() => {
                dma::Mapping::of_peer(device, *region)?
            }
            // A GPU decodes its own BARs itself, so no IOMMU is on the way.
            Storage::Io { region, .. } => {
                let mut runs = Runs::new();
                runs.push(Run {
                    offset: 0,
                    address: region.start(),
                    size: region.size(),
                })?;
                return Ok(placed(Domain::Bus, extents(mapping, &runs)?, None));
            }
            Storage::System { pages, .. } => dma::Mapping::of_ram(device, pages.runs())?,
            Storage::User(pages) => dma::Mapping::of_ram(device, pages)?,
        };
        Ok(placed(
            Domain::Bus,
            extents(mapping, bus.runs())?,
            Some(bus),
        ))
    }
}

/// The part of `runs` that `mapping` shows, at its GPU addresses.
fn extents(mapping: &Mapping, runs: &Runs) -> Result<KVVec<Extent>> {
    let Mapping { range, offset, .. } = mapping;
    let shown = || runs.within(*offset..offset + (range.end - range.start));
    let mut extents = KVVec::with_capacity(shown().count(), GFP_CHARGED)?;
    for run in shown() {
        let va = range.start + (run.offset - offset);
        extents.push_within_capacity(Extent {
            va,
            address: run.address,
            size: run.size,
        })?;
    }
    Ok(extents)
}

struct Open {
    table: PageTable<TablePage>,
    ranges: Ranges<(Arc<Mapping>, Placement)>,
}

/// A page table, and what is mapped in it.
#[pin_data]
pub(super) struct AddressSpace {
    pub(super) device: Arc<DeviceMemory>,
    pub(super) client: Arc<Client>,
    pub(super) account: Arc<Account>,
    /// `None` once the process has exited or the GPU has been unbound.
    #[pin]
    open: Mutex<Option<Open>>,
}

impl AddressSpace {
    /// Gives `client` an empty page table. The caller must [`Self::close`] the result.
    pub(super) fn new(
        mm: &Mm,
        device: &Arc<DeviceMemory>,
        client: &Arc<Client>,
    ) -> Result<Arc<Self>> {
        let _bound = device.hardware.enter()?;
        let table = PageTable::new(TablePage::new(device)?);
        let root = table.root_entry();
        let space = try_pin_init!(Self {
            device: device.clone(),
            client: client.clone(),
            account: Account::new(mm, device)?,
            open <- new_mutex!(Some(Open { table, ranges: Ranges::new() })),
        });
        let space = Arc::pin_init(space, GFP_CHARGED)?;
        device.add_space(&space)?;
        client.set_page_table(root);
        Ok(space)
    }

    /// Unmaps everything with one flush. The client's queues have stopped for good.
    pub(super) fn close(&self) {
        let mut open = self.open.lock();
        if open.is_some() {
            self.client.flush_tlb();
            *open = None;
        }
        drop(open);
        self.device.remove_space(self);
    }

    /// The mapping that holds all of `range`.
    pub(super) fn find(&self, range: Range<u64>) -> Result<Arc<Mapping>> {
        let open = self.open.lock();
        let found = open.as_ref().ok_or(ENODEV)?.ranges.containing(range);
        found.map(|(mapping, _)| mapping.clone()).ok_or(EINVAL)
    }

    /// Shows `storage` to the GPU. The caller holds the buffer's layout.
    pub(super) fn insert(&self, mapping: &Arc<Mapping>, storage: &Arc<Storage>) -> Result {
        let mut open = self.open.lock();
        let Open { table, ranges } = (*open).as_mut().ok_or(ENODEV)?;
        let start = mapping.range.start;
        let entry = (mapping.clone(), Placement::new(mapping, storage)?);
        ranges
            .insert(mapping.range.clone(), entry)
            .map_err(|refusal| match refusal {
                Refusal::Overlaps(other) => reject!(
                    EINVAL,
                    "va_addr {:#x} overlaps the mapping at {:#x}",
                    start,
                    other
                ),
                Refusal::OutOfMemory => ENOMEM,
            })?;
        let (_, placement) = ranges.get_mut(start).ok_or(EINVAL)?;
        if let Err(error) = table.reserve(&placement.extents, || TablePage::new(&self.device)) {
            ranges.remove(start);
            return Err(error);
        }
        table.write(&placement.extents, placement.domain, mapping.access);
        dma_mb(Write);
        Ok(())
    }

    /// Takes a mapping from the GPU, if it is there. The caller holds the buffer's layout.
    pub(super) fn remove(&self, mapping: &Arc<Mapping>) {
        let mut open = self.open.lock();
        let Some(Open { table, ranges }) = &mut *open else {
            return;
        };
        let start = mapping.range.start;
        if let Some((_, placement)) = ranges
            .get_mut(start)
            .filter(|(found, _)| Arc::ptr_eq(found, mapping))
        {
            table.clear(&placement.extents);
            table.release(&placement.extents, || self.client.flush_tlb());
            ranges.remove(start);
        }
    }

    /// Readies all that a mapping needs to show `storage`, unless the space is closed.
    ///
    /// The caller holds the buffer's layout until the result is gone.
    pub(super) fn prepare<'a>(
        &'a self,
        mapping: &'a Mapping,
        storage: &Arc<Storage>,
    ) -> Result<Option<Update<'a>>> {
        let mut open = self.open.lock();
        let Some(Open { table, .. }) = &mut *open else {
            return Ok(None);
        };
        let bound = self.device.hardware.enter()?;
        cgroup::on_behalf_of(&self.account.mm, || {
            let placement = Placement::new(mapping, storage)?;
            table.reserve(&placement.extents, || TablePage::new(&self.device))?;
            Ok(Some(Update {
                mapping,
                placement,
                _bound: bound,
            }))
        })
    }
}

/// A placement that has its tables reserved but is not in them: the new one, then the old.
pub(super) struct Update<'a> {
    mapping: &'a Mapping,
    placement: Placement,
    _bound: Entered<'a>,
}

impl Update<'_> {
    /// Switches the mapping over. The client is paused, since for a moment it shows nothing.
    pub(super) fn commit(mut self) {
        let mut open = self.mapping.space.open.lock();
        let Some(Open { table, ranges }) = &mut *open else {
            return;
        };
        if let Some((_, shown)) = ranges.get_mut(self.mapping.range.start) {
            table.clear(&shown.extents);
            mem::swap(shown, &mut self.placement);
            table.write(&shown.extents, shown.domain, self.mapping.access);
        }
    }
}

impl Drop for Update<'_> {
    fn drop(&mut self) {
        let space = &self.mapping.space;
        if let Some(Open { table, .. }) = &mut *space.open.lock() {
            table.release(&self.placement.extents, || space.client.flush_tlb());
        }
    }
}
