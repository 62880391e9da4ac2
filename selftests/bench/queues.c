// SPDX-License-Identifier: GPL-2.0
/* What queues cost to make, and what they cost each other. */
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

#define BUSY_QUEUES 8
#define IDLE_QUEUES 64
/* A shared host changes speed from second to second by more than is being measured. */
#define IDLE_TRIALS 21
#define WORK_DISPATCHES 16
#define WORK_TURNS 20000
/* Four for each of the 15 VMIDs that the hardware has for processes. */
#define RIVALS 60
#define RIVALRY_MS 6000

static sem_t *shared_semaphore(void)
{
	sem_t *semaphore = kt_shared(sizeof(*semaphore));

	sem_init(semaphore, 1, 0);
	return semaphore;
}

/* Starts a process that posts its argument when ready, and waits for that. */
static pid_t start_neighbour(int (*body)(void *))
{
	sem_t *ready = shared_semaphore();
	pid_t pid = kt_spawn(body, ready);

	while (sem_trywait(ready))
		if (kt_join_within(pid, 10) != -ETIMEDOUT)
			kt_die("a neighbour ended before it was ready");
	return pid;
}

static int stay_until_killed(sem_t *ready)
{
	sem_post(ready);
	return pause();
}

static void stop_neighbour(pid_t pid)
{
	kill(pid, SIGKILL);
	if (kt_join(pid) != 128 + SIGKILL)
		kt_die("a neighbour did not last until it was killed");
}

static struct kt_control *start_spinning(void)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_control *control = kt_buffer(queue->gpu, KT_PAGE, KT_GTT).cpu;

	KT_LAUNCH(queue, "spin", 1, { (uintptr_t)control });
	kt_submit(queue);
	if (!KT_EVENTUALLY(KT_LOAD(control->started)))
		kt_die("a kernel does not start");
	return control;
}

static int hold_busy_queues(void *ready)
{
	for (int i = 0; i < BUSY_QUEUES; i++)
		start_spinning();
	return stay_until_killed(ready);
}

static int hold_idle_queues(void *ready)
{
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_AQL);
	static struct kt_queue others[IDLE_QUEUES - 1];

	for (int i = 0; i < IDLE_QUEUES - 1; i++) {
		kt_queue_prepare_like(&others[i], first);
		KT_MUST(kt_queue_start(&others[i]));
	}
	return stay_until_killed(ready);
}

static uint64_t create_and_destroy(void *queue)
{
	return BENCH_TIME(KT_MUST(kt_queue_start(queue)), KT_MUST(kt_queue_destroy(queue)));
}

/* A driver may put off loading a queue, so only this form compares like with like. */
static uint64_t create_use_and_destroy(void *context)
{
	struct kt_queue *queue = context;

	*queue->read_pointer = *queue->write_pointer = queue->written = 0;
	return BENCH_TIME(KT_MUST(kt_queue_start(queue)), KT_MUST(kt_finish(queue)),
			  KT_MUST(kt_queue_destroy(queue)));
}

void bench_queue_cycle(void)
{
	struct kt_queue queue;
	pid_t neighbour;

	kt_queue_prepare(&queue, kt_gpu(0), KT_AQL);
	bench_repeat("Queue create, destroy", create_and_destroy, &queue);
	bench_repeat("Queue create, first packet, destroy", create_use_and_destroy, &queue);
	neighbour = start_neighbour(hold_busy_queues);
	bench_repeat("The same beside 8 busy queues", create_use_and_destroy, &queue);
	stop_neighbour(neighbour);
}

struct work {
	struct kt_queue *queue;
	struct kt_buffer results;
};

static uint64_t do_work(void *context)
{
	struct work *work = context;

	for (int i = 0; i < WORK_DISPATCHES; i++)
		KT_LAUNCH(work->queue, "count", 1, { work->results.address, WORK_TURNS });
	return BENCH_TIME(KT_MUST(kt_finish(work->queue)));
}

void bench_idle_queues(void)
{
	struct work work = { kt_queue(kt_gpu(0), KT_AQL), kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT) };

	for (int trial = 0; trial < IDLE_TRIALS; trial++) {
		double alone = bench_repeat("A batch of kernels, alone", do_work, &work).median;
		pid_t neighbour = start_neighbour(hold_idle_queues);
		double beside = bench_repeat("The same beside 64 idle queues", do_work, &work).median;

		bench_sample("Slow-down by 64 idle queues", "%", 100 * (beside / alone - 1));
		stop_neighbour(neighbour);
		/* A driver may free the neighbour's queues in the background. */
		kt_sleep_ms(300);
	}
}

static struct rivalry {
	sem_t *go;
	/* Turns of each process's kernel per millisecond. */
	double *rates;
	int next;
} rivalry;

static int compete(void *ready)
{
	struct kt_control *control = start_spinning();
	uint64_t start;
	uint32_t beats;

	sem_post(ready);
	sem_wait(rivalry.go);
	start = kt_now_ms();
	beats = KT_LOAD(control->beats);
	kt_sleep_ms(RIVALRY_MS);
	rivalry.rates[rivalry.next] = (double)(KT_LOAD(control->beats) - beats) / (kt_now_ms() - start);
	/* Stay in the race until the last rival has read its count. */
	kt_sleep_ms(500);
	return EXIT_SUCCESS;
}

void bench_fair_shares(void)
{
	double least, most;
	pid_t rivals[RIVALS];

	rivalry.go = shared_semaphore();
	rivalry.rates = kt_shared(RIVALS * sizeof(*rivalry.rates));
	for (; rivalry.next < RIVALS; rivalry.next++)
		rivals[rivalry.next] = start_neighbour(compete);
	for (int i = 0; i < RIVALS; i++)
		sem_post(rivalry.go);
	for (int i = 0; i < RIVALS; i++)
		if (kt_join_within(rivals[i], RIVALRY_MS + 4 * KT_DEADLINE_MS))
			kt_die("a rival failed");

	least = most = rivalry.rates[0];
	for (int i = 1; i < RIVALS; i++) {
		least = rivalry.rates[i] < least ? rivalry.rates[i] : least;
		most = rivalry.rates[i] > most ? rivalry.rates[i] : most;
	}
	if (!most)
		kt_die("no rival made progress");
	bench_sample("60 busy processes: smallest share below largest", "%", 100 * (1 - least / most));
}
