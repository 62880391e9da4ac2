// SPDX-License-Identifier: GPL-2.0

//! The structures and constants of `uapi/rkfd.h`, as `build.rs` generates them.

pub use bindings::*;

#[allow(dead_code, non_camel_case_types)]
mod bindings {
    use zerocopy::{FromBytes, IntoBytes};

    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

/// Each ioctl's command, and the name of its macro.
const IOCTLS: &[(u32, &str)] = include!(concat!(env!("OUT_DIR"), "/ioctls.rs"));

/// The name of the ioctl whose `_IOC_NR` is `number`. Mainline's go without their prefix.
pub fn ioctl_name(number: u32) -> String {
    let mut ioctls = IOCTLS.iter();
    match ioctls.find(|(command, _)| command & 0xff == number) {
        Some((_, name)) if number < AMDKFD_COMMAND_END => name.replacen("AMDKFD_IOC_", "", 1),
        Some((_, name)) => name.to_string(),
        None => format!("ioctl {number:#04x}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ioctls_have_the_names_that_the_manual_gives() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../Documentation/abi.rst");
        let manual = std::fs::read_to_string(manual).unwrap();
        let rows: Vec<_> = manual.lines().filter(|row| row.starts_with("0x")).collect();
        assert_eq!(rows.len(), IOCTLS.len());
        for row in rows {
            let number = u32::from_str_radix(&row[2..4], 16).unwrap();
            assert_eq!(ioctl_name(number), row.split(' ').nth(1).unwrap());
        }
        assert_eq!(ioctl_name(0), "ioctl 0x00");
    }
}
