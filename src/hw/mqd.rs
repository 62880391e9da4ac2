// SPDX-License-Identifier: GPL-2.0

//! The memory queue descriptor (MQD): a compute queue's registers while it has no slot.
//!
//! The command processor reads it when it loads the queue and writes it when it lets go. The
//! driver edits it only in between. A queue has one for each XCC, one after the other.

use core::ops::Range;

use super::{
    high, low, registers,
    shape::{Shape, MAX_ENGINES},
    Bounded, Doorbell, Dwords, Reg, Ring, Vmid,
};

registers! {
    pub(super) mod regs in "gc/gc_9_0" at crate::hw::chip::base::GC {
        CP_MQD_BASE_ADDR @ 0:0x1245;
        CP_HQD_ACTIVE @ 0:0x1247 {
            ACTIVE = 0x1,
        };
        CP_HQD_VMID @ 0:0x1248;
        CP_HQD_PERSISTENT_STATE @ 0:0x1249 {
            PRELOAD_REQ = 0x1,
            PRELOAD_SIZE = 0x3ff00,
            QSWITCH_MODE = 0x40000000,
        };
        CP_HQD_PIPE_PRIORITY @ 0:0x124a;
        CP_HQD_QUEUE_PRIORITY @ 0:0x124b;
        CP_HQD_QUANTUM @ 0:0x124c {
            QUANTUM_EN = 0x1,
            QUANTUM_SCALE = 0x10,
            QUANTUM_DURATION = 0x3f00,
        };
        CP_HQD_PQ_BASE @ 0:0x124d;
        CP_HQD_PQ_RPTR @ 0:0x124f;
        CP_HQD_PQ_RPTR_REPORT_ADDR @ 0:0x1250;
        CP_HQD_PQ_WPTR_POLL_ADDR @ 0:0x1252;
        CP_HQD_PQ_DOORBELL_CONTROL @ 0:0x1254 {
            DOORBELL_OFFSET = 0xffffffc,
            DOORBELL_EN = 0x40000000,
        };
        CP_HQD_PQ_CONTROL @ 0:0x1256 {
            QUEUE_SIZE = 0x3f,
            SLOT_BASED_WPTR = 0x6000000,
            NO_UPDATE_RPTR = 0x8000000,
            UNORD_DISPATCH = 0x10000000,
            PRIV_STATE = 0x40000000,
            KMD_QUEUE = 0x80000000,
        };
        CP_HQD_DEQUEUE_REQUEST @ 0:0x125d;
        CP_HQD_HQ_STATUS0 @ 0:0x1265;
        CP_MQD_CONTROL @ 0:0x1267 {
            PRIV_STATE = 0x100,
        };
        CP_HQD_EOP_BASE_ADDR @ 0:0x126a;
        CP_HQD_EOP_CONTROL @ 0:0x126c;
        CP_HQD_CTX_SAVE_BASE_ADDR_LO @ 0:0x1270;
        CP_HQD_CNTL_STACK_OFFSET @ 0:0x1273;
        CP_HQD_CNTL_STACK_SIZE @ 0:0x1274;
        CP_HQD_WG_STATE_OFFSET @ 0:0x1275;
        CP_HQD_CTX_SAVE_SIZE @ 0:0x1276;
        CP_HQD_AQL_CONTROL @ 0:0x127a {
            CONTROL0 = 0x7fff,
        };
        CP_HQD_PQ_WPTR_HI @ 0:0x127c;
        COMPUTE_PGM_RSRC2 @ 0:0x0e13 {
            TRAP_PRESENT = 0x40,
        };
        COMPUTE_PERFCOUNT_ENABLE @ 0:0x0e0b;
        COMPUTE_DISPATCH_INITIATOR @ 0:0x0e00;
    }
}
use regs::*;

/// The dwords of a descriptor alone. A user queue's control stack follows.
pub(crate) const DWORDS: usize = 1024;

/// The dwords of a descriptor and its control stack.
fn stride(shape: &Shape) -> usize {
    DWORDS + shape.control_stack_size() as usize / 4
}

/// The dwords of all of a user queue's.
pub(crate) fn user_dwords(shape: &Shape) -> usize {
    shape.xccs() as usize * stride(shape)
}

