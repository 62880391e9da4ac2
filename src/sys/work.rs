// SPDX-License-Identifier: GPL-2.0

//! Deferred work that can be cancelled, which `kernel::workqueue` cannot.
//!
//! Those who ask for the work hold a [`Work`]. Whoever decides its lifetime holds the [`Worker`].
//! Keeping the two apart lets the job own the very object that asks for it.

use core::cell::UnsafeCell;
use kernel::{
    bindings, container_of,
    mm::{Mm, MmWithUser},
    prelude::*,
    static_lock_class,
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Full},
        Arc, LockClassKey,
    },
    time::{msecs_to_jiffies, Msecs},
    types::Opaque,
};

use super::cgroup::Memcg;

extern "C" {
    fn rkfd_init_delayed_work(
        work: *mut bindings::delayed_work,
        func: bindings::work_func_t,
        class: *mut bindings::lock_class_key,
    );
    fn rkfd_mod_delayed_work(work: *mut bindings::delayed_work, urgent: bool, delay: c_ulong);
    fn rkfd_queue_delayed_work(work: *mut bindings::delayed_work, urgent: bool, delay: c_ulong);
}

type Job = dyn FnMut() + Send;

/// A request for a job to run. It does nothing while there is no [`Worker`].
///
/// # Invariants
///
/// `inner` is enabled only while a `Worker` exists, and `job` changes only while it is disabled.
#[pin_data]
pub(crate) struct Work {
    #[pin]
    inner: Opaque<bindings::delayed_work>,
    job: UnsafeCell<Option<KBox<Job>>>,
    started: AtomicFlag,
    urgent: bool,
}

// SAFETY: A work item can be used from any thread, and the job is `Send`.
unsafe impl Send for Work {}
// SAFETY: The workqueue locks `inner`. By the type invariant `job` has one user at a time.
unsafe impl Sync for Work {}

impl Work {
    /// Creates work that has no job yet.
    pub(crate) fn new() -> Result<Arc<Self>> {
        Self::of_class(static_lock_class!())
    }

    /// As [`Self::new`], for a job that is flushed under locks which other jobs take.
    pub(super) fn of_class(class: Pin<&'static LockClassKey>) -> Result<Arc<Self>> {
        Self::with(false, class)
    }

    /// As [`Self::new`], for a short job that busy tasks must not hold up.
    pub(crate) fn urgent() -> Result<Arc<Self>> {
        Self::with(true, static_lock_class!())
    }

    fn with(urgent: bool, class: Pin<&'static LockClassKey>) -> Result<Arc<Self>> {
        let work = pin_init!(Self {
            // SAFETY: `slot` is valid and pinned, and is initialised before it is disabled.
            inner <- Opaque::ffi_init(|slot| unsafe {
                rkfd_init_delayed_work(slot, Some(Self::run), class.as_ptr());
                bindings::disable_delayed_work(slot);
            }),
            job: UnsafeCell::new(None),
            started: AtomicFlag::new(false),
            urgent,
        });
        Arc::pin_init(work, GFP_KERNEL)
    }

    /// Runs the job soon, or again if it is running. Any context may call this.
    pub(crate) fn run_now(&self) {
        self.run_after(0);
    }

    /// Runs the job after `delay`, in place of any earlier request. Any context may call this.
    pub(crate) fn run_after(&self, delay: Msecs) {
        // SAFETY: `inner` is initialised. It is queued only while enabled, when a `Worker` keeps
        // it alive.
        unsafe { rkfd_mod_delayed_work(self.inner.get(), self.urgent, msecs_to_jiffies(delay)) };
    }

    /// As [`Self::run_after`], but an earlier request stands, which takes no lock to find out.
    pub(crate) fn run_unless_due(&self, delay: Msecs) {
        // SAFETY: As in `run_after`.
        unsafe { rkfd_queue_delayed_work(self.inner.get(), self.urgent, msecs_to_jiffies(delay)) };
    }

    /// Waits for the job, if it is running or due.
    pub(crate) fn flush(&self) {
        // SAFETY: `inner` is initialised.
        unsafe { bindings::flush_delayed_work(self.inner.get()) };
    }

    /// # Safety
    ///
    /// `work` is that of a `Work` that is enabled, or is being disabled by a caller that waits.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: The worker keeps the `Work` alive and its job in place until this returns. A work
        // item never runs twice at once.
        let job = unsafe {
            let delayed = container_of!(work, bindings::delayed_work, work);
            &mut *(*container_of!(Opaque::cast_from(delayed), Self, inner))
                .job
                .get()
        };
        if let Some(job) = job {
            job();
        }
    }
}

/// The job of a [`Work`]. Dropping it cancels what is pending and waits for what is running.
pub(crate) struct Worker(Arc<Work>);

impl Worker {
    /// Gives `work` its job, or fails with `EBUSY` if it has had one.
    pub(crate) fn start(work: &Arc<Work>, job: impl FnMut() + Send + 'static) -> Result<Self> {
        let job: KBox<Job> = KBox::new(job, GFP_KERNEL)?;
        if work.started.xchg(true, Full) {
            return Err(EBUSY);
        }
        // SAFETY: The work is still disabled, and `started` lets only one caller get here.
        unsafe {
            *work.job.get() = Some(job);
            bindings::enable_delayed_work(work.inner.get());
        }
        Ok(Self(work.clone()))
    }

    /// As [`Self::start`], for a job on behalf of `mm`. It runs only while that has not ended, and
    /// what it allocates is charged to it.
    pub(crate) fn start_for(
        mm: &Mm,
        work: &Arc<Work>,
        mut job: impl FnMut(&MmWithUser) + Send + 'static,
    ) -> Result<Self> {
        let mm = ARef::from(mm);
        Self::start(work, move || {
            // Should this be the last user, the exit must not run here: it would wait for itself.
            if let Some(mm) = mm.mmget_not_zero().map(MmWithUser::into_mmput_async) {
                Memcg::of(&mm).scope(|| job(&mm));
            }
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: Once disabled, the work is neither running nor queued, so the job can go.
        unsafe {
            bindings::disable_delayed_work_sync(self.0.inner.get());
            *self.0.job.get() = None;
        }
    }
}
