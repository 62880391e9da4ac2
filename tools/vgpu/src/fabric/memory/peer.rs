// SPDX-License-Identifier: GPL-2.0

//! Other GPUs, as if all were behind one PCIe switch.
//!
//! QEMU passes a device no other's BARs. So each model maps its peers' VRAM itself, and a page in
//! which they show where their BARs are.

use super::host::{memory_file, HostSlice};
use crate::chip::PAGE_SIZE;
use crate::fabric::pci::{Bar, BarDecode};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Takes a store to a peer's doorbells or registers, with its offset. It must not block.
pub type Outbox = Box<dyn Fn(Bar, u64, &[u8]) + Send + Sync>;

/// What a device shows its peers. It changes before the guest's access that changes it returns.
#[derive(Clone, Copy)]
pub struct Beacon {
    is_gone: &'static AtomicU64,
    decodes: &'static AtomicU64,
    /// Where each of [`Bar::ALL`] was last decoded.
    starts: [&'static AtomicU64; 3],
}

impl Beacon {
    pub fn create() -> io::Result<(Self, File)> {
        let file = memory_file(c"vgpu-beacon", PAGE_SIZE)?;
        Ok((Self::map(&file)?, file))
    }

    fn map(file: &File) -> io::Result<Self> {
        let page = HostSlice::map(file)?;
        let word = |index: u64| {
            let word = page.get(8 * index, 8).and_then(HostSlice::atomic_u64);
            word.ok_or(ErrorKind::InvalidData)
        };
        Ok(Self {
            is_gone: word(0)?,
            decodes: word(1)?,
            starts: [word(2)?, word(3)?, word(4)?],
        })
    }

    pub fn show(self, decode: &BarDecode) {
        for (bar, start) in Bar::ALL.into_iter().zip(self.starts) {
            if let Some((_, range)) = decode.bars.iter().find(|(placed, _)| *placed == bar) {
                start.store(range.start, SeqCst);
            }
        }
        self.decodes.store((!decode.bars.is_empty()).into(), SeqCst);
    }

    pub fn set_gone(self, is_gone: bool) {
        self.is_gone.store(is_gone.into(), SeqCst);
    }
}

pub struct Peer {
    pub(super) vram: HostSlice,
    pub beacon: Beacon,
    outbox: Outbox,
}

impl Peer {
    /// Takes the files of its VRAM and of its beacon.
    pub fn new([vram, beacon]: &[File; 2], outbox: Outbox) -> io::Result<Self> {
        Ok(Self {
            vram: HostSlice::map(vram)?,
            beacon: Beacon::map(beacon)?,
            outbox,
        })
    }

    /// It does not while it is being reset, or is asleep.
    pub(super) fn decodes(&self) -> bool {
        self.beacon.decodes.load(SeqCst) != 0
    }

    /// The BAR that is or was at `address`, and the offset into it, unless the peer is gone.
    pub(super) fn bar_at(&self, address: u64) -> Option<(Bar, u64)> {
        let mut bars = Bar::ALL.into_iter().zip(self.beacon.starts);
        let found = bars.find_map(|(bar, start)| {
            let start = Some(start.load(SeqCst)).filter(|&start| start != 0)?;
            let offset = address.checked_sub(start)?;
            (offset < bar.size(self.vram.len() as u64)).then_some((bar, offset))
        });
        found.filter(|_| self.beacon.is_gone.load(SeqCst) == 0)
    }

    /// As on any bus, a store that nothing decodes is lost.
    pub(super) fn post(&self, bar: Bar, offset: u64, data: &[u8]) {
        if self.decodes() {
            (self.outbox)(bar, offset, data);
        }
    }
}
