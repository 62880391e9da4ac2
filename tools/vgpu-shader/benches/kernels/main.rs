// SPDX-License-Identifier: GPL-2.0

//! Times kernels on the shader core against the same work as plain C on one host core.
//!
//! Arguments name the kernels to run, and `--peers` adds pocl and HIP. Each time is the best of
//! several rounds, and every result is checked against the host's. The times on one core are CPU
//! time. Those on two and through HIP are elapsed time, and mean something only on an idle host.

mod peers;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use peers::{Hip, Pocl};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, iter, thread};
use support::memory::{Memory, Port};
use support::{module, tools, Dispatch, CONTEXT};
use vgpu_shader::{Core, Stop, Workgroup};

const ROUNDS: usize = 7;
const GROUP_SIZE: u32 = 256;
/// The words in each of the input and output buffers.
const WORDS: usize = 1 << 22;

/// What an input buffer holds. Small whole numbers keep every sum exact, in any order.
#[derive(Clone, Copy)]
enum Input {
    Floats,
    Halves,
    Bits,
}
use Input::*;

/// The name, the inputs, the size argument, and the number of workgroups.
const KERNELS: [(&str, [Input; 2], u64, u32); 13] = [
    ("saxpy", [Floats; 2], 1 << 22, 1 << 14),
    ("sgemm", [Floats; 2], 384, 24 * 24),
    ("reduction", [Floats; 2], 1 << 22, 1 << 10),
    ("philox", [Floats; 2], 1 << 20, 1 << 12),
    ("mandelbrot", [Floats; 2], 512, 1 << 10),
    ("stencil", [Floats; 2], 2048, 1 << 14),
    ("gather", [Floats, Bits], 1 << 20, 1 << 12),
    ("histogram", [Bits; 2], 1 << 22, 1 << 10),
    ("scan", [Bits; 2], 1 << 22, 1 << 12),
    ("sort", [Bits; 2], 1 << 19, 1 << 10),
    ("nbody", [Floats; 2], 1536, 6),
    ("hgemm", [Halves; 2], 384, 24 * 24 / 4),
    ("qdot", [Bits; 2], 4096, 1 << 10),
];

type HostFunction = unsafe extern "C" fn(*mut u8, *mut u8, *mut u8, u64);

