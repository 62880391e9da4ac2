// SPDX-License-Identifier: GPL-2.0

//! Serving a retry fault.

use core::ops::Range;
use kernel::{prelude::*, time::delay::fsleep, time::Delta};

use super::{
    mapper::Mapper,
    space::{replaced, SvmGpu},
};
use crate::{
    abi::KFD_MIGRATE_TRIGGER_PAGEFAULT_GPU,
    gpu::SmiEvent,
    log::ratelimited,
    logic::{
        ih::{Fault, FaultCause, RetryFault},
        pagetable::Access,
        svm::{
            history::{Bounces, Suspects},
            Mode,
        },
        va::{PAGE_SIZE, USER_ADDRESSES},
    },
    mm::tables::Fate,
    sys::{clock::monotonic_ns, trace},
};

/// How long a GPU waits before it may ask again for what there was no memory for.
const BACK_OFF: Delta = Delta::from_millis(10);

/// What is remembered from one fault of a process to the next.
pub(super) struct History {
    suspects: Suspects,
    bounces: Bounces,
}

/// What a fault calls for.
struct Plan {
    granule: Range<u64>,
    mode: Mode,
    wants_vram: bool,
}

fn check_rights(fault: &RetryFault, access: Access) -> Result<(), FaultCause> {
    match fault {
        RetryFault { write: true, .. } if !access.write => Err(FaultCause::ReadOnly),
        RetryFault { execute: true, .. } if !access.execute => Err(FaultCause::NoExecute),
        _ => Ok(()),
    }
}

/// Whether the access would succeed now, if there is a segment for it.
fn service(gpu: &SvmGpu, fault: &RetryFault) -> Option<bool> {
    let commit = gpu.vm.lock();
    let (_, segment) = commit.segments().around(fault.address).ok()?;
    Some(segment.has_page(fault.address) && check_rights(fault, segment.access).is_ok())
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            suspects: Suspects::new(),
            bounces: Bounces::default(),
        }
    }

    /// Maps the page of `fault` if the process allows that. Returns what it has to be stopped for.
    pub(super) fn serve(
        &mut self,
        mapper: &Mapper<'_>,
        gpu: &SvmGpu,
        fault: RetryFault,
    ) -> Option<Fault> {
        // The waves of a workgroup often fault on several pages of one granule.
        if service(gpu, &fault) == Some(true) {
            return None;
        }
        let RetryFault { address, write, .. } = fault;
        let (tenant, began) = (&gpu.tenant, monotonic_ns());
        let refusal = plan(mapper, gpu, &fault).and_then(|plan| {
            tenant.counts.gpu_faults.add(1);
            tenant.announce(SmiEvent::FaultStart(address, write));
            let moved = self.migrate(mapper, gpu, &plan);
            let mapped = self.map(mapper, gpu, &plan, &fault);
            tenant.announce(SmiEvent::FaultEnd(address, moved));
            mapped
        });
        let ns = monotonic_ns().saturating_sub(began);
        trace::retry_fault(gpu.name.id, tenant.owner.pid, address, write.into(), ns);
        let cause = refusal.err().filter(|_| self.suspects.convict(address))?;
        Some(Fault { address, cause })
    }

    /// Returns whether pages have moved. If none can, system memory does as well.
    fn migrate(&mut self, mapper: &Mapper<'_>, gpu: &SvmGpu, plan: &Plan) -> bool {
        let start = plan.granule.start;
        if !plan.wants_vram {
            return false;
        } else if !self.bounces.allow(start, monotonic_ns()) {
            gpu.tenant.counts.contended.add(1);
            return false;
        }
        // A fault evicts nothing, so a job that is larger than the VRAM does not chase its tail.
        let moved = mapper.fetch(
            gpu,
            plan.granule.clone(),
            KFD_MIGRATE_TRIGGER_PAGEFAULT_GPU,
            0,
        );
        moved.is_ok_and(|bytes| bytes != 0)
    }

    fn map(
        &mut self,
        mapper: &Mapper<'_>,
        gpu: &SvmGpu,
        plan: &Plan,
        fault: &RetryFault,
    ) -> Result<(), FaultCause> {
        // A file may have grown into a hole, of which no notifier tells.
        let page = fault.address..fault.address + PAGE_SIZE;
        mapper
            .space
            .withdraw(gpu, &page, |_, segment| replaced(segment));
        let mapped = mapper.map(gpu, plan.granule.clone(), plan.mode);
        self.bounces.arrived(plan.granule.start, monotonic_ns());
        match mapped {
            Ok(_) if service(gpu, fault) == Some(false) => return Err(FaultCause::NotPresent),
            // If the process has changed its memory meanwhile, the GPU will ask again.
            Ok(_) | Err(EAGAIN) => {}
            Err(error) => {
                ratelimited!(pr_warn!(
                    "{}: the GPU's fault at {:#x} cannot be served ({error:?}); its wave waits\n",
                    gpu.tenant.owner,
                    fault.address
                ));
                // What faults can bring back is worth less than the memory for its tables.
                mapper
                    .space
                    .withdraw(gpu, &USER_ADDRESSES, |_, segment| match replaced(segment) {
                        Fate::Restored => Fate::Kept,
                        fate => fate,
                    });
                fsleep(BACK_OFF);
            }
        }
        self.acquit(&plan.granule);
        Ok(())
    }

    /// Forgets the refusals in a range that the GPU may be about to get.
    pub(super) fn acquit(&mut self, range: &Range<u64>) {
        self.suspects.acquit(range);
    }
}

fn plan(mapper: &Mapper<'_>, gpu: &SvmGpu, fault: &RetryFault) -> Result<Plan, FaultCause> {
    let address = fault.address;
    let free = match gpu.vm.buffer_at(address) {
        Ok(access) => return check_rights(fault, access).and(Err(FaultCause::NotPresent)),
        Err(free) => free,
    };
    let (same, attributes, is_set) = mapper.space.attributes.at(address);
    let mode = attributes
        .mode(gpu.name, mapper.xnack)
        .filter(|_| mapper.xnack);
    let start = same.start.max(free.start).max(USER_ADDRESSES.start);
    let bounds = start..same.end.min(free.end).min(mapper.mirror.end());
    let area = mapper
        .walk
        .area_at(address, attributes.granule(address, bounds));
    let area = area.filter(|area| area.allows(false) && !area.is_of_a_device());
    let (area, mode) = area.zip(mode).ok_or(FaultCause::NotPresent)?;
    let write = mode.access.write && area.allows(true);
    check_rights(
        fault,
        Access {
            write,
            ..mode.access
        },
    )?;
    // The CPU's own data lies all around whatever a kernel uses on the heap or the stack.
    let wants_vram = (is_set || !area.is_heap_or_stack)
        && attributes.follows_faults_of(gpu.name)
        && mapper.may_move_to(gpu, &attributes);
    Ok(Plan {
        granule: area.range,
        mode,
        wants_vram,
    })
}
