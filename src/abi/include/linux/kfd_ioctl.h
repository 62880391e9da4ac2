/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The layouts and numbers of amdkfd's ABI that rkfd uses, as of Linux 7.3.
 *
 * This takes the place of the kernel's header, whose structures and range of ioctls differ from
 * release to release. The selftests use the kernel's, and so check this one.
 */
#ifndef RKFD_ABI_KFD_IOCTL_H
#define RKFD_ABI_KFD_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

struct kfd_ioctl_get_version_args {
	__u32 major_version, minor_version;
};

#define KFD_IOC_QUEUE_TYPE_COMPUTE 0x0
#define KFD_IOC_QUEUE_TYPE_SDMA 0x1
#define KFD_IOC_QUEUE_TYPE_COMPUTE_AQL 0x2
#define KFD_IOC_QUEUE_TYPE_SDMA_XGMI 0x3
#define KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID 0x4

#define KFD_MAX_QUEUE_PERCENTAGE 100
#define KFD_MAX_QUEUE_PRIORITY 15

#define KFD_MIN_QUEUE_RING_SIZE 1024

struct kfd_ioctl_create_queue_args {
	__u64 ring_base_address, write_pointer_address, read_pointer_address;
	__u64 doorbell_offset;
	__u32 ring_size, gpu_id, queue_type, queue_percentage, queue_priority, queue_id;
	__u64 eop_buffer_address, eop_buffer_size, ctx_save_restore_address;
	__u32 ctx_save_restore_size, ctl_stack_size, sdma_engine_id, metadata_ring_size;
};

struct kfd_ioctl_destroy_queue_args {
	__u32 queue_id, pad;
};

struct kfd_ioctl_update_queue_args {
	__u64 ring_base_address;
	__u32 queue_id, ring_size, queue_percentage, queue_priority;
};

struct kfd_ioctl_set_cu_mask_args {
	__u32 queue_id, num_cu_mask;
	__u64 cu_mask_ptr;
};

struct kfd_ioctl_get_queue_wave_state_args {
	__u64 ctl_stack_address;
	__u32 ctl_stack_used_size, save_area_used_size, queue_id, pad;
};

struct kfd_ioctl_get_available_memory_args {
	__u64 available;
	__u32 gpu_id, pad;
};

#define KFD_IOC_CACHE_POLICY_COHERENT 0
#define KFD_IOC_CACHE_POLICY_NONCOHERENT 1

struct kfd_ioctl_set_memory_policy_args {
	__u64 alternate_aperture_base, alternate_aperture_size;
	__u32 gpu_id, default_policy, alternate_policy, misc_process_flag;
};

struct kfd_ioctl_get_clock_counters_args {
	__u64 gpu_clock_counter, cpu_clock_counter, system_clock_counter, system_clock_freq;
	__u32 gpu_id, pad;
};

struct kfd_process_device_apertures {
	__u64 lds_base, lds_limit, scratch_base, scratch_limit, gpuvm_base, gpuvm_limit;
	__u32 gpu_id, pad;
};

#define NUM_OF_SUPPORTED_GPUS 7

struct kfd_ioctl_get_process_apertures_args {
	struct kfd_process_device_apertures process_apertures[NUM_OF_SUPPORTED_GPUS];
	__u32 num_of_nodes, pad;
};

struct kfd_ioctl_get_process_apertures_new_args {
	__u64 kfd_process_device_apertures_ptr;
	__u32 num_of_nodes, pad;
};

#define KFD_IOC_EVENT_SIGNAL 0
#define KFD_IOC_EVENT_NODECHANGE 1
#define KFD_IOC_EVENT_HW_EXCEPTION 3
#define KFD_IOC_EVENT_DEBUG_EVENT 5
#define KFD_IOC_EVENT_MEMORY 8

#define KFD_IOC_WAIT_RESULT_COMPLETE 0
#define KFD_IOC_WAIT_RESULT_TIMEOUT 1
#define KFD_IOC_WAIT_RESULT_FAIL 2

#define KFD_SIGNAL_EVENT_LIMIT 4096

#define KFD_HW_EXCEPTION_WHOLE_GPU_RESET 0
#define KFD_HW_EXCEPTION_GPU_HANG 0

