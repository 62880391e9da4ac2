// SPDX-License-Identifier: GPL-2.0
/* Each GPU has its own counters, and its own lock on them. */
#include "kt_harness.h"
#include "kt_perfmon.h"

static int profiles_the_second(void *argument)
{
	struct kt_gpu *gpu = kt_gpu(1);
	struct kt_queue *queue;

	KT_MUST(kt_profiler_lock(gpu, 1, 1));
	queue = kt_queue(gpu, KT_PM4);
	KT_COUNTERS_START(queue, KT_SQ_WAVES);
	kt_run_counted(queue, 30);
	return kt_counter(queue, 0);
}

TEST(a_profiler_sees_one_gpu)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue;

	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	EXPECT_RESULT("lock", 0, kt_profiler_lock(gpu, 1, 1));
	queue = kt_queue(gpu, KT_PM4);
	KT_COUNTERS_START(queue, KT_SQ_WAVES);
	kt_run_counted(queue, 2);
	EXPECT_VALUE("second", 30, kt_join(kt_spawn(profiles_the_second, NULL)));
	EXPECT_VALUE("first", 2, kt_counter(queue, 0));
}

TEST_HARNESS_MAIN
