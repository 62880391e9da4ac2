// SPDX-License-Identifier: GPL-2.0

//! From GPU addresses to host memory. Worker threads use this without the device's lock.
//!
//! Lock order: the device, a VMID, a hub, the bus. Nothing is locked under a dispatch.

mod bus;
mod host;
pub mod hub;
mod invalidation;
pub mod peer;
mod translator;
mod walk;

pub use host::HostSlice;
pub use hub::ProtectionFault;
pub use invalidation::Invalidation;
pub use walk::LARGE_SHIFT;

use crate::chip::{discovery, Shape, MAX_XCCS, PAGE_SIZE, VMIDS};
use crate::fabric::pci::{Bar, BarDecode};
use bus::Bus;
use hub::VmHub;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use peer::{Beacon, Peer};
use std::fs::File;
use std::io;
use std::ops::Range;
use translator::{Resolver, Translator};
use vgpu_shader::Access;

/// The bytes from `address` to the end of its page.
pub fn rest_of_page(address: u64) -> u64 {
    PAGE_SIZE - address % PAGE_SIZE
}

/// Cuts `len` bytes at `address` into pages: the address of each, and its range in the bytes.
pub fn pages(address: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (at, start) = (address.wrapping_add(done as u64), done);
        done = len.min(done + rest_of_page(at) as usize);
        (start < len).then_some((at, start..done))
    })
}

/// The command processor and the shaders use their XCC's GFXHUB, and SDMA uses MMHUB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HubId {
    Gfx(u8),
    Mm,
}

impl HubId {
    fn index(self) -> usize {
        match self {
            Self::Gfx(xcc) => 1 + usize::from(xcc),
            Self::Mm => 0,
        }
    }
}

/// A GPU address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VmContext {
    pub hub: HubId,
    pub vmid: u8,
}

impl VmContext {
    /// The command processor's view of the driver's memory.
    pub const KERNEL: Self = Self::new(HubId::Gfx(0), 0);

    /// `vmid` comes from a field of four bits.
    pub const fn new(hub: HubId, vmid: u32) -> Self {
        assert!(vmid < VMIDS as u32);
        let vmid = vmid as u8;
        Self { hub, vmid }
    }

    /// The XCC that uses it. SDMA counts as part of the first.
    pub fn xcc(self) -> u8 {
        match self.hub {
            HubId::Gfx(xcc) => xcc,
            HubId::Mm => 0,
        }
    }

    /// Only packets fetched through the driver's VMID may touch registers and other queues.
    pub fn is_privileged(self) -> bool {
        self.vmid == 0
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
    pub is_uncached: bool,
}

/// What an access reaches.
#[derive(Clone, Copy)]
pub enum Target {
    Memory(HostSlice),
    Bar(BarAddress),
}

/// A place among doorbells or registers.
#[derive(Clone, Copy)]
pub struct BarAddress {
    /// Whose they are, if not the device's own.
    pub peer: Option<usize>,
    pub bar: Bar,
    pub offset: u64,
}

/// Why an access reaches nothing.
#[derive(Clone, Copy, Debug)]
pub enum AccessError {
    Protection(ProtectionFault),
    /// The access is to be repeated until the driver has dealt with the fault: XNACK.
    Retry(ProtectionFault),
    MasterAbort(Physical),
}

pub struct Memory {
    pub shape: Shape,
    vram_file: File,
    vram: HostSlice,
    beacon_file: File,
    pub beacon: Beacon,
    hubs: [Mutex<VmHub>; 1 + MAX_XCCS],
    bus: RwLock<Bus>,
    /// A worker holds its VMID's lock for as long as it keeps translations.
    vmid_locks: [RwLock<()>; VMIDS],
}

impl Memory {
    pub fn new(shape: Shape, vram_size: u64) -> io::Result<Self> {
        let vram_file = host::memory_file(c"vgpu-vram", vram_size)?;
        let (beacon, beacon_file) = Beacon::create()?;
        let memory = Self {
            shape,
            beacon,
            beacon_file,
            vram: HostSlice::map(&vram_file)?,
            vram_file,
            hubs: std::array::from_fn(|_| Mutex::new(VmHub::new(vram_size))),
            bus: RwLock::default(),
            vmid_locks: Default::default(),
        };
        memory.boot();
        Ok(memory)
    }

    /// Leaves in VRAM what the chip's firmware does when it starts.
    fn boot(&self) {
        let offset = self.vram_size() - discovery::OFFSET_FROM_TOP;
        self.write_vram(offset, &discovery::build(self.shape));
    }

    pub fn vram_file(&self) -> &File {
        &self.vram_file
    }

    pub fn beacon_file(&self) -> &File {
        &self.beacon_file
    }

    pub fn add_peer(&self, peer: Peer) {
        self.bus.write().peers.push(peer);
    }

    /// Sends a store on its way to a peer's BAR.
    pub fn post_to_peer(&self, peer: usize, bar: Bar, offset: u64, data: &[u8]) {
        self.bus.read().peers[peer].post(bar, offset, data);
    }

    pub fn is_bus_master(&self) -> bool {
        self.bus.read().decode.bus_master
    }

    pub fn vram(&self) -> HostSlice {
        self.vram
    }

    /// Leaves `data` alone if it lies beyond VRAM.
    pub fn read_vram(&self, offset: u64, data: &mut [u8]) {
        if let Some(vram) = self.vram.get(offset, data.len()) {
            vram.read(data);
        }
    }

    pub fn write_vram(&self, offset: u64, data: &[u8]) {
        if let Some(vram) = self.vram.get(offset, data.len()) {
            vram.write(data);
        }
    }

    pub fn vram_size(&self) -> u64 {
        self.vram().len() as u64
    }

    pub fn hub(&self, hub: HubId) -> MutexGuard<'_, VmHub> {
        self.hubs[hub.index()].lock()
    }

    /// Lets a worker keep translations of `vmid` until the guard is dropped.
    pub fn lock_vmid(&self, vmid: u8) -> RwLockReadGuard<'_, ()> {
        self.vmid_locks[usize::from(vmid)].read()
    }

    /// Waits until no worker keeps a translation of the VMIDs in the mask.
    pub fn quiesce(&self, vmids: u16) {
        for (vmid, lock) in self.vmid_locks.iter().enumerate() {
            if vmids >> vmid & 1 != 0 {
                drop(lock.write());
            }
        }
    }

    /// Loses the contents of VRAM and the state of the hubs.
    pub fn reset(&self) {
        self.quiesce(u16::MAX);
        self.vram().discard();
        self.boot();
        for hub in &self.hubs {
            *hub.lock() = VmHub::new(self.vram_size());
        }
    }

    pub fn set_decode(&self, decode: BarDecode) {
        self.beacon.show(&decode);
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

    pub fn translator(&self, vm: VmContext) -> Translator<'_> {
        Translator {
            vmid: vm.vmid,
            hub: self.hub(vm.hub),
            resolver: self.resolver(),
        }
    }

    /// [`Translator::locate`], for a single access.
    pub fn locate(
        &self,
        vm: VmContext,
        at: u64,
        len: usize,
        how: Access,
    ) -> Result<Target, AccessError> {
        self.translator(vm).locate(at, len, how)
    }
}
