// SPDX-License-Identifier: GPL-2.0

//! The state of a GPU's interrupts, as the query ioctl and sysfs show it.

use kernel::{fmt, prelude::*, sync::Arc};

use super::{route::ClientErrors, Interrupts};
use crate::{
    abi,
    gpu::sched::client::Client,
    logic::irq::{Mode, Reason},
    sys::sysfs,
};

/// A mode's number in the query, and its name in sysfs.
fn encode_mode(mode: Mode) -> (u32, &'static str) {
    match mode {
        Mode::Msi => (abi::RKFD_IRQ_MODE_MSI, "msi"),
        Mode::Intx => (abi::RKFD_IRQ_MODE_INTX, "intx"),
        Mode::Polling => (abi::RKFD_IRQ_MODE_POLLING, "polling"),
    }
}

/// A reason's number in the query, and its name in sysfs.
fn encode_reason(reason: Reason) -> (u32, &'static str) {
    match reason {
        Reason::Default => (abi::RKFD_IRQ_REASON_DEFAULT, "default"),
        Reason::Parameter => (abi::RKFD_IRQ_REASON_PARAMETER, "parameter"),
        Reason::MsiUnavailable => (abi::RKFD_IRQ_REASON_MSI_UNAVAILABLE, "msi-unavailable"),
        Reason::MsiSilent => (abi::RKFD_IRQ_REASON_MSI_SILENT, "msi-silent"),
        Reason::IntxUnavailable => (abi::RKFD_IRQ_REASON_INTX_UNAVAILABLE, "intx-unavailable"),
        Reason::IntxSilent => (abi::RKFD_IRQ_REASON_INTX_SILENT, "intx-silent"),
    }
}

impl Interrupts {
    pub(crate) fn info(&self) -> abi::rkfd_interrupt_info {
        let state = self.ih.state.lock();
        abi::rkfd_interrupt_info {
            mode: encode_mode(state.mode).0,
            reason: encode_reason(state.reason).0,
            ..state.counts
        }
    }

    /// The GPU as `client` sees it.
    pub(crate) fn device_info(&self, client: &Client) -> abi::rkfd_device_info {
        let faulted = self.errors(client).fault.is_some();
        let state = self.ih.state.lock();
        abi::rkfd_device_info {
            state: match state.ring {
                Some(_) => abi::RKFD_DEVICE_RUNNING,
                None if state.removed => abi::RKFD_DEVICE_REMOVED,
                None => abi::RKFD_DEVICE_STOPPED,
            },
            pasid: client.pasid().into(),
            faulted: faulted.into(),
            pad: 0,
        }
    }

    /// What the GPU has held against `client`.
    pub(crate) fn errors(&self, client: &Client) -> ClientErrors {
        let state = self.ih.state.lock();
        let route = state.routes.get(&client.pasid().into());
        route.map(|route| route.errors).unwrap_or_default()
    }

    /// Creates `interrupts/state` in the device's directory in sysfs.
    pub(crate) fn publish_state(self: &Arc<Self>) -> Result<sysfs::Directory> {
        let mut directory = self.ih.hardware.function.directory(c"interrupts")?;
        let this = self.clone();
        directory.file(c"state", move |out| this.show(out))?;
        Ok(directory)
    }

    fn show(&self, out: &mut dyn fmt::Write) -> Result {
        let (mode, reason, counts) = {
            let state = self.ih.state.lock();
            (state.mode, state.reason, state.counts)
        };
        writeln!(out, "mode {}", encode_mode(mode).1)?;
        writeln!(out, "reason {}", encode_reason(reason).1)?;
        for (name, count) in [
            ("interrupts", counts.interrupts),
            ("entries", counts.entries),
            ("overflows", counts.overflows),
            ("rescues", counts.rescues),
            ("spurious", counts.spurious),
            ("strays", counts.strays),
            ("storms", counts.storms),
            ("ticks", counts.ticks),
        ] {
            writeln!(out, "{name} {count}")?;
        }
        Ok(())
    }
}
