// SPDX-License-Identifier: GPL-2.0

//! A device, the memory of a pretend guest, and the set-up that any driver does.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use vgpu::chip::{Shape, CHIPS};
use vgpu::regs::*;
use vgpu::{control, Bar, Config, Device, Line};
use vm_memory::{Bytes, FileOffset, MmapRegion, VolatileMemory, VolatileSlice};
use vmm_sys_util::seek_hole::SeekHole;

/// Guest memory's bus address, which is also its address in VMID 0.
pub const RAM: u64 = 1 << 32;
pub const RAM_SIZE: u64 = 16 << 20;
/// Guest memory's address in the process's VMID.
pub const USER: u64 = 0x7f00_0000_0000;
pub const VMID: u32 = 3;
pub const PASID: u32 = 0x8001;
pub const RING_DWORDS: u64 = 256;
pub const IH_ENTRIES: u32 = 64;
pub const IH_DOORBELL: u32 = 0x2f0;
/// The first of the 20 that the first SDMA engine has.
pub const SDMA_DOORBELL: u32 = 0x200;
/// What lies below is the rig's own.
const FIRST_FREE: u64 = 0x10000;

pub const VALID_SYSTEM: u64 = 0x3;
pub const READ_WRITE_EXECUTE: u64 = 0x70;

/// An offset into guest memory.
#[derive(Clone, Copy)]
pub struct Place(pub u64);

impl Place {
    pub fn kernel(self) -> u64 {
        RAM + self.0
    }

    pub fn user(self) -> u64 {
        USER + self.0
    }

    pub fn at(self, offset: u64) -> Self {
        Self(self.0 + offset)
    }
}

/// In VM_INVALIDATE_ENGn_REQ: every kind of entry, in both levels of the TLB.
pub const ALL_ENTRIES: u32 = 0x7c_0000;

pub fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The deadline only catches a hang.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Stands in for an eventfd.
pub struct Wire(UnixStream);

impl Wire {
    /// The interrupts since the last call.
    pub fn take(&self) -> usize {
        (&self.0).read(&mut [0; 4096]).unwrap_or(0) / 8
    }
}

pub struct Rig {
    pub device: Device,
    ram: MmapRegion,
    free: Cell<u64>,
    pub root: Place,
    /// The directory of 2 MiB entries, and the last-level entries for all of guest memory.
    pub directory: Place,
    pub entries: Place,
    ih: Place,
    ih_wptr: Place,
}

pub fn scratch_file(size: u64) -> File {
    let name = format!("vgpu-test-{}-{}", std::process::id(), fastrand::u64(..));
    let path = std::env::temp_dir().join(name);
    let file = File::create_new(&path).unwrap();
    fs::remove_file(path).unwrap();
    file.set_len(size).unwrap();
    file
}

impl Rig {
    pub fn new() -> Self {
        Self::with_vram(64 << 20)
    }

    pub fn with_vram(vram_size: u64) -> Self {
        Self::with(vram_size, 4, 2)
    }

    pub fn with(vram_size: u64, compute_units: u32, threads: u16) -> Self {
        let config = Config {
            vram_size,
            shape: Shape::new(CHIPS[0], 1, compute_units).unwrap(),
            threads,
            faults: Vec::new(),
            check: false,
            seed: None,
        };
        let file = FileOffset::new(scratch_file(RAM_SIZE), 0);
        let rig = Self {
            device: Device::new(config).unwrap(),
            ram: MmapRegion::from_file(file, RAM_SIZE as usize).unwrap(),
            root: Place(0x1000),
            directory: Place(0x3000),
            ih: Place(0x4000),
            ih_wptr: Place(0x5000),
            entries: Place(0x8000),
            free: Cell::new(FIRST_FREE),
        };
        rig.device
            .map_dma(RAM, RAM_SIZE, rig.file(), 0, true)
            .unwrap();
        rig.build_page_tables();
        rig.start();
        rig
    }

    fn file(&self) -> &File {
        self.ram.file_offset().unwrap().file()
    }

