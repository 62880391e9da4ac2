// SPDX-License-Identifier: GPL-2.0

//! The kernel interface queue, through which the scheduler reaches the registers.

use kernel::{
    prelude::*,
    processor::cpu_relax,
    sync::{
        barrier::{dma_mb, Read},
        Arc,
    },
    time::{delay::fsleep, Delta},
};

use crate::{
    gpu::hardware::Hardware,
    hw::{
        compute, high,
        kiq::Batch,
        low,
        mqd::{self, Mqd},
        nbio, sdma, Dwords, Mmio, Ring,
    },
    logic::sched::MAX_SLOTS,
    module_parameters,
    sys::{clock, coherent::SharedDwords},
};

/// Over twice the largest batch, which loads every slot and VMID. One batch is in it at a time.
const RING_DWORDS: usize = 8192;
/// What each slot can have copied to memory.
pub(super) const REPLY_DWORDS: usize = sdma::REPLY_DWORDS;

// The layout of the KIQ's memory, in dwords. The descriptor comes first.
const END_OF_PIPE: usize = mqd::DWORDS;
const RING: usize = END_OF_PIPE + 1024;
const WRITE_POINTER: usize = RING + RING_DWORDS;
const READ_POINTER: usize = WRITE_POINTER + 2;
const FENCE: usize = READ_POINTER + 2;
const SCRATCH: usize = FENCE + 2;
const REPLIES: usize = SCRATCH + 2;
const DWORDS: usize = REPLIES + REPLY_DWORDS * MAX_SLOTS;

/// The device did not do its part in time.
pub(super) struct Hung;

impl From<Hung> for Error {
    fn from(_: Hung) -> Self {
        EIO
    }
}

/// A bounded wait for the device: a short spin, then ever longer sleeps.
pub(super) struct Patience {
    waited: u64,
    limit: u64,
    last: u64,
}

impl Patience {
    /// A healthy device answers sooner than a sleep could be arranged.
    const SPIN_NS: u64 = 300_000;
    const LONGEST_SLEEP_NS: u64 = 2_000_000;
    /// Any more between two looks means that this CPU stood still, and perhaps the device too.
    const LONGEST_GAP_NS: u64 = 20_000_000;
    /// From here on, observers are told that the device does not answer.
    const OVERDUE_NS: u64 = 400_000_000;

    /// The `hang_timeout_ms` parameter, divided by `share`.
    pub(super) fn new(share: u64) -> Self {
        let limit = u64::from(module_parameters::hang_timeout_ms.value()) * 1_000_000 / share;
        Self {
            waited: 0,
            limit,
            last: clock::monotonic_ns(),
        }
    }

    /// Waits a little, unless time is up.
    pub(super) fn wait(&mut self, hardware: &Hardware) -> Result<(), Hung> {
        if self.waited >= Self::OVERDUE_NS {
            hardware.note_overdue();
        }
        if self.waited >= self.limit {
            return Err(Hung);
        } else if self.waited < Self::SPIN_NS {
            cpu_relax();
        } else {
            fsleep(Delta::from_nanos(
                (self.waited / 8).min(Self::LONGEST_SLEEP_NS) as i64,
            ));
        }
        let now = clock::monotonic_ns();
        self.waited += now.saturating_sub(self.last).min(Self::LONGEST_GAP_NS);
        self.last = now;
        Ok(())
    }
}

/// The KIQ's ring and descriptor.
pub(super) struct Kiq {
    hardware: Arc<Hardware>,
    memory: SharedDwords,
    /// Dwords written since the start.
    written: u64,
    /// The number of the last batch, which it stores at `FENCE` as it ends.
    batch: u32,
}

impl Batch for Kiq {
    fn push(&mut self, dword: u32) {
        self.memory
            .set(RING + self.written as usize % RING_DWORDS, dword);
        self.written += 1;
    }
}

impl Kiq {
    /// Allocates a KIQ that is not yet started.
    pub(super) fn new(hardware: Arc<Hardware>) -> Result<Self> {
        Ok(Self {
            memory: hardware.allocate_dwords(DWORDS, GFP_KERNEL)?,
            hardware,
            written: 0,
            batch: 0,
        })
    }

    /// Loads the KIQ into a command processor that is fresh from reset, and sees that it answers.
    pub(super) fn start(&mut self) -> Result<(), Hung> {
        (0..DWORDS).for_each(|index| self.memory.set(index, 0));
        (self.written, self.batch) = (0, 0);

        let at = |index| self.memory.address(index);
        let ring = Ring {
            address: at(RING),
            size: 4 * RING_DWORDS as u32,
            read_pointer: at(READ_POINTER),
            write_pointer: at(WRITE_POINTER),
        };
        let mqd = Mqd(&self.memory);
        mqd.init_kernel(&ring, nbio::KIQ_DOORBELL, &(at(END_OF_PIPE)..at(RING)));
        compute::start(&*self.hardware, &mqd);
        self.run(|_| {})
    }

    /// Takes the KIQ off the hardware.
    pub(super) fn stop(&mut self) -> Result<(), Hung> {
        compute::stop(&*self.hardware);
        let mut patience = Patience::new(1);
        while !compute::has_stopped(&*self.hardware) {
            patience.wait(&self.hardware)?;
        }
        Ok(())
    }

    /// Sends the packets that `fill` appends, without waiting for them.
    pub(super) fn post(&mut self, fill: impl FnOnce(&mut Self)) -> Result<(), Hung> {
        self.finish()?;
        fill(self);
        self.batch = self.batch.wrapping_add(1);
        self.store(self.memory.address(FENCE), self.batch);

        self.memory.set(WRITE_POINTER, low(self.written));
        self.memory.set(WRITE_POINTER + 1, high(self.written));
        self.hardware.ring64(nbio::KIQ_DOORBELL, self.written);
        Ok(())
    }

    /// Waits for all that has been posted.
    fn finish(&self) -> Result<(), Hung> {
        let mut patience = Patience::new(1);
        while self.memory.get(FENCE) != self.batch {
            patience.wait(&self.hardware)?;
        }
        // What the batch wrote is read only after its fence.
        dma_mb(Read);
        Ok(())
    }

    /// Sends the packets that `fill` appends, and waits for them.
    pub(super) fn run(&mut self, fill: impl FnOnce(&mut Self)) -> Result<(), Hung> {
        self.post(fill)?;
        self.finish()
    }

    /// A dword that packets may write and nobody reads.
    pub(super) fn scratch_address(&self) -> u64 {
        self.memory.address(SCRATCH)
    }

    /// Where to copy the status of `slot`.
    pub(super) fn reply_address(&self, slot: u32) -> u64 {
        self.memory.address(REPLIES + REPLY_DWORDS * slot as usize)
    }

    /// What was copied to [`Self::reply_address`].
    pub(super) fn reply(&self, slot: u32) -> [u32; REPLY_DWORDS] {
        core::array::from_fn(|index| {
            self.memory
                .get(REPLIES + REPLY_DWORDS * slot as usize + index)
        })
    }
}
