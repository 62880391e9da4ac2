// SPDX-License-Identifier: GPL-2.0
/* Limits on memory, which only the offender meets, and what buffers cost the device. */
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_memory.h"

#define CGROUP "rkfd-limits"
#define CGROUP_LIMIT (32 * KT_MIB)

static int allocate_vram(void *size)
{
	struct kt_buffer buffer;

	return -kt_alloc(&buffer, kt_gpu(0), *(size_t *)size, KT_VRAM);
}

TEST(vram_cap)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer all, more;
	size_t cap, rest;
	int log = kt_log_open();

	ASSERT_TRUE(KT_EVENTUALLY(!kt_gauge("vram_bytes")));
	cap = kt_available_memory(gpu);
	rest = kt_vram_size(gpu) - cap;
	if (!rest)
		SKIP(return, "vram_limit_mb is not set");

	EXPECT_EQ(-ENOMEM, kt_alloc(&all, gpu, cap + KT_PAGE, KT_VRAM));
	ASSERT_EQ(0, kt_alloc(&all, gpu, cap, KT_VRAM));
	EXPECT_EQ(0, kt_available_memory(gpu));
	EXPECT_EQ(-ENOMEM, kt_alloc(&more, gpu, KT_PAGE, KT_VRAM));
	EXPECT_EQ(2, kt_lines_matching(kt_log_read(log), "pid %d .*size .* VRAM left", getpid()));
	EXPECT_EQ(0, kt_join(kt_spawn(allocate_vram, &rest)));
	ASSERT_EQ(0, kt_free(&all));
	EXPECT_EQ(0, kt_alloc(&more, gpu, KT_PAGE, KT_VRAM));
}

/* A buffer that only a CPU mapping keeps is no way round the limit. */
TEST(freed_but_mapped_vram_still_counts)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer buffer;
	uint64_t before;

	ASSERT_TRUE(KT_EVENTUALLY(!kt_gauge("vram_bytes")));
	before = kt_available_memory(gpu);
	ASSERT_EQ(0, kt_alloc(&buffer, gpu, 4 * KT_MIB, KT_PUBLIC_VRAM));
	ASSERT_EQ(0, kt_free(&buffer));
	EXPECT_EQ(before - buffer.size, kt_available_memory(gpu));
	munmap(buffer.cpu, buffer.size);
	EXPECT_EQ(before, kt_available_memory(gpu));
}

static int exceed_the_cgroup(void *unused)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer buffer;

	kt_enter_memory_cgroup(CGROUP, CGROUP_LIMIT);
	if (kt_alloc(&buffer, gpu, 2 * CGROUP_LIMIT, KT_GTT) != -ENOMEM)
		return 1;
	if (kt_alloc(&buffer, gpu, CGROUP_LIMIT / 2, KT_GTT))
		return 2;
	if (kt_memory_cgroup_usage(CGROUP) < CGROUP_LIMIT / 2)
		return 3;
	KT_MUST(kt_free(&buffer));
	munmap(buffer.cpu, buffer.size);
	return kt_memory_cgroup_usage(CGROUP) < CGROUP_LIMIT / 2 ? 0 : 4;
}

TEST(gtt_is_charged_to_the_cgroup)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);

	EXPECT_EQ(0, kt_join(kt_spawn(exceed_the_cgroup, NULL)));
	kt_remove_cgroup(CGROUP);
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

static int spread_thin(void *unused)
{
	/* Each page needs two tables of its own. VRAM itself is not the cgroup's. */
	const unsigned int count = 512;
	struct kt_gpu *gpu = kt_gpu(0);

	kt_enter_memory_cgroup(CGROUP, CGROUP_LIMIT);
	for (uint64_t i = 1; i <= count; i++) {
		struct kfd_ioctl_alloc_memory_of_gpu_args args = {
			.va_addr = i << 30, .size = KT_PAGE, .gpu_id = gpu->id, .flags = KT_VRAM,
		};

		KT_MUST(kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
		KT_MUST(kt_map(&(struct kt_buffer){ .handle = args.handle }, gpu));
	}
	return kt_memory_cgroup_usage(CGROUP) < 2 * count * KT_PAGE;
}

TEST(page_tables_are_charged_to_the_cgroup)
{
	EXPECT_EQ(0, kt_join(kt_spawn(spread_thin, NULL)));
	kt_remove_cgroup(CGROUP);
}

static int start_many_queues(void *unused)
{
	/* Each has a descriptor of two pages. Half allows for what the cgroup charges ahead. */
	static struct kt_queue queues[256];
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_AQL);

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		kt_queue_prepare_like(&queues[i], first);
	kt_enter_memory_cgroup(CGROUP, CGROUP_LIMIT);
	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		KT_MUST(kt_queue_start(&queues[i]));
	return kt_memory_cgroup_usage(CGROUP) < ARRAY_SIZE(queues) * KT_PAGE;
}

