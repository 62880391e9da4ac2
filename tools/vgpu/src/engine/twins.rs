// SPDX-License-Identifier: GPL-2.0

//! A queue that is loaded into each XCC, from descriptors that lie a stride apart.
//!
//! For AQL each twin runs its share of every dispatch. The first leads: it alone waits for
//! barriers and signals, talks to the runtime and retires packets. A PM4 queue runs in one XCC,
//! and its twins stand by. How firmware keeps twins in step is not public. The model keeps a
//! ledger in the leader's MQD, which lasts while the queue has no slot.

use super::waves::MAX_IN_FLIGHT;
use crate::chip::MAX_XCCS;
use crate::fabric::memory::VmContext;
use crate::fabric::{Fabric, Stall};
use crate::report::report;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// `compute_current_logic_xcc_id`, and two further on `compute_tg_chunk_size`.
const MQD_SHARE: u64 = 4 * 39;
/// `pm4_target_xcc_in_xcp`, and then `cp_mqd_stride_size`.
const MQD_TARGET: u64 = 4 * 225;
/// Reserved dwords.
const MQD_LEDGER: u64 = 4 * 264;

/// What the twins of an AQL queue tell each other. It counts packets as the read index does.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ledger {
    /// Not zero while the leader has a slot, and has brought the rest up to date.
    pub is_open: u64,
    /// The packets that the leader has let start.
    pub started: u64,
    /// Those of which each follower has done its share.
    pub done: [u64; MAX_XCCS],
    /// The numbers by which the checker knows those in flight.
    pub checked: [u32; MAX_IN_FLIGHT],
}

#[derive(Clone, Copy)]
pub struct Twins {
    /// Of the workgroups that are dealt to the XCCs in turn, this twin gets those with this number.
    pub share: u32,
    /// For PM4, the XCC that runs the queue.
    pub(super) target: u32,
    ledger: u64,
}

impl Twins {
    /// The bytes from the MQD at `mqd` to that of its next twin, or zero if it has none.
    pub fn stride(fabric: &mut Fabric, mqd: u64) -> Result<u64, Stall> {
        if fabric.shape.xccs == 1 || mqd == 0 {
            return Ok(0);
        }
        Ok(fabric
            .read_u32(VmContext::KERNEL, mqd.wrapping_add(MQD_TARGET + 4))?
            .into())
    }

    /// Reads the MQD at `mqd`, which is that of `xcc`.
    pub(super) fn load(
        fabric: &mut Fabric,
        xcc: u8,
        mqd: u64,
        aql: bool,
    ) -> Result<Option<Self>, Stall> {
        let stride @ 1.. = Self::stride(fabric, mqd)? else {
            return Ok(None);
        };
        let mut read = |offset| fabric.read_u32(VmContext::KERNEL, mqd + offset);
        let (share, chunk, target) = (read(MQD_SHARE)?, read(MQD_SHARE + 8)?, read(MQD_TARGET)?);
        let xccs = fabric.shape.xccs;
        if aql && (share >= xccs || chunk != 1) {
            report!("a queue cannot have share {share} of {xccs}, in chunks of {chunk} workgroups");
            return Err(Stall::BadPacket);
        }
        Ok(Some(Self {
            share,
            target: target % xccs,
            ledger: (mqd + MQD_LEDGER).wrapping_sub(stride * u64::from(xcc)),
        }))
    }

    pub fn read(self, fabric: &mut Fabric) -> Result<Ledger, Stall> {
        let mut ledger = Ledger::new_zeroed();
        fabric.read(VmContext::KERNEL, self.ledger, ledger.as_mut_bytes())?;
        Ok(ledger)
    }

    pub fn update(
        self,
        fabric: &mut Fabric,
        change: impl FnOnce(&mut Ledger),
    ) -> Result<(), Stall> {
        let mut ledger = self.read(fabric)?;
        change(&mut ledger);
        fabric.write(VmContext::KERNEL, self.ledger, ledger.as_bytes())
    }
}
