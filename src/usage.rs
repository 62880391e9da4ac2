// SPDX-License-Identifier: GPL-2.0

//! Counts of live objects, shown in debugfs as `rkfd/usage`. With no process, none has grown.

use kernel::{
    fmt,
    sync::atomic::{Atomic, Relaxed},
};

/// How many of something there are.
pub(crate) struct Gauge(Atomic<u64>);

macro_rules! gauges {
    ($($gauge:ident: $name:literal,)*) => {
        $(pub(crate) static $gauge: Gauge = Gauge(Atomic::new(0));)*

        /// Writes a `name value` line for each gauge.
        pub(crate) fn show(f: &mut fmt::Formatter<'_>) -> fmt::Result {
            $(writeln!(f, "{} {}", $name, $gauge.value())?;)*
            Ok(())
        }
    };
}

gauges! {
    PROCESSES: "processes",
    CLIENTS: "doorbell_ranges",
    QUEUES: "queues",
    EVENT_TABLES: "event_tables",
    BUFFERS: "buffers",
    GPU_MAPPINGS: "gpu_mappings",
    PAGE_TABLES: "page_tables",
    VRAM_BYTES: "vram_bytes",
    SYSTEM_BYTES: "system_bytes",
    IPC_HANDLES: "ipc_handles",
}

impl Gauge {
    /// How many there are now.
    pub(crate) fn value(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Counts `amount` more until the result is dropped.
    pub(crate) fn count(&'static self, amount: u64) -> Counted {
        self.0.add(amount, Relaxed);
        Counted {
            gauge: self,
            amount,
        }
    }
}

/// An object's part in a [`Gauge`].
pub(crate) struct Counted {
    gauge: &'static Gauge,
    amount: u64,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.gauge.0.fetch_sub(self.amount, Relaxed);
    }
}
