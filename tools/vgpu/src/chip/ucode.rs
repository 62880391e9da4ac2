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

/// Writes the three files under `directory/amdgpu`.
pub fn write(directory: &Path) -> io::Result<()> {
    // From version 88 on, amdgpu would run a cleaner shader.
    const MEC_VERSION: u32 = 80;
    let files = [
        ("aldebaran_rlc.bin", image(2, 1, &[0; 18])),
        ("aldebaran_mec.bin", image(1, MEC_VERSION, &[48, 0, 0])),
        ("aldebaran_sdma.bin", image(1, 8, &[44, 0, 0, 0])),
    ];
    let directory = directory.join("amdgpu");
    fs::create_dir_all(&directory)?;
    files
        .iter()
        .try_for_each(|(name, bytes)| fs::write(directory.join(name), bytes))
}
