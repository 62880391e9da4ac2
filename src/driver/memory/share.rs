// SPDX-License-Identifier: GPL-2.0

//! Passing a buffer to another process: as a dma-buf file, or by a secret name.

use core::any::Any;
use kernel::{mm::virt::VmaNew, prelude::*, sync::Arc};
use zerocopy::FromZeros;

use super::{Buffer, DeviceMemory, Kind};
use crate::{
    abi::Metadata,
    collections::Map,
    driver::{
        log::reject,
        usage::{self, Counted},
    },
    logic::pagetable::Access,
    sys::{
        cgroup::GFP_CHARGED,
        dmabuf::{self, DmaBuf},
        mmap, random,
    },
};

struct Exported(Arc<Buffer>);

impl dmabuf::Operations for Exported {
    fn mmap(&self, vma: &VmaNew) -> Result {
        mmap::attach(vma, self.0.clone(), mmap::offset(vma))
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

impl Buffer {
    /// Gives the caller a dma-buf descriptor for the buffer.
    pub(crate) fn export(self: &Arc<Self>, writable: bool, close_on_exec: bool) -> Result<u32> {
        self.check_shareable()?;
        DmaBuf::export(
            &self.device.node,
            self.size,
            writable,
            Exported(self.clone()),
        )?
        .install(close_on_exec)
    }

    /// The buffer behind a dma-buf descriptor of the caller.
    pub(crate) fn import(descriptor: u32) -> Result<Arc<Self>> {
        let file = DmaBuf::from_descriptor(descriptor)
            .map_err(|error| reject!(error, "descriptor {} is no dma-buf", descriptor as i32))?;
        let exported = file.private::<Exported>();
        Ok(exported
            .ok_or_else(|| {
                reject!(
                    EINVAL,
                    "descriptor {} is another driver's dma-buf",
                    descriptor
                )
            })?
            .0
            .clone())
    }

    /// What was last given to [`Self::set_metadata`], or zeros.
    pub(crate) fn metadata(&self) -> Metadata {
        let metadata = self.0.metadata.lock();
        metadata
            .as_deref()
            .map_or_else(Metadata::new_zeroed, |set| *set)
    }

    /// Keeps a description for the buffer's importers. The driver gives it no meaning.
    pub(crate) fn set_metadata(&self, metadata: Metadata) -> Result {
        let metadata = KBox::new(metadata, GFP_CHARGED)?;
        *self.0.metadata.lock() = Some(metadata);
        Ok(())
    }

    fn check_shareable(&self) -> Result {
        match self.kind {
            Kind::Vram { .. } | Kind::System => Ok(()),
            _ => Err(reject!(
                EPERM,
                "handle is neither VRAM nor GTT, so it cannot be shared"
            )),
        }
    }
}

/// The name of a shared buffer. Knowing it is all the right that is needed to import it.
pub(crate) type Secret = [u32; 4];

/// What an importer gets.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) buffer: Arc<Buffer>,
    pub(super) access: Access,
    /// The exporter's word for the importer, which means nothing to the driver.
    pub(super) tag: u32,
}

pub(super) struct Entry {
    offer: Offer,
    holders: usize,
    _counted: Counted,
}

/// The named buffers of one GPU.
pub(super) type Shares = Map<Secret, Entry>;

/// Keeps a name valid. The exporter's handle has one, and so has each importer's.
pub(super) struct Share {
    device: Arc<DeviceMemory>,
    pub(super) secret: Secret,
}

impl Share {
    /// Gives a buffer a new name.
    pub(super) fn publish(offer: Offer) -> Result<Self> {
        offer.buffer.check_shareable()?;
        let (device, secret) = (offer.buffer.device.clone(), random::secret()?);
        let entry = Entry {
            offer,
            holders: 1,
            _counted: usage::IPC_HANDLES.count(1),
        };
        device.shares.lock().insert(secret, entry)?;
        Ok(Self { device, secret })
    }

    pub(super) fn look_up(device: &Arc<DeviceMemory>, secret: Secret) -> Result<(Self, Offer)> {
        let mut shares = device.shares.lock();
        let entry = shares
            .get_mut(&secret)
            .ok_or_else(|| reject!(EINVAL, "share_handle names no buffer"))?;
        entry.holders += 1;
        Ok((
            Self {
                device: device.clone(),
                secret,
            },
            entry.offer.clone(),
        ))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut shares = self.device.shares.lock();
        match shares.get_mut(&self.secret) {
            Some(entry) if entry.holders > 1 => entry.holders -= 1,
            _ => drop(shares.remove(&self.secret)),
        }
    }
}
