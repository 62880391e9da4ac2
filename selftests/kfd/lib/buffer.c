// SPDX-License-Identifier: GPL-2.0
/* GPU memory, set up in the order that ROCm uses. */
#include <sys/mman.h>

#include "kt.h"

#define HUGE_PAGE (2 * KT_MIB)

void *kt_reserve(size_t size)
{
	size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
	char *start = mmap(NULL, size + slack, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t head;

	if (start == MAP_FAILED)
		kt_die("cannot reserve %zu bytes of addresses: %m", size);
	if (!slack)
		return start;
	head = -(uintptr_t)start % HUGE_PAGE;
	if (head)
		munmap(start, head);
	munmap(start + head + size, slack - head);
	return start + head;
}

static void map_for_cpu(const struct kt_buffer *buffer, int flags, int fd, off_t offset)
{
	if (mmap(buffer->cpu, buffer->size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd,
		 offset) == MAP_FAILED || madvise(buffer->cpu, buffer->size, MADV_DONTFORK))
		kt_die("cannot map a buffer of %zu bytes for the CPU: %m", buffer->size);
}

int kt_alloc(struct kt_buffer *buffer, struct kt_gpu *gpu, size_t size, uint32_t flags)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.size = size,
		.gpu_id = gpu->id,
		.flags = flags,
	};
	int result;

	*buffer = (struct kt_buffer){ .gpu = gpu, .cpu = kt_reserve(size), .size = size };
	args.va_addr = buffer->address;
	if (flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) {
		map_for_cpu(buffer, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		args.mmap_offset = buffer->address;
	}
	result = kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args);
	if (result) {
		munmap(buffer->cpu, size);
		return result;
	}
	buffer->handle = args.handle;
	buffer->mmap_offset = args.mmap_offset;
	if (flags & (KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC))
		map_for_cpu(buffer, MAP_SHARED, gpu->render_fd, args.mmap_offset);
	return 0;
}

int kt_map(const struct kt_buffer *buffer, const struct kt_gpu *gpu)
{
	return KT_IOCTL(MAP_MEMORY_TO_GPU, map_memory_to_gpu, .handle = buffer->handle,
			.device_ids_array_ptr = (uintptr_t)&gpu->id, .n_devices = 1);
}

int kt_unmap(const struct kt_buffer *buffer, const struct kt_gpu *gpu)
{
	return KT_IOCTL(UNMAP_MEMORY_FROM_GPU, unmap_memory_from_gpu, .handle = buffer->handle,
			.device_ids_array_ptr = (uintptr_t)&gpu->id, .n_devices = 1);
}

int kt_free(const struct kt_buffer *buffer)
{
	return KT_IOCTL(FREE_MEMORY_OF_GPU, free_memory_of_gpu, .handle = buffer->handle);
}

struct kt_buffer kt_buffer(struct kt_gpu *gpu, size_t size, uint32_t flags)
{
	struct kt_buffer buffer;

	KT_MUST(kt_alloc(&buffer, gpu, size, flags));
	KT_MUST(kt_map(&buffer, gpu));
	return buffer;
}

struct kt_buffer kt_register(struct kt_gpu *gpu, void *memory, size_t size)
{
	struct kt_buffer buffer = { .gpu = gpu, .cpu = memory, .size = size };
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = buffer.address,
		.size = size,
		.mmap_offset = buffer.address,
		.gpu_id = gpu->id,
		.flags = KT_USERPTR,
	};

	KT_MUST(kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
	buffer.handle = args.handle;
	KT_MUST(kt_map(&buffer, gpu));
	return buffer;
}

void kt_buffer_destroy(struct kt_buffer *buffer)
{
	KT_MUST(kt_unmap(buffer, buffer->gpu));
	KT_MUST(kt_free(buffer));
	munmap(buffer->cpu, buffer->size);
	*buffer = (struct kt_buffer){};
}
