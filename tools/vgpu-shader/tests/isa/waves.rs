// SPDX-License-Identifier: GPL-2.0

//! Launch, scheduling, traps, faults and the code cache.

use crate::assembly::{assemble, launch, program};
use crate::support::memory::{Memory, Port};
use crate::support::saved::{Saved, STATUS};
use crate::support::{settle, CONTEXT};
use vgpu_shader::*;

/// A program with a page of data at s[0:1], and a core to run it on.
pub struct Rig {
    pub memory: Memory,
    pub program: Program,
    pub data: u64,
    pub core: Core,
    pub context: Context,
}

impl Rig {
    pub fn new(code: &str) -> Self {
        let memory = Memory::new(1 << 20);
        let (entry, data) = (memory.upload(&assemble(code)), memory.allocate(8192));
        Self {
            program: program(entry, &[data]),
            memory,
            data,
            core: Core::new(),
            context: CONTEXT,
        }
    }

    /// The handler stores ttmp0-1, STATUS, TRAPSTS and its doorbell in the data, and goes on with
    /// `ending`.
    pub fn with_handler(code: &str, ending: &str) -> Self {
        let mut rig = Self::new(code);
        let handler = "s_getreg_b32 ttmp2, hwreg(HW_REG_STATUS)
            s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS)
            s_getreg_b32 ttmp14, hwreg(HW_REG_TMA_LO)
            s_getreg_b32 ttmp15, hwreg(HW_REG_TMA_HI)
            s_lshl_b64 ttmp[14:15], ttmp[14:15], 8
            s_store_dwordx4 ttmp[0:3], ttmp[14:15], 0
            s_mov_b32 ttmp4, exec_lo
            s_sendmsg 10
            s_mov_b32 m0, exec_lo
            s_mov_b32 ttmp5, exec_lo
            s_store_dword ttmp5, ttmp[14:15], 16
            s_mov_b32 exec_lo, ttmp4\n";
        let tba = rig.memory.upload(&assemble(&[handler, ending].concat()));
        rig.context = Context {
            tba: Some(tba),
            tma: rig.data,
            doorbell_id: 77,
            ..CONTEXT
        };
        rig
    }

    pub fn port(&self) -> Port<'_> {
        Port::new(&self.memory)
    }

    pub fn run(&mut self, group: &mut Workgroup) -> Stop {
        settle(
            &mut self.core,
            group,
            &self.context,
            &mut Port::new(&self.memory),
        )
    }

    pub fn words(&self, count: usize) -> Vec<u32> {
        self.memory.read(self.data, count)
    }

    pub fn trap_address(&self) -> u64 {
        self.memory.read(self.data, 1)[0]
    }
}

pub const HALT: &str = "s_sendmsg 1
        s_or_b32 ttmp2, ttmp2, 0x2000
        s_setreg_b32 hwreg(HW_REG_STATUS), ttmp2
        s_rfe_b64 ttmp[0:1]";
const PRIV: u32 = 1 << 5;

#[test]
fn launch_state_of_a_partial_workgroup() {
    let mut rig = Rig::new(
        "v_mbcnt_lo_u32_b32 v1, -1, 0\nv_mbcnt_hi_u32_b32 v1, -1, v1
         s_bfe_u32 s10, s4, 0x60006
         v_lshl_add_u32 v1, s10, 6, v1\nv_lshlrev_b32 v1, 2, v1
         global_store_dword v1, v0, s[0:1] offset:32
         s_store_dwordx2 s[2:3], s[0:1], 0\ns_store_dwordx2 s[4:5], s[0:1], 8\ns_endpgm",
    );
    rig.program.rsrc2 |= 1 | (1 << 7) | (1 << 9) | (1 << 10) | (2 << 11);
    rig.program.scratch_bytes_per_wave = 1024;
    let at = Placement {
        id: [7, 8, 9],
        size: [5, 7, 2],
        scratch_offset: 4096,
        compute_unit: 0,
    };
    assert_eq!(
        rig.run(&mut Workgroup::new(&rig.program, &at).unwrap()),
        Stop::Done
    );
    assert_eq!(rig.words(4), [7, 9, (1 << 6) | 2, 5120]);
    let ids = (0..70).map(|item| (item % 5) | ((item / 5 % 7) << 10) | ((item / 35) << 20));
    assert_eq!(rig.words(79)[8..], ids.chain([0]).collect::<Vec<_>>());
}

