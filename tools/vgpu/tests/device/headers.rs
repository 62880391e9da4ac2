// SPDX-License-Identifier: GPL-2.0

//! Compares the model's register numbers with the kernel's AMD headers.

use std::collections::HashMap;
use vgpu::chip::{Chip, CHIPS};
use vgpu::regs::{MMHUB_DISTANCE, TABLE};

fn header(path: &str) -> String {
    let source = std::env::var("RKFD_KERNEL_SOURCE").expect("run this through scripts/env");
    let path = format!("{source}/drivers/gpu/drm/amd/include/{path}");
    std::fs::read_to_string(&path).expect(&path)
}

fn number(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// Where the segments of a block start: by the chip's own table, or else by AMD's list for it.
fn bases(chip: &Chip, block: &str) -> Vec<u32> {
    if chip.base_header.is_empty() {
        let ids = header("soc15_hw_ip.h");
        let name = format!(
            "{}_HWID",
            block.replace("NBIO", "NBIF").replace("SDMA1", "SDMA0")
        );
        let define = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            (words.get(1) == Some(&name.as_str())).then(|| words[2].parse::<u16>().unwrap())
        };
        let id = ids.lines().find_map(define);
        let mut instances = chip.ip_blocks.iter().filter(|it| Some(it.0) == id);
        let instance = instances.nth((block == "SDMA1").into());
        return instance.map_or(Vec::new(), |it| it.2.to_vec());
    }
    let text = header(chip.base_header).replace([' ', '\t'], "");
    let Some((_, list)) = text.split_once(&format!("IP_BASE{block}_BASE={{{{{{{{")) else {
        return Vec::new();
    };
    list.split(',').map_while(number).collect()
}

/// The registers of one header, by name, at their places in the chip.
fn registers(chip: &Chip, name: &str, block: &str) -> HashMap<String, u32> {
    let bases = bases(chip, block);
    let other = chip.headers.iter().find(|(common, _)| *common == name);
    let name = other.map_or(name, |(_, own)| own);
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

/// A register that a chip's header lacks, or has under another name, is not checked for that chip.
#[test]
fn every_register_is_where_amd_puts_it() {
    let (mut wrong, mut checked) = (Vec::new(), HashMap::new());
    for chip in CHIPS {
        let mmhub = registers(chip, "mmhub/mmhub_1_7", "MMHUB");
        for group in TABLE.chunk_by(|a, b| a.header == b.header) {
            let theirs = registers(chip, group[0].header, group[0].block);
            for ours in group {
                let names = [ours.name.to_owned(), ours.name.replace("SDMA0_", "SDMA_")];
                let index = names.iter().find_map(|name| theirs.get(name));
                let twin = mmhub.get(ours.name).filter(|_| ours.index < 0xa000);
                for (index, known_as) in [(index, ours.index), (twin, ours.index + MMHUB_DISTANCE)]
                {
                    let Some(&index) = index else { continue };
                    *checked.entry(ours.name).or_insert(0) += 1;
                    if vgpu::known_as(chip, index) != known_as {
                        wrong.push(format!("{} of {}", ours.name, chip.name));
                    }
                }
            }
        }
    }
    // amdgpu knows better than the header for one. The other only bounds a range.
    let excused = [
        "IH_RETRY_INT_CAM_CNTL of gfx90a",
        "MC_VM_L2_PERFCOUNTER0_CFG of gfx942",
    ];
    assert_eq!(wrong, excused);
    assert_eq!(checked.len(), TABLE.len());
    assert!(checked.values().sum::<usize>() > (CHIPS.len() - 1) * TABLE.len());
}
