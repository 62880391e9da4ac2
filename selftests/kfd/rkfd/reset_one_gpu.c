// SPDX-License-Identifier: GPL-2.0
/* A device reset leaves the other GPUs running. */
#include "kt_harness.h"

TEST(others_keep_running)
{
	struct kfd_event_data exception = {};
	struct kt_neighbour *neighbour;
	struct kt_queue *doomed;
	uint64_t resets[2];
	struct kt_job job;

	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	for (int i = 0; i < 2; i++)
		resets[i] = kt_model_counter(i, "device_resets");
	neighbour = kt_neighbour_start(0);
	ASSERT_TRUE(KT_EVENTUALLY(kt_asleep_in_wait(neighbour->pid)));
	exception.event_id = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	doomed = kt_queue(kt_gpu(1), KT_AQL);
	kt_job_start(doomed, 1);

	kt_model(1, "fault freeze-cp");
	kt_queue_destroy(doomed);
	ASSERT_EQ(0, kt_events_wait(&exception, 1, true, KT_DEADLINE_MS));
	EXPECT_EQ(kt_gpu(1)->id, exception.hw_exception_data.gpu_id);
	EXPECT_EQ(resets[0], kt_model_counter(0, "device_resets"));
	EXPECT_TRUE(KT_EVENTUALLY(kt_model_counter(1, "device_resets") == resets[1] + 1));

	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_EQ(0, kt_neighbour_finish(kt_neighbour_start(1)));
}

TEST_HARNESS_MAIN
