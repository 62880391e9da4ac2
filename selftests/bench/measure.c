// SPDX-License-Identifier: GPL-2.0
/*
 * Runs benchmarks under the loaded driver.
 *
 *   measure list                      name all benchmarks
 *   measure load MODULE PARAMETERS    load a driver, and time that
 *   measure NAME...
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

/* One benchmark that hangs should not cost the figures of the others. */
#define LIMIT_MS 240000

static const struct benchmark {
	const char *name;
	void (*run)(void);
} benchmarks[] = {
	{ "wake-up", bench_wake_up },
	{ "ping-pong", bench_ping_pong },
	{ "wait-many", bench_wait_many },
	{ "queue-cycle", bench_queue_cycle },
	{ "preemption", bench_preemption },
	{ "buffer-cycle", bench_buffer_cycle },
	{ "process", bench_process },
	{ "dispatch", bench_dispatch },
	{ "many-events", bench_many_events },
	{ "many-queues", bench_many_queues },
	{ "many-processes", bench_many_processes },
	{ "footprint", bench_footprint },
	{ "blocked", bench_blocked },
	{ "idle-queues", bench_idle_queues },
	{ "fair-shares", bench_fair_shares },
	{ "many-buffers", bench_many_buffers },
	{ "first-touch", bench_first_touch },
	{ "migration", bench_migration },
	{ "many-ranges", bench_many_ranges },
	{}
};

static int run_child(void *benchmark)
{
	((const struct benchmark *)benchmark)->run();
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool run(const char *name)
{
	const struct benchmark *benchmark = benchmarks;
	uint64_t start = kt_now_ms();
	pid_t child;
	int status;

	while (benchmark->name && strcmp(benchmark->name, name))
		benchmark++;
	if (!benchmark->name)
		kt_die("there is no benchmark \"%s\"", name);
	child = kt_spawn(run_child, (void *)benchmark);
	status = kt_join_within(child, LIMIT_MS);
	if (status == -ETIMEDOUT) {
		kill(child, SIGKILL);
		kt_join(child);
	}
	fprintf(stderr, "  %s: %s after %.1f s\n", name, status ? "FAILED" : "done",
		(kt_now_ms() - start) / 1e3);
	return !status;
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	if (argc == 2 && !strcmp(argv[1], "list")) {
		for (const struct benchmark *benchmark = benchmarks; benchmark->name; benchmark++)
			puts(benchmark->name);
	} else if (argc == 4 && !strcmp(argv[1], "load")) {
		bench_module_load(argv[2], argv[3]);
	} else {
		for (int i = 1; i < argc; i++)
			if (!run(argv[i]))
				status = EXIT_FAILURE;
	}
	return status;
}
