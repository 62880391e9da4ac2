// SPDX-License-Identifier: GPL-2.0

//! The kernel interface queue (KIQ), through which the driver loads queues and flushes TLBs.
//!
//! Its lock is held while one batch of packets is written, and never for a wait. Each batch ends
//! in a [`Fence`], and batches run in order, so anybody can wait for their own with no lock held.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

use super::{
    hardware::Hardware,
    timeout::{self, ms, Backoff, Timeout},
};
use crate::{
    hw::{
        self, compute, high,
        kiq::Batch,
        low,
        mqd::{self, Mqd},
        nbio,
        sdma::REPLY_DWORDS,
        xcc::MAX_XCCS,
        Dwords, Mmio,
    },
    logic::sched::MAX_SLOTS,
    module_parameters,
    sys::{
        coherent::SharedDwords,
        compat::{
            barrier::{dma_mb, Read},
            parameter,
        },
    },
};

const XCCS: usize = MAX_XCCS as usize;
const RING_DWORDS: usize = 8192 * XCCS;
/// With this much in the ring, the largest batch still fits, which loads every slot and VMID.
const MOST_PENDING: u32 = 2048;

// The layout of the KIQ's memory, in dwords. The descriptors come first.
const END_OF_PIPE: usize = mqd::DWORDS * XCCS;
const END_OF_PIPE_DWORDS: usize = 1024;
const RING: usize = END_OF_PIPE + END_OF_PIPE_DWORDS * XCCS;
const WRITE_POINTER: usize = RING + RING_DWORDS;
const READ_POINTER: usize = WRITE_POINTER + 2;
const FENCE: usize = READ_POINTER + XCCS;
const SCRATCH: usize = FENCE + XCCS;
const REPLIES: usize = SCRATCH + XCCS;
const DWORDS: usize = REPLIES + REPLY_DWORDS * MAX_SLOTS;

/// How long an engine may stand still. It is generous, since a device reset costs everybody's work.
pub(super) fn engine_timeout() -> u64 {
    10 * ms(parameter(&module_parameters::hang_timeout_ms))
}

/// The end of a batch, in dwords since the KIQ was made.
#[derive(Clone, Copy)]
pub(super) struct Fence(u64);

/// What the KIQ's lock guards, and what a batch is written to.
pub(super) struct KiqRing {
    memory: SharedDwords,
    xccs: u32,
    running: bool,
    /// Dwords written since the KIQ was made, and how many of them came before its last start.
    written: u64,
    start: u64,
    /// The end of the last batch, whose low half each XCC stores at `FENCE`.
    last: u64,
    /// The read pointers and the fences when last seen, and for how long they have been so.
    progress: ([u32; SCRATCH - READ_POINTER], Timeout),
}

impl Batch for KiqRing {
    fn push(&mut self, dword: u32) {
        let index = (self.written - self.start) as usize % RING_DWORDS;
        self.memory.set(RING + index, dword);
        self.written += 1;
    }

    fn xccs(&self) -> u32 {
        self.xccs
    }
}

impl KiqRing {
    /// Where to copy the status of `slot`.
    pub(super) fn reply_address(&self, slot: u32) -> u64 {
        self.memory.address(REPLIES + REPLY_DWORDS * slot as usize)
    }

    /// The dwords that have yet to run, in the XCC that is furthest behind.
    fn pending(&self) -> u32 {
        let behind = |fence| low(self.last).wrapping_sub(self.memory.get(fence));
        (FENCE..)
            .take(self.xccs as usize)
            .map(behind)
            .fold(0, u32::max)
    }
}

/// The KIQ of one GPU. While it is stopped, it takes no packet and every fence is signalled.
#[pin_data]
pub(super) struct Kiq {
    pub(super) hardware: Arc<Hardware>,
    /// `None` once the device is gone.
    #[pin]
    ring: Mutex<Option<KiqRing>>,
}

impl Kiq {
    /// Allocates a KIQ that is stopped.
    pub(super) fn new(hardware: &Arc<Hardware>) -> Result<Arc<Self>> {
        let ring = KiqRing {
            memory: hardware.allocate_dwords(DWORDS, GFP_KERNEL)?,
            xccs: hardware.shape.xccs(),
            running: false,
            written: 0,
            start: 0,
            last: 0,
            progress: Default::default(),
        };
        let kiq = pin_init!(Self { hardware: hardware.clone(), ring <- new_mutex!(Some(ring)) });
        Arc::pin_init(kiq, GFP_KERNEL)
    }

