// SPDX-License-Identifier: GPL-2.0

//! Passing a buffer to another process by a secret name.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

use super::gem::GemObject;
use crate::{
    collections::CountedMap,
    log::reject,
    logic::pagetable::Access,
    sys::random,
    usage::{self, Counted},
};

/// The name of a shared buffer. Knowing it is all the right that is needed to import it.
pub(crate) type Secret = [u32; 4];

/// What an importer gets.
#[derive(Clone)]
pub(crate) struct IpcObject {
    pub(crate) object: Arc<GemObject>,
    pub(crate) access: Access,
    /// The exporter's word for the importer, which means nothing to the driver.
    pub(crate) tag: u32,
}

/// The named buffers of one GPU.
#[pin_data]
pub(crate) struct IpcTable {
    #[pin]
    names: Mutex<CountedMap<Secret, (IpcObject, Counted)>>,
}

impl IpcTable {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let table = pin_init!(Self { names <- new_mutex!(CountedMap::new()) });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// Gives a buffer a new name.
    pub(crate) fn publish(self: &Arc<Self>, shared: IpcObject) -> Result<IpcHandle> {
        shared.object.check_shareable()?;
        let (secret, counted) = (random::secret()?, usage::IPC_HANDLES.count(1));
        let node = CountedMap::node(secret, (shared, counted))?;
        self.names.lock().insert_node(node);
        Ok(IpcHandle {
            table: self.clone(),
            secret,
        })
    }

    pub(crate) fn look_up(self: &Arc<Self>, secret: Secret) -> Result<(IpcHandle, IpcObject)> {
        let mut names = self.names.lock();
        let (shared, _) =
            (names.hold(&secret)).ok_or_else(|| reject!(EINVAL, "share_handle names no buffer"))?;
        let table = self.clone();
        Ok((IpcHandle { table, secret }, shared.clone()))
    }
}

/// Keeps a name valid. The exporter's handle has one, and so has each importer's.
pub(crate) struct IpcHandle {
    table: Arc<IpcTable>,
    pub(crate) secret: Secret,
}

impl Drop for IpcHandle {
    fn drop(&mut self) {
        self.table.names.lock().release(&self.secret);
    }
}
