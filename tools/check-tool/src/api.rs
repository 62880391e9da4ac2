// SPDX-License-Identifier: GPL-2.0

//! The parts of ROCr's `hsa_api_trace.h` that are used. Its tables only grow, at their ends.

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub type Status = u32;
pub const SUCCESS: Status = 0;
/// An agent, a pool or a signal. A signal's is its address.
pub type Handle = u64;

/// One table. The entries are a part of it for as many as `bytes` says.
#[repr(C)]
pub struct Entries {
    major: u32,
    bytes: u32,
    step: u64,
    entries: [usize; 0],
}

#[repr(C)]
pub struct Table {
    version: [u32; 4],
    core: *mut Entries,
    amd: *mut Entries,
}

/// A function of ROCr's, whose signature is `F`.
pub struct Entry<F> {
    is_amds: bool,
    index: usize,
    original: AtomicUsize,
    signature: std::marker::PhantomData<F>,
}

impl<F: Copy> Entry<F> {
    const fn new(is_amds: bool, index: usize) -> Self {
        let (original, signature) = (AtomicUsize::new(0), std::marker::PhantomData);
        Self {
            is_amds,
            index,
            original,
            signature,
        }
    }

    /// Notes ROCr's function, and puts `hook` in its place. Older releases may lack it.
    ///
    /// # Safety
    ///
    /// `table` is ROCr's, and nothing else is using it.
    pub unsafe fn replace(&self, table: &Table, hook: Option<F>) {
        let entries = if self.is_amds { table.amd } else { table.core };
        // SAFETY: By the caller's promise, and the size of the table is checked.
        unsafe {
            if size_of::<Entries>() + size_of::<usize>() * self.index < (*entries).bytes as usize {
                let slot = (&raw mut (*entries).entries)
                    .cast::<usize>()
                    .add(self.index);
                self.original.store(*slot, Relaxed);
                hook.into_iter()
                    .for_each(|hook| slot.cast::<F>().write(hook));
            }
        }
    }

    pub fn original(&self) -> F {
        let address = self.original.load(Relaxed);
        assert_ne!(address, 0, "ROCr lacks entry {}", self.index);
        // SAFETY: `F` is the type of the entry, which is a pointer to a function.
        unsafe { *transmute::<&usize, &F>(&address) }
    }
}

/// `hsa_queue_t`.
#[repr(C)]
pub struct Queue {
    kind: u64,
    pub ring: *mut [u32; 16],
    pub doorbell: Handle,
    pub size: u32,
}

pub type Visitor = extern "C" fn(Handle, *mut c_void) -> Status;
pub type Handler = unsafe extern "C" fn(i64, *mut c_void) -> bool;

macro_rules! entries {
    ($($is_amds:literal $index:literal $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        pub static $name: Entry<unsafe extern "C" fn($($argument),*) $(-> $result)?> = Entry::new($is_amds, $index);
    )*};
}

