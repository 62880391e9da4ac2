// SPDX-License-Identifier: GPL-2.0

//! What a debugger uses: saved waves, single steps, watchpoints, exceptions and launch modes.

use crate::assembly::launch;
use crate::support::amdgpu_handler::Handler;
use crate::support::saved::{Saved, MODE, PC, STATUS, TRAPSTS};
use crate::support::target::{isa, on_each_isa};
use crate::waves::{Rig, HALT};
use vgpu_isa::Isa;
use vgpu_shader::*;

const HALTED: u32 = 1 << 13;
const DEBUG_EN: u32 = 1 << 11;

/// Runs until every wave has halted or ended.
fn until_still(rig: &mut Rig, group: &mut Workgroup) -> Saved {
    while !matches!(rig.run(group), Stop::Halted | Stop::Done) {}
    Saved::of(group)
}

fn resume(mut saved: Saved) -> Workgroup {
    (0..saved.waves().len()).for_each(|wave| saved.hardware(wave)[STATUS] &= !HALTED);
    saved.restore().unwrap()
}

/// Without the words that amdgpu's handler uses itself, or has no register for.
fn preserved(mut saved: Saved) -> Vec<u32> {
    for wave in 0..saved.waves().len() {
        saved.part(wave, |parts| parts.gap).fill(0);
        saved.sgprs(wave)[104..106].fill(0);
        saved.sgprs(wave)[108..].fill(0);
        let ttmps = saved.ttmps(wave);
        [0, 1, 2, 3, 12, 14, 15]
            .iter()
            .for_each(|&at| ttmps[at] = 0);
        ttmps[if isa() == Isa::Cdna3 { 13 } else { 11 }] %= 1 << 26;
    }
    saved.0.state
}

#[track_caller]
fn assert_alike(a: Saved, b: Saved) {
    let pairs = preserved(a).into_iter().zip(preserved(b)).enumerate();
    let differences: Vec<_> = pairs.filter(|(_, (a, b))| a != b).take(8).collect();
    assert!(differences.is_empty(), "{differences:x?}");
}

#[test]
fn amdgpus_handler_writes_and_reads_the_same_as_the_model() {
    on_each_isa(compare_with_amdgpus_handler);
}

fn compare_with_amdgpus_handler() {
    let mut rig = Rig::new("s_cmp_eq_u32 0, 0\ns_mov_b32 exec_hi, 0x1234\ns_sethalt 1\ns_endpgm");
    let mut group = launch(&rig.program, 192);
    let blank = Saved::of(&group);
    let (mut saved, mut random) = (
        until_still(&mut rig, &mut group),
        fastrand::Rng::with_seed(1),
    );
    saved.fill(|| random.u32(..));
    let saved = Saved::of(&saved.restore().unwrap());

    let mut handler = Handler::new(&rig.memory, 4 * saved.0.state.len());
    let mut group = handler.ready_to_save(saved.clone());
    assert_eq!(handler.run(&mut group), Stop::Done);
    let mut written = saved.clone();
    written.0.state = rig.memory.read(handler.area, saved.0.state.len());
    assert_alike(written, saved.clone());

    rig.memory.write(handler.area, &saved.0.state);
    let mut group = handler.ready_to_restore(blank);
    assert_eq!(handler.run(&mut group), Stop::Halted);
    assert_alike(Saved::of(&group), saved);
}

#[test]
fn edits_to_saved_waves_take_effect() {
    let mut rig = Rig::new(
        "s_sethalt 1\ns_endpgm
         v_mov_b32 v1, 0\nds_read_b32 v4, v1\nv_accvgpr_read_b32 v5, a1\nv_mov_b32 v6, s9
         s_waitcnt lgkmcnt(0)\nglobal_store_dwordx4 v1, v[4:7], s[0:1]\ns_endpgm",
    );
    let mut group = launch(&rig.program, 1);
    let mut saved = until_still(&mut rig, &mut group);
    assert_eq!(rig.run(&mut saved.restore().unwrap()), Stop::Halted);
    saved.set_pair(0, PC, rig.program.entry + 8);
    saved.part(0, |parts| parts.lds)[0] = 11;
    saved.vgprs(0)[64 * (128 + 1)] = 22;
    saved.sgprs(0)[9] = 33;
    saved.vgprs(0)[64 * 7] = 44;
    assert_eq!(rig.run(&mut resume(saved)), Stop::Done);
    assert_eq!(rig.words(4), [11, 22, 33, 44]);
}

