// SPDX-License-Identifier: GPL-2.0

//! Every way to address memory.

use crate::assembly::{assemble, execute, lanes, launch, program};
use crate::support::memory::{Memory, Port, DEVICE};
use crate::support::{settle, CONTEXT};
use std::thread;
use vgpu_shader::{Core, Stop};

/// A descriptor in s[8:11] for the test data.
fn descriptor(stride: u32, records: u32, flags: u32) -> String {
    format!(
        "s_mov_b32 s8, s2\ns_or_b32 s9, s3, {}\ns_mov_b32 s10, {records}\ns_mov_b32 s11, {flags}\n",
        stride << 16
    )
}

#[test]
fn global_loads_of_each_width_pattern_and_alignment() {
    let bytes: Vec<u8> = (1000u32..6000).flat_map(u32::to_le_bytes).collect();
    for (name, width) in [
        ("ubyte v4", 1),
        ("ushort v4", 2),
        ("dword v4", 4),
        ("dwordx2 v[4:5]", 8),
        ("dwordx3 v[4:6]", 12),
        ("dwordx4 v[4:7]", 16),
    ] {
        // Consecutive across a page boundary, all the same, backwards, and misaligned.
        let offsets = lanes(|l| {
            [
                4096 - 4 * width + l * width,
                64,
                8000 - l * width,
                4090 + l % 8,
            ][l as usize / 16]
        });
        let outcome = execute(
            &format!("s_bitset0_b32 exec_lo, 9\nglobal_load_{name}, v1, s[2:3]"),
            &[offsets],
        );
        for (lane, &offset) in offsets.iter().enumerate() {
            let mut expected = [0; 16];
            if lane != 9 {
                expected[..width as usize]
                    .copy_from_slice(&bytes[offset as usize..][..width as usize]);
            }
            let actual: Vec<u8> = outcome.v[4..8]
                .iter()
                .flat_map(|v| v[lane].to_le_bytes())
                .collect();
            assert_eq!(actual, expected, "{name} in lane {lane}");
        }
    }
}

#[test]
fn halves_and_signs() {
    let code = "v_mov_b32 v5, 0
        global_load_sbyte_d16_hi v1, v5, s[2:3]
        global_load_short_d16 v2, v5, s[2:3] offset:4
        global_load_sbyte v3, v5, s[2:3]
        global_store_short_d16_hi v5, v4, s[2:3] offset:10";
    let outcome = execute(code, &[[0x1234_5678; 64]; 4]);
    assert_eq!(
        [1, 2, 3].map(|v| outcome.v[v][7]),
        [0xffe8_0000, 0x0000_03e9, 0xffff_ffe8]
    );
    assert_eq!(outcome.data[2], 0x1234_03ea);
}

/// rocBLAS joins two such loads with an OR.
#[test]
fn every_load_of_a_half_clears_the_other() {
    const UNSIGNED_16: u32 = 4 | (4 << 12) | (2 << 15);
    let code = descriptor(0, 100, UNSIGNED_16)
        + "v_mov_b32 v10, 0
           v_mov_b32 v11, 0x3e8
           ds_write_b32 v10, v11
           v_pk_mov_b32 v[12:13], s[2:3], s[2:3] op_sel:[0,1]
           buffer_load_short_d16 v1, off, s[8:11], 0
           buffer_load_short_d16_hi v2, off, s[8:11], 0
           ds_read_u16_d16 v3, v10
           ds_read_u16_d16_hi v4, v10
           buffer_load_format_d16_x v5, off, s[8:11], 0
           buffer_load_format_d16_hi_x v6, off, s[8:11], 0
           flat_load_short_d16 v7, v[12:13]
           flat_load_short_d16_hi v8, v[12:13]";
    let outcome = execute(&code, &[[u32::MAX; 64]; 8]);
    assert_eq!(outcome.v[1..9], [[1000; 64], [1000 << 16; 64]].repeat(4));
}

#[test]
fn flat_reaches_all_three_spaces_at_once() {
    let code = "v_lshlrev_b32 v2, 2, v0
        v_mov_b32 v6, v2
        v_cmpx_gt_u32 vcc, 20, v0
        v_mov_b32 v3, s3
        v_add_co_u32 v2, vcc, s2, v2
        v_addc_co_u32 v3, vcc, 0, v3, vcc
        s_mov_b64 exec, -1
        flat_store_dword v[2:3], v0 offset:8
        ds_read_b32 v4, v6 offset:8
        scratch_load_dword v5, v6, off offset:8
        flat_load_dword v2, v[2:3] offset:8";
    let high = lanes(|l| if l < 40 { 0x1_0000 } else { 0x2_0000 });
    let outcome = execute(code, &[[0; 64], [0; 64], high]);
    assert_eq!(outcome.v[2], lanes(|l| l));
    assert_eq!(
        outcome.data[2..66],
        lanes(|l| if l < 20 { l } else { 1002 + l })
    );
    assert_eq!(
        outcome.v[4],
        lanes(|l| if (20..40).contains(&l) {
            l
        } else {
            vgpu_shader::POISON
        })
    );
    assert_eq!(outcome.v[5], lanes(|l| if l >= 40 { l } else { 0 }));
}

