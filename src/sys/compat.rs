// SPDX-License-Identifier: GPL-2.0

//! The parts of the `kernel` crate that differ between the kernels that rkfd builds for.
//!
//! Each has its newest form here. `Kbuild` sets `has_NAME` for what the crate has, and the
//! submodules stand in for the rest.

use core::borrow::Borrow;
use kernel::{bindings, dma::Coherent, error::Error, module_param::ModuleParamAccess, pci};

#[cfg(not(has_dma_mb))]
pub(crate) mod barrier;
#[cfg(not(has_PollCondVarBox))]
mod poll;
#[cfg(not(has_SpinLockIrqBackend))]
mod spinlock;
#[cfg(not(has_new_srcu))]
pub(super) mod srcu;

#[cfg(has_dma_mb)]
pub(crate) use kernel::sync::barrier;
#[cfg(has_PollCondVarBox)]
pub(crate) use kernel::sync::poll::PollCondVarBox;
#[cfg(has_SpinLockIrqBackend)]
pub(crate) use kernel::{new_spinlock_irq, sync::SpinLockIrq};
#[cfg(has_new_srcu)]
pub(super) use kernel::{new_srcu, sync::srcu};

#[cfg(not(has_PollCondVarBox))]
pub(crate) use poll::PollCondVarBox;
#[cfg(not(has_SpinLockIrqBackend))]
pub(crate) use spinlock::{new_spinlock_irq, SpinLockIrq};
#[cfg(not(has_new_srcu))]
pub(super) use srcu::new_srcu;

/// A BAR that is unmapped when the device is unbound.
#[cfg(has_DevresBar)]
pub(crate) type DevresBar<const SIZE: usize> = pci::DevresBar<SIZE>;
#[cfg(not(has_DevresBar))]
pub(crate) type DevresBar<const SIZE: usize> = kernel::devres::Devres<pci::Bar<'static, SIZE>>;

/// What a PCI driver's `probe` is told of the matching entry of its table.
#[cfg(has_info_unchecked_opt)]
pub(crate) type IdInfo<'a, T> = Option<&'a T>;
#[cfg(not(has_info_unchecked_opt))]
pub(crate) type IdInfo<'a, T> = &'a T;

/// Defines a table of PCI IDs, and exports it for `modprobe`.
macro_rules! pci_device_table {
    ($name:ident, $($rest:tt)*) => {
        #[cfg(has_info_unchecked_opt)]
        kernel::pci_device_table!($name, $($rest)*);
        #[cfg(not(has_info_unchecked_opt))]
        kernel::pci_device_table!($name, MODULE_PCI_TABLE, $($rest)*);
    };
}
pub(crate) use pci_device_table;

/// The value of a module parameter, which older kernels give by reference.
pub(crate) fn parameter<T: Copy>(access: &ModuleParamAccess<T>) -> T {
    *Borrow::<T>::borrow(&access.value())
}

/// `EOPNOTSUPP`.
pub(crate) fn not_supported() -> Error {
    Error::from_errno(-(bindings::EOPNOTSUPP as i32))
}

/// `EADDRINUSE`.
pub(crate) fn address_in_use() -> Error {
    Error::from_errno(-(bindings::EADDRINUSE as i32))
}

/// `EALREADY`.
pub(crate) fn already() -> Error {
    Error::from_errno(-(bindings::EALREADY as i32))
}

/// `ENODATA`.
pub(crate) fn no_data() -> Error {
    Error::from_errno(-(bindings::ENODATA as i32))
}

/// `ECANCELED`.
pub(crate) fn cancelled() -> Error {
    Error::from_errno(-(bindings::ECANCELED as i32))
}

/// `ETIME`.
pub(crate) fn expired() -> Error {
    Error::from_errno(-(bindings::ETIME as i32))
}

/// Waits for a grace period of RCU.
pub(super) fn synchronize_rcu() {
    // SAFETY: It has no preconditions.
    unsafe { bindings::synchronize_rcu() }
}

/// The bus address of coherent memory.
pub(super) fn dma_address(memory: &Coherent<[u32]>) -> u64 {
    #[cfg(has_dma_handle)]
    return memory.dma_handle();
    #[cfg(not(has_dma_handle))]
    memory.dma_address()
}
