// SPDX-License-Identifier: GPL-2.0

//! What follows a hang, once the scheduler has made the hardware quiet: leaving a coredump,
//! restarting the device, and telling the processes that lost work.

use kernel::{
    fmt, new_mutex,
    prelude::*,
    str::CString,
    sync::{atomic::Relaxed, Arc, Mutex},
    time::{delay::fsleep, Delta, Msecs},
};

use super::{device::Gpu, process::Context, registry::Registry};
use crate::{
    abi::KFD_HW_EXCEPTION_GPU_HANG,
    gpu::HangReport,
    sys::{
        coredump,
        work::{Work, Worker},
    },
};

/// How soon a reset is tried again, when somebody held the device lock.
const RETRY_DELAY: Msecs = 10;

/// When a GPU's recovery runs.
#[pin_data]
pub(super) struct Control {
    work: Arc<Work>,
    /// Recovery holds this lock as it runs.
    #[pin]
    held_off: Mutex<bool>,
}

impl Control {
    pub(super) fn new(work: &Arc<Work>) -> Result<Pin<KBox<Self>>> {
        let control = pin_init!(Self { work: work.clone(), held_off <- new_mutex!(false) });
        KBox::pin_init(control, GFP_KERNEL)
    }

    /// Waits for a recovery that is under way, and lets no other begin until [`Self::allow`].
    pub(super) fn hold_off(&self) {
        *self.held_off.lock() = true;
    }

    pub(super) fn allow(&self) {
        *self.held_off.lock() = false;
        self.work.run_now();
    }
}

/// Looks after `gpu` while the result lives.
pub(super) fn start(registry: &Arc<Registry>, gpu: &Arc<Gpu>) -> Result<Worker> {
    let (registry, patient) = (registry.clone(), gpu.clone());
    let worker = Worker::start(&gpu.recovery.work, move || recover(&registry, &patient))?;
    // A hang during the probe found no worker.
    gpu.recovery.work.run_now();
    Ok(worker)
}

fn recover(registry: &Registry, gpu: &Arc<Gpu>) {
    let held_off = gpu.recovery.held_off.lock();
    if *held_off {
        return;
    }
    let reset = gpu.scheduler.awaits_restart().then(|| {
        // The handler and the watchdog must not write to a device that is being reset.
        gpu.interrupts.stop();
        gpu.hardware.function.try_reset()
    });
    if reset == Some(Err(EAGAIN)) {
        return gpu.recovery.work.run_after(RETRY_DELAY);
    }
    report(registry, gpu);
    if reset.is_some_and(|reset| restart(gpu, reset).is_ok()) {
        dev_info!(gpu.hardware.device(), "running again after the reset\n");
    }
}

/// Leaves a coredump of the latest hang, if there has been one, and tells those who lost work.
pub(super) fn report(registry: &Registry, gpu: &Arc<Gpu>) {
    let Some((incident, device_was_reset)) = gpu.scheduler.take_hang_report() else {
        return;
    };
    if let Err(error) = dump(gpu, &incident) {
        dev_warn!(gpu.hardware.device(), "no coredump: {:?}\n", error);
    }
    tell_losers(registry, gpu, device_was_reset);
}

/// Tells the processes that lost a queue, and if `device_was_reset` all that have used the GPU.
pub(super) fn tell_losers(registry: &Registry, gpu: &Arc<Gpu>, device_was_reset: bool) {
    registry.for_each_context(gpu, |process, context| {
        // A reset loses VRAM, so a process that may have had some cannot go on.
        let lost_memory = device_was_reset && context.enlisted.load(Relaxed);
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
}

/// Counts a process among those that lose by a GPU's reset, before it gets a queue or VRAM there.
///
/// `ACQUIRE_VM` is no sign of that, since ROCm calls it for every GPU. A reset that is under way is
/// waited out, so that a newcomer is not taken for one that lost its memory.
pub(super) fn enlist(Context { gpu, enlisted, .. }: &Context) -> Result {
    while !enlisted.load(Relaxed) && gpu.scheduler.awaits_restart() {
        if current!().signal_pending() {
            return Err(ERESTARTSYS);
        }
        fsleep(Delta::from_millis(2));
    }
    enlisted.store(true, Relaxed);
    Ok(())
}

/// Brings the device back after the attempt to `reset` it, or else gives it up.
pub(super) fn restart(gpu: &Gpu, reset: Result) -> Result {
    let result = reset.and_then(|()| {
        gpu.hardware.init();
        gpu.interrupts.restart();
        gpu.memory.restart()?;
        gpu.scheduler.restart()
    });
    if result.is_err() && gpu.scheduler.awaits_restart() {
        gpu.scheduler.abandon();
    }
    result
}

fn dump(gpu: &Gpu, incident: &HangReport) -> Result {
    let text = CString::try_from_fmt(fmt!(
        "rkfd gpu_id {}\n{}\n{}",
        gpu.id,
        incident,
        Details(incident)
    ))?;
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
