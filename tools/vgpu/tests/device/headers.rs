// SPDX-License-Identifier: GPL-2.0

//! Compares the model's register numbers with the kernel's AMD headers.

use std::collections::HashMap;
use vgpu::regs::{MMHUB_DISTANCE, TABLE};

fn header(path: &str) -> String {
    let source = std::env::var("RKFD_KERNEL_SOURCE").expect("run this through scripts/env");
    let path = format!("{source}/drivers/gpu/drm/amd/include/{path}");
    std::fs::read_to_string(&path).expect(&path)
}

fn number(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The registers of one header, by name, at their places in this chip.
fn registers(name: &str, block: &str) -> HashMap<String, u32> {
    let bases = header("aldebaran_ip_offset.h");
    let (_, bases) = bases
        .split_once(&format!(" {block}_BASE = {{ {{ {{ {{"))
        .unwrap();
    let bases: Vec<u32> = bases
        .split(',')
        .map_while(|base| number(base.trim()))
        .collect();

    let text = header(&format!("asic_reg/{name}_offset.h"));
    let defines: HashMap<&str, u32> = text
        .lines()
        .filter_map(|line| {
            let mut words = line.strip_prefix("#define ")?.split_whitespace();
            let name = words.next()?;
            Some((
                name.strip_prefix("mm").or(name.strip_prefix("reg"))?,
                number(words.next()?)?,
            ))
        })
        .collect();
    let place = |(name, offset): (&&str, &u32)| {
        let segment = *defines.get(format!("{name}_BASE_IDX").as_str())?;
        Some((name.to_string(), bases.get(segment as usize)? + offset))
    };
    defines.iter().filter_map(place).collect()
}

#[test]
fn every_register_is_where_amd_puts_it() {
    let mmhub = registers("mmhub/mmhub_1_7", "MMHUB");
    for group in TABLE.chunk_by(|a, b| a.header == b.header) {
        let theirs = registers(group[0].header, group[0].block);
        for ours in group {
            assert_eq!(theirs.get(ours.name), Some(&ours.index), "{}", ours.name);
            if (ours.name.starts_with("VM_") || ours.name.starts_with("MC_VM_"))
                && ours.index < 0xa000
            {
                assert_eq!(
                    mmhub[ours.name],
                    ours.index + MMHUB_DISTANCE,
                    "{}",
                    ours.name
                );
            }
        }
    }
}
