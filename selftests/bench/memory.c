// SPDX-License-Identifier: GPL-2.0
/* What a buffer's life costs. The CPU's mappings are left out: only ioctls are timed. */
#include <stdio.h>
#include <sys/mman.h>

#include "bench.h"

struct request {
	void *address;
	size_t size;
	uint32_t flags;
};

struct kt_buffer bench_allocate_and_map(void *address, size_t size, uint32_t flags)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = (uintptr_t)address,
		.size = size,
		.mmap_offset = flags == KT_USERPTR ? (uintptr_t)address : 0,
		.gpu_id = gpu->id,
		.flags = flags,
	};
	struct kt_buffer buffer = { .gpu = gpu };

	KT_MUST(kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
	buffer.handle = args.handle;
	KT_MUST(kt_map(&buffer, gpu));
	return buffer;
}

static uint64_t cycle(void *context)
{
	const struct request *request = context;
	uint64_t start = kt_now_ns();
	struct kt_buffer buffer = bench_allocate_and_map(request->address, request->size,
							 request->flags);

	KT_MUST(kt_unmap(&buffer, buffer.gpu));
	KT_MUST(kt_free(&buffer));
	return kt_now_ns() - start;
}

static uint64_t populate(void *context)
{
	const struct request *request = context;

	return BENCH_TIME(KT_MUST(madvise(request->address, request->size, MADV_POPULATE_WRITE)),
			  KT_MUST(madvise(request->address, request->size, MADV_DONTNEED)));
}

static void bench_zeroing(void)
{
	struct request request = { kt_reserve(256 * KT_MIB), 256 * KT_MIB };

	KT_MUST(mprotect(request.address, request.size, PROT_READ | PROT_WRITE));
	KT_MUST(madvise(request.address, request.size, MADV_HUGEPAGE));
	bench_repeat("For scale: fault in and free 256 MiB of huge pages", populate, &request);
}

/* A process without a queue has no translations to flush, which would flatter both drivers. */
static void start_queue(void)
{
	KT_MUST(kt_finish(kt_queue(kt_gpu(0), KT_AQL)));
}

void bench_buffer_cycle(void)
{
	static const struct {
		const char *name;
		size_t value;
	} kinds[] = { { "VRAM", KT_VRAM }, { "GTT", KT_GTT }, { "USERPTR", KT_USERPTR }, {} },
	  sizes[] = { { "4 KiB", KT_PAGE }, { "2 MiB", 2 * KT_MIB }, { "256 MiB", 256 * KT_MIB },
		      {} };
	char row[64];

	start_queue();
	for (typeof(*kinds) *kind = kinds; kind->name; kind++) {
		for (typeof(*sizes) *size = sizes; size->name; size++) {
			struct request request = { kt_reserve(size->value), size->value,
						   kind->value };

			if (request.flags == KT_USERPTR &&
			    mmap(request.address, request.size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1,
				 0) == MAP_FAILED)
				kt_die("cannot map %zu bytes: %m", request.size);
			snprintf(row, sizeof(row), "Allocate, map, unmap, free: %s, %s", kind->name,
				 size->name);
			bench_repeat(row, cycle, &request);
			munmap(request.address, request.size);
		}
	}
	bench_zeroing();
}

static void add_buffers(unsigned int more)
{
	char *addresses = kt_reserve(more * KT_PAGE);

	while (more--)
		bench_allocate_and_map(addresses + more * KT_PAGE, KT_PAGE, KT_GTT);
}

void bench_many_buffers(void)
{
	start_queue();
	bench_growth("A buffer's life: beside 100,000 over beside 10,000", cycle,
		     &(struct request){ kt_reserve(KT_PAGE), KT_PAGE, KT_GTT }, add_buffers, 10000);
}
