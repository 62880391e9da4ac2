// SPDX-License-Identifier: GPL-2.0
/* WAIT_EVENTS, with events that the CPU sets. */
#include <signal.h>

#include "kt_event.h"
#include "kt_harness.h"

#define LONG_MS 600000

FIXTURE(wait) {
	uint32_t first, second, manual;
};

FIXTURE_SETUP(wait)
{
	self->first = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	self->second = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	self->manual = kt_event(KFD_IOC_EVENT_SIGNAL, false);
}

FIXTURE_TEARDOWN(wait)
{
}

TEST_F(wait, auto_reset)
{
	KT_MUST(kt_event_set(self->first));
	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("signalled", 0, kt_event_wait(self->first, 0));
	EXPECT_RESULT("used_up", -ETIME, kt_event_wait(self->first, 0));
	EXPECT_VALUE("age", 3, kt_event_age(self->first));

	KT_MUST(kt_event_set(self->first));
	KT_MUST(kt_event_reset(self->first));
	EXPECT_RESULT("reset", -ETIME, kt_event_wait(self->first, 0));
}

TEST_F(wait, manual_reset)
{
	struct kt_waiter *waiter = kt_waiter(self->manual, 0);

	KT_MUST(kt_event_set(self->manual));
	EXPECT_RESULT("woken", 0, kt_waiter_join(waiter));
	EXPECT_RESULT("still", 0, kt_event_wait(self->manual, 0));
	EXPECT_RESULT("and_still", 0, kt_event_wait(self->manual, 0));
	KT_MUST(kt_event_reset(self->manual));
	EXPECT_RESULT("reset", -ETIME, kt_event_wait(self->manual, 0));
}

TEST_F(wait, reset_does_not_take_back_a_wake_up)
{
	struct kt_waiter *waiter = kt_waiter(self->manual, 0);

	KT_MUST(kt_event_set(self->manual));
	KT_MUST(kt_event_reset(self->manual));
	EXPECT_RESULT("woken", 0, kt_waiter_join(waiter));
}

TEST_F(wait, ages)
{
	struct kfd_event_data entry = kt_entry(self->first, 1);

	EXPECT_RESULT("same_age", -ETIME, kt_events_wait(&entry, 1, true, 0));
	KT_MUST(kt_event_set(self->first));
	/* Another waiter takes the signal; the age still tells. */
	KT_MUST(kt_event_wait(self->first, 0));
	EXPECT_RESULT("older", 0, kt_events_wait(&entry, 1, true, 0));
	EXPECT_VALUE("new_age", 2, entry.signal_event_data.last_event_age);
	EXPECT_RESULT("caught_up", -ETIME, kt_events_wait(&entry, 1, true, 0));

	entry = kt_entry(self->first, 0);
	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("without_age", 0, kt_events_wait(&entry, 1, true, 0));
	EXPECT_VALUE("left_alone", 0, entry.signal_event_data.last_event_age);
}

/* More threads than rkfd has channels, some of them on an event that does not fire yet. */
TEST_F(wait, many_waiters)
{
	struct kt_waiter *waiters[80];

	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		waiters[i] = kt_waiter(i % 3 ? self->first : self->second, 1);
	KT_MUST(kt_event_set(self->first));
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		if (i % 3)
			ASSERT_EQ(0, kt_waiter_join(waiters[i]));
	EXPECT_RESULT("used_up", -ETIME, kt_event_wait(self->first, 0));

	EXPECT_TRUE(kt_waiter_stays(waiters[0]));
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i += 3)
		EXPECT_FALSE(KT_LOAD(waiters[i]->done));
	KT_MUST(kt_event_set(self->second));
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
		ASSERT_EQ(0, kt_waiter_join(waiters[i]));
		EXPECT_EQ(2, waiters[i]->events[0].signal_event_data.last_event_age);
	}
}

