// SPDX-License-Identifier: GPL-2.0

//! Buffers: contents of a fixed size, in a storage that may be exchanged under their users.

use core::ops::Deref;
use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

use super::{
    account::{Account, Charge},
    mapping::Mapping,
    storage::Storage,
    userptr::UserRange,
    DeviceMemory,
};
use crate::{
    abi::Metadata,
    driver::usage::{self, Counted},
    gpu::{Client, EvictionTrigger},
    logic::va::PAGE_SIZE,
    sys::{
        bar::Region,
        cgroup::GFP_CHARGED,
        mirror::Holes,
        mmap::{self, Backing, Mappable, Window},
        runs::Transfer,
    },
};

/// Each buffer takes as many numbers as it has pages, and is known by the first.
static NEXT_PAGE: Atomic<u64> = Atomic::new(FIRST_PAGE);
const FIRST_PAGE: u64 = 1 << 20;

/// What a buffer was allocated as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// VRAM, which if `public` was meant for the CPU too.
    Vram {
        public: bool,
    },
    System,
    /// The process's own memory, from this CPU address on.
    User(u64),
    Doorbells,
    /// The page of registers that flushes the HDP.
    FlushPage,
}

/// What only one kind of buffer has.
pub(super) enum Extra {
    None,
    Charge(Charge),
    Range(UserRange),
}

/// Where a buffer is, and which page tables say so.
pub(super) struct Layout {
    pub(super) storage: Arc<Storage>,
    pub(super) mappings: KVec<Arc<Mapping>>,
}

/// A buffer as eviction holds it: this does not count as a use.
#[pin_data]
pub(crate) struct Contents {
    pub(crate) id: u64,
    /// In bytes, and whole pages.
    pub(crate) size: u64,
    pub(crate) kind: Kind,
    pub(crate) device: Arc<DeviceMemory>,
    pub(super) extra: Extra,
    /// The files of render nodes that it has been granted to.
    pub(super) files: Atomic<u32>,
    _counted: Counted,
    #[pin]
    pub(super) layout: Mutex<Layout>,
    #[pin]
    window: Window<Arc<Storage>>,
    /// The storage for the driver's own accesses, unless it is being exchanged.
    #[pin]
    settled: Mutex<Option<Arc<Storage>>>,
    #[pin]
    pub(super) metadata: Mutex<Option<KBox<Metadata>>>,
}

impl Contents {
    /// The `mmap` offset of the buffer on its GPU's render node.
    pub(crate) fn mmap_offset(&self) -> u64 {
        self.window.offset()
    }

    /// Whether some buffer has, or has had, `offset` among its own.
    pub(super) fn was_issued(offset: u64) -> bool {
        (FIRST_PAGE..NEXT_PAGE.load(Relaxed)).contains(&(offset / PAGE_SIZE))
    }

    /// Whether it is in VRAM, and not on its way out.
    pub(super) fn is_in_vram(&self) -> bool {
        self.settled
            .lock()
            .as_ref()
            .is_some_and(|storage| storage.is_vram())
    }

    /// Reads or writes without allocating or faulting. Fails with `EAGAIN` during a move.
    pub(super) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        match &self.extra {
            Extra::Range(range) => range.transfer(offset, transfer),
            _ => self
                .settled
                .lock()
                .as_ref()
                .ok_or(EAGAIN)?
                .transfer(offset, transfer),
        }
    }

    /// Makes every mapping, the CPU's and the GPUs', show `storage`, or changes nothing.
    ///
    /// `fill` runs while nothing can touch the buffer. Only its users' queues stop for that.
    pub(super) fn exchange(
        &self,
        layout: &mut Layout,
        storage: Arc<Storage>,
        fill: impl FnOnce() -> Result,
    ) -> Result {
        let mut updates = KVec::with_capacity(layout.mappings.len(), GFP_KERNEL)?;
        let mut pauses = KVec::with_capacity(layout.mappings.len(), GFP_KERNEL)?;
        for mapping in &layout.mappings {
            if let Some(update) = mapping.space.prepare(mapping, &storage)? {
                updates.push_within_capacity(update)?;
            }
        }

        let cause = match self.kind {
            Kind::User(_) => EvictionTrigger::Userptr,
            _ => EvictionTrigger::Vram,
        };
        let mut window = self.window.close();
        for mapping in &layout.mappings {
            pauses.push_within_capacity(mapping.space.client.evict(cause))?;
        }
        *self.settled.lock() = None;
        let result = fill();
        if result.is_ok() {
            updates.into_iter().for_each(|update| update.commit());
            window.show(storage.clone());
            layout.storage = storage;
        }
        *self.settled.lock() = Some(layout.storage.clone());
        result
    }
}

