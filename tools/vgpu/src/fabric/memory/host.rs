// SPDX-License-Identifier: GPL-2.0

//! Host memory that is shared with the guest.
//!
//! Mappings are never undone, so a [`HostSlice`] cannot dangle: a process serves one device, and
//! maps each of the guest's few memory files once.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{fence, AtomicU32, AtomicU64, Ordering};
use vgpu_shader::{HostPage, PAGE_SIZE};

/// Creates a file of `size` bytes in memory, which costs nothing until it is touched.
pub fn memory_file(name: &CStr, size: u64) -> io::Result<File> {
    // SAFETY: `name` is a C string.
    let fd = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: `fd` is open, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(size)?;
    Ok(file)
}

/// Bytes that stay mapped and writable for good, and that others may change at any time.
#[derive(Clone, Copy)]
pub struct HostSlice {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the bytes belong to no thread, and only atomics ever refer to them.
unsafe impl Send for HostSlice {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostSlice {}

impl HostSlice {
    /// Maps the whole of `file`.
    pub fn map(file: &File) -> io::Result<Self> {
        let len = file.metadata()?.len() as usize;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_NORESERVE;
        // SAFETY: a mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, file.as_raw_fd(), 0) };
        match NonNull::new(start.cast()) {
            Some(first) if start != libc::MAP_FAILED => Ok(Self { start: first, len }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn contains(self, byte: *const u8) -> bool {
        byte.addr().wrapping_sub(self.start.addr().get()) < self.len
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// The `len` bytes at `offset`, if all are inside.
    pub fn get(self, offset: u64, len: usize) -> Option<Self> {
        let offset = usize::try_from(offset).ok()?;
        (offset.checked_add(len)? <= self.len).then(|| Self {
            // SAFETY: `offset` is within the mapping.
            start: unsafe { self.start.add(offset) },
            len,
        })
    }

    /// The slice as an atomic, if it has the size and alignment of one.
    pub fn atomic_u32(self) -> Option<&'static AtomicU32> {
        let word = self.start.cast::<u32>();
        // SAFETY: the word is aligned and mapped for good.
        (self.len == 4 && word.is_aligned()).then(|| unsafe { AtomicU32::from_ptr(word.as_ptr()) })
    }

    /// The slice as an atomic, if it has the size and alignment of one.
    pub fn atomic_u64(self) -> Option<&'static AtomicU64> {
        let word = self.start.cast::<u64>();
        // SAFETY: the word is aligned and mapped for good.
        (self.len == 8 && word.is_aligned()).then(|| unsafe { AtomicU64::from_ptr(word.as_ptr()) })
    }

    /// The page at `offset` for a shader core, if the slice is of whole pages and has that one.
    pub fn page(self, offset: u64) -> Option<HostPage> {
        self.get(offset, PAGE_SIZE as usize)?;
        let is_whole = (self.len as u64 | offset) % PAGE_SIZE == 0;
        let extent = NonNull::slice_from_raw_parts(self.start, self.len);
        (is_whole && self.start.cast::<u64>().is_aligned())
            // SAFETY: the pages are aligned, mapped for good and writable, and one is at `offset`.
            .then(|| unsafe { HostPage::new(extent, offset as usize) })
    }

    /// Fills `data`, which has the slice's length. An aligned word is read in one piece.
    pub fn read(self, data: &mut [u8]) {
        assert_eq!(data.len(), self.len);
        if let Some(word) = self.atomic_u32() {
            data.copy_from_slice(&word.load(Ordering::SeqCst).to_le_bytes());
        } else if let Some(word) = self.atomic_u64() {
            data.copy_from_slice(&word.load(Ordering::SeqCst).to_le_bytes());
        } else {
            // SAFETY: both sides hold `len` bytes, and `data` is not shared memory.
            unsafe { ptr::copy_nonoverlapping(self.start.as_ptr(), data.as_mut_ptr(), self.len) };
            fence(Ordering::Acquire);
        }
    }

    /// Stores `data`, which has the slice's length. An aligned word is written in one piece.
    pub fn write(self, data: &[u8]) {
        assert_eq!(data.len(), self.len);
        if let (Some(word), Ok(bytes)) = (self.atomic_u32(), data.try_into()) {
            word.store(u32::from_le_bytes(bytes), Ordering::SeqCst);
        } else if let (Some(word), Ok(bytes)) = (self.atomic_u64(), data.try_into()) {
            word.store(u64::from_le_bytes(bytes), Ordering::SeqCst);
        } else {
            fence(Ordering::Release);
            // SAFETY: both sides hold `len` bytes, and `data` is not shared memory.
            unsafe { ptr::copy_nonoverlapping(data.as_ptr(), self.start.as_ptr(), self.len) };
        }
    }

    /// Copies `source`, which has the slice's length and may overlap it.
    pub fn copy_from(self, source: Self) {
        assert_eq!(source.len, self.len);
        // SAFETY: both sides hold `len` bytes.
        unsafe { ptr::copy(source.start.as_ptr(), self.start.as_ptr(), self.len) };
    }

    /// Copies each pair's first slice to its second, as part of a copy that is too large to be
    /// worth caching. The targets are written without being read first, as `memcpy` does.
    #[cfg(target_arch = "x86_64")]
    pub fn stream(pairs: &[(Self, Self)]) {
        use std::arch::x86_64::*;
        const LINE: usize = 64;

        for (index, &(source, target)) in pairs.iter().enumerate() {
            let (from, to, len) = (source.start.as_ptr(), target.start.as_ptr(), target.len);
            assert_eq!(source.len, len);
            if from.addr().abs_diff(to.addr()) < len {
                target.copy_from(source);
                continue;
            }
            // The host cannot guess which page comes next.
            let coming = pairs
                .get(index + 1)
                .map_or(from, |pair| pair.0.start.as_ptr());
            let head = to.align_offset(LINE).min(len);
            let tail = len - (len - head) % LINE;
            // SAFETY: all offsets are within both slices, from `head` on the target is aligned,
            // and a prefetch may name any address.
            unsafe {
                ptr::copy(from, to, head);
                for line in (head..tail).step_by(LINE) {
                    _mm_prefetch::<_MM_HINT_T0>(coming.wrapping_add(line).cast());
                    for at in (line..line + LINE).step_by(size_of::<__m128i>()) {
                        _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
                    }
                }
                ptr::copy(from.add(tail), to.add(tail), len - tail);
            }
        }
        // SAFETY: every x86-64 has it. It orders the stores before whatever announces them.
        unsafe { _mm_sfence() };
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn stream(pairs: &[(Self, Self)]) {
        pairs.iter().for_each(|(from, to)| to.copy_from(*from));
    }

    /// Zeroes the slice. If it consists of whole pages, they go back to the host.
    pub fn discard(self) {
        let start = self.start.as_ptr();
        // SAFETY: sysconf has no precondition.
        let host_page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let whole = (start as usize | self.len) % host_page == 0;
        // SAFETY: the range is exactly the slice, which stays mapped and then reads as zero.
        if !whole || unsafe { libc::madvise(start.cast(), self.len, libc::MADV_REMOVE) } != 0 {
            // SAFETY: the slice holds `len` bytes.
            unsafe { ptr::write_bytes(start, 0, self.len) };
        }
    }
}
