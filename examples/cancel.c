// SPDX-License-Identifier: GPL-2.0
/*
 * Cancels an endless kernel on a queue that unmodified ROCr made, then reuses the queue.
 *
 * The rt_* helpers, from selftests/rocm/lib, are ordinary ROCr set-up. All that
 * is special to rkfd is in cancel_dispatch(). Cancelling rests on firmware behaviour
 * that the model infers. To run it:
 *
 *   scripts/build rocm && scripts/vm -- sh -c '$RKFD_BUILD/rocm/rkfd/cancel_example'
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rkfd.h>

#include "rt.h"

#define WORKGROUPS 4

/* Returns one of RKFD_CANCEL_ALREADY_FINISHED, _WAS_WAITING and _WAS_RUNNING, or -1. */
static int cancel_dispatch(const hsa_queue_t *queue, uint64_t packet_index)
{
	/* ROCr keeps the queue's id to itself, but the ring names the queue as well. */
	struct rkfd_ioctl_cancel_dispatch_args args = {
		.ring_base_address = (uintptr_t)queue->base_address,
		.packet_index = packet_index,
	};
	/* Every open in a process reaches the context that ROCr uses. */
	int kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
	int result = ioctl(kfd, RKFD_IOC_CANCEL_DISPATCH, &args);

	if (result)
		perror("RKFD_IOC_CANCEL_DISPATCH");
	close(kfd);
	return result ? -1 : (int)args.outcome;
}

int main(void)
{
	struct rt_queue *queue = rt_queue(rt_start());
	struct kt_control *control = rt_host_memory(sizeof(*control));
	uint32_t *counter = rt_host_memory(sizeof(*counter));
	uint64_t index = hsa_queue_load_write_index_relaxed(queue->hsa);
	/* "spin" waits for control->release, which nobody sets. */
	hsa_signal_t endless = RT_LAUNCH(queue, "spin", WORKGROUPS, RT_ARG(control));

	if (!kt_beating(control))
		return EXIT_FAILURE;
	printf("packet %lu is running, and will never end\n", index);

	if (cancel_dispatch(queue->hsa, index) != RKFD_CANCEL_WAS_RUNNING || !rt_wait(endless))
		return EXIT_FAILURE;
	printf("cancelled: its completion signal has fired\n");

	if (!rt_wait(RT_LAUNCH(queue, "increment", WORKGROUPS, RT_ARG(counter))))
		return EXIT_FAILURE;
	printf("the next kernel on that queue ran %u of %u workgroups\n", *counter, WORKGROUPS);
	return *counter == WORKGROUPS && kt_still(control) ? EXIT_SUCCESS : EXIT_FAILURE;
}
