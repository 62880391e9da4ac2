// SPDX-License-Identifier: GPL-2.0

//! The pages behind a range of a process's addresses, followed without pinning them.

use core::{marker::PhantomData, mem, ops::Range, ptr};
use kernel::{
    bindings, container_of,
    error::to_result,
    mm::{
        virt::{flags, VmaRef},
        Mm, MmWithUser, MmapReadGuard,
    },
    new_mutex,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
    types::Opaque,
};

use super::{
    cgroup::GFP_CHARGED,
    pages::linear,
    physical::{DmaKind, DmaRuns},
    runs::{Run, Runs, Transfer},
    task::{breathe, despite_signals},
};

type Notifier = bindings::mmu_interval_notifier;

extern "C" {
    fn rkfd_notifier_range_blockable(range: *const bindings::mmu_notifier_range) -> bool;
    fn rkfd_interval_set_seq(notifier: *mut Notifier, sequence: c_ulong);
    fn rkfd_interval_read_retry(notifier: *mut Notifier, sequence: c_ulong) -> bool;
    fn rkfd_hmm_fault(
        notifier: *mut Notifier,
        start: c_ulong,
        pfns: *mut c_ulong,
        count: usize,
        write: bool,
        locked: bool,
    ) -> c_int;
    fn rkfd_current_works_for(mm: *mut bindings::mm_struct) -> bool;
    fn rkfd_dirty_memory_folio(pfn: c_ulong) -> c_ulong;
    static rkfd_hmm_pfn_flags: c_ulong;
}

/// The pages that one call faults in.
const BATCH: usize = 512;
/// The pages of a range that is looked up without allocating.
const FEW: usize = 16;

/// Who must stop using a mirror's pages before the process loses them.
pub(crate) trait Observer: Send + Sync + 'static {
    /// Runs before an invalidation begins, and may delay one that the process has `asked` for.
    fn prepare(&self, asked: bool);

    /// The pages go when this returns. It may sleep but, running in reclaim, must not allocate.
    fn invalidate(&self);

    /// As [`Self::invalidate`], when the whole address space ends.
    fn release(&self);
}

/// What to do about addresses with no usable memory behind them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holes {
    Refuse,
    Skip,
}

/// An address space whose pages are looked up, perhaps with its layout held still.
pub(crate) struct Walk<'a> {
    mm: &'a MmWithUser,
    lock: Option<MmapReadGuard<'a>>,
    yields: bool,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(mm: &'a MmWithUser) -> Self {
        let (lock, yields) = (None, false);
        Self { mm, lock, yields }
    }

    /// Ends with `EAGAIN` as soon as the process has spoilt the result, as by a `fork`.
    pub(crate) fn yielding(mm: &'a MmWithUser) -> Self {
        let (lock, yields) = (None, true);
        Self { mm, lock, yields }
    }

    /// Keeps `fork`, `mprotect` and their like waiting while the result lives. A page that only
    /// `userfaultfd` can supply then gives `EAGAIN`.
    pub(crate) fn locked(mm: &'a MmWithUser) -> Self {
        let (lock, yields) = (Some(mm.mmap_read_lock()), false);
        Self { mm, lock, yields }
    }
}

/// Whether `mm` has memory at `address` that is a mapping of a file.
pub(crate) fn is_of_a_file(mm: &MmWithUser, address: u64) -> bool {
    let locked = mm.mmap_read_lock();
    // SAFETY: The lock keeps the area.
    let has_file = |area: &VmaRef| unsafe { !(*area.as_ptr()).vm_file.is_null() };
    locked.vma_lookup(address as usize).is_some_and(has_file)
}

/// The physical pages that were behind a range at one time.
#[derive(Clone)]
pub(crate) struct UserPages {
    runs: Arc<Runs>,
    writable: bool,
}

impl UserPages {
    pub(crate) fn runs(&self) -> &Runs {
        &self.runs
    }

    pub(crate) fn for_dma(&self) -> DmaRuns<'_> {
        let kind = if self.writable {
            DmaKind::Ram
        } else {
            DmaKind::ReadOnlyRam
        };
        DmaRuns {
            runs: &self.runs,
            kind,
        }
    }
}

