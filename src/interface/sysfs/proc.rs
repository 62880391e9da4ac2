// SPDX-License-Identifier: GPL-2.0

//! The tree under `/sys/class/kfd/kfd/proc`, in which `rocm-smi` finds processes and their queues.
//!
//! Making a directory takes long, and a lock that all of sysfs shares. So a worker follows the
//! processes a little later, and one that is soon gone never gets a directory. The files refer to
//! their process by its number alone, and so keep nothing of it alive.

use kernel::{prelude::*, str::CString, task::Pid, time::Msecs};
use zerocopy::FromZeros;

use crate::{
    abi::rkfd_svm_status,
    collections::Map,
    gpu::QueueFormat,
    logic::va::PAGE_SIZE,
    process::{
        registry::{self, Registry},
        Context, Process, UserQueue,
    },
    sys::{sysfs::Directory, work::Worker},
};

/// How soon the worker tries again when memory was short.
const RETRY_DELAY: Msecs = 1000;

/// Keeps the tree in `root` while the result lives.
pub(crate) fn start(root: Directory) -> Result<Worker> {
    let (registry, entries) = (registry::get()?, Map::new());
    let mut tree = ProcTree { entries, root };
    Worker::start(&registry.changed.clone(), move || {
        if tree.update(&registry).is_err() {
            registry.changed.run_unless_due(RETRY_DELAY);
        }
    })
}

/// What a queue's directory says.
#[derive(Clone, Copy, PartialEq)]
struct QueueFacts {
    size: u32,
    /// As amdkfd numbers them inside: 0 for compute and 1 for SDMA.
    kind: u32,
    gpu_id: u32,
}

impl QueueFacts {
    fn of(queue: &UserQueue, gpu_id: u32) -> Self {
        Self {
            size: queue.settings.ring.size,
            kind: (queue.format == QueueFormat::Sdma).into(),
            gpu_id,
        }
    }

    fn publish(self, parent: &Directory, id: u32) -> Result<Directory> {
        let mut directory = parent.detached_child(&CString::try_from_fmt(fmt!("{}", id))?)?;
        for (name, value) in [
            (c"size", self.size),
            (c"type", self.kind),
            (c"gpuid", self.gpu_id),
        ] {
            // amdkfd ends these with no newline.
            directory.file(name, move |out| Ok(write!(out, "{value}")?))?;
        }
        Ok(directory)
    }
}

/// A process's directory. Fields are dropped in order, children first.
struct Entry {
    queues: Map<u32, (QueueFacts, Directory)>,
    queues_directory: Directory,
    _directory: Directory,
    gpu_ids: KVec<u32>,
}

/// What a process's directory says.
struct ProcessFacts {
    gpu_ids: KVec<u32>,
    queues: Option<Map<u32, QueueFacts>>,
}

impl ProcessFacts {
    fn of(process: &Process) -> Result<Self> {
        let (mut gpu_ids, queues) = (KVec::new(), queues_of(process)?);
        for context in &process.contexts {
            gpu_ids.push(context.gpu.id, GFP_KERNEL)?;
        }
        Ok(Self { gpu_ids, queues })
    }
}

/// Adds a file that holds what `read` says of process `pid` on a GPU.
fn add_number(
    directory: &mut Directory,
    name: &CStr,
    (pid, gpu_id): (Pid, u32),
    read: fn(&Context) -> u64,
) -> Result {
    directory.file(name, move |out| {
        let mut value = None;
        registry::get()?.try_for_each(|process| {
            let context = process
                .context_by_actual_id(gpu_id)
                .filter(|_| process.pid == pid);
            value = value.or_else(|| context.map(read));
            Ok(())
        })?;
        Ok(writeln!(out, "{}", value.ok_or(ENODEV)?)?)
    })
}

fn svm(context: &Context) -> rkfd_svm_status {
    context.svm_status().unwrap_or_else(FromZeros::new_zeroed)
}

