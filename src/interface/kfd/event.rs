// SPDX-License-Identifier: GPL-2.0

//! The event ioctls.

use kernel::{
    fs::file::{flags::O_CLOEXEC, FileDescriptorReservation},
    prelude::*,
    uaccess::UserSlice,
};

use crate::{
    abi::*,
    log::reject,
    logic::event::{Entry, Kind, Outcome},
    process::{EventFile, Events, Process},
    sys::{anon_file, cgroup::GFP_CHARGED, user},
};

/// The size of the signal page that amdkfd's own ABI sets up.
const DEFAULT_SLOTS: usize = KFD_SIGNAL_EVENT_LIMIT as usize;

/// The longest list that a wait keeps on the stack, and so handles without allocating.
const SHORT_LIST: usize = 16;

/// `struct kfd_event_data`, with its union seen as the one member that goes to the driver.
#[derive(FromBytes, zerocopy_derive::IntoBytes)]
#[repr(C)]
struct Record {
    last_event_age: u64,
    _output_and_extension: [u64; 4],
    event_id: u32,
    _pad: u32,
}

static_assert!(size_of::<Record>() == size_of::<kfd_event_data>());
static_assert!(
    core::mem::offset_of!(Record, event_id) == core::mem::offset_of!(kfd_event_data, event_id)
);

pub(super) fn kind_of(event_type: u32) -> Kind {
    match event_type {
        KFD_IOC_EVENT_SIGNAL => Kind::Signal,
        KFD_IOC_EVENT_DEBUG_EVENT => Kind::Debug,
        KFD_IOC_EVENT_MEMORY => Kind::Memory,
        KFD_IOC_EVENT_HW_EXCEPTION => Kind::HardwareException,
        _ => Kind::Inert,
    }
}

/// An event type of this `kind`.
pub(super) fn type_of(kind: Kind) -> u32 {
    match kind {
        Kind::Signal => KFD_IOC_EVENT_SIGNAL,
        Kind::Debug => KFD_IOC_EVENT_DEBUG_EVENT,
        Kind::Memory => KFD_IOC_EVENT_MEMORY,
        Kind::HardwareException => KFD_IOC_EVENT_HW_EXCEPTION,
        Kind::Inert => KFD_IOC_EVENT_NODECHANGE,
    }
}

fn adopt_page(process: &Process, handle: u64, slots: usize) -> Result {
    let page = process.allocations.signal_page(handle, slots)?;
    process.events.set_page(page, slots)
}

pub(super) fn set_signal_page(
    process: &Process,
    args: &mut rkfd_ioctl_set_signal_page_args,
) -> Result {
    let slots = args.num_slots;
    if args.pad != 0 {
        return Err(reject!(EINVAL, "pad is not zero"));
    } else if !(KFD_SIGNAL_EVENT_LIMIT..=RKFD_SIGNAL_EVENT_LIMIT).contains(&slots) {
        return Err(reject!(EINVAL, "num_slots {slots} is out of range"));
    }
    adopt_page(process, args.handle, slots as usize)
}

pub(super) fn create(process: &Process, args: &mut kfd_ioctl_create_event_args) -> Result {
    if args.event_page_offset != 0 {
        adopt_page(process, args.event_page_offset, DEFAULT_SLOTS)?;
        args.event_page_offset = 0;
    }
    let kind = kind_of(args.event_type);
    args.event_id = process.events.create(kind, args.auto_reset != 0)?;
    args.event_trigger_data = args.event_id;
    if kind.has_slot() {
        args.event_page_offset = mmap_offset::EVENTS;
        args.event_slot_index = args.event_id;
    }
    Ok(())
}

pub(super) fn destroy(process: &Process, args: &mut kfd_ioctl_destroy_event_args) -> Result {
    let id = args.event_id;
    (process.events.destroy(id)).map_err(|_| reject!(EINVAL, "event_id {id} is not an event"))
}

pub(super) fn set(process: &Process, args: &mut kfd_ioctl_set_event_args) -> Result {
    let id = args.event_id;
    (process.events.set(id)).map_err(|_| reject!(EINVAL, "event_id {id} is not a signal event"))
}

