// SPDX-License-Identifier: GPL-2.0

//! One GPU's memory manager, which moves VRAM buffers to system memory and back.
//!
//! An evicted buffer stays mapped, so its users stop only while it is copied. Processes that
//! together need more than there is therefore all make progress, and never take turns. Pages of
//! shared virtual memory get what buffers leave, and are the first to make room.

use core::ops::Range;
use kernel::{
    mm::Mm,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::Msecs,
};

use super::{
    account::{Account, Accounts, OpenAccount, SystemQuotas, VramCharges},
    bo::{Bo, Kind, Reservation},
    device::BoDevice,
    migrate::{Chunk, Pool},
    peer::PeerLinks,
    storage::Storage,
    tenant::Tenant,
};
use crate::{
    gpu::{Copier, Direction, Engine, Hardware, Running, Vram},
    log::reject,
    logic::residency::{Key, Ledger, Side},
    sys::{cgroup, dma, drm, task::breathe, work::Work},
    usage,
};

/// How long no VRAM must have been freed before evicted buffers come back. A process that frees
/// and allocates in turn would otherwise have them moved to and fro.
const RESTORE_DELAY: Msecs = 100;

/// A buffer's name in the ledger, if it was allocated as VRAM.
fn key(bo: &Bo) -> Option<Key> {
    let (owner, size, id) = (bo.account.id, bo.size, bo.id);
    matches!(bo.kind, Kind::Vram { .. }).then_some(Key { owner, size, id })
}

/// The limit that a charge has met.
enum Full {
    Account,
    Dmem(Error),
}

/// Decides which of a GPU's buffers are in its VRAM.
#[pin_data]
pub(crate) struct MemoryManager {
    pub(crate) device: Arc<BoDevice>,
    accounts: Arc<Accounts>,
    restore_work: Arc<Work>,
    /// It bears the device's name, so it goes at unbind.
    #[pin]
    dmem: Mutex<Option<cgroup::Region>>,
    /// Held by whoever evicts for room or restores, so that the one does not undo the other.
    /// It says whether VRAM is being kept empty.
    #[pin]
    pressure: Mutex<bool>,
    #[pin]
    ledger: Mutex<Ledger<Arc<Bo>>>,
    pub(super) peers: Arc<PeerLinks>,
    pub(super) pool: Arc<Pool>,
}

impl Engine for MemoryManager {
    /// Buffers stay, so that their owners can still free them.
    fn shut_down(&self) {
        *self.dmem.lock() = None;
        self.peers.revoke();
        self.pool.shut_down();
        self.device.dma.revoke();
    }
}

impl MemoryManager {
    pub(crate) fn start(
        hardware: &Arc<Hardware>,
        copier: &Arc<Copier>,
        node: drm::Device,
        quotas: &SystemQuotas,
    ) -> Result<Running<Self>> {
        let device = BoDevice {
            hardware: hardware.clone(),
            node,
            vram: Vram::new(hardware, copier)?,
            dma: dma::Domain::new(&hardware.function)?,
        };
        let (device, restore_work) = (Arc::new(device, GFP_KERNEL)?, Work::new()?);
        let manager = try_pin_init!(Self {
            pool: Pool::new(&device, &restore_work)?,
            device,
            accounts: Accounts::new(quotas, hardware.vram_size)?,
            restore_work,
            dmem <- new_mutex!(Some(cgroup::Region::new(hardware.device(), hardware.vram_size)?)),
            pressure <- new_mutex!(false),
            ledger <- new_mutex!(Ledger::new()),
            peers: PeerLinks::new()?,
        });
        let manager = Arc::pin_init(manager, GFP_KERNEL)?;
        let mut running = Running::new(manager.clone());
        running.spawn(&manager.device.vram.scrub_work, |this| {
            this.device.vram.scrub()
        })?;
        running.spawn(&manager.restore_work, |this| this.restore_all())?;
        Ok(running)
    }

    /// The account of the calling process, whose address space is `mm`.
    pub(crate) fn account(&self, mm: &Mm) -> Result<OpenAccount> {
        self.accounts.open(mm)
    }

    /// The bytes of VRAM that hold neither a buffer nor migrated pages.
    pub(crate) fn free_vram(&self) -> u64 {
        let resident = self.ledger.lock().resident_bytes() + self.pool.bytes.get();
        self.device.hardware.vram_size.saturating_sub(resident)
    }

