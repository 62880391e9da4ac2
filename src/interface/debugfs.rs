// SPDX-License-Identifier: GPL-2.0

//! The files under `/sys/kernel/debug/rkfd`.

use kernel::{
    debugfs::{Dir, Scope},
    prelude::*,
    sync::Arc,
};

use crate::{
    device::Gpu,
    sys::global::{Global, Published},
    usage,
};

static ROOT: Global<Root> = Global::new();

/// The driver's directory.
#[pin_data]
pub(crate) struct Root {
    #[pin]
    usage: kernel::debugfs::File<()>,
    #[pin]
    memory: kernel::debugfs::File<()>,
    directory: Dir,
}

/// Shows the counts of the whole driver while the result lives.
pub(crate) fn publish() -> Result<Published<Root>> {
    let directory = Dir::new(c"rkfd");
    let parent = &directory;
    let root = pin_init!(Root {
        usage <- parent.read_callback_file(c"usage", (), &|(), f| usage::show_objects(f)),
        memory <- parent.read_callback_file(c"memory", (), &|(), f| usage::show_memory_events(f)),
        directory: parent.clone(),
    });
    Ok(ROOT.publish(Arc::pin_init(root, GFP_KERNEL)?))
}

/// A GPU's directory.
pub(crate) type GpuDirectory = Pin<KBox<Scope<Arc<Gpu>>>>;

pub(crate) fn add_gpu(gpu: &Arc<Gpu>) -> Result<GpuDirectory> {
    let (root, name) = (ROOT.get()?, gpu.hardware.device().name());
    let files = root.directory.scope(gpu.clone(), name, |gpu, directory| {
        directory.read_callback_file(c"usage", gpu, &|gpu, f| gpu.scheduler.show_usage(f));
        directory.read_callback_file(c"scheduler", gpu, &|gpu, f| gpu.scheduler.show_history(f));
    });
    KBox::pin_init(files, GFP_KERNEL)
}
