// SPDX-License-Identifier: GPL-2.0

//! All GPUs and all processes, and the files through which user space finds them.

use kernel::{
    debugfs, fmt,
    mm::{Mm, MmWithUser},
    new_mutex, pci,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, Mutex},
};

use super::{
    device::Gpu,
    log::reject,
    memory::statistics,
    proc_tree::{self, ProcTree},
    process::{Context, Process},
    topology::Topology,
    usage,
};
use crate::sys::{
    chrdev, exit,
    global::{Global, Published},
    task,
    work::{Work, Worker},
};

static REGISTRY: Global<Registry> = Global::new();

/// The most GPUs.
pub(crate) const MAX_GPUS: usize = 16;

/// The major number of render nodes.
const DRM_MAJOR: u32 = 226;

/// The registry, for callbacks that come with no context.
pub(super) fn get() -> Result<Arc<Registry>> {
    REGISTRY.get()
}

/// The GPUs, and the sysfs tree that lists them.
struct Gpus {
    /// Those of GPUs that are being probed, too.
    ids: KVec<u32>,
    listed: KVec<Arc<Gpu>>,
    topology: Option<Topology>,
}

impl Gpus {
    fn publish(&mut self) -> Result {
        self.topology
            .as_mut()
            .map_or(Ok(()), |topology| topology.rebuild(&self.listed))
    }
}

/// The state of the whole driver.
#[pin_data]
pub(crate) struct Registry {
    /// By the address of the `mm_struct`, which each keeps from being reused.
    #[pin]
    processes: Mutex<RBTree<usize, Arc<Process>>>,
    #[pin]
    gpus: Mutex<Gpus>,
    /// `None` while `/dev/kfd` is not registered.
    #[pin]
    pub(super) tree: Mutex<Option<ProcTree>>,
    /// Brings `tree` up to date.
    pub(super) tree_work: Arc<Work>,
    debugfs: debugfs::Dir,
}

fn key(mm: &Mm) -> usize {
    core::ptr::from_ref(mm).addr()
}

/// Checks that the caller's device cgroup allows `gpu`, as it must to see it at all.
pub(super) fn check_access(gpu: &Gpu) -> Result {
    task::may_use_char_device(DRM_MAJOR, gpu.memory.render_minor())
}

impl Registry {
    /// The process of the caller's address space, made at its first call and ended with it.
    pub(super) fn current_process(self: &Arc<Self>) -> Result<Arc<Process>> {
        let task = current!();
        let mm = task.mm().ok_or(EINVAL)?;
        let key = key(mm);
        if let Some(process) = self.processes.lock().get(&key) {
            return Ok(process.clone());
        }

        // The lock is not held meanwhile, so that one process's memory pressure stalls no other.
        let process = Process::new(mm, &self.accessible_gpus()?)?;
        let listed = self.list_process(mm, &process);
        if !listed
            .as_ref()
            .is_ok_and(|listed| Arc::ptr_eq(listed, &process))
        {
            process.release();
        }
        listed
    }

    /// Makes `process` that of `mm`, unless another thread was quicker. Returns the one that is.
    fn list_process(
        self: &Arc<Self>,
        mm: &MmWithUser,
        process: &Arc<Process>,
    ) -> Result<Arc<Process>> {
        let (registry, key) = (self.clone(), key(mm));
        let node = RBTreeNode::new(key, process.clone(), GFP_KERNEL)?;
        exit::on_exit(mm, move || {
            let listed = registry.processes.lock().remove(&key);
            if let Some(process) = listed {
                process.release();
                proc_tree::expire();
            }
        })?;

        let mut processes = self.processes.lock();
        if let Some(first) = processes.get(&key) {
            return Ok(first.clone());
        }
        processes.insert(node);
        proc_tree::expire();
        Ok(process.clone())
    }

    /// The listed GPU that is `device`.
    pub(super) fn gpu_at(&self, device: &pci::Device) -> Option<Arc<Gpu>> {
        let is_it = |gpu: &&Arc<Gpu>| core::ptr::eq(gpu.hardware.function.device(), device);
        self.gpus.lock().listed.iter().find(is_it).cloned()
    }

    fn accessible_gpus(&self) -> Result<KVec<Arc<Gpu>>> {
        let mut gpus = KVec::new();
        gpus.extend_from_slice(&self.gpus.lock().listed, GFP_KERNEL)?;
        if gpus.is_empty() {
            return Err(reject!(EINVAL, "there is no GPU"));
        }
        gpus.retain(|gpu| check_access(gpu).is_ok());
        Ok(gpus)
    }

