// SPDX-License-Identifier: GPL-2.0

//! GPU memory that is one host allocation, and a bus in front of it.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use vgpu_shader::{Access, Bus, Context, Gws, HostPage, Message, Page, PAGE_SIZE};

/// Where memory starts: just below a 4 GiB boundary, so that address arithmetic has to carry.
const BASE: u64 = 0x7f00_ffff_0000;
const LARGE_PAGE_SIZE: u64 = 2 << 20;
/// A page of device registers.
pub const DEVICE: u64 = 0x1000_0000;

/// The apertures that amdkfd gives a process.
pub const CONTEXT: Context = Context {
    vmid: 3,
    sh_mem_bases: 0x0001_0002,
    tba: None,
    tma: 0,
    xcc: 0,
    doorbell_id: 0,
    code_epoch: 0,
    watchpoints: [None; 4],
};

/// A type for which any bits are a value.
pub trait Plain: Copy + Default {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for f32 {}

pub struct Memory {
    words: Vec<AtomicU64>,
    used: AtomicU64,
    pub gws: Gws,
}

impl Memory {
    pub fn new(bytes: usize) -> Self {
        let words = (0..bytes / 8 + PAGE_SIZE as usize)
            .map(|_| AtomicU64::new(0))
            .collect();
        Self {
            words,
            used: AtomicU64::new(0),
            gws: Gws::default(),
        }
    }

    /// Zeroed pages.
    pub fn allocate(&self, bytes: usize) -> u64 {
        let bytes = (bytes as u64).next_multiple_of(PAGE_SIZE);
        BASE + self.used.fetch_add(bytes, Ordering::Relaxed)
    }

    pub fn upload<T: Plain>(&self, values: &[T]) -> u64 {
        let address = self.allocate(size_of_val(values));
        self.write(address, values);
        address
    }

    /// The host's pointer to `bytes` bytes at `address`.
    pub fn host(&self, address: u64, bytes: usize) -> *mut u8 {
        let start = self.words.as_ptr().cast::<u8>().cast_mut();
        let offset = start.align_offset(PAGE_SIZE as usize) + (address - BASE) as usize;
        assert!(
            offset + bytes <= size_of_val(self.words.as_slice()),
            "out of test memory"
        );
        start.wrapping_add(offset)
    }

    pub fn write<T: Plain>(&self, address: u64, values: &[T]) {
        let bytes = size_of_val(values);
        // SAFETY: `host` checks the range, and atomics may be written through a shared reference.
        unsafe {
            self.host(address, bytes)
                .copy_from(values.as_ptr().cast(), bytes)
        };
    }

    pub fn read<T: Plain>(&self, address: u64, count: usize) -> Vec<T> {
        let mut values = vec![T::default(); count];
        let bytes = size_of_val(values.as_slice());
        // SAFETY: `host` checks the range, and any bits are a `T`.
        unsafe {
            self.host(address, bytes)
                .copy_to(values.as_mut_ptr().cast(), bytes)
        };
        values
    }
}

/// One core's view of the memory.
pub struct Port<'a> {
    memory: &'a Memory,
    /// Addresses that fault although they are allocated.
    pub hole: Range<u64>,
    /// How each address that faulted was asked for.
    pub refused: Vec<Access>,
    pub device_writes: Vec<(u64, Vec<u8>)>,
    pub messages: Vec<Message>,
    ticks: u64,
}

impl<'a> Port<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self {
            memory,
            hole: 0..0,
            refused: Vec::new(),
            device_writes: Vec::new(),
            messages: Vec::new(),
            ticks: 0,
        }
    }
}

impl Bus for Port<'_> {
    fn translate(&mut self, page: u64, access: Access) -> Page {
        let allocated = BASE..BASE + self.memory.used.load(Ordering::Relaxed);
        if page == DEVICE {
            return Page::Device;
        } else if !allocated.contains(&page) || self.hole.contains(&page) {
            self.refused.push(access);
            return Page::Fault;
        }
        // As in VRAM, the extent is a large page.
        let first = page & !(LARGE_PAGE_SIZE - 1);
        let extent = match self.hole.is_empty() {
            true => first.max(allocated.start)..(first + LARGE_PAGE_SIZE).min(allocated.end),
            false => page..page + PAGE_SIZE,
        };
        let bytes = (extent.end - extent.start) as usize;
        let start = NonNull::new(self.memory.host(extent.start, bytes)).unwrap();
        let (host, offset) = (
            NonNull::slice_from_raw_parts(start, bytes),
            page - extent.start,
        );
        // SAFETY: these are whole pages, which are made of atomics and outlive the port.
        Page::Memory(unsafe { HostPage::new(host, offset as usize) })
    }

    /// Each byte of a register reads as the low byte of its address.
    fn read_device(&mut self, address: u64, data: &mut [u8]) {
        data.iter_mut()
            .zip(address..)
            .for_each(|(byte, address)| *byte = address as u8);
    }

    fn write_device(&mut self, address: u64, data: &[u8]) {
        self.device_writes.push((address, data.to_vec()));
    }

    fn interrupt(&mut self, message: Message) {
        self.messages.push(message);
    }

    fn clock(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    fn gws(&mut self) -> Option<&Gws> {
        Some(&self.memory.gws)
    }
}
