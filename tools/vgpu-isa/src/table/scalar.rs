// SPDX-License-Identifier: GPL-2.0

//! The rows of the scalar ALU and of program control.

use super::Form::Alu;
use super::Slot::{Branch, Hwreg, Imm, Scc, Vcc, Waitcnt};
use super::*;

table! {
    /// An operation of SOP2, SOPK, SOP1, SOPC or SOPP.
    ScalarOp;

    Sop2 Salu {
        0  s_add_u32         Alu(&[B32, Scc], &[B32, B32]);
        1  s_sub_u32         Alu(&[B32, Scc], &[B32, B32]);
        2  s_add_i32         Alu(&[I32, Scc], &[I32, I32]);
        3  s_sub_i32         Alu(&[I32, Scc], &[I32, I32]);
        4  s_addc_u32        Alu(&[B32, Scc], &[B32, B32, Scc]);
        5  s_subb_u32        Alu(&[B32, Scc], &[B32, B32, Scc]);
        6  s_min_i32         Alu(&[I32, Scc], &[I32, I32]);
        7  s_min_u32         Alu(&[B32, Scc], &[B32, B32]);
        8  s_max_i32         Alu(&[I32, Scc], &[I32, I32]);
        9  s_max_u32         Alu(&[B32, Scc], &[B32, B32]);
        10 s_cselect_b32     Alu(&[B32], &[B32, B32, Scc]);
        11 s_cselect_b64     Alu(&[B64], &[B64, B64, Scc]);
        12 s_and_b32         Alu(&[B32, Scc], &[B32, B32]);
        13 s_and_b64         Alu(&[B64, Scc], &[B64, B64]);
        14 s_or_b32          Alu(&[B32, Scc], &[B32, B32]);
        15 s_or_b64          Alu(&[B64, Scc], &[B64, B64]);
        16 s_xor_b32         Alu(&[B32, Scc], &[B32, B32]);
        17 s_xor_b64         Alu(&[B64, Scc], &[B64, B64]);
        18 s_andn2_b32       Alu(&[B32, Scc], &[B32, B32]);
        19 s_andn2_b64       Alu(&[B64, Scc], &[B64, B64]);
        20 s_orn2_b32        Alu(&[B32, Scc], &[B32, B32]);
        21 s_orn2_b64        Alu(&[B64, Scc], &[B64, B64]);
        22 s_nand_b32        Alu(&[B32, Scc], &[B32, B32]);
        23 s_nand_b64        Alu(&[B64, Scc], &[B64, B64]);
        24 s_nor_b32         Alu(&[B32, Scc], &[B32, B32]);
        25 s_nor_b64         Alu(&[B64, Scc], &[B64, B64]);
        26 s_xnor_b32        Alu(&[B32, Scc], &[B32, B32]);
        27 s_xnor_b64        Alu(&[B64, Scc], &[B64, B64]);
        28 s_lshl_b32        Alu(&[B32, Scc], &[B32, B32]);
        29 s_lshl_b64        Alu(&[B64, Scc], &[B64, B32]);
        30 s_lshr_b32        Alu(&[B32, Scc], &[B32, B32]);
        31 s_lshr_b64        Alu(&[B64, Scc], &[B64, B32]);
        32 s_ashr_i32        Alu(&[I32, Scc], &[I32, B32]);
        33 s_ashr_i64        Alu(&[I64, Scc], &[I64, B32]);
        34 s_bfm_b32         Alu(&[B32], &[B32, B32]);
        35 s_bfm_b64         Alu(&[B64], &[B32, B32]);
        36 s_mul_i32         Alu(&[B32], &[B32, B32]);
        37 s_bfe_u32         Alu(&[B32, Scc], &[B32, B32]);
        38 s_bfe_i32         Alu(&[I32, Scc], &[I32, B32]);
        39 s_bfe_u64         Alu(&[B64, Scc], &[B64, B32]);
        40 s_bfe_i64         Alu(&[I64, Scc], &[I64, B32]);
        42 s_absdiff_i32     Alu(&[I32, Scc], &[I32, I32]);
        44 s_mul_hi_u32      Alu(&[B32], &[B32, B32]);
        45 s_mul_hi_i32      Alu(&[I32], &[I32, I32]);
        46 s_lshl1_add_u32   Alu(&[B32, Scc], &[B32, B32]);
        47 s_lshl2_add_u32   Alu(&[B32, Scc], &[B32, B32]);
        48 s_lshl3_add_u32   Alu(&[B32, Scc], &[B32, B32]);
        49 s_lshl4_add_u32   Alu(&[B32, Scc], &[B32, B32]);
        50 s_pack_ll_b32_b16 Alu(&[B32], &[B32, B32]);
        51 s_pack_lh_b32_b16 Alu(&[B32], &[B32, B32]);
        52 s_pack_hh_b32_b16 Alu(&[B32], &[B32, B32]);
    }

    Sop2 Branch {
        41 s_cbranch_g_fork  Alu(&[], &[B64, B64]);
        43 s_rfe_restore_b64 Alu(&[], &[B64, B32]);
    }

    Sopk Salu {
        0  s_movk_i32         Alu(&[B32], &[simm16(I32)]);
        1  s_cmovk_i32        Alu(&[B32], &[simm16(I32), tied(B32), Scc]);
        2  s_cmpk_eq_i32      Alu(&[Scc], &[tied(I32), simm16(I32)]);
        3  s_cmpk_lg_i32      Alu(&[Scc], &[tied(I32), simm16(I32)]);
        4  s_cmpk_gt_i32      Alu(&[Scc], &[tied(I32), simm16(I32)]);
        5  s_cmpk_ge_i32      Alu(&[Scc], &[tied(I32), simm16(I32)]);
        6  s_cmpk_lt_i32      Alu(&[Scc], &[tied(I32), simm16(I32)]);
        7  s_cmpk_le_i32      Alu(&[Scc], &[tied(I32), simm16(I32)]);
        8  s_cmpk_eq_u32      Alu(&[Scc], &[tied(B32), simm16(B32)]);
        9  s_cmpk_lg_u32      Alu(&[Scc], &[tied(B32), simm16(B32)]);
        10 s_cmpk_gt_u32      Alu(&[Scc], &[tied(B32), simm16(B32)]);
        11 s_cmpk_ge_u32      Alu(&[Scc], &[tied(B32), simm16(B32)]);
        12 s_cmpk_lt_u32      Alu(&[Scc], &[tied(B32), simm16(B32)]);
        13 s_cmpk_le_u32      Alu(&[Scc], &[tied(B32), simm16(B32)]);
        14 s_addk_i32         Alu(&[I32, Scc], &[tied(I32), simm16(I32)]);
        15 s_mulk_i32         Alu(&[I32], &[tied(I32), simm16(I32)]);
        17 s_getreg_b32       Alu(&[B32], &[Hwreg]);
        18 s_setreg_b32       Alu(&[], &[tied(B32), Hwreg]);
        20 s_setreg_imm32_b32 Alu(&[], &[literal(B32), Hwreg]);
    }

    Sopk Branch {
        16 s_cbranch_i_fork Alu(&[], &[tied(B64), Branch]);
        21 s_call_b64       Alu(&[B64], &[Branch]);
    }

    Sop1 Salu {
        0  s_mov_b32              Alu(&[B32], &[B32]);
        1  s_mov_b64              Alu(&[B64], &[B64]);
        2  s_cmov_b32             Alu(&[B32], &[B32, tied(B32), Scc]);
        3  s_cmov_b64             Alu(&[B64], &[B64, tied(B64), Scc]);
        4  s_not_b32              Alu(&[B32, Scc], &[B32]);
        5  s_not_b64              Alu(&[B64, Scc], &[B64]);
        6  s_wqm_b32              Alu(&[B32, Scc], &[B32]);
        7  s_wqm_b64              Alu(&[B64, Scc], &[B64]);
        8  s_brev_b32             Alu(&[B32], &[B32]);
        9  s_brev_b64             Alu(&[B64], &[B64]);
        10 s_bcnt0_i32_b32        Alu(&[B32, Scc], &[B32]);
        11 s_bcnt0_i32_b64        Alu(&[B32, Scc], &[B64]);
        12 s_bcnt1_i32_b32        Alu(&[B32, Scc], &[B32]);
        13 s_bcnt1_i32_b64        Alu(&[B32, Scc], &[B64]);
        14 s_ff0_i32_b32          Alu(&[B32], &[B32]);
        15 s_ff0_i32_b64          Alu(&[B32], &[B64]);
        16 s_ff1_i32_b32          Alu(&[B32], &[B32]);
        17 s_ff1_i32_b64          Alu(&[B32], &[B64]);
        18 s_flbit_i32_b32        Alu(&[B32], &[B32]);
        19 s_flbit_i32_b64        Alu(&[B32], &[B64]);
        20 s_flbit_i32            Alu(&[B32], &[I32]);
        21 s_flbit_i32_i64        Alu(&[B32], &[I64]);
        22 s_sext_i32_i8          Alu(&[I32], &[I32]);
        23 s_sext_i32_i16         Alu(&[I32], &[I32]);
        24 s_bitset0_b32          Alu(&[B32], &[B32, tied(B32)]);
        25 s_bitset0_b64          Alu(&[B64], &[B32, tied(B64)]);
        26 s_bitset1_b32          Alu(&[B32], &[B32, tied(B32)]);
        27 s_bitset1_b64          Alu(&[B64], &[B32, tied(B64)]);
        28 s_getpc_b64            Alu(&[B64], &[]);
        32 s_and_saveexec_b64     Alu(&[B64, Scc], &[B64]);
        33 s_or_saveexec_b64      Alu(&[B64, Scc], &[B64]);
        34 s_xor_saveexec_b64     Alu(&[B64, Scc], &[B64]);
        35 s_andn2_saveexec_b64   Alu(&[B64, Scc], &[B64]);
        36 s_orn2_saveexec_b64    Alu(&[B64, Scc], &[B64]);
        37 s_nand_saveexec_b64    Alu(&[B64, Scc], &[B64]);
        38 s_nor_saveexec_b64     Alu(&[B64, Scc], &[B64]);
        39 s_xnor_saveexec_b64    Alu(&[B64, Scc], &[B64]);
        40 s_quadmask_b32         Alu(&[B32, Scc], &[B32]);
        41 s_quadmask_b64         Alu(&[B64, Scc], &[B64]);
        42 s_movrels_b32          Alu(&[B32], &[B32]);
        43 s_movrels_b64          Alu(&[B64], &[B64]);
        44 s_movreld_b32          Alu(&[B32], &[B32]);
        45 s_movreld_b64          Alu(&[B64], &[B64]);
        48 s_abs_i32              Alu(&[I32, Scc], &[I32]);
        50 s_set_gpr_idx_idx      Alu(&[], &[B32]);
        51 s_andn1_saveexec_b64   Alu(&[B64, Scc], &[B64]);
        52 s_orn1_saveexec_b64    Alu(&[B64, Scc], &[B64]);
        53 s_andn1_wrexec_b64     Alu(&[B64, Scc], &[B64]);
        54 s_andn2_wrexec_b64     Alu(&[B64, Scc], &[B64]);
        55 s_bitreplicate_b64_b32 Alu(&[B64], &[B32]);
    }

    Sop1 Branch {
        29 s_setpc_b64    Alu(&[], &[B64]);
        30 s_swappc_b64   Alu(&[B64], &[B64]);
        31 s_rfe_b64      Alu(&[], &[B64]);
        46 s_cbranch_join Alu(&[], &[B32]);
    }

    Sopc Salu {
        0  s_cmp_eq_i32     Alu(&[Scc], &[I32, I32]);
        1  s_cmp_lg_i32     Alu(&[Scc], &[I32, I32]);
        2  s_cmp_gt_i32     Alu(&[Scc], &[I32, I32]);
        3  s_cmp_ge_i32     Alu(&[Scc], &[I32, I32]);
        4  s_cmp_lt_i32     Alu(&[Scc], &[I32, I32]);
        5  s_cmp_le_i32     Alu(&[Scc], &[I32, I32]);
        6  s_cmp_eq_u32     Alu(&[Scc], &[B32, B32]);
        7  s_cmp_lg_u32     Alu(&[Scc], &[B32, B32]);
        8  s_cmp_gt_u32     Alu(&[Scc], &[B32, B32]);
        9  s_cmp_ge_u32     Alu(&[Scc], &[B32, B32]);
        10 s_cmp_lt_u32     Alu(&[Scc], &[B32, B32]);
        11 s_cmp_le_u32     Alu(&[Scc], &[B32, B32]);
        12 s_bitcmp0_b32    Alu(&[Scc], &[B32, B32]);
        13 s_bitcmp1_b32    Alu(&[Scc], &[B32, B32]);
        14 s_bitcmp0_b64    Alu(&[Scc], &[B64, B32]);
        15 s_bitcmp1_b64    Alu(&[Scc], &[B64, B32]);
        16 s_setvskip       Alu(&[], &[B32, B32]);
        17 s_set_gpr_idx_on Alu(&[], &[B32, Imm]);
        18 s_cmp_eq_u64     Alu(&[Scc], &[B64, B64]);
        19 s_cmp_lg_u64     Alu(&[Scc], &[B64, B64]);
    }

    Sopp Internal {
        0  s_nop                    Alu(&[], &[Imm]);
        1  s_endpgm                 Alu(&[], &[Imm]);
        3  s_wakeup                 Alu(&[], &[]);
        10 s_barrier                Alu(&[], &[]);
        11 s_setkill                Alu(&[], &[Imm]);
        12 s_waitcnt                Alu(&[], &[Waitcnt]);
        13 s_sethalt                Alu(&[], &[Imm]);
        14 s_sleep                  Alu(&[], &[Imm]);
        15 s_setprio                Alu(&[], &[Imm]);
        18 s_trap                   Alu(&[], &[Imm]);
        19 s_icache_inv             Alu(&[], &[]);
        20 s_incperflevel           Alu(&[], &[Imm]);
        21 s_decperflevel           Alu(&[], &[Imm]);
        22 s_ttracedata             Alu(&[], &[]);
        27 s_endpgm_saved           Alu(&[], &[]);
        30 s_endpgm_ordered_ps_done Alu(&[], &[]);
    }

    Sopp Branch {
        2  s_branch                   Alu(&[], &[Branch]);
        4  s_cbranch_scc0             Alu(&[], &[Scc, Branch]);
        5  s_cbranch_scc1             Alu(&[], &[Scc, Branch]);
        6  s_cbranch_vccz             Alu(&[], &[Vcc, Branch]);
        7  s_cbranch_vccnz            Alu(&[], &[Vcc, Branch]);
        8  s_cbranch_execz            Alu(&[], &[Branch]);
        9  s_cbranch_execnz           Alu(&[], &[Branch]);
        23 s_cbranch_cdbgsys          Alu(&[], &[Branch]);
        24 s_cbranch_cdbguser         Alu(&[], &[Branch]);
        25 s_cbranch_cdbgsys_or_user  Alu(&[], &[Branch]);
        26 s_cbranch_cdbgsys_and_user Alu(&[], &[Branch]);
    }

    Sopp Message {
        16 s_sendmsg     Alu(&[], &[Imm]);
        17 s_sendmsghalt Alu(&[], &[Imm]);
    }

    Sopp Salu {
        28 s_set_gpr_idx_off  Alu(&[], &[]);
        29 s_set_gpr_idx_mode Alu(&[], &[Imm]);
    }
}
