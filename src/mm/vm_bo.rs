// SPDX-License-Identifier: GPL-2.0

//! One buffer in one address space, as `drm_gpuvm_bo` is.

use core::ops::Range;
use kernel::{prelude::*, sync::Arc};

use super::{gem::GemObject, vm::Vm};
use crate::logic::pagetable::Access;

/// Makes a buffer and an address space know each other, so that its ranges there follow its moves.
/// Once this is dropped the GPU cannot reach the buffer, even from its TLB.
pub(crate) struct VmBo {
    vm: Arc<Vm>,
    object: Arc<GemObject>,
    key: u64,
}

impl VmBo {
    /// Adds `object` to `vm`, with no range yet.
    pub(crate) fn new(vm: &Arc<Vm>, object: &Arc<GemObject>) -> Result<Self> {
        let mut reservation = object.reservation.lock();
        reservation.links.reserve(1)?;
        let is_peer = object.is_peer(vm);
        if is_peer {
            // GPUs cannot reach each other's VRAM, so they meet in system memory.
            object.manager().evict(object, &mut reservation)?;
        }
        let key = vm.link(object.clone(), &reservation.storage, is_peer);
        let key = key.inspect_err(|_| object.manager().restore_soon())?;
        reservation.links.push_within_capacity((vm.clone(), key))?;
        Ok(Self {
            vm: vm.clone(),
            object: object.clone(),
            key,
        })
    }

    pub(crate) fn is_in(&self, vm: &Arc<Vm>) -> bool {
        Arc::ptr_eq(&self.vm, vm)
    }

    /// Maps the part of the buffer from `offset` on, which the caller has checked, at `range`.
    pub(crate) fn map(&self, range: Range<u64>, offset: u64, access: Access) -> Result {
        let _reservation = self.object.reservation.lock();
        self.vm.map(self.key, range, offset, access)
    }

    /// Unmaps the range at `start`, or fails with `ENOENT`. Returns whether any is left.
    pub(crate) fn unmap(&self, start: u64) -> Result<bool> {
        let _reservation = self.object.reservation.lock();
        self.vm.unmap(self.key, start)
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
        if self.object.is_peer(&self.vm) {
            self.object.manager().restore_soon();
        }
    }
}
