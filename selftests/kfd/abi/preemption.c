// SPDX-License-Identifier: GPL-2.0
/* Stopping queues in the middle of their work: pausing, destroying, and taking turns. */
#include "kt_queue_types.h"

#define WORKGROUPS 4

ANY_QUEUE_FIXTURE(queue);

TEST_F(queue, paused_keeps_its_work)
{
	EXPECT_RESULT("pause", 0, kt_queue_update(self->queue, 0, 7));
	kt_fill(self->queue, self->page.address, 42, KT_PAGE);
	kt_submit(self->queue);
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("written_while_paused", 0, kt_words_other_than(self->page.cpu, KT_PAGE, 0));

	/* No doorbell follows: the driver has to notice the work. */
	EXPECT_RESULT("resume", 0, kt_queue_update(self->queue, 100, 7));
	EXPECT_TRUE(KT_EVENTUALLY(!kt_words_other_than(self->page.cpu, KT_PAGE, 42)));
}

TEST_F(queue, created_paused)
{
	struct kt_signal *signal = kt_signal(self->gpu);
	struct kt_queue queue;

	kt_queue_prepare_like(&queue, self->queue);
	queue.args.queue_percentage = 0;
	ASSERT_EQ(0, kt_queue_start(&queue));
	kt_notify(&queue, signal);
	kt_submit(&queue);
	EXPECT_RESULT("paused", -ETIME, kt_signal_wait(signal, KT_QUIET_MS));
	ASSERT_EQ(0, kt_queue_update(&queue, 100, 7));
	EXPECT_RESULT("resumed", 0, kt_signal_wait(signal, KT_DEADLINE_MS));
}

/* Makes @queue wait until @gate's value is 0. */
static void await(struct kt_queue *queue, struct kt_signal *gate)
{
	if (queue->args.queue_type == KT_AQL)
		kt_aql_barrier(queue, KT_AQL_AND, gate, NULL, NULL);
	else if (queue->args.queue_type == KT_PM4)
		kt_pm4_wait(queue, (uintptr_t)&gate->value, 0);
	else
		kt_sdma_wait(queue, (uintptr_t)&gate->value, 0);
}

/* Leaves @queue blocked between two writes, of 1 and then of 2. */
static struct kt_signal *block(struct kt_queue *queue, uint32_t *word)
{
	struct kt_signal *gate = kt_signal(queue->gpu);

	kt_fill(queue, (uintptr_t)word, 1, sizeof(*word));
	await(queue, gate);
	kt_fill(queue, (uintptr_t)(word + 1), 2, sizeof(*word));
	kt_submit(queue);
	if (!KT_EVENTUALLY(KT_LOAD(*word) == 1))
		kt_die("the queue does not start");
	return gate;
}

TEST_F(queue, paused_in_a_wait)
{
	uint32_t *words = self->page.words;
	struct kt_signal *gate = block(self->queue, words);

	EXPECT_RESULT("pause", 0, kt_queue_update(self->queue, 0, 7));
	words[0] = 0;
	KT_STORE(gate->value, 0);
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("written_while_paused", 0, KT_LOAD(words[1]));
	EXPECT_RESULT("resume", 0, kt_queue_update(self->queue, 100, 7));
	EXPECT_RESULT("finish", 0, kt_finish(self->queue));
	EXPECT_VALUE("replayed", 0, words[0]);
	EXPECT_VALUE("continued", 2, words[1]);
}

TEST_F(queue, destroyed_in_a_wait)
{
	struct kt_signal *gate = block(self->queue, self->page.words);

	EXPECT_RESULT("destroy", 0, kt_queue_destroy(self->queue));
	KT_STORE(gate->value, 0);
	kt_submit(self->queue);
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("written_afterwards", 0, KT_LOAD(self->page.words[1]));
}

COMPUTE_QUEUE_FIXTURE(compute);

TEST_F(compute, paused_in_a_kernel)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);

	for (int round = 0; round < 3; round++) {
		ASSERT_EQ(0, kt_queue_update(self->queue, 0, 7));
		EXPECT_TRUE(kt_still(job.control));
		ASSERT_EQ(0, kt_queue_update(self->queue, 100, 7));
		ASSERT_TRUE(kt_beating(job.control));
	}
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