#define KFD_MEM_ERR_NO_RAS 0

struct kfd_ioctl_create_event_args {
	__u64 event_page_offset;
	__u32 event_trigger_data, event_type, auto_reset, node_id, event_id;
	__u32 event_slot_index;
};

struct kfd_ioctl_destroy_event_args {
	__u32 event_id, pad;
};

struct kfd_ioctl_set_event_args {
	__u32 event_id, pad;
};

struct kfd_ioctl_reset_event_args {
	__u32 event_id, pad;
};

struct kfd_memory_exception_failure {
	__u32 NotPresent, ReadOnly, NoExecute, imprecise;
};

struct kfd_hsa_memory_exception_data {
	struct kfd_memory_exception_failure failure;
	__u64 va;
	__u32 gpu_id, ErrorType;
};

struct kfd_hsa_hw_exception_data {
	__u32 reset_type, reset_cause, memory_lost, gpu_id;
};

struct kfd_hsa_signal_event_data {
	__u64 last_event_age;
};

struct kfd_event_data {
	union {
		struct kfd_hsa_memory_exception_data memory_exception_data;
		struct kfd_hsa_hw_exception_data hw_exception_data;
		struct kfd_hsa_signal_event_data signal_event_data;
	};
	__u64 kfd_event_data_ext;
	__u32 event_id, pad;
};

struct kfd_ioctl_wait_events_args {
	__u64 events_ptr;
	__u32 num_events, wait_for_all, timeout, wait_result;
};

struct kfd_ioctl_set_scratch_backing_va_args {
	__u64 va_addr;
	__u32 gpu_id, pad;
};

struct kfd_ioctl_get_tile_config_args {
	__u64 tile_config_ptr, macro_tile_config_ptr;
	__u32 num_tile_configs, num_macro_tile_configs, gpu_id, gb_addr_config, num_banks;
	__u32 num_ranks;
};

struct kfd_ioctl_set_trap_handler_args {
	__u64 tba_addr, tma_addr;
	__u32 gpu_id, pad;
};

struct kfd_ioctl_acquire_vm_args {
	__u32 drm_fd, gpu_id;
};

#define KFD_IOC_ALLOC_MEM_FLAGS_VRAM (1 << 0)
#define KFD_IOC_ALLOC_MEM_FLAGS_GTT (1 << 1)
#define KFD_IOC_ALLOC_MEM_FLAGS_USERPTR (1 << 2)
#define KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL (1 << 3)
#define KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP (1 << 4)
#define KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE (1 << 31)
#define KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE (1 << 30)
#define KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC (1 << 29)
#define KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM (1 << 27)
#define KFD_IOC_ALLOC_MEM_FLAGS_COHERENT (1 << 26)
#define KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED (1 << 25)
#define KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS (1 << 23)
#define KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT (1 << 24)

struct kfd_ioctl_alloc_memory_of_gpu_args {
	__u64 va_addr, size, handle, mmap_offset;
	__u32 gpu_id, flags;
};

struct kfd_ioctl_free_memory_of_gpu_args {
	__u64 handle;
};

struct kfd_ioctl_map_memory_to_gpu_args {
	__u64 handle, device_ids_array_ptr;
	__u32 n_devices, n_success;
};

struct kfd_ioctl_unmap_memory_from_gpu_args {
	__u64 handle, device_ids_array_ptr;
	__u32 n_devices, n_success;
};

struct kfd_ioctl_alloc_queue_gws_args {
	__u32 queue_id, num_gws, first_gws, pad;
};

struct kfd_ioctl_get_dmabuf_info_args {
	__u64 size, metadata_ptr;
	__u32 metadata_size, gpu_id, flags, dmabuf_fd;
};

struct kfd_ioctl_import_dmabuf_args {
	__u64 va_addr, handle;
	__u32 gpu_id, dmabuf_fd;
};

struct kfd_ioctl_export_dmabuf_args {
	__u64 handle;
	__u32 flags, dmabuf_fd;
};

