// SPDX-License-Identifier: GPL-2.0

//! `AMDGPU_INFO`: the three queries without which libdrm refuses a device.

use kernel::prelude::*;
use zerocopy::{FromZeros, IntoBytes};

use super::file::File;
use crate::{
    abi::*,
    hw::{chip, gfx},
    interface::ioctl::write_field,
    log::reject,
    logic::{pagetable::LARGE_PAGE_SIZE, va},
};

/// The dword index of `GB_ADDR_CONFIG`, the one register that may be asked for.
const GB_ADDR_CONFIG: u32 = 0x263e;

/// Together with the device ID, libdrm takes the product's name from this.
const PCI_REVISION: u32 = 2;

pub(super) fn query(file: &File, args: &mut drm_amdgpu_info) -> Result {
    file.gpu.memory.device.check_bound()?;
    if args.return_pointer == 0 || args.return_size == 0 {
        return Err(reject!(EINVAL, "return_pointer or return_size is zero"));
    }
    let answer = |bytes: &[u8]| {
        let bytes = &bytes[..bytes.len().min(args.return_size as usize)];
        write_field("return_pointer", args.return_pointer, bytes)
    };
    match (args.query, args.parameters) {
        (AMDGPU_INFO_ACCEL_WORKING, _) => answer(1u32.as_bytes()),
        (AMDGPU_INFO_DEV_INFO, _) => answer(device().as_bytes()),
        (AMDGPU_INFO_READ_MMR_REG, [GB_ADDR_CONFIG, 1, ..]) => {
            answer(gfx::ADDRESS_CONFIG.as_bytes())
        }
        (query, _) => Err(reject!(
            EINVAL,
            "AMDGPU_INFO query {query:#x} is not supported"
        )),
    }
}

fn device() -> drm_amdgpu_info_device {
    drm_amdgpu_info_device {
        device_id: chip::DEVICE_ID.into(),
        pci_rev: PCI_REVISION,
        family: AMDGPU_FAMILY_AI,
        num_shader_engines: 1,
        num_shader_arrays_per_engine: 1,
        num_cu_per_sh: chip::COMPUTE_UNITS,
        cu_active_number: chip::COMPUTE_UNITS,
        wave_front_size: chip::WAVE_SIZE,
        gpu_counter_freq: chip::COUNTER_KHZ,
        max_engine_clock: u64::from(chip::ENGINE_CLOCK_MHZ) * 1000,
        max_memory_clock: u64::from(chip::MEMORY_CLOCK_MHZ) * 1000,
        vram_type: AMDGPU_VRAM_TYPE_HBM,
        vram_bit_width: chip::MEMORY_BUS_BITS,
        virtual_address_offset: va::USER_ADDRESSES.start,
        // Addresses above the lower half are not canonical.
        virtual_address_max: va::USER_ADDRESSES.end / 2,
        virtual_address_alignment: va::PAGE_SIZE as u32,
        gart_page_size: va::PAGE_SIZE as u32,
        pte_fragment_size: LARGE_PAGE_SIZE as u32,
        ..FromZeros::new_zeroed()
    }
}