TEST_F(wait, any)
{
	struct kt_waiter *waiter =
		kt_waiter_for(kt_entry(self->first, 1), self->second, false, KT_FOREVER);

	KT_MUST(kt_event_set(self->second));
	EXPECT_RESULT("woken", 0, kt_waiter_join(waiter));
	EXPECT_VALUE("other_age", 1, waiter->events[0].signal_event_data.last_event_age);

	KT_MUST(kt_event_set(self->first));
	KT_MUST(kt_event_set(self->second));
	EXPECT_RESULT("both", 0, kt_events_wait(waiter->events, 2, false, 0));
	EXPECT_RESULT("took_both", -ETIME, kt_events_wait(waiter->events, 2, false, 0));
}

TEST_F(wait, all)
{
	struct kt_waiter *waiter =
		kt_waiter_for(kt_entry(self->manual, 0), self->first, true, KT_FOREVER);

	KT_MUST(kt_event_set(self->manual));
	EXPECT_TRUE(kt_waiter_stays(waiter));
	KT_MUST(kt_event_reset(self->manual));
	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("marks_stick", 0, kt_waiter_join(waiter));

	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("half", -ETIME, kt_events_wait(waiter->events, 2, true, 0));
	EXPECT_RESULT("half_is_used_up", -ETIME, kt_event_wait(self->first, 0));
}

TEST_F(wait, long_list)
{
	static struct kfd_event_data list[KFD_SIGNAL_EVENT_LIMIT + 1];
	const uint32_t count = KFD_SIGNAL_EVENT_LIMIT;

	for (uint32_t i = 0; i < count - 1; i++)
		list[i] = kt_entry(i % 2 ? self->first : self->manual, 1);
	list[count - 1] = list[count] = kt_entry(self->second, 1);

	EXPECT_RESULT("too_long", -ENOMEM, kt_events_wait(list, count + 1, false, 0));
	EXPECT_RESULT("huge", -ENOMEM, kt_events_wait(list, UINT32_MAX, false, 0));
	EXPECT_RESULT("none", -ETIME, kt_events_wait(list, count, false, 1));
	KT_MUST(kt_event_set(self->second));
	EXPECT_RESULT("last", 0, kt_events_wait(list, count, false, KT_DEADLINE_MS));
	EXPECT_VALUE("last_age", 2, list[count - 1].signal_event_data.last_event_age);
	EXPECT_VALUE("first_age", 1, list[0].signal_event_data.last_event_age);
}

TEST_F(wait, bad_lists)
{
	struct kfd_event_data list[] = { kt_entry(self->first, 0), kt_entry(999, 0) };
	struct kfd_ioctl_wait_events_args args = { .events_ptr = 8, .num_events = 1 };

	EXPECT_RESULT("empty_any", 0, kt_events_wait(NULL, 0, false, KT_FOREVER));
	EXPECT_RESULT("empty_all", 0, kt_events_wait(NULL, 0, true, KT_FOREVER));
	EXPECT_RESULT("unreadable", -EFAULT, kt_ioctl(AMDKFD_IOC_WAIT_EVENTS, &args));
	EXPECT_VALUE("wait_result", KFD_IOC_WAIT_RESULT_FAIL, args.wait_result);

	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("unknown", -EINVAL, kt_events_wait(list, 2, false, 0));
	EXPECT_RESULT("signal_after_failure", kt_driver_is_rkfd() ? 0 : -ETIME,
		      kt_event_wait(self->first, 0));
}

TEST_F(wait, timeout)
{
	uint64_t start = kt_now_ms();
	struct kt_waiter *waiter;

	EXPECT_RESULT("expires", -ETIME, kt_event_wait(self->first, 50));
	EXPECT_GE(kt_now_ms() - start, 50);

	waiter = kt_waiter_for(kt_entry(self->first, 0), 0, true, KT_FOREVER - 1);
	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("huge", 0, kt_waiter_join(waiter));
	EXPECT_VALUE("unchanged", KT_FOREVER - 1, waiter->args.timeout);
}