#[test]
fn a_series_starts_each_workgroup_afresh_and_pays_for_that() {
    let mut rig = Rig::new("v_mov_b32 v9, 1\ns_mov_b32 s20, 1\nds_write_b32 v1, v9\ns_endpgm");
    let (mut group, program) = (launch(&rig.program, 256), rig.program);
    let (fresh, placement) = (Saved::of(&group), *group.placement());
    let mut launches = 0;
    let relaunch = |group: &mut Workgroup| {
        assert!(Saved::of(group) != fresh);
        group.relaunch(&program, &placement).unwrap();
        assert!(Saved::of(group) == fresh);
        launches += 1;
        true
    };
    let mut port = Port::new(&rig.memory);
    rig.core
        .run_series(&mut group, relaunch, &CONTEXT, &mut port, 5000);
    // Each runs 16 instructions, and has 200 KiB of registers to clear.
    assert!((2..20).contains(&launches), "{launches}");
}

#[test]
fn launch_refuses_what_no_compute_unit_holds() {
    let mut program = program(0, &[]);
    assert_eq!(program.waves([0, 1, 1]), Err(LaunchError::WorkgroupSize));
    assert_eq!(
        program.waves([u32::MAX; 3]),
        Err(LaunchError::WorkgroupSize)
    );
    assert_eq!(program.waves([512, 1, 1]), Ok(8));
    assert_eq!(program.waves([513, 1, 1]), Err(LaunchError::Registers));
    assert_eq!(program.set_lds_bytes(65537), Err(LaunchError::LdsSize));
}

#[test]
fn the_fullest_compute_unit_fits_its_save_area() {
    let mut program = Program {
        rsrc1: 7,
        ..Program::default()
    };
    program.set_lds_bytes(2048).unwrap();
    let bytes = 4 * Saved::of(&launch(&program, 64)).0.state.len();
    assert_eq!(program.saved_bytes([64, 1, 1]), Ok(bytes));
    assert_eq!(32 * bytes, save_area_bytes_per_cu(program.isa));
}

#[test]
fn a_trap_returns_to_the_next_instruction() {
    let mut rig = Rig::with_handler(
        "s_nop 0\ns_trap 3\ns_store_dword s0, s[0:1], 20\ns_endpgm",
        "s_add_u32 ttmp0, ttmp0, 4\ns_rfe_b64 ttmp[0:1]",
    );
    assert_eq!(rig.run(&mut launch(&rig.program, 64)), Stop::Done);
    assert_eq!(rig.trap_address(), (rig.program.entry + 4) | (3 << 48));
    assert_eq!(rig.words(3)[2] & PRIV, PRIV);
    assert_eq!(rig.words(6)[3..], [0, 77, rig.data as u32]);
}

#[test]
fn exceptions_are_reported_and_enter_the_handler() {
    const ADDRESSES: &str = "v_mov_b32 v2, 0\nv_mov_b32 v3, 0x10000000\ns_mov_b64 s[6:7], 0";
    let illegal = |words, name: Option<&str>| Exception::IllegalInstruction {
        words,
        name: name.map(Into::into),
    };
    for (code, cause, trapsts) in [
        (".long 0xffffffff, 5", illegal([u32::MAX, 5], None), 1 << 11),
        (
            "v_mov_b32 v192, 0",
            illegal([0x7f80_0280, 0], Some("v_mov_b32")),
            1 << 11,
        ),
        (
            "global_load_dword v0, v[2:3], off offset:-1\n",
            Exception::MemoryViolation {
                address: (1 << 60) - 1,
            },
            1 << 8,
        ),
        (
            "s_atomic_add_x2 s[4:5], s[6:7], 4",
            Exception::MemoryViolation { address: 4 },
            1 << 8,
        ),
    ] {
        let mut rig = Rig::with_handler(&format!("{ADDRESSES}\n{code}"), HALT);
        let (mut group, pc) = (launch(&rig.program, 64), rig.program.entry + 16);
        let mut port = Port::new(&rig.memory);
        assert_eq!(
            settle(&mut rig.core, &mut group, &rig.context, &mut port),
            Stop::Exception {
                pc,
                cause,
                trapped: true
            }
        );
        assert_eq!(
            port.messages,
            [Message {
                data: 77,
                privileged: true,
                wave: 0
            }]
        );
        assert_eq!(rig.run(&mut group), Stop::Halted);
        assert_eq!((rig.trap_address(), rig.words(4)[3]), (pc, trapsts));
    }
}

#[test]
fn without_a_handler_a_trap_does_nothing_and_an_exception_halts() {
    let mut rig = Rig::new("s_trap 2\n.long 0xffffffff");
    let mut group = launch(&rig.program, 64);
    let entry = rig.program.entry;
    assert!(
        matches!(rig.run(&mut group), Stop::Exception { pc, trapped: false, .. } if pc == entry + 4)
    );
    assert_eq!(rig.run(&mut group), Stop::Halted);
}

