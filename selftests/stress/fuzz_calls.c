// SPDX-License-Identifier: GPL-2.0
/*
 * Fuzzes /dev/kfd and the render nodes: fuzz_calls CALLS SEED
 *
 * The seed fixes each thread's choices, though not how the threads interleave.
 * A finding is a report by the kernel, a stuck or dead process, an object that
 * outlives its process, or a GPU that no longer works.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "calls/calls.h"
#include "kt_pci.h"

#define PROCESSES 2
#define THREADS 3
/* A page fault ends a process's queues, and forgotten objects pile up, so processes are renewed. */
#define CALLS_PER_ROUND 100000
#define STUCK_MS (6 * KT_DEADLINE_MS)

struct shared *shared;

/* Each action as many times as its weight. */
static void (*deck[1024])(void);
static size_t deck_size;

static void deal(const struct action *actions)
{
	for (; actions->run; actions++)
		for (unsigned int i = 0; i < actions->weight && deck_size < COUNT_OF(deck); i++)
			deck[deck_size++] = actions->run;
}

static uint64_t thread_seeds[THREADS];

static void *run_thread(void *seed)
{
	random_seed(*(uint64_t *)seed);
	call_prepare_thread((uint64_t *)seed - thread_seeds);
	guide_prepare_thread();
	while (!KT_LOAD(shared->stop))
		guide_run(deck[random_below(deck_size)]);
	return NULL;
}

struct plan {
	uint64_t seed;
	bool xnack;
};

static int run_process(void *context)
{
	const struct plan *plan = context;
	pthread_t threads[THREADS];

	random_seed(plan->seed);
	objects_prepare();
	debugger_prepare();
	queues_prepare(plan->xnack);
	for (int i = 0; i < THREADS; i++) {
		thread_seeds[i] = random_bits();
		KT_MUST(-pthread_create(&threads[i], NULL, run_thread, &thread_seeds[i]));
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return EXIT_SUCCESS;
}

static void await_calls(const pid_t *children, uint64_t goal)
{
	uint64_t seen = 0, deadline = 0;

	while (seen < goal) {
		for (int i = 0; i < PROCESSES; i++) {
			int status = kt_join_within(children[i], 50);

			if (status != -ETIMEDOUT)
				kt_die("a process ended early, with status %d", status);
		}
		if (KT_LOAD(shared->calls) != seen || !deadline)
			deadline = kt_now_ms() + STUCK_MS;
		else if (kt_now_ms() > deadline)
			stuck("a call");
		seen = KT_LOAD(shared->calls);
	}
}

/* Some processes are killed in mid-call. The others show that all their calls return. */
static void run_round(uint64_t goal)
{
	pid_t children[PROCESSES];
	bool killed[PROCESSES];

	shared->stop = false;
	for (int i = 0; i < PROCESSES; i++)
		children[i] = kt_spawn(run_process, &(struct plan){ random_bits(), i % 2 });
	await_calls(children, goal);
	for (int i = 0; i < PROCESSES; i++)
		killed[i] = one_in(3) && !kill(children[i], SIGKILL);
	KT_STORE(shared->stop, true);
	for (int i = 0; i < PROCESSES; i++) {
		int status = kt_join_within(children[i], STUCK_MS);

		if (status == -ETIMEDOUT)
			stuck("a process");
		if (status != (killed[i] ? 128 + SIGKILL : 0))
			kt_die("a process ended with status %d", status);
	}
}

int main(int argc, char **argv)
{
	uint64_t goal, start = kt_now_ms();
	char *baseline = kt_usage();

	if (argc != 3)
		kt_die("usage: fuzz_calls CALLS SEED");
	goal = strtoull(argv[1], NULL, 0);
	random_seed(strtoull(argv[2], NULL, 0));
	shared = kt_shared(sizeof(*shared));
	deal(debugger_actions);
	deal(profiling_actions);
	deal(event_actions);
	deal(mapping_actions);
	deal(memory_actions);
	deal(process_actions);
	deal(queue_actions);
	deal(sharing_actions);
	deal(submission_actions);
	deal(svm_actions);
	deal(checkpoint_actions);
	guide_prepare();

	while (shared->calls < goal) {
		run_round(shared->calls + CALLS_PER_ROUND < goal ? shared->calls + CALLS_PER_ROUND : goal);
		if (!kt_usage_returns_to(baseline))
			kt_die("objects have outlived their processes");
		fprintf(stderr, "%lu calls in %lu s, of which %lu succeeded; %lu points\n",
			shared->calls, (kt_now_ms() - start) / 1000, shared->successes, guide_points());
	}
	for (unsigned int gpu = 0; gpu < kt_gpu_count(); gpu++)
		if (kt_gpu_works(gpu))
			kt_die("GPU %u no longer works", gpu);
	return EXIT_SUCCESS;
}