#[test]
fn only_waves_that_are_alive_are_saved_and_those_at_a_barrier_come_to_it_again() {
    let mut rig = Rig::new(
        "v_readfirstlane_b32 s4, v0\ns_cmp_eq_u32 s4, 0\ns_cbranch_scc1 out
         s_cmp_eq_u32 s4, 64\ns_cbranch_scc1 wait\ns_sethalt 1
         wait: s_barrier\nout: s_endpgm",
    );
    let mut group = launch(&rig.program, 192);
    let mut saved = until_still(&mut rig, &mut group);
    assert_eq!(saved.0.stack[1..], [1 | (1 << 17), 2 | (1 << 16)]);
    assert_eq!(
        [0, 1].map(|wave| saved.pair(wave, PC)),
        [rig.program.entry + 24; 2]
    );
    assert_eq!(rig.run(&mut saved.restore().unwrap()), Stop::Halted);
    assert_eq!(rig.run(&mut resume(saved)), Stop::Done);
}

#[test]
fn a_step_is_one_instruction_whatever_it_waits_for() {
    let code =
        "s_sleep 1\ns_barrier\ns_waitcnt vmcnt(0)\ns_sendmsg 1\ns_branch 1\ns_nop 0\ns_endpgm";
    let mut rig = Rig::with_handler(code, HALT);
    rig.program.debug_control = 3 << 1;
    let mut group = launch(&rig.program, 128);
    for offset in [4, 8, 12, 16, 24] {
        let mut saved = until_still(&mut rig, &mut group);
        let pcs = [0, 1].map(|wave| saved.pair(wave, PC));
        assert_eq!(pcs, [rig.program.entry + offset; 2]);
        group = resume(saved);
    }
    assert_eq!(rig.run(&mut group), Stop::Done);
}

#[test]
fn no_wave_is_left_in_a_handler_that_returns() {
    let rig = Rig::with_handler("s_trap 1", HALT);
    let (mut group, mut port) = (launch(&rig.program, 64), rig.port());
    Core::new().run_series(&mut group, |_| false, &rig.context, &mut port, 1);
    assert_eq!(port.messages.len(), 1);
    assert_eq!(Saved::of(&group).pair(0, PC), rig.program.entry);
}

#[test]
fn the_launch_follows_the_debug_register() {
    let mut rig = Rig::new("s_endpgm");
    rig.program.rsrc2 |= 1 << 24;
    rig.program.packet_index = 99;
    let at = Placement {
        id: [7, 8, 9],
        size: [128, 1, 1],
        ..Placement::default()
    };
    for (control, ttmps, mode, status) in [
        (0, [0; 6], 1 << 12, 0),
        (1 << 3, [99, 0, 7, 8, 9, 1], 1 << 12, 0),
        (1 << 1, [0; 6], 1 << 12, HALTED),
        (3 << 1, [0; 6], (1 << 12) | DEBUG_EN, 0),
        (0x84 << 4, [0; 6], 0x85 << 12, 0),
        ((0x84 << 4) | (1 << 13), [0; 6], 0x84 << 12, 0),
    ] {
        rig.program.debug_control = control;
        let mut saved = Saved::of(&Workgroup::new(&rig.program, &at).unwrap());
        assert_eq!(saved.ttmps(1)[6..12], ttmps);
        assert_eq!(saved.hardware(1)[MODE] & !0x3ff, mode);
        assert_eq!(saved.hardware(1)[STATUS] & HALTED, status);
    }
}

#[test]
fn a_watchpoint_traps_after_the_accesses_that_it_is_for() {
    use WatchMode::*;
    let code = "v_mov_b32 v1, 0\nv_mov_b32 v2, 1
        global_store_dword v1, v2, s[0:1] offset:1020
        global_load_dwordx2 v[4:5], v1, s[0:1] offset:1020
        global_store_dword v1, v2, s[0:1] offset:1148
        global_atomic_add v1, v2, s[0:1] offset:1024
        global_store_dword v1, v2, s[0:1] offset:1152\ns_endpgm";
    for (index, mode, bit, expected) in [
        (0, Read, 7, &[24][..]),
        (1, NonRead, 12, &[32, 40]),
        (2, Atomic, 13, &[40]),
        (3, All, 14, &[24, 32, 40]),
    ] {
        let mut rig = Rig::with_handler(code, HALT);
        rig.program.debug_control = 0x80 << 4;
        let (address, mask) = (rig.data + 1024, (1 << 48) - 128);
        rig.context.watchpoints[index] = Some(Watchpoint {
            address,
            mask,
            mode,
        });
        let (mut group, mut stops) = (launch(&rig.program, 1), Vec::new());
        loop {
            let mut saved = until_still(&mut rig, &mut group);
            if saved.0.state.is_empty() {
                break;
            }
            assert_eq!(std::mem::take(&mut saved.hardware(0)[TRAPSTS]), 1 << bit);
            stops.push(saved.pair(0, PC) - rig.program.entry);
            group = resume(saved);
        }
        assert_eq!(stops, expected, "{mode:?}");
    }
}

