// SPDX-License-Identifier: GPL-2.0

//! The pages behind a range of a process's addresses, followed without pinning them.

use core::{marker::PhantomData, ops::Range, ptr};
use kernel::{
    bindings, container_of,
    error::to_result,
    mm::Mm,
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
    devmem::PrivateRange,
    pages::linear,
    physical::{DmaKind, DmaRuns},
    runs::{Run, Runs, Transfer},
    task::{breathe, despite_signals},
    walk::Walk,
};

type Notifier = bindings::mmu_interval_notifier;

extern "C" {
    fn rkfd_notifier_range_blockable(range: *const bindings::mmu_notifier_range) -> bool;
    fn rkfd_interval_set_seq(notifier: *mut Notifier, sequence: c_ulong);
    fn rkfd_hmm_fault(
        notifier: *mut Notifier,
        start: c_ulong,
        pfns: *mut c_ulong,
        count: usize,
        need: Need,
        owner: *mut c_void,
        locked: bool,
    ) -> c_int;
    fn rkfd_current_works_for(mm: *mut bindings::mm_struct) -> bool;
    fn rkfd_dirty_memory_folio(pfn: c_ulong) -> c_ulong;
    static rkfd_hmm_pfn_flags: c_ulong;
}

const PAGE: u64 = PAGE_SIZE as u64;
/// The pages that one call faults in.
const BATCH: usize = 512;
/// The pages of a range that is looked up without allocating.
const FEW: usize = 16;

/// Why a process loses pages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// Their addresses are no longer its own.
    Unmap,
    /// They move to or from a device's memory.
    Migrate,
    /// The whole address space ends.
    Release,
    Other,
}

/// Who must stop using a mirror's pages before the process loses them.
pub(crate) trait Observer: Send + Sync + 'static {
    /// Runs before an invalidation begins, and may delay one that the process has `asked` for.
    fn prepare(&self, range: Range<u64>, asked: bool);

    /// The pages go when this returns. It may sleep but, running in reclaim, must not allocate.
    fn invalidate(&self, range: Range<u64>, cause: Cause);
}

/// What to do about addresses with no usable memory behind them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holes {
    Refuse,
    Skip,
}

/// What pages are faulted in for. The shim knows these numbers.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum Need {
    /// Those that are not there stay away.
    Nothing = 0,
    Reading = 1,
    Writing = 2,
}

impl Need {
    pub(crate) fn to_access(write: bool) -> Self {
        match write {
            true => Self::Writing,
            false => Self::Reading,
        }
    }
}

/// How pages are looked up.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) need: Need,
    pub(crate) holes: Holes,
    /// Pages in this memory stay there. Those in any other device's come back to RAM.
    pub(crate) device: Option<PrivateRange>,
}

struct Found {
    ram: Runs,
    device: Runs,
}

/// The physical pages that were behind a range at one time.
#[derive(Clone)]
pub(crate) struct UserPages {
    found: Arc<Found>,
    pub(crate) writable: bool,
}

impl UserPages {
    /// Those of a range that has not been looked at.
    pub(crate) fn none(writable: bool) -> Result<Self> {
        let (ram, device) = (Runs::new(), Runs::new());
        let found = Arc::new(Found { ram, device }, GFP_CHARGED)?;
        Ok(Self { found, writable })
    }

    /// Those in RAM.
    pub(crate) fn runs(&self) -> &Runs {
        &self.found.ram
    }

    /// Those in the device's memory, by their offsets there.
    pub(crate) fn device_runs(&self) -> &Runs {
        &self.found.device
    }

    pub(crate) fn for_dma(&self) -> DmaRuns<'_> {
        let kind = if self.writable {
            DmaKind::Ram
        } else {
            DmaKind::ReadOnlyRam
        };
        let runs = self.runs();
        DmaRuns { runs, kind }
    }
}

/// The latest look at a part of a mirror.
struct Snapshot {
    range: Range<u64>,
    /// Changes with each look, and with each invalidation of `range`.
    version: u64,
    pages: Option<UserPages>,
    current: bool,
}

