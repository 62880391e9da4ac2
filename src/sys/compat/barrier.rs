// SPDX-License-Identifier: GPL-2.0

//! Memory barriers that name their ordering, for kernels before 7.3.

extern "C" {
    fn rkfd_dma_barrier(reads: bool, writes: bool);
    fn rkfd_mb();
}

/// Which accesses a barrier orders.
pub(crate) enum Ordering {
    Read,
    Write,
    Full,
}

pub(crate) use Ordering::*;

/// Orders accesses to memory that a device shares.
pub(crate) fn dma_mb(ordering: Ordering) {
    // SAFETY: A barrier has no preconditions.
    unsafe { rkfd_dma_barrier(!matches!(ordering, Write), !matches!(ordering, Read)) }
}

/// Orders all accesses, those to write-combining memory too.
pub(crate) fn mb(_: Ordering) {
    // SAFETY: A barrier has no preconditions.
    unsafe { rkfd_mb() }
}

/// Orders all accesses for other CPUs.
pub(crate) fn smp_mb(_: kernel::sync::atomic::Full) {
    kernel::sync::barrier::smp_mb();
}
