// SPDX-License-Identifier: GPL-2.0

//! Streamed counters (SPM), on their way from the driver's ring to a buffer of the process.

use kernel::{
    mm::Mm,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::{delay::fsleep, Delta},
    uaccess::UserSlice,
};
use zerocopy::{FromZeros, IntoBytes};

use crate::{
    abi::kfd_ioctl_spm_buffer_header as Header,
    gpu::{Client, SpmClaim},
    logic::profiling::SpmCursor,
    sys::{
        cgroup::GFP_CHARGED,
        clock, task,
        work::{Work, Worker},
    },
};

/// How often the ring is emptied.
const POLL_MS: u32 = 10;
/// What the header says: 1.0.
const VERSION: u32 = 1 << 24;

/// A buffer in user memory: a [`Header`], and then samples.
#[derive(Clone, Copy)]
pub(crate) struct SpmBuffer {
    pub(crate) address: usize,
    /// The bytes after the header.
    pub(crate) room: u32,
}

struct Destination {
    buffer: Option<SpmBuffer>,
    copied: u32,
    cursor: SpmCursor,
    bounce: KVec<u32>,
}

impl Destination {
    /// Copies what there is room for, in the address space of the process.
    fn drain(&mut self, client: &Client) -> Result {
        let Some(buffer) = self.buffer else {
            return client.read_spm(&mut self.cursor, &mut []).map(drop);
        };
        loop {
            let dwords =
                (buffer.room.saturating_sub(self.copied) as usize / 4).min(self.bounce.len());
            let Some(to @ [_, ..]) = self.bounce.get_mut(..dwords) else {
                return Ok(());
            };
            let bytes @ [_, ..] = client.read_spm(&mut self.cursor, to)?.as_bytes() else {
                return Ok(());
            };
            let written = write(buffer, size_of::<Header>() + self.copied as usize, bytes);
            written.inspect_err(|_| self.cursor.has_lost = true)?;
            self.copied += bytes.len() as u32;
        }
    }

    fn has_room(&self) -> bool {
        self.buffer
            .is_some_and(|buffer| buffer.room.saturating_sub(self.copied) >= 4)
    }
}

fn write(buffer: SpmBuffer, offset: usize, bytes: &[u8]) -> Result {
    let address = UserPtr::from_addr(buffer.address.wrapping_add(offset));
    UserSlice::new(address, bytes.len())
        .writer()
        .write_slice(bytes)
}

/// The part of a stream that callers share with its worker.
#[pin_data]
pub(crate) struct SpmReader {
    client: Arc<Client>,
    work: Arc<Work>,
    #[pin]
    destination: Mutex<Destination>,
}

impl SpmReader {
    /// Waits up to `timeout_ms` for the buffer to fill, or for a signal, and leaves there what is
    /// left of that time. Then goes on with `next`, and returns the header of the one before.
    pub(crate) fn exchange(&self, next: Option<SpmBuffer>, timeout_ms: &mut u32) -> Result<Header> {
        let deadline = clock::monotonic_ns().saturating_add(u64::from(*timeout_ms) * 1_000_000);
        let mut destination = loop {
            let mut destination = self.destination.lock();
            let drained = destination.drain(&self.client);
            // A buffer that has been unmapped must not keep the next one out.
            drained.inspect_err(|_| (destination.buffer, destination.copied) = (None, 0))?;
            *timeout_ms = (deadline.saturating_sub(clock::monotonic_ns()) / 1_000_000) as u32;
            if *timeout_ms == 0 || !destination.has_room() || current!().signal_pending() {
                break destination;
            }
            drop(destination);
            fsleep(Delta::from_millis(1));
        };
        let header = Header {
            version: VERSION,
            bytes_copied: core::mem::take(&mut destination.copied),
            has_data_loss: core::mem::take(&mut destination.cursor.has_lost).into(),
            ..FromZeros::new_zeroed()
        };
        if let Some(previous) = core::mem::replace(&mut destination.buffer, next) {
            write(previous, 0, header.as_bytes())?;
        }
        self.work.run_after(POLL_MS);
        Ok(header)
    }
}

/// A process's hold on a GPU's stream.
pub(super) struct SpmStream {
    _worker: Worker,
    _claim: SpmClaim,
    pub(super) reader: Arc<SpmReader>,
}

impl SpmStream {
    /// `client` is of the calling process, that of `mm`.
    pub(super) fn new(mm: &Mm, client: &Arc<Client>) -> Result<Self> {
        let reader = try_pin_init!(SpmReader {
            client: client.clone(),
            work: Work::new()?,
            destination <- new_mutex!(Destination {
                buffer: None,
                copied: 0,
                cursor: SpmCursor::default(),
                bounce: KVec::from_elem(0, 1024, GFP_CHARGED)?,
            }),
        });
        let reader = Arc::pin_init(reader, GFP_CHARGED)?;
        let own = reader.clone();
        let worker = Worker::start_for(mm, &reader.work, move |mm| {
            let mut destination = own.destination.lock();
            // The next call meets the same error, and reports it.
            let drained = task::with_address_space(mm, || destination.drain(&own.client));
            if drained.is_ok() && destination.has_room() {
                own.work.run_after(POLL_MS);
            }
        })?;
        Ok(Self {
            _worker: worker,
            _claim: SpmClaim::new(client)?,
            reader,
        })
    }
}
