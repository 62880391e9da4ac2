// SPDX-License-Identifier: GPL-2.0

//! The PCI function as its host sees it, and the threads that keep it running.

use super::gpu::{earliest, Gpu};
use crate::chip::Shape;
use crate::fabric::instruments::fault::{Kind, Spec};
use crate::fabric::instruments::Instruments;
use crate::fabric::irq::{self, Line};
use crate::fabric::memory::peer::{Beacon, Outbox, Peer};
use crate::fabric::memory::Memory;
use crate::fabric::pci::Bar;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;
use vgpu_shader::Core;

/// How to build a [`Device`].
pub struct Config {
    /// The size of VRAM in bytes, a multiple of 16 MiB.
    pub vram_size: u64,
    /// The chip, and its compute units.
    pub shape: Shape,
    /// How many host threads run workgroups.
    pub threads: u16,
    /// The faults that are set from the start.
    pub faults: Vec<Spec>,
    /// Whether to check each AQL kernel and each copy of a process.
    pub check: bool,
    /// Shuffles the order of waves and workgroups.
    pub seed: Option<u64>,
}

struct State {
    gpu: Gpu,
    /// When the lead worker, if it sleeps, wakes by itself.
    alarm: Option<Instant>,
    stopping: bool,
}

/// Worker 0 leads: it is woken first, and it alone sleeps with a timeout.
struct Shared {
    state: Mutex<State>,
    memory: Arc<Memory>,
    lead: Condvar,
    others: Condvar,
    /// Counts the INTx unmask events given, so that each one's thread ends with the next.
    unmask_events: AtomicU64,
}

