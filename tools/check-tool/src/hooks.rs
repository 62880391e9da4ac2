// SPDX-License-Identifier: GPL-2.0

//! What stands in for ROCr's functions. Each has the contract of the one that it passes its
//! arguments to, which is all that its `unsafe` rests on.

use crate::api::*;
use crate::heap;
use crate::log::kind::{AWAITS, SAW, SHARED, WAITED};
use crate::writer::note;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object};
use std::ffi::c_void;
use std::path::PathBuf;
use std::slice;

/// Replaces each entry by a function with that body. `$call` calls the original.
macro_rules! hooks {
    ($table:ident; $($entry:ident($($name:ident: $type:ty),*) -> $result:ty = |$call:ident| $body:expr;)*) => {$({
        unsafe extern "C" fn hook($($name: $type),*) -> $result {
            let $call = || $entry.original()($($name),*);
            $body
        }
        $entry.replace($table, Some(hook));
    })*};
}

/// Passes on what a call has returned, once the event is in the log.
fn then<T>(result: T, kind: u64, address: u64) -> T {
    note(kind, address);
    result
}

unsafe fn handles<'a>(count: u32, first: *const Handle) -> &'a [Handle] {
    match first.is_null() {
        true => &[],
        false => slice::from_raw_parts(first, count as usize),
    }
}

/// ROCr leaves out of a copy's packets the signals that it finds satisfied.
unsafe fn after(count: u32, signals: *const Handle, call: impl FnOnce() -> Status) -> Status {
    for &signal in handles(count, signals)
        .iter()
        .filter(|&&signal| signal != 0)
    {
        let is_done = SIGNAL_LOAD_RELAXED.original()(signal) == 0;
        note(if is_done { SAW } else { AWAITS }, signal);
    }
    call()
}

/// A program's handler, its argument, and the signal that it is for.
struct Wrapped(Handler, *mut c_void, Handle);

unsafe extern "C" fn handle(value: i64, wrapped: *mut c_void) -> bool {
    let Wrapped(handler, argument, signal) = *wrapped.cast::<Wrapped>();
    note(SAW, signal);
    let goes_on = handler(value, argument);
    if !goes_on {
        drop(Box::from_raw(wrapped.cast::<Wrapped>()));
    }
    goes_on
}

unsafe extern "C" fn add_handler(
    signal: Handle,
    condition: u32,
    value: i64,
    handler: Option<Handler>,
    argument: *mut c_void,
) -> Status {
    let add = |handler, argument| {
        SIGNAL_ASYNC_HANDLER.original()(signal, condition, value, handler, argument)
    };
    match handler {
        Some(handler) => add(
            Some(handle),
            Box::into_raw(Box::new(Wrapped(handler, argument, signal))).cast(),
        ),
        None => add(None, argument),
    }
}

unsafe extern "C" fn pool_allocate(
    pool: Handle,
    size: usize,
    flags: u32,
    result: *mut usize,
) -> Status {
    heap::allocate(pool, size, result, |size| {
        POOL_ALLOCATE.original()(pool, size, flags, result)
    })
}

unsafe extern "C" fn memory_allocate(region: Handle, size: usize, result: *mut usize) -> Status {
    heap::allocate(region, size, result, |size| {
        MEMORY_ALLOCATE.original()(region, size, result)
    })
}

/// ROCr shares only whole allocations, and takes the redzone for a part of this one.
unsafe extern "C" fn ipc_memory_create(address: usize, size: usize, handle: usize) -> Status {
    let size = heap::padded_size(address).unwrap_or(size);
    then(
        IPC_MEMORY_CREATE.original()(address, size, handle),
        SHARED,
        address as u64,
    )
}

/// Saves a code object that has line tables, since one that was compiled just now is in no file.
fn keep(bytes: &[u8]) -> Option<()> {
    ElfFile64::<LittleEndian>::parse(bytes)
        .ok()?
        .section_by_name(".debug_line")?;
    let directory = PathBuf::from(std::env::var_os("RKFD_CODE_OBJECTS")?);
    let path = directory.join(format!("{:x}", xxhash_rust::xxh3::xxh3_128(bytes)));
    (!path.exists()).then(|| std::fs::write(path, bytes).ok())?
}

