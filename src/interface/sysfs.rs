// SPDX-License-Identifier: GPL-2.0

//! The trees under `/sys/class/kfd/kfd`.

pub(crate) mod ip_discovery;
pub(crate) mod proc;
pub(crate) mod topology;
