// SPDX-License-Identifier: GPL-2.0

//! The results on the disk, which all guests share. Each is a file of MessagePack.

use crate::comgr::Data;
use serde_bytes::{ByteBuf, Bytes};
use std::ffi::CString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

const DIRECTORY: &str = "/var/cache/comgr";

fn path(key: u128) -> String {
    format!("{DIRECTORY}/{key:032x}")
}

pub fn load(key: u128) -> Option<Vec<Data>> {
    let stored: Vec<(u32, CString, ByteBuf)> =
        rmp_serde::from_slice(&fs::read(path(key)).ok()?).ok()?;
    Some(
        stored
            .into_iter()
            .map(|(kind, name, bytes)| Data {
                kind,
                name,
                bytes: bytes.into_vec(),
            })
            .collect(),
    )
}

/// The file gets its name only when it is whole.
pub fn save(key: u128, outputs: &[Data]) -> io::Result<()> {
    let stored: Vec<_> = outputs
        .iter()
        .map(|data| (data.kind, &data.name, Bytes::new(&data.bytes)))
        .collect();
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(DIRECTORY)?;
    file.write_all(&rmp_serde::to_vec(&stored).map_err(io::Error::other)?)?;
    file.as_file().sync_all()?;
    file.persist(path(key))?;
    Ok(())
}
