// SPDX-License-Identifier: GPL-2.0

//! A process's retry faults, which the handler only queues, since serving one sleeps.

use kernel::sync::Arc;

use super::ih::Ih;
use crate::{
    hw,
    logic::ih::{Fault, RetryFault},
    sys::work::Work,
};

/// The retry faults of one process on one GPU. There are none once its registration has ended.
pub(crate) struct RetryFaults {
    ih: Arc<Ih>,
    pasid: u32,
}

impl RetryFaults {
    /// Has `work` run for each fault that carries `pasid`.
    pub(super) fn new(ih: &Arc<Ih>, pasid: u32, work: &Arc<Work>) -> Self {
        if let Some(route) = ih.state.lock().routes.get_mut(&pasid) {
            route.retry_work = Some(work.clone());
        }
        let ih = ih.clone();
        Self { ih, pasid }
    }

    /// The oldest fault, for which [`Self::finish`] is then owed.
    pub(crate) fn take(&self) -> Option<RetryFault> {
        (self.ih.state.lock().routes.get_mut(&self.pasid))?
            .retries
            .pop()
    }

    /// Lets the GPU report the page again. A `fatal` fault stops the process first.
    pub(crate) fn finish(&self, fault: RetryFault, fatal: Option<Fault>) {
        let (hardware, state) = (&self.ih.hardware, &mut *self.ih.state.lock());
        if let Some((route, fatal)) = state.routes.get_mut(&self.pasid).zip(fatal) {
            route.report_fault(hardware, fatal);
        }
        if state.ring.is_some() {
            hw::ih::free_retry_entry(&**hardware, fault.cam_index);
        }
    }
}
