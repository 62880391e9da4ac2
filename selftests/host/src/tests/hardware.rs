// SPDX-License-Identifier: GPL-2.0

//! Layouts and encodings that the register check does not reach.

use std::{
    cell::Cell,
    io::Write,
    process::{Command, Stdio},
};

use crate::{
    amd_headers,
    hw::{
        chip, chips, compute::Hqd, mqd, nbio, shape::Shape, trap, Bounded, Dwords, Field, Ring,
        Vmid,
    },
};

struct Memory(Vec<Cell<u32>>);

impl Dwords for Memory {
    fn get(&self, index: usize) -> u32 {
        self.0[index].get()
    }

    fn set(&self, index: usize, value: u32) {
        self.0[index].set(value);
    }

    fn address(&self, index: usize) -> u64 {
        0x12_3456_7000 + 4 * index as u64
    }
}

/// The dword of a field of AMD's `struct v9_mqd`. Of a union, only the first member takes room.
fn field(name: &str) -> usize {
    let text = amd_headers::read("v9_structs.h");
    let (mut index, mut member) = (0, 0);
    for line in text
        .split("struct v9_mqd {")
        .nth(1)
        .unwrap()
        .lines()
        .map(str::trim)
    {
        match line {
            "union {" => member = 0,
            "struct {" => member += 1,
            _ if line.starts_with(&format!("uint32_t {name};")) => return index,
            "};" if member > 1 => member = 0,
            _ if line.starts_with("uint32_t") && member <= 1 => index += 1,
            _ => {}
        }
    }
    panic!("no field {name}");
}

#[test]
fn the_descriptor_has_amds_layout() {
    let shape = Shape::new(chips::CHIPS[0], 1, [3, 3, 3, 1, 1, 1, 1, 1]).unwrap();
    let memory = Memory(vec![Cell::new(0); mqd::user_dwords(&shape)]);
    let ring = Ring {
        address: 0x7f00_1234_5000,
        size: 4096,
        read_pointer: 0x2080,
        write_pointer: 0x2038,
    };
    let areas = mqd::ComputeAreas {
        end_of_pipe: 0x3000..0x4000,
        save_address: 0x5000,
        save_size: 0x6000,
    };
    let descriptor = mqd::Mqd::of_user(&memory, &shape).next().unwrap();
    descriptor.init_user(&shape, None, &ring, nbio::doorbell(1, 0).unwrap(), &areas);
    descriptor.set_vmid(Vmid::of::<9>());
    descriptor.set_cu_mask(&shape, 0b1111_1101_1001_0101);
    descriptor.set_fetch_offset(128);

    for (name, value) in [
        ("compute_pgm_rsrc2", 0x40),
        ("compute_static_thread_mgmt_se0", 3),
        ("compute_static_thread_mgmt_se1", 0),
        ("compute_static_thread_mgmt_se2", 3),
        ("compute_static_thread_mgmt_se3", 0),
        ("compute_static_thread_mgmt_se4", 1),
        ("compute_static_thread_mgmt_se6", 0),
        ("compute_static_thread_mgmt_se7", 1),
        ("cp_mqd_base_addr_hi", 0x12),
        ("cp_hqd_vmid", 9),
        ("cp_hqd_pq_base_lo", 0x0012_3450),
        ("cp_hqd_pq_base_hi", 0x7f),
        ("cp_hqd_pq_rptr", 32),
        ("cp_hqd_pq_rptr_report_addr_lo", 0x2080),
        ("cp_hqd_pq_wptr_poll_addr_lo", 0x2038),
        ("cp_hqd_pq_doorbell_control", 0x4000_2000),
        ("cp_hqd_eop_control", 9),
        ("cp_hqd_ctx_save_size", 0x6000),
        ("cp_hqd_cntl_stack_offset", 4096),
        ("cp_hqd_aql_control", 1),
    ] {
        assert_eq!(memory.get(field(name)), value, "{name}");
    }
    assert_eq!(memory.get(field("cp_hqd_pq_control")) & 0x3f, 9);
}

#[test]
fn a_value_that_does_not_fit_is_refused() {
    assert_eq!(
        Vmid::new(15).map(|vmid| Field::<0xf0>.with(vmid)),
        Some(0xf0)
    );
    assert_eq!(Vmid::new(16), None);
    assert_eq!(
        nbio::doorbell(255, 1023).map(|last| last.index()),
        Some(0x7_fffe)
    );
    assert_eq!(nbio::doorbell(0, 1024), None);
    assert!(Hqd::user(31).is_some() && Hqd::user(32).is_none());
    assert_eq!(
        [0, 1, 4096, u32::MAX].map(|size| Bounded::log2(size).get()),
        [0, 0, 12, 31]
    );
}

#[test]
fn sdma_and_compute_doorbells_never_meet() {
    let compute: Vec<u32> = nbio::compute_doorbell_slots().collect();
    assert_eq!(compute.len(), 736);
    let mut sdma: Vec<u32> = (0..chip::SDMA_ENGINES)
        .flat_map(|engine| {
            (0..chip::SDMA_SLOTS).map(move |nth| nbio::sdma_doorbell_slot(engine, nth))
        })
        .collect();
    sdma.sort_unstable();
    sdma.dedup();
    assert_eq!(sdma.len(), 16);
    assert!(sdma
        .iter()
        .all(|slot| *slot < 1024 && !compute.contains(slot)));
}

#[test]
fn the_trap_handler_is_what_its_source_assembles_to() {
    for chip in chips::CHIPS {
        check_trap_handler(chip);
    }
}

fn check_trap_handler(chip: &chip::Chip) {
    let version = chip.gfx_target_version;
    let target = format!("-mcpu=gfx9{}{:x}", version / 100 % 100, version % 100);
    let flag = if version < 90400 { "ttmp11" } else { "ttmp13" };
    let mut assembler = Command::new("llvm-mc")
        .args(["-triple=amdgcn-amd-amdhsa", &target, "-show-encoding"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = assembler.stdin.take().unwrap();
    include_str!("../../../../src/hw/trap.rs")
        .lines()
        .filter_map(|line| {
            line.split_once("// ")
                .filter(|(code, _)| code.contains(','))
        })
        .for_each(|(_, source)| writeln!(input, "{}", source.replace("ttmp11", flag)).unwrap());
    drop(input);

    let listing = String::from_utf8(assembler.wait_with_output().unwrap().stdout).unwrap();
    let assembled: Vec<u8> = (listing.lines())
        .filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'))
        .flat_map(|bytes| {
            bytes
                .split(',')
                .map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap())
        })
        .collect();
    let image = trap::image(&chip.debug).map(u32::to_le_bytes);
    let descriptor = (trap::EMPTY_KERNEL - trap::PAGE_ADDRESS) as usize;
    let (code, padding) = image.as_flattened()[..descriptor].split_at(assembled.len());
    assert_eq!(code, assembled);
    assert!(padding.iter().all(|&byte| byte == 0));
}
