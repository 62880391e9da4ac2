// SPDX-License-Identifier: GPL-2.0

//! Interrupt delivery, by MSI or on the INTx line.

use crate::fault::Kind;
use crate::gpu::Gpu;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

/// A way to interrupt the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// The level-triggered pin.
    Intx,
    /// The one MSI vector.
    Msi,
}

/// The event files that the VMM listens on. They outlive a reset.
#[derive(Default)]
pub struct Lines {
    intx: Option<File>,
    msi: Option<File>,
    /// As in VFIO, raising INTx masks it until the VMM has seen it served.
    intx_masked: bool,
    /// An injected fault has swallowed the present assertion.
    intx_lost: bool,
}

fn notify(mut event: &File) {
    // Only a VMM that has gone away makes this fail.
    let _ = event.write_all(&1u64.to_ne_bytes());
}

/// Waits a second at most for the eventfd `event`, and returns whether it was signalled.
pub fn wait(mut event: &File) -> io::Result<bool> {
    let mut request = libc::pollfd {
        fd: event.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: `request` is one valid `pollfd`.
    if unsafe { libc::poll(&mut request, 1, 1000) } <= 0 {
        return Ok(false);
    }
    event.read_exact(&mut [0; 8]).map(|()| true)
}

impl Gpu {
    /// Starts or stops delivery on `line`.
    pub fn connect(&mut self, line: Line, event: Option<File>) {
        match line {
            Line::Msi => self.lines.msi = event,
            Line::Intx => {
                self.lines.intx = event;
                self.lines.intx_masked = false;
            }
        }
        self.lines.intx_lost = false;
        self.update_intx();
    }

    pub fn mask_intx(&mut self, masked: bool) {
        self.lines.intx_masked = masked;
        self.update_intx();
    }

    pub fn intx_pending(&self) -> bool {
        self.lines.msi.is_none() && self.ih.wants_service()
    }

    /// Tells the guest that the ring holds entries it has not been told of.
    pub fn signal(&mut self) {
        let Some(msi) = &self.lines.msi else {
            self.lines.intx_lost = false;
            return self.update_intx();
        };
        if !self.ih.take_msi_credit() {
            return;
        }
        if self.faults.strikes(Kind::DropMsi) || self.faults.strikes(Kind::DropIrq) {
            self.counters.interrupts_dropped += 1;
        } else {
            self.counters.interrupts_msi += 1;
            notify(msi);
        }
    }

    /// Raises INTx if its level is high and nothing masks it.
    pub fn update_intx(&mut self) {
        if !self.intx_pending() || !self.intx_can_rise() || self.lines.intx_lost {
            return;
        }
        if self.faults.strikes(Kind::DropIrq) {
            self.counters.interrupts_dropped += 1;
            self.lines.intx_lost = true;
        } else {
            self.raise_intx();
        }
    }

    fn intx_can_rise(&self) -> bool {
        self.lines.intx.is_some() && !self.lines.intx_masked && !self.config.intx_disabled()
    }

    /// Raises INTx, whatever the ring holds.
    pub fn raise_intx(&mut self) {
        if let (true, Some(intx)) = (self.intx_can_rise(), &self.lines.intx) {
            self.counters.interrupts_intx += 1;
            self.lines.intx_masked = true;
            notify(intx);
        }
    }
}
