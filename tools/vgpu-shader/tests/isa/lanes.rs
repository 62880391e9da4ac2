// SPDX-License-Identifier: GPL-2.0

//! EXEC, and instructions that move values between lanes.

use crate::assembly::{execute, lanes};

const OLD: u32 = 999;

/// Checks that each lane ends up with `expected(lane)` in v1, which starts as `OLD`. v2 is 100
/// plus the lane number.
fn check(code: &str, expected: impl Fn(u32) -> u32) {
    let outcome = execute(code, &[[OLD; 64], lanes(|lane| 100 + lane)]);
    assert_eq!(outcome.v[1], lanes(expected), "{code}");
}

#[test]
fn inactive_lanes_keep_their_values_and_compare_false() {
    check("v_cmpx_gt_u32 vcc, 37, v0\nv_add_u32 v1, 1, v2", |l| {
        if l < 37 {
            101 + l
        } else {
            OLD
        }
    });
    let narrow = "s_mov_b64 exec, 0xf0\nv_cmp_eq_u32 vcc, v0, v0\ns_mov_b64 exec, -1\n";
    check(&format!("{narrow}v_cndmask_b32 v1, 0, v2, vcc"), |l| {
        if l / 4 == 1 {
            100 + l
        } else {
            0
        }
    });
}

#[test]
fn single_lanes() {
    check(
        "s_mov_b64 exec, 0x30\nv_readfirstlane_b32 s8, v2\nv_writelane_b32 v1, s8, 63",
        |l| if l == 63 { 104 } else { OLD },
    );
    check(
        "s_mov_b64 exec, 0\nv_readlane_b32 s8, v2, 40\ns_mov_b64 exec, -1\nv_mov_b32 v1, s8",
        |_| 140,
    );
}

#[test]
fn dpp_patterns() {
    let dpp = |control: &str| format!("v_mov_b32_dpp v1, v2 {control}");
    check(&dpp("quad_perm:[3,3,0,1]"), |l| {
        100 + l / 4 * 4 + [3, 3, 0, 1][l as usize % 4]
    });
    check(
        &dpp("row_shl:3"),
        |l| if l % 16 < 13 { 103 + l } else { OLD },
    );
    check(&dpp("row_shr:2 bound_ctrl:0"), |l| {
        if l % 16 >= 2 {
            98 + l
        } else {
            0
        }
    });
    check(&dpp("row_ror:1"), |l| {
        if l % 16 == 0 {
            115 + l
        } else {
            99 + l
        }
    });
    check(&dpp("wave_rol:1"), |l| 100 + (l + 1) % 64);
    check(&dpp("wave_shr:1"), |l| if l > 0 { 99 + l } else { OLD });
    check(&dpp("row_half_mirror bank_mask:0x2"), |l| {
        if l % 16 / 4 == 1 {
            100 + l / 8 * 8 + 7 - l % 8
        } else {
            OLD
        }
    });
    check(&dpp("row_newbcast:5"), |l| 105 + l / 16 * 16);
    check(&format!("s_mov_b64 exec, 0xd\n{}", dpp("row_shr:1")), |l| {
        if l == 3 {
            102
        } else {
            OLD
        }
    });
}

#[test]
fn dpp_prefix_sum() {
    let code = "v_mov_b32 v1, v0
        v_add_u32_dpp v1, v1, v1 row_shr:1 bound_ctrl:0
        v_add_u32_dpp v1, v1, v1 row_shr:2 bound_ctrl:0
        v_add_u32_dpp v1, v1, v1 row_shr:4 bank_mask:0xe
        v_add_u32_dpp v1, v1, v1 row_shr:8 bank_mask:0xc
        v_add_u32_dpp v1, v1, v1 row_bcast:15 row_mask:0xa
        v_add_u32_dpp v1, v1, v1 row_bcast:31 row_mask:0xc";
    check(code, |l| l * (l + 1) / 2);
}

#[test]
fn permutes_and_swizzles() {
    let triple = "v_mul_u32_u24 v3, 12, v0\n";
    check(
        &format!("{triple}ds_bpermute_b32 v1, v3, v2 offset:4"),
        |l| 100 + (3 * l + 1) % 64,
    );
    // Each eight lanes read only eight others.
    check(
        "v_xor_b32 v3, 27, v0\nv_lshlrev_b32 v3, 2, v3\nds_bpermute_b32 v1, v3, v2 offset:288",
        |l| 100 + ((l ^ 27) + 8) % 64,
    );
    // 43 is the inverse of 3, modulo 64.
    check(&format!("{triple}ds_permute_b32 v1, v3, v2"), |l| {
        100 + 43 * l % 64
    });
    check(
        &format!("{triple}s_mov_b64 exec, 3\nds_bpermute_b32 v1, v3, v2"),
        |l| *[100, 0].get(l as usize).unwrap_or(&OLD),
    );
    check("ds_swizzle_b32 v1, v2 offset:swizzle(SWAP,16)", |l| {
        100 + (l ^ 16)
    });
    check("ds_swizzle_b32 v1, v2 offset:swizzle(BROADCAST,8,3)", |l| {
        103 + l / 8 * 8
    });
    check(
        "ds_swizzle_b32 v1, v2 offset:swizzle(QUAD_PERM,1,0,3,2)",
        |l| 100 + (l ^ 1),
    );
    // The ACC bit moves the result alone.
    check(
        "ds_swizzle_b32 a1, v2 offset:swizzle(SWAP,16)\nv_accvgpr_read_b32 v1, a1",
        |l| 100 + (l ^ 16),
    );
}

/// Each side of a fork notes when it ran, so that the order shows.
#[test]
fn the_branch_stack_runs_the_smaller_side_first() {
    let forks = [
        "s_cbranch_i_fork vcc, taken",
        "s_getpc_b64 s[24:25]\ns_add_u32 s24, s24, 20\ns_addc_u32 s25, s25, 0\ns_cbranch_g_fork vcc, s[24:25]",
    ];
    for (fork, limit) in forks
        .iter()
        .flat_map(|fork| [0, 10, 32, 50, 64].map(|limit| (fork, limit)))
    {
        let code = format!(
            "s_mov_b64 s[22:23], s[0:1]
             s_mov_b32 s21, 0
             s_getreg_b32 s20, hwreg(HW_REG_MODE, 29, 3)
             v_cmp_gt_u32 vcc, {limit}, v0
             {fork}
             v_add_u32 v1, s21, v2
             s_branch joined
             taken: v_mov_b32 v1, s21
             joined: s_addk_i32 s21, 1000
             s_cbranch_join s20
             s_mov_b64 s[0:1], s[22:23]"
        );
        check(&code, |l| match (l < limit, limit) {
            (true, 50) => 1000,
            (true, _) => 0,
            (false, 10 | 32) => 1100 + l,
            (false, _) => 100 + l,
        });
    }
}
