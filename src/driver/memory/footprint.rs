// SPDX-License-Identifier: GPL-2.0

//! How much memory a file of a render node holds. The reader does the counting, so that allocating
//! need not.

use kernel::sync::{atomic::Relaxed, Arc};

use super::{Buffer, DeviceMemory, Kind, Portal};
use crate::gpu::Client;

/// The bytes in the buffers of one kind.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) total: u64,
    /// In buffers that another file has too.
    pub(crate) shared: u64,
}

/// The buffers of one file, made or imported.
#[derive(Default)]
pub(crate) struct Footprint {
    pub(crate) vram: Amount,
    /// The part of `vram` that is in system memory.
    pub(crate) evicted: u64,
    pub(crate) gtt: Amount,
    pub(crate) userptr: u64,
}

impl Portal {
    pub(crate) fn footprint(&self) -> Footprint {
        let mut footprint = Footprint {
            userptr: self.user_bytes.load(Relaxed),
            ..Footprint::default()
        };
        for (_, (buffer, _)) in self.buffers.lock().iter() {
            let amount = match buffer.kind {
                Kind::Vram { .. } => {
                    if !buffer.is_in_vram() {
                        footprint.evicted += buffer.size;
                    }
                    &mut footprint.vram
                }
                Kind::System => &mut footprint.gtt,
                Kind::User(_) | Kind::Doorbells | Kind::FlushPage => continue,
            };
            amount.total += buffer.size;
            if buffer.files.load(Relaxed) > 1 {
                amount.shared += buffer.size;
            }
        }
        footprint
    }

    /// The process that has acquired the file.
    pub(crate) fn client(&self) -> Option<&Client> {
        Some(&self.space.as_ref()?.client)
    }
}

impl DeviceMemory {
    /// The bytes of VRAM that hold a buffer.
    pub(crate) fn used_vram(&self) -> u64 {
        self.vram_size() - self.free_vram()
    }
}

/// A USERPTR buffer's part in a footprint.
pub(super) struct Registered(Arc<Portal>, u64);

impl Registered {
    pub(super) fn new(portal: Arc<Portal>, buffer: &Buffer) -> Option<Self> {
        buffer.user_range()?;
        portal.user_bytes.add(buffer.size, Relaxed);
        Some(Self(portal, buffer.size))
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.user_bytes.fetch_sub(self.1, Relaxed);
    }
}
