// SPDX-License-Identifier: GPL-2.0

//! Compiled code must do exactly what the interpreter does, on whole programs.

use crate::assembly::{assemble, launch, program, Probe};
use crate::support::memory::{Memory, Port, CONTEXT};
use crate::support::saved::{Saved, EXEC, MODE};
use crate::support::target::{isa, on_each_isa};
use crate::twins::{Twins, END};
use fastrand::Rng;
use std::iter;
use vgpu_isa::{Class, Op};
use vgpu_shader::{Core, Program};

/// An encoding's fixed bits, and the place and width of its opcode.
type Format = (u32, u32, u32);
const VOP2: Format = (0, 25, 6);
const VOP1: Format = (0x7e00_0000, 9, 7);
const VOPC: Format = (0x7c00_0000, 17, 8);
const VOP3: Format = (0xd000_0000, 16, 10);
const VOP3P: Format = (0xd380_0000, 16, 6);
const SOP2: Format = (0x8000_0000, 23, 6);
const SOP1: Format = (0xbe80_0000, 8, 6);
const SOPC: Format = (0xbf00_0000, 16, 5);
const SOPK: Format = (0xb000_0000, 23, 4);
const FORMATS: [Format; 9] = [VOP2, VOP1, VOPC, VOP3, VOP3P, SOP2, SOP1, SOPC, SOPK];

const VCC: u32 = 106;
const EXEC_LO: u32 = 126;
const SDWA: u32 = 0xf9;
const DPP: u32 = 0xfa;
const LITERAL: u32 = 0xff;

/// Writes instructions over a few registers, so that they depend on each other.
struct Writer {
    random: Rng,
    probe: Probe,
    vgprs: u32,
}

impl Writer {
    fn vgpr(&mut self) -> u32 {
        self.random.u32(..self.vgprs) & !u32::from(self.random.bool())
    }

    fn sgpr(&mut self) -> u32 {
        match self.random.u8(..24) {
            0 => EXEC_LO,
            1..=6 => VCC,
            7 => self.random.u32(..12),
            _ => 2 * self.random.u32(..6),
        }
    }

    fn scalar(&mut self) -> u32 {
        match self.random.u8(..4) {
            0 => self.random.u32(128..=208),
            1 if self.random.bool() => self.random.u32(240..=253),
            _ => self.sgpr(),
        }
    }

    fn source(&mut self) -> u32 {
        match self.random.u8(..4) {
            0 => self.scalar(),
            _ => 256 + self.vgpr(),
        }
    }

    /// Some of the bits of `fields`, now and then.
    fn modifiers(&mut self, fields: u32) -> u32 {
        let bits = self.random.u32(..) & self.random.u32(..) & fields;
        bits * u32::from(self.random.u8(..4) == 0)
    }

    fn attempt(&mut self, format: Format, opcode: u32) -> Option<Vec<u32>> {
        let literal = word(&mut self.random);
        let (first, second) = match format {
            VOP1 | VOP2 | VOPC => {
                let (src, second) = match self.random.u8(..16) {
                    0 | 1 => (LITERAL, literal),
                    2 => (SDWA, self.random.u32(..) & 0x3f3f_1f00 | self.vgpr()),
                    3 => (DPP, self.random.u32(..) & 0xfff8_ff00 | self.vgpr()),
                    _ => (self.source(), literal),
                };
                let dst = if format == VOPC { 0 } else { self.vgpr() << 17 };
                let other = if format == VOP1 { 0 } else { self.vgpr() << 9 };
                (dst | other | src, second)
            }
            VOP3 | VOP3P => {
                let sources = self.source() | (self.source() << 9) | (self.source() << 18);
                let has_carry = matches!(opcode, 0x119..=0x11e | 0x1e0 | 0x1e1 | 0x1e8 | 0x1e9);
                let (first, second) = match format {
                    VOP3P => (0x4000 ^ self.modifiers(0xff00), 3 << 27),
                    _ if has_carry => (self.sgpr() << 8, 0),
                    _ => (self.modifiers(0xff00), 0),
                };
                let dst = match format == VOP3 && opcode < 0x100 {
                    true => self.sgpr(),
                    false => self.vgpr(),
                };
                (first | dst, sources | second ^ self.modifiers(0xf800_0000))
            }
            SOP2 => (
                (self.sgpr() << 16) | (self.scalar() << 8) | self.scalar(),
                0,
            ),
            SOPC => ((self.scalar() << 8) | self.scalar(), 0),
            SOP1 => (
                (self.sgpr() << 16) | [self.scalar(), LITERAL][self.random.usize(..2)],
                literal,
            ),
            _ => ((self.sgpr() << 16) | literal & 0xffff, 0),
        };
        let words = [format.0 | (opcode << format.1) | first, second];
        let length = vgpu_isa::length(words[0]);
        let inst = vgpu_isa::decode(isa(), words).ok()?;
        let stays = inst.class != Class::Branch && !inst.op.mnemonic().contains("gpr_idx");
        let probed = [words[0], if length == 2 { second } else { END }];
        (stays && !matches!(inst.op, Op::Memory(_)) && self.probe.executes(probed))
            .then(|| words[..length].to_vec())
    }

