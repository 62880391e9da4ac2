// SPDX-License-Identifier: GPL-2.0

//! Serves a [`Device`] to QEMU over the vfio-user protocol.

use super::Device;
use crate::fabric::irq::Line;
use crate::fabric::pci::{Bar, CONFIG_SIZE};
use crate::report::report;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;
use vfio_bindings::bindings::vfio::*;
use vfio_user::{
    DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion, SparseArea,
};

/// Listens at `path`, and serves the first client until it leaves.
pub fn serve(device: &Device, path: &Path) -> Result<(), vfio_user::Error> {
    let lines = (0..VFIO_PCI_NUM_IRQS).map(|index| line(device, index));
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| region(device, index));
    let server = Server::new(path, true, lines.collect(), regions.collect())?;
    match server.run(&mut Backend(device)) {
        // A client that is killed leaves without reading its last reply.
        Err(vfio_user::Error::ReceiveWithFd(e)) if e.errno() == libc::ECONNRESET => Ok(()),
        Err(vfio_user::Error::StreamWrite(e)) if e.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

fn line(device: &Device, index: u32) -> IrqInfo {
    let (count, flags) = match index {
        VFIO_PCI_INTX_IRQ_INDEX => (1, VFIO_IRQ_INFO_MASKABLE | VFIO_IRQ_INFO_AUTOMASKED),
        VFIO_PCI_MSI_IRQ_INDEX => (device.has_msi().into(), VFIO_IRQ_INFO_NORESIZE),
        // Never raised, but QEMU warns when it cannot listen for errors.
        VFIO_PCI_ERR_IRQ_INDEX => (1, 0),
        _ => (0, 0),
    };
    IrqInfo {
        index,
        flags: flags | VFIO_IRQ_INFO_EVENTFD,
        count,
    }
}

fn bar(region: u32) -> Option<Bar> {
    Bar::ALL.into_iter().find(|&bar| bar as u32 == region)
}

fn region_size(device: &Device, index: u32) -> u64 {
    match bar(index) {
        Some(bar) => device.bar_size(bar),
        None if index == VFIO_PCI_CONFIG_REGION_INDEX => CONFIG_SIZE as u64,
        None => 0,
    }
}

fn region(device: &Device, index: u32) -> ServerRegion {
    let size = region_size(device, index);
    let mut region = ServerRegion {
        region_info: vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            index,
            size,
            ..Default::default()
        },
        sparse_areas: Vec::new(),
        mmap_fd: None,
    };
    if size != 0 {
        region.region_info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    }
    if bar(index) == Some(Bar::Vram) && device.is_vram_mappable() {
        // The file is sent only with a region that lists its mappable areas.
        let area = vfio_region_sparse_mmap_area { offset: 0, size };
        region.region_info.flags |= VFIO_REGION_INFO_FLAG_MMAP;
        region.sparse_areas.push(SparseArea { area });
        region.mmap_fd = Some(device.vram_file().as_raw_fd());
    }
    region
}

struct Backend<'a>(&'a Device);

impl Backend<'_> {
    fn check(&self, region: u32, offset: u64, len: usize) -> io::Result<()> {
        let inside = offset.saturating_add(len as u64) <= region_size(self.0, region);
        inside.then_some(()).ok_or(ErrorKind::InvalidInput.into())
    }
}

impl ServerBackend for Backend<'_> {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.check(region, offset, data.len())?;
        match bar(region) {
            Some(bar) => self.0.read_bar(bar, offset, data),
            None => self.0.read_config(offset as usize, data),
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        self.check(region, offset, data.len())?;
        match bar(region) {
            Some(bar) => self.0.write_bar(bar, offset, data),
            None => self.0.write_config(offset as usize, data),
        }
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // ROMs and BARs come without a file. An access to them is reported when it happens.
        let Some(file) = file else { return Ok(()) };
        let writable = flags.contains(DmaMapFlags::WRITE);
        self.0
            .map_dma(address, size, &file, offset, writable)
            .inspect_err(|error| report!("cannot map guest memory at {address:#x}: {error}"))
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        if flags.contains(DmaUnmapFlags::UNMAP_ALL) {
            self.0.unmap_dma(0, u64::MAX);
        } else {
            self.0.unmap_dma(address, size);
        }
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.0.reset();
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        _start: u32,
        _count: u32,
        mut events: Vec<File>,
    ) -> io::Result<()> {
        let line = match index {
            VFIO_PCI_INTX_IRQ_INDEX => Line::Intx,
            VFIO_PCI_MSI_IRQ_INDEX => Line::Msi,
            _ => return Ok(()),
        };
        match (flags & VFIO_IRQ_SET_ACTION_TYPE_MASK, line, events.pop()) {
            (VFIO_IRQ_SET_ACTION_TRIGGER, _, event) => self.0.connect(line, event),
            (VFIO_IRQ_SET_ACTION_MASK, Line::Intx, None) => self.0.mask_intx(true),
            (VFIO_IRQ_SET_ACTION_UNMASK, Line::Intx, None) => self.0.mask_intx(false),
            (VFIO_IRQ_SET_ACTION_UNMASK, Line::Intx, Some(event)) => self.0.unmask_intx_on(event),
            _ => return Err(ErrorKind::Unsupported.into()),
        }
        Ok(())
    }
}
