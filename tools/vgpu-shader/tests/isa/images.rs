// SPDX-License-Identifier: GPL-2.0

//! Image instructions, on a linear image of 8 by 4 texels, in rows of 16.

use crate::assembly::{execute, lanes, Lanes, Outcome};

const R32_UINT: u32 = 4 | (4 << 6);
const R32_FLOAT: u32 = 4 | (7 << 6);
const RGBA8_UNORM: u32 = 10;

/// Runs `body` with the image in s[16:23], and with coordinates in v2 and v3.
fn on_image(format: u32, body: &str, x: Lanes, y: Lanes) -> Outcome {
    let (xyzw, plane) = (0xfac, 9 << 28);
    let descriptor = format!(
        "s_lshr_b64 s[16:17], s[2:3], 8
         s_or_b32 s17, s17, {}
         s_mov_b32 s18, {}
         s_mov_b32 s19, {}
         s_mov_b32 s20, {}
         s_mov_b32 s21, 0
         s_mov_b64 s[22:23], 0",
        format << 20,
        7 | (3 << 14),
        xyzw | plane as u32,
        15 << 13,
    );
    execute(&format!("{descriptor}\n{body}"), &[[0; 64], x, y])
}

/// Each lane has a texel of an 8 by 8 square, so half are outside the image.
fn on_square(format: u32, body: &str) -> Outcome {
    on_image(format, body, lanes(|i| i % 8), lanes(|i| i / 8))
}

fn inside(value: impl Fn(u32) -> u32) -> Lanes {
    lanes(|i| if i < 32 { value(i / 8 * 16 + i % 8) } else { 0 })
}

#[test]
fn loads_outside_read_zero() {
    let out = on_square(R32_UINT, "image_load v4, v[2:3], s[16:23] dmask:1 unorm");
    assert_eq!(out.v[4], inside(|word| 1000 + word));
}

#[test]
fn the_mask_packs_the_chosen_channels() {
    let out = on_square(
        RGBA8_UNORM,
        "image_load v[4:5], v[2:3], s[16:23] dmask:10 unorm",
    );
    assert_eq!(out.v[4][0], (3.0f32 / 255.0).to_bits());
    assert_eq!(out.v[5][0], 0);
}

#[test]
fn stores_and_atomics_outside_are_dropped() {
    let out = on_square(
        R32_UINT,
        "image_store v0, v[2:3], s[16:23] dmask:1 unorm
         v_mov_b32 v4, 100
         image_atomic_add v4, v[2:3], s[16:23] dmask:1 unorm glc",
    );
    assert_eq!(out.v[4][..32], lanes(|i| i)[..32]);
    for (word, &value) in (0..).zip(&out.data) {
        let is_texel = word < 64 && word % 16 < 8;
        let expected = if is_texel {
            100 + word / 16 * 8 + word % 16
        } else {
            1000 + word
        };
        assert_eq!(value, expected, "word {word}");
    }
}

#[test]
fn the_size_can_be_asked_for() {
    let out = on_square(R32_UINT, "image_get_resinfo v[4:5], v1, s[16:23] dmask:3");
    assert_eq!((out.v[4][0], out.v[5][0]), (8, 4));
}

#[test]
fn a_linear_filter_blends_neighbours_and_clamps_at_the_edge() {
    let (clamp, unnormalized, bilinear) = (2 | (2 << 3), 1 << 15, (1 << 20) | (1 << 22));
    let body = format!(
        "v_and_b32 v6, 7, v0
         v_lshrrev_b32 v7, 3, v0
         v_cvt_f32_u32 v4, v0
         image_store v4, v[6:7], s[16:23] dmask:1 unorm
         s_mov_b64 s[24:25], {}
         s_mov_b64 s[26:27], {bilinear}
         image_sample v4, v[2:3], s[16:23], s[24:27] dmask:1",
        clamp | unnormalized
    );
    let x = |i: u32| i as f32 / 4.0;
    let out = on_image(
        R32_FLOAT,
        &body,
        lanes(|i| x(i).to_bits()),
        [2f32.to_bits(); 64],
    );
    assert_eq!(
        out.v[4],
        lanes(|i| (12.0 + (x(i) - 0.5).clamp(0.0, 7.0)).to_bits())
    );
}
