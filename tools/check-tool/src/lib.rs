// SPDX-License-Identifier: GPL-2.0

//! A tool library for ROCr, which `rkfd vm --check` names in `HSA_TOOLS_LIB`.
//!
//! It tells the checker what the GPU cannot see: the sizes that the program asks for, its frees,
//! and the signals that it waits for. It also keeps the code objects that have line tables.

mod api;
mod caller;
mod heap;
mod hooks;
#[path = "../../vgpu-check/src/log.rs"]
mod log;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// ROCr calls this as it starts.
///
/// # Safety
///
/// `table` is ROCr's `HsaApiTable`, which nothing else is using yet.
#[no_mangle]
pub unsafe extern "C" fn OnLoad(table: *const api::Table) -> bool {
    // SAFETY: By the caller's promise.
    unsafe { hooks::install(&*table) };
    true
}

/// And this as it ends. It may start again.
#[no_mangle]
pub extern "C" fn OnUnload() {
    heap::release_all();
    writer::close();
}
