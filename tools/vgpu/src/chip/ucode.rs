// SPDX-License-Identifier: GPL-2.0

//! Firmware files for stock amdgpu. The model runs no microcode, so they hold only headers.

use std::path::Path;
use std::{fs, io};

const PAYLOAD_OFFSET: u32 = 256;
/// amdgpu cannot load an empty payload, and writes a register for each dword of it.
const PAYLOAD_BYTES: u32 = 16;

/// `header` is what follows the common header, from `ucode_feature_version` on.
fn image(header_major: u32, version: u32, header: &[u32]) -> Vec<u8> {
    const COMMON_DWORDS: usize = 8;
    let size = PAYLOAD_OFFSET + PAYLOAD_BYTES;
    let header_size = 4 * (COMMON_DWORDS + header.len()) as u32;
    let (ip_version, crc) = (0, 0);
    let common: [u32; COMMON_DWORDS] = [
        size,
        header_size,
        header_major,
        ip_version,
        version,
        PAYLOAD_BYTES,
        PAYLOAD_OFFSET,
        crc,
    ];
    let words = common.iter().chain(header);
    let mut bytes: Vec<u8> = words.flat_map(|word| word.to_le_bytes()).collect();
    bytes.resize(size as usize, 0);
    bytes
}

/// One file: its name, the major version of its header, its version, and its header's own part.
pub(crate) struct Ucode(&'static str, u32, u32, &'static [u32]);

impl Ucode {
    pub const fn rlc(name: &'static str) -> Self {
        Self(name, 2, 1, &[0; 18])
    }

    /// For a micro engine of the command processor.
    pub const fn cp(name: &'static str, version: u32) -> Self {
        Self(name, 1, version, &[48, 0, 0])
    }

    pub const fn sdma(name: &'static str) -> Self {
        Self(name, 1, 8, &[44, 0, 0, 0])
    }
}

/// Writes the files of all chips under `directory/amdgpu`.
pub fn write(directory: &Path) -> io::Result<()> {
    let directory = directory.join("amdgpu");
    fs::create_dir_all(&directory)?;
    for &Ucode(name, major, version, header) in super::CHIPS.iter().flat_map(|chip| chip.firmware) {
        fs::write(
            directory.join(format!("{name}.bin")),
            image(major, version, header),
        )?;
    }
    Ok(())
}
