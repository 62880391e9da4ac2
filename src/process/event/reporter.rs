// SPDX-License-Identifier: GPL-2.0

//! Telling a runtime of its queues' exceptions, once it has called `RUNTIME_ENABLE`.
//!
//! The header of a queue's save area names a word to add the reasons to, and an event to set. Both
//! are in the process's memory, out of an interrupt handler's reach, so a worker does that.

use core::mem::offset_of;
use kernel::{mm::Mm, prelude::*, sync::Arc, uaccess::UserSlice};

use super::Events;
use crate::{
    abi::kfd_context_save_area_header as Header,
    log::ratelimited,
    process::exception::{ExceptionRoute, QueueKey},
    sys::{
        task::{self, Identity},
        work::Worker,
    },
};

impl Events {
    /// Adds the queue that the process knows as `id`, while the result lives.
    pub(crate) fn route_exceptions(
        &self,
        key: QueueKey,
        id: u32,
        save_address: Option<u64>,
    ) -> Result<ExceptionRoute> {
        (self.exceptions).add_queue(key, id, save_address, &self.report)
    }

    /// Writes the reports into `mm`, the caller's, for as long as the result lives.
    pub(crate) fn start_reporter(self: &Arc<Self>, mm: &Mm) -> Result<Worker> {
        let (events, owner) = (self.clone(), Identity::current());
        Worker::start_for(mm, &self.report, move |mm| {
            let mut next = (0, 0);
            let pending = || events.exceptions.take_report(&mut next);
            for (header, reasons) in core::iter::from_fn(pending) {
                if task::with_address_space(mm, || events.report(header, reasons)).is_err() {
                    ratelimited!(pr_info!(
                        "{owner}: err_payload_addr or err_event_id of the save area at \
                         {header:#x} is bad, so exceptions {reasons:#x} go unreported\n"
                    ));
                }
            }
        })
    }

    fn report(&self, header: u64, reasons: u64) -> Result {
        let word = |address: u64| UserSlice::new(UserPtr::from_addr(address as usize), 8);
        let field = |offset: usize| word(header.wrapping_add(offset as u64)).reader();
        let payload: u64 = field(offset_of!(Header, err_payload_addr)).read()?;
        let event_id: u32 = field(offset_of!(Header, err_event_id)).read()?;
        let (mut reader, mut writer) = word(payload).reader_writer();
        writer.write(&(reader.read::<u64>()? | reasons))?;
        self.set(event_id).map_err(|_| EINVAL)
    }
}
