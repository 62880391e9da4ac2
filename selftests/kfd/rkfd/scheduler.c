// SPDX-License-Identifier: GPL-2.0
/* Sharing the hardware: nobody is preempted needlessly, and everybody gets a turn. */
#include <pthread.h>

#include "kt_harness.h"

#define VMIDS 16
#define QUEUES_EACH 16

static uint64_t preemptions_of(uint32_t pasid)
{
	char name[32];

	snprintf(name, sizeof(name), "preemptions.%u", pasid);
	return kt_model_counter(0, name);
}

FIXTURE(undisturbed) {
	struct kt_neighbour *neighbour;
	uint64_t preemptions;
};

FIXTURE_SETUP(undisturbed)
{
	self->neighbour = kt_neighbour_start(0);
	self->preemptions = preemptions_of(self->neighbour->pasid);
}

FIXTURE_TEARDOWN(undisturbed)
{
	EXPECT_EQ(self->preemptions, preemptions_of(self->neighbour->pasid));
	EXPECT_EQ(0, kt_neighbour_finish(self->neighbour));
}

TEST_F(undisturbed, by_create_update_and_destroy)
{
	static const uint32_t types[] = { KT_AQL, KT_PM4, KT_SDMA };
	uint32_t pasid = kt_pasid(kt_gpu(0));
	uint64_t own = preemptions_of(pasid);

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct kt_queue *queue = kt_queue(kt_gpu(0), types[i]);

		ASSERT_EQ(0, kt_finish(queue));
		if (types[i] != KT_SDMA)
			kt_job_start(queue, 1);
		ASSERT_EQ(0, kt_queue_update(queue, 0, 7));
		ASSERT_EQ(0, kt_queue_update(queue, 100, 15));
		ASSERT_EQ(0, kt_queue_destroy(queue));
	}
	/* The counter does see preemptions. */
	EXPECT_GT(preemptions_of(pasid), own);
}

TEST_F(undisturbed, by_eviction)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	struct kt_buffer memory = kt_buffer(kt_gpu(0), KT_PAGE, KT_USERPTR);
	uint32_t pasid = kt_pasid(kt_gpu(0));
	uint64_t own = preemptions_of(pasid);

	ASSERT_EQ(0, madvise(memory.cpu, KT_PAGE, MADV_DONTNEED));
	EXPECT_GT(preemptions_of(pasid), own);
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_F(undisturbed, by_exit)
{
	EXPECT_EQ(0, kt_neighbour_finish(kt_neighbour_start(0)));
}

FIXTURE(crowd) {};
FIXTURE_SETUP(crowd) {}
FIXTURE_TEARDOWN(crowd) {}

/* None ends before all have run, so the VMIDs have to be shared in time. */
TEST_F_TIMEOUT(crowd, more_busy_processes_than_vmids, KT_LONG_TIMEOUT)
{
	unsigned int count = kt_count(VMIDS + 2, 64);
	struct kt_neighbour *crowd[count];

	for (unsigned int i = 0; i < count; i++)
		crowd[i] = kt_neighbour_start(0);
	for (unsigned int i = 0; i < count; i++)
		ASSERT_TRUE(kt_beating(&crowd[i]->control));
	for (unsigned int i = 0; i < count; i++)
		EXPECT_EQ(0, kt_neighbour_finish(crowd[i]));
}

static struct kt_queue *more_queues_like(const struct kt_queue *first, unsigned int count)
{
	struct kt_queue *queues = calloc(count, sizeof(*queues));

	for (unsigned int i = 0; i < count; i++) {
		kt_queue_prepare_like(&queues[i], first);
		KT_MUST(kt_queue_start(&queues[i]));
	}
	return queues;
}

TEST_F_TIMEOUT(crowd, idle_queues_give_way_and_come_back, KT_LONG_TIMEOUT)
{
	struct kt_queue *busy = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_queue *idle = more_queues_like(kt_queue(kt_gpu(0), KT_AQL), 64);
	struct kt_job job = kt_job_start(busy, 1);
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	uint64_t preemptions = preemptions_of(neighbour->pasid);

	/* Each has to get a slot, and there are idle queues to take one from. */
	for (int i = 0; i < 64; i++)
		ASSERT_EQ(0, kt_finish(&idle[i]));
	EXPECT_EQ(preemptions, preemptions_of(neighbour->pasid));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

static int open_gate(void *gate)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);

	kt_sdma_fence(queue, kt_register(kt_gpu(0), gate, KT_PAGE).address, 1);
	return -kt_finish(queue);
}