/// A buffer as its users hold it: handles, mappings and dma-buf files.
pub(crate) struct Buffer(pub(super) Arc<Contents>);

impl Buffer {
    /// Allocates zeroed VRAM, making room if need be.
    pub(super) fn vram(
        device: &Arc<DeviceMemory>,
        account: &Arc<Account>,
        size: u64,
        public: bool,
    ) -> Result<Arc<Self>> {
        let charge = account.charge(device, size)?;
        let storage = device.find_room(account, size)?;
        let resident = storage.is_vram();
        let buffer = Self::new(
            device,
            Kind::Vram { public },
            size,
            storage,
            Extra::Charge(charge),
        )?;
        device.enter_in_ledger(&buffer.0, resident)?;
        Ok(buffer)
    }

    /// Allocates zeroed system memory.
    pub(super) fn system(device: &Arc<DeviceMemory>, size: u64) -> Result<Arc<Self>> {
        Self::new(
            device,
            Kind::System,
            size,
            Storage::system(device, size)?,
            Extra::None,
        )
    }

    /// Wraps a range of the calling process, all of which must be mapped.
    pub(super) fn user(
        device: &Arc<DeviceMemory>,
        range: UserRange,
        size: u64,
    ) -> Result<Arc<Self>> {
        let storage = Storage::User(range.pages(Holes::Refuse)?).shared()?;
        Self::new(
            device,
            Kind::User(range.start()),
            size,
            storage,
            Extra::Range(range),
        )
    }

    /// Wraps a client's doorbells.
    pub(super) fn doorbells(device: &Arc<DeviceMemory>, client: &Arc<Client>) -> Result<Arc<Self>> {
        Self::io(
            device,
            Kind::Doorbells,
            device.doorbells_of(client)?,
            Some(client.clone()),
        )
    }

    /// Wraps the HDP flush page.
    pub(super) fn flush_page(device: &Arc<DeviceMemory>) -> Result<Arc<Self>> {
        Self::io(device, Kind::FlushPage, device.flush_page()?, None)
    }

    fn io(
        device: &Arc<DeviceMemory>,
        kind: Kind,
        region: Region,
        client: Option<Arc<Client>>,
    ) -> Result<Arc<Self>> {
        let storage = Storage::Io {
            region,
            _client: client,
        }
        .shared()?;
        Self::new(device, kind, region.size(), storage, Extra::None)
    }

    fn new(
        device: &Arc<DeviceMemory>,
        kind: Kind,
        size: u64,
        storage: Arc<Storage>,
        extra: Extra,
    ) -> Result<Arc<Self>> {
        let id = NEXT_PAGE.fetch_add(size / PAGE_SIZE, Relaxed);
        let contents = pin_init!(Contents {
            window <- Window::new(device.node.clone(), id, size, storage.clone()),
            id,
            size,
            kind,
            device: device.clone(),
            extra,
            files: Atomic::new(0),
            _counted: usage::BUFFERS.count(1),
            settled <- new_mutex!(Some(storage.clone())),
            metadata <- new_mutex!(None),
            layout <- new_mutex!(Layout { storage, mappings: KVec::new() }),
        });
        Ok(Arc::new(
            Self(Arc::pin_init(contents, GFP_CHARGED)?),
            GFP_CHARGED,
        )?)
    }

    /// Makes a new CPU mapping show the buffer from its start. A child does not inherit it.
    pub(super) fn mmap(self: Arc<Self>, vma: &VmaNew) -> Result {
        vma.set_dontcopy();
        mmap::attach(vma, self, 0)
    }
}

impl Deref for Buffer {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.0
    }
}

impl Mappable for Buffer {
    type Backing = Arc<Storage>;

    fn window(&self) -> &Window<Arc<Storage>> {
        &self.0.window
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.device.remove_from_ledger(self);
    }
}