#[test]
fn arithmetic_exceptions_are_recorded_and_trap_if_enabled() {
    let [invalid, denormal, by_zero, overflow, underflow, inexact, integer] =
        std::array::from_fn(|bit| 1u32 << bit);
    const INFINITY: f32 = f32::INFINITY;
    let signalling = f32::from_bits(0x7f80_0001);
    for (code, a, b, expected) in [
        ("v_add_f32 v1, v1, v2", 1.0, 2.0, 0),
        ("v_sub_f32 v1, v1, v2", 1.0, 1.0, 0),
        ("v_add_f32 v1, v1, v2", f32::NAN, INFINITY, 0),
        ("v_sub_f32 v1, v1, v2", INFINITY, INFINITY, invalid),
        ("v_cmp_lt_f32 vcc, v1, v2", signalling, 0.0, invalid),
        ("v_cmp_class_f32 vcc, v1, v2", signalling, 0.0, 0),
        ("v_sqrt_f32 v1, v1", -1.0, 0.0, invalid),
        ("v_cvt_i32_f32 v1, v1", INFINITY, 0.0, invalid),
        ("v_add_f32 v1, v1, v2", 1e-40, 0.0, denormal),
        ("v_rcp_f32 v1, v1", 0.0, 0.0, by_zero),
        ("v_div_fixup_f32 v1, v1, v2, v1", 3.0, 0.0, by_zero),
        ("v_div_fixup_f32 v1, v1, v2, v1", 0.0, 0.0, invalid),
        ("v_mul_f32 v1, v1, v2", 1e30, 1e30, overflow | inexact),
        ("v_cvt_f16_f32 v1, v1", 1e5, 0.0, overflow | inexact),
        (
            "v_pk_mul_f32 v[2:3], v[0:1], v[0:1]",
            1e30,
            0.0,
            overflow | inexact,
        ),
        ("v_mul_f32 v1, v1, v2", 1e-30, 1e-30, underflow | inexact),
        ("v_add_f32 v1, v1, v2", 1.0, 1e-10, inexact),
        ("v_rcp_iflag_f32 v1, v1", 0.0, 0.0, integer),
    ] {
        let [a, b] = [a, b].map(f32::to_bits);
        let code = format!("v_mov_b32 v1, {a}\nv_mov_b32 v2, {b}\n{code}\ns_sethalt 1\ns_endpgm");
        for enabled in [0x7f, 0x7f & !expected] {
            let mut rig = Rig::with_handler(&code, HALT);
            rig.program.debug_control = enabled << 4;
            let mut group = launch(&rig.program, 1);
            let mut saved = until_still(&mut rig, &mut group);
            assert_eq!(saved.hardware(0)[TRAPSTS], expected, "{code}");
            assert_eq!(rig.trap_address() != 0, expected & enabled != 0, "{code}");
        }
    }
}

#[test]
fn a_page_fault_traps_at_its_instruction() {
    let code = "v_mov_b32 v2, 0\nv_mov_b32 v3, 1\nglobal_load_dword v1, v[2:3], off\ns_endpgm";
    let mut rig = Rig::with_handler(code, HALT);
    let mut group = launch(&rig.program, 64);
    assert!(matches!(
        rig.run(&mut group),
        Stop::Fault { trapped: true, .. }
    ));
    assert_eq!(rig.trap_address(), rig.program.entry + 8);
    assert_eq!(rig.words(4)[3], (1 << 28) | (1 << 8));
}

#[test]
fn a_fault_in_the_handler_does_not_hide_the_first() {
    let code = "v_mov_b32 v2, 0\nv_mov_b32 v3, 1\nglobal_load_dword v1, v[2:3], off\ns_endpgm";
    let mut rig = Rig::with_handler(code, "global_load_dword v1, v[2:3], off offset:64");
    let mut group = launch(&rig.program, 64);
    assert!(matches!(rig.run(&mut group), Stop::Fault { address, .. } if address == 1 << 32));
    assert_eq!(group.take_incident().unwrap().pc, rig.program.entry + 8);
}

#[test]
fn a_host_trap_reaches_each_wave() {
    let mut rig = Rig::with_handler("s_nop 0\ns_endpgm", HALT);
    let mut group = launch(&rig.program, 256);
    group.host_trap(4);
    assert_eq!(
        until_still(&mut rig, &mut group).0.stack[1..],
        [2 << 16, 1, 2, 3 | (1 << 16)]
    );
    assert_eq!(
        rig.trap_address(),
        rig.program.entry | (4 << 48) | (1 << 56)
    );
}