/// A range of user addresses, and the pages last seen behind it or behind a part of it.
///
/// # Invariants
///
/// `notifier` is inserted in `mm` for `range`. While `snapshot` is locked and `current`, its RAM
/// is what the process has mapped in its range, for writing too if that says so.
#[pin_data(PinnedDrop)]
pub(crate) struct Mirror<T: Observer> {
    mm: ARef<Mm>,
    range: Range<u64>,
    observer: T,
    /// The process itself has invalidated what is being looked at.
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
    /// Starts to follow whole pages of the current process.
    ///
    /// Dropping the mirror waits for invalidations, so no lock of the observer may be held then.
    pub(crate) fn new(range: Range<u64>, observer: T) -> Result<Pin<KBox<Self>>> {
        let task = current!();
        let mm = task.mm().ok_or(EFAULT)?;
        if range.is_empty() || (range.start | range.end) % PAGE != 0 {
            return Err(EINVAL);
        }
        let (start, size) = (range.start as usize, (range.end - range.start) as usize);
        let mirror = try_pin_init!(Self {
            mm: ARef::from(&**mm),
            range,
            observer,
            spoilt: AtomicFlag::new(false),
            snapshot <- new_mutex!(Snapshot { range: 0..0, version: 0, pages: None, current: false }),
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

    pub(crate) fn start(&self) -> u64 {
        self.range.start
    }

    pub(crate) fn end(&self) -> u64 {
        self.range.end
    }

    /// Begins a look at a part of the range, once no invalidation is under way. That ends any other.
    pub(crate) fn look(&self, range: Range<u64>) -> Look<'_, T> {
        let range = range.start.max(self.range.start)..range.end.min(self.range.end);
        let mut snapshot = self.snapshot.lock();
        (snapshot.range, snapshot.current) = (range.clone(), false);
        snapshot.version += 1;
        let version = snapshot.version;
        drop(snapshot);
        // SAFETY: The notifier is inserted.
        unsafe { bindings::mmu_interval_read_begin(self.notifier.get()) };
        self.spoilt.store(false, Relaxed);
        Look {
            mirror: self,
            range,
            version,
        }
    }

    /// The pages of the whole range, faulted in anew if they have changed.
    ///
    /// The observer hears of any change since the call began. They may be stale only if it has.
    pub(crate) fn pages(&self, walk: &Walk<'_>, request: Request) -> Result<UserPages> {
        if let Some(pages) = self.whole(&self.snapshot.lock()) {
            return Ok(pages.clone());
        }
        let look = || self.look(self.range.clone());
        let first = look();
        let pages = first.collect(walk, request)?;
        // Faulting a page in can itself invalidate it, as when it is copied on write.
        match first.is_current() {
            true => Ok(pages),
            false => look().collect(walk, request),
        }
    }

    /// The pages of a snapshot that is current, and of the whole range.
    fn whole<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a UserPages> {
        (snapshot.pages.as_ref()).filter(|_| snapshot.current && snapshot.range == self.range)
    }

    /// Whether there is memory where the whole range had a hole, of which no notifier tells.
    ///
    /// Being mapped is not enough, as beyond the end of a file. So pages of each hole are tried.
    pub(crate) fn has_grown(&self, walk: &Walk<'_>, request: Request) -> bool {
        let Some(pages) = self.snapshot.lock().pages.clone() else {
            return false;
        };
        let is_there = |page| self.fault(walk, page, &mut [0], request).is_ok();
        let size = self.range.end - self.range.start;
        let mut areas = (pages.runs().holes(size))
            .flat_map(|hole| walk.areas(self.range.start + hole.start..self.range.start + hole.end))
            .filter(|area| area.allows(pages.writable));
        areas.any(|area| {
            let step = (area.range.end - area.range.start).div_ceil(BATCH as u64);
            (area.range.step_by(step.next_multiple_of(PAGE) as usize)).any(is_there)
        })
    }

    /// Makes the next call of [`Self::pages`] look again.
    pub(crate) fn expire(&self) {
        self.snapshot.lock().current = false;
    }

    /// Copies without faulting or allocating. Fails with `EAGAIN` while the pages are not known.
    pub(crate) fn transfer(&self, offset: u64, transfer: Transfer<'_>) -> Result {
        let snapshot = self.snapshot.lock();
        let pages = self.whole(&snapshot).ok_or(EAGAIN)?;
        if matches!(transfer, Transfer::Write(_)) && !pages.writable {
            return Err(EFAULT);
        }
        // SAFETY: By the type invariant, as the lock is held.
        unsafe { transfer.run(pages.runs(), offset, |run| Ok(linear(run.address))) }
    }

    /// Looks up a page for each of `pfns`. It leaves zero for one that is neither there nor needed.
    fn fault(&self, walk: &Walk<'_>, start: u64, pfns: &mut [c_ulong], request: Request) -> Result {
        if !ptr::eq::<Mm>(&**walk.mm, &*self.mm) {
            return Err(ESRCH);
        }
        let (notifier, locked) = (self.notifier.get(), walk.lock.is_some());
        let (first, count) = (pfns.as_mut_ptr(), pfns.len());
        let owner = request.device.map_or(ptr::null_mut(), PrivateRange::owner);
        // SAFETY: The notifier is inserted, its address space has a user and is locked if `locked`
        // says so, and `pfns` has room.
        let result = unsafe {
            rkfd_hmm_fault(
                notifier,
                start as usize,
                first,
                count,
                request.need,
                owner,
                locked,
            )
        };
        to_result(result).map_err(|error| if error == EBUSY { EAGAIN } else { error })
    }
}

/// One look at a part of a mirror.
pub(crate) struct Look<'a, T: Observer> {
    mirror: &'a Mirror<T>,
    range: Range<u64>,
    version: u64,
}

impl<T: Observer> Look<'_, T> {
    /// Leaves out all that lies from `end` on.
    pub(crate) fn truncate(&mut self, end: u64) {
        self.range.end = self.range.end.min(end - end % PAGE);
    }

