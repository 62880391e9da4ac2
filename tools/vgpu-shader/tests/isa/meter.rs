// SPDX-License-Identifier: GPL-2.0

//! What a profiler sees: counts, traffic and samples.

use crate::assembly::launch;
use crate::support::{memory::Port, settle};
use crate::waves::{Rig, HALT};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use vgpu_isa::{Class, Inst};
use vgpu_shader::*;

/// By the instruction's address.
type Tallies = BTreeMap<u64, Tally>;

fn is_vector(inst: &Inst) -> bool {
    matches!(inst.class, Class::Valu | Class::Vmem | Class::Lds)
}

fn metered(rig: &mut Rig, items: u32) -> (Stop, Tallies) {
    rig.core.set_metered(true);
    let (stop, mut tallies) = (rig.run(&mut launch(&rig.program, items)), Tallies::new());
    rig.core.meter().drain(|site, inst, tally| {
        let sum = tallies.entry(site.pc).or_default();
        sum.executions += tally.executions;
        sum.lanes += u64::from(is_vector(inst)) * tally.lanes;
        sum.traffic.add(&tally.traffic);
    });
    (stop, tallies)
}

/// The traffic of one wave's `access`, with `stride` times the lane's number in v2.
fn traffic(access: &str, stride: u32) -> Traffic {
    let code = format!("v_mul_u32_u24 v2, {stride}, v0\n{access}\ns_endpgm");
    let mut rig = Rig::new(&code);
    rig.program.set_lds_bytes(65536).unwrap();
    let (stop, tallies) = metered(&mut rig, 64);
    assert_eq!(stop, Stop::Done);
    tallies.values().rev().nth(1).unwrap().traffic
}

#[test]
fn lds_cycles_follow_the_banks() {
    for (access, stride, cycles, conflicts) in [
        ("ds_read_b32 v4, v2", 4, 2, 0),
        ("ds_read_b32 v4, v2", 0, 2, 0),
        ("ds_read_b32 v4, v2", 8, 4, 2),
        ("ds_read_b32 v4, v2", 128, 64, 62),
        ("ds_read_b32 v4, v2", 132, 2, 0),
        ("ds_read_u8 v4, v2", 1, 2, 0),
        ("ds_write_b64 v2, v[4:5]", 8, 4, 0),
        ("ds_write_b64 v2, v[4:5]", 16, 8, 4),
        ("ds_read_b128 v[4:7], v2", 16, 8, 0),
        ("ds_read2_b32 v[4:5], v2 offset1:1", 8, 8, 4),
    ] {
        let it = traffic(access, stride);
        assert_eq!(
            (it.lds_cycles, it.lds_conflicts),
            (cycles, conflicts),
            "{access} by {stride}"
        );
    }
}

#[test]
fn lines_show_how_accesses_coalesce() {
    for (access, stride, lines, least) in [
        ("global_load_dword v4, v2, s[0:1]", 4, 4, 4),
        ("global_load_dword v4, v2, s[0:1] offset:4", 4, 5, 4),
        ("global_load_dword v4, v2, s[0:1]", 0, 1, 1),
        ("global_load_dword v4, v2, s[0:1]", 64, 64, 4),
        ("global_store_byte v2, v4, s[0:1]", 2, 2, 1),
        ("global_store_dwordx4 v2, v[4:7], s[0:1]", 16, 16, 16),
    ] {
        let it = traffic(access, stride);
        assert_eq!(
            (it.lines, it.least_lines),
            (lines, least),
            "{access} by {stride}"
        );
    }
}

#[test]
fn an_access_that_faults_does_not_count() {
    let mut rig = Rig::new("v_mov_b32 v2, 0\nv_mov_b32 v3, 0\nglobal_load_dword v4, v[2:3], off");
    let (stop, tallies) = metered(&mut rig, 64);
    assert!(matches!(stop, Stop::Fault { .. }));
    assert_eq!(tallies.len(), 2);
    assert!(tallies.values().all(|it| it.traffic == Traffic::default()));
}

/// Counts the slow way: each lane of each instruction.
#[derive(Default)]
struct Oracle(Tallies);

impl Observer for Oracle {
    fn execute(&mut self, wave: &mut WaveView, inst: &Inst, accesses: &[DataAccess]) {
        let tally = self.0.entry(wave.pc()).or_default();
        tally.executions += 1;
        tally.lanes += u64::from(is_vector(inst)) * u64::from(wave.exec().count_ones());
        for access in accesses {
            let size = access.transfer.bytes() as u64;
            let units = |lanes: u64, unit: u64| -> BTreeSet<u64> {
                let bytes = |lane: usize| access.addresses[lane]..access.addresses[lane] + size;
                (lanes_in(lanes & access.lanes)
                    .flat_map(bytes)
                    .map(|byte| byte / unit))
                .collect()
            };
            let bytes = size * u64::from(access.lanes.count_ones());
            if access.region == Region::Lds {
                tally.traffic.lds_bytes += bytes;
                for words in [0, 32].map(|first| units(0xffff_ffff << first, 4)) {
                    let on = |bank| words.iter().filter(|&word| word % 32 == bank).count();
                    tally.traffic.lds_cycles += (0..32).map(on).max().unwrap() as u64;
                }
            } else {
                tally.traffic.global_bytes += bytes;
                tally.traffic.lines += units(u64::MAX, 64).len() as u64;
            }
        }
    }

