// SPDX-License-Identifier: GPL-2.0

//! What is known of the GPUs at one moment.
//!
//! These types are also the output of `--json`, so names stay and fields are only ever added.

use crate::uapi;
use serde::{Serialize, Serializer};
use std::fmt;

/// Declares an enum whose values have a constant in `uapi/rkfd.h` and a name in all output.
macro_rules! uapi_enum {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $constant:ident, $name:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $type {
            $($variant,)*
            /// The driver is newer than this program.
            #[default]
            Unknown,
        }

        impl From<u32> for $type {
            fn from(number: u32) -> Self {
                match number {
                    $(uapi::$constant => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                })
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

uapi_enum!(Health {
    Running = RKFD_HEALTH_RUNNING, "running";
    Unresponsive = RKFD_HEALTH_UNRESPONSIVE, "unresponsive";
    Resetting = RKFD_HEALTH_RESETTING, "resetting";
    Suspended = RKFD_HEALTH_SUSPENDED, "suspended";
    Lost = RKFD_HEALTH_LOST, "lost";
});

uapi_enum!(InterruptMode {
    Msi = RKFD_IRQ_MODE_MSI, "msi";
    Intx = RKFD_IRQ_MODE_INTX, "intx";
    Polling = RKFD_IRQ_MODE_POLLING, "polling";
});

uapi_enum!(
    /// Why an [`InterruptMode`] is in use.
    InterruptReason {
        Default = RKFD_IRQ_REASON_DEFAULT, "default";
        Parameter = RKFD_IRQ_REASON_PARAMETER, "parameter";
        MsiUnavailable = RKFD_IRQ_REASON_MSI_UNAVAILABLE, "msi-unavailable";
        MsiSilent = RKFD_IRQ_REASON_MSI_SILENT, "msi-silent";
        IntxUnavailable = RKFD_IRQ_REASON_INTX_UNAVAILABLE, "intx-unavailable";
        IntxSilent = RKFD_IRQ_REASON_INTX_SILENT, "intx-silent";
    }
);

uapi_enum!(FaultCause {
    NotPresent = RKFD_FAULT_NOT_PRESENT, "not-present";
    ReadOnly = RKFD_FAULT_READ_ONLY, "read-only";
    NoExecute = RKFD_FAULT_NO_EXECUTE, "no-execute";
});

uapi_enum!(QueueType {
    Pm4 = KFD_IOC_QUEUE_TYPE_COMPUTE, "pm4";
    Sdma = KFD_IOC_QUEUE_TYPE_SDMA, "sdma";
    Aql = KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, "aql";
});

uapi_enum!(QueueState {
    Loaded = RKFD_QUEUE_LOADED, "loaded";
    Parked = RKFD_QUEUE_PARKED, "parked";
    Paused = RKFD_QUEUE_PAUSED, "paused";
    Evicted = RKFD_QUEUE_EVICTED, "evicted";
    Stopped = RKFD_QUEUE_STOPPED, "stopped";
    Reset = RKFD_QUEUE_RESET, "reset";
});

uapi_enum!(
    /// A queue's oldest unfinished packet.
    Packet {
        None = RKFD_PACKET_NONE, "none";
        Unreadable = RKFD_PACKET_UNREADABLE, "unreadable";
        Unpublished = RKFD_PACKET_UNPUBLISHED, "unpublished";
        Dispatch = RKFD_PACKET_DISPATCH, "dispatch";
        Barrier = RKFD_PACKET_BARRIER, "barrier";
        Other = RKFD_PACKET_OTHER, "other";
    }
);

/// A GPU address. JSON has it as a string, because many readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Status {
    /// `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    pub devices: Vec<Device>,
}

#[derive(Clone, Default, Serialize)]
pub struct Device {
    pub gpu_id: u32,
    pub pci_address: String,
    pub render_node: String,
    pub health: Health,
    pub vram_size: u64,
    pub vram_used: u64,
    pub interrupts: Interrupts,
    /// `None` while the GPU is unresponsive.
    pub scheduler: Option<Scheduler>,
    pub processes: Vec<Process>,
}

impl Status {
    /// The same GPU as `device`, and process `pid` on it.
    pub fn find(&self, device: &Device, pid: i32) -> Option<(&Device, &Process)> {
        let mut devices = self.devices.iter();
        let device = devices.find(|other| other.gpu_id == device.gpu_id)?;
        let process = device.processes.iter().find(|process| process.pid == pid)?;
        Some((device, process))
    }

    /// The same, without the processes other than `pid`.
    pub fn only(&self, pid: i32) -> Self {
        let mut status = self.clone();
        for device in &mut status.devices {
            device.processes.retain(|process| process.pid == pid);
        }
        status
    }

    /// Each process, once for each of its GPUs.
    pub fn processes(&self) -> impl Iterator<Item = (&Device, &Process)> {
        let devices = self.devices.iter();
        devices.flat_map(|device| {
            device
                .processes
                .iter()
                .map(move |process| (device, process))
        })
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Interrupts {
    pub mode: InterruptMode,
    pub reason: InterruptReason,
    pub interrupts: u64,
    pub entries: u64,
    pub overflows: u64,
    pub rescues: u64,
    pub spurious: u64,
    pub strays: u64,
    pub storms: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Scheduler {
    pub loads: u64,
    pub preemptions: u64,
    pub queue_resets: u64,
    pub device_resets: u64,
    pub heartbeats: u64,
}

/// A process on one GPU.
#[derive(Clone, Default, Serialize)]
pub struct Process {
    pub pid: i32,
    /// `None` if `/proc` hides it.
    pub name: Option<String>,
    pub pasid: u32,
    /// Whether its addresses are shown.
    pub inspectable: bool,
    pub stopped: bool,
    pub moving_userptr: bool,
    pub moving_vram: bool,
    pub bad_packet: bool,
    pub fault: Option<Fault>,
    pub memory: Memory,
    pub svm: Svm,
    pub time: Time,
    pub events: Events,
    /// `None` while the GPU is unresponsive.
    pub queues: Option<Vec<Queue>>,
}

impl Process {
    pub fn queues(&self) -> &[Queue] {
        self.queues.as_deref().unwrap_or_default()
    }

    pub fn queue(&self, id: u32) -> Option<&Queue> {
        self.queues().iter().find(|queue| queue.id == id)
    }
}

#[derive(Clone, Serialize)]
pub struct Fault {
    pub cause: FaultCause,
    pub address: Option<Address>,
}

/// In bytes.
#[derive(Clone, Default, Serialize)]
pub struct Memory {
    pub vram: u64,
    pub vram_evicted: u64,
    pub gtt: u64,
    pub userptr: u64,
}

/// Shared virtual memory. All but the faults and the ranges count bytes.
#[derive(Clone, Default, Serialize)]
pub struct Svm {
    pub xnack: bool,
    pub ranges: u32,
    pub vram: u64,
    pub gpu_faults: u64,
    pub cpu_faults: u64,
    pub contended_faults: u64,
    pub to_vram: u64,
    pub to_system: u64,
    pub evicted: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Time {
    pub compute_ns: u64,
    pub sdma_ns: u64,
    pub evicted_ns: u64,
}

/// Those of the whole process, on all its GPUs.
#[derive(Clone, Default, Serialize)]
pub struct Events {
    pub signal_slots: u32,
    pub signal_events: u32,
    pub other_events: u32,
    pub waiters: u32,
    pub undelivered: u32,
    pub first_undelivered: Option<u32>,
    #[serde(skip)]
    pub undelivered_stamp: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Queue {
    pub id: u32,
    pub r#type: QueueType,
    pub state: QueueState,
    pub priority: u32,
    pub ring_size: u32,
    pub ring_address: Option<Address>,
    pub read_pointer: u64,
    pub write_pointer: u64,
    pub packet: Packet,
    pub kernel_object: Option<Address>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Clone, Serialize)]
pub struct Dependency {
    pub address: Address,
    /// `None` if it cannot be read.
    pub value: Option<i64>,
}
