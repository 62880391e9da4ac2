// SPDX-License-Identifier: GPL-2.0
/* Performance counters, on a kernel whose counts are worked out by hand, and the PROFILER ioctl. */
#include <signal.h>

#include "kt_harness.h"
#include "kt_perfmon.h"

FIXTURE(counters) {
	struct kt_gpu *gpu;
	struct kt_queue *queue;
};

FIXTURE_SETUP(counters)
{
	self->gpu = kt_gpu(0);
	self->queue = kt_queue(self->gpu, KT_PM4);
	KT_COUNTERS_START(self->queue, KT_SQ_WAVES, KT_SQ_INSTS, KT_SQ_INSTS_VALU, KT_SQ_INSTS_SALU,
			  KT_SQ_INSTS_BRANCH, KT_SQ_LDS_BANK_CONFLICT, KT_SQ_CYCLES);
}

FIXTURE_TEARDOWN(counters)
{
}

TEST_F(counters, are_exact)
{
	/* Enough for the code to be compiled midway. */
	const uint64_t waves = 3000;

	kt_run_counted(self->queue, waves);
	EXPECT_VALUE("waves", waves, kt_counter(self->queue, 0));
	EXPECT_VALUE("instructions", waves * KT_COUNTED_INSTRUCTIONS, kt_counter(self->queue, 1));
	EXPECT_VALUE("valu", waves * KT_COUNTED_VALU, kt_counter(self->queue, 2));
	EXPECT_VALUE("salu", waves * KT_COUNTED_SALU, kt_counter(self->queue, 3));
	EXPECT_VALUE("branches", waves * KT_COUNTED_BRANCHES, kt_counter(self->queue, 4));
	EXPECT_VALUE("conflicts", waves * KT_COUNTED_CONFLICTS, kt_counter(self->queue, 5));
	EXPECT_VALUE("cycles_are_not_invented", -(kt_node_property(self->gpu->node, "array_count") / self->gpu->xccs),
		     kt_counter(self->queue, 6));
}

TEST_F(counters, stop_and_reset)
{
	kt_run_counted(self->queue, 3);
	kt_set_register(self->queue, KT_CP_PERFMON_CNTL, 2);
	kt_run_counted(self->queue, 5);
	EXPECT_VALUE("stopped", 3, kt_counter(self->queue, 0));
	kt_set_register(self->queue, KT_CP_PERFMON_CNTL, 0);
	EXPECT_VALUE("reset", 0, kt_counter(self->queue, 0));
}

TEST_F(counters, survive_preemption)
{
	struct kt_buffer loops = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
	struct kt_signal *done = kt_signal(self->gpu);
	const uint64_t waves = 300, turns = 3000;

	KT_LAUNCH(self->queue, "two_loops", waves, { loops.address, turns });
	kt_notify(self->queue, done);
	kt_submit(self->queue);
	do {
		ASSERT_EQ(0, kt_queue_update(self->queue, 100, 7));
	} while (kt_signal_wait(done, 2));
	EXPECT_VALUE("waves", waves, kt_counter(self->queue, 0));
	EXPECT_VALUE("branches", waves * 4 * turns, kt_counter(self->queue, 4));
}

static int counts_its_own(void *argument)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);

	KT_COUNTERS_START(queue, KT_SQ_INSTS);
	kt_run_counted(queue, 7);
	return kt_counter(queue, 0) != 7 * KT_COUNTED_INSTRUCTIONS;
}

TEST_F(counters, see_no_other_queue_and_no_other_profiler)
{
	kt_run_counted(self->queue, 2);
	kt_run_counted(kt_queue(self->gpu, KT_PM4), 100);
	EXPECT_VALUE("other_profiler", 0, kt_join(kt_spawn(counts_its_own, NULL)));
	EXPECT_VALUE("waves", 2, kt_counter(self->queue, 0));
}

/* amdkfd deadlocks if the lock changes hands while the GPU has a queue. */
TEST(the_lock_shows_other_processes)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue;

	EXPECT_RESULT("lock", 0, kt_profiler_lock(gpu, 1, 1));
	queue = kt_queue(gpu, KT_PM4);
	KT_COUNTERS_START(queue, KT_SQ_WAVES);
	ASSERT_EQ(0, kt_join(kt_spawn(kt_child_runs_counted, (void *)30)));
	EXPECT_VALUE("waves", 30 / gpu->xccs, kt_counter(queue, 0));
	ASSERT_EQ(0, kt_queue_destroy(queue));
	EXPECT_RESULT("unlock", 0, kt_profiler_lock(gpu, 0, 0));
}

TEST(other_registers_stop_the_queue)
{
	/* A scratch register of the driver's, and the base of the ring that SPM writes to. */
	const uint32_t forbidden[] = { 0xc040, 0xdc81 };

	for (int i = 0; i < 2; i++) {
		struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
		struct kt_signal *done = kt_signal(kt_gpu(0));

		kt_set_register(queue, forbidden[i], 1);
		kt_notify(queue, done);
		kt_submit(queue);
		EXPECT_RESULT("later_packet", -ETIME, kt_signal_wait(done, KT_QUIET_MS));
	}
}

static int locks(void *is_held)
{
	int result = kt_profiler_lock(kt_gpu(0), 1, 1);

	if (is_held) {
		KT_STORE(*(bool *)is_held, !result);
		pause();
	}
	return -result;
}

static int locks_as_a_user(void *argument)
{
	kt_gpu(0);
	return setuid(1000) ?: locks(NULL);
}

TEST(the_lock_has_one_holder)
{
	struct kfd_ioctl_profiler_args version = { .op = KFD_IOC_PROFILER_VERSION };
	bool *is_held = kt_shared(sizeof(*is_held));
	struct kt_gpu *gpu = kt_gpu(0);
	pid_t holder;

	EXPECT_RESULT("version", 0, kt_ioctl(AMDKFD_IOC_PROFILER, &version));
	EXPECT_VALUE("number", KFD_IOC_PROFILER_VERSION_NUM, version.version);
	EXPECT_RESULT("op", -EINVAL, KT_IOCTL(PROFILER, profiler, .op = 1));
	EXPECT_RESULT("ptl", -EOPNOTSUPP,
		      KT_IOCTL(PROFILER, profiler, .op = KFD_IOC_PROFILER_PTL_CONTROL, .ptl = { gpu->id }));
	EXPECT_RESULT("gpu", -EINVAL, kt_profiler_lock(&(struct kt_gpu){ .id = 1 }, 1, 1));
	EXPECT_RESULT("value", -EINVAL, kt_profiler_lock(gpu, 2, 1));
	EXPECT_RESULT("not_held", -EINVAL, kt_profiler_lock(gpu, 0, 0));
	EXPECT_RESULT("user", -EPERM, -kt_join(kt_spawn(locks_as_a_user, NULL)));

	holder = kt_spawn(locks, is_held);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*is_held)));
	EXPECT_RESULT("other", -EBUSY, kt_profiler_lock(gpu, 1, 1));
	EXPECT_RESULT("of_another", -EINVAL, kt_profiler_lock(gpu, 0, 0));
	kill(holder, SIGKILL);
	kt_join(holder);
	ASSERT_TRUE(KT_EVENTUALLY(!kt_profiler_lock(gpu, 1, 1)));
	EXPECT_RESULT("again", -EALREADY, kt_profiler_lock(gpu, 1, 1));
	EXPECT_RESULT("unlock", 0, kt_profiler_lock(gpu, 0, 0));
}

TEST_HARNESS_MAIN
