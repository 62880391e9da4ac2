// SPDX-License-Identifier: GPL-2.0
/* Dispatching and waiting through unmodified ROCr. */
#include <pthread.h>
#include <time.h>

#include "bench.h"
#include "rt.h"

#define KERNEL_MS 5000
#define BATCH 32

static void await_completion(hsa_signal_t done)
{
	if (!rt_wait(done))
		kt_die("a kernel does not complete");
}

struct dispatch {
	struct rt_queue *queue;
	hsa_kernel_dispatch_packet_t packet;
};

static uint64_t round_trip(void *context)
{
	struct dispatch *dispatch = context;

	hsa_signal_store_relaxed(dispatch->packet.completion_signal, 1);
	return BENCH_TIME(await_completion(rt_submit(dispatch->queue, dispatch->packet)));
}

static uint64_t batch(void *context)
{
	struct dispatch *dispatch = context;
	hsa_kernel_dispatch_packet_t silent = dispatch->packet;
	uint64_t start = kt_now_ns();

	silent.completion_signal.handle = 0;
	for (int i = 1; i < BATCH; i++)
		rt_submit(dispatch->queue, silent);
	round_trip(dispatch);
	return kt_now_ns() - start;
}

void bench_dispatch(void)
{
	struct dispatch dispatch = { rt_queue(rt_start()) };

	dispatch.packet = RT_PACKET(dispatch.queue, "increment", 1,
				    RT_ARG(rt_host_memory(KT_PAGE)));
	bench_repeat("Dispatch round trip through ROCr", round_trip, &dispatch);
	bench_repeat("A batch of 32 dispatches through ROCr", batch, &dispatch);
}

static void *release_later(void *context)
{
	struct kt_control *control = context;

	kt_sleep_ms(KERNEL_MS);
	KT_STORE(control->release, 1);
	return NULL;
}

static double process_cpu_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

void bench_blocked(void)
{
	struct rt_queue *queue = rt_queue(rt_start());
	struct kt_control *control = rt_host_memory(sizeof(*control));
	hsa_signal_t done = RT_LAUNCH(queue, "spin", 1, RT_ARG(control));
	pthread_t releaser;
	uint64_t start;
	double used;

	KT_MUST(-pthread_create(&releaser, NULL, release_later, control));
	start = kt_now_ms();
	used = process_cpu_ms();
	await_completion(done);
	used = process_cpu_ms() - used;
	bench_sample("CPU use of a process blocked on a 5 s kernel", "%",
		     100 * used / (kt_now_ms() - start));
}