    fn fault(&mut self, _: &WaveView, _: &DataAccess, _: usize) {
        panic!("no access faults");
    }
}

/// A loop whose addresses move, keep or change their spread, under an EXEC that changes too.
fn random_loop(random: &mut Rng) -> String {
    let mut code = "s_mov_b32 s4, 300\ns_mov_b64 s[6:7], exec\nv_mov_b32 v1, v0\n1:\n".to_owned();
    for _ in 0..30 {
        let (number, shift) = (random.u32(1..70), random.u32(..6));
        let step = match random.u8(..12) {
            0 => format!("v_mul_u32_u24 v1, {number}, v0"),
            1 => "v_add_u32 v1, s4, v1".into(),
            2 => format!("s_lshr_b32 s5, s4, {shift}\nv_mul_u32_u24 v1, s5, v0"),
            3 => "v_cmpx_gt_u32 vcc, s4, v0".into(),
            4 => format!(
                "v_cmp_gt_u32 vcc, {}, v0\ns_and_saveexec_b64 s[8:9], vcc",
                number % 64
            ),
            5 => "s_mov_b64 exec, s[6:7]".into(),
            6 => format!("s_bitcmp1_b32 s4, {shift}\ns_cbranch_scc1 2f\nv_xor_b32 v1, 5, v1\n2:"),
            7 => "ds_read_b32 v4, v2".into(),
            8 => "ds_write_b16 v2, v0 offset:2".into(),
            9 => format!("global_load_dword v4, v2, s[0:1] offset:{}", 4 * number),
            10 => "global_store_dwordx2 v2, v[4:5], s[0:1]".into(),
            _ => "global_load_ubyte v4, v2, s[0:1] offset:1".into(),
        };
        code += &format!("v_lshlrev_b32 v2, 2, v1\nv_and_b32 v2, 4092, v2\n{step}\n");
    }
    code + "s_sub_u32 s4, s4, 1\ns_cmp_lg_u32 s4, 0\ns_cbranch_scc1 1b\ns_endpgm"
}

#[test]
fn counts_are_those_of_single_steps() {
    for seed in 0..4 * crate::rounds() {
        let mut rig = Rig::new(&random_loop(&mut Rng::with_seed(seed)));
        let (stop, tallies) = metered(&mut rig, 100);
        assert_eq!(stop, Stop::Done);

        let (mut oracle, mut group) = (Oracle::default(), launch(&rig.program, 100));
        let port = &mut Port::new(&rig.memory);
        Core::new().run_observed(&mut group, &mut oracle, &rig.context, port, u32::MAX);
        let compared = |(
            &pc,
            Tally {
                executions,
                lanes,
                traffic: it,
            },
        ): (&u64, &Tally)| {
            [
                pc,
                *executions,
                *lanes,
                it.global_bytes,
                it.lines,
                it.lds_bytes,
                it.lds_cycles,
            ]
        };
        assert_eq!(tallies.len(), oracle.0.len(), "seed {seed}");
        for (counted, expected) in tallies.iter().zip(&oracle.0) {
            assert_eq!(compared(counted), compared(expected), "seed {seed}");
        }
    }
}

#[test]
fn a_sample_falls_on_its_very_instruction() {
    let code = "1: v_nop\nv_nop\nv_nop\nv_nop\nv_nop\nv_nop\ns_branch 1b";
    let mut rig = Rig::with_handler(code, HALT);
    for after in (0..3).chain((100..20_000).step_by(331)) {
        rig.core.sample = Some(Sample { id: 4, after });
        let mut group = launch(&rig.program, 64);
        while rig.run(&mut group) != Stop::Halted {}
        let pc = rig.program.entry + 4 * u64::from(after % 7);
        assert_eq!(
            rig.trap_address(),
            pc | (4 << 48) | (1 << 56),
            "after {after}"
        );
    }
}

/// A driver maps a page for what its first fault asks.
#[test]
fn measuring_a_store_raises_no_read_fault() {
    let mut rig = Rig::new("v_mov_b32 v2, 0\nv_mov_b32 v3, 0\nglobal_store_dword v[2:3], v0, off");
    let (mut group, mut port) = (launch(&rig.program, 64), Port::new(&rig.memory));
    rig.core.set_metered(true);
    settle(&mut rig.core, &mut group, &rig.context, &mut port);
    port.refused.dedup();
    assert_eq!(port.refused, [Access::Write]);
}
