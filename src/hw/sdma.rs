// SPDX-License-Identifier: GPL-2.0

//! The SDMA engines' slots for user queues.

use super::{
    chip::{self, SdmaLayout},
    high, join,
    kiq::Batch,
    low, registers, Bounded, Doorbell, Mmio, Reg, Ring, Vmid,
};

registers! {
    mod regs in "sdma0/sdma0_4_2_2" at crate::hw::chip::base::SDMA0 {
        SDMA0_CNTL @ 0:0x001c {
            TRAP_ENABLE = 0x1,
            UTC_L1_ENABLE = 0x2,
        };
        SDMA0_F32_CNTL @ 0:0x002a;
        SDMA0_RLC0_RB_CNTL @ 0:0x0130 {
            RB_ENABLE = 0x1,
            RB_SIZE = 0x3e,
            RPTR_WRITEBACK_ENABLE = 0x1000,
            RB_VMID = 0xf000000,
        };
        SDMA0_RLC0_RB_BASE @ 0:0x0131;
        SDMA0_RLC0_RB_RPTR @ 0:0x0133;
        SDMA0_RLC0_RB_RPTR_HI @ 0:0x0134;
        SDMA0_RLC0_RB_WPTR @ 0:0x0135;
        SDMA0_RLC0_RB_WPTR_POLL_CNTL @ 0:0x0137 {
            ENABLE = 0x1,
        };
        SDMA0_RLC0_RB_RPTR_ADDR_HI @ 0:0x0138;
        SDMA0_RLC0_RB_RPTR_ADDR_LO @ 0:0x0139;
        SDMA0_RLC0_IB_OFFSET @ 0:0x013c;
        SDMA0_RLC0_CONTEXT_STATUS @ 0:0x0141 {
            IDLE = 0x4,
        };
        SDMA0_RLC0_DOORBELL @ 0:0x0142 {
            ENABLE = 0x10000000,
        };
        SDMA0_RLC0_DOORBELL_OFFSET @ 0:0x015b {
            OFFSET = 0xffffffc,
        };
        SDMA0_RLC0_RB_WPTR_POLL_ADDR_HI @ 0:0x0162;
        SDMA0_RLC0_RB_WPTR_POLL_ADDR_LO @ 0:0x0163;
        SDMA0_RLC0_MINOR_PTR_UPDATE @ 0:0x0165;
        SDMA0_RLC0_MIDCMD_DATA0 @ 0:0x0170;
        SDMA0_RLC0_MIDCMD_DATA1 @ 0:0x0171;
        SDMA0_RLC0_MIDCMD_CNTL @ 0:0x0179 {
            ALLOW_PREEMPT = 0x100,
        };
        SDMA0_RLC1_RB_CNTL @ 0:0x0188;
    }
}
use regs::*;

const ENGINE_DISTANCE: u32 = chip::base::SDMA1[0] - chip::base::SDMA0[0];

impl SdmaLayout {
    pub(super) const V4_2_2: Self = Self {
        cntl: SDMA0_CNTL,
        f32_cntl: SDMA0_F32_CNTL,
        rb_cntl: [SDMA0_RLC0_RB_CNTL, SDMA0_RLC1_RB_CNTL],
        midcmd_cntl: SDMA0_RLC0_MIDCMD_CNTL,
    };
}

/// Starts the engines, with interrupts on.
pub(crate) fn start(layout: &SdmaLayout, mmio: &impl Mmio) {
    let control = SDMA0_CNTL::TRAP_ENABLE.mask() | SDMA0_CNTL::UTC_L1_ENABLE.mask();
    for engine in 0..chip::SDMA_ENGINES {
        mmio.write(layout.cntl.offset(engine * ENGINE_DISTANCE), control);
        mmio.write(layout.f32_cntl.offset(engine * ENGINE_DISTANCE), 0);
    }
}

/// What [`Slot::query`] copies to memory. The status is first: the rest counts once that is idle.
const REPLY: [Reg; REPLY_DWORDS] = [
    SDMA0_RLC0_CONTEXT_STATUS,
    SDMA0_RLC0_RB_RPTR,
    SDMA0_RLC0_RB_RPTR_HI,
    SDMA0_RLC0_IB_OFFSET,
    SDMA0_RLC0_MIDCMD_DATA0,
    SDMA0_RLC0_MIDCMD_DATA1,
    SDMA0_RLC0_MIDCMD_CNTL,
];
/// The length of a slot's reply.
pub(crate) const REPLY_DWORDS: usize = 7;

/// Where a queue that has no slot will resume. The default is the start of its ring.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context {
    /// The bytes of the ring that it has consumed.
    read_pointer: u64,
    /// How far it is into the indirect buffer that the next packet calls.
    ib_offset: u32,
    /// The engine's own record of a half-done copy.
    midcmd_data: u64,
    midcmd_control: u32,
}

impl Context {
    pub(crate) const DWORDS: usize = 6;

    pub(crate) fn save(&self) -> [u32; Self::DWORDS] {
        let (pointer, data) = (self.read_pointer, self.midcmd_data);
        [
            low(pointer),
            high(pointer),
            self.ib_offset,
            low(data),
            high(data),
            self.midcmd_control,
        ]
    }