// What is only passed on is a `usize`, which any integer or pointer fits.
entries! {
    false 5 ITERATE_AGENTS(Visitor, *mut c_void) -> Status;
    false 6 AGENT_GET_INFO(Handle, u32, *mut u32) -> Status;
    false 7 QUEUE_CREATE(Handle, u32, u32, usize, usize, u32, u32, *mut *mut Queue) -> Status;
    false 9 QUEUE_DESTROY(*mut Queue) -> Status;
    false 23 QUEUE_ADD_WRITE_INDEX(*mut Queue, u64) -> u64;
    false 33 MEMORY_ALLOCATE(Handle, usize, *mut usize) -> Status;
    false 34 MEMORY_FREE(usize) -> Status;
    false 35 MEMORY_COPY(usize, usize, usize) -> Status;
    false 37 SIGNAL_CREATE(i64, u32, usize, *mut Handle) -> Status;
    false 38 SIGNAL_DESTROY(Handle) -> Status;
    false 39 SIGNAL_LOAD_RELAXED(Handle) -> i64;
    false 40 SIGNAL_LOAD_SCACQUIRE(Handle) -> i64;
    false 42 SIGNAL_STORE_SCRELEASE(Handle, i64);
    false 43 SIGNAL_WAIT_RELAXED(Handle, u32, i64, u64, u32) -> i64;
    false 44 SIGNAL_WAIT_SCACQUIRE(Handle, u32, i64, u64, u32) -> i64;
    false 86 EXECUTABLE_FREEZE(Handle, usize) -> Status;
    false 106 SIGNAL_GROUP_WAIT_ANY_SCACQUIRE(Handle, usize, usize, usize, usize, usize) -> Status;
    false 107 SIGNAL_GROUP_WAIT_ANY_RELAXED(Handle, usize, usize, usize, usize, usize) -> Status;
    false 116 READER_CREATE_FROM_MEMORY(*const u8, usize, usize) -> Status;
    true 7 SIGNAL_ASYNC_HANDLER(Handle, u32, i64, Option<Handler>, *mut c_void) -> Status;
    true 9 SIGNAL_WAIT_ANY(usize, usize, usize, usize, usize, usize, usize) -> u32;
    true 11 POOL_GET_INFO(Handle, u32, *mut u32) -> Status;
    true 12 ITERATE_POOLS(Handle, Visitor, *mut c_void) -> Status;
    true 13 POOL_ALLOCATE(Handle, usize, u32, *mut usize) -> Status;
    true 14 POOL_FREE(usize) -> Status;
    true 15 ASYNC_COPY(usize, usize, usize, usize, usize, u32, *const Handle, usize) -> Status;
    true 16 ASYNC_COPY_ON_ENGINE(usize, usize, usize, usize, usize, u32, *const Handle, usize, usize, usize) -> Status;
    true 19 AGENTS_ALLOW_ACCESS(u32, *const Handle, usize, usize) -> Status;
    true 24 MEMORY_FILL(usize, usize, usize) -> Status;
    true 30 IPC_MEMORY_CREATE(usize, usize, usize) -> Status;
    true 40 ASYNC_COPY_RECT(usize, usize, usize, usize, usize, usize, usize, u32, *const Handle, usize) -> Status;
    true 48 SVM_PREFETCH_ASYNC(usize, usize, usize, u32, *const Handle, usize) -> Status;
    true 71 SIGNAL_WAIT_ALL(usize, usize, usize, usize, usize, usize, usize) -> u32;
}

/// Calls `iterate` with a visitor and its argument, and returns all that it has visited.
fn list(iterate: impl FnOnce(Visitor, *mut c_void) -> Status) -> Vec<Handle> {
    extern "C" fn add(handle: Handle, list: *mut c_void) -> Status {
        // SAFETY: It is the vector below, which nothing else uses meanwhile.
        unsafe { &mut *list.cast::<Vec<Handle>>() }.push(handle);
        SUCCESS
    }
    let mut list: Vec<Handle> = Vec::new();
    iterate(add, (&raw mut list).cast());
    list
}

/// An attribute of 32 bits.
fn attribute(
    get: &Entry<unsafe extern "C" fn(Handle, u32, *mut u32) -> Status>,
    of: Handle,
    which: u32,
) -> u32 {
    let mut value = 0;
    // SAFETY: The callers name only attributes of that size. ROCr checks the handle.
    unsafe { get.original()(of, which, &mut value) };
    value
}

pub fn is_gpu(agent: Handle) -> bool {
    const DEVICE: u32 = 17;
    attribute(&AGENT_GET_INFO, agent, DEVICE) == 1
}

pub fn agents() -> Vec<Handle> {
    // SAFETY: `list` makes both arguments.
    list(|add, list| unsafe { ITERATE_AGENTS.original()(add, list) })
}

pub fn is_on_gpu(pool: Handle) -> bool {
    const LOCATION: u32 = 17;
    attribute(&POOL_GET_INFO, pool, LOCATION) == 1
}

/// A fine-grained pool of `agent`.
pub fn coherent_pool(agent: Handle) -> Option<Handle> {
    const GLOBAL_FLAGS: u32 = 1;
    const FINE_GRAINED: u32 = 2;
    // SAFETY: `list` makes the last two arguments.
    let pools = list(|add, list| unsafe { ITERATE_POOLS.original()(agent, add, list) });
    pools
        .into_iter()
        .find(|&pool| attribute(&POOL_GET_INFO, pool, GLOBAL_FLAGS) & FINE_GRAINED != 0)
}
