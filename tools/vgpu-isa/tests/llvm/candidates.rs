// SPDX-License-Identifier: GPL-2.0

//! Every opcode of every encoding. The tests of the shader core use this too.

/// An encoding's fixed bits, its opcode field's offset and size, and operands to try. Between
/// them the operands must suit every opcode.
type Encoding = (u32, u32, u32, &'static [[u32; 2]]);

const VECTOR_SOURCES: &[[u32; 2]] = &[
    [0, 0],
    [0x102, 0],
    [0xff, 0x1234],
    [0xf9, 0x0606_0602],
    [0xf9, 0x0006_0602],
    [0xf9, 0x0606_0002],
    [0xfa, 0xff01_5102],
];
const NO_OPERANDS: &[[u32; 2]] = &[[0, 0], [0x1_0000, 0]];

#[rustfmt::skip]
const ENCODINGS: [Encoding; 16] = [
    (0x8000_0000, 23, 96, &[[0, 0], [0xff, 0x1234], [0xff00, 0x1234]]),
    (0xb000_0000, 23, 29, &[[0, 0x1234]]),
    (0xbe80_0000, 8, 256, &[[0, 0], [0xff, 0x1234]]),
    (0xbf00_0000, 16, 128, &[[0, 0], [0xff, 0x1234]]),
    (0xbf80_0000, 16, 128, &[[0, 0], [1, 0]]),
    (0xc000_0000, 18, 256, &[[0, 0], [0x2_0000, 0], [0x3_0000, 8]]),
    (0x0000_0000, 25, 62, VECTOR_SOURCES),
    (0x7e00_0000, 9, 256, VECTOR_SOURCES),
    (0x7c00_0000, 17, 256, VECTOR_SOURCES),
    (0xd000_0000, 16, 896, &[[0, 0], [0, 0x102], [0, 0x2_0902], [0, 0x0422_0902]]),
    (0xd380_0000, 16, 128, &[
        [0x4000, 0x1800_0102], [0x4000, 0x1802_0902], [0, 0x0402_0902], [0x8000, 0x1a02_0902],
    ]),
    (0xd800_0000, 17, 256, NO_OPERANDS),
    (0xdc00_0000, 18, 128, &[
        [0, 0], [0x1_0000, 0], [0x4000, 0], [0x4000, 0x7f_0000], [0x8000, 0], [0x1_8000, 0xff_0000],
    ]),
    (0xe000_0000, 18, 128, &[[0, 0], [0x7000, 0], [0x1_0000, 0]]),
    (0xe800_0000, 15, 16, &[[0, 0]]),
    (0xf000_0000, 18, 128, &[[0x1300, 0]]),
];

/// Words that may be instructions. Each operation is among them.
pub fn candidates() -> Vec<[u32; 2]> {
    let mut all = Vec::new();
    for (fixed, shift, opcodes, operands) in ENCODINGS {
        for opcode in 0..opcodes {
            all.extend(
                operands
                    .iter()
                    .map(|[low, high]| [fixed | (opcode << shift) | low, *high]),
            );
        }
    }
    all
}
