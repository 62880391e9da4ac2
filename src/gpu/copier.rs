// SPDX-License-Identifier: GPL-2.0

//! Clears and copies by the GPU, so that the CPU never has to touch VRAM.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
};

use super::{
    hardware::Hardware,
    running::{Engine, Running},
    timeout::{self, ms},
};
use crate::{
    hw::copy::{self, Command, CopyRing},
    sys::{
        coherent::SharedDwords,
        compat::barrier::{dma_mb, Full},
    },
};

/// An engine that finishes no packet between two looks this far apart has hung.
const TIMEOUT: u64 = ms(10_000);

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
        let (done, mut position) = (|| ring.is_idle() || self.halted.load(Relaxed), None);
        // User queues share the engine, so a batch may take any time as long as it moves.
        while !timeout::poll(&self.hardware, TIMEOUT, done) {
            let now = ring.read_pointer(&*self.hardware);
            if position.replace(now) == Some(now) {
                self.halt();
                self.hardware.request_reset("SDMA");
            }
        }
        let result = ring.is_idle().then_some(()).ok_or(EIO);
        dma_mb(Full);
        result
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
