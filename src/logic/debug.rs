// SPDX-License-Identifier: GPL-2.0

//! What a debugger asks of a GPU: how waves launch, and who has which watchpoint.

/// The address watchpoints of a GPU, which all its processes share.
pub(crate) const WATCHPOINTS: usize = 4;

/// How a process's waves start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Launch {
    /// They are told their packet and their place in it, in the trap temporaries.
    pub(crate) identified: bool,
    pub(crate) mode: LaunchMode,
    /// The exceptions that trap, beside those that the kernel asks for or else in their place.
    exceptions: u32,
    pub(crate) replaces_exceptions: bool,
}

/// The values are those of both the ABI and the hardware.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LaunchMode {
    #[default]
    Normal = 0,
    Halt = 1,
    SingleStep = 3,
}

impl LaunchMode {
    pub(crate) fn new(value: u32) -> Option<Self> {
        [Self::Normal, Self::Halt, Self::SingleStep]
            .into_iter()
            .find(|&mode| mode as u32 == value)
    }
}

impl Launch {
    /// Seven of arithmetic, then address watches and memory violations.
    pub(crate) const EXCEPTIONS: u32 = 0x1ff;
    pub(crate) const ADDRESS_WATCH: u32 = 1 << 7;
    pub(crate) const WAVE_START: u32 = 1 << 30;
    pub(crate) const WAVE_END: u32 = 1 << 31;

    pub(crate) fn exceptions(self) -> u32 {
        self.exceptions
    }

    /// Gives those exceptions that are in `mask` the state that they have in `enabled`.
    pub(crate) fn set_exceptions(&mut self, mask: u32, enabled: u32) {
        self.exceptions = enabled & mask | self.exceptions & !mask;
    }
}

#[derive(Clone, Copy)]
struct Register<W> {
    /// The process that has it, and what that watches.
    claim: Option<(u8, W)>,
    /// The VMID whose accesses the hardware compares with it.
    armed_for: Option<u32>,
}

/// The watchpoints of a GPU. Each is tied to a VMID, so it has to follow its process about.
pub(crate) struct Watchpoints<W>([Register<W>; WATCHPOINTS]);

impl<W: Copy> Watchpoints<W> {
    pub(crate) fn new() -> Self {
        Self(
            [Register {
                claim: None,
                armed_for: None,
            }; WATCHPOINTS],
        )
    }

    /// Gives a free one to `process`, which has no VMID now. Returns its number.
    pub(crate) fn claim(&mut self, process: u8, watch: W) -> Option<u32> {
        let (id, free) = (0..).zip(&mut self.0).find(|(_, it)| it.claim.is_none())?;
        free.claim = Some((process, watch));
        Some(id)
    }

    /// Frees one whose process has no VMID now.
    pub(crate) fn release(&mut self, id: u32) {
        if let Some(register) = self.0.get_mut(id as usize) {
            register.claim = None;
        }
    }

    /// The registers to set or to clear, as `process` gets `vmid`.
    pub(crate) fn bind(
        &mut self,
        process: u8,
        vmid: u32,
    ) -> impl Iterator<Item = (u32, Option<W>)> + '_ {
        (0..).zip(&mut self.0).filter_map(move |(id, register)| {
            let own = register.claim.filter(|&(owner, _)| owner == process);
            (own.is_some() || register.armed_for == Some(vmid)).then(|| {
                register.armed_for = own.map(|_| vmid);
                (id, own.map(|(_, watch)| watch))
            })
        })
    }
}
