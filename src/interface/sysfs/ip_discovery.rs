// SPDX-License-Identifier: GPL-2.0

//! The tree `ip_discovery` of a PCI device, from which clients learn where its registers are.

use kernel::prelude::{KVec, Result, GFP_KERNEL};

use super::topology::numbered;
use crate::{
    gpu::Hardware,
    hw::discovery::{self, IpBlock},
    sys::sysfs::Directory,
};

/// A chip without a discovery table has no such tree.
pub(crate) fn publish(hardware: &Hardware) -> Result<Option<Directory>> {
    let Some(blocks) = discovery::blocks(&hardware.discovery_table) else {
        return Ok(None);
    };
    let mut root = hardware.function.directory(c"ip_discovery")?;
    let die = numbered(root.child(c"die")?, 0)?;
    let count = blocks.clone().count();
    die.file(c"num_ips", move |file| Ok(writeln!(file, "{count}")?))?;
    for first in blocks.clone().filter(|block| block.instance == 0) {
        let kind = numbered(die, first.hw_id.into())?;
        for block in blocks.clone().filter(|block| block.hw_id == first.hw_id) {
            describe(numbered(kind, block.instance.into())?, block)?;
        }
    }
    Ok(Some(root))
}

fn describe(directory: &mut Directory, block: IpBlock<'_>) -> Result {
    let [major, minor, revision] = block.version.map(usize::from);
    for (name, value) in [
        (c"hw_id", block.hw_id.into()),
        (c"num_instance", block.instance.into()),
        (c"major", major),
        (c"minor", minor),
        (c"revision", revision),
        (c"num_base_addresses", block.bases().len()),
    ] {
        directory.file(name, move |file| Ok(writeln!(file, "{value}")?))?;
    }
    directory.file(c"harvest", |file| Ok(file.write_str("0x0\n")?))?;
    let mut bases = KVec::new();
    for base in block.bases() {
        bases.push(base, GFP_KERNEL)?;
    }
    directory.file(c"base_addr", move |file| {
        bases
            .iter()
            .try_for_each(|base| Ok(writeln!(file, "0x{base:08X}")?))
    })
}
