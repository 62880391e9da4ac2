// SPDX-License-Identifier: GPL-2.0

//! The places where a buffer's contents can be.

use kernel::{prelude::*, sync::Arc};

use super::{vram::Blocks, DeviceMemory};
use crate::{
    driver::usage::{self, Counted},
    gpu::Client,
    sys::{
        bar::Region,
        cgroup::GFP_CHARGED,
        mmap::{Backing, Frames},
        pages::{total_ram, Pages},
        runs::{Runs, Transfer},
    },
};

/// Below this size the CPU clears system memory sooner than the GPU could be asked to.
const LEAST_FOR_GPU_TO_CLEAR: u64 = 2 << 20;

/// Memory that never changes its place. A buffer that moves gets another storage.
pub(crate) enum Storage {
    Vram(Blocks),
    System {
        pages: Pages,
        _counted: Counted,
    },
    /// The physical pages that were behind a user's range when it was last looked at.
    User(Arc<Runs>),
    /// Registers or doorbells. The latter stay their client's for as long as this lives.
    Io {
        region: Region,
        _client: Option<Arc<Client>>,
    },
}

impl Storage {
    /// Allocates zeroed system memory.
    pub(super) fn system(device: &DeviceMemory, size: u64) -> Result<Arc<Self>> {
        // The kernel cannot reclaim these pages, so all processes together leave it a quarter.
        let limit = total_ram() / 4 * 3;
        if size > limit {
            return Err(ENOMEM);
        }
        let counted = usage::SYSTEM_BYTES.count(size);
        if usage::SYSTEM_BYTES.value() > limit {
            return Err(ENOMEM);
        }
        let pages = if size < LEAST_FOR_GPU_TO_CLEAR {
            Pages::new(size)?
        } else {
            Pages::cleared_by(size, |pages| device.vram.copier.clear_ram(pages))?
        };
        Self::System {
            pages,
            _counted: counted,
        }
        .shared()
    }

    pub(super) fn shared(self) -> Result<Arc<Self>> {
        Ok(Arc::new(self, GFP_CHARGED)?)
    }

    pub(super) fn is_vram(&self) -> bool {
        matches!(self, Self::Vram(_))
    }
}

impl Backing for Arc<Storage> {
    fn frames(&self, offset: u64) -> Option<Frames<'_>> {
        match &**self {
            Storage::Vram(blocks) => blocks.frames(offset),
            Storage::System { pages, .. } => pages.frames(offset),
            Storage::Io { region, .. } => Some(
                region
                    .part(offset, region.size().checked_sub(offset)?)
                    .ok()?
                    .frames(),
            ),
            Storage::User(_) => None,
        }
    }

    fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        match &**self {
            Storage::Vram(blocks) => blocks.transfer(offset, transfer),
            Storage::System { pages, .. } => pages.transfer(offset, transfer),
            Storage::User(_) | Storage::Io { .. } => Err(EFAULT),
        }
    }
}