/// One GPU.
pub struct Device {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Device {
    /// Powers a device on.
    pub fn new(config: Config) -> io::Result<Self> {
        let memory = Arc::new(Memory::new(config.shape, config.vram_size)?);
        let mut instruments = Instruments {
            checker: config.check.then(Arc::default),
            seed: config.seed,
            ..Instruments::default()
        };
        (config.faults.into_iter()).for_each(|spec| instruments.faults.set(spec));
        // The checker watches one workgroup at a time, and a seed has to give one order.
        let is_serial = config.check || config.seed.is_some();
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                gpu: Gpu::new(memory.clone(), instruments),
                alarm: None,
                stopping: false,
            }),
            memory,
            lead: Condvar::new(),
            others: Condvar::new(),
            unmask_events: AtomicU64::new(0),
        });
        let mut device = Self {
            shared,
            workers: Vec::new(),
        };
        for index in 0..if is_serial { 1 } else { config.threads.max(1) } {
            let shared = device.shared.clone();
            let thread = std::thread::Builder::new().name(format!("worker {index}"));
            device
                .workers
                .push(thread.spawn(move || shared.work(index))?);
        }
        Ok(device)
    }

    fn inspect<T>(&self, access: impl FnOnce(&mut Gpu) -> T) -> T {
        access(&mut self.shared.state.lock().gpu)
    }

    /// Makes a change, and lets the engines react before returning.
    pub(super) fn change<T>(&self, access: impl FnOnce(&mut Gpu) -> T) -> T {
        let mut state = self.shared.state.lock();
        let result = access(&mut state.gpu);
        state.gpu.advance();
        self.shared.wake(&state);
        result
    }

    /// An access by the host, to which an unplugged device answers with all ones.
    fn read(&self, data: &mut [u8], access: impl FnOnce(&mut Gpu, &mut [u8])) {
        self.inspect(|gpu| {
            if gpu.has_fault(Kind::Unplug) {
                data.fill(0xff);
            } else {
                access(gpu, data);
            }
        });
    }

    /// A write by the host, which an unplugged device never sees.
    fn write(&self, access: impl FnOnce(&mut Gpu)) {
        self.change(|gpu| {
            if !gpu.has_fault(Kind::Unplug) {
                access(gpu);
            }
        });
    }

    /// The file that holds VRAM, from its start.
    pub fn vram_file(&self) -> &File {
        self.shared.memory.vram_file()
    }

    /// The files that [`Self::add_peer`] of another device takes.
    pub(super) fn files_for_peers(&self) -> [&File; 2] {
        [self.vram_file(), self.shared.memory.beacon_file()]
    }

    /// Lets the device reach another, whose beacon this returns.
    pub(super) fn add_peer(&self, files: &[File; 2], outbox: Outbox) -> io::Result<Beacon> {
        let peer = Peer::new(files, outbox)?;
        let beacon = peer.beacon;
        self.shared.memory.add_peer(peer);
        Ok(beacon)
    }

    /// The size of `bar` in bytes.
    pub fn bar_size(&self, bar: Bar) -> u64 {
        bar.size(self.shared.memory.vram_size())
    }

    /// Whether the function has an MSI capability.
    pub fn has_msi(&self) -> bool {
        self.inspect(|gpu| !gpu.has_fault(Kind::NoMsi))
    }

    /// Whether the CPU may reach VRAM without the model's seeing it.
    pub(super) fn is_vram_mappable(&self) -> bool {
        self.inspect(|gpu| !gpu.has_fault(Kind::LazyHdp))
    }

    /// Reads configuration space.
    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        self.read(data, |gpu, data| gpu.read_config(offset, data));
    }

    /// Writes configuration space.
    pub fn write_config(&self, offset: usize, data: &[u8]) {
        self.write(|gpu| gpu.write_config(offset, data));
    }

    /// A read by the guest's CPU.
    pub fn read_bar(&self, bar: Bar, offset: u64, data: &mut [u8]) {
        self.read(data, |gpu, data| gpu.read_bar(bar, offset, data));
    }

    /// A write by the guest's CPU.
    pub fn write_bar(&self, bar: Bar, offset: u64, data: &[u8]) {
        self.write(|gpu| gpu.write_bar(bar, offset, data));
    }

    /// Lets the device reach `size` bytes at `offset` of `file`, at the bus address `address`.
    pub fn map_dma(
        &self,
        address: u64,
        size: u64,
        file: &File,
        offset: u64,
        writable: bool,
    ) -> io::Result<()> {
        self.shared
            .memory
            .map(address, size, file, offset, writable)
    }

    /// Takes bus addresses away. No access to them follows.
    pub fn unmap_dma(&self, address: u64, size: u64) {
        self.inspect(|_| self.shared.memory.unmap(address, size));
    }

    /// Delivers the interrupts of `line` by writing to `event`, as to an eventfd, or stops.
    pub fn connect(&self, line: Line, event: Option<File>) {
        self.inspect(|gpu| gpu.connect(line, event));
    }

    /// Masks or unmasks INTx, which also masks itself each time that it is raised.
    pub fn mask_intx(&self, masked: bool) {
        self.inspect(|gpu| gpu.mask_intx(masked));
    }

    /// Unmasks INTx whenever the eventfd `event` is signalled, as KVM does at end of interrupt.
    pub fn unmask_intx_on(&self, event: File) {
        let ticket = self.shared.unmask_events.fetch_add(1, Ordering::Relaxed) + 1;
        let shared = Arc::downgrade(&self.shared);
        std::thread::spawn(move || {
            while let (Ok(signalled), Some(shared)) = (irq::wait(&event), shared.upgrade()) {
                if shared.unmask_events.load(Ordering::Relaxed) != ticket {
                    break;
                } else if signalled {
                    shared.state.lock().gpu.mask_intx(false);
                }
            }
        });
    }

    /// Resets the device as the machine's reset does. Injected faults stay.
    pub fn reset(&self) {
        self.change(Gpu::reset);
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.shared.state.lock().stopping = true;
        self.shared.lead.notify_all();
        self.shared.others.notify_all();
        for worker in self.workers.drain(..) {
            // A worker's panic has been printed already.
            let _ = worker.join();
        }
    }
}

impl Shared {
    /// Wakes a worker if there is something for it to do.
    fn wake(&self, state: &State) {
        if state.gpu.has_slice(Instant::now()) {
            if !self.lead.notify_one() {
                self.others.notify_one();
            }
        } else if earliest(state.alarm, state.gpu.next_alarm()) != state.alarm {
            self.lead.notify_one();
        }
    }

    fn work(&self, index: u16) {
        let mut core = Core::new();
        let mut state = self.state.lock();
        while !state.stopping {
            let now = Instant::now();
            state.gpu.advance_if_due(now);
            if let Some(slice) = state.gpu.take_slice(index, now) {
                self.wake(&state);
                // Taken under the device's lock, so that its next holder can wait for this slice.
                let vmid_lock = self.memory.lock_vmid(slice.vmid());
                let outcome = MutexGuard::unlocked(&mut state, || {
                    let outcome = slice.run(&mut core, &self.memory);
                    drop(vmid_lock);
                    outcome
                });
                state.gpu.finish_slice(outcome);
            } else if index != 0 {
                self.wake(&state);
                self.others.wait(&mut state);
            } else {
                state.alarm = state.gpu.next_alarm();
                match state.alarm {
                    Some(alarm) if alarm <= now => MutexGuard::bump(&mut state),
                    Some(alarm) => drop(self.lead.wait_until(&mut state, alarm)),
                    None => self.lead.wait(&mut state),
                }
            }
        }
    }
}
