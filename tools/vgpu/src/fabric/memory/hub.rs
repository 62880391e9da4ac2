// SPDX-License-Identifier: GPL-2.0

//! A memory hub: its registers, apertures and TLB.
//!
//! Registers go by GFXHUB's numbers in both hubs.

use super::walk::{Leaf, Pte, Tables, LARGE_SHIFT};
use super::{AccessError, Extent, Invalidation, Physical};
use crate::bits::{pair, split, Bits};
use crate::chip::regs::*;
use crate::chip::{FB_BASE, PAGE_SIZE, VMIDS};
use std::ops::{Range, RangeInclusive};
use vgpu_shader::Access;

pub const REGISTERS: RangeInclusive<u32> = VM_L2_CNTL..=MC_VM_MX_L1_TLB_CNTL;
const INVALIDATE_REQUESTS: Range<u32> = VM_INVALIDATE_ENG0_REQ..VM_INVALIDATE_ENG0_ACK;
const CONTEXT_CNTL_DEFAULT: u32 = 0x007f_fe80;
const APERTURE_SHIFT: u32 = 24;
const SYSTEM_APERTURE_SHIFT: u32 = 18;
const SMALL_TLB_ENTRIES: usize = 4096;
const LARGE_TLB_ENTRIES: usize = 512;

/// Why a hub refused an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtectionFault {
    /// The hub or the context is disabled, or the address is outside its range.
    Range,
    NotPresent,
    Permission,
}

#[derive(Clone, Copy, Default)]
struct Cached {
    page: u64,
    epoch: u64,
    entry: Pte,
}

pub struct VmHub {
    registers: Vec<u32>,
    /// For each VMID, direct-mapped entries for small pages and then for large ones. An entry
    /// counts while its epoch is the VMID's.
    tlbs: [Vec<Cached>; VMIDS],
    epochs: [u64; VMIDS],
    /// For each VMID, RETRY_DISABLE of its SH_MEM_CONFIG.
    retry_disabled: [bool; VMIDS],
}

impl VmHub {
    pub fn new(vram_size: u64) -> Self {
        let mut hub = Self {
            registers: vec![0; REGISTERS.count()],
            tlbs: Default::default(),
            epochs: [1; VMIDS],
            retry_disabled: [false; VMIDS],
        };
        let top = FB_BASE + vram_size - 1;
        *hub.register(MC_VM_FB_LOCATION_BASE) = (FB_BASE >> APERTURE_SHIFT) as u32;
        *hub.register(MC_VM_FB_LOCATION_TOP) = (top >> APERTURE_SHIFT) as u32;
        *hub.register(MC_VM_AGP_BOT) = 0xff_ffff;
        for vmid in 0..VMIDS as u32 {
            *hub.register(VM_CONTEXT0_CNTL + vmid) = CONTEXT_CNTL_DEFAULT;
        }
        hub
    }

    fn register(&mut self, index: u32) -> &mut u32 {
        &mut self.registers[(index - VM_L2_CNTL) as usize]
    }

    /// A read from the bus. One of a semaphore takes it, and gives 1 if it was free.
    pub fn read_register(&mut self, index: u32) -> u32 {
        match index {
            VM_INVALIDATE_ENG0_SEM..VM_INVALIDATE_ENG0_REQ => {
                !std::mem::replace(self.register(index), 1) & 1
            }
            _ => self.read(index),
        }
    }

    fn read(&self, index: u32) -> u32 {
        self.registers[(index - VM_L2_CNTL) as usize]
    }

    fn read_context(&self, first: u32, vmid: u8) -> u64 {
        let index = (first - VM_L2_CNTL) as usize + 2 * usize::from(vmid);
        pair(&self.registers, index)
    }

