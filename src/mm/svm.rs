// SPDX-License-Identifier: GPL-2.0

//! Shared virtual memory (SVM): a process's own memory, on its GPUs at the same addresses.
//!
//! One mirror follows the whole address space. With XNACK on, an invalidation only takes segments
//! from the GPUs, and their faults bring them back. What has to be always mapped, which with XNACK
//! off is everything, goes the way of USERPTR: the queues stop until a pass has restored it.

mod fault;
mod mapper;
mod space;

use core::ops::Range;
use kernel::{
    mm::MmWithUser,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
};

use super::{
    manager::MemoryManager,
    segment::Segment,
    tables::Fate,
    tenant::{Counts, Tenant},
    tracker::Tracker,
    vm::Vm,
};
use crate::{
    abi::rkfd_svm_status,
    hw::gfx::GPUVM_APERTURE,
    log::reject,
    logic::{
        ih::{Fault, RetryFault},
        svm::{
            ranges::{reachable_bytes, AttributeMap, Refusal, MAX_RANGES},
            Attributes, Edit, GpuRef, Summary,
        },
        va::PAGE_SIZE,
    },
    sys::{
        cgroup::GFP_CHARGED,
        compat::address_in_use,
        mirror::Mirror,
        pid::ThreadGroup,
        task::{breathe, Identity},
        walk::Walk,
    },
};
use fault::History;
use mapper::{persist, Mapper, Prefetch};
use space::{replaced, Space, SvmGpu};

struct Serial {
    /// Made when it is first needed, as it hears of every invalidation in the process.
    mirror: Option<Pin<KBox<Mirror<Arc<Space>>>>>,
    history: History,
}

/// One process's shared virtual memory.
#[pin_data]
pub(crate) struct Svm {
    space: Arc<Space>,
    /// Whoever sets attributes, or maps or fetches pages by them, holds this.
    #[pin]
    serial: Mutex<Serial>,
}

impl Svm {
    /// Makes room for `count` GPUs.
    pub(super) fn new(tracker: &Arc<Tracker>, count: usize) -> Result<Arc<Self>> {
        let svm = try_pin_init!(Self {
            space: Space::new(tracker, count)?,
            serial <- new_mutex!(Serial { mirror: None, history: History::new() }),
        });
        Arc::pin_init(svm, GFP_CHARGED)
    }

