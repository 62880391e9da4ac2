// SPDX-License-Identifier: GPL-2.0

//! A process's events on their way into a checkpoint, and out of it.

use kernel::prelude::*;

use super::{Events, CPU};
use crate::{
    gpu::InterruptHandler,
    log::reject,
    logic::event::{CreateError, Saved, Spare},
};

impl Events {
    /// Each event of a process whose queues are paused.
    pub(crate) fn save(&self) -> impl Iterator<Item = Saved> + '_ {
        // A late interrupt would fire an event that has been saved, and clear the slot that has not.
        self.scan(CPU);
        let ids = self.state.lock().table.ids();
        ids.filter_map(|id| self.state.lock().table.save(id))
    }

    pub(crate) fn restore(&self, saved: Saved) -> Result {
        let mut spare = Spare::none();
        loop {
            let result = self.state.lock().table.restore(saved, &mut spare);
            match result {
                Ok(()) => return Ok(()),
                Err(CreateError::NeedsMemory(growth)) => spare = Spare::new(growth)?,
                Err(_) => return Err(reject!(EINVAL, "priv_data: event {} cannot be", saved.id)),
            }
        }
    }

    /// Destroys every event, and gives up the signal page.
    pub(crate) fn clear(&self) {
        let ids = self.state.lock().table.ids();
        // Most of the ids name no event.
        ids.for_each(|id| drop(self.destroy(id)));
        let mut state = self.state.lock();
        state.table.set_slots(0);
        let page = state.page.take();
        drop(state);
        drop(page);
    }

    /// Has exceptions call the GPU `gpu_id` by the process's own `name` for it.
    pub(crate) fn rename_gpu(&self, gpu_id: u32, name: u32) {
        if let Some(gpu) = self.state.lock().gpus.get_mut(&gpu_id) {
            gpu.name = name;
        }
    }
}