#[test]
fn a_faulting_instruction_can_run_again() {
    // Both instructions reach the missing page only with their later lanes.
    let code = "v_lshlrev_b32 v1, 7, v0\nv_mov_b32 v2, v1
        global_atomic_add v1, v1, s[0:1]
        s_sendmsghalt 1
        global_load_dword v1, v1, s[0:1]
        global_store_dword v2, v1, s[0:1] offset:64\ns_endpgm";
    let mut rig = Rig::new(code);
    let (mut group, missing) = (launch(&rig.program, 64), rig.data + 4096);
    let mut port = Port::new(&rig.memory);
    let mut run = |group: &mut Workgroup, present: bool| {
        port.hole = if present {
            0..0
        } else {
            missing..missing + 4096
        };
        settle(&mut rig.core, group, &rig.context, &mut port)
    };
    assert_eq!(
        run(&mut group, false),
        Stop::Fault {
            address: missing,
            access: Access::Write,
            trapped: false
        }
    );
    assert_eq!(run(&mut group, true), Stop::Halted);
    let mut saved = Saved::of(&group);
    saved.hardware(0)[STATUS] = 0;
    group = saved.restore().unwrap();
    assert_eq!(
        run(&mut group, false),
        Stop::Fault {
            address: missing,
            access: Access::Read,
            trapped: false
        }
    );
    assert_eq!(run(&mut group, true), Stop::Done);
    for (row, lane) in rig.memory.read::<u32>(rig.data, 2048).chunks(32).zip(0..) {
        assert_eq!([row[0], row[16]], [lane << 7; 2]);
    }
}

#[test]
fn waiting_is_told_from_working() {
    let poll =
        "again: s_load_dword s2, s[0:1], 0 glc\ns_cmp_eq_u32 s2, 0\ns_cbranch_scc1 again\ns_endpgm";
    for (code, expected) in [
        (poll.to_owned(), Stop::Waiting),
        (poll.replace("glc", "\ns_sleep 1"), Stop::Waiting),
        (
            poll.replace("glc", "glc\nv_add_u32 v1, 1, v1"),
            Stop::Budget,
        ),
    ] {
        let mut rig = Rig::new(&code);
        let mut group = launch(&rig.program, 256);
        assert_eq!(
            rig.core.run_series(
                &mut group,
                |_| false,
                &CONTEXT,
                &mut Port::new(&rig.memory),
                20_000
            ),
            expected
        );
        assert!(rig.core.instructions() < 20_200);
        rig.memory.write(rig.data, &[1u32]);
        assert_eq!(rig.run(&mut group), Stop::Done);
    }
}

#[test]
fn a_barrier_does_not_wait_for_waves_that_have_ended() {
    let mut rig =
        Rig::new("v_cmp_gt_u32 vcc, 128, v0\ns_cbranch_vccz out\ns_barrier\nout: s_endpgm");
    assert_eq!(rig.run(&mut launch(&rig.program, 256)), Stop::Done);
}

#[test]
fn no_load_is_answered_before_all_waves_have_left_the_barrier() {
    let mut rig = Rig::new(
        "v_lshlrev_b32 v1, 2, v0
         v_mov_b32 v2, 0
         s_barrier
         ds_read_b32 v3, v2
         global_load_dword v4, v1, s[0:1]
         s_waitcnt vmcnt(0) lgkmcnt(0)
         v_add_u32 v4, 1, v4
         ds_write_b32 v2, v4
         global_store_dword v1, v3, s[0:1]
         s_endpgm",
    );
    assert_eq!(rig.run(&mut launch(&rig.program, 256)), Stop::Done);
    assert_eq!(rig.words(256), [vgpu_shader::POISON; 256]);
}

#[test]
fn a_global_barrier_holds_workgroups_until_all_have_come() {
    let mut init = Rig::new("v_mov_b32 v0, 2\nds_gws_init v0 offset:5 gds\ns_endpgm");
    assert_eq!(init.run(&mut launch(&init.program, 1)), Stop::Done);
    let code = assemble("v_mov_b32 v0, 2\nds_gws_barrier v0 offset:5 gds\ns_endpgm");
    let program = program(init.memory.upload(&code), &[]);
    for _ in 0..2 {
        let mut groups = [(); 3].map(|()| launch(&program, 64));
        let stops = [0, 1, 0, 2, 0, 1].map(|index| init.run(&mut groups[index]) == Stop::Done);
        assert_eq!(stops, [false, false, false, true, true, true]);
    }
}

#[test]
fn new_code_runs_once_the_epoch_changes() {
    // The literal is the first word of the second page.
    let mut rig = Rig::new(
        ".fill 1023, 4, 0xbf800000\ns_mov_b32 s2, 111\ns_store_dword s2, s[0:1], 0\ns_endpgm",
    );
    let mut stored = |literal: u32, epoch| {
        rig.memory.write(rig.program.entry + 4096, &[literal]);
        rig.context.code_epoch = epoch;
        assert_eq!(rig.run(&mut launch(&rig.program, 64)), Stop::Done);
        rig.words(1)[0]
    };
    assert_eq!(
        [stored(111, 0), stored(222, 0), stored(222, 1)],
        [111, 111, 222]
    );
}
