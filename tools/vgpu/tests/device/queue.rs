// SPDX-License-Identifier: GPL-2.0

//! Compute queues, their packets, and a kernel to run on them.

use crate::rig::{split, wait_until, Place, Rig, RING_DWORDS, VMID};
use std::cell::Cell;
use vgpu::regs::*;

pub const STACK_SIZE: u32 = 0x1000;
pub const SAVE_SIZE: u32 = STACK_SIZE + 4 * 0x95000;
pub const RESET: u32 = 2;
pub const SAVE: u32 = 3;
/// Selects ME 2, pipe 1, queue 0.
const KIQ: u32 = 2 << 2 | 1;

pub fn pm4(opcode: u32, body: &[&[u32]]) -> Vec<u32> {
    let body = body.concat();
    [
        vec![3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8],
        body,
    ]
    .concat()
}

pub fn write_data(address: u64, value: u32) -> Vec<u32> {
    pm4(0x37, &[&[5 << 8], &split(address), &[value]])
}

pub fn release_mem(address: u64, value: u32) -> Vec<u32> {
    pm4(
        0x49,
        &[&[0, 1 << 29 | 2 << 24], &split(address), &[value, 0, value]],
    )
}

/// Counts its work-items in, waits for its gate to open, and counts them out.
pub struct Gate<'a> {
    rig: &'a Rig,
    pub descriptor: Place,
    pub arguments: Place,
}

impl<'a> Gate<'a> {
    pub const CODE_OFFSET: u64 = 256;
    /// Two user SGPRs.
    pub const RSRC2: u32 = 2 << 1;
    #[rustfmt::skip]
    const CODE: [u32; 12] = [
        0x7e02_0280,              // v_mov_b32 v1, 0
        0x7e04_0281,              // v_mov_b32 v2, 1
        0xdd08_8004, 0x0000_0201, // global_atomic_add v1, v2, s[0:1] offset:4
        0xdc51_8000, 0x0300_0001, // global_load_dword v3, v1, s[0:1] glc
        0xbf8c_0f70,              // s_waitcnt vmcnt(0)
        0x7d94_0680,              // v_cmp_eq_u32 vcc, 0, v3
        0xbf87_fffb,              // s_cbranch_vccnz -5
        0xdd08_8008, 0x0000_0201, // global_atomic_add v1, v2, s[0:1] offset:8
        0xbf81_0000,              // s_endpgm
    ];

    pub fn new(rig: &'a Rig) -> Self {
        const KERNARG_POINTER: u32 = 1 << 3;
        let (descriptor, arguments) = (rig.allocate(4096), rig.allocate(4096));
        rig.set_u64(descriptor.at(16), Self::CODE_OFFSET);
        rig.store(descriptor.at(52), &[Self::RSRC2, KERNARG_POINTER]);
        rig.store(descriptor.at(Self::CODE_OFFSET), &Self::CODE);
        Self {
            rig,
            descriptor,
            arguments,
        }
    }

    /// Runs `code` instead, with 16 vector registers and the workgroup's id in s2.
    pub fn replace_code(&self, code: &[u32]) {
        const TGID_X_EN: u32 = 1 << 7;
        self.rig
            .store(self.descriptor.at(48), &[1, Self::RSRC2 | TGID_X_EN]);
        self.rig.store(self.descriptor.at(Self::CODE_OFFSET), code);
    }

    pub fn open(&self) {
        self.rig.store(self.arguments, &[1]);
    }

    pub fn entered(&self) -> u32 {
        self.rig.get(self.arguments.at(4))
    }

    pub fn left(&self) -> u32 {
        self.rig.get(self.arguments.at(8))
    }

    /// An AQL packet for `items` work-items, in workgroups of 64.
    pub fn dispatch(&self, items: u32, signal: Place) -> Vec<u32> {
        let [kernel, arguments] = [self.descriptor, self.arguments].map(|at| split(at.user()));
        let head = [1 << 16 | 2, 1 << 16 | 64, 1, items, 1, 1, 0, 0];
        [
            &head[..],
            &kernel,
            &arguments,
            &[0, 0],
            &split(signal.user()),
        ]
        .concat()
    }
}

pub struct Queue<'a> {
    rig: &'a Rig,
    /// The value of GRBM_GFX_CNTL for its slot.
    select: u32,
    aql: bool,
    pub doorbell: u32,
    pub mqd: Place,
    pub ring: Place,
    /// An `amd_queue_t`, which holds the pointers.
    pub shared: Place,
    pub save_area: Place,
    wptr: Cell<u64>,
}