#[test]
fn scratch_and_swizzled_buffers_are_the_same_memory() {
    let code = "s_mov_b32 s8, s4
        s_or_b32 s9, s5, 0x80000000
        s_mov_b32 s10, 0
        s_mov_b32 s11, 0xea4fac
        s_mov_b32 s12, 16
        scratch_store_dwordx2 off, v[0:1], s12
        s_movk_i32 s12, 1024
        buffer_load_dword v2, off, s[8:11], s12 offset:4
        s_mov_b32 s12, 17
        scratch_load_dword v3, off, s12";
    let outcome = execute(code, &[lanes(|l| 0x500 + l)]);
    assert_eq!(outcome.v[2], lanes(|l| 0x500 + l));
    assert_eq!(outcome.v[3], lanes(|l| l << 24));
}

/// LLVM 22 copies the end of a 47-byte string so.
#[test]
fn misaligned_words_of_a_swizzled_buffer_stay_in_their_lane() {
    let code = "s_mov_b32 s8, s4
        s_or_b32 s9, s5, 0x80000000
        s_mov_b32 s10, 0
        s_mov_b32 s11, 0xea4fac
        buffer_store_dword v1, off, s[8:11], 0 offset:31
        buffer_store_short v1, off, s[8:11], 0 offset:35
        buffer_load_dwordx3 v[2:4], off, s[8:11], 0 offset:28
        buffer_load_dwordx2 v[6:7], off, s[8:11], 0 offset:30";
    let outcome = execute(code, &[lanes(|l| 0x4433_2200 + l)]);
    assert_eq!(
        outcome.v[2..5],
        [
            lanes(|l| l << 24),
            lanes(|l| 0x44_3322 | (l << 24)),
            [0x22; 64]
        ]
    );
    assert_eq!(
        outcome.v[6..8],
        [
            lanes(|l| 0x3322_0000 | (l << 8)),
            lanes(|l| 0x22_0044 | (l << 8))
        ]
    );
}

#[test]
fn buffers_check_their_range() {
    let raw = descriptor(0, 100, 0x20000)
        + "v_lshlrev_b32 v1, 3, v0
           buffer_load_dwordx2 v[2:3], v1, s[8:11], 0 offen
           buffer_store_dword v0, v1, s[8:11], 0 offen offset:4";
    let outcome = execute(&raw, &[[7; 64]; 3]);
    assert_eq!(
        outcome.v[2],
        lanes(|l| if l <= 12 { 1000 + 2 * l } else { 0 })
    );
    assert_eq!(
        outcome.v[3],
        lanes(|l| if l < 12 { 1001 + 2 * l } else { 0 })
    );
    assert_eq!(outcome.data[22..26], [1022, 11, 1024, 1025]);

    let structured =
        descriptor(12, 5, 0x20000) + "buffer_load_dword v1, v0, s[8:11], 0 idxen offset:4";
    assert_eq!(
        execute(&structured, &[]).v[1],
        lanes(|l| if l < 5 { 1001 + 3 * l } else { 0 })
    );

    let scalar = descriptor(0, 12, 0x20000)
        + "s_buffer_load_dwordx2 s[12:13], s[8:11], 8\nv_mov_b32 v1, s12\nv_mov_b32 v2, s13";
    assert_eq!(execute(&scalar, &[]).v[1..3], [[1002; 64], [0; 64]]);
}

#[test]
fn buffers_convert_formats() {
    // Four normalised bytes, read as z, y, one and x. A store undoes that order.
    let code = descriptor(0, 100, 6 | (5 << 3) | (1 << 6) | (4 << 9) | (10 << 15))
        + "buffer_store_format_xyzw v[2:5], off, s[8:11], 0
           buffer_load_format_xyzw v[6:9], off, s[8:11], 0
           tbuffer_load_format_xy v[10:11], off, s[8:11], 0 format:[BUF_DATA_FORMAT_16_16,BUF_NUM_FORMAT_SINT]
           buffer_load_format_d16_xy v12, off, s[8:11], 0";
    let inputs = [0.0, 0.2, -1.0, 1.0, 7.0].map(|value: f32| [value.to_bits(); 64]);
    let outcome = execute(&code, &inputs);
    assert_eq!(outcome.data[0], 0xff33_00ff);
    assert_eq!(
        [6, 7, 8, 9].map(|v| f32::from_bits(outcome.v[v][0])),
        [0.2, 0.0, 1.0, 1.0]
    );
    assert_eq!(
        [10, 11, 12].map(|v| outcome.v[v][0]),
        [0xff, 0xffff_ff33, 0x3266]
    );
}

