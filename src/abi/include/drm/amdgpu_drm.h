/* SPDX-License-Identifier: GPL-2.0 */
/* The same as ../linux/kfd_ioctl.h, for amdgpu's render node. */
#ifndef RKFD_ABI_AMDGPU_DRM_H
#define RKFD_ABI_AMDGPU_DRM_H

#include <drm/drm.h>

/* struct drm_version, with integers for its pointers. */
struct drm_version_args {
	__s32 version_major, version_minor, version_patchlevel, pad;
	__u64 name_len, name, date_len, date, desc_len, desc;
};

/* Where the kernel's header has a union of a request and a shorter answer, this has the request. */
#define AMDGPU_IOW(number, type) DRM_IOW(DRM_COMMAND_BASE + (number), type)
#define AMDGPU_IOWR(number, type) DRM_IOWR(DRM_COMMAND_BASE + (number), type)

#define DRM_IOCTL_AMDGPU_GEM_CREATE AMDGPU_IOWR(0x00, struct drm_amdgpu_gem_create_in)
#define DRM_IOCTL_AMDGPU_GEM_MMAP AMDGPU_IOWR(0x01, __u64)
#define DRM_IOCTL_AMDGPU_CTX AMDGPU_IOWR(0x02, struct drm_amdgpu_ctx_in)
#define DRM_IOCTL_AMDGPU_BO_LIST AMDGPU_IOWR(0x03, struct drm_amdgpu_bo_list_in)
#define DRM_IOCTL_AMDGPU_CS AMDGPU_IOWR(0x04, struct drm_amdgpu_cs_in)
#define DRM_IOCTL_AMDGPU_INFO AMDGPU_IOW(0x05, struct drm_amdgpu_info)
#define DRM_IOCTL_AMDGPU_GEM_METADATA AMDGPU_IOWR(0x06, struct drm_amdgpu_gem_metadata)
#define DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE AMDGPU_IOWR(0x07, struct drm_amdgpu_gem_wait_idle_in)
#define DRM_IOCTL_AMDGPU_GEM_VA AMDGPU_IOW(0x08, struct drm_amdgpu_gem_va)
#define DRM_IOCTL_AMDGPU_WAIT_CS AMDGPU_IOWR(0x09, struct drm_amdgpu_wait_cs_in)
#define DRM_IOCTL_AMDGPU_GEM_OP AMDGPU_IOWR(0x10, struct drm_amdgpu_gem_op)
#define DRM_IOCTL_AMDGPU_GEM_USERPTR AMDGPU_IOWR(0x11, struct drm_amdgpu_gem_userptr)
#define DRM_IOCTL_AMDGPU_WAIT_FENCES AMDGPU_IOWR(0x12, struct drm_amdgpu_wait_fences_in)
#define DRM_IOCTL_AMDGPU_FENCE_TO_HANDLE AMDGPU_IOWR(0x14, struct drm_amdgpu_fence_to_handle_in)
#define DRM_IOCTL_AMDGPU_GEM_LIST_HANDLES AMDGPU_IOWR(0x19, struct drm_amdgpu_gem_list_handles)

#define AMDGPU_GEM_DOMAIN_CPU 0x1
#define AMDGPU_GEM_DOMAIN_GTT 0x2
#define AMDGPU_GEM_DOMAIN_VRAM 0x4

#define AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED (1 << 0)
#define AMDGPU_GEM_CREATE_NO_CPU_ACCESS (1 << 1)
#define AMDGPU_GEM_CREATE_CPU_GTT_USWC (1 << 2)
#define AMDGPU_GEM_CREATE_VRAM_CLEARED (1 << 3)
#define AMDGPU_GEM_CREATE_VM_ALWAYS_VALID (1 << 6)
#define AMDGPU_GEM_CREATE_EXPLICIT_SYNC (1 << 7)
#define AMDGPU_GEM_CREATE_VRAM_WIPE_ON_RELEASE (1 << 9)
#define AMDGPU_GEM_CREATE_DISCARDABLE (1 << 12)
#define AMDGPU_GEM_CREATE_COHERENT (1 << 13)
#define AMDGPU_GEM_CREATE_UNCACHED (1 << 14)
#define AMDGPU_GEM_CREATE_EXT_COHERENT (1 << 15)

struct drm_amdgpu_gem_create_in {
	__u64 bo_size, alignment, domains, domain_flags;
};

