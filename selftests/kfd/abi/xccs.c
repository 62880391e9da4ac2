// SPDX-License-Identifier: GPL-2.0
/* A GPU with two XCCs, which share the work of each queue. */
#include "kt_harness.h"

#define WORKGROUPS 101
#define PRED_EXEC 0x23

FIXTURE(xccs) {
	struct kt_gpu *gpu;
	struct kt_buffer page;
};

FIXTURE_SETUP(xccs)
{
	self->gpu = kt_gpu(0);
	if (self->gpu->xccs != 2)
		SKIP(return, "needs --xccs 2");
	self->page = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
}

FIXTURE_TEARDOWN(xccs)
{
}

/* Runs a dispatch, and gives a byte for each XCC with a bit for each compute unit that took part. */
static uint32_t units_used(struct kt_queue *queue, const struct kt_buffer *page)
{
	uint32_t used = 0;

	KT_LAUNCH(queue, "where", WORKGROUPS, { page->address });
	KT_MUST(kt_finish(queue));
	for (unsigned int i = 0; i < WORKGROUPS; i++)
		used |= 1 << (page->words[i] >> 8) * 8 << (page->words[i] & 7);
	return used;
}

static uint32_t units_under(struct kt_queue *queue, const struct kt_buffer *page, uint32_t mask)
{
	KT_MUST(KT_IOCTL(SET_CU_MASK, set_cu_mask, queue->args.queue_id, 32, (uintptr_t)&mask));
	return units_used(queue, page);
}

TEST_F(xccs, workgroups_are_dealt_in_turn)
{
	EXPECT_VALUE("used", 0x303, units_used(kt_queue(self->gpu, KT_AQL), &self->page));
	for (unsigned int i = 1; i < WORKGROUPS; i++)
		EXPECT_NE(self->page.words[i - 1] >> 8, self->page.words[i] >> 8);
}

TEST_F(xccs, mask_goes_through_them_in_turn)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);

	EXPECT_VALUE("crosswise", 0x201, units_under(queue, &self->page, 0x9));
	EXPECT_VALUE("none_of_the_second", 0x302, units_under(queue, &self->page, 0x4));
}

TEST_F(xccs, pm4_queue_runs_in_the_one_that_it_names)
{
	for (unsigned int xcc = 0; xcc < 2; xcc++) {
		struct kt_queue queue;

		kt_queue_prepare(&queue, self->gpu, KT_PM4);
		queue.args.queue_percentage |= xcc << 8;
		ASSERT_EQ(0, kt_queue_start(&queue));
		EXPECT_EQ(3 << 8 * xcc, units_used(&queue, &self->page));
		for (unsigned int chosen = 0; chosen < 2; chosen++) {
			KT_EMIT(&queue, KT_PM4_HEADER(PRED_EXEC, 1), 1 << (24 + chosen) | 5);
			kt_pm4_write(&queue, self->page.address, chosen);
		}
		ASSERT_EQ(0, kt_finish(&queue));
		EXPECT_EQ(xcc, self->page.words[0]);
	}
}

/* With one workgroup in each dispatch, one XCC is always done first. */
TEST_F(xccs, packets_end_when_both_have_done_their_share)
{
	for (unsigned int round = 0; round < 2; round++) {
		struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
		struct kt_job job = kt_job_start(queue, 1);

		KT_LAUNCH(queue, "increment", 2, { self->page.address });
		kt_submit(queue);
		ASSERT_EQ(0, kt_queue_update(queue, 100, 8));
		EXPECT_TRUE(kt_beating(job.control));
		EXPECT_EQ(1, KT_LOAD(job.done->value));
		EXPECT_EQ(2 * round, KT_LOAD(self->page.words[0]));
		ASSERT_EQ(0, kt_job_finish(&job));
		ASSERT_EQ(0, kt_finish(queue));
	}
	EXPECT_VALUE("runs", 4, self->page.words[0]);
}

TEST_F(xccs, each_workgroup_runs_once_through_preemptions)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	unsigned int total = 0;

	for (unsigned int round = 0; round < 30; round++) {
		for (unsigned int i = 0; i < 6; i++) {
			unsigned int workgroups = i % 2 ? 20001 : 1;

			KT_LAUNCH(queue, "increment", workgroups, { self->page.address },
				  .concurrent = i % 3);
			total += workgroups;
		}
		kt_submit(queue);
		ASSERT_EQ(0, kt_queue_update(queue, 100, round % 16));
		ASSERT_EQ(0, kt_finish(queue));
	}
	EXPECT_VALUE("runs", total, self->page.words[0]);
}

TEST_HARNESS_MAIN
