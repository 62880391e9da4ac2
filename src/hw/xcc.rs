// SPDX-License-Identifier: GPL-2.0

//! A chip's compute dies, of which each has a command processor, a GFXHUB and shader engines.
//!
//! They work as one: each queue is loaded into the same slot of all, in the same VMID.

use super::{
    chip::base,
    discovery::{self, IpBlock},
    Reg,
};

/// The most whose registers fit the part of the BAR that the driver maps.
pub(crate) const MAX_XCCS: u32 = 2;
/// How far each one's registers lie above those of the one before.
const DISTANCE: u32 = 0x1_0000;

impl Reg {
    /// Whether each XCC has its own. To a packet, this number then means that of its XCC.
    pub(super) fn is_per_xcc(self) -> bool {
        matches!(self.0, 0x2000..0x3400 | 0xa000..DISTANCE)
    }

    /// Where the CPU finds that of `xcc`.
    pub(super) const fn in_xcc(self, xcc: u32) -> Self {
        self.offset(xcc * DISTANCE)
    }
}

/// The XCCs in a discovery table, if they are not too many and are where the driver looks for them.
pub(crate) fn count<'a>(blocks: impl Iterator<Item = IpBlock<'a>>) -> Option<u32> {
    let mut count = 0;
    for block in blocks.filter(|block| block.hw_id == discovery::GC) {
        let expected = base::GC.map(|first| Reg(first).in_xcc(count).0);
        (count < MAX_XCCS && block.bases().take(expected.len()).eq(expected)).then_some(())?;
        count += 1;
    }
    (count > 0).then_some(count)
}