#define KFD_SMI_EVENT_VMFAULT 1
#define KFD_SMI_EVENT_GPU_PRE_RESET 3
#define KFD_SMI_EVENT_GPU_POST_RESET 4
#define KFD_SMI_EVENT_MIGRATE_START 5
#define KFD_SMI_EVENT_MIGRATE_END 6
#define KFD_SMI_EVENT_PAGE_FAULT_START 7
#define KFD_SMI_EVENT_PAGE_FAULT_END 8
#define KFD_SMI_EVENT_QUEUE_EVICTION 9
#define KFD_SMI_EVENT_QUEUE_RESTORE 10
#define KFD_SMI_EVENT_UNMAP_FROM_GPU 11
#define KFD_SMI_EVENT_PROCESS_START 12
#define KFD_SMI_EVENT_PROCESS_END 13

#define KFD_MIGRATE_TRIGGER_PREFETCH 0
#define KFD_MIGRATE_TRIGGER_PAGEFAULT_GPU 1
#define KFD_MIGRATE_TRIGGER_PAGEFAULT_CPU 2
#define KFD_MIGRATE_TRIGGER_TTM_EVICTION 3

#define KFD_SVM_UNMAP_TRIGGER_MMU_NOTIFY 0
#define KFD_SVM_UNMAP_TRIGGER_MMU_NOTIFY_MIGRATE 1
#define KFD_SVM_UNMAP_TRIGGER_UNMAP_FROM_CPU 2

#define KFD_QUEUE_EVICTION_TRIGGER_SVM 0
#define KFD_QUEUE_EVICTION_TRIGGER_USERPTR 1
#define KFD_QUEUE_EVICTION_TRIGGER_TTM 2
#define KFD_QUEUE_EVICTION_TRIGGER_SUSPEND 3

#define KFD_SMI_EVENT_MSG_SIZE 96

struct kfd_ioctl_smi_events_args {
	__u32 gpuid, anon_fd;
};

#define KFD_IOCTL_SVM_OP_SET_ATTR 0
#define KFD_IOCTL_SVM_OP_GET_ATTR 1

#define KFD_IOCTL_SVM_ATTR_PREFERRED_LOC 0
#define KFD_IOCTL_SVM_ATTR_PREFETCH_LOC 1
#define KFD_IOCTL_SVM_ATTR_ACCESS 2
#define KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE 3
#define KFD_IOCTL_SVM_ATTR_NO_ACCESS 4
#define KFD_IOCTL_SVM_ATTR_SET_FLAGS 5
#define KFD_IOCTL_SVM_ATTR_CLR_FLAGS 6
#define KFD_IOCTL_SVM_ATTR_GRANULARITY 7

struct kfd_ioctl_svm_attribute {
	__u32 type, value;
};

/* nattr attributes follow, within the size that the ioctl's number gives. */
struct kfd_ioctl_svm_args {
	__u64 start_addr, size;
	__u32 op, nattr;
};

struct kfd_ioctl_set_xnack_mode_args {
	__s32 xnack_enabled;
};

#define KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK 1
#define KFD_RUNTIME_ENABLE_MODE_TTMP_SAVE_MASK 2

struct kfd_ioctl_runtime_enable_args {
	__u64 r_debug;
	__u32 mode_mask, capabilities_mask;
};

struct kfd_context_save_area_header {
	struct {
		__u32 control_stack_offset, control_stack_size, wave_state_offset;
		__u32 wave_state_size;
	} wave_state;
	__u32 debug_offset, debug_size;
	__u64 err_payload_addr;
	__u32 err_event_id, reserved1;
};

#define DEBUG_RUNTIME_STATE_ENABLED 1

struct kfd_runtime_info {
	__u64 r_debug;
	__u32 runtime_state, ttmp_setup;
};

#define EC_QUEUE_WAVE_ABORT 1
#define EC_QUEUE_WAVE_TRAP 2
#define EC_QUEUE_WAVE_APERTURE_VIOLATION 6
#define EC_QUEUE_PACKET_DISPATCH_DIM_INVALID 16
#define EC_QUEUE_PACKET_VENDOR_UNSUPPORTED 23
#define EC_QUEUE_PREEMPTION_ERROR 30
#define EC_QUEUE_NEW 31
#define EC_DEVICE_QUEUE_DELETE 32
#define EC_DEVICE_MEMORY_VIOLATION 33
#define EC_DEVICE_NEW 36
#define EC_PROCESS_RUNTIME 48
#define EC_PROCESS_DEVICE_REMOVE 49

