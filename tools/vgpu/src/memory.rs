// SPDX-License-Identifier: GPL-2.0

//! From GPU addresses to host memory. Worker threads use this without the device's lock.
//!
//! Lock order: the device, a gate, a hub, the bus. Nothing is locked under a dispatch.

mod bus;
mod host;
pub mod hub;
mod translator;
mod walk;

pub use host::HostSlice;
pub use hub::Refusal;
pub use walk::LARGE_SHIFT;

use crate::chip::VMIDS;
use crate::pci::{Bar, Decode};
use bus::Bus;
use hub::Hub;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use std::fs::File;
use std::io;
use translator::{Resolver, Translator};
use vgpu_shader::Access;

/// The command processor and the shaders use GFXHUB, and SDMA uses MMHUB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HubId {
    Gfx,
    Mm,
}

/// A GPU address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub hub: HubId,
    pub vmid: u8,
}

impl Space {
    /// The command processor's view of the driver's memory.
    pub const KERNEL: Self = Self::new(HubId::Gfx, 0);

    /// Takes the VMID from the low four bits of `vmid`.
    pub const fn new(hub: HubId, vmid: u32) -> Self {
        let vmid = (vmid % VMIDS as u32) as u8;
        Self { hub, vmid }
    }
}

/// An address after translation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Physical {
    Vram(u64),
    Bus(u64),
}

/// Where an address leads, and how many bytes from it on translate alike.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: Physical,
    pub len: u64,
}

/// What an access reaches.
#[derive(Clone, Copy)]
pub enum Target {
    Memory(HostSlice),
    /// One of the device's own BARs, at an offset.
    Bar(Bar, u64),
}

/// Why an access reaches nothing.
#[derive(Clone, Copy, Debug)]
pub enum Miss {
    Refused(Refusal),
    Nothing(Physical),
}

pub struct Memory {
    vram_file: File,
    vram: HostSlice,
    hubs: [Mutex<Hub>; 2],
    bus: RwLock<Bus>,
    /// A worker holds its VMID's gate for as long as it keeps translations.
    gates: [RwLock<()>; VMIDS],
}

impl Memory {
    pub fn new(vram_size: u64) -> io::Result<Self> {
        let vram_file = host::memory_file(c"vgpu-vram", vram_size)?;
        Ok(Self {
            vram: HostSlice::map(&vram_file)?,
            vram_file,
            hubs: [(); 2].map(|()| Mutex::new(Hub::new(vram_size))),
            bus: RwLock::default(),
            gates: Default::default(),
        })
    }

    pub fn vram_file(&self) -> &File {
        &self.vram_file
    }

    pub fn vram(&self) -> HostSlice {
        self.vram
    }

    pub fn vram_size(&self) -> u64 {
        self.vram().len() as u64
    }

    pub fn hub(&self, hub: HubId) -> MutexGuard<'_, Hub> {
        self.hubs[hub as usize].lock()
    }

    /// Lets a worker keep translations of `vmid` until the guard is dropped.
    pub fn enter(&self, vmid: u8) -> RwLockReadGuard<'_, ()> {
        self.gates[usize::from(vmid)].read()
    }

    /// Waits until no worker keeps a translation of the VMIDs in the mask.
    pub fn quiesce(&self, vmids: u16) {
        for (vmid, gate) in self.gates.iter().enumerate() {
            if vmids >> vmid & 1 != 0 {
                drop(gate.write());
            }
        }
    }

    /// Loses the contents of VRAM and the state of the hubs.
    pub fn reset(&self) {
        self.quiesce(u16::MAX);
        self.vram().discard();
        for hub in &self.hubs {
            *hub.lock() = Hub::new(self.vram_size());
        }
    }

    pub fn set_decode(&self, decode: Decode) {
        self.bus.write().decode = decode;
        self.quiesce(u16::MAX);
    }

    pub fn map(&self, at: u64, size: u64, file: &File, offset: u64, write: bool) -> io::Result<()> {
        self.bus.write().map(at, size, file, offset, write)
    }

    pub fn unmap(&self, address: u64, size: u64) {
        self.bus.write().unmap(address, size);
        self.quiesce(u16::MAX);
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver {
            vram: self.vram,
            bus: self.bus.read(),
        }
    }

    pub fn translator(&self, space: Space) -> Translator<'_> {
        Translator {
            vmid: space.vmid,
            hub: self.hub(space.hub),
            resolver: self.resolver(),
        }
    }

    /// [`Translator::locate`], for a single access.
    pub fn locate(&self, space: Space, at: u64, len: usize, how: Access) -> Result<Target, Miss> {
        self.translator(space).locate(at, len, how)
    }
}
