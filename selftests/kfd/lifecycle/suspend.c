// SPDX-License-Identifier: GPL-2.0
/* System sleep. The guest's root survives it only under "scripts/vm --suspendable". */
#include "kt_event.h"
#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_pci.h"
#include "kt_smi.h"
#include "kt_svm.h"

#define SIZE (256 * KT_KIB)

FIXTURE(suspend) {};

FIXTURE_VARIANT(suspend) {
	const char *parameters;
};

FIXTURE_VARIANT_ADD(suspend, msi) { "msi=1" };
FIXTURE_VARIANT_ADD(suspend, intx) { "msi=0" };

FIXTURE_SETUP(suspend)
{
	kt_reload(variant->parameters);
	/* All devices go to sleep, and the kernel then turns back by itself. */
	KT_MUST(kt_write_file("platform", "/sys/power/pm_test"));
	KT_MUST(kt_write_file("0", "/sys/module/suspend/parameters/pm_test_delay"));
}

FIXTURE_TEARDOWN(suspend)
{
	KT_MUST(kt_write_file("none", "/sys/power/pm_test"));
}

/* Sleeps, and sees that the model has lost its registers and its VRAM. */
static int sleep_once(void)
{
	uint64_t resets = kt_model_counter(0, "device_resets");

	return kt_write_file("mem", "/sys/power/state") ?:
	       kt_model_counter(0, "device_resets") > resets ? 0 : -ENOMSG;
}

TEST_F_TIMEOUT(suspend, idle, KT_LONG_TIMEOUT)
{
	int events = kt_smi_open(KT_SMI(QUEUE_EVICTION) | KT_SMI(QUEUE_RESTORE) |
				 KT_SMI(GPU_POST_RESET));

	ASSERT_EQ(0, sleep_once());
	EXPECT_EQ(1, kt_lines_matching(kt_smi_line(events, 0), "^9 .* %d$",
				       KFD_QUEUE_EVICTION_TRIGGER_SUSPEND));
	EXPECT_EQ('a', *kt_smi_line(events, 0));
	EXPECT_EQ(0, kt_gpu_works(0));
}

TEST_F_TIMEOUT(suspend, keeps_work_and_memory, KT_LONG_TIMEOUT)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer system = kt_buffer(gpu, SIZE, KT_GTT);
	struct kt_buffer vram = kt_buffer(gpu, SIZE, KT_VRAM);
	struct kt_queue *compute = kt_queue(gpu, KT_AQL), *sdma = kt_queue(gpu, KT_SDMA);
	uint32_t exception = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	uint64_t restores = kt_memory_counter("restores");
	struct kt_interrupts before;
	struct kt_waiter *waiter;
	struct kt_job job;

	kt_pattern_fill(system.cpu, SIZE, 3);
	kt_copy(sdma, vram.address, system.address, SIZE);
	ASSERT_EQ(0, kt_finish(sdma));
	memset(system.cpu, 0, SIZE);
	job = kt_job_start(compute, 2);
	waiter = kt_waiter(job.done->event_id, 0);

	ASSERT_EQ(0, sleep_once());
	before = kt_interrupts();
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_TRUE(kt_waiter_stays(waiter));
	KT_STORE(job.control->release, 1);
	EXPECT_EQ(0, kt_waiter_join(waiter));
	EXPECT_EQ(0, kt_churn_errors(job.control, job.result, job.workgroups));

	EXPECT_TRUE(KT_EVENTUALLY(kt_memory_counter("restores") > restores));
	kt_copy(sdma, system.address, vram.address, SIZE);
	ASSERT_EQ(0, kt_finish(sdma));
	EXPECT_EQ(0, kt_pattern_errors(system.cpu, SIZE, 3));
	EXPECT_EQ(-ETIME, kt_event_wait(exception, 0));
	EXPECT_LT(before.count, kt_interrupts().count);
	EXPECT_EQ(!strcmp(variant->parameters, "msi=1"), kt_interrupts().msi);
}

TEST_F_TIMEOUT(suspend, sends_migrated_pages_home, KT_LONG_TIMEOUT)
{
	struct kt_queue *queue = kt_queue(kt_xnack(true), KT_SDMA);
	char *memory = kt_anonymous(SIZE);

	kt_pattern_fill(memory, SIZE, 3);
	kt_prefetch(memory, SIZE, queue->gpu->id);
	ASSERT_EQ(SIZE, kt_bytes_in_vram(memory, SIZE));
	ASSERT_EQ(0, sleep_once());
	EXPECT_EQ(0, kt_bytes_in_vram(memory, SIZE));
	EXPECT_EQ(0, kt_gpu_pattern_errors(queue, memory, SIZE, 3));
	EXPECT_EQ(SIZE, kt_bytes_in_vram(memory, SIZE));
}

TEST_F_TIMEOUT(suspend, over_a_hung_device, KT_LONG_TIMEOUT)
{
	uint32_t exception = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);

	kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	kt_model(0, "fault freeze-cp");
	ASSERT_EQ(0, sleep_once());
	EXPECT_EQ(0, kt_event_wait(exception, KT_DEADLINE_MS));
	EXPECT_EQ(0, kt_gpu_works(0));
}

TEST_HARNESS_MAIN