    fn instruction(&mut self, (format, opcode): (Format, u32)) -> Option<Vec<u32>> {
        (0..30).find_map(|_| self.attempt(format, opcode))
    }

    /// Branches to the start or over the next instruction, waits, barriers and uses of the LDS.
    fn interruption(&mut self, before: usize, next: usize) -> Vec<u32> {
        let branch = 0xbf80_0000 | (self.random.u32(4..=9) << 16);
        match self.random.u8(..6) {
            0 | 1 => vec![branch | !(before as u32) & 0xffff],
            2 => vec![branch | next as u32],
            3 => vec![0xbf8c_0f70],
            4 => vec![0xbf8a_0000],
            _ => vec![0xd86c_0000, (self.vgpr() << 24) | self.vgpr()],
        }
    }
}

/// Bits that hit the edge cases of every type, or ordinary numbers.
fn word(random: &mut Rng) -> u32 {
    const EXPONENTS: [u32; 6] = [
        0,
        0x0010_0000,
        0x3f80_0000,
        0x4f00_0000,
        0x7f80_0000,
        0x7ff0_0000,
    ];
    let sign = u32::from(random.bool()) << 31;
    match random.u8(..6) {
        0 => sign | EXPONENTS[random.usize(..6)] | (random.u32(..) >> random.u32(9..32) >> 1),
        1 => (random.f32() * 200.0 - 100.0).to_bits(),
        2 => random.i32(-1100..1100) as u32,
        3 => sign | EXPONENTS[random.usize(..6)],
        _ => crate::hostile::value(random, 0),
    }
}

struct Trial {
    writer: Writer,
    tiers: Twins,
    saved: Saved,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let tiers = Twins::tiers();
        let launched = Program {
            rsrc1: if isa().has_agprs() { 5 } else { 11 },
            rsrc3: 11,
            ..program(tiers.entry, &[])
        };
        Self {
            writer: Writer {
                random: Rng::with_seed(seed),
                probe: Probe::new(),
                vgprs: 8,
            },
            saved: Saved::of(&launch(&launched, 64)),
            tiers,
        }
    }

    /// Each opcode that makes an instruction.
    fn opcodes(&mut self) -> Vec<(Format, u32)> {
        let all = FORMATS.map(|format| (0..1 << format.2).map(move |opcode| (format, opcode)));
        let is_real = |&opcode: &_| self.writer.instruction(opcode).is_some();
        all.into_iter().flatten().filter(is_real).collect()
    }

    /// Runs a program on random state. A failure names as few of its instructions as show it.
    fn check(&mut self, mut program: Vec<Vec<u32>>) {
        let random = &mut self.writer.random;
        self.saved.fill(|| word(random));
        self.saved.hardware(0)[MODE] = [0x3f0, 0x3f0, random.u32(..0x400)][random.usize(..3)];
        let exec = [u64::MAX, random.u64(..)][random.usize(..2)];
        self.saved.set_pair(0, EXEC, exec);
        let budgets = [random.u32(1..600), 600];
        let mut agree =
            |program: &[Vec<u32>]| self.tiers.agree(&self.saved, &program.concat(), &budgets);
        if agree(&program) {
            return;
        }
        for index in (0..program.len()).rev() {
            let removed = program.remove(index);
            if agree(&program) {
                program.insert(index, removed);
            }
        }
        let name = |words: &Vec<u32>| {
            let inst = vgpu_isa::decode(isa(), [words[0], words[words.len() - 1]]).unwrap();
            format!("{} {words:08x?}", inst.op.mnemonic())
        };
        let names: Vec<_> = program.iter().map(name).collect();
        panic!("with EXEC {exec:x}, the cores differ on {names:#?}");
    }
}

#[test]
fn each_operation() {
    on_each_isa(each_operation_of_one);
}

fn each_operation_of_one() {
    let mut trial = Trial::new(1);
    for opcode in trial.opcodes() {
        for _ in 0..3 * crate::rounds() {
            let program = (0..3).filter_map(|_| trial.writer.instruction(opcode));
            let program = program.collect();
            trial.check(program);
        }
    }
    assert!(trial.tiers.compiled_runs() > 1000);
}