    /// The pages, by their offsets from the start of the look.
    pub(crate) fn collect(&self, walk: &Walk<'_>, request: Request) -> Result<UserPages> {
        let pages = UserPages {
            found: Arc::new(self.find(walk, request)?, GFP_CHARGED)?,
            writable: request.need == Need::Writing,
        };
        let mut snapshot = self.mirror.snapshot.lock();
        // INVARIANT: It is current if no invalidation has begun since before the pages were read.
        snapshot.current = snapshot.version == self.version;
        snapshot.pages = Some(pages.clone());
        if snapshot.current && pages.writable {
            // SAFETY: By the invariant of `Mirror`, as the lock is held.
            unsafe { mark_dirty(pages.runs()) };
        }
        Ok(pages)
    }

    /// Whether no invalidation has begun since the look did. The observer is yet to hear of the next,
    /// so pages may be used if this says so under a lock that the observer takes.
    pub(crate) fn is_current(&self) -> bool {
        self.mirror.snapshot.lock().version == self.version
    }

    fn find(&self, walk: &Walk<'_>, request: Request) -> Result<Found> {
        let (ram, device) = (Runs::new(), Runs::new());
        let (mut found, mut few, mut many) = (Found { ram, device }, [0; FEW], KVec::new());
        let pfns: &mut [c_ulong] = if self.range.end <= self.range.start + FEW as u64 * PAGE {
            &mut few
        } else {
            many.resize(BATCH, 0, GFP_KERNEL)?;
            &mut many
        };
        let mut fault = |start: u64, pfns: &mut [c_ulong]| {
            self.mirror.fault(walk, start, pfns, request)?;
            found.add(start - self.range.start, pfns, request.device)
        };
        let is_hole = |error| request.holes == Holes::Skip && [EFAULT, EPERM].contains(&error);
        let mut add = |area: Range<u64>| -> Result {
            for start in area.clone().step_by(BATCH * PAGE_SIZE) {
                if walk.yields && self.mirror.spoilt.load(Relaxed) {
                    return Err(EAGAIN);
                }
                let end = area.end.min(start + BATCH as u64 * PAGE);
                match fault(start, &mut pfns[..((end - start) / PAGE) as usize]) {
                    // The fault does not say which of the pages are bad.
                    Err(error) if is_hole(error) => {
                        for page in (start..end).step_by(PAGE_SIZE) {
                            let result = fault(page, &mut [0]);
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
        match request.holes {
            Holes::Refuse => add(self.range.clone())?,
            Holes::Skip => (walk.areas(self.range.clone()))
                .filter(|area| area.allows(request.need == Need::Writing))
                .try_for_each(|area| add(area.range))?,
        }
        Ok(found)
    }
}

impl Found {
    /// Appends the pages that a fault has found from `offset` on.
    fn add(&mut self, mut offset: u64, pfns: &[c_ulong], device: Option<PrivateRange>) -> Result {
        // SAFETY: It is a constant.
        let flags = unsafe { rkfd_hmm_pfn_flags };
        for pages in pfns.chunk_by(|pfn, next| pfn.wrapping_add(1) == *next) {
            let physical = ((pages[0] & !flags) as u64) << PAGE_SHIFT;
            let size = pages.len() as u64 * PAGE;
            let (runs, address) = match device.and_then(|device| device.offset_of(physical)) {
                Some(address) => (&mut self.device, address),
                None => (&mut self.ram, physical),
            };
            if physical != 0 {
                runs.extend(Run {
                    offset,
                    address,
                    size,
                })?;
            }
            offset += size;
        }
        Ok(())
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
        let (mirror, range) = unsafe {
            let mirror = container_of!(Opaque::cast_from(notifier), Mirror<T>, notifier);
            (&*mirror, &*range)
        };
        // SAFETY: The range is valid.
        if !unsafe { rkfd_notifier_range_blockable(range) } {
            return false;
        }
        let cause = match range.event {
            bindings::mmu_notifier_event_MMU_NOTIFY_UNMAP => Cause::Unmap,
            bindings::mmu_notifier_event_MMU_NOTIFY_MIGRATE => Cause::Migrate,
            bindings::mmu_notifier_event_MMU_NOTIFY_RELEASE => Cause::Release,
            _ => Cause::Other,
        };
        let range = range.start as u64..range.end as u64;
        // SAFETY: It only reads the current task.
        let asked = unsafe { rkfd_current_works_for(mirror.mm.as_raw()) };
        mirror.observer.prepare(range.clone(), asked);
        {
            let mut snapshot = mirror.snapshot.lock();
            // SAFETY: This is the callback, and it holds the lock that readers check under.
            unsafe { rkfd_interval_set_seq(notifier, sequence) };
            if range.start < snapshot.range.end && snapshot.range.start < range.end {
                snapshot.version += 1;
                snapshot.current = false;
                if asked {
                    mirror.spoilt.store(true, Relaxed);
                }
            }
        }
        mirror.observer.invalidate(range, cause);
        true
    }
}
