// SPDX-License-Identifier: GPL-2.0

//! The framing of PM4 packets.

use crate::bits::{join, Bits};
use crate::engine::MapQueues;
use crate::fabric::Stall;
use crate::report::report;

pub mod opcode {
    pub const NOP: u32 = 0x10;
    pub const DISPATCH_DIRECT: u32 = 0x15;
    pub const ATOMIC_MEM: u32 = 0x1e;
    pub const PRED_EXEC: u32 = 0x23;
    pub const WRITE_DATA: u32 = 0x37;
    pub const WAIT_REG_MEM: u32 = 0x3c;
    pub const INDIRECT_BUFFER: u32 = 0x3f;
    pub const COPY_DATA: u32 = 0x40;
    pub const EVENT_WRITE: u32 = 0x46;
    pub const RELEASE_MEM: u32 = 0x49;
    pub const DMA_DATA: u32 = 0x50;
    pub const ACQUIRE_MEM: u32 = 0x58;
    pub const SET_SH_REG: u32 = 0x76;
    pub const SET_UCONFIG_REG: u32 = 0x79;
    pub const INVALIDATE_TLBS: u32 = 0x98;
    pub const SET_RESOURCES: u32 = 0xa0;
    pub const MAP_PROCESS: u32 = 0xa1;
    pub const MAP_QUEUES: u32 = 0xa2;
    pub const UNMAP_QUEUES: u32 = 0xa3;
    pub const QUERY_STATUS: u32 = 0xa4;
    pub const RUN_LIST: u32 = 0xa5;

    pub const COND_EXEC: u32 = 0x22;
    /// These only prepare for drawing: SET_BASE, CLEAR_STATE, CONTEXT_CONTROL, PFP_SYNC_ME,
    /// PREAMBLE_CNTL, SET_CONTEXT_REG, SWITCH_BUFFER and FRAME_CONTROL.
    pub const GRAPHICS_STATE: [u32; 8] = [0x11, 0x12, 0x28, 0x42, 0x4a, 0x69, 0x8b, 0x90];
}

pub fn opcode_of(header: u32) -> u32 {
    header.bits(15, 8)
}

/// The length of the packet that starts with `header`.
pub fn packet_dwords(header: u32) -> Result<u32, Stall> {
    match (header.bits(31, 30), header.bits(29, 16)) {
        (2, _) => Ok(1),
        (3, 0x3fff) if opcode_of(header) == opcode::NOP => Ok(1),
        (3, count) => Ok(count + 2),
        _ => {
            report!("bad PM4 header {header:#010x}");
            Err(Stall::BadPacket)
        }
    }
}

/// The dwords after `packet` that it keeps `xcc` from executing.
pub fn dwords_skipped(packet: &[u32], xcc: u8) -> u32 {
    match *packet {
        [header, control, ..] if opcode_of(header) == opcode::PRED_EXEC => {
            control.bits(13, 0) * u32::from(!control.bit(24 + u32::from(xcc)))
        }
        _ => 0,
    }
}

/// The first `N` dwords of a packet's body.
pub fn operands<const N: usize>(body: &[u32]) -> Result<&[u32; N], Stall> {
    body.first_chunk().ok_or(Stall::BadPacket)
}

/// Decodes the body of MAP_QUEUES.
pub fn map_queues(body: &[u32; 6]) -> MapQueues {
    MapQueues {
        doorbell: body[1].bits(27, 2),
        mqd: join(body[2], body[3]).bits(47, 0),
        wptr_address: join(body[4], body[5]),
    }
}