impl Entry {
    fn new(parent: &Directory, pid: Pid, gpu_ids: &[u32]) -> Result<Self> {
        let mut directory = parent.detached_child(&CString::try_from_fmt(fmt!("{}", pid))?)?;
        // A process has one on each GPU, so amdkfd too names none.
        directory.file(c"pasid", |out| Ok(out.write_str("0\n")?))?;
        let mut ids = KVec::new();
        for &gpu_id in gpu_ids {
            let name = |prefix: &str| CString::try_from_fmt(fmt!("{}_{}", prefix, gpu_id));
            let subject = (pid, gpu_id);
            let vram = |context: &Context| context.vm().map_or(0, |vm| vm.account.vram_used());
            add_number(&mut directory, &name("vram")?, subject, vram)?;
            let sdma_us = |context: &Context| context.client.stats().sdma_ns / 1_000;
            add_number(&mut directory, &name("sdma")?, subject, sdma_us)?;
            let stats = directory.child(&name("stats")?)?;
            let evicted_ms = |context: &Context| context.client.stats().evicted_ns / 1_000_000;
            add_number(stats, c"evicted_ms", subject, evicted_ms)?;
            let counters = directory.child(&name("counters")?)?;
            add_number(counters, c"faults", subject, |context| {
                svm(context).gpu_faults
            })?;
            add_number(counters, c"page_in", subject, |context| {
                svm(context).to_vram / PAGE_SIZE
            })?;
            add_number(counters, c"page_out", subject, |context| {
                svm(context).to_system / PAGE_SIZE
            })?;
            ids.push(gpu_id, GFP_KERNEL)?;
        }
        Ok(Self {
            queues: Map::new(),
            queues_directory: directory.detached_child(c"queues")?,
            _directory: directory,
            gpu_ids: ids,
        })
    }

    fn update_queues(&mut self, wanted: &Map<u32, QueueFacts>) -> Result {
        self.queues
            .retain(|id, (facts, _)| wanted.get(id) == Some(facts));
        for (&id, &facts) in wanted.iter() {
            if self.queues.get(&id).is_none() {
                self.queues
                    .insert(id, (facts, facts.publish(&self.queues_directory, id)?))?;
            }
        }
        Ok(())
    }
}

/// The `proc` directory.
struct ProcTree {
    entries: Map<Pid, Entry>,
    root: Directory,
}

impl ProcTree {
    fn update(&mut self, registry: &Registry) -> Result {
        // A process that exits while it is looked at is torn down later, so the look is brief.
        let mut live = Map::new();
        registry.try_for_each(|process| {
            // An address space can outlive its process, whose number may then be used again.
            if live.get(&process.pid).is_none() {
                live.insert(process.pid, ProcessFacts::of(process)?)?;
            }
            Ok(())
        })?;
        self.entries.retain(|pid, _| live.get(pid).is_some());
        for (&pid, facts) in live.iter() {
            let entry = self.enter(pid, &facts.gpu_ids)?;
            match &facts.queues {
                Some(queues) => entry.update_queues(queues)?,
                None => registry.note_change(),
            }
        }
        Ok(())
    }

    /// The directory of process `pid`, which is made if need be.
    fn enter(&mut self, pid: Pid, gpu_ids: &[u32]) -> Result<&mut Entry> {
        // After `exec`, the same number may stand for other GPUs.
        let fits = |entry: &Entry| entry.gpu_ids[..] == *gpu_ids;
        if !self.entries.get(&pid).is_some_and(fits) {
            self.entries.remove(&pid);
            let entry = Entry::new(&self.root, pid, gpu_ids)?;
            self.entries.insert(pid, entry)?;
        }
        self.entries.get_mut(&pid).ok_or(ENOENT)
    }
}

/// A process's queues, unless it is busy with them: it must not hold up the others' directories.
fn queues_of(process: &Process) -> Result<Option<Map<u32, QueueFacts>>> {
    let mut facts = Map::new();
    for context in &process.contexts {
        let Some(queues) = context.queues.try_lock() else {
            return Ok(None);
        };
        for (&id, queue) in queues.iter() {
            facts.insert(id, QueueFacts::of(queue, context.gpu.id))?;
        }
    }
    Ok(Some(facts))
}
