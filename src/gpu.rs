// SPDX-License-Identifier: GPL-2.0

//! One GPU's engines: its registers, interrupts, queue scheduler and copier.

pub(crate) mod copier;
pub(crate) mod hardware;
pub(crate) mod irq;
pub(crate) mod sched;
pub(crate) mod smi;
