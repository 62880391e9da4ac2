// SPDX-License-Identifier: GPL-2.0

//! The bookkeeping of PC sampling, and of reading the ring of streamed counters (SPM).

/// The most sessions of PC sampling that a process has on one GPU.
pub(crate) const MAX_SESSIONS: usize = 16;

/// Why a session cannot be changed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Unknown,
    Started,
    Stopped,
}

#[derive(Clone, Copy)]
struct Session {
    interval_us: u32,
    is_started: bool,
}

/// The sessions of one process on one GPU. Their IDs start at 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sessions([Option<Session>; MAX_SESSIONS]);

impl Sessions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// Returns the ID of a new session that is stopped, if there is room.
    pub(crate) fn create(&mut self, interval_us: u32) -> Option<u32> {
        let (id, free) = (1..).zip(&mut self.0).find(|(_, slot)| slot.is_none())?;
        *free = Some(Session {
            interval_us,
            is_started: false,
        });
        Some(id)
    }

    /// The place of a session, which has to be stopped or started as `is_started` says.
    fn expect(&mut self, id: u32, is_started: bool) -> Result<&mut Option<Session>, Refusal> {
        let slot = self
            .0
            .get_mut(id.wrapping_sub(1) as usize)
            .ok_or(Refusal::Unknown)?;
        match slot.ok_or(Refusal::Unknown)?.is_started {
            state if state == is_started => Ok(slot),
            true => Err(Refusal::Started),
            false => Err(Refusal::Stopped),
        }
    }

    pub(crate) fn destroy(&mut self, id: u32) -> Result<(), Refusal> {
        *self.expect(id, false)? = None;
        Ok(())
    }

    pub(crate) fn set_started(&mut self, id: u32, is_started: bool) -> Result<(), Refusal> {
        let slot = self.expect(id, !is_started)?;
        *slot = slot.map(|session| Session {
            is_started,
            ..session
        });
        Ok(())
    }

    /// How often waves have to trap for all sessions that are started, if any is.
    pub(crate) fn interval_us(&self) -> Option<u32> {
        let started = self.0.iter().flatten().filter(|session| session.is_started);
        started.map(|session| session.interval_us).min()
    }
}

/// The bytes of samples that the SPM ring holds.
pub(crate) const SPM_RING_BYTES: u32 = 512 << 10;

/// How far the SPM ring has been read. The device never waits, but writes over what is oldest.
#[derive(Default)]
pub(crate) struct SpmCursor {
    read: u32,
    /// Some samples have not reached the reader.
    pub(crate) has_lost: bool,
}

impl SpmCursor {
    /// A sample that is being written is not counted yet, so a ring this full may have lost one.
    const MOST_UNREAD: u32 = SPM_RING_BYTES - (16 << 10);

    /// Where the next bytes are in the ring, and how many up to `most` lie there side by side, if
    /// the device says that it has `written` so many.
    pub(crate) fn next(&mut self, written: u32, most: u32) -> (u32, u32) {
        if written.wrapping_sub(self.read) > Self::MOST_UNREAD {
            self.skip_to(written);
            self.has_lost = true;
        }
        let offset = self.read % SPM_RING_BYTES;
        let unread = written.wrapping_sub(self.read);
        (
            offset & !3,
            unread.min(SPM_RING_BYTES - offset).min(most) & !3,
        )
    }

    /// Moves past `bytes` that have been copied. Returns them, or zero if by `written` they may have
    /// been written over meanwhile.
    pub(crate) fn advance(&mut self, written: u32, bytes: u32) -> u32 {
        let bytes = self.next(written, bytes).1;
        self.read = self.read.wrapping_add(bytes);
        bytes
    }

    /// Leaves out all that has been written.
    pub(crate) fn skip_to(&mut self, written: u32) {
        self.read = written;
    }
}