pub unsafe fn install(table: &Table) {
    ITERATE_AGENTS.replace(table, None);
    AGENT_GET_INFO.replace(table, None);
    QUEUE_CREATE.replace(table, None);
    QUEUE_DESTROY.replace(table, None);
    QUEUE_ADD_WRITE_INDEX.replace(table, None);
    SIGNAL_CREATE.replace(table, None);
    SIGNAL_DESTROY.replace(table, None);
    SIGNAL_STORE_SCRELEASE.replace(table, None);
    POOL_GET_INFO.replace(table, None);
    ITERATE_POOLS.replace(table, None);
    POOL_ALLOCATE.replace(table, Some(pool_allocate));
    MEMORY_ALLOCATE.replace(table, Some(memory_allocate));
    IPC_MEMORY_CREATE.replace(table, Some(ipc_memory_create));
    SIGNAL_ASYNC_HANDLER.replace(table, Some(add_handler));
    hooks! { table;
        POOL_FREE(address: usize) -> Status = |call| heap::free(address, call);
        MEMORY_FREE(address: usize) -> Status = |call| heap::free(address, call);
        AGENTS_ALLOW_ACCESS(count: u32, agents: *const Handle, a: usize, address: usize) -> Status = |call| {
            let status = call();
            if status == SUCCESS && !handles(count, agents).iter().all(|&agent| is_gpu(agent)) {
                note(SHARED, address as u64);
            }
            status
        };
        READER_CREATE_FROM_MEMORY(bytes: *const u8, size: usize, a: usize) -> Status = |call| {
            let status = call();
            (status == SUCCESS).then(|| keep(slice::from_raw_parts(bytes, size)));
            status
        };

        SIGNAL_LOAD_RELAXED(signal: Handle) -> i64 = |call| then(call(), SAW, signal);
        SIGNAL_LOAD_SCACQUIRE(signal: Handle) -> i64 = |call| then(call(), SAW, signal);
        SIGNAL_WAIT_RELAXED(signal: Handle, a: u32, b: i64, c: u64, d: u32) -> i64 = |call| then(call(), SAW, signal);
        SIGNAL_WAIT_SCACQUIRE(signal: Handle, a: u32, b: i64, c: u64, d: u32) -> i64 = |call| then(call(), SAW, signal);

        MEMORY_COPY(a: usize, b: usize, c: usize) -> Status = |call| then(call(), WAITED, 0);
        MEMORY_FILL(a: usize, b: usize, c: usize) -> Status = |call| then(call(), WAITED, 0);
        EXECUTABLE_FREEZE(a: Handle, b: usize) -> Status = |call| then(call(), WAITED, 0);
        SIGNAL_GROUP_WAIT_ANY_SCACQUIRE(a: Handle, b: usize, c: usize, d: usize, e: usize, f: usize) -> Status = |call| then(call(), WAITED, 0);
        SIGNAL_GROUP_WAIT_ANY_RELAXED(a: Handle, b: usize, c: usize, d: usize, e: usize, f: usize) -> Status = |call| then(call(), WAITED, 0);
        SIGNAL_WAIT_ANY(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> u32 = |call| then(call(), WAITED, 0);
        SIGNAL_WAIT_ALL(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> u32 = |call| then(call(), WAITED, 0);

        ASYNC_COPY(a: usize, b: usize, c: usize, d: usize, e: usize, count: u32, signals: *const Handle, f: usize)
            -> Status = |call| after(count, signals, call);
        ASYNC_COPY_ON_ENGINE(a: usize, b: usize, c: usize, d: usize, e: usize, count: u32, signals: *const Handle,
            f: usize, g: usize, h: usize) -> Status = |call| after(count, signals, call);
        ASYNC_COPY_RECT(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, count: u32,
            signals: *const Handle, h: usize) -> Status = |call| after(count, signals, call);
        SVM_PREFETCH_ASYNC(a: usize, b: usize, c: usize, count: u32, signals: *const Handle, d: usize)
            -> Status = |call| after(count, signals, call);
    }
}
