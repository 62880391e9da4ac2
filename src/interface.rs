// SPDX-License-Identifier: GPL-2.0

//! What user space sees: `/dev/kfd`, the render nodes, sysfs and debugfs. These are views of the
//! layers below, and nothing there knows of them.

pub(crate) mod debugfs;
mod ioctl;
pub(crate) mod kfd;
pub(crate) mod render;
pub(crate) mod sysfs;
