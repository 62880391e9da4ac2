// SPDX-License-Identifier: GPL-2.0

//! A file's lines in `/proc/PID/fdinfo`, as `Documentation/gpu/drm-usage-stats.rst` defines them.

use kernel::{seq_file::SeqFile, seq_print};

use crate::mm::{Amount, DrmFile};

pub(super) fn show(file: &DrmFile, out: &SeqFile) {
    let used = file.stats();
    let show_region = |region: &str, amount: Amount, resident: u64| {
        seq_print!(out, "drm-total-{}:\t{} KiB\n", region, amount.total >> 10);
        seq_print!(out, "drm-shared-{}:\t{} KiB\n", region, amount.shared >> 10);
        seq_print!(out, "drm-resident-{}:\t{} KiB\n", region, resident >> 10);
        // The older name of that, which amd-smi and nvtop read.
        seq_print!(out, "drm-memory-{}:\t{} KiB\n", region, resident >> 10);
    };
    show_region("vram", used.vram, used.vram.total - used.evicted);
    show_region("gtt", used.gtt, used.gtt.total + used.evicted);
    // The kernel may swap these pages out, and does not say how many it has.
    seq_print!(out, "drm-total-userptr:\t{} KiB\n", used.userptr >> 10);

    let Some(activity) = file.existing_vm().map(|vm| vm.engine_times()) else {
        return;
    };
    seq_print!(out, "drm-engine-compute:\t{} ns\n", activity.compute_ns);
    seq_print!(out, "drm-engine-dma:\t{} ns\n", activity.sdma_ns);
    let Some(client) = file.kfd_client() else {
        return;
    };
    seq_print!(out, "rkfd-pid:\t{}\n", client.group.number().unwrap_or(0));
    seq_print!(out, "rkfd-pasid:\t{}\n", client.pasid());
}
