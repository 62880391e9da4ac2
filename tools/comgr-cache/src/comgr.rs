// SPDX-License-Identifier: GPL-2.0

//! The part of `<amd_comgr.h>` that the cache uses.
//!
//! Handles come only from comgr or from the caller of `amd_comgr_do_action()`, which vouches for
//! them. That is the SAFETY reason of each call here, with what its own comment adds.

use std::ffi::{c_char, CString};
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;

pub const DATA_KIND_SOURCE: u32 = 0x1;
const DATA_KIND_LAST: u32 = 0x13;

const ACTION_ADD_PRECOMPILED_HEADERS: u32 = 0x1;
const ACTION_ADD_DEVICE_LIBRARIES: u32 = 0x3;

pub const LANGUAGE_HIP: u32 = 0x4;

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Status(u32);

impl Status {
    const SUCCESS: Self = Self(0);
    const ERROR: Self = Self(1);

    pub fn ok(self) -> Option<()> {
        (self == Self::SUCCESS).then_some(())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ActionInfo(u64);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DataSet(u64);

#[derive(Clone, Copy)]
#[repr(C)]
struct Handle(u64);

extern "C" {
    fn amd_comgr_action_data_count(set: DataSet, kind: u32, count: &mut usize) -> Status;
    fn amd_comgr_action_data_get_data(
        set: DataSet,
        kind: u32,
        index: usize,
        data: &mut Handle,
    ) -> Status;
    fn amd_comgr_action_info_get_isa_name(
        info: ActionInfo,
        size: &mut usize,
        to: *mut u8,
    ) -> Status;
    fn amd_comgr_action_info_get_language(info: ActionInfo, language: &mut u32) -> Status;
    fn amd_comgr_action_info_get_logging(info: ActionInfo, logging: &mut bool) -> Status;
    fn amd_comgr_action_info_get_option_list_count(info: ActionInfo, count: &mut usize) -> Status;
    fn amd_comgr_action_info_get_option_list_item(
        info: ActionInfo,
        index: usize,
        size: &mut usize,
        to: *mut u8,
    ) -> Status;
    fn amd_comgr_create_data(kind: u32, data: &mut Handle) -> Status;
    fn amd_comgr_data_set_add(set: DataSet, data: Handle) -> Status;
    fn amd_comgr_get_data(data: Handle, size: &mut usize, to: *mut u8) -> Status;
    fn amd_comgr_get_data_name(data: Handle, size: &mut usize, to: *mut u8) -> Status;
    fn amd_comgr_release_data(data: Handle) -> Status;
    fn amd_comgr_set_data(data: Handle, size: usize, bytes: *const u8) -> Status;
    fn amd_comgr_set_data_from_file_slice(data: Handle, fd: RawFd, at: u64, size: u64) -> Status;
    fn amd_comgr_set_data_name(data: Handle, name: *const c_char) -> Status;
}

/// All that an action is told, apart from its inputs.
#[derive(Default, Hash)]
pub struct Action {
    pub kind: u32,
    pub language: u32,
    pub isa: Vec<u8>,
    pub options: Vec<String>,
    pub logging: bool,
}

impl Action {
    /// The others hand out what is built into the library, sooner than it could be read.
    pub fn is_costly(&self) -> bool {
        ![ACTION_ADD_PRECOMPILED_HEADERS, ACTION_ADD_DEVICE_LIBRARIES].contains(&self.kind)
    }
}

#[derive(Debug, PartialEq)]
pub struct Data {
    pub kind: u32,
    pub name: CString,
    pub bytes: Vec<u8>,
}

/// Calls a getter for the size, and then with that much room.
fn get(getter: impl Fn(&mut usize, *mut u8) -> Status) -> Option<Vec<u8>> {
    let mut size = 0;
    getter(&mut size, null_mut()).ok()?;
    let mut bytes = vec![0; size];
    getter(&mut size, bytes.as_mut_ptr()).ok()?;
    Some(bytes)
}

fn get_string(getter: impl Fn(&mut usize, *mut u8) -> Status) -> Option<CString> {
    CString::from_vec_with_nul(get(getter)?).ok()
}

impl ActionInfo {
    pub fn read(self, kind: u32) -> Option<Action> {
        let (mut action, mut count) = (
            Action {
                kind,
                ..Action::default()
            },
            0,
        );
        // SAFETY: `get` gives each getter the room that it asked for.
        unsafe {
            amd_comgr_action_info_get_language(self, &mut action.language).ok()?;
            amd_comgr_action_info_get_logging(self, &mut action.logging).ok()?;
            action.isa = get(|size, to| amd_comgr_action_info_get_isa_name(self, size, to))?;
            amd_comgr_action_info_get_option_list_count(self, &mut count).ok()?;
            for index in 0..count {
                let option = get_string(|size, to| {
                    amd_comgr_action_info_get_option_list_item(self, index, size, to)
                });
                action.options.push(option?.into_string().ok()?);
            }
        }
        Some(action)
    }
}

impl Handle {
    /// An empty log must be readable, which data that was never set is not. Only a slice of a file
    /// may be empty.
    fn fill(self, bytes: &[u8]) -> Option<()> {
        let nothing = bytes
            .is_empty()
            .then(|| File::open("/dev/null"))
            .transpose()
            .ok()?;
        // SAFETY: comgr copies the bytes before it returns.
        unsafe {
            match nothing {
                Some(file) => amd_comgr_set_data_from_file_slice(self, file.as_raw_fd(), 0, 0).ok(),
                None => amd_comgr_set_data(self, bytes.len(), bytes.as_ptr()).ok(),
            }
        }
    }
}

impl DataSet {
    fn read_one(self, kind: u32, index: usize) -> Option<Data> {
        let mut data = Handle(0);
        // SAFETY: `get` gives each getter the room that it asked for, and `data` is released last.
        unsafe {
            amd_comgr_action_data_get_data(self, kind, index, &mut data).ok()?;
            let name = get_string(|size, to| amd_comgr_get_data_name(data, size, to));
            let bytes = get(|size, to| amd_comgr_get_data(data, size, to));
            amd_comgr_release_data(data);
            Some(Data {
                kind,
                name: name?,
                bytes: bytes?,
            })
        }
    }

    /// The interface has an order only among data of one kind.
    pub fn read(self) -> Option<Vec<Data>> {
        let mut all = Vec::new();
        for kind in DATA_KIND_SOURCE..=DATA_KIND_LAST {
            let mut count = 0;
            // SAFETY: For a number that is no kind this fails, and leaves `count` alone.
            unsafe { amd_comgr_action_data_count(self, kind, &mut count) };
            for index in 0..count {
                all.push(self.read_one(kind, index)?);
            }
        }
        Some(all)
    }

    fn add_one(self, Data { kind, name, bytes }: &Data) -> Option<()> {
        let mut data = Handle(0);
        // SAFETY: comgr copies the name, and the set takes a reference of its own.
        unsafe {
            amd_comgr_create_data(*kind, &mut data).ok()?;
            let named = data
                .fill(bytes)
                .and_then(|()| amd_comgr_set_data_name(data, name.as_ptr()).ok());
            let added = named.and_then(|()| amd_comgr_data_set_add(self, data).ok());
            amd_comgr_release_data(data);
            added
        }
    }

    pub fn add(self, all: &[Data]) -> Status {
        all.iter()
            .try_for_each(|data| self.add_one(data))
            .map_or(Status::ERROR, |()| Status::SUCCESS)
    }
}

/// comgr's own function.
pub fn do_action(kind: u32, info: ActionInfo, input: DataSet, result: DataSet) -> Status {
    type Function = unsafe extern "C" fn(u32, ActionInfo, DataSet, DataSet) -> Status;
    // SAFETY: The next definition of this name is comgr's, which has that type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_NEXT, c"amd_comgr_do_action".as_ptr());
        let function = std::mem::transmute::<*mut libc::c_void, Option<Function>>(address);
        function.map_or(Status::ERROR, |function| {
            function(kind, info, input, result)
        })
    }
}
