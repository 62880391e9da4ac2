// SPDX-License-Identifier: GPL-2.0

//! One GPU's memory manager, which moves VRAM buffers to system memory and back.
//!
//! An evicted buffer stays mapped, so its users stop only while it is copied. Processes that
//! together need more than there is therefore all make progress, and never take turns.

use kernel::{
    mm::Mm,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::Msecs,
};

use super::{
    account::{Account, Accounts, OpenAccount, SystemQuotas},
    bo::{Bo, Kind, Reservation},
    device::BoDevice,
    peer::PeerLinks,
    storage::Storage,
};
use crate::{
    gpu::{Copier, Engine, Hardware, Running, Vram},
    hw::{copy::Command, gmc},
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
}

impl Engine for MemoryManager {
    /// Buffers stay, so that their owners can still free them.
    fn shut_down(&self) {
        *self.dmem.lock() = None;
        self.peers.revoke();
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
        let manager = try_pin_init!(Self {
            device: Arc::new(device, GFP_KERNEL)?,
            accounts: Accounts::new(quotas, hardware.vram_size)?,
            restore_work: Work::new()?,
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

    /// The bytes of VRAM that no buffer is in.
    pub(crate) fn free_vram(&self) -> u64 {
        let resident = self.ledger.lock().resident_bytes();
        self.device.hardware.vram_size.saturating_sub(resident)
    }

    /// The bytes that GTT buffers and evicted VRAM may take, and do, on all GPUs together.
    pub(crate) fn gtt_size_and_use(&self) -> (u64, u64) {
        self.accounts.quotas.buffers.size_and_use()
    }

    /// Charges `size` bytes of VRAM to the caller's dmem cgroup.
    pub(super) fn charge_dmem(&self, size: u64) -> Result<cgroup::Charge> {
        let charge = self.dmem.lock().as_ref().ok_or(ENODEV)?.charge(size);
        charge.map_err(|error| match error {
            EAGAIN => reject!(ENOMEM, "size {size} is more than dmem.max leaves"),
            _ => error,
        })
    }

    /// Allocates VRAM, evicting other accounts' buffers for it. If none of those can leave, the
    /// new buffer starts out evicted itself.
    pub(super) fn find_room(&self, account: &Account, size: u64) -> Result<Arc<Storage>> {
        let vram = &self.device.vram;
        if let Some(blocks) = vram.allocate(size)? {
            return Storage::Vram(blocks).shared();
        }
        let _pressure = self.pressure.lock();
        let mut spared = KVec::from_elem(account.id, 1, GFP_KERNEL)?;
        loop {
            if let Some(blocks) = vram.allocate(size)? {
                return Storage::Vram(blocks).shared();
            }
            breathe()?;
            let needed = size.saturating_sub(vram.available());
            let Some(victim) = self.ledger.lock().victim(needed, &spared).cloned() else {
                return Storage::system(&self.device, account, size);
            };
            if self.evict(&victim, &mut victim.reservation.lock()).is_err() {
                spared.push(victim.account.id, GFP_KERNEL)?;
            }
        }
    }

    /// Evicts every buffer, and lets none return until [`Self::reoccupy`], even after a failure.
    pub(crate) fn vacate(&self) -> Result {
        let mut vacated = self.pressure.lock();
        *vacated = true;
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
            let blocks = self.device.vram.allocate(bo.size)?.ok_or(ENOSPC)?;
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
        let commands = bus.runs().iter().flat_map(|run| {
            let parts = blocks.runs().within(run.offset..run.offset + run.size);
            parts.map(move |part| {
                let system = gmc::system_address(run.address + (part.offset - run.offset));
                let (vram, size) = (gmc::vram_address(part.address), part.size);
                let (from, to) = match from {
                    Side::Resident => (Some(vram), system),
                    Side::Evicted => (Some(system), vram),
                };
                Command { to, from, size }
            })
        });

        let key = key(bo).ok_or(EINVAL)?;
        if !self.ledger.lock().begin_move(from, key)? {
            // Its last user has gone.
            return Ok(());
        }
        let result = bo.exchange(reservation, storage.clone(), || {
            self.device.vram.copier.run(commands)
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
