// SPDX-License-Identifier: GPL-2.0

//! A PCI interrupt that can be replaced while the device is bound.
//!
//! The `kernel` crate's handler borrows its vectors, which borrow the binding, so neither can be
//! kept behind a lock and exchanged.

use kernel::{
    bindings,
    devres::Devres,
    error::to_result,
    irq::IrqReturn,
    pci::{self, IrqType},
    prelude::*,
    sync::{aref::ARef, Arc},
};

use super::pci::{as_raw, Function};

/// What serves an interrupt.
pub(crate) trait Handler: Sync {
    /// Runs with interrupts off.
    fn handle(&self) -> IrqReturn;
}

/// A function's one interrupt vector, which it takes to request an interrupt.
///
/// # Invariants
///
/// It holds `function`'s claim on the vector, so that no two requests exist at a time.
pub(crate) struct Line<T: Handler + Send + 'static> {
    /// Unbinding frees the request, if nothing has before.
    request: Option<Devres<Request<T>>>,
    function: Arc<Function>,
}

impl<T: Handler + Send + 'static> Line<T> {
    /// Fails with `EBUSY` if `function` has had a line.
    pub(crate) fn new(function: &Arc<Function>) -> Result<Self> {
        function.claim_vector()?;
        Ok(Self {
            request: None,
            function: function.clone(),
        })
    }

    /// Frees the interrupt, and waits for its handler.
    pub(crate) fn free(&mut self) {
        self.request = None;
    }

    /// Replaces the interrupt with one of type `kind`. `handler` may run before this returns.
    pub(crate) fn request(
        &mut self,
        kind: IrqType,
        name: &'static CStr,
        handler: Arc<T>,
    ) -> Result {
        self.free();
        let (kind, flags) = match kind {
            IrqType::Intx => (bindings::PCI_IRQ_INTX, bindings::IRQF_SHARED),
            IrqType::Msi => (bindings::PCI_IRQ_MSI, 0),
            IrqType::MsiX => (bindings::PCI_IRQ_MSIX, 0),
        };
        let bound = self.function.enter()?;
        // SAFETY: The device is bound to this driver, and by the type invariant has no vector.
        to_result(unsafe { bindings::pci_alloc_irq_vectors(as_raw(&bound), 1, 1, kind) })?;
        let vector = Vector(self.function.device().into());
        // SAFETY: The device is bound, and has a vector.
        let irq = unsafe { bindings::pci_irq_vector(as_raw(&bound), 0) };
        to_result(irq)?;
        let irq = irq as u32;

        // SAFETY: The name is static, and the cookie is a `T` that outlives the request.
        to_result(unsafe {
            let (name, cookie) = (name.as_char_ptr(), cookie(&handler));
            bindings::request_irq(irq, Some(handle::<T>), flags as c_ulong, name, cookie)
        })?;
        let request = Request {
            irq,
            handler,
            _vector: vector,
        };
        self.request = Some(Devres::new(bound.as_ref(), request)?);
        Ok(())
    }
}

/// One allocated vector.
struct Vector(ARef<pci::Device>);

impl Drop for Vector {
    fn drop(&mut self) {
        // SAFETY: `Line::request` allocated the vector, and no handler uses it any more.
        unsafe { bindings::pci_free_irq_vectors(as_raw(&self.0)) };
    }
}

/// # Invariants
///
/// `irq` is requested with the address of `handler` as its cookie.
struct Request<T> {
    irq: u32,
    handler: Arc<T>,
    _vector: Vector,
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. It waits for a running handler.
        unsafe { bindings::free_irq(self.irq, cookie(&self.handler)) };
    }
}

fn cookie<T>(handler: &Arc<T>) -> *mut c_void {
    Arc::as_ptr(handler).cast_mut().cast()
}

/// # Safety
///
/// `cookie` points to a live `T`.
unsafe extern "C" fn handle<T: Handler>(_: c_int, cookie: *mut c_void) -> bindings::irqreturn_t {
    // SAFETY: By the function's contract.
    let result = unsafe { &*cookie.cast::<T>() }.handle();
    // SAFETY: `IrqReturn` has the size and the values of `enum irqreturn`.
    unsafe { core::mem::transmute::<IrqReturn, bindings::irqreturn_t>(result) }
}
