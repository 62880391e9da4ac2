// SPDX-License-Identifier: GPL-2.0

//! What follows a hang, once the scheduler has made the hardware quiet: leaving a coredump,
//! restarting the device, and telling the processes that lost work.

use kernel::{
    fmt,
    prelude::*,
    str::CString,
    sync::{atomic::Relaxed, Arc},
    time::Msecs,
};

use crate::{
    device::Gpu,
    gpu::HangReport,
    process::registry,
    sys::{coredump, work::Worker},
};

/// How soon a reset is tried again, when somebody held the device lock.
const RETRY_DELAY: Msecs = 10;

/// Looks after `gpu` while the result lives.
pub(super) fn start(gpu: &Arc<Gpu>) -> Result<Worker> {
    let own = gpu.clone();
    let worker = Worker::start(&gpu.recovery, move || recover(&own))?;
    // A hang during the probe found no worker.
    gpu.recovery.run_now();
    Ok(worker)
}

fn recover(gpu: &Gpu) {
    if gpu.asleep.load(Relaxed) {
        return;
    }
    let reset = gpu.scheduler.awaits_restart().then(|| {
        // The handler and the watchdog must not write to a device that is being reset.
        gpu.interrupts.stop();
        gpu.hardware.function.try_reset()
    });
    if reset == Some(Err(EAGAIN)) {
        return gpu.recovery.run_after(RETRY_DELAY);
    }
    report(gpu);
    if reset.is_some_and(|reset| restart(gpu, reset).is_ok()) {
        dev_info!(gpu.hardware.device(), "running again after the reset\n");
    }
}

/// Leaves a coredump of the latest hang, if there has been one, and tells those who lost work.
pub(super) fn report(gpu: &Gpu) {
    let Some((hang, device_was_reset)) = gpu.scheduler.take_hang_report() else {
        return;
    };
    if let Err(error) = dump(gpu, &hang) {
        dev_warn!(gpu.hardware.device(), "no coredump: {:?}\n", error);
    }
    notify(gpu, device_was_reset);
}

/// Tells the processes that lost a queue, and if the GPU `lost_vram` all that have used it.
pub(super) fn notify(gpu: &Gpu, lost_vram: bool) {
    if let Ok(registry) = registry::get() {
        registry.for_each_context(gpu, |context| context.report_reset(lost_vram));
    }
}

/// Brings the device back after the attempt to `reset` it, or else gives it up.
pub(super) fn restart(gpu: &Gpu, reset: Result) -> Result {
    let result = reset.and_then(|()| {
        gpu.hardware.init();
        gpu.interrupts.restart();
        gpu.memory.device.vram.restart()?;
        gpu.scheduler.restart()
    });
    if result.is_err() && gpu.scheduler.awaits_restart() {
        gpu.scheduler.abandon();
    }
    result
}

fn dump(gpu: &Gpu, hang: &HangReport) -> Result {
    let (id, details) = (gpu.id, Details(hang));
    let text = CString::try_from_fmt(fmt!("rkfd gpu_id {id}\n{hang}\n{details}"))?;
    coredump::publish(gpu.hardware.device(), text.to_bytes())
}

/// What a coredump adds to the line in the log.
struct Details<'a>(&'a HangReport);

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
