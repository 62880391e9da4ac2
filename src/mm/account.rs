// SPDX-License-Identifier: GPL-2.0

//! Who pays for memory.

use core::ops::Deref;
use kernel::{
    mm::Mm,
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

use crate::{
    collections::CountedMap,
    logic::quota::Limit,
    module_parameters,
    quota::{Charge, Quota},
    sys::{
        cgroup::{self, GFP_CHARGED},
        compat::parameter,
        pages::total_ram,
        task::User,
    },
};

static NEXT_ID: Atomic<u64> = Atomic::new(1);

/// The system memory that the driver may take for all GPUs. The kernel cannot reclaim it.
#[derive(Clone)]
pub(crate) struct SystemQuotas {
    pub(super) buffers: Arc<Quota>,
    metadata: Arc<Quota>,
}

impl SystemQuotas {
    pub(crate) fn new() -> Result<Self> {
        let part = total_ram() / 128;
        let quota = |unit, capacity, reserve| Quota::new(unit, Limit { capacity, reserve });
        Ok(Self {
            buffers: quota("bytes of GTT and evicted VRAM", 104 * part, 8 * part)?,
            metadata: quota("bytes of page tables and records", 9 * part, part)?,
        })
    }
}

/// What one process has allocated for one GPU.
pub(crate) struct Account {
    pub(super) id: u64,
    pub(super) mm: ARef<Mm>,
    user: User,
    quotas: SystemQuotas,
    vram_limit: u64,
    vram_used: Atomic<u64>,
}

impl Account {
    /// Opens an account for the calling process, whose address space is `mm`.
    fn new(mm: &Mm, quotas: &SystemQuotas, vram_size: u64) -> Result<Arc<Self>> {
        let account = Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            mm: mm.into(),
            user: User::current(),
            quotas: quotas.clone(),
            vram_limit: match parameter(&module_parameters::vram_limit_mb) {
                0 => vram_size,
                megabytes => vram_size.min(u64::from(megabytes) << 20),
            },
            vram_used: Atomic::new(0),
        };
        Ok(Arc::new(account, GFP_CHARGED)?)
    }

    /// The bytes of VRAM that are charged, evicted or not.
    pub(crate) fn vram_used(&self) -> u64 {
        self.vram_used.load(Relaxed)
    }

    /// The bytes of VRAM that may still be charged.
    pub(crate) fn vram_left(&self) -> u64 {
        self.vram_limit.saturating_sub(self.vram_used())
    }

    pub(super) fn charge_system(&self, size: u64) -> Result<Charge> {
        self.quotas.buffers.charge(self.user, size)
    }

    /// Charges for a page table, or for about as much as the driver's record of an object takes.
    pub(super) fn charge_metadata(&self, size: u64) -> Result<Charge> {
        self.quotas.metadata.charge(self.user, size)
    }

    /// Whether `size` bytes of VRAM are more than it may ever have.
    pub(super) fn exceeds_vram_limit(&self, size: u64) -> bool {
        size > self.vram_limit
    }

    pub(super) fn charge_vram(self: &Arc<Self>, size: u64) -> Option<VramCharge> {
        let mut used = self.vram_used();
        while size <= self.vram_limit - used {
            match self.vram_used.cmpxchg(used, used + size, Relaxed) {
                Ok(_) => return Some(VramCharge(self.clone(), size)),
                Err(now) => used = now,
            }
        }
        None
    }
}

/// The accounts of one GPU. A process has one, however many files it opens.
#[pin_data]
pub(super) struct Accounts {
    pub(super) quotas: SystemQuotas,
    vram_size: u64,
    /// By the address of the `mm_struct`.
    #[pin]
    open: Mutex<CountedMap<usize, Arc<Account>>>,
}

fn key(mm: &Mm) -> usize {
    core::ptr::from_ref(mm).addr()
}

impl Accounts {
    pub(super) fn new(quotas: &SystemQuotas, vram_size: u64) -> Result<Arc<Self>> {
        let accounts = pin_init!(Self {
            quotas: quotas.clone(),
            vram_size,
            open <- new_mutex!(CountedMap::new()),
        });
        Arc::pin_init(accounts, GFP_KERNEL)
    }

    /// The account of the calling process, whose address space is `mm`.
    pub(super) fn open(self: &Arc<Self>, mm: &Mm) -> Result<OpenAccount> {
        // Allocating under the lock would let one process's memory pressure stall all.
        let mut account = Account::new(mm, &self.quotas, self.vram_size)?;
        let node = CountedMap::node(key(mm), account.clone())?;
        let mut open = self.open.lock();
        match open.hold(&key(mm)) {
            Some(known) => account = known.clone(),
            None => open.insert_node(node),
        }
        Ok(OpenAccount(self.clone(), account))
    }
}

/// Keeps an account that of its process.
pub(crate) struct OpenAccount(Arc<Accounts>, Arc<Account>);

impl Deref for OpenAccount {
    type Target = Arc<Account>;

    fn deref(&self) -> &Arc<Account> {
        &self.1
    }
}

impl Drop for OpenAccount {
    fn drop(&mut self) {
        self.0.open.lock().release(&key(&self.mm));
    }
}

/// What VRAM counts against: its owner's account, and a dmem cgroup.
pub(super) type VramCharges = (VramCharge, cgroup::Charge);

/// Bytes of VRAM in an account.
pub(super) struct VramCharge(Arc<Account>, u64);

impl Drop for VramCharge {
    fn drop(&mut self) {
        self.0.vram_used.fetch_sub(self.1, Relaxed);
    }
}