struct Snapshot {
    pages: Option<Arc<Runs>>,
    current: bool,
}

/// A range of user addresses and the pages last seen behind it.
///
/// # Invariants
///
/// `notifier` is inserted in `mm` for `range`. While `snapshot` is locked and `current`, its runs
/// are RAM that the process has mapped there, for writing too if `writable`.
#[pin_data(PinnedDrop)]
pub(crate) struct Mirror<T: Observer> {
    mm: ARef<Mm>,
    range: Range<usize>,
    writable: bool,
    observer: T,
    /// The process itself has invalidated the range since the latest look began.
    spoilt: AtomicFlag,
    #[pin]
    snapshot: Mutex<Snapshot>,
    #[pin]
    notifier: Opaque<Notifier>,
}

// SAFETY: The notifier can be removed from any thread, and all else is `Send`.
unsafe impl<T: Observer> Send for Mirror<T> {}
// SAFETY: The notifier's functions do their own locking, or are called under `snapshot`.
unsafe impl<T: Observer> Sync for Mirror<T> {}

impl<T: Observer> Mirror<T> {
    /// Starts to follow `size` bytes of the current process, both in whole pages.
    ///
    /// Dropping the mirror waits for invalidations, so no lock of the observer may be held then.
    pub(crate) fn new(
        start: u64,
        size: u64,
        writable: bool,
        observer: T,
    ) -> Result<Pin<KBox<Self>>> {
        let task = current!();
        let mm = task.mm().ok_or(EFAULT)?;
        let (start, size) = (start as usize, size as usize);
        let end = start.checked_add(size).ok_or(EFAULT)?;
        if size == 0 || (start | size) % PAGE_SIZE != 0 {
            return Err(EINVAL);
        }
        let mirror = try_pin_init!(Self {
            mm: ARef::from(&**mm),
            range: start..end,
            writable,
            observer,
            spoilt: AtomicFlag::new(false),
            snapshot <- new_mutex!(Snapshot { pages: None, current: false }),
            // SAFETY: The slot is pinned, and last, so the callback finds the rest initialised.
            notifier <- Opaque::try_ffi_init(|slot| despite_signals(|| unsafe {
                let operations = const { &Vtable::<T>::OPERATIONS };
                bindings::mmu_interval_notifier_insert(slot, mm.as_raw(), start, size, operations)
            })),
        });
        KBox::pin_init(mirror, GFP_CHARGED)
    }

    pub(crate) fn observer(&self) -> &T {
        &self.observer
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.writable
    }

    pub(crate) fn start(&self) -> u64 {
        self.range.start as u64
    }

    /// The physical pages, faulted in anew if they have changed.
    ///
    /// The observer hears of any change since the call began. They may be stale only if it has.
    pub(crate) fn pages(&self, walk: &Walk<'_>, holes: Holes) -> Result<UserPages> {
        let writable = self.writable;
        let pages = |runs| Ok(UserPages { runs, writable });
        if let Snapshot {
            pages: Some(runs),
            current: true,
        } = &*self.snapshot.lock()
        {
            return pages(runs.clone());
        }
        // Faulting a page in can itself invalidate it, as when it is copied on write.
        match self.look(walk, holes)? {
            (runs, true) => pages(runs),
            (_, false) => pages(self.look(walk, holes)?.0),
        }
    }

    /// Takes a new snapshot, and tells whether it is current.
    fn look(&self, walk: &Walk<'_>, holes: Holes) -> Result<(Arc<Runs>, bool)> {
        // SAFETY: The notifier is inserted.
        let sequence = unsafe { bindings::mmu_interval_read_begin(self.notifier.get()) };
        self.spoilt.store(false, Relaxed);
        let runs = Arc::new(self.collect(walk, holes)?, GFP_CHARGED)?;
        let mut snapshot = self.snapshot.lock();
        // INVARIANT: It is current if no invalidation has begun since before the pages were read.
        // SAFETY: The notifier is inserted, and its sequence is set only under this lock.
        snapshot.current = !unsafe { rkfd_interval_read_retry(self.notifier.get(), sequence) };
        snapshot.pages = Some(runs.clone());
        if snapshot.current && self.writable {
            // SAFETY: By the type invariant, as the lock is held.
            unsafe { mark_dirty(&runs) };
        }
        Ok((runs, snapshot.current))
    }