impl<'a> Queue<'a> {
    fn new(rig: &'a Rig, select: u32, vmid: u32, aql: bool) -> Self {
        let mqd = rig.allocate(8192);
        let queue = Self {
            rig,
            select,
            aql,
            // The first of a page is no other block's.
            doorbell: (mqd.0 / 4) as u32,
            mqd,
            ring: rig.allocate(RING_DWORDS * 4),
            shared: rig.allocate(4096),
            save_area: rig.allocate(if vmid == 0 { 0 } else { SAVE_SIZE.into() }),
            wptr: Cell::new(0),
        };
        let address = |place: Place| {
            if vmid == 0 {
                place.kernel()
            } else {
                place.user()
            }
        };
        for cu_mask in [23, 24, 26, 27, 39, 40, 41, 42] {
            rig.store(mqd.at(cu_mask * 4), &[!0]);
        }
        rig.store(queue.shared.at(0x88), &[0x80]);
        rig.store(queue.ring, &[aql.into(); RING_DWORDS as usize]);
        queue.set(CP_MQD_BASE_ADDR, &split(mqd.kernel()));
        queue.set(CP_HQD_VMID, &[vmid]);
        queue.set(CP_HQD_PQ_BASE, &split(address(queue.ring) >> 8));
        queue.set(CP_HQD_PQ_CONTROL, &[RING_DWORDS.ilog2() - 1]);
        queue.set(
            CP_HQD_PQ_RPTR_REPORT_ADDR,
            &split(address(queue.shared.at(0x80))),
        );
        queue.set(
            CP_HQD_PQ_WPTR_POLL_ADDR,
            &split(address(queue.shared.at(0x38))),
        );
        queue.set(CP_HQD_PQ_DOORBELL_CONTROL, &[1 << 30 | queue.doorbell << 2]);
        queue.set(CP_HQD_AQL_CONTROL, &[aql.into()]);
        if vmid != 0 {
            queue.set(CP_HQD_CTX_SAVE_BASE_ADDR_LO, &split(queue.save_area.user()));
            queue.set(
                CP_HQD_CNTL_STACK_OFFSET,
                &[STACK_SIZE, STACK_SIZE, STACK_SIZE, SAVE_SIZE],
            );
        }
        queue
    }

    /// An active queue of the driver's.
    pub fn kernel(rig: &'a Rig) -> Self {
        let queue = Self::new(rig, KIQ, 0, false);
        queue.load();
        queue
    }

    /// A queue of the process's, for queue `index` of the first pipe. It is not loaded.
    pub fn user(rig: &'a Rig, index: u32, aql: bool) -> Self {
        Self::new(rig, index << 8 | 1 << 2, VMID, aql)
    }

    /// An active AQL queue.
    pub fn aql(rig: &'a Rig, index: u32) -> Self {
        let queue = Self::user(rig, index, true);
        queue.load();
        queue
    }

    fn field(&self, register: u32) -> Place {
        self.mqd
            .at(u64::from(128 + register - CP_MQD_BASE_ADDR) * 4)
    }

    /// Edits the MQD.
    pub fn set(&self, register: u32, values: &[u32]) {
        self.rig.store(self.field(register), values);
    }

    pub fn get(&self, register: u32) -> u32 {
        self.rig.get(self.field(register))
    }

    /// Loads the slot from the MQD by register writes.
    pub fn load(&self) {
        let count = CP_HQD_PQ_WPTR_HI - CP_MQD_BASE_ADDR + 1;
        let image = self.rig.load(self.field(CP_MQD_BASE_ADDR), count as usize);
        self.rig.write(GRBM_GFX_CNTL, self.select);
        self.rig.write_run(CP_MQD_BASE_ADDR, &image);
        self.rig.write(
            CP_PQ_WPTR_POLL_CNTL1,
            1 << ((self.select & 3) * 8 + (self.select >> 8)),
        );
        self.rig.write(CP_HQD_ACTIVE, 1);
    }

    /// Gets the queue past a bad packet.
    pub fn restart(&self) {
        self.write(CP_HQD_ACTIVE, 0);
        self.set(CP_HQD_PQ_RPTR, &[self.read(CP_HQD_PQ_WPTR_LO)]);
        self.load();
    }

    /// MAP_QUEUES for this queue and its slot.
    pub fn map_packet(&self) -> Vec<u32> {
        let head = [self.select >> 8 << 13 | 1 << 29, self.doorbell << 2];
        pm4(
            0xa2,
            &[
                &head,
                &split(self.mqd.kernel()),
                &split(self.shared.at(0x38).user()),
            ],
        )
    }

    pub fn write(&self, register: u32, value: u32) {
        self.rig.write(GRBM_GFX_CNTL, self.select);
        self.rig.write(register, value);
    }

    pub fn read(&self, register: u32) -> u32 {
        self.rig.write(GRBM_GFX_CNTL, self.select);
        self.rig.read(register)
    }

    #[track_caller]
    pub fn dequeue(&self, how: u32) {
        self.write(CP_HQD_DEQUEUE_REQUEST, how);
        wait_until(|| self.read(CP_HQD_ACTIVE) == 0);
    }

    pub fn submit(&self, words: &[u32]) {
        let start = self.wptr.get();
        self.rig.store_in_ring(self.ring, start, words);
        self.wptr.set(start + words.len() as u64);
        let wptr = self.wptr.get() / if self.aql { 16 } else { 1 };
        self.rig.set_u64(self.shared.at(0x38), wptr);
        self.rig.ring(self.doorbell, wptr - u64::from(self.aql));
    }

    pub fn read_index(&self) -> u32 {
        self.rig.get(self.shared.at(0x80))
    }
}

impl Rig {
    /// An `amd_signal_t` with the value 1, and with a mailbox unless `event` is zero.
    pub fn signal(&self, event: u32) -> Place {
        let signal = self.allocate(64);
        self.set_u64(signal.at(8), 1);
        if event != 0 {
            self.set_u64(signal.at(16), signal.at(64).user());
            self.store(signal.at(24), &[event]);
        }
        signal
    }

    pub fn value(&self, signal: Place) -> u32 {
        self.get(signal.at(8))
    }

    #[track_caller]
    pub fn wait_for(&self, signal: Place) {
        wait_until(|| self.value(signal) == 0);
    }
}
