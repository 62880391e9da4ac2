// SPDX-License-Identifier: GPL-2.0

//! The PCI bus as the device sees it: guest memory, the device's own BARs, and its peers'.

use super::{host::HostSlice, peer::Peer, BarAddress, Target};
use crate::fabric::pci::{Bar, BarDecode};
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

struct Window {
    memory: HostSlice,
    writable: bool,
}

#[derive(Default)]
pub struct Bus {
    pub decode: BarDecode,
    pub peers: Vec<Peer>,
    windows: BTreeMap<u64, Window>,
    /// By device and inode. Behind an IOMMU each small window brings the same file again.
    files: BTreeMap<(u64, u64), HostSlice>,
}

impl Bus {
    /// Makes `size` bytes at `offset` of `file` appear at `address`.
    pub fn map(
        &mut self,
        address: u64,
        size: u64,
        file: &File,
        offset: u64,
        writable: bool,
    ) -> io::Result<()> {
        let metadata = file.metadata()?;
        let whole = match self.files.entry((metadata.dev(), metadata.ino())) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(HostSlice::map(file)?),
        };
        let memory = whole.get(offset, size as usize);
        let memory = memory.ok_or(io::ErrorKind::InvalidInput)?;
        self.windows.insert(address, Window { memory, writable });
        Ok(())
    }

    /// Removes the windows that start in the range.
    pub fn unmap(&mut self, address: u64, size: u64) {
        let range = address..address.saturating_add(size);
        while let Some((&start, _)) = self.windows.range(range.clone()).next() {
            self.windows.remove(&start);
        }
    }

    /// The guest memory at `address`.
    pub fn memory(&self, address: u64, len: usize, write: bool) -> Option<HostSlice> {
        let (start, window) = self.windows.range(..=address).next_back()?;
        let memory = window.memory.get(address - start, len)?;
        (window.writable || !write).then_some(memory)
    }

    /// What a peer has at `address`.
    pub fn peer_target(&self, address: u64, len: usize) -> Option<Target> {
        let claim = |(index, peer)| Some((index, peer, Peer::bar_at(peer, address)?));
        // One that does not decode may have been where another is now.
        let claims = self.peers.iter().enumerate().filter_map(claim);
        let (index, peer, (bar, offset)) = claims.max_by_key(|(_, peer, _)| peer.decodes())?;
        match bar {
            Bar::Vram if peer.decodes() => peer.vram.get(offset, len).map(Target::Memory),
            Bar::Vram => None,
            _ => Some(Target::Bar(BarAddress {
                peer: Some(index),
                bar,
                offset,
            })),
        }
    }

    /// The device's own BAR at `address`, and the offset into it.
    pub fn own_bar(&self, address: u64) -> Option<(Bar, u64)> {
        let mut bars = self.decode.bars.iter();
        let (bar, range) = bars.find(|(_, range)| range.contains(&address))?;
        Some((*bar, address - range.start))
    }
}
