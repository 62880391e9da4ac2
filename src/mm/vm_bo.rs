// SPDX-License-Identifier: GPL-2.0

//! One buffer in one address space, as `drm_gpuvm_bo` is.

use core::ops::Range;
use kernel::{prelude::*, sync::Arc};

use super::{gem::GemObject, peer::PeerLink, revalidate::Followed, vm::Vm};
use crate::logic::pagetable::Access;

/// Makes a buffer and an address space know each other, so that its ranges there follow its moves.
/// Once this is dropped the GPU cannot reach the buffer, even from its TLB.
pub(crate) struct VmBo {
    _followed: Option<Followed>,
    _peer: Option<PeerLink>,
    vm: Arc<Vm>,
    object: Arc<GemObject>,
    key: u64,
}

impl VmBo {
    /// Adds `object` to `vm`, with no range yet.
    pub(crate) fn new(vm: &Arc<Vm>, object: &Arc<GemObject>) -> Result<Self> {
        let user_memory = object.user_memory();
        let _followed = user_memory
            .map(|memory| memory.follow(object.bo()))
            .transpose()?;
        let (mut reservation, is_peer) = (object.reservation.lock(), object.is_peer(vm));
        reservation.links.reserve(1)?;
        let is_behind_bars = is_peer && object.kind.is_on_the_gpu();
        let _peer = is_behind_bars
            .then(|| object.manager().peers.add(object.bo()))
            .transpose()?;
        let key = vm.link(object.clone(), &reservation.storage, is_peer)?;
        reservation.links.push_within_capacity((vm.clone(), key))?;
        Ok(Self {
            _followed,
            _peer,
            vm: vm.clone(),
            object: object.clone(),
            key,
        })
    }

    pub(crate) fn is_in(&self, vm: &Arc<Vm>) -> bool {
        Arc::ptr_eq(&self.vm, vm)
    }

    /// Maps the part of the buffer from `offset` on, which the caller has checked, at `range`.
    pub(crate) fn map(&self, range: Range<u64>, offset: u64, mut access: Access) -> Result {
        access.write &= self.object.is_writable();
        let _reservation = self.object.reservation.lock();
        self.vm.map(self.key, range, offset, access)
    }

    /// Unmaps the range at `start`, or fails with `ENOENT`. Returns whether any is left.
    pub(crate) fn unmap(&self, start: u64) -> Result<bool> {
        let _reservation = self.object.reservation.lock();
        self.vm.unmap(self.key, start)
    }

    /// Calls `visit` with each range, its offset in the buffer, and its rights.
    pub(crate) fn try_for_each_range(
        &self,
        visit: impl FnMut(Range<u64>, u64, Access) -> Result,
    ) -> Result {
        self.vm.try_for_each_range(self.key, visit)
    }

    /// Fails with `EBUSY` if a queue depends on any of the ranges.
    pub(crate) fn check_not_held(&self) -> Result {
        self.vm.check_not_held(self.key)
    }
}

impl Drop for VmBo {
    fn drop(&mut self) {
        let mut reservation = self.object.reservation.lock();
        self.vm.unlink(self.key);
        (reservation.links).retain(|(vm, key)| !(self.is_in(vm) && *key == self.key));
    }
}
