// SPDX-License-Identifier: GPL-2.0

//! PCI BARs as memory: for user mappings, and for the kernel's rare accesses.

use core::ptr::NonNull;
use kernel::{bindings, prelude::*, sync::Arc};

use super::{
    pci::Function,
    physical::{Caching, Frames},
    runs::{Run, Runs, Transfer},
};

extern "C" {
    fn rkfd_ioremap_wc(address: u64, size: usize) -> *mut u8;
}

/// A part of a BAR.
///
/// # Invariants
///
/// The range lies in a memory BAR of a device.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    start: u64,
    size: u64,
    caching: Caching,
}

impl Region {
    /// All of a BAR of registers, which is never cached.
    fn new(function: &Function, bar: u32) -> Result<Self> {
        let device = function.device();
        Ok(Self {
            start: device.resource_start(bar)?,
            size: device.resource_len(bar)?,
            caching: Caching::Uncached,
        })
    }

    /// The `size` bytes from `offset`, or `ERANGE` if the region does not hold them.
    pub(crate) fn part(self, offset: u64, size: u64) -> Result<Self> {
        if offset > self.size || size > self.size - offset {
            return Err(ERANGE);
        }
        Ok(Self {
            start: self.start + offset,
            size,
            ..self
        })
    }

    pub(crate) fn start(self) -> u64 {
        self.start
    }

    pub(crate) fn frames(self) -> Frames<'static> {
        // SAFETY: A BAR is not RAM.
        unsafe { Frames::new(self.start, self.size, self.caching) }
    }
}

/// A [`Region`] of registers or doorbells as an object of one run.
pub(crate) struct IoMemory {
    region: Region,
    runs: Runs,
}

impl IoMemory {
    /// The `size` bytes from `offset` of a BAR.
    pub(crate) fn new(function: &Function, bar: u32, offset: u64, size: u64) -> Result<Self> {
        let (region, mut runs) = (Region::new(function, bar)?.part(offset, size)?, Runs::new());
        runs.push(Run {
            offset: 0,
            address: region.start,
            size,
        })?;
        Ok(Self { region, runs })
    }

    /// The physical address.
    pub(crate) fn runs(&self) -> &Runs {
        &self.runs
    }

    pub(crate) fn frames(&self, offset: u64) -> Option<Frames<'_>> {
        let size = self.runs.at(offset)?.size;
        Some(self.region.part(offset, size).ok()?.frames())
    }
}

/// A BAR of plain memory, mapped with write combining.
///
/// # Invariants
///
/// `base` is an owned I/O mapping of `region`.
pub(crate) struct Aperture {
    function: Arc<Function>,
    region: Region,
    base: NonNull<u8>,
}

// SAFETY: An I/O mapping can be used and removed from any thread.
unsafe impl Send for Aperture {}
// SAFETY: All access is volatile, to memory that Rust does not own.
unsafe impl Sync for Aperture {}

impl Aperture {
    /// Maps the first `size` bytes of a BAR.
    pub(crate) fn new(function: &Arc<Function>, bar: u32, size: u64) -> Result<Self> {
        let region = Region::new(function, bar)?.part(0, size)?;
        // SAFETY: The range is a BAR's.
        let base = unsafe { rkfd_ioremap_wc(region.start, size as usize) };
        Ok(Self {
            function: function.clone(),
            region: Region {
                caching: Caching::WriteCombining,
                ..region
            },
            base: NonNull::new(base).ok_or(ENOMEM)?,
        })
    }

    pub(crate) fn region(&self) -> Region {
        self.region
    }

    /// Copies to or from an object whose runs are offsets in the aperture.
    pub(crate) fn transfer(&self, runs: &Runs, offset: u64, transfer: Transfer<'_>) -> Result {
        let _bound = self.function.enter()?;
        // SAFETY: Each run is checked to lie inside the mapping.
        unsafe {
            transfer.run(runs, offset, |run| {
                self.region.part(run.address, run.size)?;
                Ok(self.base.as_ptr().add(run.address as usize))
            })
        }
    }
}

impl Drop for Aperture {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::iounmap(self.base.as_ptr().cast()) };
    }
}
