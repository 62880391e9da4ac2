// SPDX-License-Identifier: GPL-2.0
/* A profiler's timestamps, against the clocks that GET_CLOCK_COUNTERS reads. */
#include <hsa/amd_hsa_signal.h>

#include "kt_harness.h"
#include "rt.h"

/* ROCr converts by its own samples of both clocks, and a busy host can come between the two. */
#define MARGIN_MS 250

typedef struct kfd_ioctl_get_clock_counters_args clocks_t;

static clocks_t read_clocks(void)
{
	clocks_t clocks = { .gpu_id = kt_node_gpu_id(kt_gpu_node(0)) };

	KT_MUST(kt_ioctl(AMDKFD_IOC_GET_CLOCK_COUNTERS, &clocks));
	return clocks;
}

static clocks_t read_clocks_with_margins(void)
{
	clocks_t clocks;

	kt_sleep_ms(MARGIN_MS);
	clocks = read_clocks();
	kt_sleep_ms(MARGIN_MS);
	return clocks;
}

#define EXPECT_BETWEEN(low, value, high) do {	\
	EXPECT_LE(low, value);			\
	EXPECT_LE(value, high);			\
} while (0)

struct run {
	clocks_t before, during, after;
	hsa_signal_t done;
};

/* Reads the clocks around a dispatch, and while it is held open and preempted. */
static struct run run_a_kernel(struct rt_gpu *gpu, clocks_t (*read)(void))
{
	struct kt_control *control = rt_host_memory(sizeof(*control));
	struct rt_queue *queue = rt_queue(gpu);
	hsa_kernel_dispatch_packet_t packet = RT_PACKET(queue, "spin", 1, RT_ARG(control));
	struct run run;

	RT_MUST(hsa_amd_profiling_set_profiler_enabled(queue->hsa, 1));
	run.before = read();
	run.done = rt_submit(queue, packet);
	if (!kt_beating(control))
		kt_die("the kernel does not start");
	run.during = read();
	RT_MUST(hsa_amd_queue_set_priority(queue->hsa, HSA_AMD_QUEUE_PRIORITY_HIGH));
	KT_STORE(control->release, 1);
	if (!rt_wait(run.done))
		kt_die("the kernel does not end");
	run.after = read();
	return run;
}

TEST(dispatch_in_gpu_ticks)
{
	struct run run = run_a_kernel(rt_start(), read_clocks);
	const amd_signal_t *raw = (void *)run.done.handle;

	EXPECT_BETWEEN(run.before.gpu_clock_counter, raw->start_ts, run.during.gpu_clock_counter);
	EXPECT_BETWEEN(run.during.gpu_clock_counter, raw->end_ts, run.after.gpu_clock_counter);
}

TEST(dispatch_in_system_time)
{
	struct rt_gpu *gpu = rt_start();
	struct run run = run_a_kernel(gpu, read_clocks_with_margins);
	hsa_amd_profiling_dispatch_time_t time;

	RT_MUST(hsa_amd_profiling_get_dispatch_time(gpu->agent, run.done, &time));
	EXPECT_BETWEEN(run.before.system_clock_counter, time.start,
		       run.during.system_clock_counter);
	EXPECT_BETWEEN(run.during.system_clock_counter, time.end, run.after.system_clock_counter);
}

TEST(copy_in_system_time)
{
	struct rt_gpu *gpu = rt_start();
	void *to = rt_vram(gpu, KT_MIB), *from = rt_host_memory(KT_MIB);
	hsa_amd_profiling_async_copy_time_t time;
	hsa_signal_t done = rt_signal();
	clocks_t before, after;

	RT_MUST(hsa_amd_profiling_async_copy_enable(true));
	before = read_clocks_with_margins();
	RT_MUST(hsa_amd_memory_async_copy(to, gpu->agent, from, rt.cpu, KT_MIB, 0, NULL, done));
	ASSERT_TRUE(rt_wait(done));
	after = read_clocks_with_margins();
	RT_MUST(hsa_amd_profiling_get_async_copy_time(done, &time));
	EXPECT_LT(time.start, time.end);
	EXPECT_LE(before.system_clock_counter, time.start);
	EXPECT_LE(time.end, after.system_clock_counter);
}

TEST_HARNESS_MAIN
