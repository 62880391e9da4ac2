// SPDX-License-Identifier: GPL-2.0

//! Notes each access to global memory and the LDS, and finds those that nothing orders.

use super::memory::{noun, stored};
use super::runs::Run;
use super::{View, Watcher};
use crate::findings::Story;
use crate::history::{Actor, Kind, Record};
use crate::shadow::{word_of, words, Conflict};
use crate::sites::Site;
use vgpu_isa::{Atomic, Inst, Transfer};
use vgpu_report::Rule;
use vgpu_shader::{lanes_in, DataAccess, Region};

fn kind_of(inst: &Inst, access: &DataAccess) -> Kind {
    match access.transfer {
        Transfer::Load(_)
            if inst.modifiers.cache.is_coherent() && access.region == Region::Global =>
        {
            Kind::Coherent
        }
        Transfer::Load(_) | Transfer::Store(_) => Kind::Plain,
        Transfer::Atomic(Atomic::Swap | Atomic::Cmpswap | Atomic::CmpswapFloat, _) => {
            Kind::Coherent
        }
        Transfer::Atomic(..) if inst.operands.dst.is_some() => Kind::Coherent,
        Transfer::Atomic(..) => Kind::Accumulating,
    }
}

/// Whether the store to `address` leaves memory as it is, so that its order does not matter.
#[cold]
fn changes_nothing(
    view: &mut View<'_, '_>,
    inst: &Inst,
    access: &DataAccess,
    address: u64,
) -> bool {
    let lane = Run::lane_at(access, address);
    let (Transfer::Store(length), Some(new)) = (access.transfer, stored(view, inst, access, lane))
    else {
        return false;
    };
    let mut old = [0; 16];
    view.peek(access, lane, &mut old[..length.into()]);
    u128::from_le_bytes(old) == new
}

