// SPDX-License-Identifier: GPL-2.0
/* GPU page faults, as ROCr's system event handler sees them. */
#include "kt_harness.h"
#include "rt.h"

static hsa_amd_gpu_memory_fault_info_t fault;
static bool faulted;

static hsa_status_t record_fault(const hsa_amd_event_t *event, void *unused)
{
	if (event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT) {
		fault = event->memory_fault;
		KT_STORE(faulted, true);
	}
	return HSA_STATUS_SUCCESS;
}

FIXTURE(page_fault) {
	struct rt_queue *queue;
};

FIXTURE_SETUP(page_fault)
{
	self->queue = rt_queue(rt_start());
	RT_MUST(hsa_amd_register_system_event_handler(record_fault, NULL));
}

FIXTURE_TEARDOWN(page_fault)
{
	EXPECT_EQ(self->queue->gpu->agent.handle, fault.agent.handle);
}

TEST_F(page_fault, not_present)
{
	char *hole = kt_reserve(KT_PAGE);

	kt_allow_vm_faults();
	RT_LAUNCH(self->queue, "copy", 1, RT_ARG(rt_host_memory(KT_PAGE)), RT_ARG(hole + 64), 1);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(faulted)));
	EXPECT_EQ(RT_ARG(hole), fault.virtual_address);
	EXPECT_VALUE("reason", HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT, fault.fault_reason_mask);
}

TEST_HARNESS_MAIN
