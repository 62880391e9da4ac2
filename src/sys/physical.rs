// SPDX-License-Identifier: GPL-2.0

//! Physical memory on loan. Only its owners in `sys` can make these, and each borrows its owner.

use core::marker::PhantomData;

use super::runs::Run;

/// How the CPU accesses memory. All but RAM belongs to the device, and goes when it does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caching {
    Cached,
    WriteCombining,
    Uncached,
}

/// Contiguous physical memory that user space may be given for `'a`.
pub(crate) struct Frames<'a> {
    pub(super) address: u64,
    pub(super) size: u64,
    pub(super) caching: Caching,
    _owner: PhantomData<&'a ()>,
}

impl Frames<'_> {
    /// # Safety
    ///
    /// For the lifetime of the result, any write to the range leaves the kernel unharmed.
    pub(super) unsafe fn new(address: u64, size: u64, caching: Caching) -> Self {
        Self {
            address,
            size,
            caching,
            _owner: PhantomData,
        }
    }
}

/// What kind of memory a device is given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DmaKind {
    Ram,
    ReadOnlyRam,
}

/// Physical memory that a device may be given for `'a`.
pub(crate) struct DmaRuns<'a> {
    pub(super) runs: &'a [Run],
    pub(super) kind: DmaKind,
}
