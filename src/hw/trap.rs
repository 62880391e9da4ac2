// SPDX-License-Identifier: GPL-2.0

//! The driver's code, which every process has on a page of its own: the first-level trap handler,
//! and a kernel that does nothing.
//!
//! A runtime's handler expects the wave's status in `ttmp12` and its own data pointer in
//! `ttmp14:15`, where the hardware leaves neither, and bit 23 of `ttmp11` to say whether a debugger
//! is attached. Ours supplies all three and jumps to it.

/// Where the page lies, below the addresses that user space may map.
pub(crate) const PAGE_ADDRESS: u64 = 0x8000;

/// Where in the page the link to the runtime's handler lies: its address, then its data pointer.
pub(crate) const LINK_OFFSET: u64 = 0x800;

/// The dword at which the empty kernel's descriptor lies. Its code follows, aligned to 256 bytes.
const DESCRIPTOR: usize = 48;

/// The kernel object of a dispatch that does nothing.
pub(crate) const EMPTY_KERNEL: u64 = PAGE_ADDRESS + 4 * DESCRIPTOR as u64;

/// What the page starts with.
pub(crate) const IMAGE: [u32; DESCRIPTOR + 17] = {
    let mut image = [0; DESCRIPTOR + 17];
    let mut index = 0;
    while index < HANDLER.len() {
        (image[index], index) = (HANDLER[index], index + 1);
    }
    // A descriptor of zeros asks for the least of everything. This is the distance to the code.
    image[DESCRIPTOR + 4] = 64;
    image[DESCRIPTOR + 16] = S_ENDPGM;
    image
};

const S_ENDPGM: u32 = 0xbf81_0000;

/// A host test assembles the comments beside the code, and compares the two.
#[rustfmt::skip]
const HANDLER: [u32; 25] = [
    0xb8f8_f802,              // s_getreg_b32 ttmp12, hwreg(HW_REG_STATUS)
    0xb8fa_f812,              // s_getreg_b32 ttmp14, hwreg(HW_REG_TMA_LO)
    0xb8fb_f813,              // s_getreg_b32 ttmp15, hwreg(HW_REG_TMA_HI)
    0x8efa_887a,              // s_lshl_b64 ttmp[14:15], ttmp[14:15], 8
    0xc007_1bbd, 0x0000_0000, // s_load_dwordx2 ttmp[2:3], ttmp[14:15], 0 glc
    0xbf8c_c07f,              // s_waitcnt lgkmcnt(0)
    0xc007_1ebd, 0x0000_0008, // s_load_dwordx2 ttmp[14:15], ttmp[14:15], 8 glc
    0xbf8c_c07f,              // s_waitcnt lgkmcnt(0)
    0xbef7_1897,              // s_bitset0_b32 ttmp11, 23
    0xbf12_806e,              // s_cmp_eq_u64 ttmp[2:3], 0
    0xbf85_0001,              // s_cbranch_scc1 1
    0xbe80_1d6e,              // s_setpc_b64 ttmp[2:3]
    // With no runtime handler, an exception halts the wave. It has no trap ID.
    0x866e_ff6d, 0x00ff_0000, // s_and_b32 ttmp2, ttmp1, 0xff0000
    0xbf85_0002,              // s_cbranch_scc1 2
    0xbf8d_0001,              // s_sethalt 1
    S_ENDPGM,                 // s_endpgm
    // An `s_trap` is stepped over, with the condition code put back.
    0x806c_846c,              // s_add_u32 ttmp0, ttmp0, 4
    0x826d_806d,              // s_addc_u32 ttmp1, ttmp1, 0
    0x866d_ff6d, 0x0000_ffff, // s_and_b32 ttmp1, ttmp1, 0xffff
    0xbf0d_8078,              // s_bitcmp1_b32 ttmp12, 0
    0xbe80_1f6c,              // s_rfe_b64 ttmp[0:1]
];
