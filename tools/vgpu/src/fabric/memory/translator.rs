// SPDX-License-Identifier: GPL-2.0

//! Follows GPU addresses through a hub and the bus.

use super::bus::Bus;
use super::hub::VmHub;
use super::{AccessError, BarAddress, Extent, HostSlice, Physical, Target};
use crate::chip::PAGE_SIZE;
use crate::fabric::pci::Bar;
use parking_lot::{MutexGuard, RwLockReadGuard};
use std::cell::Cell;
use std::sync::atomic::Ordering;
use vgpu_shader::Access;

/// Keeps both locked, as the locks would otherwise cost a run of pages more than the look-ups.
pub struct Translator<'a> {
    pub(super) vmid: u8,
    pub(super) hub: MutexGuard<'a, VmHub>,
    pub(super) resolver: Resolver<'a>,
}

impl Translator<'_> {
    pub fn translate(&mut self, address: u64, access: Access) -> Result<Extent, AccessError> {
        // Tables that are out of reach say nothing of whether the address is mapped.
        let cut_off = Cell::new(None);
        let read_entry = |at| match self.resolver.resolve(at, 8, Access::Read) {
            Ok(Target::Memory(entry)) => Some(entry.atomic_u64()?.load(Ordering::Acquire)),
            Err(abort) if !self.resolver.bus.decode.bus_master => {
                cut_off.set(Some(abort));
                None
            }
            _ => None,
        };
        let result = self.hub.translate(self.vmid, address, access, read_entry);
        result.map_err(|error| cut_off.get().unwrap_or(error))
    }

    /// Translates and resolves `len` bytes that lie within one page.
    pub fn locate(
        &mut self,
        address: u64,
        len: usize,
        access: Access,
    ) -> Result<Target, AccessError> {
        let start = self.translate(address, access)?.start;
        self.resolver.resolve(start, len, access)
    }

    /// Like [`Translator::locate`] for a whole page, and for as many more as its entry maps.
    pub fn locate_extent(&mut self, page: u64, access: Access) -> Result<Target, AccessError> {
        let extent = self.translate(page, access)?;
        let resolve = |len| self.resolver.resolve(extent.start, len as usize, access);
        resolve(extent.len).or_else(|_| resolve(PAGE_SIZE))
    }
}

/// The part of the way that comes after the page tables.
pub struct Resolver<'a> {
    pub(super) vram: HostSlice,
    pub(super) bus: RwLockReadGuard<'a, Bus>,
}

impl Resolver<'_> {
    /// What the `len` bytes at `physical` are.
    pub fn resolve(
        &self,
        physical: Physical,
        len: usize,
        access: Access,
    ) -> Result<Target, AccessError> {
        let target = match physical {
            Physical::Vram(offset) => self.vram.get(offset, len).map(Target::Memory),
            Physical::Bus(address) => self.resolve_on_bus(address, len, access),
        };
        target.ok_or(AccessError::MasterAbort(physical))
    }

    fn resolve_on_bus(&self, address: u64, len: usize, access: Access) -> Option<Target> {
        if !self.bus.decode.bus_master {
            return None;
        }
        match self.bus.own_bar(address) {
            Some((Bar::Vram, offset)) => self.vram.get(offset, len).map(Target::Memory),
            Some((bar, offset)) => Some(Target::Bar(BarAddress {
                peer: None,
                bar,
                offset,
            })),
            None => (self
                .bus
                .memory(address, len, access == Access::Write)
                .map(Target::Memory))
            .or_else(|| self.bus.peer_target(address, len)),
        }
    }
}