/* Every SDMA slot is held by a queue that waits for one that has no slot yet. */
TEST_F(crowd, more_blocked_sdma_queues_than_slots)
{
	unsigned int node = kt_gpu(0)->node;
	unsigned int count = kt_node_property(node, "num_sdma_engines") *
			     kt_node_property(node, "num_sdma_queues_per_engine");
	struct kt_buffer gate = kt_register(kt_gpu(0), kt_shared(KT_PAGE), KT_PAGE);
	struct kt_queue *queues[count];

	for (unsigned int i = 0; i < count; i++) {
		queues[i] = kt_queue(kt_gpu(0), KT_SDMA);
		kt_sdma_wait(queues[i], gate.address, 1);
		kt_sdma_add(queues[i], gate.address + 8, 1);
		kt_submit(queues[i]);
	}
	EXPECT_EQ(0, kt_join(kt_spawn(open_gate, gate.cpu)));
	for (unsigned int i = 0; i < count; i++)
		ASSERT_EQ(0, kt_finish(queues[i]));
	EXPECT_EQ(count, gate.words[2]);
}

/* Queues of the top priority get more of the hardware, and the others still get some. */
TEST_F_TIMEOUT(crowd, priority_buys_time, KT_LONG_TIMEOUT)
{
	unsigned int count = 2 * kt_node_property(kt_gpu(0)->node, "num_cp_queues");
	uint64_t beats[2] = {};
	uint32_t before[count];
	struct kt_job jobs[count];

	for (unsigned int i = 0; i < count; i++) {
		struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

		ASSERT_EQ(0, kt_queue_update(queue, 100, i % 2 ? KFD_MAX_QUEUE_PRIORITY : 0));
		jobs[i] = kt_job_start(queue, 1);
	}
	for (unsigned int i = 0; i < count; i++)
		before[i] = KT_LOAD(jobs[i].control->beats);
	for (unsigned int i = 0; i < count; i++)
		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(jobs[i].control->beats) != before[i]));
	kt_sleep_ms(10 * KT_QUIET_MS);
	for (unsigned int i = 0; i < count; i++)
		beats[i % 2] += KT_LOAD(jobs[i].control->beats) - before[i];
	EXPECT_GT(beats[1], beats[0]);
	for (unsigned int i = 0; i < count; i++)
		KT_STORE(jobs[i].control->release, 1);
	for (unsigned int i = 0; i < count; i++)
		EXPECT_EQ(0, kt_job_finish(&jobs[i]));
}

/* All of these have the same addresses, and each must find its own data there. */
static int hold_queues(void *barrier)
{
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_queue *others = more_queues_like(first, QUEUES_EACH - 1);
	uint32_t *words = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT).words;

	pthread_barrier_wait(barrier);
	for (int i = 0; i < QUEUES_EACH; i++) {
		struct kt_queue *queue = i ? &others[i - 1] : first;

		kt_pm4_write(queue, (uintptr_t)&words[i], getpid());
		KT_MUST(kt_finish(queue));
	}
	pthread_barrier_wait(barrier);
	return kt_words_other_than(words, QUEUES_EACH * sizeof(uint32_t), getpid());
}

TEST_F_TIMEOUT(crowd, many_processes_with_many_queues, KT_LONG_TIMEOUT)
{
	pthread_barrier_t *barrier = kt_shared(sizeof(*barrier));
	unsigned int count = kt_count(VMIDS + 2, 64);
	char *baseline = kt_usage();
	pthread_barrierattr_t shared;
	pid_t children[count];

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	ASSERT_EQ(0, pthread_barrier_init(barrier, &shared, count));
	for (unsigned int i = 0; i < count; i++)
		children[i] = kt_spawn(hold_queues, barrier);
	for (unsigned int i = 0; i < count; i++)
		ASSERT_EQ(0, kt_join_within(children[i], count * KT_DEADLINE_MS / 8));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST_HARNESS_MAIN
