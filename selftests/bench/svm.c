// SPDX-License-Identifier: GPL-2.0
/* Shared virtual memory: faults, migration and invalidation. */
#include <string.h>
#include <sys/mman.h>

#include "bench.h"
#include "kt_svm.h"

#define GRANULE (2 * KT_MIB)
#define LARGE (256 * KT_MIB)

struct touch {
	struct kt_queue *queue;
	char *memory;
};

/* Each touch has an empty granule of its own, as when a kernel walks through a new array. */
static uint64_t touch_next(void *context)
{
	struct touch *bench = context;
	uint64_t time;

	kt_fill(bench->queue, (uintptr_t)bench->memory, 1, 4);
	time = BENCH_TIME(KT_MUST(kt_finish(bench->queue)));
	if (!kt_bytes_in_vram(bench->memory, GRANULE))
		kt_die("a fault has moved nothing");
	bench->memory += GRANULE;
	return time;
}

void bench_first_touch(void)
{
	struct kt_gpu *gpu = kt_xnack(true);
	struct touch bench = { kt_queue(gpu, KT_AQL), kt_managed(gpu, 1024 * GRANULE) };

	bench_repeat("A kernel's first touch of 2 MiB", touch_next, &bench);
}

struct move {
	char *memory;
	uint32_t from, to;
};

static uint64_t move(void *context)
{
	const struct move *bench = context;
	size_t in_vram;
	uint64_t time;

	kt_prefetch(bench->memory, LARGE, bench->from);
	time = BENCH_TIME(kt_prefetch(bench->memory, LARGE, bench->to));
	in_vram = kt_bytes_in_vram(bench->memory, LARGE);
	if (in_vram != (bench->to == KT_SYSTEM ? 0 : LARGE))
		kt_die("a prefetch to %u has left %zu bytes in VRAM", bench->to, in_vram);
	return time;
}

void bench_migration(void)
{
	struct kt_gpu *gpu = kt_xnack(true);
	char *memory = kt_managed(gpu, LARGE);

	KT_MUST(kt_finish(kt_queue(gpu, KT_AQL)));
	memset(memory, 1, LARGE);
	bench_repeat("Migrate 256 MiB to VRAM", move, &(struct move){ memory, KT_SYSTEM, gpu->id });
	bench_repeat("Migrate 256 MiB back", move, &(struct move){ memory, gpu->id, KT_SYSTEM });
}

static void map_in_place(char *page)
{
	*page = 1;
	KT_MUST(KT_SVM_SET(page, KT_PAGE, KT_ATTR(ACCESS_IN_PLACE, kt_gpu(0)->id),
			   KT_ATTR(PREFETCH_LOC, KT_SYSTEM)));
}

static void add_ranges(unsigned int more)
{
	char *memory = kt_anonymous(2 * more * KT_PAGE);

	while (more--)
		map_in_place(memory + 2 * more * KT_PAGE);
}

/* With XNACK off, the queue stops until the page is mapped again. */
static uint64_t invalidate(void *context)
{
	const struct touch *bench = context;

	kt_fill(bench->queue, (uintptr_t)bench->memory, 1, 4);
	return BENCH_TIME(KT_MUST(madvise(bench->memory, KT_PAGE, MADV_DONTNEED)),
			  KT_MUST(kt_finish(bench->queue)));
}

void bench_many_ranges(void)
{
	struct touch bench = { kt_queue(kt_xnack(false), KT_AQL), kt_anonymous(KT_PAGE) };

	map_in_place(bench.memory);
	bench_growth("An invalidation: beside 10,000 ranges over beside 1,000", invalidate, &bench,
		     add_ranges, 1000);
	bench_repeat("An invalidation beside 10,000 ranges, until the queue runs", invalidate,
		     &bench);
}
