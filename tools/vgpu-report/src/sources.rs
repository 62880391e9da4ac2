// SPDX-License-Identifier: GPL-2.0

//! Finds the code object that an instruction came from among some files, and its line in that.

use crate::{Code, HostCall, Place};
use gimli::{EndianRcSlice, LittleEndian};
use object::read::elf::ElfFile64;
use object::{Architecture, Object, ObjectSection, ObjectSegment, ReadCache};
use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

/// A search for a code object gives up after so many files in one directory tree.
const MOST_FILES: usize = 50_000;
/// Where compilers put the GPU's code in a program for the CPU.
const BUNDLES: [&str; 2] = [".hip_fatbin", ".llvm.offloading"];

type Elf<'a, R = &'a [u8]> = ElfFile64<'a, object::LittleEndian, R>;
type Dwarf = addr2line::Context<EndianRcSlice<LittleEndian>>;

/// A line of source code.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Line {
    /// As the compiler knew it.
    pub file: PathBuf,
    /// From 1.
    pub line: u32,
}

impl Line {
    /// Whether it is ROCm's or the compiler's, and so not what its user looks for.
    fn is_installed(&self) -> bool {
        let file = self.file.to_string_lossy();
        ["/usr/", "/opt/rocm", "/lib/"]
            .iter()
            .any(|top| file.starts_with(top))
    }
}

impl fmt::Display for Line {
    /// From the working directory on, if it is below that.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let here = std::env::current_dir().unwrap_or_default();
        let file = self.file.strip_prefix(here).unwrap_or(&self.file);
        let file = file.to_string_lossy().replace(char::is_control, "?");
        write!(f, "{file}:{}", self.line)
    }
}

fn dwarf_of(elf: &Elf<'_>) -> Option<Dwarf> {
    let section = |id: gimli::SectionId| {
        let data = elf
            .section_by_name(id.name())
            .and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianRcSlice::new(
            data.unwrap_or_default().into(),
            LittleEndian,
        ))
    };
    elf.section_by_name(".debug_line")?;
    Dwarf::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()
}

/// The line at `address`, and then those into which it has been inlined.
fn lines_at(dwarf: &Dwarf, address: u64) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Ok(mut frames) = dwarf.find_frames(address).skip_all_loads() {
        while let Ok(Some(frame)) = frames.next() {
            let location = frame
                .location
                .and_then(|location| location.file.zip(location.line));
            lines.extend(location.map(|(file, line)| Line {
                file: Path::new(file).components().collect(),
                line,
            }));
        }
    }
    lines
}

/// The bytes of the file at `path` that may hold code objects.
fn gpu_code(path: &Path) -> Option<Vec<u8>> {
    let file = ReadCache::new(File::open(path).ok()?);
    let elf = Elf::parse(&file).ok()?;
    // The crate has no name for this machine.
    if elf.architecture() == Architecture::Unknown {
        return std::fs::read(path).ok();
    }
    let bundle = BUNDLES.iter().find_map(|name| elf.section_by_name(name))?;
    Some(bundle.data().ok()?.into())
}

/// The debug information of the object in `bytes` that has `code`.
fn find_in(bytes: &[u8], code: &Code) -> Option<Dwarf> {
    memchr::memmem::find_iter(bytes, &code.header).find_map(|start| {
        let elf = Elf::parse(&bytes[start..]).ok()?;
        let word =
            (elf.segments()).find_map(|segment| segment.data_range(code.address, 4).ok()?)?;
        dwarf_of(&elf).filter(|_| word == code.word.to_le_bytes())
    })
}

/// Some files and directories, and the debug information that has been found in them.
pub struct Sources {
    roots: Vec<PathBuf>,
    objects: HashMap<Vec<u8>, Option<Dwarf>>,
    modules: HashMap<String, Option<(Dwarf, u64)>>,
}

impl Sources {
    /// The likeliest of `roots` should come first.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self {
            roots,
            objects: HashMap::new(),
            modules: HashMap::new(),
        }
    }

    fn lines(&mut self, code: &Code) -> Vec<Line> {
        let search = || {
            let walk = |root| {
                walkdir::WalkDir::new(root)
                    .into_iter()
                    .take(MOST_FILES)
                    .flatten()
            };
            let mut files = self
                .roots
                .iter()
                .flat_map(walk)
                .filter(|entry| entry.path().is_file());
            files.find_map(|file| find_in(&gpu_code(file.path())?, code))
        };
        let dwarf = self.objects.entry(code.header.clone());
        let dwarf = dwarf.or_insert_with(|| (!code.header.is_empty()).then(search).flatten());
        (dwarf.as_ref()).map_or(Vec::new(), |dwarf| lines_at(dwarf, code.address))
    }

    /// The lines that have led to `place`, from the innermost one that is the program's own. There
    /// are none unless it was built with `-g`.
    pub fn trace(&mut self, place: &Place) -> Vec<Line> {
        let mut lines: Vec<_> = place
            .stack
            .iter()
            .flat_map(|code| self.lines(code))
            .collect();
        let own = lines.iter().position(|line| !line.is_installed());
        lines.split_off(own.unwrap_or(0))
    }

    /// The line of `place`, or else its offset and instruction.
    pub fn name(&mut self, place: &Place) -> String {
        let line = self.trace(place).first().map(Line::to_string);
        let code = || place.stack.first().map(Code::to_string);
        line.or_else(code).unwrap_or("an unknown place".into())
    }

    /// The line of `call`, if its program is among the files.
    pub fn caller(&mut self, call: &HostCall) -> Option<Line> {
        let load = || {
            let path = Path::new(&call.module)
                .canonicalize()
                .ok()
                .filter(|path| path.is_file())?;
            self.roots.iter().find(|root| path.starts_with(root))?;
            let bytes = std::fs::read(path).ok()?;
            let elf = Elf::parse(&*bytes).ok()?;
            Some((dwarf_of(&elf)?, elf.segments().next()?.address()))
        };
        let (dwarf, base) = self
            .modules
            .entry(call.module.clone())
            .or_insert_with(load)
            .as_ref()?;
        let lines = lines_at(dwarf, base.wrapping_add(call.offset));
        lines.into_iter().find(|line| !line.is_installed())
    }
}
