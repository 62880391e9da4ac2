// SPDX-License-Identifier: GPL-2.0

//! From a kernel dispatch packet and its kernel's descriptor to what the shader engines run.

use super::{packet_address, Aql};
use crate::bits::{pair, split, Bits};
use crate::chip::regs::CP_HQD_HQ_STATUS0;
use crate::engine::{Dispatch, Grid, Queue, TmpringSize, DWORDS_PER_AQL_PACKET};
use crate::fabric::Stall;
use crate::firmware::signal::{AmdQueue, Error};
use crate::report::report;
use vgpu_isa::Isa;
use vgpu_shader::Program;

/// In CP_HQD_HQ_STATUS0: waves learn their packet's index, for a debugger.
const TELLS_PACKET: u32 = 14;
/// A kernel that preloads arguments starts with this much code for firmware that cannot.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

impl Aql<'_> {
    /// This XCC's share of the dispatch in `packet`, which is at the head of the ring.
    pub(super) fn read_dispatch(
        &mut self,
        packet: &[u32],
        amd_queue: &AmdQueue,
    ) -> Result<Dispatch, Stall> {
        let (vm, shape) = (self.queue.vm, self.fabric.shape);
        let descriptor = self.fabric.read_dwords(vm, pair(packet, 8), 16)?;
        // KERNARG_PRELOAD_SPEC, in dwords.
        let (length, offset) = (descriptor[14].bits(22, 16), descriptor[14].bits(31, 23));
        let arguments = pair(packet, 10).wrapping_add(4 * u64::from(offset));
        let preloaded = self.fabric.read_dwords(vm, arguments, length as usize)?;
        let dispatch = decode(
            shape.chip.isa,
            self.queue,
            packet,
            &descriptor,
            &preloaded,
            amd_queue,
        );
        let mut dispatch = dispatch.map_err(|error| self.refuse(error))?;
        if self.hqd.get(CP_HQD_HQ_STATUS0).bit(TELLS_PACKET) {
            let packets = self.queue.ring.1 / DWORDS_PER_AQL_PACKET;
            dispatch.program.packet_index = (self.queue.next_index() % packets) as u32;
        }
        if let Some(twins) = self.queue.twins {
            dispatch.grid.keep_share(twins.share, shape.xccs);
            let program = &mut dispatch.program;
            let before = u64::from(vm.xcc()) * u64::from(dispatch.scratch_waves);
            let offset = before * u64::from(program.scratch_bytes_per_wave);
            program.scratch_base = program.scratch_base.wrapping_add(offset);
        }
        Ok(dispatch)
    }
}

fn decode(
    isa: Isa,
    queue: &Queue,
    packet: &[u32],
    descriptor: &[u32],
    preloaded: &[u32],
    amd_queue: &AmdQueue,
) -> Result<Dispatch, Error> {
    let group = [
        packet[1].bits(15, 0),
        packet[1].bits(31, 16),
        packet[2].bits(15, 0),
    ];
    if packet[0].bits(17, 16) == 0 || group.contains(&0) {
        return Err(Error::Dimensions);
    }
    let grid = Grid::of_items([packet[3], packet[4], packet[5]], group);
    let (private_bytes, lds_bytes, kernel) = (packet[6], packet[7], pair(packet, 8));

    // In the order of their enable bits in the kernel descriptor.
    let user_sgprs: [&[u32]; 7] = [
        &amd_queue.scratch_descriptor(),
        &split(packet_address(queue, queue.next_index())),
        &split(amd_queue.address),
        &packet[10..12],
        &split(queue.next_index()),
        &split(amd_queue.scratch_address()),
        &[private_bytes.wrapping_add(3) & !3],
    ];
    let enabled = (0..)
        .zip(user_sgprs)
        .filter(|&(bit, _)| descriptor[14].bit(bit));
    let mut values = enabled
        .flat_map(|(_, values)| values)
        .chain(preloaded)
        .copied();
    let prologue = if preloaded.is_empty() {
        0
    } else {
        PRELOAD_PROLOGUE_BYTES
    };

    let scratch = TmpringSize(amd_queue.tmpring_size());
    let mut program = Program {
        isa,
        scratch_base: amd_queue.scratch_address(),
        entry: kernel
            .wrapping_add(pair(descriptor, 4))
            .wrapping_add(prologue),
        rsrc1: descriptor[12],
        rsrc2: descriptor[13],
        rsrc3: descriptor[11],
        user_data: [(); 16].map(|()| values.next().unwrap_or(0)),
        scratch_bytes_per_wave: scratch.bytes_per_wave(),
        ..Program::default()
    };
    if values.next().is_some() {
        report!("a kernel preloads more arguments than its user SGPRs hold");
        return Err(Error::BadPacket);
    }
    program.set_lds_bytes(lds_bytes).map_err(Error::Launch)?;
    program.waves(group).map_err(Error::Launch)?;
    Ok(Dispatch {
        program,
        scratch_waves: if private_bytes > 0 {
            scratch.waves()
        } else {
            0
        },
        grid,
        checked: 0,
    })
}
