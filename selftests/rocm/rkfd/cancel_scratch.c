// SPDX-License-Identifier: GPL-2.0
/* Cancelling a dispatch for which ROCr has been asked for scratch memory, and has yet to look. */
#include <hsa/amd_hsa_queue.h>

#include "kt_harness.h"
#include "rt.h"

#define WORKGROUPS 512

FIXTURE(scratch) {
	bool blocked, released;
};

FIXTURE_VARIANT(scratch) {
	const char *kernel;
};

FIXTURE_VARIANT_ADD(scratch, kept) { "scratch_256" };
/* ROCr sizes so much by the packet's grid, and takes it back after one dispatch. */
FIXTURE_VARIANT_ADD(scratch, used_once) { "scratch_32k" };

FIXTURE_SETUP(scratch) {}
FIXTURE_TEARDOWN(scratch) {}

/* Runs on the thread that also serves requests for scratch memory. */
static bool block(hsa_signal_value_t value, void *argument)
{
	FIXTURE_DATA(scratch) *self = argument;

	KT_STORE(self->blocked, true);
	KT_EVENTUALLY(KT_LOAD(self->released));
	return false;
}

TEST_F(scratch, cancel_while_waiting_for_it)
{
	struct rt_queue *queue = rt_queue(rt_start());
	hsa_signal_t request = ((amd_queue_t *)queue->hsa)->queue_inactive_signal, done;
	size_t size = WORKGROUPS * KT_WORKGROUP * sizeof(uint32_t);
	uint32_t *sums = rt_host_memory(size);
	hsa_kernel_dispatch_packet_t packet = RT_PACKET(queue, variant->kernel, WORKGROUPS,
							RT_ARG(sums), 2);
	struct rkfd_ioctl_cancel_dispatch_args args = {
		.ring_base_address = (uintptr_t)queue->hsa->base_address,
		.packet_index = hsa_queue_load_write_index_relaxed(queue->hsa),
	};

	RT_MUST(hsa_amd_signal_async_handler(rt_signal(), HSA_SIGNAL_CONDITION_EQ, 1, block, self));
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(self->blocked)));
	done = rt_submit(queue, packet);
	ASSERT_TRUE(KT_EVENTUALLY(hsa_signal_load_scacquire(request)));
	ASSERT_EQ(0, kt_ioctl(RKFD_IOC_CANCEL_DISPATCH, &args));
	EXPECT_EQ(RKFD_CANCEL_WAS_WAITING, args.outcome);
	KT_STORE(self->released, true);

	ASSERT_TRUE(rt_wait(done));
	EXPECT_EQ(0, kt_words_other_than(sums, size, 0));
	ASSERT_TRUE(rt_wait(RT_LAUNCH(queue, variant->kernel, 1, RT_ARG(sums), 2)));
	EXPECT_EQ(2 * 5 + 1, sums[5]);
	EXPECT_EQ(HSA_STATUS_SUCCESS, queue->error);
}

TEST_HARNESS_MAIN
