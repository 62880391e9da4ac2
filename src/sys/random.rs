// SPDX-License-Identifier: GPL-2.0

//! Numbers that nobody can guess.

use kernel::{bindings, error::to_result, prelude::*};

/// Returns 128 random bits, first waiting for the generator to be seeded if it is not yet.
pub(crate) fn secret() -> Result<[u32; 4]> {
    let mut words = [0u32; 4];
    // SAFETY: `words` has room for the size given, and any bytes are a valid value.
    unsafe {
        to_result(bindings::wait_for_random_bytes())?;
        bindings::get_random_bytes(words.as_mut_ptr().cast(), size_of_val(&words));
    }
    Ok(words)
}
