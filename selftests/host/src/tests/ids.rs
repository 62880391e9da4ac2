// SPDX-License-Identifier: GPL-2.0

use std::collections::BTreeSet;

use crate::logic::ids::IdSet;

#[test]
fn behaves_like_a_set() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut set, mut model) = (IdSet::<2>::EMPTY, BTreeSet::new());
    for _ in 0..2000 {
        let id = random.u32(..140);
        if random.bool() {
            assert_eq!(set.insert(id), id < 128 && model.insert(id));
        } else {
            set.remove(id);
            model.remove(&id);
        }
        assert!(set.iter().eq(model.iter().copied()));
        assert_eq!(set.len() as usize, model.len());
    }
}

#[test]
fn a_run_is_claimed_whole_or_not_at_all() {
    let mut set: IdSet<1> = [2, 9].into_iter().collect();
    assert_eq!(set.claim_run(3, 64), Some(3));
    assert_eq!(set.claim_run(55, 64), None);
    assert_eq!(set.claim_run(u32::MAX, 64), None);
    assert_eq!(set.claim_run(54, 64), Some(10));
    assert_eq!(set.claim(0..64), Some(0));
    assert_eq!(set.len(), 60);
}