#define KFD_IOC_DBG_TRAP_ENABLE 0
#define KFD_IOC_DBG_TRAP_DISABLE 1
#define KFD_IOC_DBG_TRAP_SEND_RUNTIME_EVENT 2
#define KFD_IOC_DBG_TRAP_SET_EXCEPTIONS_ENABLED 3
#define KFD_IOC_DBG_TRAP_SET_WAVE_LAUNCH_OVERRIDE 4
#define KFD_IOC_DBG_TRAP_SET_WAVE_LAUNCH_MODE 5
#define KFD_IOC_DBG_TRAP_SUSPEND_QUEUES 6
#define KFD_IOC_DBG_TRAP_RESUME_QUEUES 7
#define KFD_IOC_DBG_TRAP_SET_NODE_ADDRESS_WATCH 8
#define KFD_IOC_DBG_TRAP_CLEAR_NODE_ADDRESS_WATCH 9
#define KFD_IOC_DBG_TRAP_SET_FLAGS 10
#define KFD_IOC_DBG_TRAP_QUERY_DEBUG_EVENT 11
#define KFD_IOC_DBG_TRAP_QUERY_EXCEPTION_INFO 12
#define KFD_IOC_DBG_TRAP_GET_QUEUE_SNAPSHOT 13
#define KFD_IOC_DBG_TRAP_GET_DEVICE_SNAPSHOT 14

#define KFD_DBG_TRAP_OVERRIDE_OR 0
#define KFD_DBG_TRAP_OVERRIDE_REPLACE 1
#define KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP 1
#define KFD_DBG_TRAP_FLAG_SINGLE_ALU_OP 2
#define KFD_DBG_TRAP_FLAG_LDS_OUT_OF_ADDR_RANGE 4
#define KFD_DBG_QUEUE_ERROR_MASK (1 << 30)
#define KFD_DBG_QUEUE_INVALID_MASK (1 << 31)

/* The operands are a union of the structures below, and of those that have one member. */
struct kfd_ioctl_dbg_trap_args {
	__u32 pid, op;
	__u64 operands[3];
};

struct kfd_ioctl_dbg_trap_enable_args {
	__u64 exception_mask, rinfo_ptr;
	__u32 rinfo_size, dbg_fd;
};

struct kfd_ioctl_dbg_trap_send_runtime_event_args {
	__u64 exception_mask;
	__u32 gpu_id, queue_id;
};

struct kfd_ioctl_dbg_trap_set_wave_launch_override_args {
	__u32 override_mode, enable_mask, support_request_mask, pad;
};

struct kfd_ioctl_dbg_trap_suspend_queues_args {
	__u64 exception_mask, queue_array_ptr;
	__u32 num_queues, grace_period;
};

struct kfd_ioctl_dbg_trap_resume_queues_args {
	__u64 queue_array_ptr;
	__u32 num_queues, pad;
};

struct kfd_ioctl_dbg_trap_set_node_address_watch_args {
	__u64 address;
	__u32 mode, mask, gpu_id, id;
};

struct kfd_ioctl_dbg_trap_clear_node_address_watch_args {
	__u32 gpu_id, id;
};

struct kfd_ioctl_dbg_trap_query_debug_event_args {
	__u64 exception_mask;
	__u32 gpu_id, queue_id;
};

struct kfd_ioctl_dbg_trap_query_exception_info_args {
	__u64 info_ptr;
	__u32 info_size, source_id, exception_code, clear_exception;
};

/* For queues and for devices, which differ only in what they call the count. */
struct kfd_ioctl_dbg_trap_snapshot_args {
	__u64 exception_mask, snapshot_buf_ptr;
	__u32 num_entries, entry_size;
};

struct kfd_queue_snapshot_entry {
	__u64 exception_status, ring_base_address, write_pointer_address, read_pointer_address;
	__u64 ctx_save_restore_address;
	__u32 queue_id, gpu_id, ring_size, queue_type, ctx_save_restore_area_size, reserved;
};

