// SPDX-License-Identifier: GPL-2.0

//! `SMI_EVENTS`: files from which monitoring tools read what happens on a GPU, a line at a time.
//!
//! The lines are amdkfd's. A reader hears only of its own process, unless it is privileged.

use kernel::{
    fmt::{self, Write},
    fs::{file::flags, File},
    iov::{IovIterDest, IovIterSource},
    page::PAGE_SHIFT,
    pid_namespace::PidNamespace,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    static_lock_class,
    str::Formatter,
    sync::{aref::ARef, poll::PollTable, Arc},
    task::Pid,
};

use crate::{
    abi::*,
    log::reject,
    logic::quota::Limit,
    quota::{Charge, Quota},
    sys::{
        anon_file::{Operations, Readiness},
        cgroup::GFP_CHARGED,
        clock,
        compat::{new_spinlock_irq, PollCondVarBox, SpinLockIrq},
        pid::ThreadGroup,
        task::{self, Identity, User},
    },
};

/// The unread bytes that a file keeps. Lines that do not fit are dropped.
const BACKLOG: usize = 8192;

/// These bound the work of announcing a fault, which is done in the interrupt handler.
const FILES_PER_GPU: Limit = Limit {
    capacity: 1024,
    reserve: 64,
};
const FILES_PER_PROCESS: usize = 16;

/// Something that happens to a process.
#[derive(Clone, Copy)]
pub(crate) enum SmiEvent {
    Start,
    End,
    PageFault,
    /// With a `KFD_QUEUE_EVICTION_TRIGGER_*`.
    Eviction(u32),
    Restore,
    /// A retry fault at an address is being served, and whether it is for a write.
    FaultStart(u64, bool),
    /// It has been, and whether pages have moved for it.
    FaultEnd(u64, bool),
    MigrateStart(SmiMigration),
    /// With zero or a negative errno.
    MigrateEnd(SmiMigration, i32),
    /// So many bytes at an address have left the page table, for a `KFD_SVM_UNMAP_TRIGGER_*`.
    Unmap(u64, u64, u32),
}

/// A move of a process's pages. The places are IDs of GPUs, or zero for system memory.
#[derive(Clone, Copy)]
pub(crate) struct SmiMigration {
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) prefetch: u32,
    pub(crate) preferred: u32,
    /// A `KFD_MIGRATE_TRIGGER_*`.
    pub(crate) trigger: u32,
}

impl core::fmt::Display for SmiMigration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (page, pages) = (self.start >> PAGE_SHIFT, self.size >> PAGE_SHIFT);
        write!(f, "@{page:x}({pages:x}) {:x}->{:x}", self.from, self.to)
    }
}

impl SmiEvent {
    fn index(self) -> u32 {
        match self {
            Self::Start => KFD_SMI_EVENT_PROCESS_START,
            Self::End => KFD_SMI_EVENT_PROCESS_END,
            Self::PageFault => KFD_SMI_EVENT_VMFAULT,
            Self::Eviction(_) => KFD_SMI_EVENT_QUEUE_EVICTION,
            Self::Restore => KFD_SMI_EVENT_QUEUE_RESTORE,
            Self::FaultStart(..) => KFD_SMI_EVENT_PAGE_FAULT_START,
            Self::FaultEnd(..) => KFD_SMI_EVENT_PAGE_FAULT_END,
            Self::MigrateStart(_) => KFD_SMI_EVENT_MIGRATE_START,
            Self::MigrateEnd(..) => KFD_SMI_EVENT_MIGRATE_END,
            Self::Unmap(..) => KFD_SMI_EVENT_UNMAP_FROM_GPU,
        }
    }

    /// Writes what the event's `KFD_EVENT_FMT_*` describes.
    fn describe(self, out: &mut dyn Write, gpu_id: u32, pid: Pid, owner: &Identity) -> fmt::Result {
        let now = clock::boottime_ns;
        let mut fault = |address: u64, letter: char| {
            let page = address >> PAGE_SHIFT;
            write!(out, "{} -{pid} @{page:x}({gpu_id:x}) {letter}", now())
        };
        match self {
            Self::Start | Self::End => out.write_fmt(fmt!("{:x} {}", pid, owner.name())),
            Self::PageFault => out.write_fmt(fmt!("{:x}:{}", pid, owner.name())),
            Self::Eviction(trigger) => write!(out, "{} -{pid} {gpu_id:x} {trigger}", now()),
            Self::Restore => write!(out, "{} -{pid} {gpu_id:x} 0", now()),
            Self::FaultStart(address, write) => fault(address, if write { 'W' } else { 'R' }),
            Self::FaultEnd(address, moved) => fault(address, if moved { 'M' } else { 'U' }),
            Self::MigrateStart(what) => {
                let SmiMigration {
                    prefetch,
                    preferred,
                    trigger,
                    ..
                } = what;
                write!(
                    out,
                    "{} -{pid} {what} {prefetch:x}:{preferred:x} {trigger}",
                    now()
                )
            }
            Self::MigrateEnd(what, error) => {
                write!(out, "{} -{pid} {what} {} {error}", now(), what.trigger)
            }
            Self::Unmap(start, size, trigger) => {
                let (page, pages) = (start >> PAGE_SHIFT, size >> PAGE_SHIFT);
                write!(
                    out,
                    "{} -{pid} @{page:x}({pages:x}) {gpu_id:x} {trigger}",
                    now()
                )
            }
        }
    }
}

/// What is kept for one open file.
struct Listener {
    mask: u64,
    opener: ThreadGroup,
    /// It hears of other processes too.
    privileged: bool,
    namespace: ARef<PidNamespace>,
    /// It never grows past the capacity that it starts with.
    backlog: KVec<u8>,
    readers: Arc<PollCondVarBox>,
}