    /// Readies the address space that the calling process has on one GPU. The result adds it.
    pub(crate) fn prepare_gpu<'a>(
        &'a self,
        name: GpuRef,
        manager: &Arc<MemoryManager>,
        vm: &Arc<Vm>,
    ) -> Result<impl FnOnce() + 'a> {
        let tenant = Tenant {
            device: vm.device.clone(),
            account: vm.account.clone(),
            attributes: self.space.attributes.clone(),
            group: ThreadGroup::current(),
            owner: Identity::current(),
            counts: Counts::default(),
        };
        let gpu = SvmGpu {
            name,
            vm: vm.clone(),
            manager: manager.clone(),
            tenant: Arc::new(tenant, GFP_CHARGED)?,
        };
        let place = self.space.gpus.get(name.index).ok_or(EINVAL)?;
        Ok(move || {
            place.populate(gpu);
        })
    }

    pub(crate) fn xnack(&self) -> bool {
        self.space.attributes.lock().xnack
    }

    /// Changes the mode of a process that has no queue.
    pub(crate) fn set_xnack(&self, mm: &MmWithUser, xnack: bool) -> Result {
        let (session, space) = (self.start()?, &self.space);
        let reachable = space.attributes.lock().reachable();
        if session.xnack == xnack {
            return Ok(());
        } else if !xnack {
            space.tracker.check_room(reachable)?;
        }
        space.attributes.lock().xnack = xnack;
        space.recount();
        for gpu in space.gpus() {
            space.withdraw(gpu, &GPUVM_APERTURE, |_, _| Fate::Removed);
        }
        let (session, walk) = (Session { xnack, ..session }, Walk::new(mm));
        let mapper = session.mapper(&walk).ok_or(EINVAL)?;
        (space.gpus()).try_for_each(|gpu| persist(|| mapper.restore(gpu, GPUVM_APERTURE)))
    }

    /// Fails as amdkfd does, unless `range` is ordinary memory that no GPU has a buffer at.
    fn check(&self, walk: &Walk<'_>, range: &Range<u64>) -> Result {
        let usable = walk
            .areas(range.clone())
            .filter(|area| !area.is_of_a_device());
        let (start, size) = (range.start, range.end - range.start);
        let is_inside = GPUVM_APERTURE.start <= start && range.end <= GPUVM_APERTURE.end;
        if !is_inside
            || usable
                .map(|area| area.range.end - area.range.start)
                .sum::<u64>()
                != size
        {
            Err(reject!(
                EFAULT,
                "start_addr {start:#x}: not all of {size} bytes are memory"
            ))
        } else if self.space.gpus().any(|gpu| gpu.vm.has_any(range.clone())) {
            Err(reject!(
                address_in_use(),
                "start_addr {start:#x}: a GPU has a buffer there"
            ))
        } else {
            Ok(())
        }
    }

    /// Serves `GET_ATTR`.
    pub(crate) fn attributes(&self, mm: &MmWithUser, range: Range<u64>) -> Result<Summary> {
        self.check(&Walk::new(mm), &range)?;
        Ok(self.space.attributes.lock().summary(range))
    }

    /// Each range that has attributes.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (Range<u64>, Attributes)> + '_ {
        self.space.attributes.within(GPUVM_APERTURE)
    }

    /// Follows the calling process's memory, so that another process can set attributes for it.
    pub(crate) fn follow_caller(&self) -> Result {
        self.start().map(drop)
    }

    /// Whether any of `range` has attributes.
    pub(crate) fn overlaps(&self, range: Range<u64>) -> bool {
        self.space.attributes.within(range).next().is_some()
    }

    /// Whether `gpu` always has all of `range` mapped, in either mode.
    pub(crate) fn keeps_mapped(&self, gpu: GpuRef, range: Range<u64>) -> bool {
        let map = self.space.attributes.lock();
        let is_kept =
            |found: &Attributes| found.mode(gpu, true).is_some_and(|mode| mode.always_mapped);
        let kept = map
            .within(range.clone())
            .filter(|(_, found)| is_kept(found));
        kept.map(|(part, _)| part.end - part.start).sum::<u64>() == range.end - range.start
    }

    /// Serves `SET_ATTR`.
    pub(crate) fn set_attributes(
        &self,
        mm: &MmWithUser,
        mut range: Range<u64>,
        edit: &Edit,
    ) -> Result {
        let (mut session, walk) = (self.start()?, Walk::new(mm));
        session.serial.history.acquit(&range);
        self.edit(&Walk::locked(mm), &range, edit)?;
        let prefetch = edit
            .prefetch
            .map(|location| Prefetch::to(&self.space, location));
        let mut missing = 0;
        while let Some(found) = self.space.attributes.within(range.clone()).next() {
            let (end, lacking) = session
                .mapper(&walk)
                .ok_or(EINVAL)?
                .settle(found, prefetch.as_ref())?;
            (range.start, missing) = (end, missing + lacking);
            drop(session);
            breathe()?;
            session = self.lock();
        }
        match missing {
            0 => Ok(()),
            _ => Err(reject!(
                EFAULT,
                "start_addr: {missing} bytes have no page, as past a file's end"
            )),
        }
    }

    /// Changes the attributes, and takes from the GPUs what is now mapped wrongly. The walk is
    /// locked, so that none of the range can be unmapped before it has them.
    fn edit(&self, walk: &Walk<'_>, range: &Range<u64>, edit: &Edit) -> Result {
        let (space, xnack) = (&self.space, self.xnack());
        self.check(walk, range)?;
        if !xnack && edit.grants_access() {
            let map = space.attributes.lock();
            let old: u64 = (map.within(range.clone()))
                .map(|(part, old)| reachable_bytes(&part, &old))
                .sum();
            drop(map);
            space.tracker.check_room(range.end - range.start - old)?;
        }
        let result = AttributeMap::edit(|| space.attributes.lock(), range.clone(), edit);
        space.recount();
        for (part, new) in space.attributes.within(range.clone()) {
            for gpu in space.gpus() {
                let mode = new.mode(gpu.name, xnack);
                space.withdraw(gpu, &part, |_, segment| match Some(segment.mode) == mode {
                    true => Fate::Kept,
                    false => replaced(segment),
                });
            }
        }
        result.map_err(|refusal| match refusal {
            Refusal::TooManyRanges => {
                reject!(ENOMEM, "start_addr: there are {MAX_RANGES} ranges already")
            }
            Refusal::OutOfMemory => ENOMEM,
        })
    }

    /// Serves a retry fault of GPU `index`. Returns what the process has to be stopped for.
    pub(crate) fn fault(&self, mm: &MmWithUser, index: usize, fault: RetryFault) -> Option<Fault> {
        let (
            walk,
            Session {
                space,
                xnack,
                mut serial,
            },
        ) = (Walk::new(mm), self.lock());
        let Serial { mirror, history } = &mut *serial;
        let mapper = Mapper {
            space,
            mirror: mirror.as_ref()?,
            walk: &walk,
            xnack,
        };
        history.serve(&mapper, space.gpu(index)?, fault)
    }

    /// Has GPU `index` give up on the page at `address`, rather than try it again and again.
    pub(crate) fn refuse(&self, index: usize, address: u64) -> Result {
        let (session, page) = (self.lock(), address..address + PAGE_SIZE);
        let space = session.space;
        let gpu = space.gpu(index).ok_or(ENODEV)?;
        space.withdraw(gpu, &page, |_, segment| space::replaced(segment));
        let gap = gpu.vm.first_gap(page).ok_or(EEXIST)?;
        gpu.vm.add_segment(gap, Segment::refusal(address)?, || true)
    }

    /// Whether the process has pages in the VRAM of GPU `index`, its own or inherited.
    pub(crate) fn uses_vram(&self, index: usize) -> bool {
        self.space.gpu(index).is_some_and(|gpu| {
            let has_mapped = || {
                gpu.vm
                    .lock()
                    .segments()
                    .iter()
                    .any(|(_, segment)| segment.has_vram())
            };
            gpu.tenant.counts.vram.get() != 0 || has_mapped()
        })
    }

    /// What observers are told about GPU `index`, once it has been acquired.
    pub(crate) fn status(&self, index: usize) -> Option<rkfd_svm_status> {
        self.space.gpu(index).map(|gpu| gpu.tenant.status())
    }

    pub(super) fn lock(&self) -> Session<'_> {
        Session {
            space: &self.space,
            serial: self.serial.lock(),
            xnack: self.xnack(),
        }
    }

    /// As [`Self::lock`], for the process itself, whose address space is followed from now on.
    fn start(&self) -> Result<Session<'_>> {
        let mut session = self.lock();
        if session.serial.mirror.is_none() {
            session.serial.mirror = Some(Mirror::new(GPUVM_APERTURE, self.space.clone())?);
        }
        Ok(session)
    }
}

/// The right to work on a process's shared virtual memory.
pub(super) struct Session<'a> {
    space: &'a Space,
    serial: MutexGuard<'a, Serial>,
    xnack: bool,
}

impl Session<'_> {
    fn mapper<'a>(&'a self, walk: &'a Walk<'a>) -> Option<Mapper<'a>> {
        Some(Mapper {
            space: self.space,
            mirror: self.serial.mirror.as_ref()?,
            walk,
            xnack: self.xnack,
        })
    }

    /// What the tracker knows it by.
    pub(super) fn key(&self) -> u64 {
        self.space.key
    }

    /// Maps again what the queues wait for. After a failure, the rest still waits.
    pub(super) fn restore(&self, walk: &Walk<'_>) -> Result {
        let Some(mapper) = self.mapper(walk) else {
            return Ok(());
        };
        for gpu in self.space.gpus() {
            // What is invalidated meanwhile is noted anew, so this ends.
            let mut stale = gpu.vm.lock().take_stale();
            while let Some(range) = stale.first() {
                (mapper.restore(gpu, range.clone()))
                    .inspect_err(|_| gpu.vm.lock().add_stale(&mut stale))?;
                stale.remove(range.start);
            }
        }
        Ok(())
    }
}