/// The time that `work` takes, and how much of it this thread spends on a CPU.
fn timed(work: impl FnOnce()) -> [Duration; 2] {
    let on_cpu = || {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the pointer is to a `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let (start, cpu_start) = (Instant::now(), on_cpu());
    work();
    [start.elapsed(), on_cpu() - cpu_start]
}

/// Runs all workgroups as the model does: in slices, and reserving more at a time if they are short.
fn run_on(cores: &mut [Core], dispatch: &Dispatch, groups: u32, memory: &Memory) {
    const MAX_RESERVED: u32 = 32;
    const SLICE: u32 = 20_000;

    let next = AtomicU32::new(0);
    let work = |core: &mut Core| {
        let (mut port, mut reserved) = (Port::new(memory), 0..0);
        let mut take = |wanted: u32| {
            if reserved.is_empty() {
                let first = next.fetch_add(wanted, Ordering::Relaxed);
                reserved = first..groups.min(first + wanted);
            }
            reserved.next()
        };
        while let Some(mut group) = take(1).map(|id| dispatch.workgroup(id)) {
            let slice = || {
                let mut ended = 0;
                let relaunch = |group: &mut Workgroup| {
                    ended += 1;
                    let placement = take(MAX_RESERVED.min(ended)).map(|id| dispatch.placement(id));
                    placement.is_some_and(|at| group.relaunch(&dispatch.program, &at).is_ok())
                };
                core.run_series(&mut group, relaunch, &CONTEXT, &mut port, SLICE)
            };
            let stop = iter::repeat_with(slice).find(|stop| *stop != Stop::Budget);
            assert_eq!(stop, Some(Stop::Done));
        }
    };
    let (own, others) = cores.split_first_mut().unwrap();
    thread::scope(|scope| {
        others
            .iter_mut()
            .for_each(|core| drop(scope.spawn(|| work(core))));
        work(own);
    });
}

fn main() {
    let wanted: Vec<_> = env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    if let Some(name) = wanted
        .iter()
        .find(|name| KERNELS.iter().all(|kernel| kernel.0 != *name))
    {
        eprintln!(
            "no kernel {name}; there are {:?}",
            KERNELS.map(|kernel| kernel.0)
        );
        std::process::exit(2);
    }
    let with_common = |source| [include_str!("common.h"), source].concat();
    let gcc = [
        "gcc",
        "-O3",
        "-march=native",
        "-ffp-contract=off",
        "-fno-math-errno",
    ];
    let library = tools::for_host(&gcc, &with_common(include_str!("host.c")));
    let memory = Memory::new(9 * 4 * WORDS);
    let options = ["-O3", "-cl-fp32-correctly-rounded-divide-sqrt"];
    let source = with_common(include_str!("gpu.cl"));
    let code_object = tools::for_gpu(&source, &options);
    let kernels = module::load(&memory, &code_object);
    let has_peers = env::args().any(|argument| argument == "--peers");
    let peers = has_peers.then(|| (Pocl::new(&source), Hip::new(&code_object)));

    let mut random = fastrand::Rng::with_seed(1);
    let buffers = [Floats, Halves, Bits].map(|input| {
        const HALVES: [u32; 4] = [0, 0x3c00, 0x4000, 0x4200];
        let mut word = || match input {
            Floats => f32::from(random.u8(..16)).to_bits(),
            Halves => HALVES[random.usize(..4)] | (HALVES[random.usize(..4)] << 16),
            Bits => random.u32(..),
        };
        [(); 2].map(|()| memory.upload(&Vec::from_iter((0..WORDS).map(|_| word()))))
    });
    let zeros = vec![0u32; WORDS];
    let clear = |buffer| memory.write(buffer, &zeros);
    let [expected, actual] = [(); 2].map(|()| memory.allocate(4 * WORDS));
    let mut cores = [Core::new(), Core::new()];

    println!(
        "kernel        C ms  1 core ms  M instr/s   times C  2 cores gain  times pocl  HIP times C"
    );
    let mut rows = Vec::new();
    for (name, inputs, size, groups) in KERNELS {
        if !wanted.is_empty() && !wanted.iter().any(|wanted| wanted == name) {
            continue;
        }
        let [x, y] = [0, 1].map(|index| buffers[inputs[index] as usize][index]);
        // SAFETY: every function of host.c has this type.
        let on_host = unsafe { library.get::<HostFunction>(name.as_bytes()) }.unwrap();
        let [to, first, second] = [expected, x, y].map(|buffer| memory.host(buffer, 4 * WORDS));
        let dispatch = Dispatch::new(
            &memory,
            &kernels[name],
            groups,
            GROUP_SIZE,
            &[actual, x, y, size],
        );

        let (mut best, mut instructions) = ([Duration::MAX; 3], 0);
        for _ in 0..ROUNDS {
            clear(expected);
            // SAFETY: at the sizes of `KERNELS` the function stays within the buffers.
            let [_, host] = timed(|| unsafe { on_host(to, first, second, size) });
            clear(actual);
            let before = cores[0].instructions();
            let [_, one] = timed(|| run_on(&mut cores[..1], &dispatch, groups, &memory));
            instructions = cores[0].instructions() - before;
            clear(actual);
            let [two, _] = timed(|| run_on(&mut cores, &dispatch, groups, &memory));
            best = [best[0].min(host), best[1].min(one), best[2].min(two)];
        }
        let bytes = |buffer| memory.read::<u8>(buffer, 4 * WORDS);
        assert!(bytes(actual) == bytes(expected), "{name} is wrong");

        let [host, one, two] = best;
        let mut row =
            [Some(host), Some(two), None, None].map(|time| Some(one.div_duration_f64(time?)));
        if let Some((pocl, hip)) = &peers {
            let (job, buffers) = (
                (name, size, groups),
                [memory.host(actual, 4 * WORDS), first, second],
            );
            let times = (0..ROUNDS).map(|_| {
                let mut has_run = false;
                clear(actual);
                // SAFETY: as for the host's function.
                let [_, time] = timed(|| has_run = unsafe { pocl.run(job, &buffers) });
                assert!(
                    !has_run || bytes(actual) == bytes(expected),
                    "{name} is wrong on pocl"
                );
                has_run.then_some(time)
            });
            row[2] = times.min().flatten().map(|time| one.div_duration_f64(time));
            let (time, result) = hip.run(job, [x, y].map(bytes));
            assert!(result == bytes(expected), "{name} is wrong through HIP");
            row[3] = Some(time.div_duration_f64(host));
        }
        let [host, one] = [host, one].map(|time| time.as_secs_f64() * 1e3);
        let rate = instructions as f64 / one / 1e3;
        println!(
            "{name:10} {host:7.1} {one:10.1} {rate:10.0}{}",
            columns(&row)
        );
        rows.push(row);
    }
    let mean = |column: usize| {
        let logarithms = Vec::from_iter(rows.iter().filter_map(|row| Some(row[column]?.ln())));
        (!logarithms.is_empty())
            .then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
    };
    println!(
        "{:40}{}",
        "geometric mean",
        columns(&[0, 1, 2, 3].map(mean))
    );
}

fn columns(ratios: &[Option<f64>]) -> String {
    let column = |(ratio, width): (&Option<f64>, usize)| match ratio {
        Some(ratio) => format!("{ratio:width$.2}"),
        None => format!("{:>width$}", "-"),
    };
    ratios.iter().zip([10, 14, 12, 13]).map(column).collect()
}
