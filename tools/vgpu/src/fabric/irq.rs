// SPDX-License-Identifier: GPL-2.0

//! Interrupt delivery, by MSI or on the INTx line.

use super::instruments::fault::Kind;
use super::instruments::Instruments;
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
    intx_disabled: bool,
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

impl Lines {
    pub fn connect(&mut self, line: Line, event: Option<File>) {
        match line {
            Line::Msi => self.msi = event,
            Line::Intx => (self.intx, self.intx_masked) = (event, false),
        }
        self.renew_intx();
    }

    pub fn uses_msi(&self) -> bool {
        self.msi.is_some()
    }

    pub fn send_msi(
        &self,
        Instruments {
            faults, counters, ..
        }: &mut Instruments,
    ) {
        if faults.strikes(Kind::DropMsi) || faults.strikes(Kind::DropIrq) {
            counters.interrupts_dropped += 1;
        } else if let Some(msi) = &self.msi {
            counters.interrupts_msi += 1;
            notify(msi);
        }
    }

    pub fn mask_intx(&mut self, masked: bool) {
        self.intx_masked = masked;
    }

    pub fn disable_intx(&mut self, disabled: bool) {
        self.intx_disabled = disabled;
    }

    /// Makes the next assertion a new one, even if the last was lost.
    pub fn renew_intx(&mut self) {
        self.intx_lost = false;
    }

    /// Raises INTx, whose level is high, unless it is masked or gets lost.
    pub fn assert_intx(&mut self, instruments: &mut Instruments) {
        if !self.intx_can_rise() || self.intx_lost {
            return;
        }
        if instruments.faults.strikes(Kind::DropIrq) {
            instruments.counters.interrupts_dropped += 1;
            self.intx_lost = true;
        } else {
            self.raise_intx(instruments);
        }
    }

    fn intx_can_rise(&self) -> bool {
        self.intx.is_some() && !self.intx_masked && !self.intx_disabled
    }

    pub fn raise_intx(&mut self, instruments: &mut Instruments) {
        if let (true, Some(intx)) = (self.intx_can_rise(), &self.intx) {
            instruments.counters.interrupts_intx += 1;
            self.intx_masked = true;
            notify(intx);
        }
    }
}
