// SPDX-License-Identifier: GPL-2.0
/* What queues cost to make, and what they cost each other. */
#include "bench.h"

#define BUSY_QUEUES 8
#define BUSY_WAVES 64
#define IDLE_QUEUES 64
/* A shared host changes speed from second to second by more than is being measured. */
#define IDLE_TRIALS_PER_ROUND 7
#define WORK_DISPATCHES 16
#define WORK_TURNS 20000
/* Four for each of the 15 VMIDs that the hardware has for processes. */
#define RIVALS 60
#define RIVALRY_MS 6000

static void spin_on(struct kt_control *control)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

	KT_LAUNCH(queue, "spin", 1, { (uintptr_t)control });
	kt_submit(queue);
	if (!KT_EVENTUALLY(KT_LOAD(control->started)))
		kt_die("a kernel does not start");
}

static void make_busy_queues(void)
{
	for (int i = 0; i < BUSY_QUEUES; i++)
		spin_on(kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT).cpu);
}

static void add_idle_queues(unsigned int more)
{
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_AQL), other;

	while (--more) {
		kt_queue_prepare_like(&other, first);
		KT_MUST(kt_queue_start(&other));
	}
}

static void make_idle_queues(void)
{
	add_idle_queues(IDLE_QUEUES);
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
	neighbour = bench_neighbour_start(make_busy_queues);
	bench_repeat("The same beside 8 busy queues", create_use_and_destroy, &queue);
	bench_neighbour_stop(neighbour);
}

static struct kt_job job;

static void await_beat(void)
{
	for (uint32_t beats = KT_LOAD(job.control->beats); KT_LOAD(job.control->beats) == beats;)
		kt_sleep_ms(0);
}

static uint64_t pause_and_resume(void *queue)
{
	return BENCH_TIME(KT_MUST(kt_queue_update(queue, 0, 7)), KT_MUST(kt_queue_update(queue, 100, 7)),
			  await_beat());
}

void bench_preemption(void)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

	job = kt_job_start(queue, BUSY_WAVES);
	if (!KT_EVENTUALLY(KT_LOAD(job.control->started) == BUSY_WAVES))
		kt_die("a kernel does not start");
	bench_repeat("Preempt and resume a queue of 64 waves", pause_and_resume, queue);
	KT_MUST(kt_job_finish(&job));
}

void bench_many_queues(void)
{
	struct kt_queue queue;

	kt_queue_prepare(&queue, kt_gpu(0), KT_AQL);
	bench_growth("A queue's life: beside 40 over beside 4", create_use_and_destroy, &queue,
		     add_idle_queues, 4);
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

	for (int trial = 0; trial < IDLE_TRIALS_PER_ROUND; trial++) {
		double alone = bench_repeat("A batch of kernels, alone", do_work, &work).median;
		pid_t neighbour = bench_neighbour_start(make_idle_queues);
		double beside = bench_repeat("The same beside 64 idle queues", do_work,
					     &work).median;

		bench_sample("Slow-down by 64 idle queues", "%", 100 * (beside / alone - 1));
		bench_neighbour_stop(neighbour);
		/* A driver may free the neighbour's queues in the background. */
		kt_sleep_ms(300);
	}
}

/* Each rival's kernel counts in its own page of this, which all processes share. */
static char *rival_pages;
static int rival_count;

static struct kt_control *rival_control(int rival)
{
	return (void *)rival_pages + rival * KT_PAGE;
}

static void compete(void)
{
	spin_on(kt_register(kt_gpu(0), rival_control(rival_count), KT_PAGE).cpu);
}

void bench_fair_shares(void)
{
	uint32_t before[RIVALS], least = UINT32_MAX, most = 0;
	pid_t rivals[RIVALS];

	rival_pages = kt_shared(RIVALS * KT_PAGE);
	for (; rival_count < RIVALS; rival_count++)
		rivals[rival_count] = bench_neighbour_start(compete);
	for (int i = 0; i < RIVALS; i++)
		before[i] = KT_LOAD(rival_control(i)->beats);
	kt_sleep_ms(RIVALRY_MS);
	for (int i = 0; i < RIVALS; i++) {
		uint32_t share = KT_LOAD(rival_control(i)->beats) - before[i];

		least = share < least ? share : least;
		most = share > most ? share : most;
	}
	for (int i = 0; i < RIVALS; i++)
		bench_neighbour_stop(rivals[i]);
	if (!most)
		kt_die("no rival made progress");
	bench_sample("60 busy processes: smallest share below largest", "%",
		     100 * (1 - (double)least / most));
}
