// SPDX-License-Identifier: GPL-2.0

//! System sleep, in which a GPU loses its registers and its VRAM.
//!
//! Buffers are evicted and queues are preempted, just as when either has to make room. Waking up
//! is then a restart after a reset, from which nobody has lost anything.

use kernel::{
    device::Core,
    pci,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

use super::{probe::PciDriver, recovery};
use crate::{
    abi::KFD_QUEUE_EVICTION_TRIGGER_SUSPEND,
    device::Gpu,
    gpu::SmiEvent,
    process::registry,
    sys::{pci::reset, power::Sleep},
};

fn gpu_of(device: &pci::Device) -> Result<Arc<Gpu>> {
    registry::get()?.gpu_at(device).ok_or(ENODEV)
}

fn announce(gpu: &Arc<Gpu>, event: SmiEvent) {
    if let Ok(registry) = registry::get() {
        registry.for_each_context(gpu, |context| context.client.announce(event));
    }
}

impl Sleep for PciDriver {
    fn prepare(device: &pci::Device<Core<'_>>) -> Result {
        let gpu = gpu_of(device)?;
        match gpu.memory.vacate() {
            // A device that has hung has lost its VRAM already, and must not keep the system awake.
            Err(error) if gpu.scheduler.is_running() => {
                dev_err!(device, "cannot save VRAM to system memory: {:?}\n", error);
                gpu.memory.reoccupy();
                Err(error)
            }
            _ => Ok(()),
        }
    }

    fn suspend(device: &pci::Device<Core<'_>>) -> Result {
        let gpu = gpu_of(device)?;
        // Recovery goes first, or else is left to `resume`.
        gpu.asleep.store(true, Relaxed);
        gpu.recovery.flush();
        announce(&gpu, SmiEvent::Eviction(KFD_QUEUE_EVICTION_TRIGGER_SUSPEND));
        gpu.scheduler.suspend();
        gpu.interrupts.stop();
        gpu.memory.device.vram.copier.halt();
        Ok(())
    }

    fn resume(device: &pci::Device<Core<'_>>) -> Result {
        let gpu = gpu_of(device)?;
        recovery::report(&gpu);
        let mut result = Ok(());
        if gpu.scheduler.awaits_restart() {
            // A light sleep keeps the registers, but a restart counts on their reset values.
            result = recovery::restart(&gpu, reset(device));
        }
        announce(&gpu, SmiEvent::Restore);
        gpu.asleep.store(false, Relaxed);
        gpu.recovery.run_now();
        result
    }

    fn complete(device: &pci::Device<Core<'_>>) {
        if let Ok(gpu) = gpu_of(device) {
            gpu.memory.reoccupy();
        }
    }
}
