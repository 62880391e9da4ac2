// SPDX-License-Identifier: GPL-2.0
/* The kernel memory that objects take, beyond what the process itself asked for. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#define PROCESSES 40
/* amdkfd holds no more than 127. */
#define QUEUES 120
#define BUFFERS 4000
/* Long enough for frees that wait for RCU or for a worker. */
#define SETTLE_MS 1000

static uint64_t sum_of(const char *text, const char *label)
{
	uint64_t sum = 0;

	while ((text = strstr(text, label))) {
		text += strlen(label);
		sum += strtoull(text, NULL, 10);
	}
	return sum;
}

/* In KiB: the buddy allocator's pages, and those in the lists of each CPU. */
static double unused_memory(void)
{
	static char text[64 * KT_KIB];

	kt_sleep_ms(SETTLE_MS);
	KT_MUST(kt_write_file("2", "/proc/sys/vm/drop_caches"));
	KT_MUST(kt_write_file("1", "/proc/sys/vm/stat_refresh"));
	KT_MUST(kt_read_file(text, sizeof(text), "/proc/zoneinfo"));
	return (sum_of(text, "pages free ") + sum_of(text, " count: ")) * (KT_PAGE / KT_KIB);
}

static double cost_of_processes(void (*prepare)(void))
{
	double before = unused_memory(), after;
	pid_t children[PROCESSES];

	for (int i = 0; i < PROCESSES; i++)
		children[i] = bench_neighbour_start(prepare);
	after = unused_memory();
	for (int i = 0; i < PROCESSES; i++)
		bench_neighbour_stop(children[i]);
	return (before - after) / PROCESSES;
}

static double cost_of_queues(void)
{
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_AQL);
	static struct kt_queue queues[QUEUES];
	double before;

	for (int i = 0; i < QUEUES; i++)
		kt_queue_prepare_like(&queues[i], first);
	before = unused_memory();
	for (int i = 0; i < QUEUES; i++)
		KT_MUST(kt_queue_start(&queues[i]));
	return (before - unused_memory()) / QUEUES;
}

/* Its contents are in VRAM, so all that is taken is the driver's. */
static double cost_of_buffers(void)
{
	char *addresses = kt_reserve(BUFFERS * KT_PAGE);
	double before = unused_memory();

	for (int i = 0; i < BUFFERS; i++)
		bench_allocate_and_map(addresses + i * KT_PAGE, KT_PAGE, KT_VRAM);
	return (before - unused_memory()) / BUFFERS;
}

void bench_footprint(void)
{
	double plain = cost_of_processes(bench_do_nothing);

	bench_sample("Kernel memory for a process", "KiB",
		     cost_of_processes(bench_open_gpu) - plain);
	kt_gpu(0);
	bench_sample("Kernel memory for a mapped buffer", "KiB", cost_of_buffers());
	bench_sample("Kernel memory for a queue", "KiB", cost_of_queues());
}
