// SPDX-License-Identifier: GPL-2.0

//! `SMI_EVENTS`: files from which monitoring tools read what happens on a GPU, a line at a time.

use kernel::{
    fmt::{self, Write},
    fs::{file::flags, File},
    iov::{IovIterDest, IovIterSource},
    new_spinlock_irq,
    pid_namespace::PidNamespace,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    static_lock_class,
    str::Formatter,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag, Relaxed},
        poll::{PollCondVarBox, PollTable},
        Arc, SpinLockIrq,
    },
    task::Pid,
};

use crate::log::reject;
use crate::{
    abi::*,
    sys::{
        anon_file::{Operations, Readiness},
        cgroup::GFP_CHARGED,
        clock,
        pid::ThreadGroup,
        task::{self, Identity},
    },
};

/// The unread bytes that a file keeps. Lines that do not fit are dropped.
const BACKLOG: usize = 8192;

/// These bound the work of announcing a fault, which is done in the interrupt handler.
const FILES_PER_GPU: usize = 1024;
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
}

impl SmiEvent {
    fn index(self) -> u32 {
        match self {
            Self::Start => KFD_SMI_EVENT_PROCESS_START,
            Self::End => KFD_SMI_EVENT_PROCESS_END,
            Self::PageFault => KFD_SMI_EVENT_VMFAULT,
            Self::Eviction(_) => KFD_SMI_EVENT_QUEUE_EVICTION,
            Self::Restore => KFD_SMI_EVENT_QUEUE_RESTORE,
        }
    }

    /// Writes what the event's `KFD_EVENT_FMT_*` describes.
    fn describe(self, out: &mut dyn Write, gpu_id: u32, pid: Pid, owner: &Identity) -> fmt::Result {
        let now = clock::boottime_ns;
        match self {
            Self::Start | Self::End => out.write_fmt(fmt!("{:x} {}", pid, owner.name())),
            Self::PageFault => out.write_fmt(fmt!("{:x}:{}", pid, owner.name())),
            Self::Eviction(trigger) => write!(out, "{} -{pid} {gpu_id:x} {trigger}", now()),
            Self::Restore => write!(out, "{} -{pid} {gpu_id:x} 0", now()),
        }
    }
}

fn mask_of(index: u32) -> u64 {
    1 << (index - 1)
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
        if self.mask & mask_of(index) == 0 {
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
    /// The union of their masks, so that an event that nobody wants takes no lock.
    wanted: Atomic<u64>,
    resets: Atomic<u32>,
    in_reset: AtomicFlag,
    next_key: Atomic<u64>,
    #[pin]
    listeners: SpinLockIrq<RBTree<u64, Listener>>,
}

impl SmiListeners {
    pub(crate) fn new(gpu_id: u32) -> Result<Arc<Self>> {
        let smi = pin_init!(Self {
            gpu_id,
            wanted: Atomic::new(0),
            resets: Atomic::new(0),
            in_reset: AtomicFlag::new(false),
            next_key: Atomic::new(0),
            listeners <- new_spinlock_irq!(RBTree::new()),
        });
        Arc::pin_init(smi, GFP_KERNEL)
    }

    /// Tells those who may know of `event` in the process that `group` and `owner` both name.
    pub(crate) fn announce(&self, event: SmiEvent, group: &ThreadGroup, owner: &Identity) {
        self.for_each(event.index(), |listener| {
            let allowed = listener.privileged || listener.opener == *group;
            if let Some(pid) = group.number_in(&listener.namespace).filter(|_| allowed) {
                listener.tell(event.index(), |out| {
                    event.describe(out, self.gpu_id, pid, owner)
                });
            }
        });
    }

    pub(crate) fn announce_reset(&self, cause: &str) {
        self.resets.add(1, Relaxed);
        self.in_reset.store(true, Relaxed);
        self.announce_to_all(KFD_SMI_EVENT_GPU_PRE_RESET, cause);
    }

    /// Ends the reset that was announced, if any. A restart may also follow a sleep.
    pub(crate) fn announce_restart(&self) {
        if self.in_reset.xchg(false, Relaxed) {
            self.announce_to_all(KFD_SMI_EVENT_GPU_POST_RESET, "");
        }
    }

    fn announce_to_all(&self, index: u32, cause: &str) {
        let number = self.resets.load(Relaxed);
        self.for_each(index, |listener| {
            listener.tell(index, |out| write!(out, "{number:x} {cause}"))
        });
    }

    fn for_each(&self, index: u32, action: impl Fn(&mut Listener)) {
        if self.wanted.load(Relaxed) & mask_of(index) != 0 {
            self.listeners.lock().values_mut().for_each(action);
        }
    }

    /// Changes the listeners, and then `wanted` to match.
    fn edit<T>(&self, change: impl FnOnce(&mut RBTree<u64, Listener>) -> T) -> T {
        let mut listeners = self.listeners.lock();
        let result = change(&mut listeners);
        let wanted = listeners.values().fold(0, |all, one| all | one.mask);
        self.wanted.store(wanted, Relaxed);
        result
    }
}

/// An open file. It hears nothing until a mask has been written to it.
pub(crate) struct SmiFile {
    smi: Arc<SmiListeners>,
    key: u64,
    readers: Arc<PollCondVarBox>,
}

impl SmiFile {
    pub(crate) fn new(smi: &Arc<SmiListeners>) -> Result<Self> {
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
        let key = smi.next_key.fetch_add(1, Relaxed);

        let mut listeners = smi.listeners.lock();
        let own = listeners
            .values()
            .filter(|other| other.opener == listener.opener);
        if own.count() >= FILES_PER_PROCESS || listeners.values().count() >= FILES_PER_GPU {
            drop(listeners);
            return Err(reject!(
                ENOSPC,
                "gpuid has too many open files of SMI events"
            ));
        }
        listeners.insert(node.into_node(key, listener));
        Ok(Self {
            smi: smi.clone(),
            key,
            readers,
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
        self.smi.edit(|listeners| {
            listeners.get_mut(&self.key).ok_or(EIO)?.mask = u64::from_ne_bytes(mask);
            Ok(mask.len())
        })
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
        drop(self.smi.edit(|listeners| listeners.remove(&self.key)));
    }
}
