// SPDX-License-Identifier: GPL-2.0

//! An ordered map whose nodes are charged to the caller's memory cgroup.

use kernel::{
    alloc::{flags, AllocError},
    rbtree::{RBTree, RBTreeNode, RBTreeNodeReservation},
};

use crate::sys::cgroup::GFP_CHARGED;

/// The memory for one entry.
pub(crate) type Spare<K, V> = RBTreeNodeReservation<K, V>;

/// An ordered map. Only insertion allocates.
pub(crate) struct Map<K, V>(RBTree<K, V>);

impl<K: Ord + Copy, V> Map<K, V> {
    pub(crate) fn new() -> Self {
        Self(RBTree::new())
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

    /// Sets the value of `key`. On failure the map is unchanged and `value` is dropped.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Result<(), AllocError> {
        let replaced = self.0.try_create_and_insert(key, value, GFP_CHARGED);
        replaced.map(drop).map_err(|_| AllocError)
    }

    /// Allocates an entry, for a caller that must not allocate as it inserts.
    pub(crate) fn node(key: K, value: V) -> Result<RBTreeNode<K, V>, AllocError> {
        RBTreeNode::new(key, value, GFP_CHARGED).map_err(|_| AllocError)
    }

    pub(crate) fn insert_node(&mut self, node: RBTreeNode<K, V>) {
        self.0.insert(node);
    }

    /// Allocates for an entry that is not known yet.
    pub(crate) fn spare() -> Result<Spare<K, V>, AllocError> {
        Spare::new(GFP_CHARGED).map_err(|_| AllocError)
    }

    /// As [`Self::spare`], without reclaim and without a charge.
    pub(crate) fn spare_now() -> Result<Spare<K, V>, AllocError> {
        Spare::new(flags::GFP_ATOMIC | flags::__GFP_NOWARN).map_err(|_| AllocError)
    }

    /// Removes an entry, and keeps its memory.
    pub(crate) fn remove_node(&mut self, key: &K) -> Option<RBTreeNode<K, V>> {
        self.0.remove_node(key)
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    /// Removes the entries that `keep` rejects.
    pub(crate) fn retain(&mut self, keep: impl Fn(&K, &V) -> bool) {
        let mut cursor = self.0.cursor_front_mut();
        while let Some(at) = cursor {
            let (key, value) = at.current();
            cursor = if keep(key, value) {
                at.move_next()
            } else if at.peek_next().is_some() {
                at.remove_current().0
            } else {
                // The cursor would step back from the last entry.
                return drop(at.remove_current());
            };
        }
    }

    /// The entries, by rising key.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.values_mut()
    }

    /// The least key that is not below `key`.
    pub(crate) fn ceiling(&self, key: &K) -> Option<K> {
        self.0
            .cursor_lower_bound(key)
            .map(|cursor| *cursor.current().0)
    }

    /// The greatest key that is below `key`.
    pub(crate) fn below(&self, key: &K) -> Option<K> {
        match self.0.cursor_lower_bound(key) {
            Some(cursor) => cursor.peek_prev().map(|(key, _)| *key),
            None => self.0.cursor_back().map(|cursor| *cursor.current().0),
        }
    }
}