    /// Writes a register, and returns the invalidation that this has acknowledged.
    pub fn write(&mut self, index: u32, value: u32) -> Option<Invalidation> {
        *self.register(index) = value;
        if index == VM_L2_PROTECTION_FAULT_CNTL && value.bit(0) {
            *self.register(VM_L2_PROTECTION_FAULT_STATUS) = 0;
            *self.register(index) &= !1;
        }
        if !INVALIDATE_REQUESTS.contains(&index) {
            return None;
        }
        let engine = index - VM_INVALIDATE_ENG0_REQ;
        let range = self.read_context(VM_INVALIDATE_ENG0_ADDR_RANGE_LO32, engine as u8);
        let asked = Invalidation::requested(value, range);
        self.invalidate(&asked);
        *self.register(VM_INVALIDATE_ENG0_ACK + engine) = asked.vmids.into();
        Some(asked)
    }

    pub fn invalidate(&mut self, asked: &Invalidation) {
        const PAGES_IN_LARGE: u64 = (1 << LARGE_SHIFT) / PAGE_SIZE;
        for vmid in (0..VMIDS).filter(|vmid| asked.vmids >> vmid & 1 != 0) {
            if asked.is_total() {
                self.epochs[vmid] += 1;
                continue;
            }
            let start = self.read_context(VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32, vmid as u8);
            for (index, cached) in self.tlbs[vmid].iter_mut().enumerate() {
                let large = start.bits(35, 0) + cached.page * PAGES_IN_LARGE;
                let is_covered = match index < SMALL_TLB_ENTRIES {
                    true => asked.small && asked.overlaps(cached.page, 1),
                    false => asked.large && asked.overlaps(large, PAGES_IN_LARGE),
                };
                if is_covered {
                    *cached = Cached::default();
                }
            }
        }
    }

    /// Page tables are walked only with both levels of the TLB on, in the advanced driver model.
    fn is_enabled(&self) -> bool {
        let l1 = self.read(MC_VM_MX_L1_TLB_CNTL);
        l1.bit(0) && l1.bit(6) && self.read(VM_L2_CNTL).bit(0)
    }

    pub fn disable_retry(&mut self, vmid: u8, disabled: bool) {
        self.retry_disabled[usize::from(vmid)] = disabled;
    }

    /// `read` fetches a page table entry.
    pub fn translate(
        &mut self,
        vmid: u8,
        address: u64,
        access: Access,
        read: impl Fn(Physical) -> Option<u64>,
    ) -> Result<Extent, AccessError> {
        const RETRY_PERMISSION_OR_INVALID_PAGE_FAULT: u32 = 7;
        let address = address.bits(47, 0);
        let rest_of_large = |at: u64| (1 << LARGE_SHIFT) - at.bits(LARGE_SHIFT - 1, 0);
        if vmid == 0 {
            if let Some(start) = self.through_aperture(address) {
                let len = rest_of_large(address);
                return Ok(Extent {
                    start,
                    len,
                    is_uncached: false,
                });
            }
        }

        let control = self.read(VM_CONTEXT0_CNTL + u32::from(vmid));
        let page = address / PAGE_SIZE;
        let start = self.read_context(VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32, vmid);
        let end = self.read_context(VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32, vmid);
        if !self.is_enabled() || !control.bit(0) || !(start..=end).contains(&page) {
            return Err(AccessError::Protection(ProtectionFault::Range));
        }
        let retries = vmid != 0
            && control.bit(RETRY_PERMISSION_OR_INVALID_PAGE_FAULT)
            && !self.retry_disabled[usize::from(vmid)];
        let refuse = |why, retries| match retries {
            true => AccessError::Retry(why),
            false => AccessError::Protection(why),
        };

        let tables = Tables {
            root: Pte(self.read_context(VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32, vmid)),
            depth: control.bits(2, 1),
            block_size: control.bits(6, 3),
            fb_offset: self.aperture(MC_VM_FB_OFFSET),
        };
        let epoch = self.epochs[usize::from(vmid)];
        let tlb = &mut self.tlbs[usize::from(vmid)];
        tlb.resize(SMALL_TLB_ENTRIES + LARGE_TLB_ENTRIES, Cached::default());
        let offset = (page - start) * PAGE_SIZE;
        let large_page = offset >> LARGE_SHIFT;
        let small = (page ^ page >> 12) as usize % SMALL_TLB_ENTRIES;
        let large = SMALL_TLB_ENTRIES + large_page as usize % LARGE_TLB_ENTRIES;
        let find = |index: usize, page| {
            let cached = tlb[index];
            ((cached.page, cached.epoch) == (page, epoch)).then_some(cached.entry)
        };
        let cached = find(small, page).map(Leaf::Small);
        let leaf = cached.or_else(|| find(large, large_page).map(Leaf::Large));
        let leaf = leaf.or_else(|| tables.walk(offset, read));
        let (entry, more_pages) = match leaf.ok_or(refuse(ProtectionFault::NotPresent, retries))? {
            Leaf::Small(entry) => {
                tlb[small] = Cached { page, epoch, entry };
                (entry, 0)
            }
            Leaf::Large(entry) => {
                tlb[large] = Cached {
                    page: large_page,
                    epoch,
                    entry,
                };
                let pages = rest_of_large(offset) / PAGE_SIZE;
                let more_pages = (end - page).min(pages - 1);
                (entry.narrow(offset, LARGE_SHIFT), more_pages)
            }
        };
        if !entry.allows(access) {
            let retries = retries && !entry.forbids_retry();
            return Err(refuse(ProtectionFault::Permission, retries));
        }
        let len = (1 + more_pages) * PAGE_SIZE - address % PAGE_SIZE;
        Ok(Extent {
            start: entry.page(address % PAGE_SIZE, tables.fb_offset),
            // An aperture may begin at the next boundary.
            len: len.min(rest_of_large(address)),
            is_uncached: entry.is_uncached(),
        })
    }

