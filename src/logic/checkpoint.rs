// SPDX-License-Identifier: GPL-2.0

//! The private data of a checkpoint, which `Documentation/checkpoint.rst` describes.
//!
//! Users store it, so a change to any layout here needs a new [`VERSION`] and a reader for the old
//! one. It comes back from user space, so [`Image::parse`] trusts none of it.

use core::{marker::PhantomData, mem::offset_of};
use zerocopy::{FromBytes, IntoBytes};

use super::{
    svm::{SYSTEM, UNDEFINED},
    va::PAGE_SIZE,
};

const MAGIC: [u8; 4] = *b"RKFD";
pub(crate) const VERSION: u32 = 1;

/// The most bytes of private data. A process at every limit needs less than half.
pub(crate) const MAX_SIZE: u64 = 256 << 20;

/// The checksum covers all that follows it.
const CHECKED_FROM: usize = offset_of!(Header, checksum) + size_of::<u32>();

macro_rules! records {
    ($($record:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes, zerocopy_derive::Immutable)]
        #[repr(C)]
        $record
    )*};
}

records! {
    /// What comes first. The records follow in the order of their counts, then the queues' states.
    pub(crate) struct Header {
        magic: [u8; 4],
        version: u32,
        checksum: u32,
        pub(crate) flags: u32,
        pub(crate) r_debug: u64,
        /// The handle of the signal page, if it has any slots.
        pub(crate) signal_page: u64,
        pub(crate) signal_slots: u32,
        pub(crate) devices: u32,
        pub(crate) buffers: u32,
        pub(crate) queues: u32,
        pub(crate) events: u32,
        pub(crate) ranges: u32,
    }

    /// A GPU. In a set of GPUs, bit `n` stands for the `n`th of these records.
    pub(crate) struct Device {
        /// As the process knows it. So are the IDs in all other records.
        pub(crate) gpu_id: u32,
        pub(crate) is_acquired: u32,
        /// Saved waves fit only a GPU that agrees in these three.
        pub(crate) gfx_version: u32,
        pub(crate) xccs: u16,
        pub(crate) compute_units: u16,
        pub(crate) trap_handler: u64,
        pub(crate) trap_data: u64,
    }

    /// A buffer, with the arguments that allocate it.
    pub(crate) struct Buffer {
        pub(crate) handle: u64,
        pub(crate) address: u64,
        pub(crate) size: u64,
        pub(crate) user_address: u64,
        pub(crate) flags: u32,
        pub(crate) mapped_on: u32,
    }

    /// A queue, with the arguments that create it.
    pub(crate) struct Queue {
        pub(crate) id: u32,
        pub(crate) gpu_id: u32,
        pub(crate) queue_type: u32,
        pub(crate) doorbell_slot: u32,
        pub(crate) ring_address: u64,
        pub(crate) read_pointer_address: u64,
        pub(crate) write_pointer_address: u64,
        pub(crate) eop_address: u64,
        pub(crate) eop_size: u64,
        pub(crate) save_address: u64,
        pub(crate) save_size: u32,
        pub(crate) control_stack_size: u32,
        pub(crate) ring_size: u32,
        pub(crate) metadata_ring_size: u32,
        pub(crate) percentage: u32,
        pub(crate) priority: u32,
        pub(crate) gws_count: u32,
        pub(crate) state_dwords: u32,
    }

    pub(crate) struct Event {
        pub(crate) age: u64,
        pub(crate) id: u32,
        pub(crate) event_type: u16,
        pub(crate) auto_reset: u8,
        pub(crate) is_signalled: u8,
    }

    /// The attributes of a range of shared virtual memory.
    pub(crate) struct SvmRange {
        pub(crate) start: u64,
        pub(crate) end: u64,
        pub(crate) preferred: u32,
        pub(crate) prefetch: u32,
        pub(crate) flags: u32,
        pub(crate) granularity: u32,
        /// The sets of GPUs with `ACCESS`, and with `ACCESS_IN_PLACE`.
        pub(crate) migrating: u32,
        pub(crate) in_place: u32,
    }
}

impl Header {
    pub(crate) const XNACK: u32 = 1;
    /// The process has called `RUNTIME_ENABLE`, and has asked for the trap temporaries.
    pub(crate) const RUNTIME: u32 = 2;
    pub(crate) const TTMP_SETUP: u32 = 4;
    const ALL_FLAGS: u32 = 7;

    /// What the ioctl calls objects.
    pub(crate) fn objects(&self) -> u32 {
        (self.queues.saturating_add(self.events)).saturating_add(self.ranges)
    }

    /// Completes `data`, which starts with room for the header.
    pub(crate) fn seal(mut self, data: &mut [u8], crc32: impl Fn(&[u8]) -> u32) -> Option<()> {
        (self.magic, self.version) = (MAGIC, VERSION);
        self.write_to_prefix(data).ok()?;
        self.checksum = crc32(data.get(CHECKED_FROM..)?);
        self.write_to_prefix(data).ok()
    }
}

impl Buffer {
    /// A handle starts with the ID of the GPU that it was made on.
    pub(crate) fn gpu_id(&self) -> u32 {
        (self.handle >> 32) as u32
    }
}