    /// Whether there is memory where there was a hole, of which no notifier tells.
    ///
    /// Being mapped is not enough, as beyond the end of a file. So pages of each hole are tried.
    pub(crate) fn has_grown(&self, walk: &Walk<'_>) -> bool {
        let Some(runs) = self.snapshot.lock().pages.clone() else {
            return false;
        };
        let mut end = self.range.start;
        let bounds = (runs.iter()).map(|run| (run.offset as usize, run.size as usize));
        for (offset, size) in Iterator::chain(bounds, [(self.range.len(), 0)]) {
            let start = self.range.start + offset;
            for area in self.usable_areas(walk, mem::replace(&mut end, start + size)..start) {
                let step = area.len().div_ceil(BATCH).next_multiple_of(PAGE_SIZE);
                let is_there = |page| self.fault(walk, page, &mut [0], &mut Runs::new()).is_ok();
                if area.step_by(step).any(is_there) {
                    return true;
                }
            }
        }
        false
    }

    /// Makes the next call of [`Self::pages`] look again.
    pub(crate) fn expire(&self) {
        self.snapshot.lock().current = false;
    }

    /// Copies without faulting or allocating. Fails with `EAGAIN` while the pages are not known.
    pub(crate) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        if matches!(transfer, Transfer::Write(_)) && !self.writable {
            return Err(EFAULT);
        }
        match &*self.snapshot.lock() {
            Snapshot {
                pages: Some(pages),
                current: true,
            } => {
                // SAFETY: By the type invariant, as the lock is held.
                unsafe { transfer.run(pages, offset, |run| Ok(linear(run.address))) }
            }
            _ => Err(EAGAIN),
        }
    }

    fn collect(&self, walk: &Walk<'_>, holes: Holes) -> Result<Runs> {
        let mut runs = Runs::new();
        let (mut few, mut many);
        let pfns: &mut [c_ulong] = if self.range.len() <= FEW * PAGE_SIZE {
            few = [0; FEW];
            &mut few
        } else {
            many = KVec::from_elem(0, BATCH, GFP_KERNEL)?;
            &mut many
        };
        let is_hole = |error| holes == Holes::Skip && [EFAULT, EPERM].contains(&error);
        let mut add = |area: Range<usize>| -> Result {
            for start in area.clone().step_by(BATCH * PAGE_SIZE) {
                if walk.yields && self.spoilt.load(Relaxed) {
                    return Err(EAGAIN);
                }
                let end = area.end.min(start + BATCH * PAGE_SIZE);
                let pfns = &mut pfns[..(end - start) / PAGE_SIZE];
                match self.fault(walk, start, pfns, &mut runs) {
                    // The fault does not say which of the pages are bad.
                    Err(error) if is_hole(error) => {
                        for page in (start..end).step_by(PAGE_SIZE) {
                            let result = self.fault(walk, page, &mut [0], &mut runs);
                            result.or_else(|error| is_hole(error).then_some(()).ok_or(error))?;
                        }
                    }
                    result => result?,
                }
                if end < self.range.end {
                    breathe()?;
                }
            }
            Ok(())
        };
        match holes {
            Holes::Refuse => add(self.range.clone())?,
            Holes::Skip => (self.usable_areas(walk, self.range.clone())).try_for_each(add)?,
        }
        Ok(runs)
    }

    /// Faults in a page for each of `pfns`, and appends them to `runs`.
    fn fault(
        &self,
        walk: &Walk<'_>,
        start: usize,
        pfns: &mut [c_ulong],
        runs: &mut Runs,
    ) -> Result {
        if !ptr::eq::<Mm>(&**walk.mm, &*self.mm) {
            return Err(ESRCH);
        }
        let (notifier, locked) = (self.notifier.get(), walk.lock.is_some());
        let (first, count) = (pfns.as_mut_ptr(), pfns.len());
        // SAFETY: The notifier is inserted, its address space has a user and is locked if `locked`
        // says so, and `pfns` has room.
        let flags = unsafe {
            let result = rkfd_hmm_fault(notifier, start, first, count, self.writable, locked);
            to_result(result).map_err(|error| if error == EBUSY { EAGAIN } else { error })?;
            rkfd_hmm_pfn_flags
        };
        let mut offset = (start - self.range.start) as u64;
        for pages in pfns.chunk_by(|pfn, next| pfn.wrapping_add(1) == *next) {
            let address = ((pages[0] & !flags) as u64) << PAGE_SHIFT;
            let size = (pages.len() as u64) << PAGE_SHIFT;
            runs.extend(Run {
                offset,
                address,
                size,
            })?;
            offset += size;
        }
        Ok(())
    }

    /// The parts of `range` that are mapped to ordinary memory with enough rights.
    fn usable_areas<'a>(
        &self,
        walk: &'a Walk<'_>,
        range: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let needed = flags::READ | if self.writable { flags::WRITE } else { 0 };
        let (mm, mut next) = (walk.mm, range.start);
        core::iter::from_fn(move || {
            let _locked = (next < range.end && walk.lock.is_none()).then(|| mm.mmap_read_lock());
            while next < range.end {
                // SAFETY: The address space is locked, which keeps the area too.
                let area =
                    unsafe { VmaRef::from_raw(bindings::find_vma(mm.as_raw(), next).as_ref()?) };
                let part = area.start().max(next)..area.end().min(range.end);
                next = area.end();
                if !part.is_empty() && area.flags() & (needed | flags::IO | flags::PFNMAP) == needed
                {
                    return Some(part);
                }
            }
            None
        })
    }
}

