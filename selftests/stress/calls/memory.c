// SPDX-License-Identifier: GPL-2.0
/* Actions on buffers and their GPU mappings. */
#include <sys/mman.h>

#include "calls.h"

static uintptr_t gpu_list(uint32_t *count)
{
	uint32_t *ids = scratch();

	ids[0] = any_gpu()->id;
	ids[1] = any_gpu()->id;
	*count = 1 + one_in(4);
	return (uintptr_t)ids;
}

static void map(void)
{
	struct kfd_ioctl_map_memory_to_gpu_args args = { .handle = any_slot()->handle };

	args.device_ids_array_ptr = gpu_list(&args.n_devices);
	call(kt_fd(), AMDKFD_IOC_MAP_MEMORY_TO_GPU, &args);
}

static void unmap(void)
{
	struct kfd_ioctl_unmap_memory_from_gpu_args args = { .handle = any_slot()->handle };

	args.device_ids_array_ptr = gpu_list(&args.n_devices);
	call(kt_fd(), AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, &args);
}

static void free_buffer(void)
{
	CALL(FREE_MEMORY_OF_GPU, free_memory_of_gpu, .handle = any_slot()->handle);
}

struct slot *vacate_slot(void)
{
	struct slot *slot = any_slot();
	struct kt_buffer buffer = { .handle = slot->handle };

	/* Unspoiled, or forgotten buffers would soon fill the addresses. */
	for (unsigned int i = 0, count = 2 * KT_MAX_GPUS; i < count; i++) {
		int result = kt_free(&buffer);

		counted(result);
		if (result != -EBUSY)
			break;
		counted(kt_unmap(&buffer, any_gpu()));
	}
	return slot;
}

static void allocate(void)
{
	struct slot *slot = vacate_slot();
	struct kt_gpu *gpu = any_gpu();
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = slot->address,
		.size = any_size(),
		.gpu_id = gpu->id,
		.flags = ANY_OF(uint32_t, KT_VRAM, KT_PUBLIC_VRAM, KT_GTT, KT_USERPTR),
	};

	if (args.flags == KT_USERPTR) {
		args.mmap_offset = slot->address;
		counted((long)mmap((void *)slot->address, args.size, PROT_READ | PROT_WRITE,
				   ANY_OF(int, MAP_PRIVATE, MAP_SHARED) | MAP_ANONYMOUS | MAP_FIXED,
				   -1, 0));
	} else if (one_in(16)) {
		args.flags = ANY_OF(uint32_t, KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL,
				    KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP) | KT_ACCESS;
		args.size = ANY_OF(size_t, KT_PAGE, 2 * KT_PAGE);
	} else if (args.flags == KT_VRAM && one_in(16)) {
		/* A few of these make others leave VRAM. */
		args.size = SLOT_SIZE - 2 * KT_MIB;
	}
	if (one_in(8))
		args.flags ^= ANY_OF(uint32_t, KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM,
				     KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE);
	if (call(kt_fd(), AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args))
		*slot = (struct slot){ slot->address, args.size, args.handle, args.mmap_offset, gpu };
}

static void available(void)
{
	CALL(AVAILABLE_MEMORY, get_available_memory, .gpu_id = any_gpu()->id);
}

const struct action memory_actions[] = {
	{ allocate, 10 },
	{ map, 25 },
	{ unmap, 15 },
	{ free_buffer, 5 },
	{ available, 5 },
	{}
};
