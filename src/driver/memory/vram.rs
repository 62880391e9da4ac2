// SPDX-License-Identifier: GPL-2.0

//! The VRAM allocator. Whatever is free in it is zero, so an allocation seldom waits for a clear.
//!
//! Memory that may hold data stays allocated until it has been scrubbed. Freed buffers are
//! scrubbed in batches in the background, and memory that was never used as the need arises.

use kernel::{
    gpu::buddy::{
        AllocatedBlocks, GpuBuddy, GpuBuddyAllocFlags, GpuBuddyAllocMode, GpuBuddyParams,
    },
    new_mutex,
    prelude::*,
    ptr::Alignment,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex,
    },
    time::Msecs,
};

use crate::gpu::Copier;
use crate::{
    driver::usage::{self, Counted},
    gpu::Hardware,
    hw::{copy::Command, gmc, nbio},
    logic::{pagetable::LARGE_PAGE_SIZE, va::PAGE_SIZE},
    sys::{
        bar::Aperture,
        mmap::Frames,
        runs::{Run, Runs, Transfer},
        work::Work,
    },
};

const SMALL: Alignment = Alignment::new::<{ PAGE_SIZE as usize }>();
const LARGE: Alignment = Alignment::new::<{ LARGE_PAGE_SIZE as usize }>();

/// The unit in which memory that was never used is scrubbed.
const PIECE_SIZE: u64 = 16 << 20;
/// How long freed memory waits for more to be scrubbed with.
const SCRUB_DELAY: Msecs = 4;

/// Allocated blocks, with the link that lets them be queued without another allocation.
struct Lot {
    blocks: Pin<KBox<AllocatedBlocks>>,
    next: Option<KBox<Lot>>,
}

/// A stack of lots that wait to be scrubbed.
#[derive(Default)]
struct Dirty(Option<KBox<Lot>>);

impl Dirty {
    fn push(&mut self, mut lot: KBox<Lot>) {
        lot.next = self.0.take();
        self.0 = Some(lot);
    }

    fn pop(&mut self) -> Option<KBox<Lot>> {
        let mut lot = self.0.take()?;
        self.0 = lot.next.take();
        Some(lot)
    }

    fn lots(&self) -> impl Iterator<Item = &Lot> {
        core::iter::successors(self.0.as_deref(), |lot| lot.next.as_deref())
    }
}

impl Drop for Dirty {
    fn drop(&mut self) {
        // Dropping the chain as it is would recurse once for each lot.
        while self.pop().is_some() {}
    }
}

/// One GPU's VRAM.
#[pin_data]
pub(super) struct Vram {
    buddy: GpuBuddy,
    aperture: Aperture,
    /// Nothing from here on has ever been handed out.
    high_water: Atomic<u64>,
    /// Asks for [`Self::scrub`].
    pub(super) scrub_work: Arc<Work>,
    pub(super) copier: Arc<Copier>,
    /// The pieces above the high-water mark, lowest first. Whoever scrubs holds this lock.
    #[pin]
    unused: Mutex<Dirty>,
    #[pin]
    freed: Mutex<Dirty>,
}

impl Vram {
    pub(super) fn new(hardware: &Arc<Hardware>, copier: &Arc<Copier>) -> Result<Arc<Self>> {
        let size = hardware.vram_size;
        let buddy = GpuBuddy::new(GpuBuddyParams {
            base_offset: 0,
            size,
            chunk_size: SMALL,
        })?;
        let mut unused = Dirty::default();
        for start in (0..size.div_ceil(PIECE_SIZE))
            .rev()
            .map(|piece| piece * PIECE_SIZE)
        {
            let end = size.min(start + PIECE_SIZE);
            unused.push(take(
                &buddy,
                GpuBuddyAllocMode::Range(start..end),
                end - start,
                SMALL,
            )?);
        }
        let vram = try_pin_init!(Self {
            buddy,
            aperture: Aperture::new(&hardware.function, nbio::VRAM_BAR, size)?,
            high_water: Atomic::new(0),
            scrub_work: Work::new()?,
            unused <- new_mutex!(unused),
            freed <- new_mutex!(Dirty::default()),
            copier: copier.clone(),
        });
        Arc::pin_init(vram, GFP_KERNEL)
    }

    /// The bytes that are free and scrubbed. After a refusal, that is all that is free.
    pub(super) fn available(&self) -> u64 {
        self.buddy.avail()
    }