struct kfd_dbg_device_info_entry {
	__u64 exception_status;
	__u64 lds_base, lds_limit, scratch_base, scratch_limit, gpuvm_base, gpuvm_limit;
	__u32 gpu_id, location_id, vendor_id, device_id, revision_id;
	__u32 subsystem_vendor_id, subsystem_device_id, fw_version, gfx_target_version;
	__u32 simd_count, max_waves_per_simd, array_count, simd_arrays_per_engine, num_xcc;
	__u32 capability, debug_prop, capability2, pad;
};

#define KFD_IOC_PROFILER_VERSION_NUM 1
#define KFD_IOC_PROFILER_PMC 0
#define KFD_IOC_PROFILER_VERSION 2
#define KFD_IOC_PROFILER_PTL_CONTROL 3

/* The parameters are gpu_id, lock and perfcount_enable; gpu_id and enable; or the version. */
struct kfd_ioctl_profiler_args {
	__u32 op, parameters[3];
};

#define KFD_CRIU_OP_PROCESS_INFO 0
#define KFD_CRIU_OP_CHECKPOINT 1
#define KFD_CRIU_OP_UNPAUSE 2
#define KFD_CRIU_OP_RESTORE 3
#define KFD_CRIU_OP_RESUME 4

#define KFD_INVALID_FD 0xffffffff

struct kfd_ioctl_criu_args {
	__u64 devices, bos, priv_data, priv_data_size;
	__u32 num_devices, num_bos, num_objects, pid, op;
};

struct kfd_criu_device_bucket {
	__u32 user_gpu_id, actual_gpu_id, drm_fd, pad;
};

struct kfd_criu_bo_bucket {
	__u64 addr, size, offset, restored_offset;
	__u32 gpu_id, alloc_flags, dmabuf_fd, pad;
};

#define AMDKFD_IOCTL_BASE 'K'
#define AMDKFD_IO(nr) _IO(AMDKFD_IOCTL_BASE, nr)
#define AMDKFD_IOR(nr, type) _IOR(AMDKFD_IOCTL_BASE, nr, type)
#define AMDKFD_IOW(nr, type) _IOW(AMDKFD_IOCTL_BASE, nr, type)
#define AMDKFD_IOWR(nr, type) _IOWR(AMDKFD_IOCTL_BASE, nr, type)

#define AMDKFD_IOC_GET_VERSION AMDKFD_IOR(0x01, struct kfd_ioctl_get_version_args)
#define AMDKFD_IOC_CREATE_QUEUE AMDKFD_IOWR(0x02, struct kfd_ioctl_create_queue_args)
#define AMDKFD_IOC_DESTROY_QUEUE AMDKFD_IOWR(0x03, struct kfd_ioctl_destroy_queue_args)
#define AMDKFD_IOC_SET_MEMORY_POLICY AMDKFD_IOW(0x04, struct kfd_ioctl_set_memory_policy_args)
#define AMDKFD_IOC_GET_CLOCK_COUNTERS AMDKFD_IOWR(0x05, struct kfd_ioctl_get_clock_counters_args)
#define AMDKFD_IOC_GET_PROCESS_APERTURES \
	AMDKFD_IOR(0x06, struct kfd_ioctl_get_process_apertures_args)
#define AMDKFD_IOC_UPDATE_QUEUE AMDKFD_IOW(0x07, struct kfd_ioctl_update_queue_args)
#define AMDKFD_IOC_CREATE_EVENT AMDKFD_IOWR(0x08, struct kfd_ioctl_create_event_args)
#define AMDKFD_IOC_DESTROY_EVENT AMDKFD_IOW(0x09, struct kfd_ioctl_destroy_event_args)
#define AMDKFD_IOC_SET_EVENT AMDKFD_IOW(0x0A, struct kfd_ioctl_set_event_args)
#define AMDKFD_IOC_RESET_EVENT AMDKFD_IOW(0x0B, struct kfd_ioctl_reset_event_args)
#define AMDKFD_IOC_WAIT_EVENTS AMDKFD_IOWR(0x0C, struct kfd_ioctl_wait_events_args)
#define AMDKFD_IOC_SET_SCRATCH_BACKING_VA \
	AMDKFD_IOWR(0x11, struct kfd_ioctl_set_scratch_backing_va_args)
