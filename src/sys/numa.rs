// SPDX-License-Identifier: GPL-2.0

//! The machine's CPUs and memory, by NUMA node.

use kernel::{bindings, device::Device, page::PAGE_SIZE, prelude::*};

extern "C" {
    fn rkfd_next_online_node(after: c_int) -> c_int;
    fn rkfd_node_cpus(node: c_int) -> c_uint;
    fn rkfd_node_first_apic_id(node: c_int) -> u32;
    fn rkfd_node_pages(node: c_int) -> c_ulong;
    fn rkfd_dev_to_node(device: *mut bindings::device) -> c_int;
    fn rkfd_cpu_khz() -> c_uint;
}

/// One node that is online.
pub(crate) struct Node {
    pub(crate) id: i32,
    pub(crate) cpus: u32,
    pub(crate) first_apic_id: u32,
    pub(crate) memory_size: u64,
}

/// The nodes that are online, in order.
pub(crate) fn nodes() -> impl Iterator<Item = Node> {
    let after = |id: &i32| {
        // SAFETY: The search starts at a node that exists, or before the first.
        let next = unsafe { rkfd_next_online_node(*id) };
        (next >= 0).then_some(next)
    };
    core::iter::successors(after(&-1), after).map(|id| {
        // SAFETY: The node has been online, and what describes it is never freed.
        unsafe {
            Node {
                id,
                cpus: rkfd_node_cpus(id),
                first_apic_id: rkfd_node_first_apic_id(id),
                memory_size: (rkfd_node_pages(id) * PAGE_SIZE) as u64,
            }
        }
    })
}

/// The node nearest to `device`, or a negative number if that is unknown.
pub(crate) fn node_of(device: &Device) -> i32 {
    // SAFETY: `Device` is a transparent `struct device`.
    unsafe { rkfd_dev_to_node(super::raw_device(device)) }
}

/// The CPUs' nominal clock.
pub(crate) fn cpu_mhz() -> u32 {
    // SAFETY: It only reads a variable.
    unsafe { rkfd_cpu_khz() / 1000 }
}
