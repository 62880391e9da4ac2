// SPDX-License-Identifier: GPL-2.0

//! Finds a kernel's name, as a debugger would.
//!
//! A loaded code object keeps its ELF header and its dynamic symbols, somewhere below its code.
//! Looking for them raises no fault, and trusts nothing that it reads.

use crate::chip::PAGE_SIZE;
use crate::fabric::memory::{pages, Memory, Target, VmContext};
use object::elf::{self, Dyn64, FileHeader64, HashHeader, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{LittleEndian as LE, ReadCache, ReadRef};
use std::io::{self, Read, Seek, SeekFrom};
use vgpu_shader::Access;

const MAX_IMAGE_BYTES: u64 = 64 << 20;
const MAX_TAGS: usize = 64;
const MAX_SYMBOLS: u32 = 1 << 17;
const MAX_NAME_BYTES: u64 = 4096;

/// A process's memory from `base` on, as a file.
#[derive(Clone, Copy)]
struct Image<'a> {
    memory: &'a Memory,
    vm: VmContext,
    base: u64,
    position: u64,
}

impl Read for Image<'_> {
    /// Reads up to the end of a page. Where nothing is mapped, the file ends.
    fn read(&mut self, data: &mut [u8]) -> io::Result<usize> {
        let Some((at, range)) = pages(self.base.wrapping_add(self.position), data.len()).next()
        else {
            return Ok(0);
        };
        let len = range.len();
        let Ok(Target::Memory(memory)) = self.memory.locate(self.vm, at, len, Access::Read) else {
            return Ok(0);
        };
        memory.read(&mut data[range]);
        self.position = self.position.wrapping_add(len as u64);
        Ok(len)
    }
}

impl Seek for Image<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => MAX_IMAGE_BYTES.wrapping_add_signed(offset),
            SeekFrom::Current(offset) => self.position.wrapping_add_signed(offset),
        };
        Ok(self.position)
    }
}

/// The nearest page at or below `code` that starts like an ELF file, with no hole in between.
fn find_image(memory: &Memory, vm: VmContext, code: u64) -> Option<Image<'_>> {
    let last = code / PAGE_SIZE;
    for page in (0..=last)
        .rev()
        .take((MAX_IMAGE_BYTES / PAGE_SIZE) as usize)
    {
        let image = Image {
            memory,
            vm,
            base: page * PAGE_SIZE,
            position: 0,
        };
        let mut magic = [0; 4];
        { image }.read_exact(&mut magic).ok()?;
        if magic == elf::ELFMAG {
            return Some(image);
        }
    }
    None
}

/// Where the code object that has `code` is loaded.
pub fn base_of(memory: &Memory, vm: VmContext, code: u64) -> Option<u64> {
    find_image(memory, vm, code).map(|image| image.base)
}

/// Where the name of the symbol at `address` is. A loaded image has no sections, and is laid out
/// by address, so this follows the dynamic segment.
fn find_name<'a>(image: impl ReadRef<'a>, address: u64) -> Option<u64> {
    let header = FileHeader64::<LE>::parse(image).ok()?;
    let segments = header.program_headers(LE, image).ok()?;
    let dynamic = (segments.iter()).find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC)?;
    let count = (dynamic.p_filesz(LE) as usize / size_of::<Dyn64<LE>>()).min(MAX_TAGS);
    let tags: &[Dyn64<LE>] = image.read_slice_at(dynamic.p_vaddr(LE), count).ok()?;
    let table = |wanted| {
        let tag = tags.iter().find(|tag| tag.tag32(LE) == Some(wanted))?;
        Some(tag.d_val(LE))
    };

    let hash: &HashHeader<LE> = image.read_at(table(elf::DT_HASH)?).ok()?;
    let count = hash.chain_count.get(LE).min(MAX_SYMBOLS) as usize;
    let symbols: &[Sym64<LE>] = image.read_slice_at(table(elf::DT_SYMTAB)?, count).ok()?;
    let holds =
        |symbol: &&Sym64<LE>| address.wrapping_sub(symbol.st_value(LE)) < symbol.st_size(LE).max(1);
    let symbol = symbols.iter().find(holds)?;
    table(elf::DT_STRTAB)?.checked_add(symbol.st_name(LE).into())
}

/// The symbol at `code`, with `?` for any character that the journal's format has no place for.
pub fn name_of(memory: &Memory, vm: VmContext, code: u64) -> Option<String> {
    let image = find_image(memory, vm, code)?;
    let position = find_name(&ReadCache::new(image), code - image.base)?;
    let mut bytes = Vec::new();
    let mut name = Image { position, ..image }.take(MAX_NAME_BYTES);
    name.read_to_end(&mut bytes).ok()?;
    let printable = |byte: u8| match byte {
        byte if byte.is_ascii_graphic() && byte != b',' => char::from(byte),
        _ => '?',
    };
    let name = bytes.into_iter().take_while(|&byte| byte != 0);
    Some(name.map(printable).collect())
}
