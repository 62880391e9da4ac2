// SPDX-License-Identifier: GPL-2.0

//! The VRAM allocator. Whatever is free in it is zero, so an allocation seldom waits for a clear.
//!
//! Memory that may hold data stays allocated until it has been scrubbed. Freed buffers are
//! scrubbed in batches in the background, and memory that was never used as the need arises.

use kernel::{
    gpu::buddy::{
        AllocatedBlocks, GpuBuddy, GpuBuddyAllocFlag, GpuBuddyAllocFlags, GpuBuddyAllocMode,
        GpuBuddyParams,
    },
    new_mutex, new_spinlock,
    prelude::*,
    ptr::Alignment,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex, SpinLock,
    },
    time::Msecs,
};

use super::{copier::Copier, hardware::Hardware};
use crate::{
    hw::{copy::Command, gmc, nbio},
    logic::{pagetable::LARGE_PAGE_SIZE, va::PAGE_SIZE},
    sys::{
        bar::Aperture,
        physical::Frames,
        runs::{Run, Runs, Transfer},
        work::Work,
    },
    usage::{self, Counted},
};

const SMALL: Alignment = Alignment::new::<{ PAGE_SIZE as usize }>();
const LARGE: Alignment = Alignment::new::<{ LARGE_PAGE_SIZE as usize }>();

/// The unit in which memory that was never used is scrubbed.
const PIECE_SIZE: u64 = 16 << 20;
/// How long freed memory waits for more to be scrubbed with.
const SCRUB_DELAY: Msecs = 4;

/// Allocated blocks, with the link that lets them be queued without another allocation.
struct Allocation {
    blocks: Pin<KBox<AllocatedBlocks>>,
    next: Option<KBox<Allocation>>,
}

/// A stack of allocations that wait to be scrubbed.
#[derive(Default)]
struct ClearList(Option<KBox<Allocation>>);

impl ClearList {
    fn push(&mut self, mut allocation: KBox<Allocation>) {
        allocation.next = self.0.take();
        self.0 = Some(allocation);
    }

    fn pop(&mut self) -> Option<KBox<Allocation>> {
        let mut allocation = self.0.take()?;
        self.0 = allocation.next.take();
        Some(allocation)
    }

    fn iter(&self) -> impl Iterator<Item = &Allocation> {
        core::iter::successors(self.0.as_deref(), |allocation| allocation.next.as_deref())
    }
}

impl Drop for ClearList {
    fn drop(&mut self) {
        // Dropping the chain as it is would recurse once for each allocation.
        while self.pop().is_some() {}
    }
}

/// Which way contents go between system memory and VRAM.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    ToVram,
    ToSystem,
}

/// One GPU's VRAM.
#[pin_data]
pub(crate) struct Vram {
    hardware: Arc<Hardware>,
    buddy: GpuBuddy,
    aperture: Aperture,
    /// Nothing from here on has ever been handed out.
    high_water: Atomic<u64>,
    generation: Atomic<u64>,
    /// Asks for [`Self::scrub`].
    pub(crate) scrub_work: Arc<Work>,
    pub(crate) copier: Arc<Copier>,
    /// The pieces above the high-water mark, lowest first. Whoever scrubs holds this lock.
    #[pin]
    unused: Mutex<ClearList>,
    #[pin]
    freed: SpinLock<ClearList>,
}

impl Vram {
    pub(crate) fn new(hardware: &Arc<Hardware>, copier: &Arc<Copier>) -> Result<Arc<Self>> {
        let size = hardware.vram_size;
        let buddy = GpuBuddy::new(GpuBuddyParams {
            base_offset: 0,
            size,
            chunk_size: SMALL,
        })?;
        let mut unused = ClearList::default();
        for piece in (0..size.div_ceil(PIECE_SIZE)).rev() {
            let (start, end) = (piece * PIECE_SIZE, size.min((piece + 1) * PIECE_SIZE));
            let mode = GpuBuddyAllocMode::Range(start..end);
            unused.push(take(&buddy, mode, end - start, SMALL, false)?);
        }
        let vram = try_pin_init!(Self {
            hardware: hardware.clone(),
            buddy,
            aperture: Aperture::new(&hardware.function, nbio::VRAM_BAR, size)?,
            high_water: Atomic::new(0),
            generation: Atomic::new(0),
            scrub_work: Work::new()?,
            unused <- new_mutex!(unused),
            freed <- new_spinlock!(ClearList::default()),
            copier: copier.clone(),
        });
        Arc::pin_init(vram, GFP_KERNEL)
    }

    /// The bytes that are free and scrubbed. After a refusal, that is all that is free.
    pub(crate) fn available(&self) -> u64 {
        self.buddy.avail()
    }

    /// Allocates `size` zeroed bytes in the largest blocks there are, or `None` if VRAM is full.
    /// They are `contiguous` if that is asked for, unless no free piece is large enough.
    pub(crate) fn allocate(
        self: &Arc<Self>,
        size: u64,
        contiguous: bool,
    ) -> Result<Option<Blocks>> {
        let preferred = if size % LARGE_PAGE_SIZE == 0 {
            LARGE
        } else {
            SMALL
        };
        if let Some(blocks) = self.take_scrubbed(size, preferred, contiguous)? {
            return Ok(Some(blocks));
        }
        let mut unused = self.unused.lock();
        self.scrub_freed()?;
        loop {
            if let Some(blocks) = self.take_scrubbed(size, preferred, contiguous)? {
                return Ok(Some(blocks));
            }
            if unused.0.is_none() {
                return self.take_scrubbed(size, SMALL, false);
            }
            let count = size
                .saturating_sub(self.available())
                .div_ceil(PIECE_SIZE)
                .max(1);
            self.scrub_unused(&mut unused, count as usize)?;
        }
    }

