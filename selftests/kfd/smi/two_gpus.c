// SPDX-License-Identifier: GPL-2.0
/* What happens on one GPU is shown for that GPU. */
#include "kt_harness.h"
#include "kt_smi.h"

TEST(work_and_memory_stay_with_their_gpu)
{
	struct kt_gpu *idle, *busy;
	struct kt_job job;
	char *text;
	int events;

	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	idle = kt_gpu(0);
	events = kt_smi_open(KT_SMI(PROCESS_START));
	busy = kt_gpu(1);
	EXPECT_STREQ("", kt_smi_line(events, 0));

	kt_buffer(busy, 3 * KT_MIB, KT_VRAM);
	job = kt_job_start(kt_queue(busy, KT_AQL), 1);
	text = kt_run(NULL, "rkfd-smi; rkfd-smi why %d", getpid());
	/* The signal page is on the first. */
	EXPECT_EQ(1, kt_lines_matching(text, "^%d +%u +0 +0 +32K +0 +0.0s ", getpid(), idle->id));
	EXPECT_EQ(1, kt_lines_matching(text, "^%d +%u +3.0M ", getpid(), busy->id));
	EXPECT_EQ(1, kt_lines_matching(text, " aql "));
	EXPECT_EQ(1, kt_lines_matching(text, "GPU %u, queue 0: packet 0 is a dispatch", busy->id));
	text = kt_run(NULL, "rkfd-smi profile --pid %d -- sleep 0.3", getpid());
	EXPECT_EQ(1, kt_lines_matching(text, "^churn$"));
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_HARNESS_MAIN
