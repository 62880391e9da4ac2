// SPDX-License-Identifier: GPL-2.0

//! Seeded random kernels, compiled for the host and for the GPU, must give the same bits.

use crate::support::memory::{Memory, Port};
use crate::support::saved::Saved;
use crate::support::target::{isa, on_each_isa};
use crate::support::{module, tools, Dispatch, CONTEXT};
use fastrand::Rng;
use std::fmt::Write;
use vgpu_shader::{Core, Stop, Workgroup};

/// Work-items: a full wave and a partial one.
const ITEMS: usize = 100;
/// The 64-bit inputs, and outputs, of each work-item.
const VALUES: usize = 96;
const VARIABLES: usize = 2;
const INTEGERS: [&str; 8] = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"];
const FLOATS: [&str; 3] = ["f16", "f32", "f64"];

/// Writes C without undefined or unspecified behaviour, given that signed arithmetic wraps.
struct Writer {
    random: Rng,
    /// Outputs written so far.
    outputs: usize,
}

fn width(format: &str) -> u32 {
    format[1..].parse().unwrap()
}

fn variables() -> impl Iterator<Item = (&'static str, String)> {
    INTEGERS
        .into_iter()
        .chain(FLOATS)
        .flat_map(|format| (0..VARIABLES).map(move |n| (format, format!("{format}_{n}"))))
}

/// The bits of a value, as an unsigned integer.
fn bits(format: &str, value: &str) -> String {
    match format.starts_with('f') {
        true => format!(
            "BITS({format}, u{}, SETTLE({format}, {value}))",
            width(format)
        ),
        false => value.to_owned(),
    }
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn any_format(&mut self) -> &'static str {
        if self.random.bool() {
            self.pick(&INTEGERS)
        } else {
            self.pick(&FLOATS)
        }
    }

    /// Fills in a template: `@` is an expression of `format`, `$u32` and the like one of that
    /// type, a backquote is a condition, `#` the type and a backslash its width.
    fn expand(&mut self, template: &str, format: &'static str, depth: u32) -> String {
        let (mut text, mut rest) = (String::new(), template);
        while let Some(at) = rest.find(['@', '`', '$', '#', '\\']) {
            text += &rest[..at];
            let marker = rest.as_bytes()[at];
            rest = &rest[at + 1..];
            text += &match marker {
                b'@' => self.expression(format, depth),
                b'`' => self.condition(depth),
                b'#' => format.to_owned(),
                b'\\' => width(format).to_string(),
                _ => {
                    let other = INTEGERS
                        .into_iter()
                        .chain(FLOATS)
                        .find(|name| rest.starts_with(name))
                        .unwrap();
                    rest = &rest[other.len()..];
                    self.expression(other, depth)
                }
            };
        }
        text + rest
    }

    fn condition(&mut self, depth: u32) -> String {
        let (format, relation) = (
            self.any_format(),
            self.pick(&["<", "<=", "==", "!=", ">", ">="]),
        );
        let negation = self.pick(&["", "!"]);
        self.expand(
            &format!("{negation}(@ {relation} @)"),
            format,
            depth.saturating_sub(1),
        )
    }

    fn leaf(&mut self, format: &'static str) -> String {
        match (self.random.u8(..8), format.starts_with('f')) {
            (0, true) => format!(
                "({format}){}",
                self.pick(&["0.5", "-1.0", "4.0", "3.25", "-0.1", "1000.0"])
            ),
            (0, false) => format!(
                "({format}){:#x}ul",
                self.random.u64(..) >> self.random.u8(..64)
            ),
            // The same in all lanes, which keeps the scalar unit busy.
            (1 | 2, false) => format!("({format})shared[{}]", self.random.u8(..16)),
            _ => format!("{format}_{}", self.random.usize(..VARIABLES)),
        }
    }

    fn expression(&mut self, format: &'static str, depth: u32) -> String {
        if depth == 0 {
            return self.leaf(format);
        }
        let template = match (self.random.u8(..4), format) {
            (0, "f16") => self.pick(F16),
            (0, "f32") => self.pick(F32),
            (0, "f64") => self.pick(F64),
            (_, "f16" | "f32" | "f64") => self.pick(FLOAT),
            (0, _) => self.pick(SPECIAL_INTEGER),
            _ => self.pick(INTEGER),
        };
        format!("(({format})({}))", self.expand(template, format, depth - 1))
    }

    fn statement(&mut self, nesting: u32) -> String {
        let (format, depth) = (self.any_format(), self.random.u32(1..=2));
        let block = |writer: &mut Self| {
            (0..3)
                .map(|_| writer.statement(nesting - 1))
                .collect::<String>()
        };
        match self.random.u8(..12) {
            0 if nesting > 0 => format!(
                "if ({}) {{\n{}}} else {{\n{}}}\n",
                self.condition(1),
                block(self),
                block(self)
            ),
            1 if nesting > 0 => format!(
                "for (u32 n = {} % 4; n; n--) {{\n{}}}\n",
                self.leaf("u32"),
                block(self)
            ),
            2 => self.expand("table[$u32 % 12] = $u32;\n", format, 1),
            3..=5 => {
                let variable = format!("{format}_{}", self.random.usize(..VARIABLES));
                format!("{variable} = {};\n", self.expression(format, depth))
            }
            // Results go out at once, since a long chain of operations loses most of its inputs.
            _ => {
                self.outputs += 1;
                format!(
                    "out[{}] ^= {};\n",
                    self.outputs % VALUES,
                    bits(format, &self.expression(format, depth))
                )
            }
        }
    }

    fn kernel(&mut self, name: &str) -> String {
        let mut text = format!("ITEM({name})\n{{\n");
        text += "u32 table[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};\n";
        for (index, (format, variable)) in variables().enumerate() {
            let raw = format!("BITS(u{}, {format}, in[{index}])", width(format));
            let value = if format.starts_with('f') {
                format!("SETTLE({format}, {raw})")
            } else {
                raw
            };
            writeln!(text, "{format} {variable} = {value};").unwrap();
        }
        text.extend((0..25).map(|_| self.statement(2)));
        for (index, (format, variable)) in variables().enumerate() {
            writeln!(text, "out[{index}] ^= {};", bits(format, &variable)).unwrap();
        }
        text + &format!("}}\nENTRY({name})\n")
    }
}

