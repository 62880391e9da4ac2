// SPDX-License-Identifier: GPL-2.0
/* RKFD_IOC_CANCEL_DISPATCH. */
#include "kt_harness.h"

#define WORKGROUPS 2

FIXTURE(cancel) {
	struct kt_queue *queue;
	/* For "increment". */
	uint32_t *runs;
	uint64_t lost[4];
	struct rkfd_ioctl_cancel_dispatch_args args;
};

FIXTURE_SETUP(cancel)
{
	self->queue = kt_queue(kt_gpu(0), KT_AQL);
	self->runs = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT).words;
}

/* Whatever happened, the queue still works. */
FIXTURE_TEARDOWN(cancel)
{
	if (!_metadata->exit_code)
		EXPECT_EQ(0, kt_finish(self->queue));
}

static void name_packet(FIXTURE_DATA(cancel) *self, uint64_t packet)
{
	self->args = (struct rkfd_ioctl_cancel_dispatch_args){
		.queue_id = self->queue->args.queue_id,
		.packet_index = packet,
		.lost_ptr = (uintptr_t)self->lost,
		.num_lost = ARRAY_SIZE(self->lost),
	};
}

/* The outcome, or an error. */
static int request(FIXTURE_DATA(cancel) *self)
{
	return kt_ioctl(RKFD_IOC_CANCEL_DISPATCH, &self->args) ?: (int)self->args.outcome;
}

static int cancel(FIXTURE_DATA(cancel) *self, uint64_t packet, uint32_t flags)
{
	name_packet(self, packet);
	self->args.flags = flags;
	return request(self);
}

static uint64_t increment(FIXTURE_DATA(cancel) *self, unsigned int counter, struct kt_signal *done)
{
	return KT_LAUNCH(self->queue, "increment", 1, { (uintptr_t)&self->runs[counter] },
			 .completion = done);
}

/* A signal that fired twice would be below zero. */
static bool fires_once(struct kt_signal *signal)
{
	return !kt_signal_wait(signal, KT_DEADLINE_MS) && !signal->value;
}

TEST_F(cancel, running)
{
	struct kt_job job;

	increment(self, 0, NULL);
	job = kt_job_start(self->queue, WORKGROUPS);
	increment(self, 1, NULL);
	kt_submit(self->queue);

	ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, cancel(self, job.packet, 0));
	EXPECT_EQ(0, self->args.num_lost);
	EXPECT_TRUE(kt_still(job.control));
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(fires_once(job.done));
	EXPECT_EQ(0, job.control->finished);
	EXPECT_EQ(1, self->runs[0]);
	EXPECT_EQ(1, self->runs[1]);
}

TEST_F(cancel, running_with_workgroups_yet_to_start)
{
	struct kt_job job = kt_job_start(self->queue, 512);

	ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, cancel(self, job.packet, 0));
	KT_STORE(job.control->release, 1);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(fires_once(job.done));
	EXPECT_EQ(0, job.control->finished);
}

TEST_F(cancel, running_on_a_paused_queue)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);

	ASSERT_EQ(0, kt_queue_update(self->queue, 0, 7));
	ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, cancel(self, job.packet, 0));
	ASSERT_EQ(0, kt_queue_update(self->queue, 100, 7));
	EXPECT_TRUE(fires_once(job.done));
	EXPECT_TRUE(kt_still(job.control));
}

TEST_F(cancel, waiting_behind_a_kernel)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);
	struct kt_signal *done = kt_signal(kt_gpu(0));
	uint64_t packet = increment(self, 0, done);

	increment(self, 1, NULL);
	kt_submit(self->queue);
	ASSERT_EQ(RKFD_CANCEL_WAS_WAITING, cancel(self, packet, 0));
	EXPECT_EQ(0, self->args.num_lost);
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_EQ(0, kt_job_finish(&job));
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(fires_once(done));
	EXPECT_EQ(0, self->runs[0]);
	EXPECT_EQ(1, self->runs[1]);
}

TEST_F(cancel, waiting_behind_a_barrier)
{
	struct kt_signal *gate = kt_signal(kt_gpu(0)), *done = kt_signal(kt_gpu(0));
	uint64_t packet;

	kt_aql_barrier(self->queue, KT_AQL_AND, gate, NULL, NULL);
	packet = increment(self, 0, done);
	increment(self, 1, NULL);
	kt_submit(self->queue);
	ASSERT_EQ(RKFD_CANCEL_WAS_WAITING, cancel(self, packet, 0));
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_EQ(0, KT_LOAD(self->runs[1]));

	KT_STORE(gate->value, 0);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(fires_once(done));
	EXPECT_EQ(0, self->runs[0]);
	EXPECT_EQ(1, self->runs[1]);
}

TEST_F(cancel, finished)
{
	struct kt_signal *done = kt_signal(kt_gpu(0));
	uint64_t packet = increment(self, 0, done);
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);

	EXPECT_EQ(RKFD_CANCEL_ALREADY_FINISHED, cancel(self, packet, 0));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_TRUE(fires_once(done));
	EXPECT_EQ(1, self->runs[0]);
}

TEST_F(cancel, finished_while_an_earlier_one_runs)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);
	struct kt_job quick = kt_job_append(self->queue, 1, true);
	int outcome;

	quick.control->release = 1;
	kt_submit(self->queue);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(quick.control->finished)));
	/* The hardware retires packets in order, so this one may still count as running. */
	outcome = cancel(self, quick.packet, 0);
	EXPECT_TRUE(outcome == RKFD_CANCEL_ALREADY_FINISHED || outcome == -EBUSY);
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_EQ(0, kt_job_finish(&quick));
}

