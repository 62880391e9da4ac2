// SPDX-License-Identifier: GPL-2.0
/* Times a copy kernel under each of the hardware's means of profiling, over its time under none. */
#include <stdio.h>
#include <stdlib.h>

#include "kt_debugger.h"
#include "kt_perfmon.h"

#define WORDS (4 << 20)
#define ROUNDS 9

static struct kt_queue *queue;
static struct kt_buffer from, to, trace;

static void nothing(bool on)
{
}

static void counters(bool on)
{
	if (on)
		KT_COUNTERS_START(queue, KT_SQ_WAVES, KT_SQ_INSTS_VALU, KT_SQ_LDS_BANK_CONFLICT);
	else
		kt_set_register(queue, KT_CP_PERFMON_CNTL, 0);
}

static void spm(bool on)
{
	KT_MUST(KT_SPM(on ? KFD_IOCTL_SPM_OP_ACQUIRE : KFD_IOCTL_SPM_OP_RELEASE));
	if (on)
		kt_spm_start(queue);
	else
		counters(false);
}

static void sampling(bool on)
{
	static int session;

	session = session ?: kt_sampling_create(KFD_IOCTL_PCS_METHOD_HOSTTRAP, 512);
	KT_MUST(KT_PC_SAMPLE(on ? KFD_IOCTL_PCS_OP_START : KFD_IOCTL_PCS_OP_STOP, .trace_id = session));
}

static void thread_trace(bool on)
{
	if (on)
		kt_trace_start(queue, trace.address, trace.size);
	else if (kt_trace_stop(queue) == trace.size)
		kt_die("the trace is cut short");
}

static uint64_t time_under(void (*set)(bool on))
{
	uint64_t start, end;

	set(true);
	KT_MUST(kt_finish(queue));
	start = kt_now_ns();
	KT_LAUNCH(queue, "copy", WORDS / KT_WORKGROUP, { to.address, from.address, WORDS });
	KT_MUST(kt_finish(queue));
	end = kt_now_ns();
	set(false);
	return end - start;
}

int main(void)
{
	/* The first is timed before any of the others has been on. */
	struct { const char *name; void (*set)(bool on); uint64_t best; } means[] = {
		{ NULL, nothing }, { "Counters", counters }, { "SPM", spm }, { "PC sampling", sampling },
		{ "Thread trace", thread_trace }, { "All off again", nothing },
	};

	queue = kt_queue(kt_gpu(0), KT_PM4);
	from = kt_buffer(queue->gpu, 4 * WORDS, KT_VRAM);
	to = kt_buffer(queue->gpu, 4 * WORDS, KT_VRAM);
	trace = kt_buffer(queue->gpu, 16 * KT_MIB, KT_VRAM);
	kt_sampling_handler();
	for (size_t i = 0; i < sizeof(means) / sizeof(*means); i++) {
		for (int round = 0; round < ROUNDS; round++) {
			uint64_t time = time_under(means[i].set);

			if (!round || time < means[i].best)
				means[i].best = time;
		}
		if (i)
			printf("%-24s  %5.2f\n", means[i].name, (double)means[i].best / means[0].best);
	}
}
