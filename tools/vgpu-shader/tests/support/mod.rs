// SPDX-License-Identifier: GPL-2.0

//! The least of a GPU around a shader core: memory, a code loader and a dispatcher.

pub mod amdgpu_handler;
pub mod memory;
pub mod module;
pub mod saved;
#[path = "../../../vgpu-isa/tests/llvm/target.rs"]
pub mod target;
pub mod tools;

pub use memory::CONTEXT;

use memory::{Memory, Port};
use module::Kernel;
use vgpu_shader::{Context, Core, Placement, Program, Stop, Workgroup};

/// A one-dimensional dispatch whose arguments are in memory.
pub struct Dispatch {
    pub program: Program,
    group_size: u32,
}

impl Dispatch {
    /// Does what the command processor does for an AQL packet. Each argument takes eight bytes.
    pub fn new(
        memory: &Memory,
        kernel: &Kernel,
        groups: u32,
        group_size: u32,
        arguments: &[u64],
    ) -> Self {
        let kernarg = memory.allocate(512);
        memory.write(kernarg, arguments);
        let packet = memory.upload(&[0, (1 << 16) | group_size, 1, groups * group_size, 1, 1u32]);
        let scratch_bytes_per_wave = (kernel.private_bytes * 64).next_multiple_of(1024);
        let scratch = memory.allocate(16 * scratch_bytes_per_wave as usize);

        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let swizzled = [pair(scratch | (1 << 63)), vec![u32::MAX, 0x00ea_4fac]].concat();
        let offered = [
            swizzled,
            pair(packet),
            pair(0),
            pair(kernarg),
            pair(0),
            pair(scratch),
        ];
        let enabled = offered
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| (kernel.user_sgprs >> bit) & 1 != 0);
        let mut program = Program {
            scratch_bytes_per_wave,
            scratch_base: scratch,
            ..kernel.program
        };
        for (slot, value) in program
            .user_data
            .iter_mut()
            .zip(enabled.flat_map(|(_, words)| words))
        {
            *slot = value;
        }
        Self {
            program,
            group_size,
        }
    }

    pub fn placement(&self, id: u32) -> Placement {
        Placement {
            id: [id, 0, 0],
            size: [self.group_size, 1, 1],
            ..Placement::default()
        }
    }

    pub fn workgroup(&self, id: u32) -> Workgroup {
        Workgroup::new(&self.program, &self.placement(id)).unwrap()
    }
}

/// Runs a workgroup until it stops for another reason than its budget.
pub fn settle(core: &mut Core, group: &mut Workgroup, context: &Context, port: &mut Port) -> Stop {
    (0..100_000)
        .map(|_| core.run_series(group, |_| false, context, port, 20_000))
        .find(|stop| *stop != Stop::Budget)
        .expect("the workgroup runs for ever")
}
