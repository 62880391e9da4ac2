// SPDX-License-Identifier: GPL-2.0

//! What a shader core needs from the rest of the device.

use crate::{Gws, Message, Watchpoint, WATCHPOINTS};
use std::ptr::NonNull;

/// The granule of address translation, in bytes.
pub const PAGE_SIZE: u64 = 4096;

/// The permission that an access needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load.
    Read,
    /// A store or an atomic operation.
    Write,
    /// An instruction fetch.
    Execute,
}

/// One page of host memory, which other threads and the guest's CPUs may use at the same time.
///
/// It lies in an extent whose other pages translate alike, so that one answer serves for them too.
#[derive(Clone, Copy, Debug)]
pub struct HostPage {
    start: NonNull<u8>,
    /// The extent's bytes before `start`, and from there on.
    pub(crate) before: u32,
    pub(crate) after: u32,
}

impl HostPage {
    /// Wraps the page that is `offset` bytes into an `extent`.
    ///
    /// # Safety
    ///
    /// `extent` must be aligned to 8 bytes, and it and `offset` must be whole pages, with `offset`
    /// inside. It must stay mapped, and writable if offered for [`Access::Write`], until the run of
    /// a [`crate::Core`] that is given this page returns. No Rust reference to it may be live
    /// meanwhile, other than to atomics.
    #[inline]
    pub unsafe fn new(extent: NonNull<[u8]>, offset: usize) -> Self {
        const REACH: usize = 1 << 30;
        Self {
            start: extent.cast::<u8>().add(offset),
            before: offset.min(REACH) as u32,
            after: (extent.len() - offset).min(REACH) as u32,
        }
    }

    /// The first byte of the page.
    #[inline]
    pub fn as_ptr(self) -> *mut u8 {
        self.start.as_ptr()
    }
}

/// What lies behind a page of GPU virtual addresses.
#[derive(Clone, Copy, Debug)]
pub enum Page {
    /// Memory, which the core accesses directly and with the host's atomic instructions.
    Memory(HostPage),
    /// Anything else, such as doorbells: see [`Bus::read_device`] and [`Bus::write_device`].
    Device,
    /// No access of this kind is allowed: the core returns [`crate::Stop::Fault`].
    Fault,
    /// The access may succeed later, which is known as XNACK. The wave stalls until the next run.
    Retry,
}

/// The address space that a workgroup runs in. All addresses are 48-bit GPU virtual addresses.
pub trait Bus {
    /// Translates the page that starts at `page`. The core keeps the answer until its run
    /// returns, and no longer.
    fn translate(&mut self, page: u64, access: Access) -> Page;

    /// Reads `data.len()` bytes, all within one [`Page::Device`] page.
    fn read_device(&mut self, address: u64, data: &mut [u8]);

    /// Writes `data`, all within one [`Page::Device`] page. A lane's 64-bit store comes whole.
    fn write_device(&mut self, address: u64, data: &[u8]);

    /// Takes an interrupt, which is to be raised once the run has returned.
    fn interrupt(&mut self, message: Message);

    /// The GPU's constant-rate clock, which `s_memrealtime` reads.
    fn clock(&mut self) -> u64;

    /// The shaders' own, which `s_memtime` reads.
    fn shader_clock(&mut self) -> u64 {
        self.clock()
    }

    /// Whether this byte of a page that it has given is in the GPU's own memory.
    fn is_vram(&self, _host: *const u8) -> bool {
        true
    }

    /// The global wave sync resources of the queue. Without them `ds_gws_*` are illegal.
    fn gws(&mut self) -> Option<&Gws> {
        None
    }
}

/// The state of the VMID and the queue that a workgroup runs under. It may change between runs,
/// as it does when a queue is preempted and mapped again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    /// The XCC that the waves are on.
    pub xcc: u8,
    /// The VMID.
    pub vmid: u8,
    /// SH_MEM_BASES: bits 63:48 of the scratch aperture (15:0) and of the LDS aperture (31:16).
    pub sh_mem_bases: u32,
    /// The byte address of the trap handler, or `None` while traps are disabled.
    pub tba: Option<u64>,
    /// The byte address of the trap handler's data.
    pub tma: u64,
    /// What `s_sendmsg` GET_DOORBELL answers: the queue's 8-byte slot in its doorbell pages.
    pub doorbell_id: u32,
    /// Stands for the contents of the instruction cache: code that a core decoded under another
    /// value is fetched again before it runs. That is cheap, since code that turns out unchanged
    /// is not decoded again.
    pub code_epoch: u64,
    /// Those that are set for the VMID.
    pub watchpoints: [Option<Watchpoint>; WATCHPOINTS],
}
