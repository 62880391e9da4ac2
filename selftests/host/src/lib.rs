// SPDX-License-Identifier: GPL-2.0

//! The driver's `logic` and `hw` layers, built from the very files that the module is built from.
//!
//! There is no `kernel` crate here, so this also proves that they do not use it.

#![cfg(test)]

mod amd_headers;
mod collections;
mod tests;

/// A `#[path]` on a directory lets its files find their own submodules as they do in the module.
#[path = "../../../src"]
#[allow(dead_code, unused_imports)]
mod module {
    pub(crate) mod hw;
    pub(crate) mod logic;
}
use module::{hw, logic};
