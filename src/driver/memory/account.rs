// SPDX-License-Identifier: GPL-2.0

//! Who pays for VRAM.

use kernel::{
    mm::Mm,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

use super::DeviceMemory;
use crate::{
    driver::log::reject,
    module_parameters,
    sys::cgroup::{self, GFP_CHARGED},
};

static NEXT_ID: Atomic<u64> = Atomic::new(1);

/// What one process has allocated of one GPU's VRAM, evicted or not.
pub(super) struct Account {
    pub(super) id: u64,
    /// The process, whose memory cgroup pays for what is evicted.
    pub(super) mm: ARef<Mm>,
    limit: u64,
    used: Atomic<u64>,
}

impl Account {
    pub(super) fn new(mm: &Mm, device: &DeviceMemory) -> Result<Arc<Self>> {
        let limit = match module_parameters::vram_limit_mb.value() {
            0 => device.vram_size(),
            megabytes => device.vram_size().min(u64::from(megabytes) << 20),
        };
        let account = Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            mm: mm.into(),
            limit,
            used: Atomic::new(0),
        };
        Ok(Arc::new(account, GFP_CHARGED)?)
    }

    /// The bytes that are charged.
    pub(super) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The bytes that may still be charged.
    pub(super) fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used.load(Relaxed))
    }

    /// Charges the process and the caller's dmem cgroup, or fails with `ENOMEM`.
    pub(super) fn charge(self: &Arc<Self>, device: &DeviceMemory, size: u64) -> Result<Charge> {
        // The controller's counter is signed, and must not see a size that would wrap it.
        let group = device.charge_cgroup(size.min(self.limit))?;
        let mut used = self.used.load(Relaxed);
        while size <= self.limit - used {
            match self.used.cmpxchg(used, used + size, Relaxed) {
                Ok(_) => {
                    return Ok(Charge {
                        account: self.clone(),
                        size,
                        _group: group,
                    })
                }
                Err(now) => used = now,
            }
        }
        Err(reject!(
            ENOMEM,
            "size {} is more than the {} bytes of VRAM left to it",
            size,
            self.limit - used
        ))
    }
}

/// One buffer's part in an account.
pub(super) struct Charge {
    pub(super) account: Arc<Account>,
    size: u64,
    _group: cgroup::Charge,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.used.fetch_sub(self.size, Relaxed);
    }
}
