// SPDX-License-Identifier: GPL-2.0

//! The VRAM of one GPU that holds processes' own pages.
//!
//! Pages arrive in [`Chunk`]s of up to 2 MiB, and leave when the CPU touches them, when they are
//! sent for, or when the VRAM is needed. A chunk's VRAM is free once all its pages have gone.

use core::ops::Range;
use kernel::{
    mm::MmWithUser,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::{delay::fsleep, Delta},
};

use super::{
    account::{Account, VramCharges},
    device::BoDevice,
    tenant::{Count, Span, Tenant},
};
use crate::{
    abi::*,
    collections::Map,
    gpu::{Blocks, Direction},
    logic::svm::{pieces, Attributes},
    quota::Charge,
    sys::{
        cgroup::GFP_CHARGED,
        devmem::{self, CpuFault, DeviceMemory, PrivateRange, Resident},
        migrate::Moving,
        runs::Runs,
        task::breathe,
        work::Work,
    },
};

/// About what the records of one chunk take.
const RECORD_SIZE: u64 = 512;

/// Pages can be busy for a moment, so emptying the VRAM takes up to so many rounds, this far apart.
const VACATE_ROUNDS: usize = 500;
const VACATE_PAUSE: Delta = Delta::from_millis(20);

/// VRAM that the pages of one move have been given.
pub(super) struct Chunk {
    id: u64,
    /// Where its owner had the pages then.
    range: Range<u64>,
    blocks: Blocks,
    /// That of the VRAM when it was zero.
    generation: u64,
    tenant: Arc<Tenant>,
    pool: Arc<Pool>,
    _charges: (VramCharges, Charge),
}

impl Chunk {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Moves the pages of `mm` that it was made for, or as many as can move.
    pub(super) fn fill(self: Arc<Self>, mm: &MmWithUser) -> Result<u64> {
        let Some(memory) = self.pool.state.lock().memory.clone() else {
            self.release();
            return Ok(0);
        };
        let copy = |moving: &Moving| self.pool.copy(Direction::ToVram, moving, self.generation);
        memory.move_from_ram(
            mm,
            (self.range.start, self.blocks.runs()),
            self.clone(),
            copy,
        )
    }

    fn evict(&self) -> Result {
        let memory = self.pool.state.lock().memory.clone().ok_or(ENODEV)?;
        let copy = |moving: &Moving| self.pool.copy(Direction::ToSystem, moving, self.generation);
        (self.tenant.span(
            &self.range,
            Direction::ToSystem,
            KFD_MIGRATE_TRIGGER_TTM_EVICTION,
        ))
        .step(|| memory.evict(self.blocks.runs(), copy))
    }
}