#[rustfmt::skip]
const INTEGER: &[&str] = &[
    "@ + @", "@ - @", "@ * @", "@ * @ + @", "@ & @", "@ | @", "@ ^ @", "~@", "@ & ~@ | @", "` ? @ : @",
    "(u64)@ << ($u32 & (\\ - 1))", "@ >> ($u32 & (\\ - 1))", "@ >> 3 & 31",
    "@ / (#)((@ & ~2) | 1)", "@ % (#)((@ & ~2) | 1)", "@ / 7",
    "__builtin_elementwise_min(@, @)", "__builtin_elementwise_max(@, @)",
    "__builtin_elementwise_add_sat(@, @)", "__builtin_elementwise_sub_sat(@, @)",
    "$i8", "$u8", "$i16", "$u16", "$i32", "$u32", "$i64", "`",
];
#[rustfmt::skip]
const SPECIAL_INTEGER: &[&str] = &[
    "__builtin_popcountl($u64)", "__builtin_clz($u32 | 1)", "__builtin_ctzl($u64 | 1ul << 60)",
    "__builtin_bswap32($u32)", "__builtin_bitreverse32($u32)", "__builtin_rotateleft32($u32, $u32)",
    "(u64)$u32 * $u32 >> 32", "(i64)$i32 * $i32 + $i64", "($u32 & 0xffffff) * ($u32 >> 8)",
    "(i32)WITHIN(f32, $f32, -2e9f, 2e9f)", "(u32)WITHIN(f64, $f64, 0, 4e9)",
    "(i64)WITHIN(f64, $f64, -9e18, 9e18)", "(i16)WITHIN(f16, $f16, -3e4f, 3e4f)",
    "BITS(u16x2, u32, BITS(u32, u16x2, $u32) * BITS(u32, u16x2, $u32).yx + BITS(u32, u16x2, $u32))",
    "table[$u32 % 12]", "called($u64, $u32)", "((GLOBAL const #*)in)[$u8 % 64]",
];
#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "@ + @", "@ - @", "@ * @", "-@", "` ? @ : @", "__builtin_elementwise_abs(@)",
    "__builtin_elementwise_floor(@)", "__builtin_elementwise_ceil(@)", "__builtin_elementwise_trunc(@)",
    "NONZERO(#, __builtin_elementwise_min(@, @))", "NONZERO(#, __builtin_elementwise_max(@, @))",
    "$i16", "$u8", "$f16", "$f32",
];
const F16: &[&str] = &[
    "((f16x2){@, @} * (f16x2){@, @}).y",
    "((f16x2){@, @} + (f16x2){@, @}).x",
];
#[rustfmt::skip]
const F32: &[&str] = &[
    "@ / @", "@ / @", "__builtin_fmaf(@, @, @)", "__builtin_rintf(@)", "__builtin_ldexpf(@, $i8)",
    "$i32", "$u32", "$i64", "$f64", "({ f32x2 v = (f32x2){@, @} * (f32x2){@, @}.yx; v.x - v.y; })",
];
#[rustfmt::skip]
const F64: &[&str] = &[
    "@ / @", "@ / @", "__builtin_fma(@, @, @)", "__builtin_sqrt(@)", "__builtin_rint(@)",
    "__builtin_ldexp(@, $i16 / 16)", "$i32", "$u32", "$u64",
];

