// SPDX-License-Identifier: GPL-2.0

//! What each user holds of something that all users share. See [`crate::logic::quota`].

use kernel::{
    new_spinlock,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, SpinLock},
};

use crate::{log::reject, logic::quota::Limit, sys::task::User};

struct Usage {
    total: u64,
    /// Only users who hold something.
    by_user: RBTree<User, u64>,
}

/// A resource that users share.
#[pin_data]
pub(crate) struct Quota {
    /// What is counted, in the plural, for the log.
    unit: &'static str,
    limit: Limit,
    #[pin]
    usage: SpinLock<Usage>,
}

impl Quota {
    pub(crate) fn new(unit: &'static str, limit: Limit) -> Result<Arc<Self>> {
        let quota = pin_init!(Self {
            unit,
            limit,
            usage <- new_spinlock!(Usage { total: 0, by_user: RBTree::new() }),
        });
        Arc::pin_init(quota, GFP_KERNEL)
    }

    /// How much there is for all users together, and how much of it they hold.
    pub(crate) fn size_and_use(&self) -> (u64, u64) {
        (self.limit.capacity, self.usage.lock().total)
    }

    /// Counts `amount` against `user`, or logs why not and fails with `ENOMEM`. It may allocate.
    pub(crate) fn charge(self: &Arc<Self>, user: User, amount: u64) -> Result<Charge> {
        self.charge_or(user, amount, ENOMEM)
    }

    /// As [`Self::charge`], for a call that has its own `refusal`.
    pub(crate) fn charge_or(
        self: &Arc<Self>,
        user: User,
        amount: u64,
        refusal: Error,
    ) -> Result<Charge> {
        let mut node: Option<RBTreeNodeReservation<User, u64>> = None;
        loop {
            let mut usage = self.usage.lock();
            let own = usage.by_user.get(&user).copied().unwrap_or(0);
            let room = self.limit.room(usage.total, own);
            if amount > room {
                drop(usage);
                return Err(reject!(
                    refusal,
                    "{user} has {own} {} and asks for {amount} more, \
                     but its quota leaves {room} of {}",
                    self.unit,
                    self.limit.capacity
                ));
            }
            if let Some(own) = usage.by_user.get_mut(&user) {
                *own += amount;
            } else if let Some(node) = node.take() {
                usage.by_user.insert(node.into_node(user, amount));
            } else {
                drop(usage);
                node = Some(RBTreeNodeReservation::new(GFP_KERNEL)?);
                continue;
            }
            usage.total += amount;
            return Ok(Charge {
                quota: self.clone(),
                user,
                amount,
            });
        }
    }
}

/// A part of a [`Quota`], which dropping gives back. That neither sleeps nor allocates.
pub(crate) struct Charge {
    quota: Arc<Quota>,
    user: User,
    amount: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut usage = self.quota.usage.lock();
        usage.total -= self.amount;
        match usage.by_user.get_mut(&self.user) {
            Some(own) if *own > self.amount => *own -= self.amount,
            _ => drop(usage.by_user.remove(&self.user)),
        }
    }
}
