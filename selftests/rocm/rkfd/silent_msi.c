// SPDX-License-Identifier: GPL-2.0
/*
 * MSI is granted, works for a while, and goes silent. A copy that ends within
 * ROCr's spin still passes; one that takes longer sleeps for ever, unless the
 * driver recovers.
 */
#include "kt_event.h"
#include "kt_harness.h"
#include "rt.h"

#define WORDS (4 * KT_WORKGROUP)
#define COPIES 12
#define HANG_MS 2000

struct progress {
	pid_t pid;
	unsigned int copied, returned;
	struct kt_control *control;
};

/* Holds each copy back until the main thread has given up spinning. */
static void *release_when_asleep(void *argument)
{
	struct progress *progress = argument;
	struct kt_control *control = progress->control;

	KT_EVENTUALLY(KT_LOAD(control->started) && kt_asleep_in_wait(progress->pid));
	KT_STORE(control->release, 1);
	KT_EVENTUALLY(KT_LOAD(control->finished) == WORDS / KT_WORKGROUP);
	KT_STORE(progress->copied, progress->copied + 1);
	return NULL;
}

static int copy_vectors(void *argument)
{
	struct rt_queue *queue = rt_queue(rt_start());
	uint32_t *from = rt_host_memory(KT_PAGE), *to = rt_host_memory(KT_PAGE);
	struct progress *progress = argument;

	progress->pid = getpid();
	progress->control = rt_host_memory(KT_PAGE);
	for (unsigned int i = 0; i < COPIES; i++) {
		hsa_signal_t done;
		pthread_t thread;

		if (i == 1)
			kt_model(0, "fault drop-msi:after=3");
		*progress->control = (struct kt_control){};
		kt_pattern_fill(from, WORDS * sizeof(*from), i);
		done = RT_LAUNCH(queue, "gated_copy", WORDS / KT_WORKGROUP, RT_ARG(to),
				 RT_ARG(from),
				 WORDS, RT_ARG(progress->control));
		pthread_create(&thread, NULL, release_when_asleep, progress);
		hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
					  HSA_WAIT_STATE_BLOCKED);
		pthread_join(thread, NULL);
		if (kt_pattern_errors(to, WORDS * sizeof(*to), i))
			return 1;
		KT_STORE(progress->returned, i + 1);
	}
	return 0;
}

FIXTURE(silent_msi) {
	struct progress *progress;
};

FIXTURE_SETUP(silent_msi)
{
	if (!kt_interrupts().msi)
		SKIP(return, "needs a driver that starts on MSI");
	self->progress = kt_shared(sizeof(*self->progress));
}

FIXTURE_TEARDOWN(silent_msi)
{
	kt_model(0, "clear");
	kt_reload("");
}

static bool stuck_after_a_copy(struct progress *progress)
{
	unsigned int returned = KT_LOAD(progress->returned);

	if (KT_LOAD(progress->copied) == returned)
		return false;
	kt_sleep_ms(HANG_MS);
	return KT_LOAD(progress->returned) == returned && kt_asleep_in_wait(progress->pid);
}

TEST_F(silent_msi, hangs_without_recovery)
{
	pid_t child;

	kt_reload("irq_recovery=0");
	child = kt_spawn(copy_vectors, self->progress);
	EXPECT_TRUE(KT_EVENTUALLY(stuck_after_a_copy(self->progress)));
	EXPECT_GT(self->progress->returned, 1);
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join(child));
}

TEST_F(silent_msi, heals_by_default)
{
	int log = kt_log_open();

	EXPECT_EQ(0, kt_join(kt_spawn(copy_vectors, self->progress)));
	EXPECT_GT(kt_interrupt_count("rescues"), 0);
	EXPECT_TRUE(KT_EVENTUALLY(strstr(kt_interrupt_state(), "mode intx\nreason msi-silent")));
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "MSI went silent.*msi=0"));
}

TEST_HARNESS_MAIN
