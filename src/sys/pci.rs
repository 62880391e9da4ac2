// SPDX-License-Identifier: GPL-2.0

//! A PCI function for objects that outlive its binding, such as open files.

use core::ops::Deref;
use kernel::{
    bindings,
    device::{Bound, Core},
    dma::{Device as _, DmaMask},
    error::to_result,
    pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
};

use super::compat::{new_srcu, srcu};

/// `pci::Device` is a transparent `struct pci_dev`, but keeps the cast to itself.
pub(super) fn as_raw(device: &pci::Device) -> *mut bindings::pci_dev {
    core::ptr::from_ref(device).cast_mut().cast()
}

/// Resets a function that is locked, restores its configuration space, and gives it DMA.
pub(crate) fn reset(device: &pci::Device<Core<'_>>) -> Result {
    // SAFETY: `Core` means that the device lock is held.
    to_result(unsafe { bindings::pci_reset_function_locked(as_raw(device)) })?;
    device.set_master();
    Ok(())
}

/// A PCI function, and whether this driver is still bound to it.
///
/// # Invariants
///
/// The device stays bound for an SRCU grace period of `users` after `bound` is cleared.
#[pin_data]
pub(crate) struct Function {
    device: ARef<pci::Device>,
    bound: AtomicFlag,
    vector_claimed: AtomicFlag,
    #[pin]
    users: srcu::Srcu,
}

impl Function {
    /// The device, for what needs no binding.
    pub(crate) fn device(&self) -> &pci::Device {
        &self.device
    }

    /// Holds unbinding off while the result lives, or fails with `ENODEV`. The holder may sleep.
    pub(crate) fn enter(&self) -> Result<Entered<'_>> {
        let guard = self.users.read_lock();
        if !self.bound.load(Relaxed) {
            return Err(ENODEV);
        }
        // SAFETY: The context is only a marker, and by the type invariant `guard` makes it true.
        let device = unsafe { &*as_raw(&self.device).cast::<pci::Device<Bound>>() };
        Ok(Entered {
            device,
            _guard: guard,
        })
    }

    /// Resets the function, restores its configuration space and gives it DMA again. Fails with
    /// `EAGAIN` rather than wait for the device lock, whose holder may be waiting for the caller.
    pub(crate) fn try_reset(&self) -> Result {
        let device = self.enter()?;
        // SAFETY: The device is bound to this driver.
        unsafe {
            to_result(bindings::pci_try_reset_function(as_raw(&device)))?;
            bindings::pci_set_master(as_raw(&device));
        }
        Ok(())
    }

    /// Grants the interrupt vector to the first caller, and `EBUSY` to all others.
    pub(super) fn claim_vector(&self) -> Result {
        (!self.vector_claimed.xchg(true, Relaxed))
            .then_some(())
            .ok_or(EBUSY)
    }

    /// Takes DMA away from the function.
    pub(crate) fn stop_dma(&self) {
        if let Ok(device) = self.enter() {
            // SAFETY: The device is bound to this driver.
            unsafe { bindings::pci_clear_master(as_raw(&device)) };
        }
    }

    /// Creates a directory in the device's own in sysfs.
    pub(crate) fn directory(&self, name: &CStr) -> Result<super::sysfs::Directory> {
        let device = self.enter()?;
        // SAFETY: A device that is bound is in sysfs.
        unsafe { super::sysfs::Directory::under(&raw mut (*as_raw(&device)).dev.kobj, name) }
    }

    /// The PCI domain.
    pub(crate) fn domain(&self) -> u32 {
        // SAFETY: A device holds a reference to its bus.
        unsafe { rkfd_pci_domain(as_raw(&self.device)) as u32 }
    }
}

extern "C" {
    fn rkfd_pci_domain(device: *mut bindings::pci_dev) -> c_int;
}

/// Proof that the device is bound.
pub(crate) struct Entered<'a> {
    device: &'a pci::Device<Bound>,
    _guard: srcu::Guard<'a>,
}

impl Deref for Entered<'_> {
    type Target = pci::Device<Bound>;

    fn deref(&self) -> &Self::Target {
        self.device
    }
}

/// An enabled function. Dropping it, which the binding's data does at the latest, disables it.
pub(crate) struct Enabled<'bound> {
    function: Arc<Function>,
    device: &'bound pci::Device<Bound>,
}

impl<'bound> Enabled<'bound> {
    /// Enables and resets the function, and lets it reach `dma_bits` of bus addresses.
    pub(crate) fn new(device: &'bound pci::Device<Core<'_>>, dma_bits: u32) -> Result<Self> {
        let function = try_pin_init!(Function {
            device: device.into(),
            bound: AtomicFlag::new(true),
            vector_claimed: AtomicFlag::new(false),
            users <- new_srcu!(),
        });
        let function = Arc::pin_init(function, GFP_KERNEL)?;
        let mask = DmaMask::try_new(dma_bits)?;

        device.enable_device_mem()?;
        // INVARIANT: This cannot outlive the binding, and dropping it waits for the users.
        let enabled = Self { function, device };
        // SAFETY: Nothing is mapped for DMA yet.
        unsafe { device.dma_set_mask_and_coherent(mask) }?;
        // SAFETY: As above. The device has page tables, so a segment may be of any length.
        unsafe { device.dma_set_max_seg_size(u32::MAX) };
        reset(device)?;
        Ok(enabled)
    }

    /// The handle for those who may outlive the binding.
    pub(crate) fn function(&self) -> &Arc<Function> {
        &self.function
    }
}

impl Drop for Enabled<'_> {
    fn drop(&mut self) {
        // Disabling would leave DMA on if someone else has enabled the function too.
        self.function.stop_dma();
        self.function.bound.store(false, Relaxed);
        self.function.users.synchronize_expedited();
        // SAFETY: `new` enabled the device, which is still bound.
        unsafe { bindings::pci_disable_device(as_raw(self.device)) };
    }
}
