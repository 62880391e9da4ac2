// SPDX-License-Identifier: GPL-2.0
/* However a process ends, the driver's gauges return to where they were. */
#include <fcntl.h>
#include <signal.h>

#include "kt_harness.h"

#define KILL_SEED 6
#define AT_ONCE 4

static const uint32_t queue_types[] = { KT_AQL, KT_PM4, KT_SDMA };

/* Takes some of everything, and leaves it busy. */
static int take_everything(void *unused)
{
	static const uint32_t kinds[] = { KT_GTT, KT_VRAM, KT_USERPTR };
	struct kt_gpu *gpu = kt_gpu(0);

	kt_event(KFD_IOC_EVENT_MEMORY, false);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct kt_buffer buffer = kt_buffer(gpu, 3 * KT_MIB, kinds[i]);
		struct kt_queue *queue = kt_queue(gpu, queue_types[i]);

		kt_fill(queue, buffer.address, 1, KT_PAGE);
		KT_MUST(kt_finish(queue));
		if (kinds[i] != KT_USERPTR)
			KT_MUST(KT_IOCTL(EXPORT_DMABUF, export_dmabuf, .handle = buffer.handle));
		if (queue_types[i] != KT_SDMA)
			kt_job_start(queue, 2);
	}
	return 0;
}

static int take_and_stop(void *unused)
{
	return take_everything(NULL) || raise(SIGSTOP);
}

TEST(gauges_see_a_process_and_its_kill)
{
	char *baseline = kt_usage();
	pid_t child = kt_spawn(take_and_stop, NULL);

	ASSERT_EQ(child, waitpid(child, NULL, WUNTRACED));
	EXPECT_STRNE(baseline, kt_usage());
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join(child));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(exit_without_cleaning_up)
{
	char *baseline = kt_usage();

	EXPECT_EQ(0, kt_join(kt_spawn(take_everything, NULL)));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

static int open_and_leave(void *unused)
{
	return open("/dev/kfd", O_RDWR) < 0;
}

/* More than there is room for at once. */
TEST(a_surviving_file_keeps_nothing_of_its_process)
{
	char *baseline = kt_usage();

	for (int i = 0; i < 260; i++)
		ASSERT_EQ(0, kt_join(kt_spawn_sharing_files(open_and_leave, NULL)));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(failed_creation_leaves_nothing)
{
	struct kt_queue queues[ARRAY_SIZE(queue_types)];
	char *baseline;

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		kt_queue_prepare(&queues[i], kt_gpu(0), queue_types[i]);
		/* The first queue brings what the process keeps, such as its doorbells. */
		ASSERT_EQ(0, kt_queue_start(&queues[i]));
		ASSERT_EQ(0, kt_queue_destroy(&queues[i]));
	}
	baseline = kt_usage();
	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		if (queue_types[i] == KT_SDMA)
			queues[i].args.ring_size *= 2;
		else
			queues[i].args.ctx_save_restore_size *= 2;
		EXPECT_EQ(-EINVAL, kt_queue_start(&queues[i]));
	}
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

/* Never ends, and is mostly inside the driver. */
static int work_for_ever(void *unused)
{
	take_everything(NULL);
	for (unsigned int round = 0;; round++) {
		struct kt_queue *queue = kt_queue(kt_gpu(0), queue_types[round % 3]);
		struct kt_buffer vram = kt_buffer(queue->gpu, KT_MIB, KT_VRAM);

		kt_fill(queue, vram.address, round, KT_PAGE);
		KT_MUST(kt_finish(queue));
		KT_MUST(kt_queue_destroy(queue));
		kt_queue_release(queue);
		kt_buffer_destroy(&vram);
	}
	return 0;
}

FIXTURE(kills) {};
FIXTURE_SETUP(kills) {}
FIXTURE_TEARDOWN(kills) {}

TEST_F_TIMEOUT(kills, at_random_moments, KT_LONG_TIMEOUT)
{
	uint64_t resets = kt_model_counter(0, "device_resets"), start, lifetime;
	char *baseline = kt_usage();
	struct kt_neighbour *bystander = kt_neighbour_start(0);
	pid_t jobs[AT_ONCE];

	/* Spread the kills over a job's start and its first rounds, however fast the host is. */
	start = kt_now_ms();
	ASSERT_EQ(0, kt_join(kt_spawn(take_everything, NULL)));
	lifetime = kt_now_ms() - start + 1;

	srand(KILL_SEED);
	for (unsigned int killed = 0; killed < kt_count(12, 500); killed += AT_ONCE) {
		for (int i = 0; i < AT_ONCE; i++)
			jobs[i] = kt_spawn(work_for_ever, NULL);
		for (int i = 0; i < AT_ONCE; i++) {
			kt_sleep_ms(rand() % (2 * lifetime));
			kill(jobs[i], SIGKILL);
		}
		for (int i = 0; i < AT_ONCE; i++)
			ASSERT_EQ(128 + SIGKILL, kt_join(jobs[i]));
	}
	EXPECT_EQ(0, kt_neighbour_finish(bystander));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
	EXPECT_EQ(resets, kt_model_counter(0, "device_resets"));
}

TEST_HARNESS_MAIN
