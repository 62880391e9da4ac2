// SPDX-License-Identifier: GPL-2.0
/*
 * Runs mixed jobs amid random kills and injected faults: soak SECONDS SEED
 *
 * No job may get a wrong result or be stuck. One may fail only if its GPU was
 * made to hang during its life, and no fault of interrupts is an excuse.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "kt_pci.h"
#include "stress.h"

#define WORKERS 4
#define STUCK_MS (9 * KT_DEADLINE_MS)
#define FAULT_PERIOD_MS 3000
/* The driver never goes back to a kind of interrupt that has failed, short of a new probe. */
#define EPOCH_MS 120000
/* After the first epoch. Slabs that are partly used come and go. */
#define MOST_GROWTH_KIB 8192

static struct worker {
	pid_t pid;
	unsigned int gpu;
	uint64_t started_ms, kill_ms;
	bool killed, excused;
} workers[WORKERS];

static struct {
	unsigned int right, killed, lost, faults, hangs;
} totals;

static unsigned int gpu_count;
static bool hung[KT_MAX_GPUS];

static void start(struct worker *worker)
{
	*worker = (struct worker){ .gpu = random_below(gpu_count), .started_ms = kt_now_ms() };
	worker->kill_ms = one_in(5) ? worker->started_ms + random_below(1000) : UINT64_MAX;
	worker->excused = hung[worker->gpu];
	worker->pid = job_start(worker->gpu, random_bits());
}

static void judge(struct worker *worker, int status)
{
	if (!status)
		totals.right++;
	else if (status == JOB_WRONG)
		kt_die("job %d got a wrong result", worker->pid);
	else if (worker->killed && status == 128 + SIGKILL)
		totals.killed++;
	else if (worker->excused)
		totals.lost++;
	else
		kt_die("job %d failed with status %d on a GPU that had not hung", worker->pid,
		       status);
	worker->pid = 0;
}

static void supervise(struct worker *worker)
{
	int status = kt_join_within(worker->pid, 20);

	if (status != -ETIMEDOUT)
		judge(worker, status);
	else if (kt_now_ms() > worker->started_ms + STUCK_MS)
		stuck("a job");
	else if (kt_now_ms() > worker->kill_ms)
		worker->killed = !kill(worker->pid, SIGKILL);
}

static void hang(unsigned int gpu)
{
	if (one_in(2))
		kt_model(gpu, "fault fail-queue-reset");
	kt_model(gpu, "fault %s", one_in(2) ? "ignore-preempt" : "freeze-cp");
	hung[gpu] = true;
	totals.hangs++;
	for (int i = 0; i < WORKERS; i++)
		workers[i].excused |= workers[i].gpu == gpu;
}

static void change_fault(unsigned int gpu)
{
	static const char *const faults[] = {
		"drop-msi:percent=30", "drop-irq:percent=30", "stall-ih", "overflow-ih:percent=2",
		"garbage-ih:count=500,pasid=0", "storm:rate=20000,count=20000",
		"spurious-intx:rate=100",
	};

	kt_model(gpu, "clear");
	/* A job that has run to its end shows that no reset is still to come. */
	if (hung[gpu]) {
		hung[gpu] = kt_gpu_works(gpu) != 0;
	} else if (one_in(10)) {
		hang(gpu);
	} else if (one_in(2)) {
		kt_model(gpu, "fault %s", faults[random_below(COUNT_OF(faults))]);
		totals.faults++;
	}
}

static void run_jobs(uint64_t end_ms)
{
	uint64_t fault_ms = 0;

	while (kt_now_ms() < end_ms) {
		for (int i = 0; i < WORKERS; i++)
			(workers[i].pid ? supervise : start)(&workers[i]);
		if (kt_now_ms() > fault_ms) {
			change_fault(random_below(gpu_count));
			fault_ms = kt_now_ms() + random_below(FAULT_PERIOD_MS);
		}
	}
	for (unsigned int gpu = 0; gpu < gpu_count; gpu++)
		kt_model(gpu, "clear");
	for (int i = 0; i < WORKERS; i++)
		while (workers[i].pid)
			supervise(&workers[i]);
}

static void probe_again(void)
{
	struct kt_pci devices[KT_MAX_GPUS];

	for (unsigned int gpu = 0; gpu < gpu_count; gpu++)
		devices[gpu] = kt_pci(gpu);
	/* In order, so that each keeps its place in the topology. */
	for (unsigned int gpu = 0; gpu < gpu_count; gpu++) {
		KT_MUST(kt_unbind(&devices[gpu]));
		KT_MUST(kt_bind(&devices[gpu]));
		hung[gpu] = false;
	}
}

/* The kernel's memory that nothing can reclaim, in KiB. */
static uint64_t kernel_memory(void)
{
	uint64_t slab, vmalloc;
	char text[KT_PAGE];

	KT_MUST(kt_read_file(text, sizeof(text), "/proc/meminfo"));
	KT_MUST(kt_find_value(text, "SUnreclaim:", &slab));
	KT_MUST(kt_find_value(text, "VmallocUsed:", &vmalloc));
	return slab + vmalloc;
}

int main(int argc, char **argv)
{
	uint64_t start_ms = kt_now_ms(), end_ms, first_kib = 0;
	char *baseline = kt_usage();

	if (argc != 3)
		kt_die("usage: soak SECONDS SEED");
	end_ms = start_ms + 1000 * strtoull(argv[1], NULL, 0);
	random_seed(strtoull(argv[2], NULL, 0));
	gpu_count = kt_gpu_count();

	while (kt_now_ms() < end_ms) {
		run_jobs(kt_now_ms() + EPOCH_MS < end_ms ? kt_now_ms() + EPOCH_MS : end_ms);
		if (!kt_usage_returns_to(baseline))
			kt_die("objects have outlived their processes");
		first_kib = first_kib ?: kernel_memory();
		if (kernel_memory() > first_kib + MOST_GROWTH_KIB)
			kt_die("the kernel has grown from %lu KiB to %lu", first_kib, kernel_memory());
		fprintf(stderr,
			"%lu s: %u jobs right, %u killed, %u lost to %u hangs; %u other faults; %lu KiB\n",
			(kt_now_ms() - start_ms) / 1000, totals.right, totals.killed, totals.lost,
			totals.hangs, totals.faults, kernel_memory());
		probe_again();
	}
	return totals.right ? EXIT_SUCCESS : EXIT_FAILURE;
}
