// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing between MSI, INTx and polling, at probe and under a running program.
 *
 * A fall to the next mode is for good, so each test uses the driver from a
 * child, and loads it afresh at the end.
 */
#include "kt_event.h"
#include "kt_harness.h"

FIXTURE(mode) {
	int log;
};

FIXTURE_SETUP(mode)
{
	if (!kt_interrupts().msi)
		SKIP(return, "needs a driver that starts on MSI");
	self->log = kt_log_open();
}

FIXTURE_TEARDOWN(mode)
{
	kt_model(0, "clear");
	kt_reload("");
}

static bool in_mode(const char *mode, const char *reason)
{
	char start[64];

	snprintf(start, sizeof(start), "mode %s\nreason %s\n", mode, reason);
	return strstr(kt_interrupt_state(), start);
}

static int finish_work(void *unused)
{
	return kt_wake_sleeper(kt_queue(kt_gpu(0), KT_SDMA),
			       kt_event(KFD_IOC_EVENT_SIGNAL, true)) < 0;
}

#define EXPECT_WORKING(mode, reason) do {					\
	EXPECT_TRUE(in_mode(mode, reason)) TH_LOG("%s", kt_interrupt_state());	\
	EXPECT_EQ(0, kt_join(kt_spawn(finish_work, NULL)));			\
} while (0)

TEST_F(mode, parameter)
{
	kt_reload("msi=1");
	EXPECT_EQ(1, kt_interrupt_count("interrupts"));
	EXPECT_WORKING("msi", "default");
	kt_reload("msi=0");
	EXPECT_EQ(1, kt_interrupt_count("interrupts"));
	EXPECT_WORKING("intx", "parameter");

	EXPECT_NE(0, system("gpu-driver rkfd msi=2 2>/dev/null") ?: !kt_gpu_count());
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(self->log), "msi parameter must be"));
}

TEST_F(mode, msi_is_silent_at_probe)
{
	kt_model(0, "fault drop-msi");
	kt_reload("");
	EXPECT_WORKING("intx", "msi-silent");
	EXPECT_GT(kt_interrupt_count("interrupts"), 0);

	EXPECT_NE(0, system("gpu-driver rkfd msi=1 2>/dev/null") ?: !kt_gpu_count());
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(self->log), "msi=1 demands MSI"));
}

TEST_F(mode, all_are_silent_at_probe)
{
	kt_model(0, "fault drop-irq");
	kt_reload("");
	EXPECT_WORKING("polling", "intx-silent");
}

static bool watchdog_has_backed_off(void)
{
	uint64_t ticks = kt_interrupt_info().ticks;

	kt_sleep_ms(5 * KT_QUIET_MS);
	return kt_interrupt_info().ticks == ticks;
}

/* Waits for long, as one of ROCr's threads does, and then meets @fault. */
static int wait_for_long(void *fault)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	struct kt_waiter *waiter = kt_waiter(id, 0);
	uint64_t rescues = kt_interrupt_info().rescues;

	if (!KT_EVENTUALLY(watchdog_has_backed_off()))
		return 1;
	kt_model(0, "fault %s", (char *)fault);
	kt_raise(queue, id, id);
	kt_submit(queue);
	return kt_waiter_join(waiter) || !KT_EVENTUALLY(kt_interrupt_info().rescues > rescues) ? 2 : 0;
}

TEST_F(mode, long_wait_costs_few_ticks_and_is_still_rescued)
{
	EXPECT_EQ(0, kt_join(kt_spawn(wait_for_long, "stall-ih")));
	kt_model(0, "clear");
	EXPECT_EQ(0, kt_join(kt_spawn(wait_for_long, "drop-irq")));
}

