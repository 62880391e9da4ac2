// SPDX-License-Identifier: GPL-2.0
/*
 * Copies a vector with a GPU kernel, through unmodified ROCr, and checks every element.
 *
 * ROCr spins on a signal before it sleeps, so a quick kernel would pass with no
 * working interrupt. This kernel is held back until its waiter is asleep in the
 * driver, and the interrupt count has to rise before that thread is awake again.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rt.h"

#define ELEMENTS (256 * 1024)
#define SIZE (ELEMENTS * sizeof(uint32_t))
#define SEED 1

struct gate {
	struct kt_control *control;
	pid_t waiter;
	uint64_t interrupts_when_opened;
};

static void *open_once_asleep(void *argument)
{
	struct gate *gate = argument;

	if (!KT_EVENTUALLY(KT_LOAD(gate->control->started)))
		kt_die("the kernel does not start");
	if (!KT_EVENTUALLY(kt_asleep_in_wait(gate->waiter)))
		kt_die("the waiter does not sleep in the driver");
	gate->interrupts_when_opened = kt_interrupts().count;
	KT_STORE(gate->control->release, 1);
	return NULL;
}

int main(void)
{
	struct rt_gpu *gpu = rt_start();
	struct rt_queue *queue = rt_queue(gpu);
	struct gate gate = { rt_host_memory(sizeof(*gate.control)), gettid() };
	void *input = rt_host_memory(SIZE), *output = rt_host_memory(SIZE);
	void *from = rt_vram(gpu, SIZE), *to = rt_vram(gpu, SIZE);
	struct kt_interrupts interrupts;
	hsa_signal_t done;
	pthread_t opener;
	char name[64];
	size_t errors;

	RT_MUST(hsa_agent_get_info(gpu->agent, HSA_AGENT_INFO_NAME, name));
	kt_pattern_fill(input, SIZE, SEED);
	rt_copy(gpu, from, input, SIZE);

	done = RT_LAUNCH(queue, "gated_copy", ELEMENTS / KT_WORKGROUP, RT_ARG(to), RT_ARG(from),
			 ELEMENTS, RT_ARG(gate.control));
	KT_MUST(-pthread_create(&opener, NULL, open_once_asleep, &gate));
	if (!rt_wait(done))
		kt_die("the completion signal did not wake its waiter");
	interrupts = kt_interrupts();
	pthread_join(opener, NULL);
	if (interrupts.count == gate.interrupts_when_opened)
		kt_die("the waiter woke without an interrupt");

	rt_copy(gpu, output, to, SIZE);
	errors = kt_pattern_errors(output, SIZE, SEED);
	RT_MUST(hsa_signal_destroy(done));
	RT_MUST(hsa_queue_destroy(queue->hsa));
	RT_MUST(hsa_shut_down());

	printf("vector copy on %s: %zu of %u elements right\n", name, ELEMENTS - errors, ELEMENTS);
	printf("interrupts: %s, %lu in all, %lu while asleep on the kernel\n",
	       interrupts.msi ? "MSI" : "INTx", interrupts.count,
	       interrupts.count - gate.interrupts_when_opened);
	return errors ? EXIT_FAILURE : EXIT_SUCCESS;
}
