// SPDX-License-Identifier: GPL-2.0

//! The packets that the driver sends to the kernel interface queue (KIQ).
//!
//! The command processor runs them in order. A batch of any number of register accesses costs the
//! CPU one doorbell. With several XCCs each has a KIQ, and all of those read the same ring.

use super::{high, low, Reg};

const PRED_EXEC: u32 = 0x23;
const WRITE_DATA: u32 = 0x37;
const WAIT_REG_MEM: u32 = 0x3c;
const COPY_DATA: u32 = 0x40;
const RELEASE_MEM: u32 = 0x49;
pub(super) const MAP_QUEUES: u32 = 0xa2;

const CONFIRM_WRITE: u32 = 1 << 20;
const TO_MEMORY: u32 = 5 << 8 | CONFIRM_WRITE;

/// Packets on their way to a queue. Only the KIQ reaches registers, and its addresses are in VMID 0.
pub(crate) trait Batch {
    /// Appends one dword.
    fn push(&mut self, dword: u32);

    /// How many XCCs execute the packets.
    fn xccs(&self) -> u32 {
        1
    }

    /// Appends a type-3 packet. `body` is not empty.
    fn packet(&mut self, opcode: u32, body: &[u32]) {
        self.push(3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8);
        body.iter().for_each(|&dword| self.push(dword));
    }

    /// Appends a packet that only `xcc` executes.
    fn packet_for(&mut self, xcc: u32, opcode: u32, body: &[u32]) {
        if self.xccs() > 1 {
            self.packet(PRED_EXEC, &[1 << (24 + xcc) | (1 + body.len() as u32)]);
        }
        self.packet(opcode, body);
    }

    /// Appends a packet that is executed once for each instance of `reg`.
    fn access(&mut self, reg: Reg, opcode: u32, body: &[u32]) {
        match reg.is_per_xcc() {
            true => self.packet(opcode, body),
            false => self.packet_for(0, opcode, body),
        }
    }

    /// Writes a register.
    fn write(&mut self, reg: Reg, value: u32) {
        self.access(reg, WRITE_DATA, &[CONFIRM_WRITE, reg.0, 0, value]);
    }

    /// Writes the low half of `value` to `reg` and the high half to the next register.
    fn write64(&mut self, reg: Reg, value: u64) {
        let (low, high) = (low(value), high(value));
        self.access(reg, WRITE_DATA, &[CONFIRM_WRITE, reg.0, 0, low, high]);
    }

    /// Stalls the KIQ until `bits` are set in `reg`: only for what no process can delay.
    fn wait_until_set(&mut self, reg: Reg, bits: u32) {
        const EQUAL: u32 = 3;
        const POLL_INTERVAL: u32 = 0x20;
        self.access(
            reg,
            WAIT_REG_MEM,
            &[EQUAL, reg.0, 0, bits, bits, POLL_INTERVAL],
        );
    }

    /// Copies a register to memory, a dword for each instance of it.
    fn read(&mut self, reg: Reg, to: u64) {
        let instances = if reg.is_per_xcc() { self.xccs() } else { 1 };
        for (xcc, to) in (0..instances).zip((to..).step_by(4)) {
            self.packet_for(xcc, COPY_DATA, &[TO_MEMORY, reg.0, 0, low(to), high(to)]);
        }
    }

    /// Stores a dword for each XCC, which shows that all packets before it have run there.
    fn store(&mut self, to: u64, value: u32) {
        for (xcc, to) in (0..self.xccs()).zip((to..).step_by(4)) {
            self.packet_for(xcc, WRITE_DATA, &[TO_MEMORY, low(to), high(to), value]);
        }
    }

    /// Once all waves have ended and their writes are in memory, stores `value`, and then raises an
    /// end-of-pipe interrupt that carries `id`.
    fn release(&mut self, to: u64, value: u32, id: u32) {
        const FLUSH_AND_STAMP: u32 = 0x14 | 5 << 8;
        const WRITE_BACK_AND_INVALIDATE: u32 = 0x23_8000;
        const STORE_AND_INTERRUPT: u32 = 1 << 29 | 2 << 24;
        let event = FLUSH_AND_STAMP | WRITE_BACK_AND_INVALIDATE;
        self.packet_for(
            0,
            RELEASE_MEM,
            &[event, STORE_AND_INTERRUPT, low(to), high(to), value, 0, id],
        );
    }
}