    /// The bytes that GTT buffers and evicted VRAM may take, and do, on all GPUs together.
    pub(crate) fn gtt_size_and_use(&self) -> (u64, u64) {
        self.accounts.quotas.buffers.size_and_use()
    }

    /// Charges `size` bytes of VRAM to `account` and to the caller's dmem cgroup. To fit them in, it
    /// evicts the account's own chunks with an ID below `evictable`. Else it says which is full.
    fn try_charge(
        &self,
        account: &Arc<Account>,
        size: u64,
        evictable: u64,
    ) -> Result<VramCharges, Full> {
        let charge = || {
            let own = account.charge_vram(size).ok_or(Full::Account)?;
            let dmem = self
                .dmem
                .lock()
                .as_ref()
                .ok_or(Full::Dmem(ENODEV))?
                .charge(size);
            Ok((own, dmem.map_err(Full::Dmem)?))
        };
        let mut result = charge();
        if result.is_err() && !account.exceeds_vram_limit(size) {
            let _ = self.pool.evict_until(evictable, Some(account), || {
                result = charge();
                result.is_ok()
            });
        }
        result
    }

    /// Charges for a buffer.
    pub(super) fn charge_vram(&self, account: &Arc<Account>, size: u64) -> Result<VramCharges> {
        (self.try_charge(account, size, u64::MAX)).map_err(|full| match full {
            Full::Account => reject!(
                ENOMEM,
                "size {size} is more than the {} bytes of VRAM left to it",
                account.vram_left()
            ),
            Full::Dmem(EAGAIN) => reject!(ENOMEM, "size {size} is more than dmem.max leaves"),
            Full::Dmem(error) => error,
        })
    }

    /// Finds VRAM for the pages that `tenant` has at `range`, within the limits of a buffer. To make
    /// room, it evicts only chunks with an ID below `evictable`.
    pub(super) fn find_chunk(
        &self,
        tenant: &Arc<Tenant>,
        range: Range<u64>,
        evictable: u64,
    ) -> Result<Option<Arc<Chunk>>> {
        // The dmem controller can charge none but the caller's own group, and a worker has another.
        if !tenant.group.shares_dmem_cgroup() {
            return Ok(None);
        }
        let size = range.end - range.start;
        match self.try_charge(&tenant.account, size, evictable) {
            Ok(charges)
                if self
                    .pool
                    .evict_until(evictable, None, || self.free_vram() >= size)? =>
            {
                self.pool.add(tenant, range, charges)
            }
            _ => Ok(None),
        }
    }

    /// Allocates VRAM, evicting other accounts' buffers for it. If none of those can leave, the
    /// new buffer starts out evicted itself.
    pub(super) fn find_room(
        &self,
        account: &Account,
        size: u64,
        contiguous: bool,
    ) -> Result<Arc<Storage>> {
        let vram = &self.device.vram;
        if let Some(blocks) = vram.allocate(size, contiguous)? {
            return Storage::Vram(blocks).shared();
        }
        let _pressure = self.pressure.lock();
        let newest = self.pool.next_id();
        let mut spared = KVec::from_elem(account.id, 1, GFP_KERNEL)?;
        loop {
            if let Some(blocks) = vram.allocate(size, contiguous)? {
                return Storage::Vram(blocks).shared();
            }
            breathe()?;
            let before = self.pool.bytes.get();
            // Pages that cannot leave are no reason to fail.
            let _ = self
                .pool
                .evict_until(newest, None, || self.free_vram() >= size);
            if self.pool.bytes.get() < before {
                continue;
            }
            let needed = size.saturating_sub(vram.available());
            let Some(victim) = self.ledger.lock().victim(needed, &spared).cloned() else {
                return Storage::system(&self.device, account, size);
            };
            if self.evict(&victim, &mut victim.reservation.lock()).is_err() {
                spared.push(victim.account.id, GFP_KERNEL)?;
            }
        }
    }

    /// Sends all migrated pages home, and lets none return until [`Self::reoccupy`].
    pub(crate) fn send_pages_home(&self) -> Result {
        self.pool.vacate()
    }

    /// Empties the VRAM, and lets nothing return until [`Self::reoccupy`], even after a failure.
    pub(crate) fn vacate(&self) -> Result {
        let mut vacated = self.pressure.lock();
        *vacated = true;
        self.send_pages_home()?;
        loop {
            let Some(victim) = self.ledger.lock().victim(0, &[]).cloned() else {
                return Ok(());
            };
            self.evict(&victim, &mut victim.reservation.lock())?;
        }
    }

