// SPDX-License-Identifier: GPL-2.0

//! What the fuzzers share: a reader for their input, and the rig of the model's own tests.

#![allow(
    clippy::new_without_default,
    reason = "the rig is no library elsewhere"
)]

#[path = "../../vgpu/tests/device/queue.rs"]
pub mod queue;
#[path = "../../vgpu/tests/device/rig.rs"]
pub mod rig;
#[allow(unused_imports, reason = "its tests use them")]
#[path = "../../vgpu/tests/device/sdma.rs"]
pub mod sdma;
#[path = "../../vgpu-shader/tests/isa/twins.rs"]
pub mod twins;

#[path = "../../vgpu-shader/tests/support"]
pub mod support {
    pub mod memory;
    pub mod saved;
    #[path = "../../../vgpu-isa/tests/llvm/target.rs"]
    pub mod target;
}

mod device;
mod input;

pub use device::{as_kernel_or_user, place};
pub use input::Input;
