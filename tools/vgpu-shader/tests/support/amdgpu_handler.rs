// SPDX-License-Identifier: GPL-2.0

//! Has amdgpu's trap handler save and restore a workgroup, by playing the hardware's part.

use super::memory::{Memory, Port};
use super::saved::{Saved, EXEC, PC, TRAPSTS};
use super::target::isa;
use super::{settle, CONTEXT};
use vgpu_isa::Isa;
use vgpu_shader::{Context, Core, Stop, Workgroup};

const SAVECTX: u32 = 1 << 10;
const PRIV: u32 = 1 << 5;
/// The word of a wave's gap in which the model keeps that.
const GAP_STATUS: usize = 2;

pub struct Handler<'a> {
    memory: &'a Memory,
    core: Core,
    tba: u64,
    pub area: u64,
}

impl<'a> Handler<'a> {
    pub fn new(memory: &'a Memory, area_bytes: usize) -> Self {
        let source = std::env::var("RKFD_KERNEL_SOURCE").expect("run this through scripts/env");
        let path = format!("{source}/drivers/gpu/drm/amd/amdkfd/cwsr_trap_handler.h");
        let text = std::fs::read_to_string(&path).expect(&path);
        let name = match isa() {
            Isa::Gcn5 => "gfx9",
            Isa::Cdna2 => "aldebaran",
            Isa::Cdna3 => "gfx9_4_3",
        };
        let (_, list) = (text.split_once(&format!("cwsr_trap_{name}_hex[] = {{"))).unwrap();
        let word = |text: &str| u32::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok();
        let code: Vec<u32> = list.split(',').map_while(word).collect();
        Self {
            memory,
            core: Core::new(),
            tba: memory.upload(&code),
            area: memory.allocate(area_bytes),
        }
    }

    pub fn run(&mut self, group: &mut Workgroup) -> Stop {
        let context = Context {
            tba: Some(self.tba),
            ..CONTEXT
        };
        settle(&mut self.core, group, &context, &mut Port::new(self.memory))
    }

    /// Tells each wave where its part of the area is, and whether the LDS is its job.
    fn send_addresses(&self, saved: &mut Saved) {
        for (wave, parts) in saved.waves().iter().enumerate() {
            let is_first = u64::from(wave == 0) << 58;
            saved.set_pair(
                wave,
                EXEC,
                (self.area + 4 * parts.vgprs.start as u64) | is_first,
            );
        }
    }

    fn enter(&self, saved: &mut Saved, wave: usize, offset: u64) {
        saved.set_pair(wave, PC, self.tba + offset);
        saved.part(wave, |parts| parts.gap)[GAP_STATUS] = PRIV;
    }

    /// The same waves, about to write themselves to the area.
    pub fn ready_to_save(&mut self, mut saved: Saved) -> Workgroup {
        for wave in 0..saved.waves().len() {
            let pc = saved.pair(wave, PC);
            saved.ttmps(wave)[..2].copy_from_slice(&[pc as u32, (pc >> 32) as u32]);
            saved.hardware(wave)[TRAPSTS] |= SAVECTX;
            self.enter(&mut saved, wave, 0);
        }
        let mut group = saved.restore().unwrap();
        assert_eq!(self.run(&mut group), Stop::Waiting);
        let mut saved = Saved::of(&group);
        self.send_addresses(&mut saved);
        saved.restore().unwrap()
    }

    /// The `blank` waves, about to read themselves from the area.
    pub fn ready_to_restore(&self, mut blank: Saved) -> Workgroup {
        (0..blank.waves().len()).for_each(|wave| self.enter(&mut blank, wave, 4));
        self.send_addresses(&mut blank);
        blank.restore().unwrap()
    }
}