#[test]
fn lds_pairs_limits_and_direct_loads() {
    let code = descriptor(0, 256, 0x20000)
        + "v_lshlrev_b32 v2, 2, v0
           ds_write2st64_b32 v2, v0, v1 offset0:1 offset1:2
           v_mov_b32 v4, v2
           ds_read2_b32 v[4:5], v4 offset0:128 offset1:64
           ds_write_b32 v2, v1 offset:4000
           ds_read_b32 v6, v2 offset:4000
           s_mov_b32 m0, 1024
           buffer_load_dword v2, s[8:11], 0 offen lds
           ds_read_addtid_b32 v7
           ds_append v8 offset:4
           ds_consume v8 offset:4";
    let outcome = execute(&code, &[lanes(|l| 500 + l)]);
    assert_eq!(outcome.v[4..6], [lanes(|l| 500 + l), lanes(|l| l)]);
    assert_eq!(outcome.v[6], lanes(|l| if l < 24 { 500 + l } else { 0 }));
    assert_eq!(outcome.v[7..9], [lanes(|l| 1000 + l), [1065; 64]]);
}

#[test]
fn a_buffer_is_stored_straight_from_the_lds() {
    // The descriptor adds four bytes for each lane.
    let code = descriptor(4, 0, 1 << 23)
        + "v_lshlrev_b32 v2, 2, v0
           ds_write_b32 v2, v0 offset:1040
           s_mov_b32 m0, 1024
           buffer_store_lds_dword s[8:11], 8 offset:16 lds";
    let data = execute(&code, &[]).data;
    assert_eq!(data[6..70], lanes(|l| l));
    assert_eq!([data[5], data[70]], [1005, 1070]);
}

#[test]
fn atomics_take_lanes_in_order() {
    let code = "v_mov_b32 v9, 0
        ds_write2_b32 v9, v9, v9 offset1:1
        global_atomic_add v10, v9, v0, s[2:3] glc
        global_atomic_cmpswap v11, v9, v[2:3], s[2:3] offset:4 glc
        global_atomic_smin_x2 v9, v[4:5], s[2:3] offset:8
        global_atomic_inc v9, v6, s[2:3] offset:16
        global_store_dword v9, v9, s[2:3] offset:20
        global_atomic_pk_add_f16 v9, v7, s[2:3] offset:20
        ds_cmpst_rtn_b32 v12, v9, v0, v1
        ds_add_rtn_f32 v13, v9, v8 offset:4
        s_mov_b32 s8, 5
        s_atomic_sub s8, s[2:3], 24 glc
        v_mov_b32 v14, s8";
    let inputs = [
        lanes(|l| l + 1),
        lanes(|l| l),
        [1001; 64],
        lanes(|l| !l),
        [u32::MAX; 64],
        [9; 64],
        [0x3c00_4000; 64],
        [0.5f32.to_bits(); 64],
    ];
    let outcome = execute(code, &inputs);
    assert_eq!(
        outcome.data[..7],
        [1000 + 2016, 0, !63, u32::MAX, 3, 0x5400_5800, 1001]
    );
    assert_eq!(outcome.v[10], lanes(|l| 1000 + (0..l).sum::<u32>()));
    assert_eq!(outcome.v[11], lanes(|l| if l == 0 { 1001 } else { 0 }));
    assert_eq!(
        outcome.v[12..15],
        [
            lanes(|l| l),
            lanes(|l| (l as f32 / 2.0).to_bits()),
            [1006; 64]
        ]
    );
}

#[test]
fn atomics_lose_nothing_between_threads() {
    let memory = Memory::new(1 << 16);
    let counter = memory.allocate(8);
    let code = "v_mov_b32 v0, 0\nv_mov_b32 v1, 1\ns_movk_i32 s4, 2000
        again: global_atomic_add v0, v1, s[0:1]
        s_sub_u32 s4, s4, 1
        s_cmp_lg_u32 s4, 0
        s_cbranch_scc1 again
        s_endpgm";
    let program = program(memory.upload(&assemble(code)), &[counter]);
    let run = || {
        settle(
            &mut Core::new(),
            &mut launch(&program, 256),
            &CONTEXT,
            &mut Port::new(&memory),
        )
    };
    thread::scope(|scope| {
        let other = scope.spawn(run);
        assert_eq!([run(), other.join().unwrap()], [Stop::Done, Stop::Done]);
    });
    assert_eq!(memory.read::<u32>(counter, 1), [2 * 256 * 2000]);
}

#[test]
fn a_doorbell_gets_its_64_bits_in_one_write() {
    let memory = Memory::new(1 << 16);
    let code = "global_load_dwordx2 v[2:3], v0, s[0:1] offset:16
        global_store_dwordx2 v0, v[2:3], s[0:1] offset:8
        s_endpgm";
    let mut group = launch(&program(memory.upload(&assemble(code)), &[DEVICE]), 1);
    let mut port = Port::new(&memory);
    assert_eq!(
        settle(&mut Core::new(), &mut group, &CONTEXT, &mut port),
        Stop::Done
    );
    assert_eq!(port.device_writes, [(DEVICE + 8, (16..24).collect())]);
}