/// All of those dwords, for [`Mqd::restore`].
pub(crate) fn save<'a>(memory: &'a impl Dwords, shape: &Shape) -> impl Iterator<Item = u32> + 'a {
    let stride = stride(shape);
    // The queue registers hold the driver's own addresses, which are nothing to user space.
    (0..user_dwords(shape)).map(move |index| match is_progress(index % stride) {
        true => memory.get(index),
        false => 0,
    })
}

/// Whether a dword changes as a queue runs. The others say where it is and what it may do.
fn is_progress(index: usize) -> bool {
    let moving = [
        CP_HQD_PQ_RPTR,
        CP_HQD_CNTL_STACK_OFFSET,
        CP_HQD_WG_STATE_OFFSET,
    ];
    (DISPATCH_IMAGE..QUEUE_IMAGE).contains(&index)
        || index >= FIRMWARE_STATE
        || moving.map(dword_of).contains(&index)
}

/// The dword that holds a register's image.
fn dword_of(reg: Reg) -> usize {
    if (CP_MQD_BASE_ADDR..=CP_HQD_PQ_WPTR_HI).contains(&reg) {
        QUEUE_IMAGE + (reg.0 - CP_MQD_BASE_ADDR.0) as usize
    } else {
        DISPATCH_IMAGE + (reg.0 - COMPUTE_DISPATCH_INITIATOR.0) as usize
    }
}

const HEADER: u32 = 0xc031_0800;
/// The dword of `COMPUTE_DISPATCH_INITIATOR`, after which come the other dispatch registers.
const DISPATCH_IMAGE: usize = 1;
/// The dword of `CP_MQD_BASE_ADDR`, after which come the other queue registers.
const QUEUE_IMAGE: usize = 128;
/// From this dword on, the firmware keeps what it likes.
const FIRMWARE_STATE: usize = 256;
/// The dwords of `COMPUTE_STATIC_THREAD_MGMT_SE0` to `SE7`.
const CU_MASKS: [usize; MAX_ENGINES] = [23, 24, 26, 27, 39, 40, 41, 42];
/// With XCCs: which of the workgroups that are dealt in turn this one gets, and how many at a time.
const LOGIC_XCC_ID: usize = 39;
const TG_CHUNK_SIZE: usize = 41;
/// Which one runs a PM4 queue, and the bytes to the next one's descriptor.
const PM4_TARGET_XCC: usize = 225;
const STRIDE_SIZE: usize = 226;

/// What a compute queue has beside its ring, at addresses of its process.
pub(crate) struct ComputeAreas {
    pub(crate) end_of_pipe: Range<u64>,
    /// The save area of the first XCC. Those of the others follow.
    pub(crate) save_address: u64,
    pub(crate) save_size: u32,
}

/// The parts of the control stack and of the save area that hold waves, in bytes.
pub(crate) struct SavedWaves {
    pub(crate) control_stack: Range<u32>,
    pub(crate) state: Range<u32>,
}

impl SavedWaves {
    pub(crate) fn none(shape: &Shape) -> Self {
        let end = shape.control_stack_size();
        Self {
            control_stack: end..end,
            state: end..end,
        }
    }
}

/// A descriptor in `memory`, which starts out zeroed.
pub(crate) struct Mqd<'a, M> {
    memory: &'a M,
    start: usize,
    pub(super) xcc: u32,
}

impl<'a, M: Dwords> Mqd<'a, M> {
    fn each(memory: &'a M, xccs: u32, stride: usize) -> impl Iterator<Item = Self> {
        (0..xccs).map(move |xcc| Self {
            memory,
            start: xcc as usize * stride,
            xcc,
        })
    }

    /// Those of the KIQs.
    pub(crate) fn of_kernel(memory: &'a M, xccs: u32) -> impl Iterator<Item = Self> {
        Self::each(memory, xccs, DWORDS)
    }

    /// Those of a user queue.
    pub(crate) fn of_user(memory: &'a M, shape: &Shape) -> impl Iterator<Item = Self> {
        Self::each(memory, shape.xccs(), stride(shape))
    }

    pub(super) fn address(&self) -> u64 {
        self.memory.address(self.start)
    }

    fn dword(&self, index: usize) -> u32 {
        self.memory.get(self.start + index)
    }

    fn set_dword(&self, index: usize, value: u32) {
        self.memory.set(self.start + index, value);
    }

    fn get(&self, reg: Reg) -> u32 {
        self.dword(dword_of(reg))
    }

    fn set(&self, reg: Reg, value: u32) {
        self.set_dword(dword_of(reg), value);
    }