    /// Loads the KIQ into a command processor that is fresh from reset, and sees that it answers.
    pub(super) fn start(&self) -> Result {
        if let Some(ring) = &mut *self.ring.lock() {
            (0..DWORDS).for_each(|index| ring.memory.set(index, 0));
            (FENCE..SCRATCH).for_each(|index| ring.memory.set(index, low(ring.written)));
            (ring.running, ring.start, ring.last) = (true, ring.written, ring.written);
            ring.progress = Default::default();

            let at = |index| ring.memory.address(index);
            for (xcc, mqd) in Mqd::of_kernel(&ring.memory, ring.xccs).enumerate() {
                let buffer = hw::Ring {
                    address: at(RING),
                    size: 4 * RING_DWORDS as u32,
                    read_pointer: at(READ_POINTER + xcc),
                    write_pointer: at(WRITE_POINTER),
                };
                let end_of_pipe = |xcc| at(END_OF_PIPE + xcc * END_OF_PIPE_DWORDS);
                mqd.init_kernel(
                    &buffer,
                    nbio::KIQ_DOORBELL,
                    &(end_of_pipe(xcc)..end_of_pipe(xcc + 1)),
                );
                compute::start(&*self.hardware, ring.xccs, &mqd);
            }
        }
        self.run(Self::ping)
    }

    /// Stops using a command processor that can no longer reach user memory.
    pub(super) fn stop(&self) {
        self.with_ring(|ring| ring.running = false);
    }

    /// Takes the KIQ off the hardware, by force if need be, and frees its memory.
    pub(super) fn shut_down(&self) {
        let ring = self.ring.lock().take();
        if ring.as_ref().is_some_and(|ring| ring.running) {
            let xccs = || 0..self.hardware.shape.xccs();
            xccs().for_each(|xcc| compute::stop(&*self.hardware, xcc));
            let has_stopped = || xccs().all(|xcc| compute::has_stopped(&*self.hardware, xcc));
            if !timeout::poll(&self.hardware, engine_timeout() / 10, has_stopped) {
                self.hardware.function.stop_dma();
            }
        }
    }

    /// Sends the packets that `fill` appends, if any. Gives `None`, without calling it, while the
    /// ring is full.
    pub(super) fn submit(&self, fill: impl FnOnce(&mut KiqRing)) -> Option<Fence> {
        let fence = self.with_ring(|ring| {
            let before = ring.written;
            (ring.pending() <= MOST_PENDING).then(|| fill(ring))?;
            if ring.written != before {
                ring.last = ring.written;
                ring.store(ring.memory.address(FENCE), low(ring.last));
                let write_pointer = ring.written - ring.start;
                ring.memory.set(WRITE_POINTER, low(write_pointer));
                ring.memory.set(WRITE_POINTER + 1, high(write_pointer));
                self.hardware.ring64(nbio::KIQ_DOORBELL, write_pointer);
            }
            Some(Fence(ring.last))
        });
        fence.unwrap_or(Some(Fence(0)))
    }

    /// Sends the packets that `fill` appends and waits for them, or fails if the KIQ has hung.
    pub(super) fn run(&self, fill: impl Fn(&mut KiqRing)) -> Result {
        let (backoff, mut fence) = (Backoff::new(), None);
        loop {
            fence = fence.or_else(|| self.submit(&fill));
            if fence.is_some_and(|fence| self.is_signalled(fence)) {
                return Ok(());
            } else if !backoff.spins() && self.stalled_ns() >= engine_timeout() {
                return Err(EIO);
            }
            backoff.spin_or_sleep();
        }
    }

    /// Whether the batch before `fence` has run, or never will.
    pub(super) fn is_signalled(&self, Fence(end): Fence) -> bool {
        let is_pending = |ring: &mut KiqRing| {
            end > ring.start && ring.last.saturating_sub(end) < ring.pending().into()
        };
        self.with_ring(is_pending) != Some(true)
    }

    /// For how long the command processor has had packets and run none.
    pub(super) fn stalled_ns(&self) -> u64 {
        let stalled = self.with_ring(|ring| {
            let seen = core::array::from_fn(|index| ring.memory.get(READ_POINTER + index));
            if ring.pending() == 0 || ring.progress.0 != seen {
                ring.progress = (seen, Timeout::default());
            }
            ring.progress.1.elapsed(&self.hardware)
        });
        stalled.unwrap_or(0)
    }

    /// What a signalled batch has copied to [`KiqRing::reply_address`].
    pub(super) fn reply(&self, slot: u32) -> Option<[u32; REPLY_DWORDS]> {
        dma_mb(Read);
        let first = REPLIES + REPLY_DWORDS * slot as usize;
        self.with_ring(|ring| core::array::from_fn(|index| ring.memory.get(first + index)))
    }

    /// A batch with no effect.
    pub(super) fn ping(batch: &mut KiqRing) {
        batch.store(batch.memory.address(SCRATCH), 0);
    }

    /// A batch that raises an interrupt that belongs to no process.
    pub(super) fn interrupt(batch: &mut KiqRing) {
        batch.release(batch.memory.address(SCRATCH), 0, 0);
    }

    fn with_ring<T>(&self, action: impl FnOnce(&mut KiqRing) -> T) -> Option<T> {
        let mut ring = self.ring.lock();
        (*ring).as_mut().filter(|ring| ring.running).map(action)
    }
}
