// SPDX-License-Identifier: GPL-2.0

//! A profile that a model keeps.

use super::Client;
use crate::port::{gpu_ids, Port};
use anyhow::{ensure, Context, Result};
use vgpu_report::profile::Kernel;

pub struct Profile {
    pub gpu_id: u32,
    port: usize,
    number: u64,
}

impl Profile {
    /// Starts one on each GPU, for `only` these clients or else for all but them.
    pub fn start_all(clients: &[Client], only: bool) -> Result<Vec<Self>> {
        let mut profiles = Vec::new();
        for (port, gpu_id) in gpu_ids()?.into_iter().enumerate() {
            let Some(gpu_id) = gpu_id else { continue };
            let mut request = String::from(if only {
                "profile only"
            } else {
                "profile except"
            });
            for (_, pasid) in clients.iter().filter(|client| client.0 == gpu_id) {
                request += &format!(" {pasid}");
            }
            let mut opened =
                Port::open(port).context("profiling takes root, and the model's control port")?;
            let number = opened.request(&request)?.parse()?;
            profiles.push(Self {
                gpu_id,
                port,
                number,
            });
        }
        ensure!(!profiles.is_empty(), "rkfd drives no GPU");
        Ok(profiles)
    }

    fn request(&self, action: &str) -> Result<String> {
        Port::open(self.port)?.request(&format!("profile {action} {}", self.number))
    }

    pub fn renew(&self) -> Result<()> {
        self.request("renew").map(drop)
    }

    pub fn finish(self) -> Result<Vec<Kernel>> {
        let is_complete: bool = self.request("stop")?.parse()?;
        let next =
            || -> Result<Option<Kernel>> { Ok(serde_json::from_str(&self.request("read")?)?) };
        let kernels = std::iter::from_fn(|| next().transpose()).collect();
        ensure!(
            is_complete,
            "the profile has gaps: rkfd-smi was stopped for long, or there is too much code"
        );
        kernels
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        // It is gone already, unless the run has failed.
        let _ = self.request("stop");
    }
}
