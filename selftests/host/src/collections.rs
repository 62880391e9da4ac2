// SPDX-License-Identifier: GPL-2.0

//! The kernel's fallible containers over `std`, with allocation failures on demand.

#![allow(dead_code)]

use std::{
    cell::Cell,
    collections::BTreeMap,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

#[derive(Clone, Copy)]
pub(crate) struct Flags;
pub(crate) const GFP_KERNEL: Flags = Flags;
pub(crate) const GFP_CHARGED: Flags = Flags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AllocError;

thread_local! {
    static ALLOWANCE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Lets `count` more allocations of this thread succeed, or with `None` all of them.
pub(crate) fn allow_allocations(count: Option<usize>) {
    ALLOWANCE.set(count);
}

/// Accounts for one allocation.
pub(crate) fn allocate() -> Result<(), AllocError> {
    if let Some(left) = ALLOWANCE.get() {
        ALLOWANCE.set(Some(left.checked_sub(1).ok_or(AllocError)?));
    }
    Ok(())
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Vec<T>(std::vec::Vec<T>);

impl<T> Vec<T> {
    pub(crate) const fn new() -> Self {
        Self(std::vec::Vec::new())
    }

    pub(crate) fn from_elem(value: T, count: usize, flags: Flags) -> Result<Self, AllocError>
    where
        T: Clone,
    {
        let mut this = Self::with_capacity(count, flags)?;
        this.0.resize(count, value);
        Ok(this)
    }

    pub(crate) fn with_capacity(capacity: usize, _: Flags) -> Result<Self, AllocError> {
        allocate().map(|()| Self(std::vec::Vec::with_capacity(capacity)))
    }

    pub(crate) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(crate) fn reserve(&mut self, additional: usize, _: Flags) -> Result<(), AllocError> {
        if self.0.capacity() - self.0.len() < additional {
            allocate()?;
            self.0.reserve(additional);
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, value: T, flags: Flags) -> Result<(), AllocError> {
        self.reserve(1, flags).map(|()| self.0.push(value))
    }

    pub(crate) fn push_within_capacity(&mut self, value: T) -> Result<(), T> {
        if self.0.len() == self.0.capacity() {
            return Err(value);
        }
        self.0.push(value);
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    pub(crate) fn remove(&mut self, index: usize) -> Result<T, ()> {
        (index < self.0.len())
            .then(|| self.0.remove(index))
            .ok_or(())
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.0.retain_mut(keep);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T> Deref for Vec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Vec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

pub(crate) struct Spare<K, V>(PhantomData<(K, V)>);

impl<K, V> Spare<K, V> {
    pub(crate) fn into_node(self, key: K, value: V) -> Node<K, V> {
        Node(key, value)
    }
}

pub(crate) struct Node<K, V>(K, V);

impl<K, V> Node<K, V> {
    pub(crate) fn into_reservation(self) -> Spare<K, V> {
        Spare(PhantomData)
    }
}

pub(crate) struct Map<K, V>(BTreeMap<K, V>);

impl<K: Ord + Copy, V> Map<K, V> {
    pub(crate) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    pub(crate) fn insert(&mut self, key: K, value: V) -> Result<(), AllocError> {
        allocate().map(|()| drop(self.0.insert(key, value)))
    }

    pub(crate) fn node(key: K, value: V) -> Result<Node<K, V>, AllocError> {
        allocate().map(|()| Node(key, value))
    }

    pub(crate) fn spare() -> Result<Spare<K, V>, AllocError> {
        allocate().map(|()| Spare(PhantomData))
    }

    pub(crate) fn spare_now() -> Result<Spare<K, V>, AllocError> {
        Self::spare()
    }

    pub(crate) fn remove_node(&mut self, key: &K) -> Option<Node<K, V>> {
        self.0.remove(key).map(|value| Node(*key, value))
    }

    pub(crate) fn insert_node(&mut self, Node(key, value): Node<K, V>) {
        self.0.insert(key, value);
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }

    pub(crate) fn ceiling(&self, key: &K) -> Option<K> {
        self.0.range(key..).next().map(|(key, _)| *key)
    }

    pub(crate) fn below(&self, key: &K) -> Option<K> {
        self.0.range(..key).next_back().map(|(key, _)| *key)
    }
}
