// SPDX-License-Identifier: GPL-2.0

//! The kernel's checksums.

extern "C" {
    fn crc32_le(crc: u32, bytes: *const u8, count: usize) -> u32;
}

/// The CRC-32 of `bytes`, as zlib computes it.
pub(crate) fn crc32(bytes: &[u8]) -> u32 {
    // SAFETY: It only reads the slice.
    !unsafe { crc32_le(!0, bytes.as_ptr(), bytes.len()) }
}
