// SPDX-License-Identifier: GPL-2.0

//! Runs pieces of assembly.

use crate::support::memory::{Memory, Port};
use crate::support::target::{isa, mcpu};
use crate::support::{settle, tools, CONTEXT};
use elf::endian::LittleEndian;
use elf::ElfBytes;
use std::array;
use vgpu_shader::{Context, Core, Exception, Placement, Program, Stop, Workgroup};

/// The vector registers that [`execute`] sets and returns.
pub const REGISTERS: usize = 80;
const SCRATCH_BYTES: usize = 64 * 512;
/// The words of memory at s[2:3].
pub const DATA_WORDS: usize = 4096;

pub type Lanes = [u32; 64];

pub fn lanes(value: impl Fn(u32) -> u32) -> Lanes {
    array::from_fn(|lane| value(lane as u32))
}

pub fn assemble(source: &str) -> Vec<u8> {
    let object = tools::build(
        &["llvm-mc", "-arch=amdgcn", mcpu(), "-filetype=obj"],
        source,
    );
    let file = ElfBytes::<LittleEndian>::minimal_parse(&object).unwrap();
    let text = file.section_header_by_name(".text").unwrap().unwrap();
    file.section_data(&text).unwrap().0.to_vec()
}

/// A program with 128 vector and, if it can, 64 accumulation registers, 4 KiB of LDS, the float
/// mode that compilers ask for, and `pointers` in its first scalar registers.
pub fn program(entry: u64, pointers: &[u64]) -> Program {
    let granules = if isa().has_agprs() { 23 } else { 31 };
    let mut program = Program {
        isa: isa(),
        entry,
        rsrc1: granules | (0xf0 << 12) | (1 << 21) | (1 << 23),
        rsrc2: (2 * pointers.len() as u32) << 1,
        rsrc3: 31,
        ..Program::default()
    };
    program.set_lds_bytes(4096).unwrap();
    for (words, pointer) in program.user_data.chunks_mut(2).zip(pointers) {
        words.copy_from_slice(&[*pointer as u32, (pointer >> 32) as u32]);
    }
    program
}

pub fn launch(program: &Program, items: u32) -> Workgroup {
    Workgroup::new(
        program,
        &Placement {
            size: [items, 1, 1],
            ..Placement::default()
        },
    )
    .unwrap()
}

/// Finds out which instructions the core executes, by trying them.
pub struct Probe {
    memory: Memory,
    core: Core,
    context: Context,
    entry: u64,
}

impl Probe {
    pub fn new() -> Self {
        let memory = Memory::new(4096);
        Self {
            entry: memory.allocate(4096),
            memory,
            core: Core::new(),
            context: CONTEXT,
        }
    }

    /// Whether a wave that has all vector registers can execute the instruction in `words`.
    pub fn executes(&mut self, words: [u32; 2]) -> bool {
        const S_ENDPGM: u32 = 0xbf81_0000;

        let Ok(inst) = vgpu_isa::decode(isa(), words) else {
            return false;
        };
        let code = [&words[..inst.dwords], &[S_ENDPGM]].concat();
        self.memory.write(self.entry, &code);
        self.context.code_epoch += 1;
        // An image instruction needs a descriptor that is unset, and not garbage.
        let mut program = program(self.entry, &[0; 8]);
        program.rsrc1 |= 63;
        let (mut group, mut port) = (launch(&program, 1), Port::new(&self.memory));
        let stop = self
            .core
            .run_series(&mut group, |_| false, &self.context, &mut port, 1);
        !matches!(
            stop,
            Stop::Exception {
                cause: Exception::IllegalInstruction { .. },
                ..
            }
        )
    }
}

/// What a wave leaves behind.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub v: Vec<Lanes>,
    pub data: Vec<u32>,
}

/// Runs `body` in one wave, with v0 as the lane number and `inputs` in v1 onwards. Word `n` of the
/// memory at s[2:3] holds 1000 + `n`. Both kinds of core must agree.
pub fn execute(body: &str, inputs: &[Lanes]) -> Outcome {
    let each_register = |instruction: &str| {
        let access = |register| instruction.replace('#', &format!("{register}"));
        let all = (0..REGISTERS).map(|register| access(register) + "\nv_add_u32 v127, 256, v127\n");
        "s_mov_b64 exec, -1
         v_mbcnt_lo_u32_b32 v127, -1, 0
         v_mbcnt_hi_u32_b32 v127, -1, v127
         v_lshlrev_b32 v127, 2, v127\n"
            .to_owned()
            + &all.collect::<String>()
    };
    let prologue = each_register("global_load_dword v#, v127, s[0:1]");
    let epilogue = each_register("global_store_dword v127, v#, s[0:1]");
    let code = assemble(&format!(
        "s_mov_b64 flat_scratch, s[4:5]\n{prologue}{body}\n{epilogue}s_endpgm"
    ));

    let [fast, portable] = [Core::new(), Core::portable()].map(|mut core| {
        let memory = Memory::new(1 << 20);
        let entry = memory.upload(&code);
        let registers = memory.allocate(256 * REGISTERS);
        memory.write(
            registers,
            [&[lanes(|lane| lane)], inputs].concat().as_flattened(),
        );
        let data = memory.upload(&(1000..).take(DATA_WORDS).collect::<Vec<u32>>());
        let mut group = launch(
            &program(entry, &[registers, data, memory.allocate(SCRATCH_BYTES)]),
            64,
        );
        assert_eq!(
            settle(&mut core, &mut group, &CONTEXT, &mut Port::new(&memory)),
            Stop::Done
        );
        let v = (0..REGISTERS as u64)
            .map(|index| memory.read(registers + 256 * index, 64).try_into().unwrap());
        Outcome {
            v: v.collect(),
            data: memory.read(data, DATA_WORDS),
        }
    });
    assert_eq!(fast, portable, "the cores disagree");
    fast
}
