// SPDX-License-Identifier: GPL-2.0

//! The packets that the driver sends to the kernel interface queue (KIQ).
//!
//! The command processor runs them in order. A batch of any number of register accesses costs the
//! CPU one doorbell.

use super::{high, low, Doorbell, Reg};

const WRITE_DATA: u32 = 0x37;
const WAIT_REG_MEM: u32 = 0x3c;
const COPY_DATA: u32 = 0x40;
const RELEASE_MEM: u32 = 0x49;
const MAP_QUEUES: u32 = 0xa2;

const TO_MEMORY: u32 = 5 << 8;
const CONFIRM_WRITE: u32 = 1 << 20;

/// Packets on their way to the KIQ. Addresses are in VMID 0.
pub(crate) trait Batch {
    /// Appends one dword.
    fn push(&mut self, dword: u32);

    /// Appends a type-3 packet. `body` is not empty.
    fn packet(&mut self, opcode: u32, body: &[u32]) {
        self.push(3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8);
        body.iter().for_each(|&dword| self.push(dword));
    }

    /// Writes a register.
    fn write(&mut self, reg: Reg, value: u32) {
        self.packet(WRITE_DATA, &[CONFIRM_WRITE, reg.0, 0, value]);
    }

    /// Writes the low half of `value` to `reg` and the high half to the next register.
    fn write64(&mut self, reg: Reg, value: u64) {
        self.packet(
            WRITE_DATA,
            &[CONFIRM_WRITE, reg.0, 0, low(value), high(value)],
        );
    }

    /// Stalls the KIQ until `bits` are set in `reg`: only for what no process can delay.
    fn wait_until_set(&mut self, reg: Reg, bits: u32) {
        const EQUAL: u32 = 3;
        const POLL_INTERVAL: u32 = 0x20;
        self.packet(WAIT_REG_MEM, &[EQUAL, reg.0, 0, bits, bits, POLL_INTERVAL]);
    }

    /// Copies a register to memory.
    fn read(&mut self, reg: Reg, to: u64) {
        self.packet(
            COPY_DATA,
            &[TO_MEMORY | CONFIRM_WRITE, reg.0, 0, low(to), high(to)],
        );
    }

    /// Stores a dword, which shows that all packets before it have run.
    fn store(&mut self, to: u64, value: u32) {
        self.packet(
            WRITE_DATA,
            &[TO_MEMORY | CONFIRM_WRITE, low(to), high(to), value],
        );
    }

    /// Stores a zero, then raises an end-of-pipe interrupt that belongs to no process.
    fn interrupt(&mut self, scratch: u64) {
        const FLUSH_AND_TIMESTAMP: u32 = 0x14 | 5 << 8;
        const DWORD_THEN_INTERRUPT: u32 = 1 << 29 | 2 << 24;
        let (low, high) = (low(scratch), high(scratch));
        self.packet(
            RELEASE_MEM,
            &[
                FLUSH_AND_TIMESTAMP,
                DWORD_THEN_INTERRUPT,
                low,
                high,
                0,
                0,
                0,
            ],
        );
    }

    /// Loads the descriptor at `mqd` into a slot of the first micro engine. `write_pointer` is an
    /// address of the queue's process, read now because the doorbell was not heard meanwhile.
    fn map_queue(
        &mut self,
        pipe: u32,
        queue: u32,
        doorbell: Doorbell,
        mqd: u64,
        write_pointer: u64,
    ) {
        const ONE_QUEUE: u32 = 1 << 29;
        self.packet(
            MAP_QUEUES,
            &[
                ONE_QUEUE | pipe << 16 | queue << 13,
                doorbell.0 << 2,
                low(mqd),
                high(mqd),
                low(write_pointer),
                high(write_pointer),
            ],
        );
    }
}
