// SPDX-License-Identifier: GPL-2.0

//! A user queue whose user is the driver.
//!
//! Its memory lies in the submitter's address space, where that can spoil nothing but its own work.

use kernel::{prelude::*, sync::Arc};
use zerocopy::IntoBytes;

use crate::{
    gpu::{Client, Hardware, QueueHandle, QueueProperties, QueueSettings, QueueType},
    hw::{
        chip,
        mqd::ComputeAreas,
        submit::{Engine, LONGEST_WRAPPER},
        Ring,
    },
    logic::{
        pagetable::Access,
        submit::IN_FLIGHT,
        va::{PAGE_SIZE, USER_ADDRESSES},
    },
    mm::{GemObject, Kind, MemoryManager, QueueBuffer, Vm, VmBo},
    sys::{
        cgroup::GFP_CHARGED,
        compat::barrier::{dma_mb, Full, Write},
    },
};

// The offsets of the parts in the queue's one buffer.
const READ_POINTER: u64 = 0;
const WRITE_POINTER: u64 = 8;
const FENCE: u64 = 16;
const RING: u64 = PAGE_SIZE;
const END_OF_PIPE: u64 = RING + RING_SIZE as u64;
const SAVE_AREA: u64 = END_OF_PIPE + chip::EOP_BUFFER_SIZE as u64;

const RING_SIZE: u32 = 8192;
// The last packets of a submission that has ended may not count as read yet.
static_assert!((IN_FLIGHT + 1) * LONGEST_WRAPPER * 4 < RING_SIZE as usize);

/// The most queues of one client.
pub(super) const MAX_QUEUES: usize = 8;

/// Each queue of each client has its own place, counting down from the end of the address space.
/// No library picks addresses there.
fn address(client: &Client, id: u32, size: u64) -> u64 {
    let place = u64::from(client.index()) * MAX_QUEUES as u64 + u64::from(id);
    USER_ADDRESSES.end - (place + 1) * size.next_power_of_two()
}

/// The handle comes first, so that the hardware lets go before the memory is released.
pub(super) struct KernelQueue {
    handle: QueueHandle,
    memory: QueueBuffer,
    _mapped: VmBo,
    hardware: Arc<Hardware>,
    pub(super) engine: Engine,
}

impl KernelQueue {
    /// Makes the queue that `client` knows as `id`, which is below [`MAX_QUEUES`].
    pub(super) fn new(
        manager: &Arc<MemoryManager>,
        vm: &Arc<Vm>,
        client: &Arc<Client>,
        (id, engine): (u32, Engine),
        priority: u8,
    ) -> Result<Self> {
        let shape = &manager.device.hardware.shape;
        let end = SAVE_AREA + u64::from(shape.save_area_size() + shape.debug_area_size());
        let start = address(client, id, end);
        let areas = ComputeAreas {
            end_of_pipe: start + END_OF_PIPE..start + SAVE_AREA,
            save_address: start + SAVE_AREA,
            save_size: shape.save_area_size(),
        };
        let (size, queue_type) = match engine {
            Engine::Compute => (end.next_multiple_of(PAGE_SIZE), QueueType::Pm4(areas, 0)),
            Engine::Sdma => (END_OF_PIPE, QueueType::Sdma(Some(id % chip::SDMA_ENGINES))),
        };
        let mapped = VmBo::new(vm, &GemObject::new(manager, vm, Kind::System, size)?)?;
        let uncached = Access {
            uncached: true,
            ..Access::ALL
        };
        mapped.map(start..start + size, 0, uncached)?;

        let memory = QueueBuffer::new(vm, start, size)?;
        let pointer = |offset| -> Result<_> {
            Ok(KBox::new(
                QueueBuffer::new(vm, start + offset, 8)?,
                GFP_CHARGED,
            )?)
        };
        let ring = Ring {
            address: start + RING,
            size: RING_SIZE,
            read_pointer: start + READ_POINTER,
            write_pointer: start + WRITE_POINTER,
        };
        let properties = QueueProperties {
            doorbell_slot: None,
            id,
            engine: queue_type,
            settings: QueueSettings {
                ring,
                priority,
                enabled: true,
            },
            read_pointer: pointer(READ_POINTER)?,
            write_pointer: pointer(WRITE_POINTER)?,
        };
        Ok(Self {
            handle: QueueHandle::new(client, properties)?,
            memory,
            _mapped: mapped,
            hardware: manager.device.hardware.clone(),
            engine,
        })
    }

    /// Where the hardware reports the submissions that have ended.
    pub(super) fn fence_address(&self) -> u64 {
        self.memory.mapping.start + FENCE
    }

    /// What it has reported there. All that those submissions wrote can be read afterwards.
    pub(super) fn fence(&self) -> Result<u32> {
        let mut word = 0u64;
        self.memory.read(FENCE, word.as_mut_bytes())?;
        dma_mb(Full);
        Ok(word as u32)
    }

    /// Has the hardware run `packets`, after the dwords `written` before. This never allocates.
    pub(super) fn run(&self, written: &mut u64, packets: &[u32]) -> Result {
        let (bytes, size) = (packets.as_bytes(), u64::from(RING_SIZE));
        let start = 4 * *written % size;
        let (head, wrapped) = bytes.split_at(bytes.len().min((size - start) as usize));
        self.memory.write(RING + start, head)?;
        self.memory.write(RING, wrapped)?;
        *written += packets.len() as u64;

        // The submitter has no way of its own to flush.
        self.hardware.flush_hdp();
        let pointer = self.engine.write_pointer(*written);
        dma_mb(Write);
        self.memory.write(WRITE_POINTER, pointer.as_bytes())?;
        self.handle.ring(pointer);
        Ok(())
    }
}