    fn aperture(&self, index: u32) -> u64 {
        u64::from(self.read(index).bits(23, 0)) << APERTURE_SHIFT
    }

    fn through_aperture(&self, address: u64) -> Option<Physical> {
        let [low, high] = [
            MC_VM_SYSTEM_APERTURE_LOW_ADDR,
            MC_VM_SYSTEM_APERTURE_HIGH_ADDR,
        ]
        .map(|index| u64::from(self.read(index).bits(29, 0)));
        if !(low..=high).contains(&(address >> SYSTEM_APERTURE_SHIFT)) {
            return None;
        }
        let offset_in = |bottom, top| {
            let range = self.aperture(bottom)..self.aperture(top) + (1 << APERTURE_SHIFT);
            range.contains(&address).then(|| address - range.start)
        };
        if let Some(offset) = offset_in(MC_VM_FB_LOCATION_BASE, MC_VM_FB_LOCATION_TOP) {
            return Some(Physical::Vram(offset));
        }
        let offset = offset_in(MC_VM_AGP_BOT, MC_VM_AGP_TOP)?;
        Some(Physical::Bus(self.aperture(MC_VM_AGP_BASE) + offset))
    }

    /// Records a fault in the status registers, and returns whether it is to interrupt.
    pub fn latch_fault(
        &mut self,
        vmid: u8,
        address: u64,
        access: Access,
        why: ProtectionFault,
    ) -> bool {
        let (permission_bit, interrupt_enable) = match (why, access) {
            (ProtectionFault::Range, _) => (0, 9),
            (ProtectionFault::NotPresent, _) => (0, 15),
            (ProtectionFault::Permission, Access::Read) => (1, 17),
            (ProtectionFault::Permission, Access::Write) => (2, 19),
            (ProtectionFault::Permission, Access::Execute) => (3, 21),
        };
        if self.read(VM_L2_PROTECTION_FAULT_STATUS) == 0 {
            let [low, high] = split(address.bits(47, 12));
            *self.register(VM_L2_PROTECTION_FAULT_STATUS) = 0u32
                .with_bits(7, 4, 1u8 << permission_bit)
                .with_bit(18, access == Access::Write)
                .with_bits(23, 20, vmid);
            *self.register(VM_L2_PROTECTION_FAULT_ADDR_LO32) = low;
            *self.register(VM_L2_PROTECTION_FAULT_ADDR_LO32 + 1) = high;
        } else {
            const MORE_FAULTS: u32 = 1;
            *self.register(VM_L2_PROTECTION_FAULT_STATUS) |= MORE_FAULTS;
        }
        let control = self.read(VM_CONTEXT0_CNTL + u32::from(vmid));
        control.bit(interrupt_enable)
    }
}