static void start_three(FIXTURE_DATA(cancel) *self, struct kt_job jobs[3])
{
	for (int i = 0; i < 3; i++)
		jobs[i] = kt_job_append(self->queue, WORKGROUPS, true);
	increment(self, 0, NULL);
	kt_submit(self->queue);
	for (int i = 0; i < 3; i++)
		if (!kt_beating(jobs[i].control))
			kt_die("the dispatches do not overlap");
}

TEST_F(cancel, refuses_to_lose_others)
{
	struct kt_job jobs[3];

	start_three(self, jobs);
	ASSERT_EQ(-EBUSY, cancel(self, jobs[1].packet, 0));
	ASSERT_EQ(2, self->args.num_lost);
	EXPECT_EQ(jobs[0].packet, self->lost[0]);
	EXPECT_EQ(jobs[2].packet, self->lost[1]);

	/* The count is whole even if the room is not. */
	name_packet(self, jobs[0].packet);
	self->args.num_lost = 1;
	self->lost[1] = 77;
	EXPECT_EQ(-EBUSY, request(self));
	EXPECT_EQ(2, self->args.num_lost);
	EXPECT_EQ(77, self->lost[1]);

	for (int i = 0; i < 3; i++)
		EXPECT_EQ(0, kt_job_finish(&jobs[i]));
}

TEST_F(cancel, loses_others_when_told)
{
	struct kt_job jobs[3];

	start_three(self, jobs);
	ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, cancel(self, jobs[1].packet, RKFD_CANCEL_FORCE));
	ASSERT_EQ(2, self->args.num_lost);
	EXPECT_EQ(jobs[0].packet, self->lost[0]);
	EXPECT_EQ(jobs[2].packet, self->lost[1]);
	ASSERT_EQ(0, kt_finish(self->queue));
	for (int i = 0; i < 3; i++) {
		EXPECT_TRUE(fires_once(jobs[i].done));
		EXPECT_EQ(0, jobs[i].control->finished);
	}
	EXPECT_EQ(1, self->runs[0]);
}

TEST_F(cancel, spares_other_queues_and_processes)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct kt_job sibling = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), WORKGROUPS);
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);

	ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, cancel(self, job.packet, 0));
	EXPECT_TRUE(kt_beating(sibling.control));
	EXPECT_EQ(0, kt_job_finish(&sibling));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

/* The packets are at the ring's last place and, after the wrap, at its first. */
TEST_F(cancel, across_the_wrap)
{
	size_t capacity = self->queue->args.ring_size / sizeof(union kt_aql_packet);

	while (self->queue->written < 2 * capacity - 1)
		increment(self, 0, NULL);
	for (int i = 0; i < 2; i++) {
		struct kt_job job = kt_job_start(self->queue, WORKGROUPS);

		EXPECT_EQ(RKFD_CANCEL_ALREADY_FINISHED, cancel(self, job.packet - capacity, 0));
		ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, cancel(self, job.packet, 0));
		EXPECT_TRUE(fires_once(job.done));
	}
	EXPECT_EQ(2 * capacity - 1, self->runs[0]);
}

/* Whichever side wins, the answer is true and the signal fires once. */
TEST_F(cancel, races_with_completion)
{
	const uint32_t workgroups = 64;
	struct kt_signal *done = kt_signal(kt_gpu(0));

	for (unsigned int round = 0; round < kt_count(50, 1000); round++) {
		uint64_t packet;
		int outcome;

		self->runs[0] = 0;
		done->value = 1;
		packet = KT_LAUNCH(self->queue, "increment", workgroups, { (uintptr_t)self->runs },
				   .completion = done);
		kt_submit(self->queue);
		usleep(round % 10 * 50);
		outcome = cancel(self, packet, 0);
		ASSERT_EQ(0, kt_finish(self->queue));
		ASSERT_TRUE(fires_once(done));
		if (outcome == RKFD_CANCEL_ALREADY_FINISHED) {
			ASSERT_EQ(workgroups, self->runs[0]);
		} else if (outcome == RKFD_CANCEL_WAS_WAITING) {
			ASSERT_EQ(0, self->runs[0]);
		} else {
			ASSERT_EQ(RKFD_CANCEL_WAS_RUNNING, outcome);
			ASSERT_LE(self->runs[0], workgroups);
		}
	}
}

TEST_F(cancel, refused)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);
	uint64_t barrier = kt_aql_barrier(self->queue, KT_AQL_AND, NULL, NULL, NULL);

	kt_submit(self->queue);
	EXPECT_EQ(-EINVAL, cancel(self, barrier, 0));
	EXPECT_EQ(-EINVAL, cancel(self, barrier + 1, 0));
	EXPECT_EQ(-EINVAL, cancel(self, UINT64_MAX, 0));
	EXPECT_EQ(-EINVAL, cancel(self, job.packet, 1u << 31));

	name_packet(self, job.packet);
	self->args.queue_id = 999;
	EXPECT_EQ(-EINVAL, request(self));
	self->args.queue_id = kt_queue(kt_gpu(0), KT_PM4)->args.queue_id;
	EXPECT_EQ(-EINVAL, request(self));
	name_packet(self, job.packet);
	self->args.ring_base_address = (uintptr_t)self->runs;
	EXPECT_EQ(-EINVAL, request(self));
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_HARNESS_MAIN
