// SPDX-License-Identifier: GPL-2.0

//! Clears and copies by the GPU, so that the CPU never has to touch VRAM.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        barrier::{dma_mb, Full},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta, Instant, Monotonic},
};

use super::{
    hardware::Hardware,
    running::{Engine, Running},
};
use crate::{
    hw::copy::{self, Command, CopyRing},
    sys::coherent::SharedDwords,
};

/// How long one batch may take before the engine counts as hung.
const TIMEOUT: Delta = Delta::from_secs(20);
/// The bounds of a sleep between two looks at the fence.
const SHORTEST_NAP_US: i64 = 30;
const LONGEST_NAP_US: i64 = 2000;

type Ring = CopyRing<SharedDwords>;

/// The driver's SDMA ring. It is polled, so it works whatever becomes of interrupts.
#[pin_data]
pub(crate) struct Copier {
    hardware: Arc<Hardware>,
    /// The engine has lost its ring or its access to memory, so there is no point in waiting.
    halted: AtomicFlag,
    /// A reset takes this lock, so its holder neither allocates nor calls the scheduler.
    #[pin]
    ring: Mutex<Option<Ring>>,
}

impl Copier {
    pub(crate) fn start(hardware: &Arc<Hardware>) -> Result<Running<Self>> {
        let copier = try_pin_init!(Self {
            hardware: hardware.clone(),
            halted: AtomicFlag::new(false),
            ring <- new_mutex!({
                let mut ring = CopyRing::new(hardware.allocate_dwords(copy::DWORDS, GFP_KERNEL)?);
                ring.start(&**hardware);
                Some(ring)
            }),
        });
        Arc::pin_init(copier, GFP_KERNEL).map(Running::new)
    }

    /// Runs `commands` to their end. Even after a failure, the engine is done with their memory.
    pub(crate) fn run(&self, commands: impl Iterator<Item = Command>) -> Result {
        self.drain((*self.ring.lock()).as_mut().ok_or(ENODEV)?, commands)
    }

    /// Gives the ring back to a device that has been reset, and runs `first` before all else.
    pub(crate) fn restart(&self, first: Command) -> Result {
        self.halted.store(true, Relaxed);
        let mut ring = self.ring.lock();
        let ring = (*ring).as_mut().ok_or(ENODEV)?;
        self.halted.store(false, Relaxed);
        ring.start(&*self.hardware);
        self.drain(ring, [first].into_iter())
    }

    /// Fails all work until the next restart.
    pub(crate) fn halt(&self) {
        self.hardware.function.stop_dma();
        self.halted.store(true, Relaxed);
    }

    fn drain(&self, ring: &mut Ring, commands: impl Iterator<Item = Command>) -> Result {
        let mut packets = commands.flat_map(Command::packets);
        while !self.halted.load(Relaxed) {
            if !ring.submit(&*self.hardware, &mut packets) {
                return Ok(());
            }
            self.wait(ring)?;
        }
        Err(EIO)
    }

    fn wait(&self, ring: &Ring) -> Result {
        let start = Instant::<Monotonic>::now();
        loop {
            let waited = start.elapsed();
            if ring.is_idle() {
                dma_mb(Full);
                return Ok(());
            }
            if self.halted.load(Relaxed) {
                return Err(EIO);
            }
            if waited > TIMEOUT {
                self.halt();
                self.hardware.request_reset("SDMA");
                return Err(EIO);
            }
            let nap = (waited.as_micros_ceil() / 8).clamp(SHORTEST_NAP_US, LONGEST_NAP_US);
            fsleep(Delta::from_micros(nap));
        }
    }
}

impl Engine for Copier {
    fn shut_down(&self) {
        self.halt();
        let ring = self.ring.lock().take();
        if let Some(ring) = ring {
            ring.stop(&*self.hardware);
        }
    }
}
