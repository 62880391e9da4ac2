// SPDX-License-Identifier: GPL-2.0
/* A process has one signal page, so each GPU's watchdog also finds what the other has marked. */
#include "kt_event.h"
#include "kt_harness.h"

FIXTURE(idle_gpu) {
	struct kt_queue *queue;
	uint64_t rescues;
	int log;
};

FIXTURE_SETUP(idle_gpu)
{
	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	kt_queue(kt_gpu(0), KT_AQL);
	self->queue = kt_queue(kt_gpu(1), KT_SDMA);
	self->rescues = kt_interrupt_count("rescues");
	self->log = kt_log_open();
}

FIXTURE_TEARDOWN(idle_gpu)
{
	kt_model(1, "clear");
	EXPECT_EQ(self->rescues, kt_interrupt_count("rescues"));
}

TEST_F(idle_gpu, is_not_blamed_beside_a_busy_one)
{
	uint64_t ticks = kt_interrupt_count("ticks");

	while (kt_interrupt_count("ticks") < ticks + 60)
		for (int i = 0; i < 100; i++)
			ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_EQ(0, kt_lines_matching(kt_log_read(self->log), "ring has stalled"));
}

TEST_F(idle_gpu, is_not_blamed_beside_a_stalled_one)
{
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);

	kt_model(1, "fault stall-ih");
	for (int i = 0; i < 20; i++)
		ASSERT_GE(kt_wake_sleeper(self->queue, id), 0);
	EXPECT_LE(kt_lines_matching(kt_log_read(self->log), "ring has stalled"), 1);
}

TEST_HARNESS_MAIN
