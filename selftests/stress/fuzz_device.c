// SPDX-License-Identifier: GPL-2.0
/*
 * Has the model feed the driver bad ring entries and register values: fuzz_device ROUNDS SEED
 *
 * A job or a probe may fail while the device lies. The kernel must not report
 * anything, every process must end when killed, and a device that is honest
 * again must work again. A lie can make the driver free memory that the device
 * still uses, so this needs an IOMMU.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "kt_pci.h"
#include "stress.h"

#define JOBS 2
#define JOB_MS 2000

static void start_lying(unsigned int pasid)
{
	uint64_t seed = random_bits();

	if (one_in(2))
		kt_model(0, "fault garbage-ih:count=%lu,seed=%lu,pasid=%u", 1 + random_below(2000),
			 seed,
			 pasid);
	if (one_in(2))
		kt_model(0, "fault garbage-wptr:percent=%lu,seed=%lu", 1 + random_below(50), seed);
	if (one_in(2))
		kt_model(0, "fault garbage-registers:percent=%lu,seed=%lu", 1 + random_below(100),
			 seed);
}

/* Any errors are of no interest, except that this process's own PASID is on the entries. */
static int wait_amid_garbage(void *seed)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_PM4);

	random_seed(*(uint64_t *)seed);
	kt_event(KFD_IOC_EVENT_MEMORY, false);
	kt_finish(queue);
	start_lying(kt_pasid(gpu));
	for (int turn = 0; turn < 10; turn++) {
		kt_notify(queue, queue->done);
		kt_submit(queue);
		kt_event_wait(queue->done->event_id, 20);
		kt_queue_update(queue, 100, turn);
	}
	return EXIT_SUCCESS;
}

static void end(pid_t child, unsigned int patience_ms)
{
	if (kt_join_within(child, patience_ms) != -ETIMEDOUT)
		return;
	kill(child, SIGKILL);
	if (kt_join_within(child, 3 * KT_DEADLINE_MS) == -ETIMEDOUT)
		stuck("a killed process");
}

static void lie_to_jobs(void)
{
	pid_t jobs[JOBS];

	for (int i = 0; i < JOBS; i++)
		jobs[i] = job_start(0, random_bits());
	/* The control port takes one user at a time, so this one is not cut short. */
	end(kt_spawn(wait_amid_garbage, &(uint64_t){ random_bits() }), 3 * KT_DEADLINE_MS);
	for (int i = 0; i < JOBS; i++)
		end(jobs[i], JOB_MS);
}

static void lie_to_probe(const struct kt_pci *pci)
{
	kt_unbind(pci);
	start_lying(0);
	if (!kt_bind(pci))
		end(job_start(0, random_bits()), JOB_MS);
}

int main(int argc, char **argv)
{
	struct kt_pci pci = kt_pci(0);
	char *baseline = kt_usage();
	unsigned int rounds;

	if (argc != 3)
		kt_die("usage: fuzz_device ROUNDS SEED");
	rounds = strtoul(argv[1], NULL, 0);
	random_seed(strtoull(argv[2], NULL, 0));

	for (unsigned int round = 1; round <= rounds; round++) {
		if (one_in(4))
			lie_to_probe(&pci);
		else
			lie_to_jobs();
		/* The driver may have given up on the device, or on its interrupts. */
		kt_unbind(&pci);
		kt_model(0, "clear");
		if (kt_bind(&pci) || kt_gpu_works(0))
			kt_die("the GPU does not work after round %u", round);
		if (!kt_usage_returns_to(baseline))
			kt_die("objects have outlived round %u", round);
	}
	fprintf(stderr, "%u rounds, with %lu bad ring entries, pointers and register values\n",
		rounds,
		kt_model_counter(0, "garbage"));
	return EXIT_SUCCESS;
}
