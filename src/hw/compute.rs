// SPDX-License-Identifier: GPL-2.0

//! The command processor's queue slots.
//!
//! The first micro engine holds the user queues and the second the KIQ.

use super::{
    chip,
    gfx::regs::GRBM_GFX_CNTL,
    high,
    kiq::{Batch, MAP_QUEUES},
    low,
    mqd::{regs::*, Mqd},
    nbio, registers, Bounded, Doorbell, Dwords, Mmio, Reg, Ring,
};

registers! {
    mod regs in "gc/gc_9_0" at crate::hw::chip::base::GC {
        CP_MEC_CNTL @ 0:0x008d;
        CP_MEC_DOORBELL_RANGE_LOWER @ 0:0x105c;
        CP_MEC_DOORBELL_RANGE_UPPER @ 0:0x105d;
        CP_PQ_STATUS @ 0:0x10b8 {
            DOORBELL_ENABLE = 0x2,
        };
        CPC_INT_CNTL @ 0:0x10b4 {
            TIME_STAMP_INT_ENABLE = 0x4000000,
            OPCODE_ERROR_INT_ENABLE = 0x1000000,
        };
        RLC_CP_SCHEDULERS @ 1:0x4caa;
        SPI_COMPUTE_QUEUE_RESET @ 0:0x11db {
            RESET = 0x1,
        };
    }
}
use regs::*;

registers! {
    mod partition in "gc/gc_9_4_3" at crate::hw::chip::base::GC {
        CP_HYP_XCP_CTL @ 1:0x5828 {
            VIRTUAL_XCC_ID = 0x7,
            NUM_XCC_IN_XCP = 0x78,
        };
    }
}

const PIPES: u32 = 4;

/// A hardware queue descriptor: the registers of one slot.
#[derive(Clone, Copy)]
pub(crate) struct Hqd {
    engine: Bounded<2>,
    pipe: Bounded<2>,
    queue: Bounded<3>,
}

/// What becomes of a queue's running waves when it leaves its slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waves {
    Discard = 2,
    Save = 3,
}

const KIQ: Hqd = Hqd {
    engine: Bounded::of::<2>(),
    pipe: Bounded::of::<1>(),
    queue: Bounded::of::<0>(),
};

impl Hqd {
    /// User slot `index`, if there is one. Neighbours are on different pipes, which work in
    /// parallel.
    pub(crate) fn user(index: u32) -> Option<Self> {
        Bounded::<{ chip::COMPUTE_SLOTS.ilog2() }>::new(index).map(|index| Self {
            engine: Bounded::of::<1>(),
            pipe: index.bits(0),
            queue: index.bits(PIPES.ilog2()),
        })
    }

    /// The value of `GRBM_GFX_CNTL` that banks this slot's registers in.
    fn selector(self) -> u32 {
        GRBM_GFX_CNTL::MEID.with(self.engine)
            | GRBM_GFX_CNTL::PIPEID.with(self.pipe)
            | GRBM_GFX_CNTL::QUEUEID.with(self.queue)
    }

    /// Loads `mqd` into this empty slot of its XCC. The write pointer of `ring` is read now,
    /// because the doorbell was not heard meanwhile.
    pub(crate) fn load(
        self,
        batch: &mut impl Batch,
        mqd: &Mqd<'_, impl Dwords>,
        ring: &Ring,
        doorbell: Doorbell,
    ) {
        const ONE_QUEUE: u32 = 1 << 29;
        let slot = ONE_QUEUE | self.pipe.get() << 16 | self.queue.get() << 13;
        let (doorbell, wptr) = (doorbell.index() << 2, ring.write_pointer);
        let at = mqd.address();
        let body = [slot, doorbell, low(at), high(at), low(wptr), high(wptr)];
        batch.packet_for(mqd.xcc, MAP_QUEUES, &body);
    }

    /// Asks the queue to leave. The KIQ does not wait, so a stuck queue cannot hold it up.
    pub(crate) fn request_stop(self, batch: &mut impl Batch, waves: Waves) {
        batch.write(GRBM_GFX_CNTL, self.selector());
        batch.write(CP_HQD_DEQUEUE_REQUEST, waves as u32);
    }

    /// Forces the queue out, with its waves.
    pub(crate) fn reset(self, batch: &mut impl Batch) {
        let reset = SPI_COMPUTE_QUEUE_RESET::RESET.mask();
        self.request_stop(batch, Waves::Discard);
        batch.write(SPI_COMPUTE_QUEUE_RESET, reset);
    }

    /// Copies what [`Self::has_stopped`] needs to memory, a dword for each XCC.
    pub(crate) fn query(self, batch: &mut impl Batch, to: u64) {
        batch.write(GRBM_GFX_CNTL, self.selector());
        batch.read(CP_HQD_ACTIVE, to);
    }

    /// Whether the slot is empty and the queue's descriptor up to date.
    pub(crate) fn has_stopped(status: u32) -> bool {
        CP_HQD_ACTIVE::ACTIVE.get(status) == 0
    }
}

/// Starts the command processor of one of `xccs`, with the queue that `kiq` describes as its KIQ.
pub(crate) fn start(mmio: &impl Mmio, xccs: u32, kiq: &Mqd<'_, impl Dwords>) {
    const VALID: u32 = 0x80;
    const SCHEDULER: u32 = VALID | KIQ.engine.get() << 5 | KIQ.pipe.get() << 3 | KIQ.queue.get();
    const LAST_DOORBELL: u32 = nbio::DOORBELL_BAR_SIZE as u32 - 4;

    let write = |reg: Reg, value| mmio.write(reg.in_xcc(kiq.xcc), value);
    if xccs > 1 {
        use partition::CP_HYP_XCP_CTL::*;
        let [id, all] = [kiq.xcc, xccs].map(Bounded::<3>::truncate);
        write(
            partition::CP_HYP_XCP_CTL,
            VIRTUAL_XCC_ID.with(id) | NUM_XCC_IN_XCP.with(all),
        );
    }
    write(CP_MEC_CNTL, 0);
    write(CP_MEC_DOORBELL_RANGE_LOWER, 0);
    write(CP_MEC_DOORBELL_RANGE_UPPER, LAST_DOORBELL);
    write(CP_PQ_STATUS, CP_PQ_STATUS::DOORBELL_ENABLE.mask());
    write(RLC_CP_SCHEDULERS, SCHEDULER);

    let interrupts =
        CPC_INT_CNTL::TIME_STAMP_INT_ENABLE.mask() | CPC_INT_CNTL::OPCODE_ERROR_INT_ENABLE.mask();
    for pipe in (0..PIPES).filter_map(Hqd::user).chain([KIQ]) {
        write(GRBM_GFX_CNTL, pipe.selector());
        write(CPC_INT_CNTL, interrupts);
    }

    kiq.queue_registers()
        .for_each(|(reg, value)| write(reg, value));
    write(CP_HQD_ACTIVE, CP_HQD_ACTIVE::ACTIVE.mask());
}

/// Takes the KIQ of `xcc` out of its slot, so that its memory can be freed.
pub(crate) fn stop(mmio: &impl Mmio, xcc: u32) {
    mmio.write(GRBM_GFX_CNTL.in_xcc(xcc), KIQ.selector());
    mmio.write(CP_HQD_DEQUEUE_REQUEST.in_xcc(xcc), Waves::Discard as u32);
}

/// Whether [`stop`] has taken effect.
pub(crate) fn has_stopped(mmio: &impl Mmio, xcc: u32) -> bool {
    Hqd::has_stopped(mmio.read(CP_HQD_ACTIVE.in_xcc(xcc)))
}