TEST(queues_are_charged_to_the_cgroup)
{
	EXPECT_EQ(0, kt_join(kt_spawn(start_many_queues, NULL)));
	kt_remove_cgroup(CGROUP);
}

/* The driver's own records are what meets the limit here: VRAM is not the cgroup's. */
static int fill_with_small_buffers(void *unused)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer spare = kt_buffer(gpu, KT_MIB, KT_VRAM), small = {};
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.size = KT_MIB, .gpu_id = gpu->id, .flags = KT_GTT,
	};
	int result = 0;

	/* A page fault of its own at the limit would kill it, so it rehearses what follows. */
	kt_buffer_destroy(&spare);
	kt_free(&spare);
	kt_enter_memory_cgroup(CGROUP, 4 * KT_MIB);
	KT_MUST(kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
	spare.handle = args.handle;

	args.size = KT_PAGE;
	args.flags = KT_VRAM;
	for (args.va_addr = 1ul << 32; !result; args.va_addr += KT_PAGE) {
		result = kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args);
		small.handle = args.handle;
		result = result ?: kt_map(&small, gpu);
	}
	KT_MUST(kt_free(&spare));
	return args.va_addr - (1ul << 32) < 32 * KT_MIB ? -result : 0;
}

TEST(records_meet_the_limit_without_a_kill)
{
	EXPECT_EQ(ENOMEM, kt_join(kt_spawn(fill_with_small_buffers, NULL)));
	kt_remove_cgroup(CGROUP);
}

TEST(absurd_sizes_are_refused_at_once)
{
	const uint32_t kinds[] = { KT_VRAM, KT_GTT, KT_USERPTR };
	struct kt_gpu *gpu = kt_gpu(0);
	char *baseline = kt_usage();

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		for (int shift = 40; shift < 64; shift += 23)
			EXPECT_EQ(-ENOMEM, KT_IOCTL(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu,
						    .size = 1ul << shift, .mmap_offset = 1ul << 32,
						    .gpu_id = gpu->id, .flags = kinds[i]));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(a_buffer_that_cannot_be_named_is_not_made)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args *args = kt_shared(KT_PAGE);
	char *baseline;

	*args = (typeof(*args)){ .size = KT_PAGE, .gpu_id = kt_gpu(0)->id, .flags = KT_GTT };
	baseline = kt_usage();
	ASSERT_EQ(0, mprotect(args, KT_PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, args));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(the_gpu_clears_large_gtt_buffers)
{
	struct kt_gpu *gpu = kt_gpu(0);

	/* Later turns get the pages that earlier ones filled. */
	for (int turn = 0; turn < 3; turn++) {
		uint64_t writes = kt_model_counter(0, "dma_writes");
		struct kt_buffer buffer = kt_buffer(gpu, 4 * KT_MIB + KT_PAGE, KT_GTT);

		EXPECT_LE(writes + buffer.size / KT_PAGE, kt_model_counter(0, "dma_writes"));
		EXPECT_EQ(0, kt_words_other_than(buffer.cpu, buffer.size, 0));
		memset(buffer.cpu, 0xff, buffer.size);
		kt_buffer_destroy(&buffer);
	}
}

TEST(large_vram_buffers_get_large_pages)
{
	struct kt_gpu *gpu = kt_gpu(0);
	uint64_t before;

	free(kt_usage());
	before = kt_gauge("page_tables");
	/* With small pages this would take 16 tables more. */
	kt_buffer(gpu, 32 * KT_MIB, KT_VRAM);
	EXPECT_GE(before + 4, kt_gauge("page_tables"));
}

TEST(buffer_cycle_leaves_the_device_alone)
{
	const uint32_t kinds[] = { KT_VRAM, KT_GTT, KT_USERPTR };
	const unsigned int rounds = 100;
	struct kt_gpu *gpu = kt_gpu(0);
	uint64_t flushes, accesses;

	free(kt_usage());
	flushes = kt_model_counter(0, "tlb_flushes");
	accesses = kt_model_counter(0, "register_reads") + kt_model_counter(0, "register_writes");
	for (unsigned int round = 0; round < rounds; round++) {
		struct kt_buffer buffer = kt_buffer(gpu, KT_PAGE, kinds[round % ARRAY_SIZE(kinds)]);

		kt_buffer_destroy(&buffer);
	}
	EXPECT_EQ(flushes, kt_model_counter(0, "tlb_flushes"));
	/* The watchdogs may look at the device meanwhile. */
	EXPECT_GT(accesses + rounds / 4,
		  kt_model_counter(0, "register_reads") + kt_model_counter(0, "register_writes"));
}

TEST_HARNESS_MAIN