    fn memory(&self, place: Place) -> VolatileSlice<'_> {
        (self.ram.as_volatile_slice().offset(place.0 as usize)).unwrap()
    }

    /// The fuzzers come here for each input, and clearing a page is quicker than faulting it in.
    fn clear_memory(&self) {
        const MOST_KEPT: u64 = 1 << 20;
        let (mut file, mut end) = (self.file().try_clone().unwrap(), 0);
        if file.metadata().unwrap().blocks() * 512 > MOST_KEPT {
            file.set_len(0).unwrap();
            file.set_len(RAM_SIZE).unwrap();
        }
        while let Some(start) = file.seek_data(end).unwrap() {
            end = file.seek_hole(start).unwrap().unwrap();
            for page in (start..end).step_by(4096) {
                self.memory(Place(page)).copy_from(&[0u8; 4096]);
            }
        }
    }

    fn build_page_tables(&self) {
        const FRAGMENT_9: u64 = 9 << 59;
        const TRANSLATE_FURTHER: u64 = 1 << 56;
        let middle = Place(0x2000);
        self.set_u64(
            self.root.at((USER >> 39) * 8),
            middle.kernel() | VALID_SYSTEM,
        );
        self.set_u64(middle, self.directory.kernel() | VALID_SYSTEM | FRAGMENT_9);
        for index in 0..RAM_SIZE >> 21 {
            let table = self.entries.at(index << 12).kernel();
            self.set_u64(
                self.directory.at(index * 8),
                table | VALID_SYSTEM | TRANSLATE_FURTHER,
            );
        }
        // The fuzzers come here for each input.
        static ENTRIES: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let pages = (RAM..RAM + RAM_SIZE).step_by(4096);
            let entries = pages.map(|page| page | VALID_SYSTEM | READ_WRITE_EXECUTE);
            entries.flat_map(u64::to_le_bytes).collect()
        });
        self.memory(self.entries).copy_from(&ENTRIES);
    }

    /// Brings the device up from reset.
    pub fn start(&self) {
        self.device.write_config(4, &[0x6]);
        self.write(RCC_DOORBELL_APER_EN, 1);
        self.write(BIF_SDMA0_DOORBELL_RANGE, 20 << 16 | SDMA_DOORBELL << 2);
        self.write(BIF_IH_DOORBELL_RANGE, 8 << 16 | IH_DOORBELL << 2);
        self.write(CP_MEC_CNTL, 0);
        self.write(SDMA0_F32_CNTL, 0);
        self.write(SDMA0_CNTL, 3);
        self.write(CP_PQ_STATUS, 2);
        self.write_run(CP_ME1_PIPE0_INT_CNTL, &[1 << 26 | 1 << 24; 8]);
        for hub in [0, MMHUB_DISTANCE] {
            self.write(hub + VM_L2_CNTL, 1);
            // From there on: AGP's bottom and base, the system aperture's ends, and the L1 TLB.
            self.write_run(hub + MC_VM_AGP_TOP, &[0xffff, 0, 0, 0, 0x3fff_ffff, 0x41]);
            let everything = [split((1 << 37) - 1); 18];
            self.write_run(
                hub + VM_INVALIDATE_ENG0_ADDR_RANGE_LO32,
                everything.as_flattened(),
            );
            let control = hub + VM_CONTEXT0_CNTL + 1;
            self.write_run(control, &[self.read(control) | 9 << 3 | 2 << 1 | 1; 15]);
            let ends = [split(0xf_ffff_ffff); 15];
            self.write_run(
                hub + VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32 + 2,
                ends.as_flattened(),
            );
            let root = self.root.kernel() | VALID_SYSTEM;
            self.write_pair(hub + VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 + 2 * VMID, root);
        }
        self.set_retry(false);
        self.write(IH_VMID_0_LUT + VMID, PASID);
        self.write(IH_VMID_0_LUT_MM + VMID, PASID);

        self.set_u64(self.ih_wptr, 0);
        self.write_pair(IH_RB_BASE, self.ih.kernel() >> 8);
        let [low, high] = split(self.ih_wptr.kernel());
        self.write(IH_RB_WPTR_ADDR_LO, low);
        self.write(IH_RB_WPTR_ADDR_HI, high);
        self.write(IH_DOORBELL_RPTR, 1 << 28 | IH_DOORBELL);
        // Rearm, interrupts, overflow, write-back, size, enable.
        self.write(IH_RB_CNTL, 0x23_0101 | (IH_ENTRIES * 8).ilog2() << 1);
    }

    /// Turns XNACK on or off for the process.
    pub fn set_retry(&self, on: bool) {
        self.write(GRBM_GFX_CNTL, VMID << 4);
        self.write(SH_MEM_CONFIG, u32::from(!on) << 12);
    }

    /// Resets the device, and starts over with empty memory.
    pub fn power_cycle(&self) {
        self.reset_function();
        self.clear_memory();
        self.free.set(FIRST_FREE);
        self.build_page_tables();
        self.start();
    }

    pub fn allocate(&self, size: u64) -> Place {
        let place = Place(self.free.get());
        self.free.set(place.0 + size.next_multiple_of(4096));
        assert!(self.free.get() <= RAM_SIZE);
        place
    }

    pub fn store(&self, place: Place, words: &[u32]) {
        self.memory(place).write_slice(&bytes(words), 0).unwrap();
    }

    /// Stores `words` in a ring of [`RING_DWORDS`], after the dwords `written` before.
    pub fn store_in_ring(&self, ring: Place, written: u64, words: &[u32]) {
        let start = written % RING_DWORDS;
        let (head, wrapped) = words.split_at(words.len().min((RING_DWORDS - start) as usize));
        self.store(ring.at(4 * start), head);
        self.store(ring, wrapped);
    }

    pub fn load(&self, place: Place, count: usize) -> Vec<u32> {
        let mut bytes = vec![0; count * 4];
        self.memory(place).read_slice(&mut bytes, 0).unwrap();
        bytes
            .chunks(4)
            .map(|word| u32::from_le_bytes(word.try_into().unwrap()))
            .collect()
    }

    pub fn get(&self, place: Place) -> u32 {
        self.load(place, 1)[0]
    }

    pub fn set_u64(&self, place: Place, value: u64) {
        self.store(place, &split(value));
    }

    /// Changes the process's entry for the page at `place`.
    pub fn set_entry(&self, place: Place, entry: u64) {
        self.set_u64(self.entries.at(place.0 / 4096 * 8), entry);
    }

    pub fn read(&self, register: u32) -> u32 {
        let mut bytes = [0; 4];
        self.device
            .read_bar(Bar::Registers, u64::from(register) * 4, &mut bytes);
        u32::from_le_bytes(bytes)
    }

    /// Writes the registers from `first` on in one access, after which the device looks for work once.
    pub fn write_run(&self, first: u32, values: &[u32]) {
        (self.device).write_bar(Bar::Registers, u64::from(first) * 4, &bytes(values));
    }

    pub fn write(&self, register: u32, value: u32) {
        self.write_run(register, &[value]);
    }

    pub fn write_pair(&self, register: u32, value: u64) {
        self.write_run(register, &split(value));
    }

    pub fn ring(&self, doorbell: u32, value: u64) {
        self.device.write_bar(
            Bar::Doorbells,
            u64::from(doorbell) * 4,
            &value.to_le_bytes(),
        );
    }

    pub fn reset_function(&self) {
        self.device.write_config(0x6c, &[0, 0x80]);
    }

    pub fn connect(&self, line: Line) -> Wire {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        self.device
            .connect(line, Some(OwnedFd::from(theirs).into()));
        Wire(ours)
    }

    #[track_caller]
    pub fn control(&self, request: &str) -> String {
        let reply = control::answer(&self.device, request);
        reply.strip_prefix("ok").expect(&reply).trim().into()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.control(&format!("counter {name}")).parse().unwrap()
    }

    pub fn ih_wptr(&self) -> u32 {
        self.get(self.ih_wptr)
    }

    /// Consumes the interrupt ring.
    pub fn drain(&self) -> Vec<Vec<u32>> {
        // The register is read first, to wait for whatever the device is in the middle of.
        let mut rptr = self.read(IH_RB_RPTR);
        let (wptr, mut entries) = (self.ih_wptr() & !1, Vec::new());
        while rptr != wptr {
            entries.push(self.load(self.ih.at(rptr.into()), 8));
            rptr = (rptr + 32) % (IH_ENTRIES * 32);
        }
        self.ring(IH_DOORBELL, rptr.into());
        entries
    }

    /// Consumes the ring's only entry, and gives its client and source, PASID and context.
    #[track_caller]
    pub fn only_entry(&self) -> ([u8; 2], u32, u32) {
        let entries = self.drain();
        assert_eq!(entries.len(), 1, "{entries:x?}");
        (
            (entries[0][0] as u16).to_le_bytes(),
            entries[0][3],
            entries[0][4],
        )
    }
}
