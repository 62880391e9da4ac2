// SPDX-License-Identifier: GPL-2.0

//! `AMDGPU_INFO`: what clients of libdrm ask about the chip, its engines and its memory.

use kernel::prelude::*;
use zerocopy::{FromZeros, IntoBytes};

use super::{file::File, sync::engine};
use crate::{
    abi::*,
    gpu::Hardware,
    hw::{
        chip::{self, Chip},
        submit::Engine,
    },
    interface::ioctl::write_field,
    log::reject,
    logic::{pagetable::LARGE_PAGE_SIZE, va},
    submit::RingId,
};

/// The dword index of `GB_ADDR_CONFIG`, the one register that may be asked for.
const GB_ADDR_CONFIG: u32 = 0x263e;

pub(super) fn query(file: &File, args: &mut drm_amdgpu_info) -> Result {
    file.gpu.memory.device.check_bound()?;
    if args.return_pointer == 0 || args.return_size == 0 {
        return Err(reject!(EINVAL, "return_pointer or return_size is zero"));
    }
    let answer = |bytes: &[u8]| {
        let bytes = &bytes[..bytes.len().min(args.return_size as usize)];
        write_field("return_pointer", args.return_pointer, bytes)
    };
    let chip = file.gpu.hardware.chip;
    match (args.query, args.parameters) {
        (AMDGPU_INFO_ACCEL_WORKING, _) => answer(1u32.as_bytes()),
        (AMDGPU_INFO_DEV_INFO, _) => answer(device(&file.gpu.hardware).as_bytes()),
        (AMDGPU_INFO_READ_MMR_REG, [GB_ADDR_CONFIG, 1, ..]) => {
            answer(chip.address_config.as_bytes())
        }
        (AMDGPU_INFO_HW_IP_INFO, [ip_type, 0, ..]) if ip_type < AMDGPU_HW_IP_NUM => answer(
            engine(ip_type)
                .map_or_else(FromZeros::new_zeroed, |engine| rings(chip, engine))
                .as_bytes(),
        ),
        (AMDGPU_INFO_HW_IP_COUNT, [ip_type, ..]) if ip_type < AMDGPU_HW_IP_NUM => {
            answer(u32::from(engine(ip_type).is_some()).as_bytes())
        }
        (AMDGPU_INFO_MAX_IBS, _) => {
            let most = |ip_type| engine(ip_type as u32).map_or(0, Engine::most_buffers) as u32;
            answer(core::array::from_fn::<_, { AMDGPU_HW_IP_NUM as usize }, _>(most).as_bytes())
        }
        (AMDGPU_INFO_FW_VERSION, [AMDGPU_INFO_FW_GFX_MEC, 0, 0 | 1, _]) => {
            answer([chip.mec_firmware_version, 0].as_bytes())
        }
        (AMDGPU_INFO_FW_VERSION, [AMDGPU_INFO_FW_SDMA, 0, 0..chip::SDMA_ENGINES, _]) => {
            answer([chip::SDMA_FIRMWARE_VERSION, 0].as_bytes())
        }
        (AMDGPU_INFO_TIMESTAMP, _) => answer(file.gpu.hardware.gpu_clock().as_bytes()),
        (AMDGPU_INFO_VRAM_LOST_COUNTER, _) => {
            answer((file.gpu.scheduler.resets()? as u32).as_bytes())
        }
        (AMDGPU_INFO_MEMORY, _) => answer(heaps(file).as_bytes()),
        (AMDGPU_INFO_VRAM_GTT, _) => {
            answer(heaps(file).map(|heap| heap.total_heap_size).as_bytes())
        }
        (AMDGPU_INFO_VRAM_USAGE, _) => answer(heaps(file)[0].heap_usage.as_bytes()),
        (AMDGPU_INFO_VIS_VRAM_USAGE, _) => answer(heaps(file)[1].heap_usage.as_bytes()),
        (AMDGPU_INFO_GTT_USAGE, _) => answer(heaps(file)[2].heap_usage.as_bytes()),
        (query, _) => Err(reject!(
            EINVAL,
            "AMDGPU_INFO query {query:#x} is not supported"
        )),
    }
}

fn rings(chip: &Chip, engine: Engine) -> drm_amdgpu_info_hw_ip {
    let [major, minor, revision] = match engine {
        Engine::Compute => chip.gc_version,
        Engine::Sdma => chip.sdma_version,
    };
    // amdgpu asks for more than the engines need, and a program that heeds this suits both.
    let (ib_start_alignment, ib_size_alignment) = match engine {
        Engine::Compute => (32, 32),
        Engine::Sdma => (256, 4),
    };
    drm_amdgpu_info_hw_ip {
        hw_ip_version_major: major,
        hw_ip_version_minor: minor,
        ib_start_alignment,
        ib_size_alignment,
        available_rings: (1 << RingId::count(engine)) - 1,
        ip_discovery_version: u32::from_be_bytes([0, major as u8, minor as u8, revision as u8]),
        ..FromZeros::new_zeroed()
    }
}

/// VRAM, the part of it that the CPU can map, which is all, and GTT.
fn heaps(file: &File) -> [drm_amdgpu_heap_info; 3] {
    let (memory, size) = (&file.gpu.memory, file.gpu.hardware.vram_size);
    let vram = (size, size - memory.free_vram());
    [vram, vram, memory.gtt_size_and_use()].map(|(size, used)| drm_amdgpu_heap_info {
        total_heap_size: size,
        usable_heap_size: size,
        heap_usage: used,
        max_allocation: size / 4 * 3,
    })
}

fn device(hardware: &Hardware) -> drm_amdgpu_info_device {
    let (chip, shape) = (hardware.chip, &hardware.shape);
    drm_amdgpu_info_device {
        device_id: chip.device_id.into(),
        // Together with the device ID, libdrm takes the product's name from this.
        pci_rev: hardware.function.device().revision_id().into(),
        family: AMDGPU_FAMILY_AI,
        num_shader_engines: shape.engines(),
        num_shader_arrays_per_engine: 1,
        num_cu_per_sh: shape.units_per_engine(),
        cu_active_number: shape.compute_units(),
        wave_front_size: chip::WAVE_SIZE,
        gpu_counter_freq: chip.counter_mhz * 1000,
        max_engine_clock: u64::from(chip.engine_clock_mhz) * 1000,
        max_memory_clock: u64::from(chip.memory_clock_mhz) * 1000,
        vram_type: AMDGPU_VRAM_TYPE_HBM,
        vram_bit_width: chip.memory_bus_bits,
        virtual_address_offset: va::USER_ADDRESSES.start,
        // Addresses above the lower half are not canonical.
        virtual_address_max: va::USER_ADDRESSES.end / 2,
        virtual_address_alignment: va::PAGE_SIZE as u32,
        gart_page_size: va::PAGE_SIZE as u32,
        pte_fragment_size: LARGE_PAGE_SIZE as u32,
        ..FromZeros::new_zeroed()
    }
}
