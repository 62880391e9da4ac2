// SPDX-License-Identifier: GPL-2.0

//! The addresses by which one GPU reaches a storage.

use core::ops::Range;
use kernel::{prelude::*, sync::Arc};

use super::{device::BoDevice, storage::Storage};
use crate::{
    collections::SmallVec,
    logic::pagetable::{Domain, Extent},
    sys::{dma, dmabuf::DmaBuf, runs::Runs},
};

/// Where an object's pages are for one GPU. It keeps them there.
pub(super) enum Placement {
    /// VRAM or a BAR. The GPUs share a switch, so even a peer's is reached with no IOMMU on the way.
    Direct {
        storage: Arc<Storage>,
        is_peer: bool,
    },
    Dma(dma::Mapping<Arc<Storage>>),
    Foreign(dma::Mapping<DmaBuf>),
    /// It was on a GPU that is gone.
    Nowhere,
}

/// What the page table says of one range.
#[derive(Default)]
pub(super) struct Pages {
    pub(super) domain: Domain,
    pub(super) extents: SmallVec<Extent>,
}

impl Placement {
    pub(super) fn new(device: &BoDevice, storage: &Arc<Storage>, is_peer: bool) -> Result<Self> {
        match &**storage {
            Storage::Vram(_) | Storage::Io(..) => Ok(Self::Direct {
                storage: storage.clone(),
                is_peer,
            }),
            Storage::System(..) | Storage::User(_) => {
                (device.dma.map(storage.clone(), Storage::for_dma)).map(Self::Dma)
            }
            Storage::Foreign(buffer) => device.dma.attach(buffer).map(Self::Foreign),
        }
    }

    /// The runs, and what is to be added to their addresses.
    fn runs(&self) -> Result<(Domain, &Runs, u64)> {
        match self {
            Self::Direct { storage, is_peer } => match &**storage {
                Storage::Vram(blocks) if *is_peer => {
                    Ok((Domain::Bus, blocks.runs(), blocks.bus_base()))
                }
                Storage::Vram(blocks) => Ok((Domain::Vram, blocks.runs(), 0)),
                Storage::Io(memory, _) => Ok((Domain::Bus, memory.runs(), 0)),
                _ => Err(EINVAL),
            },
            Self::Dma(mapping) => Ok((Domain::Bus, mapping.runs(), 0)),
            Self::Foreign(mapping) => Ok((Domain::Bus, mapping.runs(), 0)),
            Self::Nowhere => Err(ENODEV),
        }
    }

    /// The pages from byte `offset` on, at the GPU addresses of `range`.
    pub(super) fn pages(&self, range: &Range<u64>, offset: u64) -> Result<Pages> {
        Pages::new(self.runs()?, range, offset)
    }
}

impl Pages {
    /// The `runs` from byte `offset` on, with `base` added, at the GPU addresses of `range`.
    pub(super) fn new(
        (domain, runs, base): (Domain, &Runs, u64),
        range: &Range<u64>,
        offset: u64,
    ) -> Result<Self> {
        let shown = || runs.within(offset..offset + (range.end - range.start));
        let mut extents = SmallVec::default();
        extents.reserve(shown().count())?;
        for run in shown() {
            extents.push_within_capacity(Extent {
                va: range.start + (run.offset - offset),
                address: base + run.address,
                size: run.size,
            })?;
        }
        Ok(Self { domain, extents })
    }
}