    /// Makes freed memory available again.
    pub(crate) fn scrub(&self) {
        let _scrubbing = self.unused.lock();
        // What a failing engine leaves is tried again by the allocation that needs it.
        let _ = self.scrub_freed();
    }

    /// Clears all that has ever been in use, since a reset leaves anything anywhere.
    pub(crate) fn restart(&self) -> Result {
        self.generation.fetch_add(1, Full);
        self.copier.restart(clear(0, self.high_water.load(Relaxed)))
    }

    /// Changes when the contents are lost, before the copier can read what is there instead.
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Copies what an object has at the bus addresses `system` to or from its `runs` of VRAM.
    pub(crate) fn copy(&self, direction: Direction, system: &Runs, runs: &Runs) -> Result {
        self.copier.run(system.iter().flat_map(|run| {
            let parts = runs.within(run.offset..run.offset + run.size);
            parts.map(move |part| {
                let system = gmc::system_address(run.address + (part.offset - run.offset));
                let (vram, size) = (gmc::vram_address(part.address), part.size);
                let (from, to) = match direction {
                    Direction::ToSystem => (Some(vram), system),
                    Direction::ToVram => (Some(system), vram),
                };
                Command { to, from, size }
            })
        }))
    }

    fn take_scrubbed(
        self: &Arc<Self>,
        size: u64,
        least: Alignment,
        contiguous: bool,
    ) -> Result<Option<Blocks>> {
        if self.available() < size {
            return Ok(None);
        }
        let allocation = match take(
            &self.buddy,
            GpuBuddyAllocMode::Simple,
            size,
            least,
            contiguous,
        ) {
            Err(error) if error == ENOSPC => return Ok(None),
            allocation => allocation?,
        };
        let (mut runs, mut offset) = (Runs::new(), 0);
        for block in allocation.blocks.iter() {
            runs.extend(Run {
                offset,
                address: block.offset(),
                size: block.size(),
            })?;
            offset += block.size();
        }
        Ok(Some(Blocks {
            vram: self.clone(),
            allocation: Some(allocation),
            runs,
            _counted: usage::VRAM_BYTES.count(size),
        }))
    }

    fn scrub_freed(&self) -> Result {
        let mut batch = core::mem::take(&mut *self.freed.lock());
        self.clear_all(batch.iter()).inspect_err(|_| {
            let mut freed = self.freed.lock();
            while let Some(allocation) = batch.pop() {
                freed.push(allocation);
            }
        })
    }

    fn scrub_unused(&self, unused: &mut ClearList, count: usize) -> Result {
        let blocks = unused
            .iter()
            .take(count)
            .flat_map(|allocation| allocation.blocks.iter());
        let end = blocks
            .map(|block| block.offset() + block.size())
            .max()
            .unwrap_or(0);
        // The mark goes first, so that a reset right after the clear repeats it.
        self.high_water
            .xchg(end.max(self.high_water.load(Relaxed)), Full);
        self.clear_all(unused.iter().take(count))?;
        (0..count).for_each(|_| drop(unused.pop()));
        Ok(())
    }

    fn clear_all<'a>(&self, allocations: impl Iterator<Item = &'a Allocation>) -> Result {
        let blocks = allocations.flat_map(|allocation| allocation.blocks.iter());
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
    contiguous: bool,
) -> Result<KBox<Allocation>> {
    let flags = match contiguous {
        true => GpuBuddyAllocFlag::Contiguous.into(),
        false => GpuBuddyAllocFlags::default(),
    };
    let blocks = buddy.alloc_blocks(mode, size, least, flags);
    let blocks = KBox::pin_init(blocks, GFP_KERNEL)?;
    Ok(KBox::new(Allocation { blocks, next: None }, GFP_KERNEL)?)
}

/// Allocated VRAM.
pub(crate) struct Blocks {
    vram: Arc<Vram>,
    /// Present until the drop.
    allocation: Option<KBox<Allocation>>,
    runs: Runs,
    _counted: Counted,
}

impl Blocks {
    /// The offsets in VRAM.
    pub(crate) fn runs(&self) -> &Runs {
        &self.runs
    }

    /// Where other devices on the bus find offset 0 of the VRAM.
    pub(crate) fn bus_base(&self) -> u64 {
        self.vram.aperture.region().start()
    }

    pub(crate) fn frames(&self, offset: u64) -> Option<Frames<'_>> {
        let (run, region) = (self.runs.at(offset)?, self.vram.aperture.region());
        Some(region.part(run.address, run.size).ok()?.frames())
    }

    pub(crate) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        let is_write = matches!(transfer, Transfer::Write(_));
        self.vram.aperture.transfer(&self.runs, offset, transfer)?;
        if is_write {
            self.vram.hardware.flush_hdp();
        }
        Ok(())
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        let mut freed = self.vram.freed.lock();
        if freed.0.is_none() {
            self.vram.scrub_work.run_after(SCRUB_DELAY);
        }
        if let Some(allocation) = self.allocation.take() {
            freed.push(allocation);
        }
    }
}