#[test]
fn random_programs() {
    let mut trial = Trial::new(2);
    // Long batches need instructions that are all compiled.
    let mut opcodes = trial.opcodes();
    let all = opcodes.clone();
    opcodes.retain(|&opcode| {
        let before = trial.tiers.compiled_runs();
        let twice = (0..2).filter_map(|_| trial.writer.instruction(opcode));
        let twice = twice.collect();
        trial.check(twice);
        trial.tiers.compiled_runs() > before
    });
    assert!(opcodes.len() > 300, "only {} are compiled", opcodes.len());

    for _ in 0..300 * crate::rounds() {
        let Writer { random, vgprs, .. } = &mut trial.writer;
        *vgprs = random.u32(2..46);
        // Comparisons are most of the opcodes, and would soon leave no lane active.
        let is_wanted = |it: &(Format, u32), random: &mut Rng| {
            !(it.0 == VOPC || it.0 == VOP3 && it.1 < 0x100) || random.u8(..8) == 0
        };
        let mut pool = Vec::new();
        while pool.len() < 2 || random.u8(..8) != 0 {
            let from = if random.u8(..16) == 0 { &all } else { &opcodes };
            let opcode = from[random.usize(..from.len())];
            pool.extend(iter::once(opcode).filter(|it| is_wanted(it, random)));
        }
        let (length, calm) = (random.usize(2..100), random.u8(3..60));
        let mut program: Vec<Vec<u32>> = Vec::new();
        for _ in 0..length {
            let opcode = pool[trial.writer.random.usize(..pool.len())];
            let next = trial.writer.instruction(opcode).unwrap_or_default();
            if trial.writer.random.u8(..calm) == 0 {
                let before = program.iter().map(Vec::len).sum();
                program.push(trial.writer.interruption(before, next.len()));
            }
            program.extend((!next.is_empty()).then_some(next));
        }
        trial.check(program);
    }
}

/// Division and scaling change their ways at certain exponents, which random bits seldom have.
#[test]
fn every_exponent() {
    let mut trial = Trial::new(3);
    trial.saved.hardware(0)[MODE] = 0x3f0;
    for (ty, bits, [a, b, c, d]) in [
        ("f32", 8, ["v1", "v3", "v6", "v8"]),
        ("f64", 11, ["v[0:1]", "v[2:3]", "v[6:7]", "v[8:9]"]),
    ] {
        let code = assemble(&format!(
            "v_div_scale_{ty} {c}, s[0:1], {a}, {b}, {a}\n v_div_scale_{ty} {d}, s[2:3], {b}, {b}, {a}
             v_ldexp_{ty} {b}, {b}, v4\n v_div_fixup_{ty} {a}, 2.0, {b}, {a}"
        ));
        let code: Vec<u32> = (code
            .chunks(4)
            .map(|word| u32::from_le_bytes(word.try_into().unwrap())))
        .collect();
        let (random, last) = (&mut trial.writer.random, (1 << bits) - 1);
        for other in (0..=last)
            .step_by(last as usize / 9)
            .chain([1, last - 2, last - 1, last])
        {
            for first in (0..=last).step_by(64) {
                let vgprs = trial.saved.vgprs(0);
                for (lane, exponent) in (first..first + 64).enumerate() {
                    let mut high = |exponent: u32| {
                        random.u32(..) & !(last << (31 - bits)) | (exponent << (31 - bits))
                    };
                    (vgprs[64 + lane], vgprs[192 + lane]) = (high(exponent), high(other));
                    vgprs[256 + lane] = exponent
                        .wrapping_sub(last / 2)
                        .wrapping_mul(random.u32(..3));
                }
                assert!(
                    trial.tiers.agree(&trial.saved, &code, &[100]),
                    "{ty}: {first}, {other}"
                );
            }
        }
    }
    assert!(trial.tiers.compiled_runs() > 400);
}

#[test]
fn a_long_loop_is_compiled_bit_by_bit() {
    const BLOCKS: usize = 32;
    const V_NOT_V1: u32 = 0x7e02_5701;

    let mut code = vec![V_NOT_V1; 128 * BLOCKS - 1];
    code.push(0xbf82_0000 | !(code.len() as u32) & 0xffff);
    let memory = Memory::new(1 << 16);
    let mut group = launch(&program(memory.upload(&code), &[]), 64);
    let mut core = Core::compiling_at(1);
    let mut compiled_share = || {
        let before = (core.compiled_runs(), core.instructions());
        core.run_series(
            &mut group,
            |_| false,
            &CONTEXT,
            &mut Port::new(&memory),
            20_000,
        );
        (core.compiled_runs() - before.0) as f64 * 128.0 / (core.instructions() - before.1) as f64
    };
    let shares: Vec<f64> = (0..BLOCKS).map(|_| compiled_share()).collect();
    assert!(shares[0] < 0.1 && shares[BLOCKS - 1] > 0.9, "{shares:?}");
}
