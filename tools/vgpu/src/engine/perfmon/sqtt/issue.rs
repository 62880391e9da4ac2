// SPDX-License-Identifier: GPL-2.0

//! Notes each instruction of a workgroup as thread trace tells them apart.

use vgpu_isa::{sgpr, Class, Encoding, Inst, Op, ScalarOp};
use vgpu_shader::{DataAccess, Observer, WaveView};

// SQ_THREAD_TRACE_INST_TYPE.
const SMEM_RD: u8 = 0;
const SALU: u8 = 1;
const VMEM_RD: u8 = 2;
const VMEM_WR: u8 = 3;
const FLAT_WR: u8 = 4;
const VALU: u8 = 5;
const LDS: u8 = 6;
pub const PC: u8 = 7;
const GDS: u8 = 8;
const JUMP: u8 = 12;
const NEXT: u8 = 13;
const FLAT_RD: u8 = 14;
const MESSAGE: u8 = 15;
const SMEM_WR: u8 = 16;
const SALU_64: u8 = 17;
const VALU_64: u8 = 18;

#[derive(Clone, Copy)]
pub enum Issue {
    /// It goes to no unit, as `s_waitcnt` does not.
    Internal,
    Typed(u8),
    /// A jump to an address in registers.
    SetPc(u64),
    UserData(u32),
    End,
}

fn is_taken(wave: &WaveView<'_, '_>, op: ScalarOp) -> bool {
    let has_vcc = wave.scalar(sgpr::VCC) | wave.scalar(sgpr::VCC + 1) != 0;
    match op {
        ScalarOp::s_cbranch_scc0 => !wave.scc(),
        ScalarOp::s_cbranch_scc1 => wave.scc(),
        ScalarOp::s_cbranch_vccz => !has_vcc,
        ScalarOp::s_cbranch_vccnz => has_vcc,
        ScalarOp::s_cbranch_execz => wave.exec() == 0,
        ScalarOp::s_cbranch_execnz => wave.exec() != 0,
        _ => !Op::Scalar(op).mnemonic().starts_with("s_cbranch_cdbg"),
    }
}

impl Issue {
    fn of(wave: &WaveView<'_, '_>, inst: &Inst) -> Self {
        let source = inst.operands.src[0];
        let by_direction = |read, write| if source.is_some() { write } else { read };
        let by_length = |short, long| if inst.dwords == 2 { long } else { short };
        Self::Typed(match (inst.class, inst.op) {
            (_, Op::Scalar(ScalarOp::s_endpgm)) => return Self::End,
            (_, Op::Scalar(ScalarOp::s_ttracedata)) => {
                return Self::UserData(wave.scalar(sgpr::M0))
            }
            (Class::Branch, Op::Scalar(op)) => {
                match source.filter(|_| inst.encoding == Encoding::Sop1) {
                    Some(target) => return Self::SetPc(wave.value(&target, 0) % (1 << 48)),
                    None if is_taken(wave, op) => JUMP,
                    None => NEXT,
                }
            }
            (Class::Internal | Class::Branch, _) => return Self::Internal,
            (Class::Salu, _) => by_length(SALU, SALU_64),
            (Class::Valu | Class::Mfma, _) => by_length(VALU, VALU_64),
            (Class::Message, _) => MESSAGE,
            (Class::Smem, _) => by_direction(SMEM_RD, SMEM_WR),
            (Class::Vmem, _) => by_direction(VMEM_RD, VMEM_WR),
            (Class::Flat, _) => by_direction(FLAT_RD, FLAT_WR),
            (Class::Lds, _) => LDS,
            (Class::Gws, _) => GDS,
        })
    }
}

/// Watches a workgroup for the trace, and lets the checker do so too.
pub struct Tracer<'a> {
    /// With each wave's place in the workgroup.
    pub issues: &'a mut Vec<(u8, Issue)>,
    pub next: Option<&'a mut dyn Observer>,
}

impl Observer for Tracer<'_> {
    fn execute(&mut self, wave: &mut WaveView<'_, '_>, inst: &Inst, accesses: &[DataAccess]) {
        self.issues
            .push((wave.index() as u8, Issue::of(wave, inst)));
        if let Some(next) = &mut self.next {
            next.execute(wave, inst, accesses);
        }
    }

    fn fault(&mut self, wave: &WaveView<'_, '_>, access: &DataAccess, lane: usize) {
        if let Some(next) = &mut self.next {
            next.fault(wave, access, lane);
        }
    }
}