impl Listener {
    fn tell(&mut self, index: u32, describe: impl Fn(&mut dyn Write) -> fmt::Result) {
        if self.mask & (1 << (index - 1)) == 0 {
            return;
        }
        let mut line = [0; KFD_SMI_EVENT_MSG_SIZE as usize];
        let mut out = Formatter::new(&mut line);
        let written = write!(out, "{index:x} ")
            .and_then(|()| describe(&mut out))
            .and_then(|()| writeln!(out));
        let length = out.bytes_written();
        if written.is_ok() && self.backlog.len() + length <= BACKLOG {
            for &byte in line.iter().take(length) {
                // There is room.
                let _ = self.backlog.push_within_capacity(byte);
            }
            self.readers.notify_all();
        }
    }
}

/// The listeners of one GPU. Any context may announce to them.
#[pin_data]
pub(crate) struct SmiListeners {
    gpu_id: u32,
    quota: Arc<Quota>,
    #[pin]
    listeners: SpinLockIrq<RBTree<usize, Listener>>,
}

impl SmiListeners {
    pub(crate) fn new(gpu_id: u32) -> Result<Arc<Self>> {
        let smi = try_pin_init!(Self {
            gpu_id,
            quota: Quota::new("files of SMI events", FILES_PER_GPU)?,
            listeners <- new_spinlock_irq!(RBTree::new()),
        });
        Arc::pin_init(smi, GFP_KERNEL)
    }

    /// Tells those who may know of `event` in the process that `group` and `owner` both name.
    pub(crate) fn announce(&self, event: SmiEvent, group: &ThreadGroup, owner: &Identity) {
        for listener in self.listeners.lock().values_mut() {
            let allowed = listener.privileged || listener.opener == *group;
            if let Some(pid) = group.number_in(&listener.namespace).filter(|_| allowed) {
                listener.tell(event.index(), |out| {
                    event.describe(out, self.gpu_id, pid, owner)
                });
            }
        }
    }

    /// Tells everybody of the start or the end, as `index` says, of the device's reset `number`.
    pub(super) fn announce_reset(&self, index: u32, number: u64, cause: &str) {
        for listener in self.listeners.lock().values_mut() {
            listener.tell(index, |out| write!(out, "{number:x} {cause}"));
        }
    }
}

/// An open file. It hears nothing until a mask has been written to it.
pub(crate) struct SmiFile {
    smi: Arc<SmiListeners>,
    key: usize,
    readers: Arc<PollCondVarBox>,
    _charge: Charge,
}

impl SmiFile {
    pub(crate) fn new(smi: &Arc<SmiListeners>) -> Result<Self> {
        let charge = smi.quota.charge_or(User::current(), 1, ENOSPC)?;
        let readers = PollCondVarBox::new(c"SmiFile::readers", static_lock_class!())?;
        let readers = Arc::new(readers, GFP_CHARGED)?;
        let listener = Listener {
            mask: 0,
            opener: ThreadGroup::current(),
            privileged: task::is_administrator(),
            namespace: current!().get_pid_ns().ok_or(ESRCH)?,
            backlog: KVec::with_capacity(BACKLOG, GFP_CHARGED)?,
            readers: readers.clone(),
        };
        let node = RBTreeNodeReservation::new(GFP_CHARGED)?;
        let key = Arc::as_ptr(&readers).addr();

        let mut listeners = smi.listeners.lock();
        let is_own = |other: &&Listener| other.opener == listener.opener;
        if listeners.values().filter(is_own).count() >= FILES_PER_PROCESS {
            drop(listeners);
            return Err(reject!(
                ENOSPC,
                "the process has too many files of SMI events"
            ));
        }
        listeners.insert(node.into_node(key, listener));
        Ok(Self {
            smi: smi.clone(),
            key,
            readers,
            _charge: charge,
        })
    }
}

impl Operations for SmiFile {
    const ACCESS: u32 = flags::O_RDWR;

    fn write(&self, buffer: &mut IovIterSource<'_>) -> Result<usize> {
        let mut mask = [0; size_of::<u64>()];
        if buffer.copy_from_iter(&mut mask) != mask.len() {
            return Err(reject!(
                EFAULT,
                "the mask of SMI events is not 8 readable bytes"
            ));
        }
        let mut listeners = self.smi.listeners.lock();
        listeners.get_mut(&self.key).ok_or(EIO)?.mask = u64::from_ne_bytes(mask);
        Ok(mask.len())
    }

    /// Like amdkfd's, it never sleeps.
    fn read(&self, buffer: &mut IovIterDest<'_>, _: bool) -> Result<usize> {
        let mut text = KVec::from_elem(0, buffer.len().min(BACKLOG), GFP_CHARGED)?;
        {
            let mut listeners = self.smi.listeners.lock();
            let backlog = &mut listeners.get_mut(&self.key).ok_or(EIO)?.backlog;
            text.truncate(backlog.len());
            let length = text.len();
            text.copy_from_slice(&backlog[..length]);
            backlog.copy_within(length.., 0);
            backlog.truncate(backlog.len() - length);
        }
        match buffer.copy_to_iter(&text) {
            _ if text.is_empty() => Err(EAGAIN),
            copied if copied == text.len() => Ok(copied),
            _ => Err(EFAULT),
        }
    }

    fn poll(&self, file: &File, table: PollTable<'_>) -> Readiness {
        table.register_wait(file, &self.readers);
        let listeners = self.smi.listeners.lock();
        Readiness {
            readable: (listeners.get(&self.key)).is_some_and(|own| !own.backlog.is_empty()),
            hung_up: false,
        }
    }
}

impl Drop for SmiFile {
    fn drop(&mut self) {
        let listener = self.smi.listeners.lock().remove(&self.key);
        drop(listener);
    }
}
