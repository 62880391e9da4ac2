// SPDX-License-Identifier: GPL-2.0

//! Who may profile what on one GPU. It is bound with each VMID, so a change pauses its client.

use super::process::ProcessState;
use crate::{
    hw::{kiq::Batch, perfmon, Vmid},
    sys::coherent::SharedDwords,
};

/// Processes are named by their indices.
#[derive(Default)]
pub(super) struct Profiling {
    /// The process whose counters may count the waves of all.
    pub(super) holder: Option<u8>,
    /// It has asked that all queues be counted.
    pub(super) counts_all: bool,
    /// The process that streams counters, and the ring while the device is bound.
    pub(super) streamer: Option<u8>,
    pub(super) ring: Option<SharedDwords>,
    /// Where the device takes that process to be.
    spm_vmid: Vmid,
}

impl Profiling {
    /// Sets up `vmid`, which is selected, for `process`.
    pub(super) fn bind(
        &mut self,
        batch: &mut impl Batch,
        vmid: Vmid,
        process: u8,
        own: &mut ProcessState,
    ) {
        if !core::mem::replace(&mut own.has_been_bound, true) {
            perfmon::reset(batch);
        }
        perfmon::set_reach(batch, vmid, self.holder == Some(process));
        let streams = self.streamer == Some(process);
        if streams || self.spm_vmid == vmid {
            self.spm_vmid = if streams { vmid } else { Vmid::default() };
            perfmon::set_spm_vmid(batch, self.spm_vmid);
        }
    }
}