    /// Undoes [`Self::vacate`], in the background.
    pub(crate) fn reoccupy(&self) {
        *self.pressure.lock() = false;
        self.pool.reopen();
        self.restore_soon();
    }

    /// Lets a new buffer be evicted and restored, if it is VRAM, while the result lives.
    pub(super) fn add(self: &Arc<Self>, bo: Arc<Bo>) -> Result<ManagedBo> {
        match key(&bo) {
            Some(key) if bo.is_in_vram() => {
                self.ledger.lock().enter(Side::Resident, key, bo.clone())?
            }
            Some(key) => {
                self.ledger.lock().enter(Side::Evicted, key, bo.clone())?;
                self.restore_soon();
            }
            None => {}
        }
        let manager = self.clone();
        Ok(ManagedBo { manager, bo })
    }

    fn restore_soon(&self) {
        self.restore_work.run_after(RESTORE_DELAY);
    }

    /// Brings back the evicted buffers that there is room for.
    fn restore_all(&self) {
        let mut previous = Key::FIRST;
        loop {
            let vacated = self.pressure.lock();
            let room = self.free_vram();
            let next = (self.ledger.lock().next_to_restore(previous, room))
                .map(|(key, bo)| (key, bo.clone()));
            let Some((key, bo)) = next.filter(|_| !*vacated) else {
                return;
            };
            previous = key;
            if self.restore(&bo, &mut bo.reservation.lock()).is_err() {
                // It works where it is, so there is no hurry.
                self.restore_work.run_after(10 * RESTORE_DELAY);
            }
        }
    }

    /// Moves a buffer, if it is in VRAM, to system memory that its owner pays for.
    fn evict(&self, bo: &Bo, reservation: &mut Reservation) -> Result {
        if let (Some(memcg), true) = (&bo.memcg, reservation.storage.is_vram()) {
            memcg.scope(|| {
                let storage = Storage::system(&self.device, &bo.account, bo.size)?;
                self.move_to(bo, reservation, storage)
            })?;
            usage::EVICTIONS.increment();
        }
        Ok(())
    }

    fn restore(&self, bo: &Bo, reservation: &mut Reservation) -> Result {
        if !reservation.storage.is_vram() {
            let contiguous = matches!(
                bo.kind,
                Kind::Vram {
                    contiguous: true,
                    ..
                }
            );
            let blocks = self
                .device
                .vram
                .allocate(bo.size, contiguous)?
                .ok_or(ENOSPC)?;
            self.move_to(bo, reservation, Storage::Vram(blocks).shared()?)?;
            usage::RESTORES.increment();
        }
        Ok(())
    }

    fn move_to(&self, bo: &Bo, reservation: &mut Reservation, storage: Arc<Storage>) -> Result {
        let old = reservation.storage.clone();
        let (from, blocks, pages) = match (&*old, &*storage) {
            (Storage::Vram(blocks), _) => (Side::Resident, blocks, &storage),
            (_, Storage::Vram(blocks)) => (Side::Evicted, blocks, &old),
            _ => return Err(EINVAL),
        };
        let bus = self.device.dma.map(pages.clone(), Storage::for_dma)?;
        let direction = match from {
            Side::Resident => Direction::ToSystem,
            Side::Evicted => Direction::ToVram,
        };
        let key = key(bo).ok_or(EINVAL)?;
        if !self.ledger.lock().begin_move(from, key)? {
            // Its last user has gone.
            return Ok(());
        }
        let result = bo.exchange(reservation, storage.clone(), || {
            self.device.vram.copy(direction, bus.runs(), blocks.runs())
        });
        let left = if result.is_ok() { from } else { from.other() };
        self.ledger.lock().leave(left, key);
        result
    }
}

/// A buffer's entry in its manager's ledger.
pub(super) struct ManagedBo {
    pub(super) manager: Arc<MemoryManager>,
    pub(super) bo: Arc<Bo>,
}

impl Drop for ManagedBo {
    fn drop(&mut self) {
        let Some(key) = key(&self.bo) else { return };
        let mut ledger = self.manager.ledger.lock();
        ledger.leave(Side::Evicted, key);
        if ledger.leave(Side::Resident, key).is_some() && ledger.any_evicted() {
            self.manager.restore_soon();
        }
    }
}
