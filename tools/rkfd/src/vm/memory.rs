// SPDX-License-Identifier: GPL-2.0

//! A guest's memory, and its saved form: each block that is not all zeros, after its offset.
//!
//! A sparse file would do, but for the file systems and archivers that fill its holes.

use anyhow::Result;
use nix::sys::memfd::{memfd_create, MFdFlags};
use nix::unistd::{lseek, Whence};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

const BLOCK: usize = 64 << 10;
const OFFSET: usize = size_of::<u64>();

/// `bytes` is a multiple of a mebibyte.
pub fn new(bytes: u64) -> Result<File> {
    let memory = File::from(memfd_create("guest", MFdFlags::MFD_CLOEXEC)?);
    memory.set_len(bytes)?;
    Ok(memory)
}

pub fn save(memory: &File, mut to: impl Write) -> Result<()> {
    let (mut record, zeros) = (vec![0; OFFSET + BLOCK], vec![0; BLOCK]);
    let mut next = 0;
    loop {
        let offset = match lseek(memory, next, Whence::SeekData) {
            Err(nix::Error::ENXIO) => return Ok(()),
            data => data? as u64 & !(BLOCK as u64 - 1),
        };
        memory.read_exact_at(&mut record[OFFSET..], offset)?;
        if record[OFFSET..] != zeros {
            record[..OFFSET].copy_from_slice(&offset.to_le_bytes());
            to.write_all(&record)?;
        }
        next = offset as i64 + BLOCK as i64;
    }
}

pub fn load(mut from: &File, memory: &File) -> Result<()> {
    let mut record = vec![0; OFFSET + BLOCK];
    for _ in 0..from.metadata()?.len().div_ceil(record.len() as u64) {
        from.read_exact(&mut record)?;
        let (offset, block) = record.split_at(OFFSET);
        memory.write_all_at(block, u64::from_le_bytes(offset.try_into()?))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Seek;

    #[test]
    fn only_blocks_with_data_are_saved_and_they_come_back() {
        const SIZE: usize = 1 << 20;
        let mut bytes = vec![0; SIZE];
        let (before, after) = (new(SIZE as u64).unwrap(), new(SIZE as u64).unwrap());
        for (offset, byte) in [(5000, 1), (3 * BLOCK, 0), (5 * BLOCK - 1, 2), (SIZE - 1, 3)] {
            bytes[offset] = byte;
            before.write_all_at(&[byte], offset as u64).unwrap();
        }
        let mut saved = tempfile::tempfile().unwrap();
        save(&before, &saved).unwrap();
        assert_eq!(
            saved.stream_position().unwrap(),
            3 * (OFFSET + BLOCK) as u64
        );

        saved.rewind().unwrap();
        load(&saved, &after).unwrap();
        let mut loaded = vec![0; SIZE];
        after.read_exact_at(&mut loaded, 0).unwrap();
        assert!(loaded == bytes);

        saved.set_len(BLOCK as u64).unwrap();
        saved.rewind().unwrap();
        assert!(load(&saved, &after).is_err());
    }
}