    /// Each process, with the lock dropped in between. It may exit at any moment.
    pub(super) fn processes(&self) -> impl Iterator<Item = Arc<Process>> + '_ {
        let mut next = 0;
        core::iter::from_fn(move || {
            let processes = self.processes.lock();
            let cursor = processes.cursor_lower_bound(&next)?;
            let (key, process) = cursor.current();
            next = key + 1;
            Some(process.clone())
        })
    }

    /// Calls `action` for each process that can use `gpu`.
    pub(super) fn for_each_context(&self, gpu: &Arc<Gpu>, action: impl Fn(&Process, &Context)) {
        for process in self.processes.lock().values() {
            if let Some(context) = process.context_on(gpu) {
                action(process, context);
            }
        }
    }

    /// Picks the ID of the GPU at PCI `location`: the same at each boot, unless two would clash.
    pub(super) fn claim_gpu_id(self: &Arc<Self>, location: u16) -> Result<GpuId> {
        let mut gpus = self.gpus.lock();
        let id = (0..=MAX_GPUS as u16)
            .map(|step| u32::from(location.wrapping_add(step) | 0x8000))
            .find(|id| !gpus.ids.contains(id))
            .ok_or(ENOSPC)?;
        gpus.ids.push_within_capacity(id).map_err(|_| ENOSPC)?;
        Ok(GpuId {
            registry: self.clone(),
            id,
        })
    }
}

/// The ID of a GPU, reserved.
pub(super) struct GpuId {
    registry: Arc<Registry>,
    id: u32,
}

impl GpuId {
    pub(super) fn get(&self) -> u32 {
        self.id
    }

    /// Shows `gpu` to user space.
    pub(super) fn list(self, gpu: Arc<Gpu>) -> Result<Listing> {
        let name = gpu.hardware.device().name();
        let files = self
            .registry
            .debugfs
            .scope(gpu.clone(), name, |gpu, directory| {
                directory.read_callback_file(c"usage", gpu, &|gpu, f| gpu.scheduler.show_usage(f));
                directory
                    .read_callback_file(c"scheduler", gpu, &|gpu, f| gpu.scheduler.show_history(f));
            });
        let listing = Listing {
            _debugfs: KBox::pin_init(files, GFP_KERNEL)?,
            id: self,
        };

        let published = {
            let mut gpus = listing.id.registry.gpus.lock();
            gpus.listed.push(gpu, GFP_KERNEL)?;
            gpus.publish()
        };
        published.map(|()| listing)
    }
}

impl Drop for GpuId {
    fn drop(&mut self) {
        self.registry.gpus.lock().ids.retain(|id| *id != self.id);
    }
}

/// Keeps a GPU in the topology, and so open to new processes.
pub(super) struct Listing {
    _debugfs: Pin<KBox<debugfs::Scope<Arc<Gpu>>>>,
    id: GpuId,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut gpus = self.id.registry.gpus.lock();
        gpus.listed.retain(|gpu| gpu.id != self.id.id);
        if let Err(error) = gpus.publish() {
            pr_err!("the topology is left empty: {:?}\n", error);
        }
    }
}

/// The registry and `/dev/kfd`, for as long as the module is loaded.
pub(super) struct Registration {
    registry: Arc<Registry>,
    _tree_worker: Worker,
    _files: [Pin<KBox<debugfs::File<()>>>; 2],
    device: chrdev::Registration,
    _published: Published<Registry>,
}

impl Registration {
    pub(super) fn new() -> Result<Self> {
        let registry = try_pin_init!(Registry {
            processes <- new_mutex!(RBTree::new()),
            gpus <- new_mutex!(Gpus {
                ids: KVec::with_capacity(MAX_GPUS, GFP_KERNEL)?,
                listed: KVec::new(),
                topology: None,
            }),
            tree <- new_mutex!(None),
            tree_work: Work::new()?,
            debugfs: debugfs::Dir::new(c"rkfd"),
        });
        let registry = Arc::pin_init(registry, GFP_KERNEL)?;
        let show = &|(): &(), f: &mut fmt::Formatter<'_>| usage::show(f);
        let usage = KBox::pin_init(
            registry.debugfs.read_callback_file(c"usage", (), show),
            GFP_KERNEL,
        )?;
        let show = &|(): &(), f: &mut fmt::Formatter<'_>| statistics::show(f);
        let memory = KBox::pin_init(
            registry.debugfs.read_callback_file(c"memory", (), show),
            GFP_KERNEL,
        )?;

        let for_worker = registry.clone();
        let this = Self {
            _tree_worker: Worker::start(&registry.tree_work, move || {
                proc_tree::update(&for_worker)
            })?,
            _files: [usage, memory],
            _published: REGISTRY.publish(registry.clone()),
            device: chrdev::Registration::new::<Process>(c"kfd")?,
            registry,
        };
        let topology = Topology::new(this.device.directory(c"topology")?)?;
        this.registry.gpus.lock().topology = Some(topology);
        *this.registry.tree.lock() = Some(ProcTree::new(this.device.directory(c"proc")?));
        Ok(this)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // They lie in the device's directory, so they have to go first.
        *self.registry.tree.lock() = None;
        self.registry.gpus.lock().topology = None;
    }
}