impl Watcher<'_> {
    /// Takes the `lanes` of `access`, which are in bounds and whose runs have been gathered.
    pub(super) fn order_access(
        &mut self,
        view: &mut View<'_, '_>,
        inst: &Inst,
        access: &DataAccess,
        lanes: u64,
        site: Site,
    ) {
        let (index, kind, is_lds) = (
            view.index(),
            kind_of(inst, access),
            access.region == Region::Lds,
        );
        let writes = !matches!(access.transfer, Transfer::Load(_));
        let wave = self.wave(view);
        wave.has_accessed = true;
        let (time, knowledge) = (wave.time, wave.knowledge);
        let record = Record::new(self.entry_at(time), time, index, site, kind);
        let actor = Actor {
            clock: &self.dispatch.clock,
            group: self.group.entries[0],
            wave: index,
            barrier: self.group.barrier,
            known: if writes || is_lds {
                knowledge.coherent
            } else {
                knowledge.cached
            },
        };
        let (history, allocations) = (&mut self.memory.history, &self.memory.allocations);
        let shadow = if is_lds {
            &mut self.group.lds
        } else {
            &mut self.memory.shadow
        };

        // Neighbouring words mostly have the same past, so the last two answers are kept.
        let (mut ordered, mut unordered) = ([record.stamp(); 2], u64::MAX);
        let (mut race, mut writer) = (None, Record::default());
        // What a word had and which of its bytes were used, and what it got.
        let mut last = None;
        for run in &self.runs {
            let is_unset = || is_lds || allocations.starts_uninitialised(run.address);
            let page = shadow.page(run.address, is_unset);
            for (address, mask) in words(run.address, run.length) {
                let word = word_of(address);
                let (write, read) = (page.writes.get(word), page.reads.get(word));
                if let Some((_, (write, read))) =
                    last.filter(|&(had, _)| had == (write, read, mask))
                {
                    page.writes.set(word, write);
                    page.reads.set(word, read);
                    continue;
                }
                let mut precedes = |earlier: Record| match earlier.stamp() {
                    stamp if ordered.contains(&stamp) => true,
                    stamp if stamp != unordered && history.precedes(earlier, &actor) => {
                        ordered = [stamp, ordered[0]];
                        true
                    }
                    stamp => {
                        unordered = stamp;
                        false
                    }
                };
                let mut new = record.with(mask);
                let conflict = page.conflict(word, (new, writes), &mut precedes);
                match conflict {
                    None => {}
                    // It is a flag, and this wave has waited for it.
                    Some(_) if knowledge.has_acquired && read.kind() == Kind::Coherent => {}
                    Some(_)
                        if page.unset.get(word) & mask == 0
                            && changes_nothing(view, inst, access, address) =>
                    {
                        new = new.made_coherent()
                    }
                    Some(conflict) => race = race.or(Some((address, conflict))),
                }
                let got = match kind {
                    Kind::Accumulating => (write, new),
                    _ if writes => (new.after(write), Record::default()),
                    Kind::Coherent => (write, new),
                    // Of two reads that nothing orders, the earlier is the likelier to be a stranger's.
                    Kind::Plain if precedes(read) => (write, new.after(read)),
                    Kind::Plain => (write, read),
                };
                page.writes.set(word, got.0);
                page.reads.set(word, got.1);
                last = conflict.is_none().then_some(((write, read, mask), got));

                let update = if read.kind() == Kind::Accumulating {
                    read
                } else {
                    write
                };
                if kind != Kind::Plain && std::mem::replace(&mut writer, update) != update {
                    // The LDS performs a wave's accesses in order, so it needs no wait.
                    history.publish(update, is_lds);
                }
            }
            if writes && !is_lds {
                page.reads
                    .shrink(run.address.wrapping_add(run.length as u64));
            }
        }

        if kind == Kind::Coherent {
            self.acquire(view, writer, is_lds);
        }
        if let Some((address, conflict)) = race {
            let lane = Run::lane_at(access, address);
            self.report_race(view, access, (lane, address), site, conflict);
        } else if let Transfer::Store(_) = access.transfer {
            self.compare_lanes(view, inst, access, lanes, record.with(1));
        }
    }

    /// The wave has read coherently what `writer` wrote.
    fn acquire(&mut self, view: &View<'_, '_>, writer: Record, is_lds: bool) {
        let (history, dispatch) = (&self.memory.history, &mut *self.dispatch);
        let work = history.entry(writer).map(|entry| entry.work);
        if let Some(work) =
            work.filter(|&work| work.queue != dispatch.work.queue && !dispatch.clock.covers(work))
        {
            dispatch.clock.join(self.order.started(work.queue));
        }
        let (now, knowledge) = (history.now, &mut self.wave(view).knowledge);
        knowledge.read(now);
        knowledge.has_acquired |= is_lds;
    }

    /// Finds two lanes that store different values to one address.
    fn compare_lanes(
        &mut self,
        view: &View<'_, '_>,
        inst: &Inst,
        access: &DataAccess,
        lanes: u64,
        earlier: Record,
    ) {
        let addresses = || lanes_in(lanes).map(|lane| access.addresses[lane]);
        if addresses().is_sorted_by(|a, b| a < b) {
            return;
        }
        let mut sorted: Vec<_> = addresses().zip(lanes_in(lanes)).collect();
        sorted.sort_unstable();
        let value = |lane| stored(view, inst, access, lane);
        let clash = sorted
            .windows(2)
            .find(|pair| pair[0].0 == pair[1].0 && value(pair[0].1) != value(pair[1].1));
        if let Some(&[_, (address, lane)]) = clash {
            let conflict = Conflict {
                earlier,
                is_write: true,
            };
            self.report_race(view, access, (lane, address), earlier.site(), conflict);
        }
    }

    #[cold]
    fn report_race(
        &mut self,
        view: &View<'_, '_>,
        access: &DataAccess,
        (lane, address): (usize, u64),
        site: Site,
        conflict: Conflict,
    ) {
        let Some(entry) = self.memory.history.entry(conflict.earlier) else {
            return;
        };
        let whom = match entry.workgroup {
            None => "a copy",
            Some(_) if entry.work.serial != self.dispatch.work.serial => "another dispatch",
            Some((_, id)) if id != self.group.placement.id => "another workgroup",
            Some(_) if conflict.earlier.wave() != view.index() => "another wave",
            Some(_) => "another lane",
        };
        self.report(
            Rule::Race,
            site,
            self.memory.spot_of(conflict),
            |narrator| {
                let (target, calls) = match access.region {
                    Region::Lds => (format!("offset {address} of the LDS"), Vec::new()),
                    _ => narrator.memory.describe(address),
                };
                let noun = noun(access.transfer);
                Story {
                    message: format!("nothing orders this {noun} after {whom} that uses {target}"),
                    sides: vec![
                        narrator.side(&format!("the {noun}"), site, Some(view.index()), Some(lane)),
                        narrator.memory.side_of(conflict, narrator.guest),
                    ],
                    calls,
                }
            },
        );
    }
}
