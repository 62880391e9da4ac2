// SPDX-License-Identifier: GPL-2.0

//! A PCI interrupt that can be replaced while the device is bound.
//!
//! The `kernel` crate's handler borrows its vectors, which borrow the binding, so neither can be
//! kept behind a lock and exchanged.

use kernel::{
    bindings,
    error::to_result,
    irq::{Handler, IrqReturn},
    pci::{self, IrqType},
    prelude::*,
    sync::{aref::ARef, Arc},
};

use super::pci::{as_raw, Function};

/// One allocated vector.
struct Vector(ARef<pci::Device>);

impl Drop for Vector {
    fn drop(&mut self) {
        // SAFETY: `Line::new` allocated the vector, and no handler uses it any more.
        unsafe { bindings::pci_free_irq_vectors(as_raw(&self.0)) };
    }
}

/// A function's one interrupt, with its handler. Its owner drops it before the device is unbound,
/// and before making another.
///
/// # Invariants
///
/// `irq` is requested with the address of `handler` as its cookie.
pub(crate) struct Line<T: Handler> {
    irq: u32,
    handler: Arc<T>,
    _vector: Vector,
}

impl<T: Handler + Send + 'static> Line<T> {
    /// Sets up an interrupt of one type. `handler` may run before this returns.
    pub(crate) fn new(
        function: &Function,
        kind: IrqType,
        name: &'static CStr,
        handler: Arc<T>,
    ) -> Result<Self> {
        let (kind, flags) = match kind {
            IrqType::Intx => (bindings::PCI_IRQ_INTX, bindings::IRQF_SHARED),
            IrqType::Msi => (bindings::PCI_IRQ_MSI, 0),
            IrqType::MsiX => (bindings::PCI_IRQ_MSIX, 0),
        };
        let bound = function.enter()?;
        // SAFETY: The device is bound to this driver.
        to_result(unsafe { bindings::pci_alloc_irq_vectors(as_raw(&bound), 1, 1, kind) })?;
        let vector = Vector(function.device().into());
        // SAFETY: The device is bound, and has a vector.
        let irq = unsafe { bindings::pci_irq_vector(as_raw(&bound), 0) };
        to_result(irq)?;
        let irq = irq as u32;

        // SAFETY: The name is static, and the cookie is a `T` that outlives the request.
        to_result(unsafe {
            let (name, cookie) = (name.as_char_ptr(), cookie(&handler));
            bindings::request_irq(irq, Some(Self::handle), flags as c_ulong, name, cookie)
        })?;
        Ok(Self {
            irq,
            handler,
            _vector: vector,
        })
    }

    /// # Safety
    ///
    /// `cookie` points to a live `T`.
    unsafe extern "C" fn handle(_: c_int, cookie: *mut c_void) -> bindings::irqreturn_t {
        // SAFETY: By the function's contract.
        let result: IrqReturn = unsafe { &*cookie.cast::<T>() }.handle();
        bindings::irqreturn_t(result as c_uint)
    }
}

fn cookie<T>(handler: &Arc<T>) -> *mut c_void {
    Arc::as_ptr(handler).cast_mut().cast()
}

impl<T: Handler> Drop for Line<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. It waits for a running handler.
        unsafe { bindings::free_irq(self.irq, cookie(&self.handler)) };
    }
}
