// SPDX-License-Identifier: GPL-2.0

//! Telling a runtime of its queues' exceptions, once it has called `RUNTIME_ENABLE`.
//!
//! The header of a queue's save area names a word to add the reasons to, and an event to set. Both
//! are in the process's memory, out of an interrupt handler's reach, so a worker does that.

use core::mem::offset_of;
use kernel::{mm::Mm, prelude::*, rbtree::RBTreeNode, sync::Arc, uaccess::UserSlice};

use super::{
    exception::{Key, Queue},
    Events,
};
use crate::{
    abi::kfd_context_save_area_header as Header,
    log::{ratelimited, reject},
    sys::{
        cgroup::GFP_CHARGED,
        task::{self, Identity},
        work::Worker,
    },
};

/// Keeps a compute queue's exceptions going to the runtime. None arrives after it is dropped.
pub(crate) struct ExceptionRoute(Arc<Events>, Key);

impl Drop for ExceptionRoute {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let queue = state.exceptions.queues.remove(&self.1);
        let work = state.exceptions.work.clone();
        drop(state);
        if queue.is_some_and(|queue| queue.ever_raised) {
            work.flush();
        }
    }
}

impl Events {
    /// Turns the reports on or off. They cannot be turned on for a process that `has_queues`.
    pub(crate) fn report_exceptions(&self, enable: bool, has_queues: bool) -> Result {
        let mut state = self.state.lock();
        if enable && state.exceptions.enabled {
            return Err(reject!(EBUSY, "mode_mask: the runtime is enabled already"));
        } else if enable && has_queues {
            return Err(reject!(EEXIST, "mode_mask: there are queues already"));
        }
        state.exceptions.enabled = enable;
        Ok(())
    }

    /// Adds the queue that has a GPU's `doorbell_id`, and its save area at `save_address`.
    pub(crate) fn route_exceptions(
        self: &Arc<Self>,
        gpu_id: u32,
        doorbell_id: u32,
        save_address: u64,
    ) -> Result<ExceptionRoute> {
        let queue = Queue {
            save_address,
            reasons: 0,
            ever_raised: false,
        };
        let node = RBTreeNode::new((gpu_id, doorbell_id), queue, GFP_CHARGED)?;
        self.state.lock().exceptions.queues.insert(node);
        Ok(ExceptionRoute(self.clone(), (gpu_id, doorbell_id)))
    }

    /// Writes the reports into `mm`, the caller's, for as long as the result lives.
    pub(crate) fn start_reporter(self: &Arc<Self>, mm: &Mm) -> Result<Worker> {
        let (events, owner) = (self.clone(), Identity::current());
        let work = self.state.lock().exceptions.work.clone();
        Worker::start_for(mm, &work, move |mm| {
            let mut next = (0, 0);
            let pending = || events.state.lock().exceptions.take_next(&mut next);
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
