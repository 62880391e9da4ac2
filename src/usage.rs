// SPDX-License-Identifier: GPL-2.0

//! The counts that debugfs shows.

use kernel::{
    fmt,
    sync::atomic::{Atomic, Relaxed},
};

/// How many of something there are, or have been.
pub(crate) struct Counter(Atomic<u64>);

/// Declares counters, and a function that writes a `name value` line for each.
macro_rules! counters {
    ($show:ident; $($counter:ident: $name:literal,)*) => {
        $(pub(crate) static $counter: Counter = Counter(Atomic::new(0));)*

        pub(crate) fn $show(f: &mut fmt::Formatter<'_>) -> fmt::Result {
            $(writeln!(f, "{} {}", $name, $counter.0.load(Relaxed))?;)*
            Ok(())
        }
    };
}

// What exists now. With no process, none of them has grown.
counters! {
    show_objects;
    PROCESSES: "processes",
    CLIENTS: "doorbell_ranges",
    QUEUES: "queues",
    EVENT_TABLES: "event_tables",
    BUFFERS: "buffers",
    GPU_MAPPINGS: "gpu_mappings",
    SVM_SEGMENTS: "svm_segments",
    PAGE_TABLES: "page_tables",
    VRAM_BYTES: "vram_bytes",
    SYSTEM_BYTES: "system_bytes",
    IPC_HANDLES: "ipc_handles",
}

// What has happened to memory since the module was loaded.
counters! {
    show_memory_events;
    EVICTIONS: "evictions",
    RESTORES: "restores",
    USERPTR_INVALIDATIONS: "userptr_invalidations",
    USERPTR_PAUSES: "userptr_pauses",
    USERPTR_RETRIES: "userptr_retries",
}

impl Counter {
    /// Counts one more for good.
    pub(crate) fn increment(&self) {
        self.0.add(1, Relaxed);
    }

    /// Counts `amount` more until the result is dropped.
    pub(crate) fn count(&'static self, amount: u64) -> Counted {
        self.0.add(amount, Relaxed);
        Counted {
            counter: self,
            amount,
        }
    }
}

/// An object's part in a [`Counter`].
pub(crate) struct Counted {
    counter: &'static Counter,
    amount: u64,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.counter.0.fetch_sub(self.amount, Relaxed);
    }
}
