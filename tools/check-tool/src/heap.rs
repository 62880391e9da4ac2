// SPDX-License-Identifier: GPL-2.0

//! Gives each allocation a redzone, and keeps freed ones from being used again for a while.

use crate::api::{self, Handle, Status, SUCCESS};
use crate::log::{kind, REDZONE};
use crate::{lock, writer};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

const QUARANTINE_BYTES: usize = 64 << 20;

struct Heap {
    /// The sizes of the live allocations, with their redzones.
    sizes: BTreeMap<usize, usize>,
    /// The addresses and sizes of the freed ones, oldest first.
    quarantine: VecDeque<(usize, usize)>,
    quarantined: usize,
}

static HEAP: Mutex<Heap> = Mutex::new(Heap {
    sizes: BTreeMap::new(),
    quarantine: VecDeque::new(),
    quarantined: 0,
});

/// Really frees the oldest allocations, until no more than `bytes` are kept.
fn shrink_to(bytes: usize) {
    let next = || {
        let mut heap = lock(&HEAP);
        (heap.quarantined > bytes).then_some(())?;
        let (address, size) = heap.quarantine.pop_front()?;
        heap.quarantined -= size;
        Some(address)
    };
    while let Some(address) = next() {
        writer::note(kind::RELEASED, address as u64);
        // SAFETY: The program has freed it. ROCr frees all kinds of allocation alike.
        unsafe { api::POOL_FREE.original()(address) };
    }
}

pub fn release_all() {
    shrink_to(0);
    lock(&HEAP).sizes.clear();
}

/// The size that ROCr has for the allocation at `address`, if that is one of ours.
pub fn padded_size(address: usize) -> Option<usize> {
    lock(&HEAP).sizes.get(&address).copied()
}

/// Allocates through `call`, which is given a size and stores the address at `result`.
///
/// # Safety
///
/// `result` is valid for reading whenever `call` has succeeded.
pub unsafe fn allocate(
    pool: Handle,
    size: usize,
    result: *const usize,
    call: impl Fn(usize) -> Status,
) -> Status {
    let padded = size.saturating_add(REDZONE as usize);
    let retry = || {
        shrink_to(0);
        call(padded)
    };
    // What fits only without its redzone goes unchecked.
    if size == 0 || (call(padded) != SUCCESS && retry() != SUCCESS) {
        return call(size);
    }
    // SAFETY: By the caller's promise.
    let address = unsafe { *result };
    lock(&HEAP).sizes.insert(address, padded);
    let kind = [kind::ALLOCATED, kind::ALLOCATED_ON_GPU][usize::from(api::is_on_gpu(pool))];
    writer::note_call(kind, address as u64, size as u64);
    SUCCESS
}

/// Frees `address`, through `call` if it is none of ours.
pub fn free(address: usize, call: impl FnOnce() -> Status) -> Status {
    const INVALID_ALLOCATION: Status = 0x1003;
    let mut heap = lock(&HEAP);
    let Some(size) = heap.sizes.remove(&address) else {
        let is_freed = heap.quarantine.iter().any(|&(freed, _)| freed == address);
        drop(heap);
        return if is_freed { INVALID_ALLOCATION } else { call() };
    };
    drop(heap);
    writer::note_call(kind::FREED, address as u64, 0);
    let mut heap = lock(&HEAP);
    // One that is too large for the quarantine must not push out the others.
    match size > QUARANTINE_BYTES {
        true => heap.quarantine.push_front((address, size)),
        false => heap.quarantine.push_back((address, size)),
    }
    heap.quarantined += size;
    drop(heap);
    shrink_to(QUARANTINE_BYTES);
    SUCCESS
}