TEST_F(wait, destroy_during_wait)
{
	struct kt_waiter *alone = kt_waiter(self->first, 0);
	struct kt_waiter *paired =
		kt_waiter_for(kt_entry(self->second, 0), self->first, false, KT_FOREVER);

	KT_MUST(kt_event_destroy(self->first));
	/* A new event under the old id is none of their business. */
	ASSERT_EQ(self->first, kt_event(KFD_IOC_EVENT_SIGNAL, true));
	KT_MUST(kt_event_set(self->first));
	EXPECT_RESULT("alone", -EIO, kt_waiter_join(alone));
	EXPECT_RESULT("paired", -EIO, kt_waiter_join(paired));
	EXPECT_VALUE("wait_result", KFD_IOC_WAIT_RESULT_FAIL, alone->args.wait_result);
	EXPECT_RESULT("new_event", 0, kt_event_wait(self->first, 0));
}

static int handled;

static void handle(int signal)
{
	KT_STORE(handled, true);
}

static void interrupt(struct kt_waiter *waiter, int flags)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle, .sa_flags = flags }, NULL);
	KT_STORE(handled, false);
	pthread_kill(waiter->thread, SIGUSR1);
	if (!KT_EVENTUALLY(KT_LOAD(handled)))
		kt_die("the signal was not handled");
}

TEST_F(wait, interrupted)
{
	struct kt_waiter *waiter =
		kt_waiter_for(kt_entry(self->first, 0), self->second, true, LONG_MS);

	KT_MUST(kt_event_set(self->first));
	EXPECT_TRUE(kt_waiter_stays(waiter));
	interrupt(waiter, 0);
	EXPECT_RESULT("result", -EINTR, kt_waiter_join(waiter));
	EXPECT_LE(waiter->args.timeout, LONG_MS - KT_QUIET_MS / 2);
	EXPECT_GT(waiter->args.timeout, LONG_MS - KT_DEADLINE_MS);
	EXPECT_RESULT("handed_back", 0, kt_event_wait(self->first, 0));
	EXPECT_VALUE("age", 3, kt_event_age(self->first));
}

TEST_F(wait, restarted)
{
	struct kt_waiter *waiter =
		kt_waiter_for(kt_entry(self->first, 0), self->second, true, KT_FOREVER);

	KT_MUST(kt_event_set(self->first));
	interrupt(waiter, SA_RESTART);
	EXPECT_TRUE(kt_waiter_stays(waiter));
	KT_MUST(kt_event_set(self->second));
	EXPECT_RESULT("result", 0, kt_waiter_join(waiter));
	EXPECT_VALUE("timeout", KT_FOREVER, waiter->args.timeout);
}

TEST_F(wait, restarts_do_not_extend_a_timeout)
{
	const struct sigaction action = { .sa_handler = handle, .sa_flags = SA_RESTART };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	const struct itimerspec every_20_ms = { { 0, 20000000 }, { 0, 20000000 } };
	timer_t timer;

	sigaction(SIGUSR1, &action, NULL);
	ASSERT_EQ(0, timer_create(CLOCK_MONOTONIC, &event, &timer));
	timer_settime(timer, 0, &every_20_ms, NULL);
	EXPECT_RESULT("result", -ETIME, kt_event_wait(self->first, 200));
	EXPECT_TRUE(handled);
	timer_delete(timer);
}

static int sleep_for_ever(void *unused)
{
	return kt_event_wait(kt_event(KFD_IOC_EVENT_SIGNAL, true), KT_FOREVER);
}

TEST(killed_in_a_wait)
{
	pid_t child = kt_spawn(sleep_for_ever, NULL);

	ASSERT_TRUE(KT_EVENTUALLY(kt_asleep_in_wait(child)));
	kill(child, SIGKILL);
	EXPECT_VALUE("status", 128 + SIGKILL, kt_join(child));
}

TEST_HARNESS_MAIN
