// SPDX-License-Identifier: GPL-2.0

//! The decoded code of one core.
//!
//! Code is decoded from a private copy of its page, in blocks that may be left at any branch.
//! When the epoch changes, a page is fetched again and keeps its blocks if it is the same.

use crate::jit::Code;
use crate::lower::{self, Variant};
use crate::machine::Machine;
use crate::memory::{AccessError, Global};
use crate::step::Step;
use crate::{Context, PAGE_SIZE};
use rustc_hash::FxHashMap;
use vgpu_isa::{Encoding, Inst};

const PAGE_WORDS: usize = PAGE_SIZE as usize / 4;
pub const MAX_BLOCK_INSTRUCTIONS: u8 = 128;
/// Decoded code beyond this many bytes empties the cache.
const MAX_BYTES: usize = 64 << 20;
/// Blocks kept for one address. Each value of a register index is a variant.
const MAX_VARIANTS: usize = 64;

/// Instructions that follow each other.
pub struct Block {
    variant: Variant,
    pub steps: Box<[Step]>,
    pub instructions: u8,
    /// Where the next instruction starts, in bytes from the start of the page.
    pub end: u16,
    /// Its only instruction, if its variant is a careful one.
    pub inst: Option<Box<Inst>>,
    /// It is compiled at the last of these, or as soon after as that is allowed.
    runs_until_hot: u32,
    pub code: Option<Code>,
    /// The number of its first instruction in the meter, if it is metered.
    pub first_site: Option<usize>,
}

impl Block {
    /// Returns the bytes that this takes. The wave is at the block's start.
    #[cold]
    fn compile(&mut self, m: &mut Machine<'_>) -> usize {
        if m.tiering.allowance == 0 {
            return 0;
        }
        m.tiering.allowance = m.tiering.allowance.saturating_sub(self.steps.len());
        self.runs_until_hot = 0;
        // The meter has to see each turn of a loop.
        let loops_at = self.first_site.is_none().then_some(m.wave.pc);
        self.code = (m.avx2).and_then(|host| Code::new(&self.steps, loops_at, m.layout, host));
        self.code.as_ref().map_or(0, Code::bytes)
    }
}

/// A page of code and the blocks that start in it.
pub struct CodePage {
    address: u64,
    epoch: u64,
    words: [u32; PAGE_WORDS],
    /// The first word of the next page, once an instruction has needed it.
    next_page_word: Option<u32>,
    blocks: [Vec<Block>; PAGE_WORDS],
    bytes: usize,
}

#[derive(Default)]
pub struct CodeCache {
    pages: Vec<Box<CodePage>>,
    /// Where each is in `pages`, by its address and VMID.
    indices: FxHashMap<u64, usize>,
    /// The last of those that was asked for.
    recent: Option<(u64, usize)>,
    bytes: usize,
}

impl CodeCache {
    /// The page that starts at `address`.
    #[inline]
    pub fn page(
        &mut self,
        address: u64,
        context: &Context,
        memory: &mut Global<'_>,
    ) -> Result<&mut CodePage, AccessError> {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        let key = address | u64::from(context.vmid);
        let index = match self.recent {
            Some((recent, index)) if recent == key => index,
            _ => *self.indices.entry(key).or_insert_with(|| {
                self.pages.push(CodePage::stale(address, context));
                self.pages.len() - 1
            }),
        };
        self.recent = Some((key, index));
        let page = &mut self.pages[index];
        self.bytes += std::mem::take(&mut page.bytes);
        if page.epoch != context.code_epoch {
            page.refresh(memory)?;
            page.epoch = context.code_epoch;
        }
        Ok(page)
    }

    /// Makes every page be fetched again.
    pub fn invalidate(&mut self, context: &Context) {
        self.pages
            .iter_mut()
            .for_each(|page| page.epoch = !context.code_epoch);
    }
}

impl CodePage {
    // This and `refresh` have pages of locals, which must stay out of their callers' frames.
    #[inline(never)]
    fn stale(address: u64, context: &Context) -> Box<Self> {
        Box::new(Self {
            address,
            epoch: !context.code_epoch,
            words: [0; PAGE_WORDS],
            next_page_word: None,
            blocks: [const { Vec::new() }; PAGE_WORDS],
            bytes: size_of::<Self>(),
        })
    }

