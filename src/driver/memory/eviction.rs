// SPDX-License-Identifier: GPL-2.0

//! Moving VRAM buffers to system memory and back.
//!
//! An evicted buffer stays mapped, so its users stop only while it is copied. Processes that
//! together need more than there is therefore all make progress, and never take turns.

use kernel::{prelude::*, sync::Arc, time::Msecs};

use super::{
    account::Account,
    buffer::{Contents, Extra, Layout},
    statistics,
    storage::Storage,
    DeviceMemory,
};
use crate::{
    hw::{copy::Command, gmc},
    logic::residency::{Key, Side},
    sys::{cgroup, dma, pages::breathe},
};

/// How long no VRAM must have been freed before evicted buffers come back. A process that frees
/// and allocates in turn would otherwise have them moved to and fro.
const RESTORE_DELAY: Msecs = 100;

impl DeviceMemory {
    /// The bytes of VRAM that no buffer is in.
    pub(super) fn free_vram(&self) -> u64 {
        self.vram_size()
            .saturating_sub(self.ledger.lock().resident_bytes())
    }

    /// Allocates VRAM, evicting other accounts' buffers for it. If none of those can leave, the
    /// new buffer starts out evicted itself.
    pub(super) fn find_room(&self, account: &Account, size: u64) -> Result<Arc<Storage>> {
        if let Some(blocks) = self.vram.allocate(size)? {
            return Storage::Vram(blocks).shared();
        }
        let _pressure = self.pressure.lock();
        let mut spared = KVec::from_elem(account.id, 1, GFP_KERNEL)?;
        loop {
            if let Some(blocks) = self.vram.allocate(size)? {
                return Storage::Vram(blocks).shared();
            }
            breathe()?;
            let needed = size.saturating_sub(self.vram.available());
            let Some(victim) = self.ledger.lock().victim(needed, &spared).cloned() else {
                return Storage::system(self, size);
            };
            let evicted = victim.evict(&mut victim.layout.lock());
            if let (Err(_), Some(key)) = (evicted, victim.key()) {
                spared.push(key.owner, GFP_KERNEL)?;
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
            victim.evict(&mut victim.layout.lock())?;
        }
    }

    /// Undoes [`Self::vacate`], in the background.
    pub(crate) fn reoccupy(&self) {
        *self.pressure.lock() = false;
        self.restore_soon();
    }

    pub(super) fn enter_in_ledger(&self, buffer: &Arc<Contents>, resident: bool) -> Result {
        let side = if resident {
            Side::Resident
        } else {
            Side::Evicted
        };
        self.ledger
            .lock()
            .enter(side, buffer.key().ok_or(EINVAL)?, buffer.clone())?;
        if !resident {
            self.restore_soon();
        }
        Ok(())
    }

    pub(super) fn remove_from_ledger(&self, buffer: &Contents) {
        let Some(key) = buffer.key() else { return };
        let mut ledger = self.ledger.lock();
        ledger.leave(Side::Evicted, key);
        if ledger.leave(Side::Resident, key).is_some() && ledger.any_evicted() {
            self.restore_soon();
        }
    }

    pub(super) fn restore_soon(&self) {
        self.restore_work.run_after(RESTORE_DELAY);
    }

    /// Brings back the evicted buffers that there is room for.
    pub(super) fn restore(&self) {
        let mut previous = Key::FIRST;
        loop {
            let vacated = self.pressure.lock();
            if *vacated {
                return;
            }
            let room = self.free_vram();
            let next = self
                .ledger
                .lock()
                .next_to_restore(previous, room)
                .map(|(key, buffer)| (key, buffer.clone()));
            let Some((key, buffer)) = next else { return };
            previous = key;
            if buffer.restore().is_err() {
                // It works where it is, so there is no hurry.
                self.restore_work.run_after(10 * RESTORE_DELAY);
            }
        }
    }
}

impl Contents {
    /// The buffer's name in the ledger, if it was allocated as VRAM.
    pub(super) fn key(&self) -> Option<Key> {
        Some(Key {
            owner: self.account()?.id,
            size: self.size,
            id: self.id,
        })
    }

    fn account(&self) -> Option<&Account> {
        match &self.extra {
            Extra::Charge(charge) => Some(&charge.account),
            _ => None,
        }
    }

    /// Moves the buffer, if it is in VRAM, to system memory that its owner pays for.
    pub(super) fn evict(&self, layout: &mut Layout) -> Result {
        let Some(account) = self.account().filter(|_| layout.storage.is_vram()) else {
            return Ok(());
        };
        cgroup::on_behalf_of(&account.mm, || {
            self.move_to(layout, Storage::system(&self.device, self.size)?)
        })?;
        statistics::EVICTIONS.count();
        Ok(())
    }

    fn restore(&self) -> Result {
        let mut layout = self.layout.lock();
        if layout.storage.is_vram() || layout.mappings.iter().any(|mapping| mapping.is_peer()) {
            return Ok(());
        }
        let blocks = self.device.vram.allocate(self.size)?.ok_or(ENOSPC)?;
        self.move_to(&mut layout, Storage::Vram(blocks).shared()?)?;
        statistics::RESTORES.count();
        Ok(())
    }

    fn move_to(&self, layout: &mut Layout, storage: Arc<Storage>) -> Result {
        let (old, device) = (layout.storage.clone(), &self.device);
        let (from, blocks, pages) = match (&*old, &*storage) {
            (Storage::Vram(blocks), Storage::System { pages, .. }) => {
                (Side::Resident, blocks, pages)
            }
            (Storage::System { pages, .. }, Storage::Vram(blocks)) => {
                (Side::Evicted, blocks, pages)
            }
            _ => return Err(EINVAL),
        };
        let bound = device.hardware.enter()?;
        let bus = dma::Mapping::of_ram(bound.as_ref(), pages.runs())?;
        let commands = bus.runs().iter().flat_map(|run| {
            blocks
                .runs()
                .within(run.offset..run.offset + run.size)
                .map(move |part| {
                    let system = gmc::system_address(run.address + (part.offset - run.offset));
                    let vram = gmc::vram_address(part.address);
                    let (source, to) = if from == Side::Resident {
                        (vram, system)
                    } else {
                        (system, vram)
                    };
                    Command {
                        to,
                        from: Some(source),
                        size: part.size,
                    }
                })
        });

        let key = self.key().ok_or(EINVAL)?;
        if !device.ledger.lock().begin_move(from, key)? {
            // Its last user has gone.
            return Ok(());
        }
        let result = self.exchange(layout, storage.clone(), || device.vram.copier.run(commands));
        device
            .ledger
            .lock()
            .leave(if result.is_ok() { from } else { from.other() }, key);
        result
    }
}
