// SPDX-License-Identifier: GPL-2.0

use crate::logic::debug::{Launch, Watchpoints, WATCHPOINTS};

#[test]
fn an_override_changes_only_what_it_names() {
    let mut launch = Launch::default();
    launch.set_exceptions(0b0111, 0b1101);
    launch.set_exceptions(0b1001, 0b1010);
    assert_eq!(launch.exceptions(), 0b1100);
    launch.set_exceptions(Launch::WAVE_END, !0);
    assert_eq!(launch.exceptions(), Launch::WAVE_END | 0b1100);
}

/// Each watchpoint holds the number of its owner, so that the registers show whose it is.
#[test]
fn a_vmid_is_watched_by_all_its_process_has_and_no_more() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut watchpoints = Watchpoints::new();
    let mut owners = [None; WATCHPOINTS];
    let mut registers: [Option<(u32, u8)>; WATCHPOINTS] = [None; WATCHPOINTS];
    let mut holders: [Option<u8>; 3] = [None; 3];

    for _ in 0..5000 {
        let process = random.u8(..5);
        // It is paused for any change, and so has no VMID.
        holders = holders.map(|holder| holder.filter(|&it| it != process));
        let id = random.usize(..WATCHPOINTS);
        if owners[id] == Some(process) {
            watchpoints.release(id as u32);
            owners[id] = None;
        } else if random.u8(..4) == 0 {
            let free = owners.iter().position(Option::is_none);
            assert_eq!(
                watchpoints.claim(process, process),
                free.map(|id| id as u32)
            );
            free.into_iter().for_each(|id| owners[id] = Some(process));
        }

        let vmid = random.u32(..3);
        holders[vmid as usize] = Some(process);
        for (id, watch) in watchpoints.bind(process, vmid) {
            registers[id as usize] = watch.map(|owner| (vmid, owner));
        }
        for (vmid, holder) in (0..).zip(holders).filter(|(_, holder)| holder.is_some()) {
            let seen = registers.map(|it| it.filter(|it| it.0 == vmid).map(|it| it.1));
            assert_eq!(seen, owners.map(|owner| owner.filter(|_| owner == holder)));
        }
    }
}
