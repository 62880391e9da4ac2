// SPDX-License-Identifier: GPL-2.0

//! A stretch of shared virtual memory, as one GPU has it mapped.
//!
//! It lies within one large page and one mapping of the process. An invalidation of any of its
//! pages removes all of it.

use core::ops::Range;
use kernel::prelude::*;

use super::{account::Account, device::BoDevice, placement::Pages};
use crate::{
    logic::{
        pagetable::{Access, Domain, Extent},
        svm::Mode,
        va::PAGE_SIZE,
    },
    quota::Charge,
    sys::{dma, mirror::UserPages},
    usage::{self, Counted},
};

/// About what the records of a segment take, and what each of its extents adds.
const RECORD_SIZE: u64 = 512;
const EXTENT_SIZE: u64 = 96;

pub(super) struct Segment {
    /// What the attributes asked for.
    pub(super) mode: Mode,
    /// What the process's mapping leaves of that.
    pub(super) access: Access,
    /// In RAM and in the GPU's own VRAM. Addresses that neither has are holes.
    pub(super) pages: [Pages; 2],
    _backing: Option<(dma::Mapping<UserPages>, Charge)>,
    _counted: Counted,
}

impl Segment {
    /// A segment with no pages.
    pub(super) fn empty(mode: Mode) -> Self {
        Self {
            mode,
            access: mode.access,
            pages: Default::default(),
            _backing: None,
            _counted: usage::SVM_SEGMENTS.count(1),
        }
    }

    /// A segment in which any access to the page at `va` fails for good.
    pub(super) fn refusal(va: u64) -> Result<Self> {
        let mut segment = Self::empty(Mode {
            access: Access::NONE,
            always_mapped: false,
        });
        let [pages, _] = &mut segment.pages;
        let (address, size) = (0, PAGE_SIZE);
        pages.domain = Domain::Refused;
        pages.extents.reserve(1)?;
        (pages.extents).push_within_capacity(Extent { va, address, size })?;
        Ok(segment)
    }

    /// A segment that shows `pages` at `range`.
    pub(super) fn new(
        (device, account): (&BoDevice, &Account),
        range: &Range<u64>,
        pages: UserPages,
        mode: Mode,
    ) -> Result<Self> {
        let extents = (pages.runs().len() + pages.device_runs().len()) as u64;
        let charge = account.charge_metadata(RECORD_SIZE + extents * EXTENT_SIZE)?;
        let (write, ram) = (
            pages.writable,
            device.dma.map(pages, |pages| Ok(pages.for_dma()))?,
        );
        Ok(Self {
            access: Access {
                write,
                ..mode.access
            },
            pages: [
                Pages::new((Domain::Bus, ram.runs(), 0), range, 0)?,
                Pages::new((Domain::Vram, ram.memory().device_runs(), 0), range, 0)?,
            ],
            _backing: Some((ram, charge)),
            ..Self::empty(mode)
        })
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = &[Extent]> {
        self.pages.iter().map(|pages| &*pages.extents)
    }

    /// The bytes that it has pages for.
    pub(super) fn size(&self) -> u64 {
        self.extents().flatten().map(|extent| extent.size).sum()
    }

    pub(super) fn has_vram(&self) -> bool {
        (self.pages.iter()).any(|pages| pages.domain == Domain::Vram && !pages.extents.is_empty())
    }

    pub(super) fn has_page(&self, address: u64) -> bool {
        let holds = |extent: &Extent| (extent.va..extent.va + extent.size).contains(&address);
        self.extents().flatten().any(holds)
    }
}
