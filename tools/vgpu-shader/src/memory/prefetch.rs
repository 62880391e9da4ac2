// SPDX-License-Identifier: GPL-2.0

//! Brings memory into the host's cache before a step asks for it.
//!
//! A GPU hides the latency of memory behind its other waves. Here a wave waits for each access,
//! and the host's own prefetcher sees one load instruction serve every stream.

use std::arch::x86_64::{_mm_prefetch, _MM_HINT_T0};

const SITES: usize = 64;
/// How many accesses ahead a guess is. Four are a usual workgroup, so that the guess also holds
/// for code without a loop.
const DISTANCE: usize = 4;
const LINE: usize = 64;

/// Where in host memory each step has been lately.
pub struct Prefetcher([Site; SITES]);

#[derive(Clone, Copy, Default)]
struct Site {
    recent: [usize; DISTANCE],
    oldest: usize,
}

impl Default for Prefetcher {
    fn default() -> Self {
        Self([Site::default(); SITES])
    }
}

impl Prefetcher {
    /// Notes that the step at `offset` of its page used `bytes` at `host`, and guesses that it
    /// keeps its pace.
    #[inline(always)]
    pub fn note(&mut self, offset: u16, host: *const u8, bytes: usize) {
        let site = &mut self.0[usize::from(offset) / 8 % SITES];
        let earlier = std::mem::replace(&mut site.recent[site.oldest % DISTANCE], host.addr());
        site.oldest = site.oldest.wrapping_add(1);
        let guess = host.wrapping_add(host.addr().wrapping_sub(earlier));
        for line in (0..bytes).step_by(LINE) {
            // SAFETY: every x86-64 has it, and it may name any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(guess.wrapping_add(line).cast()) };
        }
    }
}
