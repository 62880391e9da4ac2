// SPDX-License-Identifier: GPL-2.0

//! What buffers and address spaces need of their GPU.

use kernel::{prelude::*, sync::Arc};

use crate::{
    gpu::{Hardware, Vram},
    sys::{dma, drm},
};

/// One GPU's memory and its reach into the system's. Buffers keep it after the GPU is unbound.
pub(crate) struct BoDevice {
    pub(crate) hardware: Arc<Hardware>,
    /// The render node, in whose address space all CPU mappings lie.
    pub(crate) node: drm::Device,
    pub(crate) vram: Arc<Vram>,
    pub(super) dma: Arc<dma::Domain>,
}

impl BoDevice {
    /// Fails with `ENODEV` once the GPU is unbound.
    pub(crate) fn check_bound(&self) -> Result {
        self.hardware.enter().map(drop)
    }
}