    /// Allocates `size` zeroed bytes in the largest blocks there are, or `None` if VRAM is full.
    pub(super) fn allocate(self: &Arc<Self>, size: u64) -> Result<Option<Blocks>> {
        let preferred = if size % LARGE_PAGE_SIZE == 0 {
            LARGE
        } else {
            SMALL
        };
        if let Some(blocks) = self.take_scrubbed(size, preferred)? {
            return Ok(Some(blocks));
        }
        let mut unused = self.unused.lock();
        self.scrub_freed()?;
        loop {
            if let Some(blocks) = self.take_scrubbed(size, preferred)? {
                return Ok(Some(blocks));
            }
            if unused.0.is_none() {
                return self.take_scrubbed(size, SMALL);
            }
            let count = size
                .saturating_sub(self.available())
                .div_ceil(PIECE_SIZE)
                .max(1);
            self.scrub_unused(&mut unused, count as usize)?;
        }
    }

    /// Makes freed memory available again.
    pub(super) fn scrub(&self) {
        let _scrubbing = self.unused.lock();
        // What a failing engine leaves is tried again by the allocation that needs it.
        let _ = self.scrub_freed();
    }

    /// Clears all that has ever been in use, since a reset leaves anything anywhere.
    pub(super) fn restart(&self) -> Result {
        self.copier.restart(clear(0, self.high_water.load(Relaxed)))
    }

    fn take_scrubbed(self: &Arc<Self>, size: u64, least: Alignment) -> Result<Option<Blocks>> {
        if self.available() < size {
            return Ok(None);
        }
        let lot = match take(&self.buddy, GpuBuddyAllocMode::Simple, size, least) {
            Err(error) if error == ENOSPC => return Ok(None),
            lot => lot?,
        };
        let (mut runs, mut offset) = (Runs::new(), 0);
        for block in lot.blocks.iter() {
            runs.extend(Run {
                offset,
                address: block.offset(),
                size: block.size(),
            })?;
            offset += block.size();
        }
        Ok(Some(Blocks {
            vram: self.clone(),
            lot: Some(lot),
            runs,
            _counted: usage::VRAM_BYTES.count(size),
        }))
    }

    fn scrub_freed(&self) -> Result {
        let mut batch = core::mem::take(&mut *self.freed.lock());
        self.clear_lots(batch.lots()).inspect_err(|_| {
            let mut freed = self.freed.lock();
            while let Some(lot) = batch.pop() {
                freed.push(lot);
            }
        })
    }

    fn scrub_unused(&self, unused: &mut Dirty, count: usize) -> Result {
        let blocks = unused.lots().take(count).flat_map(|lot| lot.blocks.iter());
        let end = blocks
            .map(|block| block.offset() + block.size())
            .max()
            .unwrap_or(0);
        // The mark goes first, so that a reset right after the clear repeats it.
        self.high_water
            .xchg(end.max(self.high_water.load(Relaxed)), Full);
        self.clear_lots(unused.lots().take(count))?;
        (0..count).for_each(|_| drop(unused.pop()));
        Ok(())
    }

    fn clear_lots<'a>(&self, lots: impl Iterator<Item = &'a Lot>) -> Result {
        let blocks = lots.flat_map(|lot| lot.blocks.iter());
        self.copier
            .run(blocks.map(|block| clear(block.offset(), block.size())))
    }
}

fn clear(offset: u64, size: u64) -> Command {
    Command {
        to: gmc::vram_address(offset),
        from: None,
        size,
    }
}

fn take(
    buddy: &GpuBuddy,
    mode: GpuBuddyAllocMode,
    size: u64,
    least: Alignment,
) -> Result<KBox<Lot>> {
    let blocks = buddy.alloc_blocks(mode, size, least, GpuBuddyAllocFlags::default());
    Ok(KBox::new(
        Lot {
            blocks: KBox::pin_init(blocks, GFP_KERNEL)?,
            next: None,
        },
        GFP_KERNEL,
    )?)
}

/// Allocated VRAM.
pub(crate) struct Blocks {
    vram: Arc<Vram>,
    /// Present until the drop.
    lot: Option<KBox<Lot>>,
    runs: Runs,
    _counted: Counted,
}

impl Blocks {
    /// The offsets in VRAM.
    pub(super) fn runs(&self) -> &Runs {
        &self.runs
    }

    pub(super) fn frames(&self, offset: u64) -> Option<Frames<'_>> {
        let run = self.runs.at(offset)?;
        Some(
            self.vram
                .aperture
                .region()
                .part(run.address, run.size)
                .ok()?
                .frames(),
        )
    }

    pub(super) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        self.vram.aperture.transfer(&self.runs, offset, transfer)
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        let mut freed = self.vram.freed.lock();
        if freed.0.is_none() {
            self.vram.scrub_work.run_after(SCRUB_DELAY);
        }
        if let Some(lot) = self.lot.take() {
            freed.push(lot);
        }
    }
}
