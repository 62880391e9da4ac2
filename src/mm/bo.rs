// SPDX-License-Identifier: GPL-2.0

//! Buffer objects: contents of a fixed size, in a storage that may be exchanged under their users.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

use super::{account::Account, device::BoDevice, storage::Storage, userptr::UserRange, vm::Vm};
use crate::{
    collections::SmallVec,
    gpu::EvictionTrigger,
    hw::nbio,
    logic::va::PAGE_SIZE,
    quota::Charge,
    sys::{
        cgroup::{Memcg, GFP_CHARGED},
        mirror::{Holes, UserPages},
        mmap::{Backing, Window},
        runs::Transfer,
        walk::Walk,
    },
    usage::{self, Counted},
};

/// Each buffer takes as many numbers as it has pages, and is known by the first.
static NEXT_PAGE: Atomic<u64> = Atomic::new(FIRST_PAGE);
const FIRST_PAGE: u64 = 1 << 20;

/// About what the records of one buffer take.
const RECORD_SIZE: u64 = 1024;

/// What a buffer was allocated as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// VRAM, which if `public` was meant for the CPU too.
    Vram {
        public: bool,
        /// It is in one piece whenever there is such a piece.
        contiguous: bool,
    },
    System,
    /// The process's own memory, from this CPU address on.
    User(u64),
    Doorbells,
    /// The page of registers that flushes the HDP.
    FlushPage,
    /// Another driver's dma-buf.
    Foreign,
}

impl Kind {
    /// Whether the CPU maps it through the driver, and not where its memory came from.
    pub(crate) fn has_own_memory(self) -> bool {
        !matches!(self, Self::User(_) | Self::Foreign)
    }

    /// Whether another GPU reaches it through a BAR, unless it is evicted.
    pub(super) fn is_on_the_gpu(self) -> bool {
        matches!(self, Self::Vram { .. } | Self::Doorbells | Self::FlushPage)
    }

    /// The size of a kind that has only one.
    pub(crate) fn fixed_size(self) -> Option<u64> {
        match self {
            Self::Doorbells => Some(nbio::PROCESS_DOORBELLS_SIZE.into()),
            Self::FlushPage => Some(PAGE_SIZE),
            _ => None,
        }
    }
}

/// Where a buffer is, and which address spaces have it, each under a key.
pub(super) struct Reservation {
    pub(super) storage: Arc<Storage>,
    pub(super) links: SmallVec<(Arc<Vm>, u64)>,
}

/// A buffer as eviction holds it: this does not count as a use.
#[pin_data]
pub(crate) struct Bo {
    pub(crate) id: u64,
    /// In bytes, and whole pages.
    pub(crate) size: u64,
    pub(crate) kind: Kind,
    pub(crate) device: Arc<BoDevice>,
    pub(super) user_range: Option<UserRange>,
    /// These two pay for VRAM while it is evicted, even after its creator has exited.
    pub(super) account: Arc<Account>,
    pub(super) memcg: Option<Memcg>,
    _charges: (Charge, Counted),
    #[pin]
    pub(super) reservation: Mutex<Reservation>,
    #[pin]
    pub(super) window: Window<Arc<Storage>>,
    /// The storage for the driver's own accesses, unless it is being exchanged.
    #[pin]
    settled: Mutex<Option<Arc<Storage>>>,
}

impl Bo {
    /// Makes a buffer for the owner of `vm`.
    pub(super) fn new(
        vm: &Vm,
        kind: Kind,
        size: u64,
        storage: Arc<Storage>,
        user_range: Option<UserRange>,
    ) -> Result<Arc<Self>> {
        let id = NEXT_PAGE.fetch_add(size / PAGE_SIZE, Relaxed);
        let bo = try_pin_init!(Self {
            _charges: (vm.account.charge_metadata(RECORD_SIZE)?, usage::BUFFERS.count(1)),
            window <- Window::new(vm.device.node.clone(), id, size, storage.clone()),
            id,
            size,
            kind,
            device: vm.device.clone(),
            user_range,
            account: vm.account.clone(),
            memcg: matches!(kind, Kind::Vram { .. }).then(|| Memcg::of(&vm.account.mm)),
            settled <- new_mutex!(Some(storage.clone())),
            reservation <- new_mutex!(Reservation { storage, links: SmallVec::default() }),
        });
        Arc::pin_init(bo, GFP_CHARGED)
    }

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
        matches!(self.settled.lock().as_deref(), Some(Storage::Vram(_)))
    }

    /// Whether a GPU may be allowed to write to it.
    pub(super) fn is_writable(&self) -> bool {
        (self.user_range.as_ref()).is_none_or(|range| range.observer().writable)
    }

    /// Whether `vm` is of another GPU than the buffer.
    pub(super) fn is_peer(&self, vm: &Vm) -> bool {
        !Arc::ptr_eq(&self.device, &vm.device)
    }

    /// Reads or writes without allocating or faulting. Fails with `EAGAIN` during a move.
    pub(crate) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        match &self.user_range {
            Some(range) => range.transfer(offset, transfer),
            None => (self.settled.lock().as_ref().ok_or(EAGAIN)?).transfer(offset, transfer),
        }
    }

    /// Makes all mappings show the pages that the process has now. Returns the bytes it lacks.
    pub(super) fn refresh(&self, walk: &Walk<'_>) -> Result<u64> {
        let Some(range) = &self.user_range else {
            return Ok(0);
        };
        let pages = range.pages(walk, range.observer().request(Holes::Skip))?;
        let missing = self.size - pages.runs().size();
        let mut reservation = self.reservation.lock();
        // Pages that were only write-protected, as by a fork, often come back as they were.
        let is_same = |old: &UserPages| old.runs()[..] == pages.runs()[..];
        if !matches!(&*reservation.storage, Storage::User(old) if is_same(old)) {
            self.exchange(&mut reservation, Storage::User(pages).shared()?, || Ok(()))?;
        }
        Ok(missing)
    }

    /// Makes every mapping, the CPU's and the GPUs', show `storage`, or changes nothing.
    ///
    /// `fill` runs while nothing can touch the buffer. Only its users' queues stop for that.
    pub(super) fn exchange(
        &self,
        reservation: &mut Reservation,
        storage: Arc<Storage>,
        fill: impl FnOnce() -> Result,
    ) -> Result {
        let links = &*reservation.links;
        let mut pauses = KVec::with_capacity(links.len(), GFP_KERNEL)?;
        let mut moves = KVec::with_capacity(links.len(), GFP_KERNEL)?;
        for (vm, key) in links {
            // A GPU that is unbound reaches nothing any more.
            if vm.device.check_bound().is_ok() {
                moves.push_within_capacity(vm.prepare_move(*key, &storage, self.is_peer(vm))?)?;
            }
        }

        let trigger = match self.kind {
            Kind::User(_) => EvictionTrigger::Userptr,
            _ => EvictionTrigger::Vram,
        };
        let mut window = self.window.close();
        for (vm, _) in links {
            pauses.push_within_capacity(vm.pause(Some(trigger)))?;
        }
        *self.settled.lock() = None;
        let result = fill();
        if result.is_ok() {
            window.show(storage.clone());
            drop(window);
            moves.drain_all().for_each(|prepared| prepared.commit());
            reservation.storage = storage;
        }
        *self.settled.lock() = Some(reservation.storage.clone());
        result
    }
}