#define AMDKFD_IOC_GET_TILE_CONFIG AMDKFD_IOWR(0x12, struct kfd_ioctl_get_tile_config_args)
#define AMDKFD_IOC_SET_TRAP_HANDLER AMDKFD_IOW(0x13, struct kfd_ioctl_set_trap_handler_args)
#define AMDKFD_IOC_GET_PROCESS_APERTURES_NEW \
	AMDKFD_IOWR(0x14, struct kfd_ioctl_get_process_apertures_new_args)
#define AMDKFD_IOC_ACQUIRE_VM AMDKFD_IOW(0x15, struct kfd_ioctl_acquire_vm_args)
#define AMDKFD_IOC_ALLOC_MEMORY_OF_GPU AMDKFD_IOWR(0x16, struct kfd_ioctl_alloc_memory_of_gpu_args)
#define AMDKFD_IOC_FREE_MEMORY_OF_GPU AMDKFD_IOW(0x17, struct kfd_ioctl_free_memory_of_gpu_args)
#define AMDKFD_IOC_MAP_MEMORY_TO_GPU AMDKFD_IOWR(0x18, struct kfd_ioctl_map_memory_to_gpu_args)
#define AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU \
	AMDKFD_IOWR(0x19, struct kfd_ioctl_unmap_memory_from_gpu_args)
#define AMDKFD_IOC_SET_CU_MASK AMDKFD_IOW(0x1A, struct kfd_ioctl_set_cu_mask_args)
#define AMDKFD_IOC_GET_QUEUE_WAVE_STATE \
	AMDKFD_IOWR(0x1B, struct kfd_ioctl_get_queue_wave_state_args)
#define AMDKFD_IOC_GET_DMABUF_INFO AMDKFD_IOWR(0x1C, struct kfd_ioctl_get_dmabuf_info_args)
#define AMDKFD_IOC_IMPORT_DMABUF AMDKFD_IOWR(0x1D, struct kfd_ioctl_import_dmabuf_args)
#define AMDKFD_IOC_ALLOC_QUEUE_GWS AMDKFD_IOWR(0x1E, struct kfd_ioctl_alloc_queue_gws_args)
#define AMDKFD_IOC_SMI_EVENTS AMDKFD_IOWR(0x1F, struct kfd_ioctl_smi_events_args)
#define AMDKFD_IOC_SVM AMDKFD_IOWR(0x20, struct kfd_ioctl_svm_args)
#define AMDKFD_IOC_SET_XNACK_MODE AMDKFD_IOWR(0x21, struct kfd_ioctl_set_xnack_mode_args)
#define AMDKFD_IOC_CRIU_OP AMDKFD_IOWR(0x22, struct kfd_ioctl_criu_args)
#define AMDKFD_IOC_AVAILABLE_MEMORY AMDKFD_IOWR(0x23, struct kfd_ioctl_get_available_memory_args)
#define AMDKFD_IOC_EXPORT_DMABUF AMDKFD_IOWR(0x24, struct kfd_ioctl_export_dmabuf_args)
#define AMDKFD_IOC_RUNTIME_ENABLE AMDKFD_IOWR(0x25, struct kfd_ioctl_runtime_enable_args)
#define AMDKFD_IOC_DBG_TRAP AMDKFD_IOWR(0x26, struct kfd_ioctl_dbg_trap_args)
#define AMDKFD_IOC_CREATE_PROCESS AMDKFD_IO(0x27)
#define AMDKFD_IOC_PROFILER AMDKFD_IOWR(0x28, struct kfd_ioctl_profiler_args)

#define AMDKFD_COMMAND_END 0x29

/* These fail whatever their arguments, so only their numbers are given. */
#define AMDKFD_IOC_DBG_REGISTER_DEPRECATED AMDKFD_IO(0x0D)
#define AMDKFD_IOC_DBG_UNREGISTER_DEPRECATED AMDKFD_IO(0x0E)
#define AMDKFD_IOC_DBG_ADDRESS_WATCH_DEPRECATED AMDKFD_IO(0x0F)
#define AMDKFD_IOC_DBG_WAVE_CONTROL_DEPRECATED AMDKFD_IO(0x10)

#endif
