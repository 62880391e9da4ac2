// SPDX-License-Identifier: GPL-2.0

//! Fallible containers for the layers that are also built on the host.
//!
//! These are the kernel's own. `selftests/host` supplies the same interface over `std`.

mod counted;
mod map;
mod small_vec;

pub(crate) use self::{
    counted::CountedMap,
    map::{Map, Spare},
};
pub(crate) use crate::sys::cgroup::GFP_CHARGED;
pub(crate) use kernel::alloc::{flags::GFP_KERNEL, AllocError, KVVec as Vec};
pub(crate) use small_vec::SmallVec;