#define AMDGPU_GEM_USERPTR_READONLY (1 << 0)
#define AMDGPU_GEM_USERPTR_ANONONLY (1 << 1)
#define AMDGPU_GEM_USERPTR_VALIDATE (1 << 2)
#define AMDGPU_GEM_USERPTR_REGISTER (1 << 3)

struct drm_amdgpu_gem_userptr {
	__u64 addr, size;
	__u32 flags, handle;
};

#define AMDGPU_GEM_OP_GET_GEM_CREATE_INFO 0
#define AMDGPU_GEM_OP_SET_PLACEMENT 1
#define AMDGPU_GEM_OP_GET_MAPPING_INFO 2

struct drm_amdgpu_gem_op {
	__u32 handle, op;
	__u64 value;
	__u32 num_entries, padding;
};

struct drm_amdgpu_gem_vm_entry {
	__u64 addr, size, offset, flags;
};

#define AMDGPU_GEM_LIST_HANDLES_FLAG_IS_IMPORT (1 << 0)

struct drm_amdgpu_gem_list_handles {
	__u64 entries;
	__u32 num_entries, padding;
};

struct drm_amdgpu_gem_list_handles_entry {
	__u32 gem_handle, flags;
	__u64 size, preferred_domains, alloc_flags, alignment;
};

