// SPDX-License-Identifier: GPL-2.0

//! A vector for lists that nearly always have one element.

use core::ops::Deref;
use kernel::prelude::*;

use crate::sys::cgroup::GFP_CHARGED;

/// Allocates only for more than one element, and charges that to the caller's memory cgroup.
pub(crate) enum SmallVec<T> {
    Inline(Option<T>),
    Heap(KVVec<T>),
}

impl<T> SmallVec<T> {
    /// Makes room for `additional` elements.
    pub(crate) fn reserve(&mut self, additional: usize) -> Result {
        match self {
            Self::Heap(all) => all.reserve(additional, GFP_CHARGED)?,
            Self::Inline(one) if one.iter().len() + additional > 1 => {
                let mut all = KVVec::with_capacity(1 + additional, GFP_CHARGED)?;
                (one.take()).map_or(Ok(()), |one| all.push_within_capacity(one))?;
                *self = Self::Heap(all);
            }
            Self::Inline(_) => {}
        }
        Ok(())
    }

    /// Fails only if no room was reserved.
    pub(crate) fn push_within_capacity(&mut self, value: T) -> Result {
        match self {
            Self::Heap(all) => all.push_within_capacity(value)?,
            Self::Inline(one @ None) => *one = Some(value),
            Self::Inline(Some(_)) => return Err(EINVAL),
        }
        Ok(())
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        match self {
            Self::Heap(all) => all.retain(|value| keep(value)),
            Self::Inline(one) => drop(one.take_if(|value| !keep(value))),
        }
    }
}

impl<T> Default for SmallVec<T> {
    fn default() -> Self {
        Self::Inline(None)
    }
}

impl<T> Deref for SmallVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(all) => all,
            Self::Inline(one) => one.as_slice(),
        }
    }
}