impl Resident for Chunk {
    fn fault(&self, fault: &CpuFault<'_>) -> Result {
        let (tenant, area) = (&self.tenant, fault.area());
        let (bounds, attributes) = match tenant.attributes.at(fault.address) {
            (bounds, attributes, _) if fault.is_in(&tenant.account.mm) => (bounds, attributes),
            _ => (0..u64::MAX, Attributes::new(false)),
        };
        let bounds = bounds.start.max(area.start)..bounds.end.min(area.end);
        let granule = attributes.granule(fault.address, bounds);
        tenant.counts.cpu_faults.add(1);
        let mut span = tenant.span(
            &granule,
            Direction::ToSystem,
            KFD_MIGRATE_TRIGGER_PAGEFAULT_CPU,
        );
        let copy = |moving: &Moving| self.pool.copy(Direction::ToSystem, moving, self.generation);
        let mut bring = |piece| span.step(|| fault.move_to_ram(piece, copy));
        for piece in pieces(granule) {
            let is_touched = piece.contains(&fault.address);
            match breathe().and_then(|()| bring(piece)) {
                Err(EINTR) => break,
                Err(error) if is_touched => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn is_lost(&self) -> bool {
        self.generation != self.pool.device.vram.generation()
    }

    fn release(&self) {
        let entry = self.pool.state.lock().chunks.remove(&self.id);
        drop(entry);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.tenant.counts.vram.subtract(self.size());
        self.pool.bytes.subtract(self.size());
        (self.pool.freed).run_after(Pool::FREED_DELAY_MS);
    }
}

struct State {
    /// `None` once the GPU is unbound.
    memory: Option<Arc<DeviceMemory>>,
    /// Whether pages may come.
    is_open: bool,
    /// By their IDs, which rise, until their last page has been freed.
    chunks: Map<u64, Arc<Chunk>>,
    next_id: u64,
}

/// All of a GPU's chunks.
#[pin_data]
pub(super) struct Pool {
    device: Arc<BoDevice>,
    pub(super) range: PrivateRange,
    /// The VRAM in all chunks.
    pub(super) bytes: Count,
    /// Asked for some time after a chunk has gone.
    freed: Arc<Work>,
    #[pin]
    state: Mutex<State>,
}

impl Pool {
    const FREED_DELAY_MS: u32 = 100;

    pub(super) fn new(device: &Arc<BoDevice>, freed: &Arc<Work>) -> Result<Arc<Self>> {
        let memory = DeviceMemory::new(device.hardware.vram_size)?;
        let pool = pin_init!(Self {
            device: device.clone(),
            range: memory.range,
            bytes: Count::default(),
            freed: freed.clone(),
            state <- new_mutex!(State {
                memory: Some(memory),
                is_open: true,
                chunks: Map::new(),
                next_id: 0,
            }),
        });
        Arc::pin_init(pool, GFP_KERNEL)
    }

    /// Chunks that are made from now on have this ID or a higher one.
    pub(super) fn next_id(&self) -> u64 {
        self.state.lock().next_id
    }

    /// Finds VRAM for the pages at `range`, unless there is none. The chunk has to be filled.
    pub(super) fn add(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        range: Range<u64>,
        charges: VramCharges,
    ) -> Result<Option<Arc<Chunk>>> {
        let _charges = (charges, tenant.account.charge_metadata(RECORD_SIZE)?);
        let (vram, size) = (&self.device.vram, range.end - range.start);
        if !self.state.lock().is_open {
            return Ok(None);
        }
        let generation = vram.generation();
        let Some(blocks) = vram.allocate(size, false)? else {
            return Ok(None);
        };
        tenant.counts.vram.add(size);
        self.bytes.add(size);
        let mut state = self.state.lock();
        let chunk = Chunk {
            id: state.next_id,
            range,
            blocks,
            generation,
            tenant: tenant.clone(),
            pool: self.clone(),
            _charges,
        };
        let chunk = Arc::new(chunk, GFP_CHARGED)?;
        if state.is_open {
            state.chunks.insert(chunk.id, chunk.clone())?;
            state.next_id += 1;
        }
        Ok(state.is_open.then_some(chunk))
    }

    /// Copies, and fails unless the VRAM has had the same contents since `generation`.
    fn copy(&self, direction: Direction, moving: &Moving, generation: u64) -> Result {
        let (vram, bus) = (
            &self.device.vram,
            self.device.dma.map(moving, |moving| Ok(moving.for_dma()))?,
        );
        vram.copy(direction, bus.runs(), &moving.device)?;
        (vram.generation() == generation).then_some(()).ok_or(EIO)
    }

    /// Moves the pages that `mm` has here within one piece of one mapping to system memory.
    pub(super) fn send_home(
        &self,
        mm: &MmWithUser,
        range: Range<u64>,
        span: &mut Span<'_>,
    ) -> Result {
        let generation = self.device.vram.generation();
        let copy = |moving: &Moving| self.copy(Direction::ToSystem, moving, generation);
        span.step(|| self.range.move_to_ram(mm, range, copy))
    }

    /// Whether a reset has destroyed what any of `runs` held.
    pub(super) fn has_lost(&self, runs: &Runs) -> bool {
        let overlaps = |chunk: &Chunk| {
            let mut pairs =
                (chunk.blocks.runs().iter()).flat_map(|a| runs.iter().map(move |b| (a, b)));
            pairs.any(|(a, b)| a.address < b.address + b.size && b.address < a.address + a.size)
        };
        let state = self.state.lock();
        let mut lost = state.chunks.iter().filter(|(_, chunk)| chunk.is_lost());
        state
            .chunks
            .iter()
            .next()
            .is_some_and(|(_, oldest)| oldest.is_lost())
            && lost.any(|(_, chunk)| overlaps(chunk))
    }

    /// Evicts chunks, oldest first, until it has done `enough`, and returns whether it has. It takes
    /// only those with an ID below `before`, and of `owner` if that is given.
    pub(super) fn evict_until(
        &self,
        before: u64,
        owner: Option<&Account>,
        mut enough: impl FnMut() -> bool,
    ) -> Result<bool> {
        let mut next = 0;
        while !enough() {
            devmem::flush_freed();
            if enough() {
                break;
            }
            let is_victim = |chunk: &Arc<Chunk>| {
                !chunk.is_lost() && owner.is_none_or(|owner| owner.id == chunk.tenant.account.id)
            };
            let Some(victim) = self.chunks(next..before).find(is_victim) else {
                return Ok(false);
            };
            next = victim.id + 1;
            breathe().and_then(|()| victim.evict())?;
        }
        Ok(true)
    }

    /// The chunks with some IDs, with the lock dropped in between.
    fn chunks(&self, mut ids: Range<u64>) -> impl Iterator<Item = Arc<Chunk>> + '_ {
        core::iter::from_fn(move || {
            let state = self.state.lock();
            let id = state
                .chunks
                .ceiling(&ids.start)
                .filter(|id| ids.contains(id))?;
            ids.start = id + 1;
            state.chunks.get(&id).cloned()
        })
    }

    /// Sends every page home, and lets none come until [`Self::reopen`], even after a failure.
    pub(super) fn vacate(&self) -> Result {
        self.state.lock().is_open = false;
        let is_empty = || self.chunks(0..u64::MAX).all(|chunk| chunk.is_lost());
        for _ in 0..VACATE_ROUNDS {
            if self.evict_until(u64::MAX, None, is_empty)? {
                return Ok(());
            }
            fsleep(VACATE_PAUSE);
        }
        Err(EBUSY)
    }

    pub(super) fn reopen(&self) {
        self.state.lock().is_open = true;
    }

    /// Lets go of the pages' addresses, for good. Pages that are still here keep them.
    pub(super) fn shut_down(&self) {
        let mut state = self.state.lock();
        state.is_open = false;
        let memory = state.memory.take();
        drop(state);
        drop(memory);
    }
}
