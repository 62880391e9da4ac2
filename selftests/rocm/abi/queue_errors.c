// SPDX-License-Identifier: GPL-2.0
/* Traps and bad packets reach the error callback of their queue, and of no other. */
#include "kt_harness.h"
#include "rt.h"

struct mistake {
	const char *name, *kernel;
	void (*spoil)(hsa_kernel_dispatch_packet_t *packet);
	unsigned int status;
};

static void unknown_type(hsa_kernel_dispatch_packet_t *packet)
{
	packet->header |= 0x7f;
}

static void no_dimensions(hsa_kernel_dispatch_packet_t *packet)
{
	packet->setup = 0;
}

static void too_much_lds(hsa_kernel_dispatch_packet_t *packet)
{
	packet->group_segment_size = KT_MIB;
}

static void no_code(hsa_kernel_dispatch_packet_t *packet)
{
	packet->kernel_object = 0;
}

static void huge_workgroup(hsa_kernel_dispatch_packet_t *packet)
{
	packet->workgroup_size_x = packet->grid_size_x = 2048;
}

static const struct mistake mistakes[] = {
	{ "trap", "trap", NULL, HSA_STATUS_ERROR_EXCEPTION },
	{ "illegal_instruction", "illegal", NULL, HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION },
	{ "unknown_type", "increment", unknown_type, HSA_STATUS_ERROR_INVALID_PACKET_FORMAT },
	{ "no_dimensions", "increment", no_dimensions, HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS },
	{ "too_much_lds", "increment", too_much_lds, HSA_STATUS_ERROR_INVALID_ALLOCATION },
	{ "no_code", "increment", no_code, HSA_STATUS_ERROR_INVALID_CODE_OBJECT },
	{ "huge_workgroup", "increment", huge_workgroup, HSA_STATUS_ERROR_INVALID_ARGUMENT },
};

TEST(reach_the_callback)
{
	struct rt_gpu *gpu = rt_start();
	struct rt_queue *healthy = rt_queue(gpu);
	uint32_t *runs = rt_host_memory(2 * sizeof(*runs));

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		const struct mistake *mistake = &mistakes[i];
		struct rt_queue *queue = rt_queue(gpu);
		hsa_kernel_dispatch_packet_t packet = RT_PACKET(queue, mistake->kernel, 1,
								RT_ARG(runs));

		if (mistake->spoil)
			mistake->spoil(&packet);
		rt_submit(queue, packet);
		RT_LAUNCH(queue, "increment", 1, RT_ARG(runs));
		KT_EVENTUALLY(KT_LOAD(queue->error));
		EXPECT_VALUE(mistake->name, mistake->status, queue->error);
		ASSERT_TRUE(rt_wait(RT_LAUNCH(healthy, "increment", 1, RT_ARG(runs + 1))));
		ASSERT_EQ(HSA_STATUS_SUCCESS, hsa_queue_destroy(queue->hsa));
	}
	EXPECT_VALUE("runs_on_stopped_queues", 0, runs[0]);
	EXPECT_VALUE("runs_on_healthy_queue", ARRAY_SIZE(mistakes), runs[1]);
	EXPECT_VALUE("healthy_queue_error", HSA_STATUS_SUCCESS, healthy->error);
}

TEST_HARNESS_MAIN