    #[inline(never)]
    fn refresh(&mut self, memory: &mut Global<'_>) -> Result<(), AccessError> {
        let mut words = [0; PAGE_WORDS];
        memory.fetch(self.address, &mut words)?;
        let next_page_word = self
            .next_page_word
            .and_then(|_| self.fetch_next_page_word(memory).ok());
        if words != self.words || next_page_word != self.next_page_word {
            (self.words, self.next_page_word) = (words, None);
            self.blocks.iter_mut().for_each(Vec::clear);
        }
        Ok(())
    }

    fn fetch_next_page_word(&self, memory: &mut Global<'_>) -> Result<u32, AccessError> {
        let mut word = [0];
        memory.fetch(self.address + PAGE_SIZE, &mut word)?;
        Ok(word[0])
    }

    /// The block that starts at the wave's PC, which is in this page.
    #[inline(always)]
    pub fn block(&mut self, m: &mut Machine<'_>) -> Result<&Block, AccessError> {
        let (word, variant) = (m.wave.pc as usize / 4 % PAGE_WORDS, Variant::of(m));
        let index = match self.blocks[word]
            .iter()
            .position(|block| block.variant == variant)
        {
            Some(index) => index,
            None => self.decode(word, variant, m)?,
        };
        let block = &mut self.blocks[word][index];
        match block.runs_until_hot {
            0 => {}
            1 => self.bytes += block.compile(m),
            _ => block.runs_until_hot -= 1,
        }
        Ok(block)
    }

    #[cold]
    fn decode(
        &mut self,
        first: usize,
        variant: Variant,
        m: &mut Machine<'_>,
    ) -> Result<usize, AccessError> {
        let mut steps = Vec::new();
        let (mut word, mut count, mut inst) = (first, 0, None);
        let (first_site, mut has_new_exec) = (m.is_metered.then(|| m.meter.next_site()), false);
        while word < PAGE_WORDS && count < MAX_BLOCK_INSTRUCTIONS {
            if has_new_exec && !Encoding::of(self.words[word]).is_some_and(Encoding::is_scalar) {
                break;
            }
            let length = vgpu_isa::length(self.words[word]);
            if word + length > PAGE_WORDS && self.next_page_word.is_none() {
                // The next page may fault only once the wave gets this far.
                if word != first {
                    break;
                }
                self.next_page_word = Some(self.fetch_next_page_word(&mut m.global)?);
            }
            let second = self
                .words
                .get(word + 1)
                .copied()
                .or(self.next_page_word)
                .unwrap_or(0);
            let pc = self.address + 4 * word as u64;
            let lowered = lower::instruction([self.words[word], second], pc, variant, m.avx2);
            count += 1;
            let (start, bytes) = (4 * word as u16, 4 * length as u8);
            let measure = first_site.and_then(|_| {
                m.meter
                    .add(m.layout.isa, pc, [self.words[word], second], m.avx2)
            });
            has_new_exec |= m.is_metered && m.meter.last_writes_exec();
            // What VSKIP skips has no steps, and moves nothing.
            let measure = measure.filter(|_| !lowered.steps.is_empty());
            steps.extend(measure.iter().chain(&lowered.steps).map(|step| Step {
                start,
                length: bytes,
                count,
                ..*step
            }));
            if variant.is_careful() {
                inst = vgpu_isa::decode(m.layout.isa, [self.words[word], second])
                    .ok()
                    .map(Box::new);
            }
            word += length;
            if lowered.ends_block || variant.is_stepwise() {
                break;
            }
        }

        // Code that keeps finding new ways in would otherwise cost time and memory for free.
        m.quantum -= steps.len().max(count.into()) as i32;
        self.bytes += size_of::<Block>() + size_of_val(steps.as_slice());
        self.bytes += inst.as_deref().map_or(0, size_of_val);
        let blocks = &mut self.blocks[first];
        if blocks.len() == MAX_VARIANTS {
            blocks.clear();
        }
        blocks.push(Block {
            variant,
            steps: steps.into(),
            instructions: count,
            end: 4 * word as u16,
            inst,
            runs_until_hot: if variant.is_stepwise() {
                0
            } else {
                m.tiering.hot_at
            },
            code: None,
            first_site,
        });
        Ok(blocks.len() - 1)
    }
}
