// SPDX-License-Identifier: GPL-2.0

//! What follows a hang, once the scheduler has made the hardware quiet: leaving a coredump,
//! restarting the device, and telling the processes that lost work.

use kernel::{
    fmt,
    prelude::*,
    str::CString,
    sync::Arc,
    time::{delay::fsleep, Delta},
};

use super::{device::Gpu, registry::Registry, sched::Incident};
use crate::{
    abi::KFD_HW_EXCEPTION_GPU_HANG,
    sys::{
        coredump,
        work::{Work, Worker},
    },
};

/// Has `work` look after `gpu`.
pub(super) fn start(work: &Arc<Work>, registry: &Arc<Registry>, gpu: &Arc<Gpu>) -> Result<Worker> {
    let (registry, gpu) = (registry.clone(), gpu.clone());
    Worker::start(work, move || recover(&registry, &gpu))
}

fn recover(registry: &Registry, gpu: &Arc<Gpu>) {
    let Some((incident, device_was_reset)) = gpu.scheduler.take_incident() else {
        return;
    };
    if let Err(error) = dump(gpu, &incident) {
        dev_warn!(gpu.hardware.device(), "no coredump: {:?}\n", error);
    }

    registry.for_each_context(gpu, |process, context| {
        // A reset loses VRAM, so a process that may have had some cannot go on.
        let lost_memory = device_was_reset && process.memory.is_acquired(gpu.id);
        if lost_memory {
            context.client.halt();
        }
        // ROCr heeds only an exception that says that memory was lost.
        if context.client.take_queue_reset() || lost_memory {
            process
                .events
                .hardware_exception(gpu.id, KFD_HW_EXCEPTION_GPU_HANG, true);
        }
    });

    if device_was_reset && gpu.scheduler.awaits_restart() {
        match restart(gpu) {
            Ok(()) => dev_info!(gpu.hardware.device(), "running again after the reset\n"),
            Err(_) if gpu.scheduler.awaits_restart() => gpu.scheduler.abandon(),
            // The scheduler has said why.
            Err(_) => {}
        }
    }
}

/// Waits out a reset that is under way, so that a process that is just starting is not taken for
/// one that lost its memory.
pub(super) fn wait_out(gpu: &Gpu) -> Result {
    while gpu.scheduler.awaits_restart() {
        if current!().signal_pending() {
            return Err(ERESTARTSYS);
        }
        fsleep(Delta::from_millis(2));
    }
    Ok(())
}

fn restart(gpu: &Gpu) -> Result {
    gpu.interrupts.stop();
    gpu.hardware.init();
    gpu.interrupts.restart();
    gpu.memory.restart()?;
    gpu.scheduler.restart()
}

fn dump(gpu: &Gpu, incident: &Incident) -> Result {
    let text = CString::try_from_fmt(fmt!(
        "rkfd gpu_id {}\n{}\n{}",
        gpu.id,
        incident,
        Details(incident)
    ))?;
    coredump::publish(gpu.hardware.device(), text.to_bytes())
}

/// What a coredump adds to the line in the log.
struct Details<'a>(&'a Incident);

impl fmt::Display for Details<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(suspect) = &self.0.suspect else {
            return Ok(());
        };
        writeln!(f, "ring_address {:#x}", suspect.ring.address)?;
        writeln!(f, "ring_size {}", suspect.ring.size)?;
        suspect
            .submitted
            .map_or(Ok(()), |submitted| writeln!(f, "write_pointer {submitted}"))
    }
}
