// SPDX-License-Identifier: GPL-2.0

//! Writes the [`log`], which is opened at the first allocation.

use crate::api::{self, Handle, Queue, SUCCESS};
use crate::log::{self, kind, Event, Header, CAPACITY, MOST_GPUS};
use crate::{caller, lock};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::Mutex;
use zerocopy::FromZeros;

/// # Invariants
///
/// `header` starts a whole log that all GPUs can reach, and each of `queues` is one GPU's.
struct Writer {
    header: *mut Header,
    queues: Vec<*mut Queue>,
    /// For each signal that has been seen lately, its last event.
    seen: HashMap<Handle, u64>,
}

// SAFETY: ROCr's memory and queues may be used from any thread.
unsafe impl Send for Writer {}

static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

/// A run that is not checked must not pass for one that is.
fn expect_success(status: api::Status, what: &str) {
    if status != SUCCESS {
        eprintln!("rkfd: the checker cannot {what}: ROCr's status is {status:#x}");
        std::process::abort();
    }
}

impl Writer {
    fn open() -> Option<Self> {
        const MULTIPLE_PRODUCERS: u32 = 0;
        let (mut gpus, cpus): (Vec<_>, Vec<_>) = api::agents()
            .into_iter()
            .partition(|&agent| api::is_gpu(agent));
        gpus.truncate(MOST_GPUS);
        let pool = cpus
            .into_iter()
            .find_map(api::coherent_pool)
            .filter(|_| !gpus.is_empty())?;
        let (size, mut address) = (log::place_of(CAPACITY - 1) as usize + size_of::<Event>(), 0);
        let make_queue = |&gpu: &Handle| {
            let mut queue = ptr::null_mut();
            // SAFETY: The result has a place, and there is no callback.
            let status = unsafe {
                api::QUEUE_CREATE.original()(gpu, 64, MULTIPLE_PRODUCERS, 0, 0, 0, 0, &mut queue)
            };
            expect_success(status, "make its queue");
            queue
        };
        // SAFETY: The result has a place, the list has that length, and the header fits.
        let header = unsafe {
            expect_success(
                api::POOL_ALLOCATE.original()(pool, size, 0, &mut address),
                "allocate its log",
            );
            let status =
                api::AGENTS_ALLOW_ACCESS.original()(gpus.len() as u32, gpus.as_ptr(), 0, address);
            expect_success(status, "share its log");
            let header = ptr::with_exposed_provenance_mut::<Header>(address);
            header.write(Header {
                session: RandomState::new().hash_one(std::process::id()),
                gpus: gpus.len() as u64,
                ..Header::new_zeroed()
            });
            header
        };
        let queues = gpus.iter().map(make_queue).collect();
        let writer = Self {
            header,
            queues,
            seen: HashMap::new(),
        };
        writer.announce();
        Some(writer)
    }

    /// Returns once each GPU has read all of the log.
    fn announce(&self) {
        const BARRIER_AND: u32 = 3;
        const EQUAL: u32 = 0;
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        for (&queue, index) in self.queues.iter().zip(0..) {
            let (mut done, mut packet) = (0, [0; 16]);
            // SAFETY: By the type invariant. The queue is empty, so the slot is free.
            unsafe {
                expect_success(
                    api::SIGNAL_CREATE.original()(1, 0, 0, &mut done),
                    "make a signal",
                );
                packet[1] = log::ANNOUNCEMENT + index;
                packet[12..].copy_from_slice(
                    [halves(self.header.addr() as u64), halves(done)].as_flattened(),
                );
                let number = api::QUEUE_ADD_WRITE_INDEX.original()(queue, 1);
                let slot = (*queue)
                    .ring
                    .add((number % u64::from((*queue).size)) as usize)
                    .cast::<u32>();
                slot.add(1)
                    .copy_from(packet[1..].as_ptr(), packet.len() - 1);
                AtomicU32::from_ptr(slot).store(BARRIER_AND, SeqCst);
                api::SIGNAL_STORE_SCRELEASE.original()((*queue).doorbell, number as i64);
                while api::SIGNAL_WAIT_SCACQUIRE.original()(done, EQUAL, 0, u64::MAX, 0) != 0 {}
                api::SIGNAL_DESTROY.original()(done);
            }
        }
    }

    fn head(&self) -> &AtomicU64 {
        // SAFETY: By the type invariant.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.header).head) }
    }

    fn tails(&self) -> impl Iterator<Item = u64> + '_ {
        // SAFETY: By the type invariant.
        let tail =
            |index: usize| unsafe { AtomicU64::from_ptr(&raw mut (*self.header).tails[index]) };
        (0..self.queues.len()).map(move |index| tail(index).load(SeqCst))
    }

    fn write(&mut self, event: Event) {
        let head = self.head().load(SeqCst);
        if event.kind == kind::SAW {
            // A thread may spin on a signal. One event that is still unread says it all.
            let last = self.seen.get(&event.address);
            if last.is_some_and(|&last| self.tails().all(|tail| tail <= last)) {
                return;
            }
            self.seen.insert(event.address, head);
        }
        if self.tails().any(|tail| head - tail == CAPACITY) {
            self.announce();
            self.seen.clear();
        }
        // SAFETY: By the type invariant, and no GPU reads the place before the head has moved.
        unsafe {
            self.header
                .byte_add(log::place_of(head) as usize)
                .cast::<Event>()
                .write(event)
        };
        self.head().store(head + 1, SeqCst);
    }
}

pub fn note(kind: u64, address: u64) {
    if let Some(writer) = &mut *lock(&WRITER) {
        writer.write(Event {
            kind,
            address,
            ..Event::new_zeroed()
        });
    }
}

/// Likewise, with the place in the program that has caused it.
pub fn note_call(kind: u64, address: u64, size: u64) {
    let mut event = Event {
        kind,
        address,
        size,
        ..Event::new_zeroed()
    };
    if let Some((path, offset)) = caller::find() {
        let path = path.as_os_str().as_bytes();
        event
            .module
            .get_mut(..path.len())
            .into_iter()
            .for_each(|module| module.copy_from_slice(path));
        event.offset = offset;
    }
    let mut writer = lock(&WRITER);
    *writer = writer.take().or_else(Writer::open);
    if let Some(writer) = &mut *writer {
        writer.write(event);
    }
}

pub fn close() {
    // Destroying a queue waits for ROCr's thread, which may be about to write.
    let Some(Writer { header, queues, .. }) = lock(&WRITER).take() else {
        return;
    };
    // SAFETY: By the type invariant, and nothing uses them any more.
    unsafe {
        queues
            .into_iter()
            .for_each(|queue| _ = api::QUEUE_DESTROY.original()(queue));
        (*header).session = 0;
        api::POOL_FREE.original()(header.expose_provenance());
    }
}