/* Some workgroups have not begun when the queue stops, as they do not all fit. */
TEST_F(compute, paused_in_a_large_kernel)
{
	uint32_t wave_slots = kt_node_property(self->gpu->node, "simd_count") *
			      kt_node_property(self->gpu->node, "max_waves_per_simd");
	struct kt_job job = kt_job_start(self->queue, 2 * wave_slots);

	ASSERT_EQ(0, kt_queue_update(self->queue, 0, 7));
	EXPECT_LT(KT_LOAD(job.control->started), job.workgroups);
	ASSERT_EQ(0, kt_queue_update(self->queue, 100, 7));
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

TEST_F(compute, destroyed_in_a_kernel)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);

	EXPECT_RESULT("destroy", 0, kt_queue_destroy(self->queue));
	KT_STORE(job.control->release, 1);
	EXPECT_TRUE(kt_still(job.control));
	EXPECT_VALUE("finished", 0, KT_LOAD(job.control->finished));
	EXPECT_VALUE("completion", 1, KT_LOAD(job.done->value));
	EXPECT_RESULT("next_queue", 0, kt_finish(kt_queue(self->gpu, variant->type)));
}

TEST_F(compute, survives_its_neighbours)
{
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);
	struct kt_queue *neighbour = kt_queue(self->gpu, variant->type);

	kt_job_start(neighbour, WORKGROUPS);
	ASSERT_EQ(0, kt_queue_destroy(neighbour));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

static int wave_state(const struct kt_queue *queue, void *stack,
		      struct kfd_ioctl_get_queue_wave_state_args *args)
{
	*args = (struct kfd_ioctl_get_queue_wave_state_args){
		.ctl_stack_address = (uintptr_t)stack,
		.queue_id = queue->args.queue_id,
	};
	return kt_ioctl(AMDKFD_IOC_GET_QUEUE_WAVE_STATE, args);
}

TEST_F(compute, wave_state)
{
	struct kfd_context_save_area_header *header = calloc(1, self->queue->save_area.size);
	struct kt_job job = kt_job_start(self->queue, WORKGROUPS);
	struct kfd_ioctl_get_queue_wave_state_args args;

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(job.control->started) == WORKGROUPS));
	EXPECT_RESULT("running", -EINVAL, wave_state(self->queue, header, &args));
	ASSERT_EQ(0, kt_queue_update(self->queue, 0, 7));
	EXPECT_RESULT("pointer", -EFAULT, wave_state(self->queue, NULL, &args));
	EXPECT_RESULT("paused", 0, wave_state(self->queue, header, &args));
	OBSERVE("stack_used", args.ctl_stack_used_size);
	OBSERVE("area_used", args.save_area_used_size);
	EXPECT_GT(args.ctl_stack_used_size, 0);
	EXPECT_GT(args.save_area_used_size, 0);
	EXPECT_EQ(args.ctl_stack_used_size, header->wave_state.control_stack_size);
	EXPECT_EQ(args.save_area_used_size, header->wave_state.wave_state_size);
	ASSERT_EQ(0, kt_queue_update(self->queue, 100, 7));
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

TEST(wave_state_refused)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kfd_ioctl_get_queue_wave_state_args args;
	char stack[KT_PAGE];

	ASSERT_EQ(0, kt_queue_update(queue, 0, 7));
	EXPECT_RESULT("sdma", -EINVAL, wave_state(queue, stack, &args));
	ASSERT_EQ(0, kt_queue_destroy(queue));
	EXPECT_RESULT("id", -EFAULT, wave_state(queue, stack, &args));
}

/* None ends before all have run, so they finish only if the slots are shared in time. */
TEST_F(compute, more_busy_queues_than_slots)
{
	unsigned int count = kt_node_property(self->gpu->node, "num_cp_queues") + 4;
	struct kt_job jobs[count];

	for (unsigned int i = 0; i < count; i++)
		jobs[i] = kt_job_start(kt_queue(self->gpu, variant->type), 1);
	for (unsigned int i = 0; i < count; i++)
		ASSERT_TRUE(kt_beating(jobs[i].control));
	for (unsigned int i = 0; i < count; i++)
		EXPECT_EQ(0, kt_job_finish(&jobs[i]));
}

TEST_HARNESS_MAIN
