// SPDX-License-Identifier: GPL-2.0

//! Anonymous files that can be read, polled and perhaps written.

use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    bindings,
    error::{from_err_ptr, from_result},
    fs::{file::flags, File, Kiocb},
    iov::{IovIterDest, IovIterSource},
    prelude::*,
    sync::{aref::ARef, poll::PollTable},
    types::ForeignOwnable,
};

use super::this_module;

extern "C" {
    fn rkfd_anon_stream_file(
        name: *const c_char,
        operations: *const bindings::file_operations,
        private: *mut c_void,
        flags: c_int,
    ) -> *mut bindings::file;
    fn rkfd_kiocb_may_block(kiocb: *const bindings::kiocb) -> bool;
}

/// What `poll` reports.
pub(crate) struct Readiness {
    pub(crate) readable: bool,
    pub(crate) hung_up: bool,
}

/// What an anonymous file refers to. It is dropped when the file is closed.
pub(crate) trait Operations: Send + Sync + Sized + 'static {
    /// The mode in which the file is open.
    const ACCESS: u32 = flags::O_RDONLY;

    /// Returns the number of bytes taken, without sleeping for room.
    fn write(&self, _: &mut IovIterSource<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    /// Returns the number of bytes read, or `EAGAIN` rather than sleep unless `may_block`.
    fn read(&self, buffer: &mut IovIterDest<'_>, may_block: bool) -> Result<usize>;

    /// Registers with `table`, and then reports the state.
    fn poll(&self, file: &File, table: PollTable<'_>) -> Readiness;
}

struct Vtable<T>(PhantomData<T>);

impl<T: Operations> Vtable<T> {
    const OPERATIONS: bindings::file_operations = bindings::file_operations {
        owner: this_module(),
        release: Some(Self::release),
        read_iter: Some(Self::read_iter),
        write_iter: Some(Self::write_iter),
        poll: Some(Self::poll),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `file` came from [`open`] and this is its last use.
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `open` stored this box, and no borrow of it remains.
        drop(unsafe { KBox::<T>::from_foreign((*file).private_data) });
        0
    }

    /// # Safety
    ///
    /// `kiocb` is a request on an open file that came from [`open`], and `iter` is its destination.
    unsafe extern "C" fn read_iter(
        kiocb: *mut bindings::kiocb,
        iter: *mut bindings::iov_iter,
    ) -> isize {
        // SAFETY: By the function's contract.
        let (private, buffer, may_block) = unsafe {
            let private = Kiocb::<KBox<T>>::from_raw(kiocb).file();
            (
                private,
                IovIterDest::from_raw(iter),
                rkfd_kiocb_may_block(kiocb),
            )
        };
        from_result(|| Ok(isize::try_from(private.read(buffer, may_block)?)?))
    }

    /// # Safety
    ///
    /// `kiocb` is a request on an open file that came from [`open`], and `iter` is its source.
    unsafe extern "C" fn write_iter(
        kiocb: *mut bindings::kiocb,
        iter: *mut bindings::iov_iter,
    ) -> isize {
        // SAFETY: By the function's contract.
        let (private, buffer) = unsafe {
            (
                Kiocb::<KBox<T>>::from_raw(kiocb).file(),
                IovIterSource::from_raw(iter),
            )
        };
        from_result(|| Ok(isize::try_from(private.write(buffer)?)?))
    }

    /// # Safety
    ///
    /// `file` is open and came from [`open`]. `table` is null or valid during the call.
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table_struct,
    ) -> bindings::__poll_t {
        // SAFETY: By the function's contract. A stream has no position that could be held.
        let state = unsafe {
            let private = KBox::<T>::borrow((*file).private_data);
            private.poll(File::from_raw_file(file), PollTable::from_raw(table))
        };
        let when = |condition, bits| if condition { bits } else { 0 };
        when(state.readable, bindings::POLLIN | bindings::POLLRDNORM)
            | when(state.hung_up, bindings::POLLHUP)
    }
}

/// Makes a file that has no descriptor yet. `name` shows in `/proc/PID/fd`.
pub(crate) fn open<T: Operations>(
    name: &CStr,
    private: T,
    nonblocking: bool,
) -> Result<ARef<File>> {
    let operations: &'static bindings::file_operations = &Vtable::<T>::OPERATIONS;
    let flags = T::ACCESS | if nonblocking { flags::O_NONBLOCK } else { 0 };
    let private = KBox::new(private, GFP_KERNEL)?.into_foreign();

    // SAFETY: The name is copied, and the operations live as long as the module, which they pin.
    let file =
        unsafe { rkfd_anon_stream_file(name.as_char_ptr(), operations, private, flags as c_int) };
    match from_err_ptr(file) {
        // SAFETY: It is a new file, whose one reference is ours.
        Ok(file) => Ok(unsafe { ARef::from_raw(NonNull::new_unchecked(file).cast()) }),
        Err(error) => {
            // SAFETY: No file took the box over.
            drop(unsafe { KBox::<T>::from_foreign(private) });
            Err(error)
        }
    }
}