/* Sleeps on completions, on one queue, through both falls. Returns the step that failed. */
static int live_through_both_falls(void *unused)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	struct kt_waiter *bystander = kt_waiter(kt_event(KFD_IOC_EVENT_SIGNAL, true), 0);
	const struct {
		const char *fault;
		uint32_t mode;
	} falls[] = { { "drop-msi", RKFD_IRQ_MODE_INTX }, { "drop-irq", RKFD_IRQ_MODE_POLLING } };

	for (size_t i = 0; i < ARRAY_SIZE(falls); i++) {
		struct rkfd_interrupt_info before = kt_interrupt_info();
		int delay;

		if (kt_wake_sleeper(queue, id) < 0 ||
		    !KT_EVENTUALLY(kt_interrupt_info().interrupts > before.interrupts))
			return 1;
		kt_model(0, "fault %s", falls[i].fault);
		delay = kt_wake_sleeper(queue, id);
		dprintf(STDOUT_FILENO, "# %s: woken after %d ms\n", falls[i].fault, delay);
		if (delay < 0 || !KT_EVENTUALLY(kt_interrupt_info().rescues > before.rescues))
			return 2;
		while (kt_interrupt_info().mode != falls[i].mode)
			KT_MUST(kt_finish(queue));
	}
	return kt_wake_sleeper(queue, id) < 0 || !kt_waiter_stays(bystander) ? 3 : 0;
}

TEST_F(mode, falls_under_a_running_program)
{
	char *log;

	EXPECT_EQ(0, kt_join(kt_spawn(live_through_both_falls, NULL)));
	EXPECT_WORKING("polling", "intx-silent");
	log = kt_log_read(self->log);
	EXPECT_EQ(1, kt_lines_matching(log, "MSI went silent.*INTx.*msi=0"));
	EXPECT_EQ(1, kt_lines_matching(log, "INTx went silent.*polling"));
}

/* Never sleeps in the driver. */
static int poll_for_completion(void *unused)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);

	kt_raise(queue, id, id);
	kt_submit(queue);
	return !KT_EVENTUALLY(!kt_event_wait(id, 0));
}

TEST_F(mode, demanded_msi_falls_to_polling)
{
	kt_reload("msi=1");
	kt_model(0, "fault drop-msi");
	EXPECT_EQ(0, kt_join(kt_spawn(poll_for_completion, NULL)));
	EXPECT_TRUE(KT_EVENTUALLY(in_mode("polling", "msi-silent")));
	EXPECT_EQ(0, kt_join(kt_spawn(poll_for_completion, NULL)));
}

#define PROCESSES 4
#define WINDOW 32

/* Runs bursts of completions, and checks that each fired its own event exactly once. */
static int count_completions(void *argument)
{
	unsigned int seed = (uintptr_t)argument, left = kt_count(2500, 2500000);
	struct kt_queue *queue = kt_queue(kt_gpu(0), seed % 2 ? KT_SDMA : KT_PM4);
	struct kfd_event_data list[WINDOW];

	for (int i = 0; i < WINDOW; i++)
		list[i] = kt_entry(kt_event(KFD_IOC_EVENT_SIGNAL, true), 1);
	while (left) {
		unsigned int burst = 1 + rand_r(&seed) % (left < WINDOW ? left : WINDOW);
		uint64_t ages[WINDOW];

		for (unsigned int i = 0; i < burst; i++) {
			ages[i] = list[i].signal_event_data.last_event_age;
			kt_raise(queue, list[i].event_id, list[i].event_id);
		}
		kt_submit(queue);
		KT_MUST(kt_events_wait(list, burst, true, KT_DEADLINE_MS));
		for (unsigned int i = 0; i < burst; i++)
			if (list[i].signal_event_data.last_event_age != ages[i] + 1)
				return 1;
		left -= burst;
	}
	return 0;
}

TEST_F_TIMEOUT(mode, no_completion_is_lost, KT_LONG_TIMEOUT)
{
	uint64_t dropped = kt_model_counter(0, "interrupts_dropped");
	uint64_t lost = kt_model_counter(0, "ih_overflows");
	pid_t children[PROCESSES];

	kt_model(0, "fault drop-irq:percent=5,seed=1");
	kt_model(0, "fault overflow-ih:percent=1,seed=2");
	for (uintptr_t i = 0; i < PROCESSES; i++)
		children[i] = kt_spawn(count_completions, (void *)i);
	for (int i = 0; i < PROCESSES; i++)
		EXPECT_EQ(0, kt_join_within(children[i], 1000 * KT_LONG_TIMEOUT));

	dropped = kt_model_counter(0, "interrupts_dropped") - dropped;
	lost = kt_model_counter(0, "ih_overflows") - lost;
	TH_LOG("%lu interrupts dropped, %lu overflows\n%s", dropped, lost, kt_interrupt_state());
	EXPECT_GT(dropped, 0);
	EXPECT_GT(lost, 0);
}

TEST_HARNESS_MAIN
