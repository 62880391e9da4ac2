// SPDX-License-Identifier: GPL-2.0

//! Where a process's waves are. Only the model knows, so this takes its control port.

use crate::port::{self, Port};
use crate::programs;
use anyhow::{Context, Result};
use serde::Serialize;
use std::fmt;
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

pub fn of(pid: i32, gpu_id: u32, pasid: u32) -> Result<Vec<Waves>> {
    let index = port::gpu_ids()?.iter().position(|id| *id == Some(gpu_id));
    let reply =
        Port::open(index.context("the GPU is no model")?)?.request(&format!("waves {pasid}"))?;
    let files = programs::compiled().into_iter().chain(programs::of(pid));
    let (mut sources, mut all) = (Sources::new(files.collect()), Vec::<Waves>::new());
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
