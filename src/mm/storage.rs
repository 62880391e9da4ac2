// SPDX-License-Identifier: GPL-2.0

//! The places where a buffer's contents can be.

use kernel::{prelude::*, sync::Arc};

use super::{account::Account, device::BoDevice};
use crate::{
    gpu::{Blocks, Client},
    hw::{copy::Command, gmc},
    log::reject,
    quota::Charge,
    sys::{
        bar::IoMemory,
        cgroup::GFP_CHARGED,
        dmabuf::DmaBuf,
        mirror::UserPages,
        mmap::Backing,
        pages::Pages,
        physical::{DmaRuns, Frames},
        runs::Transfer,
    },
    usage::{self, Counted},
};

/// Below this size the CPU clears system memory sooner than the GPU could be asked to.
const LEAST_FOR_GPU_TO_CLEAR: u64 = 2 << 20;

/// Memory that never changes its place. A buffer that moves gets another storage.
pub(crate) enum Storage {
    Vram(Blocks),
    System(Pages, #[allow(dead_code)] (Charge, Counted)),
    /// The physical pages that were behind a user's range when it was last looked at.
    User(UserPages),
    /// Registers or doorbells. The latter stay their client's for as long as this lives.
    Io(IoMemory, #[allow(dead_code)] Option<Arc<Client>>),
    /// Another driver's memory.
    Foreign(DmaBuf),
}

impl Storage {
    /// Allocates zeroed system memory.
    pub(super) fn system(device: &BoDevice, account: &Account, size: u64) -> Result<Arc<Self>> {
        let charge = account.charge_system(size)?;
        let clear = |pages: &Pages| {
            let bus = device.dma.map(pages, |pages| Ok(pages.for_dma()))?;
            device.vram.copier.run(bus.runs().iter().map(|run| Command {
                to: gmc::system_address(run.address),
                from: None,
                size: run.size,
            }))
        };
        let pages = if size < LEAST_FOR_GPU_TO_CLEAR {
            Pages::new(size)
        } else {
            Pages::cleared_by(size, clear)
        };
        let pages = pages.map_err(|error| match error {
            ENOMEM => reject!(error, "size {size} exceeds free RAM or memory.max"),
            _ => error,
        })?;
        Self::System(pages, (charge, usage::SYSTEM_BYTES.count(size))).shared()
    }

    /// The `size` bytes from `offset` of a BAR.
    pub(super) fn io(
        device: &BoDevice,
        bar: u32,
        offset: u64,
        size: u64,
        client: Option<Arc<Client>>,
    ) -> Result<Arc<Self>> {
        Self::Io(
            IoMemory::new(&device.hardware.function, bar, offset, size)?,
            client,
        )
        .shared()
    }

    /// System memory, as any device reaches it.
    pub(super) fn for_dma(self: &Arc<Self>) -> Result<DmaRuns<'_>> {
        match &**self {
            Self::System(pages, _) => Ok(pages.for_dma()),
            Self::User(pages) => Ok(pages.for_dma()),
            Self::Vram(_) | Self::Io(..) | Self::Foreign(_) => Err(EINVAL),
        }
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
            Storage::System(pages, _) => pages.frames(offset),
            Storage::Io(memory, _) => memory.frames(offset),
            Storage::User(_) | Storage::Foreign(_) => None,
        }
    }

    fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        match &**self {
            Storage::Vram(blocks) => blocks.transfer(offset, transfer),
            Storage::System(pages, _) => pages.transfer(offset, transfer),
            // Registers are left alone, and read as zeros. ROCr's core dump takes every mapping of
            // the render node, as theirs are, and gives up at one that it cannot read.
            Storage::Io(..) => match transfer {
                Transfer::Read(bytes) => {
                    bytes.fill(0);
                    Ok(())
                }
                Transfer::Write(_) => Err(EFAULT),
            },
            Storage::User(_) | Storage::Foreign(_) => Err(EFAULT),
        }
    }
}
