// SPDX-License-Identifier: GPL-2.0

//! A cache in front of `amd_comgr_do_action()`, for the guests of `rkfd vm`.
//!
//! Each HIP or OpenCL process compiles the runtime's own kernels, which takes an emulated CPU
//! seconds. This gives back the bytes that comgr made of the same request before. It uses only
//! comgr's public interface, and passes on each request that might depend on anything else.

mod comgr;
mod purity;
mod store;

use comgr::{Action, ActionInfo, Data, DataSet, Status};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};
use xxhash_rust::xxh3::{xxh3_128, Xxh3};

/// The contents that pure actions have made in this process.
static MADE: Mutex<BTreeSet<u128>> = Mutex::new(BTreeSet::new());

/// A name for the action's result, if that depends on the request alone.
fn key(action: &Action, inputs: &[Data]) -> Option<u128> {
    let mut key = Xxh3::new();
    action.hash(&mut key);
    for input in inputs {
        let contents = xxh3_128(&input.bytes);
        let is_known = MADE
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .contains(&contents);
        (is_known || purity::is_closed_source(input)).then_some(())?;
        (input.kind, &input.name, contents).hash(&mut key);
    }
    purity::is_closed_action(action).then(|| key.digest128())
}

fn note(outputs: &[Data]) {
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    made.extend(outputs.iter().map(|output| xxh3_128(&output.bytes)));
}

/// Stands in for comgr's function of this name.
///
/// # Safety
///
/// As for that function: the handles must be comgr's, and not yet destroyed.
#[no_mangle]
pub unsafe extern "C" fn amd_comgr_do_action(
    kind: u32,
    info: ActionInfo,
    input: DataSet,
    result: DataSet,
) -> Status {
    let request = || {
        // These ask for logs or temporary files, which only real work makes.
        let is_watched =
            std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"AMD_COMGR_"));
        (!is_watched && result.read()?.is_empty()).then_some(())?;
        let action = info.read(kind)?;
        Some((key(&action, &input.read()?)?, action.is_costly()))
    };
    let Some((key, is_costly)) = request() else {
        return comgr::do_action(kind, info, input, result);
    };
    if let Some(outputs) = is_costly.then(|| store::load(key)).flatten() {
        note(&outputs);
        return result.add(&outputs);
    }

    let status = comgr::do_action(kind, info, input, result);
    if let Some(outputs) = status.ok().and_then(|()| result.read()) {
        note(&outputs);
        if is_costly {
            // The caller has its result, whether or not that can be kept.
            let _ = store::save(key, &outputs);
        }
    }
    status
}
