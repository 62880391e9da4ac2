// SPDX-License-Identifier: GPL-2.0

//! A file that follows one event's age, for `poll`, `epoll` and `io_uring`.

use kernel::{
    fs::File,
    iov::IovIterDest,
    prelude::*,
    rbtree::RBTreeNodeReservation,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        poll::PollTable,
        Arc,
    },
};

use super::{files_of, Events, State};
use crate::{
    log::reject,
    logic::event::{EventId, Handle},
    sys::{
        anon_file::{Operations, Readiness},
        cgroup::GFP_CHARGED,
        compat::PollCondVarBox,
    },
};

/// Bounds the work of firing an event, which is done in the interrupt handler.
const FILES_PER_EVENT: usize = 64;

/// An open file on an event. It only observes, so waits on the event do not notice it.
///
/// Nothing tells a file when `epoll` sleeps on it, so it counts as a listener while it is open.
pub(crate) struct EventFile {
    events: Arc<Events>,
    handle: Handle,
    /// Its place in [`State::files`].
    key: (EventId, u64),
    queue: Arc<PollCondVarBox>,
    /// The age that the last `read` returned.
    seen: Atomic<u64>,
}

impl EventFile {
    /// Follows event `id` from `last_age`, or from now if that is 0.
    pub(crate) fn new(events: &Arc<Events>, id: EventId, last_age: u64) -> Result<Self> {
        let queue = PollCondVarBox::new(c"EventFile::queue", static_lock_class!())?;
        let queue = Arc::new(queue, GFP_CHARGED)?;
        let node = RBTreeNodeReservation::new(GFP_CHARGED)?;

        let mut state = events.state.lock();
        let Some((handle, age)) = state.table.find(id) else {
            drop(state);
            return Err(reject!(EINVAL, "event_id {id} is not an event"));
        };
        if files_of(&state.files, id).count() >= FILES_PER_EVENT {
            drop(state);
            return Err(reject!(ENOSPC, "event_id {id} has too many open files"));
        }
        state.files_opened += 1;
        let key = (id, state.files_opened);
        state.files.insert(node.into_node(key, queue.clone()));
        state.add_listener();
        let seen = Atomic::new(if last_age == 0 { age } else { last_age });
        Ok(Self {
            events: events.clone(),
            handle,
            key,
            queue,
            seen,
        })
    }

    /// The event's age if it is news, and whether any more can come.
    fn look(&self, state: &mut State) -> (Option<u64>, bool) {
        let age = state.table.age(self.handle);
        let news = age.filter(|&age| age != self.seen.load(Relaxed));
        (news, age.is_some() && !state.dead)
    }

    fn take_news(&self, may_block: bool) -> Result<u64> {
        let mut state = self.events.state.lock();
        loop {
            match self.look(&mut state) {
                (Some(age), _) => {
                    self.seen.store(age, Relaxed);
                    return Ok(age);
                }
                (None, false) => return Err(EIO),
                (None, true) if !may_block => return Err(EAGAIN),
                (None, true) if self.queue.wait_interruptible(&mut state) => {
                    return Err(ERESTARTSYS)
                }
                (None, true) => {}
            }
        }
    }
}

impl Operations for EventFile {
    fn read(&self, buffer: &mut IovIterDest<'_>, may_block: bool) -> Result<usize> {
        const LEN: usize = size_of::<u64>();

        if buffer.len() < LEN {
            return Err(EINVAL);
        }
        let before = self.seen.load(Relaxed);
        let age = self.take_news(may_block)?;
        if buffer.copy_to_iter(&age.to_ne_bytes()) != LEN {
            // Leave the news for the next read, unless another has gone further.
            let _ = self.seen.cmpxchg(age, before, Relaxed);
            self.queue.notify_all();
            return Err(EFAULT);
        }
        Ok(LEN)
    }

    fn poll(&self, file: &File, table: PollTable<'_>) -> Readiness {
        table.register_wait(file, &self.queue);
        let (news, alive) = self.look(&mut self.events.state.lock());
        Readiness {
            readable: news.is_some(),
            hung_up: !alive,
        }
    }
}

impl Drop for EventFile {
    fn drop(&mut self) {
        let mut state = self.events.state.lock();
        state.files.remove(&self.key);
        state.remove_listener();
    }
}