/// Makes reclaim save the pages. A device's writes leave no trace in the CPU's page tables, so a
/// page that is mapped writable but clean would be dropped. Cleaning one takes an invalidation.
///
/// # Safety
///
/// The runs are RAM that a process has mapped for as long as this takes.
unsafe fn mark_dirty(pages: &Runs) {
    for run in pages.iter() {
        let mut pfn = (run.address >> PAGE_SHIFT) as c_ulong;
        while (pfn as u64) << PAGE_SHIFT < run.address + run.size {
            // SAFETY: The page is mapped, by the caller's promise.
            pfn = unsafe { rkfd_dirty_memory_folio(pfn) };
        }
    }
}

#[pinned_drop]
impl<T: Observer> PinnedDrop for Mirror<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The notifier is inserted. No callback runs once this returns.
        unsafe { bindings::mmu_interval_notifier_remove(self.notifier.get()) };
    }
}

struct Vtable<T>(PhantomData<T>);

impl<T: Observer> Vtable<T> {
    const OPERATIONS: bindings::mmu_interval_notifier_ops = bindings::mmu_interval_notifier_ops {
        invalidate: Some(Self::invalidate),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `notifier` is that of a `Mirror<T>`, and `range` is valid.
    unsafe extern "C" fn invalidate(
        notifier: *mut Notifier,
        range: *const bindings::mmu_notifier_range,
        sequence: c_ulong,
    ) -> bool {
        // SAFETY: Removing the notifier waits for this call.
        let (mirror, may_sleep, event) = unsafe {
            let mirror = container_of!(Opaque::cast_from(notifier), Mirror<T>, notifier);
            (
                &*mirror,
                rkfd_notifier_range_blockable(range),
                (*range).event,
            )
        };
        if !may_sleep {
            return false;
        }
        // SAFETY: It only reads the current task.
        let asked = unsafe { rkfd_current_works_for(mirror.mm.as_raw()) };
        mirror.observer.prepare(asked);
        if asked {
            mirror.spoilt.store(true, Relaxed);
        }
        {
            let mut snapshot = mirror.snapshot.lock();
            // SAFETY: This is the callback, and it holds the lock that readers check under.
            unsafe { rkfd_interval_set_seq(notifier, sequence) };
            snapshot.current = false;
        }
        match event {
            bindings::mmu_notifier_event_MMU_NOTIFY_RELEASE => mirror.observer.release(),
            _ => mirror.observer.invalidate(),
        }
        true
    }
}
