/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Benchmarks print samples, one a line, for report.awk:
 *
 *   ROW <tab> QUANTITY <tab> VALUE
 *
 * QUANTITY is a unit ("us", "KiB", "%" or "x"), or one of the model's counts per
 * operation ("registers", "preemptions"). Lower is better for all of them.
 */
#ifndef BENCH_H
#define BENCH_H

#include "kt.h"

/* sample.c */

void bench_sample(const char *row, const char *quantity, double value);

struct bench_counts {
	uint64_t registers, preemptions;
};

struct bench_counts bench_counts(void);
/* Prints the model's counts since @before, per operation. */
void bench_sample_counts(const char *row, struct bench_counts before, size_t operations);

/* Does the operation once, and returns how many nanoseconds of that count. */
typedef uint64_t bench_operation(void *context);
/* Nanoseconds that @statements take. */
#define BENCH_TIME(...) \
	({ uint64_t bench_start = kt_now_ns(); __VA_ARGS__; kt_now_ns() - bench_start; })

/* In microseconds. */
struct bench_summary {
	double median, p99;
};

/* Warms up, then repeats @operation for a fixed time. Prints samples unless @row is NULL. */
struct bench_summary bench_repeat(const char *row, bench_operation *operation, void *context);

/* Prints how much more @operation costs once @grow has made ten times as many of something. */
void bench_growth(const char *row, bench_operation *operation, void *context,
		  void (*grow)(unsigned int more), unsigned int usual);

/* neighbour.c */

/* Returns once the new process has run @prepare. It then sleeps. */
pid_t bench_neighbour_start(void (*prepare)(void));
void bench_neighbour_stop(pid_t pid);
void bench_do_nothing(void);
void bench_open_gpu(void);

/* Each function below that takes no argument is a benchmark, and runs in a process of its own. */

/* events.c */
void bench_wake_up(void);
void bench_ping_pong(void);
void bench_wait_many(void);
void bench_many_events(void);

/* footprint.c */
void bench_footprint(void);

/* memory.c */
struct kt_buffer bench_allocate_and_map(void *address, size_t size, uint32_t flags);
void bench_buffer_cycle(void);
void bench_many_buffers(void);

/* queues.c */
void bench_queue_cycle(void);
void bench_preemption(void);
void bench_many_queues(void);
void bench_idle_queues(void);
void bench_fair_shares(void);

/* process.c */
void bench_process(void);
void bench_many_processes(void);
void bench_module_load(const char *path, const char *parameters);

/* runtime.c */
void bench_dispatch(void);
void bench_blocked(void);

/* svm.c */
void bench_first_touch(void);
void bench_migration(void);
void bench_many_ranges(void);

#endif
