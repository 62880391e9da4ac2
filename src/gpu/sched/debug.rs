// SPDX-License-Identifier: GPL-2.0

//! A client under a debugger. Its settings are bound with its VMID, so each change pauses it.

use kernel::{prelude::*, sync::Arc};

use super::client::Client;
use crate::{
    hw::debug::Watchpoint,
    log::reject,
    logic::debug::{Launch, WATCHPOINTS},
};

impl Client {
    /// Sets how its waves launch. While it `is_debugged`, no dispatch of it runs out of time.
    pub(crate) fn set_debug_mode(self: &Arc<Self>, launch: Launch, is_debugged: bool) {
        let differs = self.lock().processes[&self.process].launch != launch;
        let _pause = differs.then(|| self.pause());
        let own = &mut self.lock().processes[&self.process];
        (own.launch, own.is_debugged) = (launch, is_debugged);
    }

    /// Sets one of the GPU's watchpoints on the client's accesses, while the result lives.
    pub(crate) fn watch(self: &Arc<Self>, watchpoint: Watchpoint) -> Result<WatchGuard> {
        let _pause = self.pause();
        let id = (self.lock().watchpoints).claim(self.process.index, watchpoint);
        Ok(WatchGuard {
            id: id.ok_or_else(|| reject!(ENOMEM, "all {WATCHPOINTS} watchpoints are in use"))?,
            client: self.clone(),
        })
    }
}

/// A watchpoint that a client has.
pub(crate) struct WatchGuard {
    pub(crate) client: Arc<Client>,
    /// Which of the GPU's it is.
    pub(crate) id: u32,
}

impl Drop for WatchGuard {
    fn drop(&mut self) {
        let _pause = self.client.pause();
        self.client.lock().watchpoints.release(self.id);
    }
}