    /// From dwords in the order of [`Self::save`], which is that of the registers.
    pub(crate) fn restore(saved: impl IntoIterator<Item = u32>) -> Self {
        let mut saved = saved.into_iter();
        let mut next = || saved.next().unwrap_or(0);
        Self {
            read_pointer: join(next(), next()),
            ib_offset: next(),
            midcmd_data: join(next(), next()),
            midcmd_control: next(),
        }
    }
}

/// RB_CNTL of a queue that is not enabled.
fn ring_control(ring: &Ring, vmid: Vmid) -> u32 {
    use SDMA0_RLC0_RB_CNTL as CONTROL;

    CONTROL::RB_SIZE.with(Bounded::log2(ring.size / 4))
        | CONTROL::RB_VMID.with(vmid)
        | CONTROL::RPTR_WRITEBACK_ENABLE.mask()
}

/// The registers of one slot, by their distance from the first slot's.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    distance: u32,
    layout: &'static SdmaLayout,
}

impl Slot {
    /// Slot `index`, counting through the engines in turn.
    pub(crate) fn user(layout: &'static SdmaLayout, index: u32) -> Self {
        let [first, second] = layout.rb_cntl;
        let within = index % chip::SDMA_SLOTS * (second.0 - first.0);
        Self {
            distance: index / chip::SDMA_SLOTS * ENGINE_DISTANCE + within,
            layout,
        }
    }

    /// This slot's twin of a register of `regs`.
    fn reg(self, like: Reg) -> Reg {
        let first = match like {
            SDMA0_RLC0_MIDCMD_CNTL => self.layout.midcmd_cntl,
            _ => self.layout.rb_cntl[0].offset(like.0 - SDMA0_RLC0_RB_CNTL.0),
        };
        first.offset(self.distance)
    }

    /// Loads a queue into this empty slot.
    pub(crate) fn load(
        self,
        batch: &mut impl Batch,
        ring: &Ring,
        doorbell: Doorbell,
        vmid: Vmid,
        context: &Context,
    ) {
        batch.write64(self.reg(SDMA0_RLC0_RB_BASE), ring.address >> 8);
        batch.write64(self.reg(SDMA0_RLC0_RB_RPTR), context.read_pointer);
        // The write pointer may go back from the last queue's only while this is set.
        batch.write(self.reg(SDMA0_RLC0_MINOR_PTR_UPDATE), 1);
        batch.write64(self.reg(SDMA0_RLC0_RB_WPTR), context.read_pointer);
        batch.write64(self.reg(SDMA0_RLC0_MIDCMD_DATA0), context.midcmd_data);

        let control = ring_control(ring, vmid) | SDMA0_RLC0_RB_CNTL::RB_ENABLE.mask();
        // One packet can take minutes, which no preemption may wait for.
        let midcmd = context.midcmd_control | SDMA0_RLC0_MIDCMD_CNTL::ALLOW_PREEMPT.mask();
        let poll = SDMA0_RLC0_RB_WPTR_POLL_CNTL::ENABLE.mask();
        let offset = SDMA0_RLC0_DOORBELL_OFFSET::OFFSET.with(doorbell.0);
        for (reg, value) in [
            (SDMA0_RLC0_IB_OFFSET, context.ib_offset),
            (SDMA0_RLC0_MIDCMD_CNTL, midcmd),
            (SDMA0_RLC0_MINOR_PTR_UPDATE, 0),
            (SDMA0_RLC0_RB_RPTR_ADDR_HI, high(ring.read_pointer)),
            (SDMA0_RLC0_RB_RPTR_ADDR_LO, low(ring.read_pointer)),
            // The engine fetches the write pointer itself. A value read by the driver could
            // overwrite that of a later doorbell.
            (SDMA0_RLC0_RB_WPTR_POLL_ADDR_HI, high(ring.write_pointer)),
            (SDMA0_RLC0_RB_WPTR_POLL_ADDR_LO, low(ring.write_pointer)),
            (SDMA0_RLC0_RB_WPTR_POLL_CNTL, poll),
            (SDMA0_RLC0_DOORBELL_OFFSET, offset),
            (SDMA0_RLC0_DOORBELL, SDMA0_RLC0_DOORBELL::ENABLE.mask()),
            (SDMA0_RLC0_RB_CNTL, control),
        ] {
            batch.write(self.reg(reg), value);
        }
    }

    /// Asks the queue to stop. It keeps its VMID, as what it has in flight must not end in the
    /// driver's address space.
    pub(crate) fn request_stop(self, batch: &mut impl Batch, ring: &Ring, vmid: Vmid) {
        batch.write(self.reg(SDMA0_RLC0_RB_CNTL), ring_control(ring, vmid));
        batch.write(self.reg(SDMA0_RLC0_DOORBELL), 0);
    }

    /// Copies to memory what [`Self::stopped`] needs.
    pub(crate) fn query(self, batch: &mut impl Batch, to: u64) {
        for (reg, to) in REPLY.into_iter().zip((to..).step_by(4)) {
            batch.read(self.reg(reg), to);
        }
    }

    /// Where the queue has stopped, if it has.
    pub(crate) fn stopped(reply: [u32; REPLY_DWORDS]) -> Option<Context> {
        let [status, context @ ..] = reply;
        (SDMA0_RLC0_CONTEXT_STATUS::IDLE.get(status) != 0).then(|| Context::restore(context))
    }
}
