// SPDX-License-Identifier: GPL-2.0

//! The trace events of `c/trace.h`. Any context may call them, and one that is off is a no-op
//! instruction.
//!
//! `kernel::declare_trace!` looks for its symbols in `kernel::bindings`, so it serves only code in
//! the kernel's tree.

use kernel::task::Pid;

macro_rules! tracepoints {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name($($argument: $type),*) {
            #[cfg(CONFIG_TRACEPOINTS)]
            {
                use kernel::{bindings::tracepoint, jump_label::static_branch_unlikely};

                extern "C" {
                    #[link_name = concat!("__tracepoint_rkfd_", stringify!($name))]
                    static TRACEPOINT: tracepoint;
                    #[link_name = concat!("rust_do_trace_rkfd_", stringify!($name))]
                    fn record($($argument: $type),*);
                }
                // SAFETY: `c/trace.c` defines both symbols, and the function takes only numbers.
                unsafe {
                    if static_branch_unlikely!(TRACEPOINT, tracepoint, key) {
                        record($($argument),*);
                    }
                }
            }
            #[cfg(not(CONFIG_TRACEPOINTS))]
            let _ = ($($argument),*);
        }
    )*};
}

tracepoints! {
    /// An ioctl of `/dev/kfd` begins.
    fn ioctl_enter(number: u32);
    /// It ends, with 0 or a negative errno.
    fn ioctl_exit(number: u32, result: i32);
    /// A queue is loaded into a hardware slot. The device knows it by `pasid` and `doorbell`.
    fn queue_map(gpu_id: u32, tgid: Pid, queue_id: u32, slot: u32, pasid: u32, doorbell: u32);
    /// A queue is asked to leave its slot to another.
    fn queue_preempt(gpu_id: u32, tgid: Pid, queue_id: u32, slot: u32);
    /// A queue has left its slot, for whatever reason.
    fn queue_unmap(gpu_id: u32, tgid: Pid, queue_id: u32, slot: u32);
    /// The calling process gets a PASID on a GPU.
    fn process_open(gpu_id: u32, tgid: Pid, pasid: u32);
    /// A process's queues are taken off a GPU for a while, as when its memory moves.
    fn evict(gpu_id: u32, tgid: Pid);
    /// They may run again.
    fn restore(gpu_id: u32, tgid: Pid);
    /// A queue of the process is reset.
    fn queue_reset(gpu_id: u32, tgid: Pid);
    /// The device is reset. `tgid` is the suspect, or 0.
    fn device_reset(gpu_id: u32, tgid: Pid);
    /// The interrupt handler begins. `tgid` is 0.
    fn interrupt(gpu_id: u32, tgid: Pid);
    /// An entry is read from the interrupt ring. `tgid` is 0 if it names no process.
    fn ring_entry(gpu_id: u32, tgid: Pid, header: u32, context: u32);
    /// An event fires. `gpu_id` is 0 if the CPU fired it.
    fn event_signal(gpu_id: u32, tgid: Pid, event_id: u32, age: u64);
    /// The calling thread goes to sleep on a list of events.
    fn wait_sleep(first_event_id: u32, events: u32);
    /// It runs again.
    fn wait_wake(first_event_id: u32, events: u32);
    /// A page fault stops a process.
    fn page_fault(gpu_id: u32, tgid: Pid, address: u64);
    /// A retry fault has been dealt with, which took `ns`.
    fn retry_fault(gpu_id: u32, tgid: Pid, address: u64, write: u32, ns: u64);
    /// Pages from `address` on have moved, for a `KFD_MIGRATE_TRIGGER_*`, which took `ns`.
    fn migrate(gpu_id: u32, tgid: Pid, address: u64, bytes: u64, to_vram: u32, trigger: u32, ns: u64);
}