    fn set64(&self, reg: Reg, value: u64) {
        self.set(reg, low(value));
        self.set(reg.offset(1), high(value));
    }

    /// The queue registers and their values, in the order in which to load them by hand.
    pub(super) fn queue_registers(&self) -> impl Iterator<Item = (Reg, u32)> + '_ {
        (CP_MQD_BASE_ADDR.0..=CP_HQD_PQ_WPTR_HI.0).map(|reg| (Reg(reg), self.get(Reg(reg))))
    }

    /// Fills in what all queues have.
    fn init(&self, ring: &Ring, doorbell: Doorbell, eop: &Range<u64>, control: u32) {
        use {CP_HQD_PERSISTENT_STATE as STATE, CP_HQD_PQ_DOORBELL_CONTROL as DOORBELL};
        const PRELOAD_DWORDS: u32 = 0x53;
        const LARGEST_EOP_ORDER: u32 = 10;

        let state = STATE::PRELOAD_REQ.mask() | STATE::PRELOAD_SIZE.of::<PRELOAD_DWORDS>();
        let doorbell = DOORBELL::DOORBELL_OFFSET.with(doorbell.0) | DOORBELL::DOORBELL_EN.mask();
        let eop_order = (eop.end.saturating_sub(eop.start) / 8).max(1).ilog2();
        self.set_dword(0, HEADER);
        self.set64(CP_MQD_BASE_ADDR, self.address());
        self.set(CP_MQD_CONTROL, CP_MQD_CONTROL::PRIV_STATE.mask());
        self.set(STATE, state);
        self.set(CP_HQD_PQ_CONTROL, control);
        self.set_ring(ring);
        self.set(DOORBELL, doorbell);
        self.set64(CP_HQD_EOP_BASE_ADDR, eop.start >> 8);
        self.set(CP_HQD_EOP_CONTROL, eop_order.min(LARGEST_EOP_ORDER));
    }

    /// Describes the KIQ, whose packets may touch registers.
    pub(crate) fn init_kernel(&self, ring: &Ring, doorbell: Doorbell, end_of_pipe: &Range<u64>) {
        let privileged = CP_HQD_PQ_CONTROL::PRIV_STATE.mask() | CP_HQD_PQ_CONTROL::KMD_QUEUE.mask();
        self.init(ring, doorbell, end_of_pipe, privileged);
    }

    /// Describes a user queue, whose waves can be saved. It holds AQL, unless it has a `pm4_xcc`.
    pub(crate) fn init_user(
        &self,
        shape: &Shape,
        pm4_xcc: Option<u8>,
        ring: &Ring,
        doorbell: Doorbell,
        areas: &ComputeAreas,
    ) {
        use {
            CP_HQD_PERSISTENT_STATE as STATE, CP_HQD_PQ_CONTROL as CONTROL,
            CP_HQD_QUANTUM as QUANTUM,
        };
        const COUNTS_PACKETS: u32 = 2;
        /// The firmware tells waves which packet they are of, when a debugger wants that.
        const TELLS_PACKET: u32 = 1 << 14;

        let mut control = CONTROL::UNORD_DISPATCH.mask();
        if pm4_xcc.is_none() {
            control |=
                CONTROL::NO_UPDATE_RPTR.mask() | CONTROL::SLOT_BASED_WPTR.of::<COUNTS_PACKETS>();
            self.set(CP_HQD_AQL_CONTROL, CP_HQD_AQL_CONTROL::CONTROL0.of::<1>());
        }
        self.init(ring, doorbell, &areas.end_of_pipe, control);
        self.set(CP_HQD_HQ_STATUS0, TELLS_PACKET);
        self.set(COMPUTE_PGM_RSRC2, COMPUTE_PGM_RSRC2::TRAP_PRESENT.mask());
        let quantum = QUANTUM::QUANTUM_SCALE.of::<1>() | QUANTUM::QUANTUM_DURATION.of::<1>();
        self.set(QUANTUM, quantum | QUANTUM::QUANTUM_EN.mask());

        self.set(STATE, self.get(STATE) | STATE::QSWITCH_MODE.mask());
        let before = u64::from(self.xcc) * u64::from(areas.save_size);
        self.set64(
            CP_HQD_CTX_SAVE_BASE_ADDR_LO,
            areas.save_address.wrapping_add(before),
        );
        self.set(CP_HQD_CTX_SAVE_SIZE, areas.save_size);
        self.set(CP_HQD_CNTL_STACK_SIZE, shape.control_stack_size());
        self.set_cu_mask(shape, u128::MAX);
        self.discard_waves(shape);
        if shape.xccs() > 1 {
            self.set_dword(STRIDE_SIZE, 4 * stride(shape) as u32);
            self.set_dword(PM4_TARGET_XCC, pm4_xcc.unwrap_or(0).into());
            self.set_dword(LOGIC_XCC_ID, pm4_xcc.map_or(self.xcc, |_| 0));
            self.set_dword(TG_CHUNK_SIZE, pm4_xcc.is_none().into());
        }
    }

    /// Points the queue at a ring.
    pub(crate) fn set_ring(&self, ring: &Ring) {
        use CP_HQD_PQ_CONTROL::QUEUE_SIZE;

        let order = Bounded::log2(ring.size / 8);
        let others = self.get(CP_HQD_PQ_CONTROL) & !QUEUE_SIZE.mask();
        self.set(CP_HQD_PQ_CONTROL, others | QUEUE_SIZE.with(order));
        self.set64(CP_HQD_PQ_BASE, ring.address >> 8);
        self.set64(CP_HQD_PQ_RPTR_REPORT_ADDR, ring.read_pointer);
        self.set64(CP_HQD_PQ_WPTR_POLL_ADDR, ring.write_pointer);
    }

    /// Sets the queue's priority, from 0 to 15, among those that are loaded.
    pub(crate) fn set_priority(&self, priority: u8) {
        let pipe_priority = match priority {
            ..7 => 0,
            7..11 => 1,
            11.. => 2,
        };
        self.set(CP_HQD_PIPE_PRIORITY, pipe_priority);
        self.set(CP_HQD_QUEUE_PRIORITY, priority.into());
    }

    /// Sets the compute units that the queue may use, a bit for each.
    pub(crate) fn set_cu_mask(&self, shape: &Shape, mask: u128) {
        let masks = CU_MASKS.into_iter().zip(shape.engine_masks(mask, self.xcc));
        for (index, units) in masks.take(shape.chip.shader_engines) {
            self.set_dword(index, units);
        }
    }

    /// Sets the address space that the queue will be loaded into.
    pub(crate) fn set_vmid(&self, vmid: Vmid) {
        self.set(CP_HQD_VMID, vmid.get());
    }

    /// Sets whether performance counters count the queue without its asking.
    pub(crate) fn set_perfcount(&self, is_counted: bool) {
        self.set(COMPUTE_PERFCOUNT_ENABLE, is_counted.into());
    }

    /// The byte of the ring at which the first packet that has not started lies.
    pub(crate) fn fetch_offset(&self) -> u64 {
        u64::from(self.get(CP_HQD_PQ_RPTR)) * 4
    }

    /// Has the queue go on from byte `offset` of its ring.
    pub(crate) fn set_fetch_offset(&self, offset: u64) {
        self.set(CP_HQD_PQ_RPTR, low(offset / 4));
    }

    /// What the last preemption saved. The control stack grows down, wave state up from its end.
    pub(crate) fn saved_waves(&self, shape: &Shape) -> SavedWaves {
        let end = shape.control_stack_size();
        SavedWaves {
            control_stack: self.get(CP_HQD_CNTL_STACK_OFFSET).min(end)..end,
            state: end..self.get(CP_HQD_WG_STATE_OFFSET).max(end),
        }
    }

    /// Forgets the saved waves, so that they never resume.
    pub(crate) fn discard_waves(&self, shape: &Shape) {
        self.set(CP_HQD_CNTL_STACK_OFFSET, shape.control_stack_size());
        self.set(CP_HQD_WG_STATE_OFFSET, shape.control_stack_size());
    }

    /// Takes the queue's progress from the next descriptor in `saved`, and nothing else.
    pub(crate) fn restore(&self, shape: &Shape, saved: &mut impl Iterator<Item = u32>) {
        for (index, value) in (0..stride(shape)).zip(saved) {
            if is_progress(index) {
                self.set_dword(index, value);
            }
        }
    }

    /// The dwords of the control stack.
    pub(crate) fn control_stack(&self, shape: &Shape) -> impl Iterator<Item = u32> + '_ {
        (DWORDS..stride(shape)).map(|index| self.dword(index))
    }
}