/// Why private data is refused.
#[derive(Debug, PartialEq)]
pub(crate) enum Damage {
    /// It is another driver's, or nobody's.
    Foreign,
    /// It has this version, which only a later release knows.
    Version(u32),
    Checksum,
    /// The checksum is right, but this part is not.
    Malformed(&'static str),
}

/// An array of records that need not be aligned.
pub(crate) struct Records<'a, T>(&'a [u8], PhantomData<T>);

impl<'a, T: FromBytes + 'a> Records<'a, T> {
    /// Cuts `count` of them off the start of `rest`.
    fn take(rest: &mut &'a [u8], count: u32) -> Result<Self, Damage> {
        let size = (count as usize).saturating_mul(size_of::<T>());
        let (own, others) = (rest.split_at_checked(size)).ok_or(Damage::Malformed("counts"))?;
        *rest = others;
        Ok(Self(own, PhantomData))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = T> + 'a {
        (self.0.chunks_exact(size_of::<T>())).filter_map(|bytes| T::read_from_bytes(bytes).ok())
    }

    fn are_in_order(&self, comes_before: impl Fn(&T, &T) -> bool) -> bool {
        (self.iter().zip(self.iter().skip(1))).all(|(this, next)| comes_before(&this, &next))
    }
}

/// Private data whose records agree with each other. What they ask for has yet to pass the same
/// checks as the ioctls that first made it.
pub(crate) struct Image<'a> {
    pub(crate) header: Header,
    pub(crate) devices: Records<'a, Device>,
    pub(crate) buffers: Records<'a, Buffer>,
    queues: Records<'a, Queue>,
    pub(crate) events: Records<'a, Event>,
    pub(crate) ranges: Records<'a, SvmRange>,
    states: &'a [u8],
}

impl<'a> Image<'a> {
    pub(crate) fn parse(data: &'a [u8], crc32: impl Fn(&[u8]) -> u32) -> Result<Self, Damage> {
        let (header, mut rest) = Header::read_from_prefix(data).map_err(|_| Damage::Foreign)?;
        if header.magic != MAGIC {
            return Err(Damage::Foreign);
        } else if header.version != VERSION {
            return Err(Damage::Version(header.version));
        } else if data.get(CHECKED_FROM..).map(crc32) != Some(header.checksum) {
            return Err(Damage::Checksum);
        }
        let image = Self {
            header,
            devices: Records::take(&mut rest, header.devices)?,
            buffers: Records::take(&mut rest, header.buffers)?,
            queues: Records::take(&mut rest, header.queues)?,
            events: Records::take(&mut rest, header.events)?,
            ranges: Records::take(&mut rest, header.ranges)?,
            states: rest,
        };
        image.check().map_err(Damage::Malformed).map(|()| image)
    }

    /// Each queue, with the bytes of its state.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (Queue, &'a [u8])> {
        let mut rest = self.states;
        self.queues.iter().map_while(move |queue| {
            let state;
            (state, rest) = rest.split_at_checked(4 * queue.state_dwords as usize)?;
            Some((queue, state))
        })
    }

    fn check(&self) -> Result<(), &'static str> {
        let require = |part, holds: bool| holds.then_some(()).ok_or(part);
        let count = self.header.devices;
        require("flags", self.header.flags & !Header::ALL_FLAGS == 0)?;
        require("devices", (1..=u32::BITS).contains(&count))?;

        let ids = || self.devices.iter().map(|device| device.gpu_id);
        let is_gpu = |id: u32| ids().any(|other| other == id);
        let is_set = |gpus: u32| u64::from(gpus) >> count == 0;
        let is_location = |id| id == SYSTEM || id == UNDEFINED || is_gpu(id);
        // An `mmap` offset has 16 bits for the ID.
        let is_good_id =
            |id| (1..1 << 16).contains(&id) && ids().filter(|&it| it == id).count() == 1;
        require("devices", ids().all(is_good_id))?;

        let is_good = |it: Buffer| is_gpu(it.gpu_id()) && is_set(it.mapped_on);
        require("buffers", self.buffers.iter().all(is_good))?;
        require(
            "buffers",
            self.buffers.are_in_order(|a, b| a.handle < b.handle),
        )?;

        let state_bytes = self.queues.iter().map(|it| 4 * u64::from(it.state_dwords));
        let state_bytes = state_bytes.fold(0, u64::saturating_add);
        require("queues", self.queues.iter().all(|it| is_gpu(it.gpu_id)))?;
        require("queues", state_bytes == self.states.len() as u64)?;

        // An age starts at 1, and must not wrap however often the event goes on to fire.
        let is_good = |it: Event| (1..1 << 63).contains(&it.age);
        require("events", self.events.iter().all(is_good))?;
        require("events", self.events.are_in_order(|a, b| a.id < b.id))?;

        let is_good = |it: SvmRange| {
            (it.start < it.end && (it.start | it.end) % PAGE_SIZE == 0)
                && (is_location(it.preferred) && is_location(it.prefetch))
                && (is_set(it.migrating | it.in_place) && it.migrating & it.in_place == 0)
        };
        require("ranges", self.ranges.iter().all(is_good))?;
        require("ranges", self.ranges.are_in_order(|a, b| a.end <= b.start))
    }
}
