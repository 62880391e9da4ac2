// SPDX-License-Identifier: GPL-2.0

//! Finds a kernel's name, as a debugger would.
//!
//! A loaded code object keeps its ELF header and its dynamic symbols, somewhere below its code.
//! Looking for them raises no fault, and trusts nothing that it reads.

use crate::chip::PAGE_SIZE;
use crate::memory::{Memory, Space, Target};
use vgpu_shader::Access;

const MAX_IMAGE_BYTES: u64 = 64 << 20;
const MAX_SEGMENTS: u64 = 64;
const MAX_TAGS: u64 = 64;
const MAX_SYMBOLS: u64 = 1 << 17;
const MAX_NAME_BYTES: u64 = 512;

const ELF_MAGIC: u64 = u32::from_le_bytes(*b"\x7fELF") as u64;
const PT_DYNAMIC: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

#[derive(Clone, Copy)]
struct Cursor<'a> {
    memory: &'a Memory,
    space: Space,
    address: u64,
}

impl Cursor<'_> {
    fn at(self, offset: u64) -> Self {
        let address = self.address.wrapping_add(offset);
        Self { address, ..self }
    }

    /// The aligned number of `N` bytes at `offset`.
    fn get<const N: usize>(self, offset: u64) -> Option<u64> {
        let address = Some(self.at(offset).address).filter(|at| at % N as u64 == 0)?;
        let Ok(Target::Memory(memory)) = self.memory.locate(self.space, address, N, Access::Read)
        else {
            return None;
        };
        let mut bytes = [0; 8];
        memory.read(&mut bytes[..N]);
        Some(u64::from_le_bytes(bytes))
    }

    /// The elements of the array that starts here.
    fn array(self, count: u64, stride: u64) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| self.at(index * stride))
    }
}

/// The symbol at `code`, with `?` for any character that the journal's format has no place for.
pub fn name_of(memory: &Memory, space: Space, code: u64) -> Option<String> {
    let pages = (0..MAX_IMAGE_BYTES / PAGE_SIZE).map(|back| Cursor {
        memory,
        space,
        address: (code / PAGE_SIZE)
            .wrapping_sub(back)
            .wrapping_mul(PAGE_SIZE),
    });
    let mut mapped = pages.map_while(|page| Some((page, page.get::<4>(0)?)));
    let (image, _) = mapped.find(|&(_, word)| word == ELF_MAGIC)?;

    let (e_phoff, e_phnum) = (image.get::<8>(32)?, image.get::<2>(56)?);
    let mut segments = image.at(e_phoff).array(e_phnum.min(MAX_SEGMENTS), 56);
    let dynamic = segments.find(|segment| segment.get::<4>(0) == Some(PT_DYNAMIC))?;
    let tags = image.at(dynamic.get::<8>(16)?);
    let table = |tag| {
        let mut entries = tags.array(MAX_TAGS, 16);
        let entry = entries.find(|entry| entry.get::<8>(0) == Some(tag))?;
        Some(image.at(entry.get::<8>(8)?))
    };

    let count = table(DT_HASH)?.get::<4>(4)?.min(MAX_SYMBOLS);
    let st_value = code.wrapping_sub(image.address);
    let mut symbols = table(DT_SYMTAB)?.array(count, 24);
    let symbol = symbols.find(|symbol| symbol.get::<8>(8) == Some(st_value))?;
    let name = table(DT_STRTAB)?.at(symbol.get::<4>(0)?);
    let bytes = (0..MAX_NAME_BYTES).map_while(|at| name.get::<1>(at).filter(|&byte| byte != 0));
    let printable = |byte: u64| match byte as u8 {
        byte if byte.is_ascii_graphic() && byte != b',' => char::from(byte),
        _ => '?',
    };
    Some(bytes.map(printable).collect())
}
