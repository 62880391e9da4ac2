// SPDX-License-Identifier: GPL-2.0

//! A map whose entries last for as long as anybody holds them.

use kernel::{alloc::AllocError, rbtree::RBTreeNode};

use super::map::Map;

/// An ordered map that counts the holders of each entry.
pub(crate) struct CountedMap<K, V>(Map<K, (V, usize)>);

impl<K: Ord + Copy, V> CountedMap<K, V> {
    pub(crate) fn new() -> Self {
        Self(Map::new())
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key).map(|(value, _)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().map(|(key, (value, _))| (key, value))
    }

    /// How many hold each entry.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (&V, usize)> {
        self.0.iter().map(|(_, (value, holders))| (value, *holders))
    }

    /// Allocates an entry with one holder, which can be done before taking the map's lock.
    pub(crate) fn node(key: K, value: V) -> Result<RBTreeNode<K, (V, usize)>, AllocError> {
        Map::node(key, (value, 1))
    }

    /// Adds an entry that is not there.
    pub(crate) fn insert_node(&mut self, node: RBTreeNode<K, (V, usize)>) {
        self.0.insert_node(node);
    }

    /// Counts one more holder of an entry, if it is there.
    pub(crate) fn hold(&mut self, key: &K) -> Option<&V> {
        let (value, holders) = self.0.get_mut(key)?;
        *holders += 1;
        Some(value)
    }

    /// Counts one holder less, and gives the value if that was the last.
    pub(crate) fn release(&mut self, key: &K) -> Option<V> {
        let (_, holders) = self.0.get_mut(key)?;
        *holders -= 1;
        (*holders == 0)
            .then(|| self.0.remove(key))?
            .map(|(value, _)| value)
    }
}