/// Random bits, of which the floats are often of moderate size, or extreme.
fn input(random: &mut Rng) -> u64 {
    let moderate = random.f64() * 200.0 - 100.0;
    match random.u8(..8) {
        0 => random.u64(..) >> random.u8(..64),
        1 => (random.i64(..) >> random.u8(..64)) as u64,
        2 => random.u64(..) & 0x801f_ffff_80ff_87ff,
        3 => random.u64(..) | 0x7fc0_0000_7e00_7000,
        4 | 5 => moderate.to_bits() & !0xffff_ffff | u64::from((moderate as f32).to_bits()),
        _ => random.u64(..),
    }
}

/// Runs in short slices with a save and a restore between any two, as under preemption.
fn run_preempted(core: &mut Core, mut group: Workgroup, memory: &Memory) {
    loop {
        match core.run_series(
            &mut group,
            |_| false,
            &CONTEXT,
            &mut Port::new(memory),
            3000,
        ) {
            Stop::Done => return,
            stop => assert_eq!(stop, Stop::Budget),
        }
        group = Saved::of(&group).restore().unwrap();
    }
}

fn compare(seed: u64, body: &str, names: &[String], optimisation: &str) {
    let source = format!(
        "#define ITEMS {ITEMS}\n#define VALUES {VALUES}\n{}{body}",
        include_str!("compiled.h")
    );
    let library = tools::for_host(
        &["clang", "-O0", "-w", "-fwrapv", "-ffp-contract=off"],
        &source,
    );
    let options = [
        optimisation,
        "-w",
        "-fwrapv",
        "-ffp-contract=off",
        "-cl-fp32-correctly-rounded-divide-sqrt",
    ];
    let memory = Memory::new(16 << 20);
    let mut kernels = module::load(&memory, &tools::for_gpu(&source, &options));
    let mut cores = [
        Core::compiling_at(0),
        Core::compiling_at(1),
        Core::portable(),
    ];

    let mut random = Rng::with_seed(seed);
    for name in names {
        let inputs: Vec<u64> = (0..ITEMS * VALUES).map(|_| input(&mut random)).collect();
        let mut expected = vec![0u64; inputs.len()];
        // SAFETY: ENTRY gives the function this type, and it keeps to `ITEMS` times `VALUES` words.
        unsafe {
            let on_host = library
                .get::<unsafe extern "C" fn(*mut u64, *const u64)>(name.as_bytes())
                .unwrap();
            on_host(expected.as_mut_ptr(), inputs.as_ptr());
        }
        let kernel = kernels.remove(name).unwrap();
        for core in &mut cores {
            let arguments = [memory.allocate(8 * inputs.len()), memory.upload(&inputs)];
            run_preempted(
                core,
                Dispatch::new(&memory, &kernel, 1, ITEMS as u32, &arguments).workgroup(0),
                &memory,
            );
            let actual = memory.read::<u64>(arguments[0], inputs.len());
            if let Some(at) = (0..actual.len()).find(|&at| actual[at] != expected[at]) {
                let path = format!("{}/kernels-{seed}.c", env!("CARGO_TARGET_TMPDIR"));
                std::fs::write(&path, &source).unwrap();
                let (item, output) = (at / VALUES, at % VALUES);
                panic!(
                    "{name} of {path} at {optimisation}, item {item}: \
                     out[{output}] is {:#x}, not {:#x}; inputs {:x?}",
                    actual[at],
                    expected[at],
                    &inputs[item * VALUES..][..variables().count()]
                );
            }
        }
    }
}

fn random_kernels(first_seed: u64, count: usize, optimisation: &str) {
    for seed in (first_seed..).take(crate::rounds() as usize) {
        let mut writer = Writer {
            random: Rng::with_seed(seed),
            outputs: 0,
        };
        let names: Vec<_> = (0..count).map(|index| format!("kernel{index}")).collect();
        let body: String = names.iter().map(|name| writer.kernel(name)).collect();
        compare(seed, &body, &names, optimisation);
    }
}

#[test]
fn optimised_kernels() {
    on_each_isa(|| random_kernels(1 + 1000 * isa() as u64, 4, "-O2"));
}

#[test]
fn unoptimised_kernels() {
    on_each_isa(|| random_kernels(1_000_000 + 1000 * isa() as u64, 1, "-O0"));
}

/// Division has instructions of its own for extreme operands, which need many samples to reach.
#[test]
fn division_is_correctly_rounded() {
    let body = "ITEM(divide)
        {
            for (u32 i = 0; i < VALUES; i++)
                for (u32 j = 0; j < VALUES; j += 8) {
                    f32 single = BITS(u32, f32, in[i]) / BITS(u32, f32, in[j]);
                    f64 wide = BITS(u64, f64, in[i]) / BITS(u64, f64, in[j]);
                    out[i] += BITS(f32, u32, SETTLE(f32, single));
                    out[i] += BITS(f64, u64, SETTLE(f64, wide));
                }
        }
        ENTRY(divide)";
    compare(0, body, &["divide".to_owned()], "-O2");
}
