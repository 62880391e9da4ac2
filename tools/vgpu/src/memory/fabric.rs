// SPDX-License-Identifier: GPL-2.0

//! Peer-to-peer access to the VRAM of other models.
//!
//! QEMU passes no file for another device's BAR, so the models of one guest meet in a directory.
//! Each leaves a link there to its VRAM file, whose last page says where BAR0 is.

use super::host::HostSlice;
use crate::chip::PAGE_SIZE;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// A mapped VRAM file.
#[derive(Clone, Copy)]
pub struct Vram {
    pub bytes: HostSlice,
    /// The bus address of BAR0, or zero while it is not decoded.
    bar: &'static AtomicU64,
}

impl Vram {
    pub fn map(file: &File) -> io::Result<Self> {
        let whole = HostSlice::map(file)?;
        let parts = || {
            let size = whole.len().checked_sub(PAGE_SIZE as usize)?;
            Some(Self {
                bytes: whole.get(0, size)?,
                bar: whole.get(size as u64, 8)?.atomic_u64()?,
            })
        };
        parts().ok_or(io::ErrorKind::InvalidData.into())
    }

    pub fn publish(&self, bar: u64) {
        self.bar.store(bar, Ordering::Relaxed);
    }

    fn at(&self, address: u64, len: usize) -> Option<HostSlice> {
        let bar = Some(self.bar.load(Ordering::Relaxed)).filter(|&bar| bar != 0)?;
        self.bytes.get(address.checked_sub(bar)?, len)
    }
}

pub struct Fabric {
    directory: PathBuf,
    peers: BTreeMap<PathBuf, Vram>,
}

impl Fabric {
    /// Offers `vram` to the other models in `directory`.
    pub fn join(directory: &Path, vram: &File) -> io::Result<Self> {
        let (pid, fd) = (std::process::id(), vram.as_raw_fd());
        fs::create_dir_all(directory)?;
        let link = directory.join(format!("{pid}-{fd}.vram"));
        std::os::unix::fs::symlink(format!("/proc/{pid}/fd/{fd}"), link)?;
        Ok(Self {
            directory: directory.into(),
            peers: BTreeMap::new(),
        })
    }

    /// The peer's VRAM at the bus address `address`.
    pub fn memory(&mut self, address: u64, len: usize) -> Option<HostSlice> {
        self.find(address, len).or_else(|| {
            self.meet_newcomers();
            self.find(address, len)
        })
    }

    fn find(&self, address: u64, len: usize) -> Option<HostSlice> {
        self.peers.values().find_map(|peer| peer.at(address, len))
    }

    fn meet_newcomers(&mut self) {
        for entry in fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten()
        {
            let path = entry.path();
            if path.extension() != Some("vram".as_ref()) || self.peers.contains_key(&path) {
                continue;
            }
            let file = File::options().read(true).write(true).open(&path);
            if let Ok(vram) = file.and_then(|file| Vram::map(&file)) {
                self.peers.insert(path, vram);
            }
        }
    }
}
