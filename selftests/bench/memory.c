// SPDX-License-Identifier: GPL-2.0
/* What a buffer's life costs. The CPU's mappings are left out: only ioctls are timed. */
#include <stdio.h>
#include <sys/mman.h>

#include "bench.h"

#define FEW_BUFFERS 10000
#define MANY_BUFFERS 100000

struct request {
	void *address;
	size_t size;
	uint32_t flags;
};

static struct kt_buffer allocate_and_map(const struct request *request)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = (uintptr_t)request->address,
		.size = request->size,
		.mmap_offset = request->flags == KT_USERPTR ? (uintptr_t)request->address : 0,
		.gpu_id = gpu->id,
		.flags = request->flags,
	};
	struct kt_buffer buffer = { .gpu = gpu };

	KT_MUST(kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
	buffer.handle = args.handle;
	KT_MUST(kt_map(&buffer, gpu));
	return buffer;
}

static uint64_t cycle(void *request)
{
	uint64_t start = kt_now_ns();
	struct kt_buffer buffer = allocate_and_map(request);

	KT_MUST(kt_unmap(&buffer, buffer.gpu));
	KT_MUST(kt_free(&buffer));
	return kt_now_ns() - start;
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
	  sizes[] = { { "4 KiB", KT_PAGE }, { "2 MiB", 2 * KT_MIB }, { "256 MiB", 256 * KT_MIB }, {} };
	char row[64];

	start_queue();
	for (typeof(*kinds) *kind = kinds; kind->name; kind++) {
		for (typeof(*sizes) *size = sizes; size->name; size++) {
			struct request request = { kt_reserve(size->value), size->value, kind->value };

			if (request.flags == KT_USERPTR &&
			    mmap(request.address, request.size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) == MAP_FAILED)
				kt_die("cannot map %zu bytes: %m", request.size);
			snprintf(row, sizeof(row), "Allocate, map, unmap, free: %s, %s", kind->name, size->name);
			bench_repeat(row, cycle, &request);
			munmap(request.address, request.size);
		}
	}
}

void bench_many_buffers(void)
{
	char *addresses = kt_reserve((MANY_BUFFERS + 1) * KT_PAGE);
	struct request probe = { addresses, KT_PAGE, KT_GTT };
	double few = 0, many;

	start_queue();
	for (unsigned int live = 1; live <= MANY_BUFFERS; live++) {
		allocate_and_map(&(struct request){ addresses + live * KT_PAGE, KT_PAGE, KT_GTT });
		if (live == FEW_BUFFERS)
			few = bench_repeat("4 KiB of GTT beside 10,000 buffers", cycle, &probe).median;
	}
	many = bench_repeat("4 KiB of GTT beside 100,000 buffers", cycle, &probe).median;
	bench_sample("Cost at 100,000 buffers over that at 10,000", "x", many / few);
}
