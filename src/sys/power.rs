// SPDX-License-Identifier: GPL-2.0

//! System sleep for a PCI driver, which `kernel::pci` has no callbacks for.

use core::marker::PhantomData;
use kernel::{
    bindings,
    device::Core,
    driver::{DriverLayout, RegistrationOps},
    error::from_result,
    pci,
    prelude::*,
    types::Opaque,
};

/// The steps of a sleep, in order. User space is frozen throughout.
pub(crate) trait Sleep: pci::Driver {
    /// Runs while all devices still work, and memory can still be swapped out.
    fn prepare(device: &pci::Device<Core<'_>>) -> Result;

    /// Makes the device quiet. It may then lose all its state.
    fn suspend(device: &pci::Device<Core<'_>>) -> Result;

    /// Follows a [`Self::suspend`] that succeeded.
    fn resume(device: &pci::Device<Core<'_>>) -> Result;

    /// Follows a [`Self::prepare`] that succeeded, even if the sleep was then given up.
    fn complete(device: &pci::Device<Core<'_>>);
}

/// Registers `T` as [`pci::Adapter`] does, together with its [`Sleep`] steps.
pub(crate) struct Adapter<T>(PhantomData<T>);

// SAFETY: The layout is that of `pci::Adapter`.
unsafe impl<T: Sleep> DriverLayout for Adapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = T::Data<'bound>;
    const DEVICE_DRIVER_OFFSET: usize = pci::Adapter::<T>::DEVICE_DRIVER_OFFSET;
}

// SAFETY: Both functions end in those of `pci::Adapter`.
unsafe impl<T: Sleep> RegistrationOps for Adapter<T> {
    unsafe fn register(
        driver: &Opaque<Self::DriverType>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: The driver is not yet registered, and the table lives as long as the module.
        unsafe {
            (*driver.get()).driver.pm = const { &Self::OPERATIONS };
            pci::Adapter::<T>::register(driver, name, module)
        }
    }

    unsafe fn unregister(driver: &Opaque<Self::DriverType>) {
        // SAFETY: By the caller's promise, `register` succeeded.
        unsafe { pci::Adapter::<T>::unregister(driver) }
    }
}

/// Declares a callback that passes its device to `$step`.
macro_rules! callback {
    ($name:ident -> $output:ty, $step:expr) => {
        /// # Safety
        ///
        /// `device` is a PCI device that is bound to `T`, and the caller holds its lock.
        unsafe extern "C" fn $name(device: *mut bindings::device) -> $output {
            // SAFETY: By the caller's promise. `pci::Device` is a transparent `struct pci_dev`.
            $step(unsafe {
                &*kernel::container_of!(device, bindings::pci_dev, dev)
                    .cast::<pci::Device<Core<'_>>>()
            })
        }
    };
}

fn status(result: Result) -> c_int {
    from_result(|| result.map(|()| 0))
}

impl<T: Sleep> Adapter<T> {
    const OPERATIONS: bindings::dev_pm_ops = bindings::dev_pm_ops {
        prepare: Some(Self::prepare),
        complete: Some(Self::complete),
        suspend: Some(Self::suspend),
        resume: Some(Self::resume),
        // Hibernation takes the same steps.
        freeze: Some(Self::suspend),
        thaw: Some(Self::resume),
        poweroff: Some(Self::suspend),
        restore: Some(Self::resume),
        ..pin_init::zeroed()
    };

    callback!(prepare -> c_int, |device| status(T::prepare(device)));
    callback!(suspend -> c_int, |device| status(T::suspend(device)));
    callback!(resume -> c_int, |device| status(T::resume(device)));
    callback!(complete -> (), T::complete);
}
