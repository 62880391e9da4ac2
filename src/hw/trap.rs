// SPDX-License-Identifier: GPL-2.0

//! The driver's code, which every process has on a page of its own: the first-level trap handler,
//! and a kernel that does nothing.
//!
//! A runtime's handler expects the wave's status in `ttmp12` and its own data pointer in
//! `ttmp14:15`, where the hardware leaves neither, and bit 23 of `ttmp11` or `ttmp13` to say whether a debugger
//! is attached. Ours supplies all three and jumps to it.

use super::chip::DebugFeatures;

/// Where the page lies, below the addresses that user space may map.
pub(crate) const PAGE_ADDRESS: u64 = 0x8000;

/// Where in the page the link to the runtime's handler lies: its address, then its data pointer.
pub(crate) const LINK_OFFSET: u64 = 0x800;

/// Where the word lies that is [`DEBUG_FLAG`] while a debugger is attached, and otherwise zero.
pub(crate) const FLAG_OFFSET: u64 = LINK_OFFSET + 16;
pub(crate) const DEBUG_FLAG: u32 = 1 << 23;

/// The dword at which the empty kernel's descriptor lies. Its code follows, aligned to 256 bytes.
const DESCRIPTOR: usize = 48;

/// The kernel object of a dispatch that does nothing.
pub(crate) const EMPTY_KERNEL: u64 = PAGE_ADDRESS + 4 * DESCRIPTOR as u64;

/// What the page starts with.
pub(crate) fn image(features: &DebugFeatures) -> [u32; DESCRIPTOR + 17] {
    let mut image = [0; DESCRIPTOR + 17];
    image[..HANDLER.len()].copy_from_slice(&HANDLER);
    // These two name ttmp11 as their result, and the second as a source too.
    let further = features.flag_ttmp - 11;
    image[7] += further << 16;
    image[8] += further << 16 | further;
    // A descriptor of zeros asks for the least of everything. This is the distance to the code.
    image[DESCRIPTOR + 4] = 64;
    image[DESCRIPTOR + 16] = S_ENDPGM;
    image
}

const S_ENDPGM: u32 = 0xbf81_0000;

/// A host test assembles the comments beside the code, and compares the two.
#[rustfmt::skip]
const HANDLER: [u32; 34] = [
    0xb8f8_f802,              // s_getreg_b32 ttmp12, hwreg(HW_REG_STATUS)
    0xb8fa_f812,              // s_getreg_b32 ttmp14, hwreg(HW_REG_TMA_LO)
    0xb8fb_f813,              // s_getreg_b32 ttmp15, hwreg(HW_REG_TMA_HI)
    0x8efa_887a,              // s_lshl_b64 ttmp[14:15], ttmp[14:15], 8
    0xc003_1bbd, 0x0000_0010, // s_load_dword ttmp2, ttmp[14:15], 16 glc
    0xbf8c_c07f,              // s_waitcnt lgkmcnt(0)
    0xbef7_1897,              // s_bitset0_b32 ttmp11, 23
    0x8777_6e77,              // s_or_b32 ttmp11, ttmp11, ttmp2
    // Without a debugger, a page fault is tried again until the driver has stopped the process.
    // So it is reported again if its interrupt was lost.
    0xb8ef_0703,              // s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS, 28, 1)
    0xbf08_6e6f,              // s_cmp_gt_u32 ttmp3, ttmp2
    0xbf85_0012,              // s_cbranch_scc1 18
    0xc007_1bbd, 0x0000_0000, // s_load_dwordx2 ttmp[2:3], ttmp[14:15], 0 glc
    0xbf8c_c07f,              // s_waitcnt lgkmcnt(0)
    0xc007_1ebd, 0x0000_0008, // s_load_dwordx2 ttmp[14:15], ttmp[14:15], 8 glc
    0xbf8c_c07f,              // s_waitcnt lgkmcnt(0)
    0xbf12_806e,              // s_cmp_eq_u64 ttmp[2:3], 0
    0xbf85_0001,              // s_cbranch_scc1 1
    0xbe80_1d6e,              // s_setpc_b64 ttmp[2:3]
    // With no runtime handler, a trap of the host is ignored.
    0xbf0d_986d,              // s_bitcmp1_b32 ttmp1, 24
    0xbf85_0007,              // s_cbranch_scc1 7
    // An exception has no trap ID, and halts the wave.
    0x866e_ff6d, 0x00ff_0000, // s_and_b32 ttmp2, ttmp1, 0xff0000
    0xbf85_0002,              // s_cbranch_scc1 2
    0xbef8_1a8d,              // s_bitset1_b32 ttmp12, 13
    0xbf82_0002,              // s_branch 2
    // An `s_trap` is stepped over.
    0x806c_846c,              // s_add_u32 ttmp0, ttmp0, 4
    0x826d_806d,              // s_addc_u32 ttmp1, ttmp1, 0
    // The way back.
    0x866d_ff6d, 0x0000_ffff, // s_and_b32 ttmp1, ttmp1, 0xffff
    0xb978_f802,              // s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
    0xbe80_1f6c,              // s_rfe_b64 ttmp[0:1]
];
