/* SPDX-License-Identifier: GPL-2.0 */
/* The same as ../linux/kfd_ioctl.h, for amdgpu's render node. */
#ifndef RKFD_ABI_AMDGPU_DRM_H
#define RKFD_ABI_AMDGPU_DRM_H

#include <drm/drm.h>

#define DRM_AMDGPU_GEM_CREATE 0x00
#define DRM_AMDGPU_GEM_MMAP 0x01
#define DRM_AMDGPU_INFO 0x05
#define DRM_AMDGPU_GEM_METADATA 0x06
#define DRM_AMDGPU_GEM_VA 0x08

#define DRM_IOCTL_AMDGPU_GEM_CREATE \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_CREATE, union drm_amdgpu_gem_create)
#define DRM_IOCTL_AMDGPU_GEM_MMAP \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_MMAP, union drm_amdgpu_gem_mmap)
#define DRM_IOCTL_AMDGPU_INFO \
	DRM_IOW(DRM_COMMAND_BASE + DRM_AMDGPU_INFO, struct drm_amdgpu_info)
#define DRM_IOCTL_AMDGPU_GEM_METADATA \
	DRM_IOWR(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_METADATA, struct drm_amdgpu_gem_metadata)
#define DRM_IOCTL_AMDGPU_GEM_VA \
	DRM_IOW(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_VA, struct drm_amdgpu_gem_va)

#define AMDGPU_GEM_DOMAIN_GTT 0x2
#define AMDGPU_GEM_DOMAIN_VRAM 0x4

#define AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED (1 << 0)
#define AMDGPU_GEM_CREATE_NO_CPU_ACCESS (1 << 1)
#define AMDGPU_GEM_CREATE_CPU_GTT_USWC (1 << 2)
#define AMDGPU_GEM_CREATE_VRAM_CLEARED (1 << 3)
#define AMDGPU_GEM_CREATE_EXPLICIT_SYNC (1 << 7)

struct drm_amdgpu_gem_create_in {
	__u64 bo_size, alignment, domains, domain_flags;
};

struct drm_amdgpu_gem_create_out {
	__u32 handle, _pad;
};

union drm_amdgpu_gem_create {
	struct drm_amdgpu_gem_create_in in;
	struct drm_amdgpu_gem_create_out out;
};

#define AMDGPU_GEM_METADATA_OP_SET_METADATA 1
#define AMDGPU_GEM_METADATA_OP_GET_METADATA 2

struct drm_amdgpu_gem_metadata {
	__u32 handle, op;
	struct {
		__u64 flags, tiling_info;
		__u32 data_size_bytes, data[64];
	} data;
};

struct drm_amdgpu_gem_mmap_in {
	__u32 handle, _pad;
};

struct drm_amdgpu_gem_mmap_out {
	__u64 addr_ptr;
};

union drm_amdgpu_gem_mmap {
	struct drm_amdgpu_gem_mmap_in in;
	struct drm_amdgpu_gem_mmap_out out;
};

#define AMDGPU_VA_OP_MAP 1
#define AMDGPU_VA_OP_UNMAP 2
#define AMDGPU_VA_OP_CLEAR 3
#define AMDGPU_VA_OP_REPLACE 4

#define AMDGPU_VM_DELAY_UPDATE (1 << 0)

#define AMDGPU_VM_PAGE_READABLE (1 << 1)
#define AMDGPU_VM_PAGE_WRITEABLE (1 << 2)
#define AMDGPU_VM_PAGE_EXECUTABLE (1 << 3)

#define AMDGPU_VM_MTYPE_MASK (0xf << 5)

struct drm_amdgpu_gem_va {
	__u32 handle, _pad, operation, flags;
	__u64 va_address, offset_in_bo, map_size, vm_timeline_point;
	__u32 vm_timeline_syncobj_out, num_syncobj_handles;
	__u64 input_fence_syncobj_handles;
};

#define AMDGPU_INFO_ACCEL_WORKING 0x00
#define AMDGPU_INFO_READ_MMR_REG 0x15
#define AMDGPU_INFO_DEV_INFO 0x16

struct drm_amdgpu_info {
	__u64 return_pointer;
	__u32 return_size, query;
	/* A union, with a member for each kind of query. */
	__u32 parameters[4];
};

#define AMDGPU_VRAM_TYPE_HBM 6

struct drm_amdgpu_info_device {
	__u32 device_id, chip_rev, external_rev, pci_rev, family, num_shader_engines;
	__u32 num_shader_arrays_per_engine, gpu_counter_freq;
	__u64 max_engine_clock, max_memory_clock;
	__u32 cu_active_number, cu_ao_mask, cu_bitmap[4][4], enabled_rb_pipes_mask;
	__u32 num_rb_pipes, num_hw_gfx_contexts, pcie_gen;
	__u64 ids_flags, virtual_address_offset, virtual_address_max;
	__u32 virtual_address_alignment, pte_fragment_size, gart_page_size, ce_ram_size;
	__u32 vram_type, vram_bit_width, vce_harvest_config, gc_double_offchip_lds_buf;
	__u64 prim_buf_gpu_addr, pos_buf_gpu_addr, cntl_sb_buf_gpu_addr, param_buf_gpu_addr;
	__u32 prim_buf_size, pos_buf_size, cntl_sb_buf_size, param_buf_size, wave_front_size;
	__u32 num_shader_visible_vgprs, num_cu_per_sh, num_tcc_blocks, gs_vgt_table_depth;
	__u32 gs_prim_buffer_depth, max_gs_waves_per_vgt, pcie_num_lanes, cu_ao_bitmap[4][4];
	__u64 high_va_offset, high_va_max;
	__u32 pa_sc_tile_steering_override, pad;
	__u64 tcc_disabled_mask, min_engine_clock, min_memory_clock;
	__u32 tcp_cache_size, num_sqc_per_wgp, sqc_data_cache_size, sqc_inst_cache_size;
	__u32 gl1c_cache_size, gl2c_cache_size;
	__u64 mall_size;
	__u32 enabled_rb_pipes_mask_hi, shadow_size, shadow_alignment, csa_size;
	__u32 csa_alignment, userq_ip_mask;
};

#define AMDGPU_FAMILY_AI 141

#endif
