// SPDX-License-Identifier: GPL-2.0

//! AMD's headers in the installed kernel source, against which the driver's numbers are checked.

use std::{collections::HashMap, env, fs};

/// The text of a file under AMD's include directory.
pub(crate) fn read(name: &str) -> String {
    let source = env::var("RKFD_KERNEL_SOURCE").expect("run this through scripts/env");
    let path = format!("{source}/drivers/gpu/drm/amd/include/{name}");
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The numeric `#define`s of one block's offset and mask headers.
pub(crate) struct Block(HashMap<String, u32>);

impl Block {
    pub(crate) fn load(name: &str) -> Self {
        let text = read(&format!("asic_reg/{name}_offset.h"))
            + &read(&format!("asic_reg/{name}_sh_mask.h"));
        let define = |line: &str| {
            let mut words = line.strip_prefix("#define")?.split_whitespace();
            let (name, value) = (words.next()?, words.next()?.trim_end_matches('L'));
            let value = value
                .strip_prefix("0x")
                .map_or(value.parse(), |hex| u32::from_str_radix(hex, 16));
            let name = name
                .strip_prefix("mm")
                .or(name.strip_prefix("reg"))
                .unwrap_or(name);
            Some((name.to_owned(), value.ok()?))
        };
        Self(text.lines().filter_map(define).collect())
    }

    pub(crate) fn check_register(&self, name: &str, segment: u32, offset: u32) {
        assert_eq!(self.0.get(name), Some(&offset), "offset of {name}");
        assert_eq!(
            self.0.get(&format!("{name}_BASE_IDX")),
            Some(&segment),
            "segment of {name}"
        );
    }

    pub(crate) fn check_field(&self, register: &str, field: &str, mask: u32) {
        assert_eq!(
            self.0.get(&format!("{register}__{field}_MASK")),
            Some(&mask),
            "{register}.{field}"
        );
    }
}
