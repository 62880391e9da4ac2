// SPDX-License-Identifier: GPL-2.0

//! Bus addresses for memory that a device and the CPU use at the same time.
//!
//! Such memory can never be bounced or synchronised, so a platform that would need to refuses it.
//! The owner of a mapping keeps the memory, stops the device using it, and drops the mapping,
//! all before the device is unbound.

use kernel::{
    bindings,
    device::{Bound, Device},
    error::to_result,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, atomic::Atomic},
};

use super::{
    bar::Region,
    pages::Page,
    runs::{Run, Runs},
};

extern "C" {
    fn rkfd_dma_mapping_error(device: *mut bindings::device, address: u64) -> c_int;
}

const BOTH_WAYS: bindings::dma_data_direction = bindings::dma_data_direction::DMA_BIDIRECTIONAL;
const RAM: c_ulong = bindings::DMA_ATTR_REQUIRE_COHERENT as c_ulong;
const BAR: c_ulong = bindings::DMA_ATTR_MMIO as c_ulong;

/// `Device` is a transparent `struct device`, but keeps the cast to itself.
pub(super) fn as_raw(device: &Device) -> *mut bindings::device {
    core::ptr::from_ref(device).cast_mut().cast()
}

fn map(device: &Device<Bound>, address: u64, size: u64, kind: c_ulong) -> Result<u64> {
    // SAFETY: The device is bound. Without bouncing, mapping does not touch the memory.
    unsafe {
        let bus = bindings::dma_map_phys(as_raw(device), address, size as usize, BOTH_WAYS, kind);
        to_result(rkfd_dma_mapping_error(as_raw(device), bus))?;
        Ok(bus)
    }
}

/// # Safety
///
/// `address` came from `map` with the same other arguments, and is unmapped only once.
unsafe fn unmap(device: &Device, address: u64, size: u64, kind: c_ulong) {
    // SAFETY: By the caller's promise.
    unsafe { bindings::dma_unmap_phys(as_raw(device), address, size as usize, BOTH_WAYS, kind) };
}

/// The bus addresses of an object for one device.
///
/// # Invariants
///
/// Each run came from `map` with `device` and `kind`, and is owned.
pub(crate) struct Mapping {
    device: ARef<Device>,
    runs: Runs,
    kind: c_ulong,
}

impl Mapping {
    /// Maps runs of RAM.
    pub(crate) fn of_ram(device: &Device<Bound>, runs: &Runs) -> Result<Self> {
        Self::new(device, runs, RAM)
    }

    /// Maps a part of another device's BAR.
    pub(crate) fn of_peer(device: &Device<Bound>, region: Region) -> Result<Self> {
        Self::new(
            device,
            &[Run {
                offset: 0,
                address: region.start(),
                size: region.size(),
            }],
            BAR,
        )
    }

    fn new(device: &Device<Bound>, physical: &[Run], kind: c_ulong) -> Result<Self> {
        let mut mapping = Self {
            device: device.into(),
            runs: Runs::new(),
            kind,
        };
        for run in physical {
            let address = map(device, run.address, run.size, kind)?;
            let recorded = mapping.runs.push(Run { address, ..*run });
            // SAFETY: A run that could not be recorded has no other owner.
            recorded.inspect_err(|_| unsafe { unmap(device, address, run.size, kind) })?;
        }
        Ok(mapping)
    }

    pub(crate) fn runs(&self) -> &Runs {
        &self.runs
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        for run in self.runs.iter() {
            // SAFETY: By the type invariant.
            unsafe { unmap(&self.device, run.address, run.size, self.kind) };
        }
    }
}

/// One zeroed page of words together with its bus address.
///
/// # Invariants
///
/// `address` came from `map` for `page`, and is owned.
pub(crate) struct MappedPage {
    device: ARef<Device>,
    address: u64,
    page: Page,
}

impl MappedPage {
    pub(crate) fn new(device: &Device<Bound>) -> Result<Self> {
        let page = Page::new()?;
        let address = map(device, page.frames().address(), PAGE_SIZE as u64, RAM)?;
        Ok(Self {
            device: device.into(),
            address,
            page,
        })
    }

    pub(crate) fn dma_address(&self) -> u64 {
        self.address
    }

    pub(crate) fn words(&self) -> &[Atomic<u64>; PAGE_SIZE / 8] {
        self.page.words()
    }
}

impl Drop for MappedPage {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { unmap(&self.device, self.address, PAGE_SIZE as u64, RAM) };
    }
}