struct drm_amdgpu_gem_wait_idle_in {
	__u32 handle, flags;
	__u64 timeout;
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

#define AMDGPU_VA_OP_MAP 1
#define AMDGPU_VA_OP_UNMAP 2
#define AMDGPU_VA_OP_CLEAR 3
#define AMDGPU_VA_OP_REPLACE 4

#define AMDGPU_VM_DELAY_UPDATE (1 << 0)

#define AMDGPU_VM_PAGE_READABLE (1 << 1)
#define AMDGPU_VM_PAGE_WRITEABLE (1 << 2)
#define AMDGPU_VM_PAGE_EXECUTABLE (1 << 3)

#define AMDGPU_VM_MTYPE_MASK (0xf << 5)
#define AMDGPU_VM_PAGE_NOALLOC (1 << 9)

struct drm_amdgpu_gem_va {
	__u32 handle, _pad, operation, flags;
	__u64 va_address, offset_in_bo, map_size, vm_timeline_point;
	__u32 vm_timeline_syncobj_out, num_syncobj_handles;
	__u64 input_fence_syncobj_handles;
};

#define AMDGPU_CTX_OP_ALLOC_CTX 1
#define AMDGPU_CTX_OP_FREE_CTX 2
#define AMDGPU_CTX_OP_QUERY_STATE 3
#define AMDGPU_CTX_OP_QUERY_STATE2 4
#define AMDGPU_CTX_OP_GET_STABLE_PSTATE 5
#define AMDGPU_CTX_OP_SET_STABLE_PSTATE 6

#define AMDGPU_CTX_NO_RESET 0
#define AMDGPU_CTX_GUILTY_RESET 1
#define AMDGPU_CTX_UNKNOWN_RESET 3

#define AMDGPU_CTX_QUERY2_FLAGS_RESET (1 << 0)
#define AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST (1 << 1)
#define AMDGPU_CTX_QUERY2_FLAGS_GUILTY (1 << 2)
#define AMDGPU_CTX_QUERY2_FLAGS_RESET_IN_PROGRESS (1 << 5)

#define AMDGPU_CTX_PRIORITY_VERY_LOW -1023
#define AMDGPU_CTX_PRIORITY_LOW -512
#define AMDGPU_CTX_PRIORITY_HIGH 512
#define AMDGPU_CTX_PRIORITY_VERY_HIGH 1023

struct drm_amdgpu_ctx_in {
	__u32 op, flags, ctx_id;
	__s32 priority;
};

struct drm_amdgpu_ctx_out_state {
	__u64 flags;
	__u32 hangs, reset_status;
};

#define AMDGPU_BO_LIST_OP_CREATE 0
#define AMDGPU_BO_LIST_OP_DESTROY 1
#define AMDGPU_BO_LIST_OP_UPDATE 2

struct drm_amdgpu_bo_list_in {
	__u32 operation, list_handle, bo_number, bo_info_size;
	__u64 bo_info_ptr;
};

struct drm_amdgpu_bo_list_entry {
	__u32 bo_handle, bo_priority;
};

#define AMDGPU_HW_IP_COMPUTE 1
#define AMDGPU_HW_IP_DMA 2
#define AMDGPU_HW_IP_NUM 10

#define AMDGPU_CHUNK_ID_IB 0x01
#define AMDGPU_CHUNK_ID_FENCE 0x02
#define AMDGPU_CHUNK_ID_DEPENDENCIES 0x03
#define AMDGPU_CHUNK_ID_SYNCOBJ_IN 0x04
#define AMDGPU_CHUNK_ID_SYNCOBJ_OUT 0x05
#define AMDGPU_CHUNK_ID_BO_HANDLES 0x06
#define AMDGPU_CHUNK_ID_SCHEDULED_DEPENDENCIES 0x07
#define AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_WAIT 0x08
#define AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL 0x09

struct drm_amdgpu_cs_in {
	__u32 ctx_id, bo_list_handle, num_chunks, flags;
	__u64 chunks;
};

struct drm_amdgpu_cs_chunk {
	__u32 chunk_id, length_dw;
	__u64 chunk_data;
};

#define AMDGPU_IB_FLAG_PREAMBLE (1 << 1)
#define AMDGPU_IB_FLAG_PREEMPT (1 << 2)
#define AMDGPU_IB_FLAG_TC_WB_NOT_INVALIDATE (1 << 3)
#define AMDGPU_IB_FLAG_EMIT_MEM_SYNC (1 << 6)

struct drm_amdgpu_cs_chunk_ib {
	__u32 _pad, flags;
	__u64 va_start;
	__u32 ib_bytes, ip_type, ip_instance, ring;
};

struct drm_amdgpu_cs_chunk_dep {
	__u32 ip_type, ip_instance, ring, ctx_id;
	__u64 handle;
};

struct drm_amdgpu_cs_chunk_fence {
	__u32 handle, offset;
};

struct drm_amdgpu_cs_chunk_syncobj {
	__u32 handle, flags;
	__u64 point;
};

struct drm_amdgpu_fence {
	__u32 ctx_id, ip_type, ip_instance, ring;
	__u64 seq_no;
};

struct drm_amdgpu_wait_cs_in {
	__u64 handle, timeout;
	__u32 ip_type, ip_instance, ring, ctx_id;
};

struct drm_amdgpu_wait_fences_in {
	__u64 fences;
	__u32 fence_count, wait_all;
	__u64 timeout_ns;
};

#define AMDGPU_FENCE_TO_HANDLE_GET_SYNCOBJ 0
#define AMDGPU_FENCE_TO_HANDLE_GET_SYNCOBJ_FD 1
#define AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD 2

struct drm_amdgpu_fence_to_handle_in {
	struct drm_amdgpu_fence fence;
	__u32 what, pad;
};

#define AMDGPU_INFO_ACCEL_WORKING 0x00
#define AMDGPU_INFO_HW_IP_INFO 0x02
#define AMDGPU_INFO_HW_IP_COUNT 0x03
#define AMDGPU_INFO_TIMESTAMP 0x05
#define AMDGPU_INFO_FW_VERSION 0x0e
#define AMDGPU_INFO_VRAM_USAGE 0x10
#define AMDGPU_INFO_GTT_USAGE 0x11
#define AMDGPU_INFO_VRAM_GTT 0x14
#define AMDGPU_INFO_READ_MMR_REG 0x15
#define AMDGPU_INFO_DEV_INFO 0x16
#define AMDGPU_INFO_VIS_VRAM_USAGE 0x17
#define AMDGPU_INFO_MEMORY 0x19
#define AMDGPU_INFO_VRAM_LOST_COUNTER 0x1f
#define AMDGPU_INFO_MAX_IBS 0x22

#define AMDGPU_INFO_FW_GFX_MEC 0x08
#define AMDGPU_INFO_FW_SDMA 0x0b

struct drm_amdgpu_info {
	__u64 return_pointer;
	__u32 return_size, query;
	/* A union, with a member for each kind of query. */
	__u32 parameters[4];
};

struct drm_amdgpu_heap_info {
	__u64 total_heap_size, usable_heap_size, heap_usage, max_allocation;
};

struct drm_amdgpu_info_hw_ip {
	__u32 hw_ip_version_major, hw_ip_version_minor;
	__u64 capabilities_flags;
	__u32 ib_start_alignment, ib_size_alignment, available_rings, ip_discovery_version;
	__u32 userq_num_slots;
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
