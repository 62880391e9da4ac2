// SPDX-License-Identifier: GPL-2.0
/* A process's directory in /sys/class/kfd/kfd/proc. */
#include "kt_harness.h"

#define PROC "/sys/class/kfd/kfd/proc"

/* The text of one of the caller's files, or "" if there is none. */
#define FILE_TEXT(path, ...) ({								\
	static char text[64];								\
											\
	kt_read_file(text, sizeof(text), PROC "/%d/" path, getpid(), ##__VA_ARGS__) ? "" : text; \
})
#define NUMBER(...) strtoull(FILE_TEXT(__VA_ARGS__), NULL, 10)

static bool is_listed(pid_t pid)
{
	char text[16];

	return !kt_read_file(text, sizeof(text), PROC "/%d/pasid", pid);
}

TEST(proc_follows_the_process)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);

	EXPECT_VALUE("listed", true, KT_EVENTUALLY(is_listed(neighbour->pid)));
	EXPECT_VALUE("without_open", false, is_listed(getpid()));
	ASSERT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_VALUE("gone", true, KT_EVENTUALLY(!is_listed(neighbour->pid)));
}

TEST(proc_memory)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer vram;

	ASSERT_TRUE(KT_EVENTUALLY(*FILE_TEXT("stats_%u/evicted_ms", gpu->id)));
	EXPECT_VALUE("pasid", 0, strcmp("0\n", FILE_TEXT("pasid")));
	EXPECT_VALUE("sdma", 0, strcmp("0\n", FILE_TEXT("sdma_%u", gpu->id)));
	EXPECT_VALUE("evicted_ms", 0, strcmp("0\n", FILE_TEXT("stats_%u/evicted_ms", gpu->id)));
	OBSERVE("has_cu_occupancy", !!*FILE_TEXT("stats_%u/cu_occupancy", gpu->id));
	OBSERVE("has_counters", !!*FILE_TEXT("counters_%u/faults", gpu->id));

	kt_buffer(gpu, KT_MIB, KT_GTT);
	vram = kt_buffer(gpu, 3 * KT_MIB, KT_VRAM);
	EXPECT_VALUE("vram", 3 * KT_MIB, NUMBER("vram_%u", gpu->id));
	kt_buffer_destroy(&vram);
	EXPECT_VALUE("vram_freed", 0, strcmp("0\n", FILE_TEXT("vram_%u", gpu->id)));
}

static bool describes(const struct kt_queue *queue, unsigned int type)
{
	uint32_t id = queue->args.queue_id;
	char expected[16];

	snprintf(expected, sizeof(expected), "%u", type);
	return NUMBER("queues/%u/gpuid", id) == queue->gpu->id &&
	       NUMBER("queues/%u/size", id) == queue->args.ring_size &&
	       !strcmp(FILE_TEXT("queues/%u/type", id), expected);
}

TEST(proc_queues)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *aql = kt_queue(gpu, KT_AQL), *pm4 = kt_queue(gpu, KT_PM4);
	struct kt_queue *sdma = kt_queue(gpu, KT_SDMA), *successor;

	EXPECT_VALUE("aql", true, KT_EVENTUALLY(describes(aql, 0)));
	EXPECT_VALUE("pm4", true, KT_EVENTUALLY(describes(pm4, 0)));
	EXPECT_VALUE("sdma", true, KT_EVENTUALLY(describes(sdma, 1)));

	ASSERT_EQ(0, kt_queue_destroy(pm4));
	successor = kt_queue(gpu, KT_SDMA);
	ASSERT_EQ(pm4->args.queue_id, successor->args.queue_id);
	EXPECT_VALUE("same_id", true, KT_EVENTUALLY(describes(successor, 1)));
	ASSERT_EQ(0, kt_queue_destroy(sdma));
	EXPECT_VALUE("destroyed", true,
		     KT_EVENTUALLY(!*FILE_TEXT("queues/%u/type", sdma->args.queue_id)));
	EXPECT_TRUE(describes(aql, 0));
}

TEST_HARNESS_MAIN
