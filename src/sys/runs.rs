// SPDX-License-Identifier: GPL-2.0

//! Where the bytes of a scattered object are, and copies to and from them.

use core::ops::{Deref, Range};
use kernel::prelude::*;

use super::cgroup::GFP_CHARGED;

/// Bytes that are contiguous both in an object and at their address.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Run {
    /// Where the run starts in the object.
    pub(crate) offset: u64,
    pub(crate) address: u64,
    pub(crate) size: u64,
}

/// The runs of an object, by rising offset. A gap between two is a hole in the object.
pub(crate) struct Runs(KVVec<Run>);

impl Runs {
    pub(crate) const fn new() -> Self {
        Self(KVVec::new())
    }

    /// Makes room for `count` runs, which can then be appended without fail.
    pub(super) fn with_capacity(count: usize) -> Result<Self> {
        Ok(Self(KVVec::with_capacity(count, GFP_CHARGED)?))
    }

    /// Appends a run as it is.
    pub(crate) fn push(&mut self, run: Run) -> Result {
        Ok(self.0.push(run, GFP_CHARGED)?)
    }

    /// Appends a run, as part of the last one if it continues that.
    pub(crate) fn extend(&mut self, run: Run) -> Result {
        match self.0.last_mut() {
            Some(last)
                if last.offset + last.size == run.offset
                    && last.address + last.size == run.address =>
            {
                last.size += run.size;
                Ok(())
            }
            _ => self.push(run),
        }
    }

    /// The bytes in all runs.
    pub(crate) fn size(&self) -> u64 {
        self.iter().map(|run| run.size).sum()
    }

    /// The runs that lie in `range` of the object, cut to fit it.
    pub(crate) fn within(&self, range: Range<u64>) -> impl Iterator<Item = Run> + '_ {
        let first = self.partition_point(|run| run.offset + run.size <= range.start);
        self.iter().skip(first).map_while(move |run| {
            let offset = run.offset.max(range.start);
            let end = (run.offset + run.size).min(range.end);
            (offset < end).then(|| Run {
                offset,
                address: run.address + (offset - run.offset),
                size: end - offset,
            })
        })
    }

    /// The parts of an object of `size` bytes that no run holds.
    pub(crate) fn holes(&self, size: u64) -> impl Iterator<Item = Range<u64>> + '_ {
        let starts = Iterator::chain(
            [0].into_iter(),
            self.iter().map(|run| run.offset + run.size),
        );
        let ends = Iterator::chain(self.iter().map(|run| run.offset), [size]);
        (starts.zip(ends).map(|(start, end)| start..end)).filter(|hole| !hole.is_empty())
    }

    /// The rest of the run that holds byte `offset`.
    pub(crate) fn at(&self, offset: u64) -> Option<Run> {
        self.within(offset..u64::MAX)
            .next()
            .filter(|run| run.offset == offset)
    }
}

impl Deref for Runs {
    type Target = [Run];

    fn deref(&self) -> &[Run] {
        &self.0
    }
}

/// A copy between the caller's bytes and memory that others may be changing.
pub(crate) enum Transfer<'a> {
    Read(&'a mut [u8]),
    Write(&'a [u8]),
}

impl Transfer<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Read(bytes) => bytes.len(),
            Self::Write(bytes) => bytes.len(),
        }
    }

    /// Copies from `offset` of an object on. A hole or the object's end gives `EFAULT`.
    ///
    /// # Safety
    ///
    /// For each run, `locate` returns memory that is valid for volatile access of the run's size.
    pub(super) unsafe fn run(
        mut self,
        runs: &Runs,
        offset: u64,
        locate: impl Fn(Run) -> Result<*mut u8>,
    ) -> Result {
        let mut done = 0;
        while done < self.len() {
            let run = runs.at(offset.saturating_add(done as u64)).ok_or(EFAULT)?;
            let end = self.len().min(done + run.size as usize);
            let mut memory = locate(run)?;
            while done < end {
                // An aligned word moves whole, since it may be a pointer that a device updates.
                let whole = end - done >= 8 && memory.cast::<u64>().is_aligned();
                let part = done..done + if whole { 8 } else { 1 };
                done = part.end;
                let next = memory.wrapping_add(part.len());
                // SAFETY: `part` is no longer than what is left of the run.
                unsafe { self.copy(part, memory) };
                memory = next;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `part` is one byte or eight, and `memory` is valid and aligned for that size.
    unsafe fn copy(&mut self, part: Range<usize>, memory: *mut u8) {
        let word = memory.cast::<u64>();
        // SAFETY: By the caller's promise.
        unsafe {
            match self {
                Self::Read(bytes) => match &mut bytes[part] {
                    [byte] => *byte = memory.read_volatile(),
                    bytes => bytes.copy_from_slice(&word.read_volatile().to_ne_bytes()),
                },
                Self::Write(bytes) => match <[u8; 8]>::try_from(&bytes[part.clone()]) {
                    Ok(bytes) => word.write_volatile(u64::from_ne_bytes(bytes)),
                    Err(_) => memory.write_volatile(bytes[part.start]),
                },
            }
        }
    }
}