pub(super) fn reset(process: &Process, args: &mut kfd_ioctl_reset_event_args) -> Result {
    let id = args.event_id;
    (process.events.reset(id)).map_err(|_| reject!(EINVAL, "event_id {id} is not a signal event"))
}

pub(super) fn wait(process: &Process, args: &mut kfd_ioctl_wait_events_args) -> Result {
    let events = &process.events;
    let count = args.num_events as usize;
    args.wait_result = KFD_IOC_WAIT_RESULT_FAIL;
    if count > DEFAULT_SLOTS && args.num_events > events.info().signal_slots {
        return Err(reject!(
            ENOMEM,
            "num_events {count} exceeds the signal page"
        ));
    }

    let (mut short, mut long);
    let entries = if count <= SHORT_LIST {
        short = [Entry::default(); SHORT_LIST];
        &mut short[..count]
    } else {
        long = KVVec::from_elem(Entry::default(), count, GFP_CHARGED)?;
        &mut long[..]
    };
    let list = UserPtr::from_addr(args.events_ptr as usize);
    let unusable = |_| reject!(EFAULT, "events_ptr is not usable memory");
    read_list(list, entries).map_err(unusable)?;

    args.wait_result = match events.wait(entries, args.wait_for_all != 0, &mut args.timeout) {
        Outcome::Complete => {
            write_results(events, list, entries).map_err(unusable)?;
            KFD_IOC_WAIT_RESULT_COMPLETE
        }
        Outcome::TimedOut => KFD_IOC_WAIT_RESULT_TIMEOUT,
        Outcome::Interrupted => return Err(ERESTARTSYS),
        Outcome::Unknown(id) => return Err(reject!(EINVAL, "event_id {id} is not an event")),
        Outcome::Destroyed | Outcome::Aborted => return Err(EIO),
    };
    Ok(())
}

fn read_list(list: UserPtr, entries: &mut [Entry]) -> Result {
    const RECORDS_PER_COPY: usize = 8;

    let mut reader = UserSlice::new(list, entries.len() * size_of::<Record>()).reader();
    let entry = |record: Record| Entry::new(record.event_id, record.last_event_age);
    let mut chunks = entries.chunks_exact_mut(RECORDS_PER_COPY);
    for chunk in &mut chunks {
        chunk.copy_from_slice(&user::read::<[Record; RECORDS_PER_COPY]>(&mut reader)?.map(entry));
    }
    for last in chunks.into_remainder() {
        *last = entry(user::read(&mut reader)?);
    }
    Ok(())
}

/// Stores what each fired event has to say in the union at the start of its record.
fn write_results(events: &Events, list: UserPtr, entries: &[Entry]) -> Result {
    for (index, entry) in entries.iter().enumerate() {
        let record = list.wrapping_byte_add(index * size_of::<Record>());
        let record = &mut UserSlice::new(record, size_of::<Record>()).writer();
        match (entry.fired(), entry.age()) {
            (Some(Kind::Memory), _) => user::write(record, &events.last_memory_exception())?,
            (Some(Kind::HardwareException), _) => {
                user::write(record, &events.last_hardware_exception())?
            }
            (Some(_), Some(age)) => record.write(&age)?,
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn open_file(process: &Process, args: &mut rkfd_ioctl_event_fd_args) -> Result {
    let flags = args.flags;
    if flags & !RKFD_EVENT_FD_NONBLOCK != 0 || args.pad != 0 {
        return Err(reject!(EINVAL, "flags {flags:#x} or pad has unknown bits"));
    }
    let descriptor = FileDescriptorReservation::get_unused_fd_flags(O_CLOEXEC)?;
    let file = EventFile::new(&process.events, args.event_id, args.last_event_age)?;
    let file = anon_file::open(c"[rkfd-event]", file, flags & RKFD_EVENT_FD_NONBLOCK != 0)?;
    args.fd = descriptor.reserved_fd() as i32;
    descriptor.fd_install(file);
    Ok(())
}
