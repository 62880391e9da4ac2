// SPDX-License-Identifier: GPL-2.0

//! The pages behind a range of a process's addresses, followed without pinning them.

use core::{marker::PhantomData, ops::Range};
use kernel::{
    bindings, container_of,
    error::to_result,
    mm::{
        virt::{flags, VmaRef},
        Mm, MmWithUser,
    },
    new_mutex,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{aref::ARef, Arc, Mutex},
    types::Opaque,
};

use super::{
    cgroup::GFP_CHARGED,
    pages::{breathe, linear},
    runs::{Run, Runs, Transfer},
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
    ) -> c_int;
    fn rkfd_dirty_memory_folio(pfn: c_ulong) -> c_ulong;
    static rkfd_hmm_pfn_flags: c_ulong;
}

/// The pages that one call faults in.
const BATCH: usize = 512;

/// How often the pages may change under [`Mirror::pages`] before it gives up.
const ATTEMPTS: usize = 64;

/// Who must stop using a mirror's pages before the process loses them.
pub(crate) trait Observer: Send + Sync + 'static {
    /// The pages go when this returns. It may sleep but, running in reclaim, must not allocate.
    ///
    /// The end of the whole address space is not reported here.
    fn invalidate(&self);
}

/// What to do about addresses with no usable memory behind them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holes {
    Refuse,
    Skip,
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
            snapshot <- new_mutex!(Snapshot { pages: None, current: false }),
            // SAFETY: The slot is pinned, and last, so the callback finds the rest initialised.
            notifier <- Opaque::try_ffi_init(|slot| to_result(unsafe {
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
        self.range.start as u64
    }

    /// The physical pages, faulted in anew if they have changed.
    ///
    /// They were right at some moment of the call, and the observer hears of any change since.
    /// Fails with `EAGAIN` if they keep changing, and with `ESRCH` if the process has exited.
    pub(crate) fn pages(&self, holes: Holes) -> Result<Arc<Runs>> {
        if let Snapshot {
            pages: Some(pages),
            current: true,
        } = &*self.snapshot.lock()
        {
            return Ok(pages.clone());
        }
        // Should this be the last user, the caller's locks must not be held over the exit.
        let mm = MmWithUser::into_mmput_async(self.mm.mmget_not_zero().ok_or(ESRCH)?);
        for _ in 0..ATTEMPTS {
            // SAFETY: The notifier is inserted.
            let sequence = unsafe { bindings::mmu_interval_read_begin(self.notifier.get()) };
            let pages = match self.collect(&mm, holes) {
                Err(error) if error == EBUSY => continue,
                pages => Arc::new(pages?, GFP_CHARGED)?,
            };
            let mut snapshot = self.snapshot.lock();
            // SAFETY: The notifier is inserted, and its sequence is set only under this lock.
            if !unsafe { rkfd_interval_read_retry(self.notifier.get(), sequence) } {
                // INVARIANT: No invalidation has begun since before the pages were read.
                snapshot.current = true;
                if self.writable {
                    // SAFETY: By the type invariant, as the lock is held.
                    unsafe { mark_dirty(&pages) };
                }
                let stale = snapshot.pages.replace(pages.clone());
                drop(snapshot);
                drop(stale);
                return Ok(pages);
            }
        }
        Err(EAGAIN)
    }

    /// Whether memory has been mapped where there was a hole, of which no notifier tells.
    pub(crate) fn has_grown(&self) -> bool {
        let Some(mm) = self.mm.mmget_not_zero().map(MmWithUser::into_mmput_async) else {
            return false;
        };
        let usable: usize = self.usable_areas(&mm).map(|area| area.len()).sum();
        let pages = self.snapshot.lock().pages.clone();
        usable as u64 > pages.map_or(0, |pages| pages.size())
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

    fn collect(&self, mm: &MmWithUser, holes: Holes) -> Result<Runs> {
        let mut runs = Runs::new();
        let mut pfns = KVec::from_elem(0, BATCH.min(self.range.len() / PAGE_SIZE), GFP_KERNEL)?;
        let mut add = |area: Range<usize>| -> Result {
            for start in area.clone().step_by(BATCH * PAGE_SIZE) {
                let pfns = &mut pfns[..BATCH.min((area.end - start) / PAGE_SIZE)];
                match self.fault(mm, start, pfns, &mut runs) {
                    Err(error) if holes == Holes::Skip && [EFAULT, EPERM].contains(&error) => {}
                    result => result?,
                }
                breathe()?;
            }
            Ok(())
        };
        match holes {
            Holes::Refuse => add(self.range.clone())?,
            Holes::Skip => self.usable_areas(mm).try_for_each(add)?,
        }
        Ok(runs)
    }

    /// Faults in a page for each of `pfns`, and appends them to `runs`.
    fn fault(&self, _: &MmWithUser, start: usize, pfns: &mut [c_ulong], runs: &mut Runs) -> Result {
        // SAFETY: The notifier is inserted, the address space has a user, and `pfns` has room.
        let flags = unsafe {
            let (notifier, count) = (self.notifier.get(), pfns.len());
            to_result(rkfd_hmm_fault(
                notifier,
                start,
                pfns.as_mut_ptr(),
                count,
                self.writable,
            ))?;
            rkfd_hmm_pfn_flags
        };
        let offsets = (start - self.range.start..).step_by(PAGE_SIZE);
        pfns.iter().zip(offsets).try_for_each(|(pfn, offset)| {
            let address = ((pfn & !flags) as u64) << PAGE_SHIFT;
            runs.extend(Run {
                offset: offset as u64,
                address,
                size: PAGE_SIZE as u64,
            })
        })
    }

    /// The parts of the range that are mapped to ordinary memory with enough rights.
    fn usable_areas<'a>(&'a self, mm: &'a MmWithUser) -> impl Iterator<Item = Range<usize>> + 'a {
        let needed = flags::READ | if self.writable { flags::WRITE } else { 0 };
        let mut next = self.range.start;
        core::iter::from_fn(move || {
            let _locked = mm.mmap_read_lock();
            while next < self.range.end {
                // SAFETY: The address space is locked, which keeps the area too.
                let area =
                    unsafe { VmaRef::from_raw(bindings::find_vma(mm.as_raw(), next).as_ref()?) };
                let part = area.start().max(next)..area.end().min(self.range.end);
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
        {
            let mut snapshot = mirror.snapshot.lock();
            // SAFETY: This is the callback, and it holds the lock that readers check under.
            unsafe { rkfd_interval_set_seq(notifier, sequence) };
            snapshot.current = false;
        }
        if event != bindings::mmu_notifier_event_MMU_NOTIFY_RELEASE {
            mirror.observer.invalidate();
        }
        true
    }
}
