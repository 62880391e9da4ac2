// SPDX-License-Identifier: GPL-2.0
/* A profiler that rewrites the queues of one GPU, beside one that it leaves alone. */
#include <dlfcn.h>
#include <limits.h>

#include "intercept.h"
#include "kt_harness.h"
#include "rt.h"

enum { PLAIN, PROFILED };

FIXTURE(intercept) {
	struct profiler *profiler;
	struct rt_queue *queues[2];
	uint32_t *runs[2];
};

FIXTURE_SETUP(intercept)
{
	char path[PATH_MAX + 16];
	void *tool;

	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	ASSERT_NE(NULL, realpath("/proc/self/exe", path));
	setenv("HSA_TOOLS_LIB", strcat(path, "_tool.so"), 1);
	rt_start();
	tool = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
	ASSERT_NE(NULL, tool)
		TH_LOG("ROCr did not load %s", path);
	self->profiler = dlsym(tool, "profiler");
	self->profiler->agent = rt.gpus[PROFILED].agent;
	self->profiler->running = true;
	for (int gpu = 0; gpu < 2; gpu++) {
		self->queues[gpu] = rt_queue(&rt.gpus[gpu]);
		self->runs[gpu] = rt_host_memory(sizeof(uint32_t));
	}
}

FIXTURE_TEARDOWN(intercept)
{
}

/* Returns the last one's signal. */
static hsa_signal_t launch(FIXTURE_DATA(intercept) *self, int gpu, int count)
{
	hsa_signal_t done = {};

	while (count--)
		done = RT_LAUNCH(self->queues[gpu], "increment", 1, RT_ARG(self->runs[gpu]));
	return done;
}

/* The records whose packets have both ended, each after the one before it. */
static unsigned int records_in_order(const struct profiler *profiler)
{
	uint64_t last_end = 0;
	unsigned int i;

	for (i = 0; i < profiler->count; i++) {
		const struct kt_signal *opening = (void *)profiler->records[i].opening.handle;
		const struct kt_signal *dispatch = (void *)profiler->records[i].dispatch.handle;

		if (opening->value || dispatch->value || opening->end < last_end ||
		    dispatch->start < opening->end || dispatch->end <= dispatch->start)
			break;
		last_end = dispatch->end;
	}
	return i;
}

TEST_F(intercept, adds_packets_on_one_gpu)
{
	hsa_signal_t plain = launch(self, PLAIN, 30), profiled = launch(self, PROFILED, 20);

	ASSERT_TRUE(rt_wait(plain));
	ASSERT_TRUE(rt_wait(profiled));
	EXPECT_VALUE("plain_runs", 30, *self->runs[PLAIN]);
	EXPECT_VALUE("profiled_runs", 20, *self->runs[PROFILED]);
	EXPECT_VALUE("records", 20, self->profiler->count);
	EXPECT_VALUE("in_order", 20, records_in_order(self->profiler));
}

TEST_F(intercept, stops_with_work_in_flight)
{
	struct kt_control *control = rt_host_memory(sizeof(*control));
	hsa_signal_t held = RT_LAUNCH(self->queues[PROFILED], "spin", 1, RT_ARG(control)), last;
	unsigned int seen;

	/* With the tool's packets, more than the ring holds. */
	launch(self, PROFILED, 100);
	ASSERT_TRUE(kt_beating(control));
	ASSERT_TRUE(rt_wait(launch(self, PLAIN, 10)));

	KT_STORE(self->profiler->running, false);
	seen = KT_LOAD(self->profiler->count);
	EXPECT_GT(seen, 80);
	last = launch(self, PROFILED, 10);
	EXPECT_VALUE("runs_while_held", 0, *self->runs[PROFILED]);
	KT_STORE(control->release, 1);

	ASSERT_TRUE(rt_wait(held));
	ASSERT_TRUE(rt_wait(last));
	EXPECT_VALUE("runs", 110, *self->runs[PROFILED]);
	EXPECT_EQ(seen, self->profiler->count);
	EXPECT_EQ(seen, records_in_order(self->profiler));
	EXPECT_VALUE("destroy", HSA_STATUS_SUCCESS, hsa_queue_destroy(self->queues[PROFILED]->hsa));
}

TEST_HARNESS_MAIN
