// SPDX-License-Identifier: GPL-2.0
/* How soon a waiter wakes. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bench.h"

#define MOST_EVENTS 1024

struct wake_up {
	struct kt_queue *queue;
	struct kt_signal *signal;
	pid_t waiter;
	sem_t posted, woken;
	uint64_t woken_at;
};

static pthread_t start_thread(void *(*body)(void *), void *context)
{
	pthread_t thread;

	KT_MUST(-pthread_create(&thread, NULL, body, context));
	return thread;
}

static void pin(pthread_t thread, int cpu)
{
	cpu_set_t cpus = {};

	CPU_SET(cpu, &cpus);
	KT_MUST(-pthread_setaffinity_np(thread, sizeof(cpus), &cpus));
}

static void *wait_for_signals(void *context)
{
	struct wake_up *bench = context;

	KT_STORE(bench->waiter, gettid());
	for (;;) {
		KT_MUST(kt_event_wait(bench->signal->event_id, KT_DEADLINE_MS));
		bench->woken_at = kt_now_ns();
		sem_post(&bench->woken);
	}
	return NULL;
}

/* The clock starts at the doorbell, the last moment before the interrupt that a guest can see. */
static uint64_t ring_and_wake(void *context)
{
	struct wake_up *bench = context;
	uint32_t id = bench->signal->event_id;
	uint64_t rung_at;

	kt_pm4_release(bench->queue, bench->signal->mailbox, id, id);
	if (!KT_EVENTUALLY(kt_asleep_in_wait(KT_LOAD(bench->waiter))))
		kt_die("the waiter does not sleep");
	rung_at = kt_now_ns();
	kt_submit(bench->queue);
	sem_wait(&bench->woken);
	return bench->woken_at - rung_at;
}

static void *wait_for_posts(void *context)
{
	struct wake_up *bench = context;

	for (;;) {
		sem_wait(&bench->posted);
		bench->woken_at = kt_now_ns();
		sem_post(&bench->woken);
	}
	return NULL;
}

/* No driver takes part: the ringer sees the packet's write, and wakes a thread through a futex. */
static uint64_t ring_and_post(void *context)
{
	struct wake_up *bench = context;
	uint64_t rung_at;

	bench->signal->value = 1;
	kt_pm4_release(bench->queue, (uintptr_t)&bench->signal->value, 0, 0);
	kt_sleep_ms(1);
	rung_at = kt_now_ns();
	kt_submit(bench->queue);
	while (KT_LOAD(bench->signal->value))
		;
	sem_post(&bench->posted);
	sem_wait(&bench->woken);
	return bench->woken_at - rung_at;
}

void bench_wake_up(void)
{
	static struct wake_up bench;
	struct bench_summary summary;

	bench.queue = kt_queue(kt_gpu(0), KT_PM4);
	bench.signal = kt_signal(kt_gpu(0));
	sem_init(&bench.woken, 0, 0);
	start_thread(wait_for_signals, &bench);
	summary = bench_repeat("Doorbell, interrupt, woken waiter", ring_and_wake, &bench);
	bench_sample("Doorbell, interrupt, woken waiter: 99th percentile", "us", summary.p99);

	sem_init(&bench.posted, 0, 0);
	start_thread(wait_for_posts, &bench);
	bench_repeat("Floor: doorbell, then a futex wake-up", ring_and_post, &bench);
}

struct ping_pong {
	uint32_t ping, pong;
	sem_t plain_ping, plain_pong;
};

static void set_event(uint32_t id)
{
	KT_MUST(KT_IOCTL(SET_EVENT, set_event, .event_id = id));
}

static void *answer_pings(void *context)
{
	struct ping_pong *events = context;

	for (;;) {
		KT_MUST(kt_event_wait(events->ping, KT_DEADLINE_MS));
		set_event(events->pong);
	}
	return NULL;
}

static uint64_t ping(void *context)
{
	struct ping_pong *events = context;

	return BENCH_TIME(set_event(events->ping),
			  KT_MUST(kt_event_wait(events->pong, KT_DEADLINE_MS)));
}

static void *answer_plain_pings(void *context)
{
	struct ping_pong *events = context;

	for (;;) {
		sem_wait(&events->plain_ping);
		sem_post(&events->plain_pong);
	}
	return NULL;
}

static uint64_t plain_ping(void *context)
{
	struct ping_pong *events = context;

	return BENCH_TIME(sem_post(&events->plain_ping), sem_wait(&events->plain_pong));
}

void bench_ping_pong(void)
{
	static struct ping_pong events;
	pthread_t partner, plain_partner;

	events.ping = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	events.pong = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	partner = start_thread(answer_pings, &events);
	bench_repeat("Event ping-pong between threads", ping, &events);

	sem_init(&events.plain_ping, 0, 0);
	sem_init(&events.plain_pong, 0, 0);
	plain_partner = start_thread(answer_plain_pings, &events);
	bench_repeat("Floor: futex ping-pong", plain_ping, &events);

	/* Where the kernel puts the threads matters more than the driver does. */
	pin(pthread_self(), 0);
	for (int cpu = 0; cpu < 2; cpu++) {
		pin(partner, cpu);
		pin(plain_partner, cpu);
		bench_repeat(cpu ? "Event ping-pong on two CPUs" : "Event ping-pong on one CPU",
			     ping, &events);
		bench_repeat(cpu ? "Floor: futex ping-pong on two CPUs" :
				   "Floor: futex ping-pong on one CPU", plain_ping, &events);
	}
}

struct event_list {
	struct kfd_event_data events[MOST_EVENTS];
	uint32_t count;
};

static uint64_t wait_for_last(void *context)
{
	struct event_list *list = context;

	set_event(list->events[list->count - 1].event_id);
	return BENCH_TIME(KT_MUST(kt_events_wait(list->events, list->count, false,
						 KT_DEADLINE_MS)));
}

static uint64_t empty_ioctl(void *unused)
{
	return BENCH_TIME(KT_MUST(kt_ioctl(FIONCLEX, NULL)));
}

void bench_wait_many(void)
{
	static const uint32_t counts[] = { 1, 64, MOST_EVENTS };
	static struct event_list list;
	char row[64];

	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++) {
		while (list.count < counts[i])
			list.events[list.count++].event_id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
		snprintf(row, sizeof(row), "Wait that finds its event set, in a list of %u",
			 list.count);
		bench_repeat(row, wait_for_last, &list);
	}
	bench_repeat("Floor: an ioctl that reaches no driver", empty_ioctl, NULL);
}

static void add_events(unsigned int more)
{
	while (more--)
		kt_event(KFD_IOC_EVENT_SIGNAL, true);
}

static uint64_t event_life(void *unused)
{
	uint64_t start = kt_now_ns();
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);

	set_event(id);
	KT_MUST(kt_event_wait(id, 0));
	KT_MUST(KT_IOCTL(DESTROY_EVENT, destroy_event, .event_id = id));
	return kt_now_ns() - start;
}

void bench_many_events(void)
{
	bench_growth("An event's life: beside 4,000 over beside 400", event_life, NULL, add_events,
		     400);
}
