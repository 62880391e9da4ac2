// SPDX-License-Identifier: GPL-2.0

//! Loads a code object into GPU memory.

use super::memory::Memory;
use super::target::isa;
use elf::abi::PT_LOAD;
use elf::endian::LittleEndian;
use elf::ElfBytes;
use std::collections::HashMap;
use vgpu_shader::Program;

/// What a kernel descriptor says.
pub struct Kernel {
    pub program: Program,
    pub private_bytes: u32,
    /// One bit for each group of user SGPRs that it wants.
    pub user_sgprs: u32,
}

/// The kernels of `code_object` by name.
pub fn load(memory: &Memory, code_object: &[u8]) -> HashMap<String, Kernel> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(code_object).unwrap();
    let segments = || {
        file.segments()
            .unwrap()
            .iter()
            .filter(|segment| segment.p_type == PT_LOAD)
    };
    let end = segments()
        .map(|segment| segment.p_vaddr + segment.p_memsz)
        .max()
        .unwrap();
    let base = memory.allocate(end as usize);
    for segment in segments() {
        memory.write(base + segment.p_vaddr, file.segment_data(&segment).unwrap());
    }

    let (symbols, names) = file.dynamic_symbol_table().unwrap().unwrap();
    let kernels = symbols.iter().filter_map(|symbol| {
        let name = names
            .get(symbol.st_name as usize)
            .unwrap()
            .strip_suffix(".kd")?;
        Some((name.to_owned(), describe(memory, base + symbol.st_value)))
    });
    kernels.collect()
}

fn describe(memory: &Memory, descriptor: u64) -> Kernel {
    let words = memory.read::<u32>(descriptor, 16);
    let mut program = Program {
        isa: isa(),
        entry: descriptor.wrapping_add(memory.read::<u64>(descriptor + 16, 1)[0]),
        rsrc3: words[11],
        rsrc1: words[12],
        rsrc2: words[13],
        ..Program::default()
    };
    program.set_lds_bytes(words[0]).unwrap();
    Kernel {
        program,
        private_bytes: words[1],
        user_sgprs: words[14],
    }
}
