// SPDX-License-Identifier: GPL-2.0

//! The ioctls for shared virtual memory.

use core::ops::Range;
use kernel::{ioctl::_IOC_SIZE, mm::MmWithUser, prelude::*, uaccess::UserSlice};

use crate::{
    abi::*,
    interface::ioctl::{read_array, write_field},
    log::reject,
    logic::{
        svm::{Edit, Reach, Summary, SYSTEM, UNDEFINED},
        va::PAGE_SIZE,
    },
    process::{Context, Process},
    sys::user,
};

type Attribute = kfd_ioctl_svm_attribute;

const HEADER_SIZE: usize = size_of::<kfd_ioctl_svm_args>();

/// The attribute that stands for each reach.
const REACHES: [(u32, Reach); 3] = [
    (KFD_IOCTL_SVM_ATTR_ACCESS, Reach::Migrating),
    (KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE, Reach::InPlace),
    (KFD_IOCTL_SVM_ATTR_NO_ACCESS, Reach::Never),
];

pub(super) fn set_xnack_mode(
    process: &Process,
    args: &mut kfd_ioctl_set_xnack_mode_args,
) -> Result {
    match args.xnack_enabled {
        ..0 => args.xnack_enabled = process.svm.xnack().into(),
        _ if process.has_queues() => {
            return Err(reject!(EBUSY, "xnack_enabled: there are queues already"));
        }
        enabled if enabled != 0 && !process.chips().all(|chip| chip.has_xnack) => {
            return Err(reject!(
                EPERM,
                "xnack_enabled: one of the GPUs has no XNACK"
            ));
        }
        enabled if (enabled != 0) == process.svm.xnack() => {}
        enabled => process.set_xnack(current!().mm().ok_or(ESRCH)?, enabled != 0)?,
    }
    Ok(())
}

/// Serves `SVM`, whose attributes follow its structure, within the size that `command` gives.
pub(super) fn serve(process: &Process, command: u32, argument: UserPtr) -> Result {
    process.check_primary("SVM")?;
    let (task, size) = (current!(), _IOC_SIZE(command));
    let args: kfd_ioctl_svm_args = user::read(&mut UserSlice::new(argument, size).reader())?;
    let room = (size.checked_sub(HEADER_SIZE))
        .ok_or_else(|| reject!(EINVAL, "the request's size {size} is too small"))?;
    let address = (argument.as_const_ptr().addr() as u64).wrapping_add(HEADER_SIZE as u64);
    let most = (room / size_of::<Attribute>()).try_into()?;
    let mut attributes: KVVec<Attribute> = read_array("attrs", address, args.nattr, most)?;

    let (range, mm) = (range(&args)?, task.mm().ok_or(ESRCH)?);
    match args.op {
        KFD_IOCTL_SVM_OP_SET_ATTR => set(process, mm, range, &attributes),
        KFD_IOCTL_SVM_OP_GET_ATTR => {
            let summary = process.svm.attributes(mm, range)?;
            (attributes.iter_mut()).try_for_each(|attribute| get(process, &summary, attribute))?;
            write_field("attrs", address, attributes.as_bytes())
        }
        op => Err(reject!(EINVAL, "op {op} is unknown")),
    }
}

fn range(args: &kfd_ioctl_svm_args) -> Result<Range<u64>> {
    let (start, size) = (args.start_addr, args.size);
    for (field, value) in [("start_addr", start), ("size", size)] {
        if value == 0 || value % PAGE_SIZE != 0 {
            return Err(reject!(
                EINVAL,
                "{field} {value:#x} is zero or not of whole pages"
            ));
        }
    }
    let end =
        (start.checked_add(size)).ok_or_else(|| reject!(EOVERFLOW, "size {size:#x} wraps"))?;
    Ok(start..end)
}

fn set(process: &Process, mm: &MmWithUser, range: Range<u64>, attributes: &[Attribute]) -> Result {
    let gpu = |id: u32| process.acquired_context(id, EINVAL).map(Context::name);
    let mut edit = Edit::default();
    for &Attribute { type_, value } in attributes {
        match (type_, value) {
            (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, SYSTEM | UNDEFINED) => edit.preferred = Some(value),
            (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, _) => edit.preferred = Some(gpu(value)?.id),
            (KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, SYSTEM) => edit.prefetch = Some(value),
            (KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, _) => edit.prefetch = Some(gpu(value)?.id),
            (KFD_IOCTL_SVM_ATTR_SET_FLAGS, _) => edit.set_flags(value),
            (KFD_IOCTL_SVM_ATTR_CLR_FLAGS, _) => edit.clear_flags(value),
            (KFD_IOCTL_SVM_ATTR_GRANULARITY, _) => edit.granularity = Some(value),
            _ => {
                let found = REACHES.iter().find(|(name, _)| *name == type_);
                let (_, reach) =
                    found.ok_or_else(|| reject!(EINVAL, "attrs: type {type_} is unknown"))?;
                edit.set_reach(gpu(value)?, *reach);
            }
        }
    }
    if process
        .contexts
        .iter()
        .all(|context| context.vm().is_none())
    {
        return Err(reject!(EINVAL, "SET_ATTR needs ACQUIRE_VM"));
    }
    process.svm.set_attributes(mm, range, &edit)
}

fn get(process: &Process, summary: &Summary, attribute: &mut Attribute) -> Result {
    let common = &summary.common;
    match attribute.type_ {
        KFD_IOCTL_SVM_ATTR_PREFERRED_LOC => attribute.value = common.preferred,
        KFD_IOCTL_SVM_ATTR_PREFETCH_LOC => attribute.value = common.prefetch,
        KFD_IOCTL_SVM_ATTR_SET_FLAGS => attribute.value = common.flags,
        KFD_IOCTL_SVM_ATTR_CLR_FLAGS => attribute.value = !summary.any_flags,
        KFD_IOCTL_SVM_ATTR_GRANULARITY => attribute.value = common.granularity,
        KFD_IOCTL_SVM_ATTR_ACCESS => {
            let reach = common.reach(process.context(attribute.value)?.name());
            attribute.type_ = REACHES
                .iter()
                .find(|(_, other)| *other == reach)
                .ok_or(EINVAL)?
                .0;
        }
        other => return Err(reject!(EINVAL, "attrs: type {other} cannot be asked for")),
    }
    Ok(())
}
