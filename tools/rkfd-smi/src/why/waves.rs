// SPDX-License-Identifier: GPL-2.0

//! Where a process's waves are. Only the model knows, so this takes its control port.

use crate::port::{self, Port};
use anyhow::{Context, Result};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use vgpu_report::Sources;

/// Some waves that are at one place.
#[derive(Serialize)]
pub struct Waves {
    gpu_id: u32,
    kernel: String,
    place: String,
    state: String,
    count: usize,
}

impl fmt::Display for Waves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            gpu_id,
            kernel,
            place,
            state,
            count,
        } = self;
        let verb = if *count == 1 { "wave is" } else { "waves are" };
        write!(
            f,
            "GPU {gpu_id}: {count} {verb} {state} in {kernel}, at {place}"
        )
    }
}

/// The program, and those of its libraries that are not the system's.
fn files_of(pid: i32) -> Vec<PathBuf> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let paths = code.filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let libraries: BTreeSet<_> = paths
        .filter(|path| !path.starts_with("/usr/lib/"))
        .collect();
    let compiled = std::env::var_os("RKFD_CODE_OBJECTS").map(PathBuf::from);
    let program = PathBuf::from(format!("/proc/{pid}/exe"));
    compiled
        .into_iter()
        .chain([program])
        .chain(libraries.into_iter().map(PathBuf::from))
        .collect()
}

pub fn of(pid: i32, gpu_id: u32, pasid: u32) -> Result<Vec<Waves>> {
    let index = port::gpu_ids()?.iter().position(|id| *id == Some(gpu_id));
    let reply =
        Port::open(index.context("the GPU is no model")?)?.request(&format!("waves {pasid}"))?;
    let (mut sources, mut all) = (Sources::new(files_of(pid)), Vec::<Waves>::new());
    for vgpu_report::Waves {
        place,
        state,
        count,
    } in serde_json::from_str::<Vec<_>>(&reply)?
    {
        let (kernel, place) = (place.kernel(), sources.name(&place));
        match all
            .iter_mut()
            .find(|known| (&known.kernel, &known.place, &known.state) == (&kernel, &place, &state))
        {
            Some(known) => known.count += count,
            None => all.push(Waves {
                gpu_id,
                kernel,
                place,
                state,
                count,
            }),
        }
    }
    Ok(all)
}
