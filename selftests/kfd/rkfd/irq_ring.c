// SPDX-License-Identifier: GPL-2.0
/* Trouble with the interrupt ring that rkfd rides out without changing mode. */
#include "kt_event.h"
#include "kt_harness.h"

/* Comfortably more than it takes the watchdog to give up on a mode. */
#define VERDICT_MS 1500

FIXTURE(ring) {
	struct rkfd_interrupt_info before;
	struct kt_queue *queue;
	uint32_t id;
	int log;
};

#define GROWTH(counter) (kt_interrupt_info().counter - self->before.counter)

FIXTURE_SETUP(ring)
{
	self->queue = kt_queue(kt_gpu(0), KT_SDMA);
	self->id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	self->log = kt_log_open();
	self->before = kt_interrupt_info();
}

static bool wakes_by_interrupt(FIXTURE_DATA(ring) *self)
{
	uint64_t interrupts = kt_interrupt_info().interrupts;

	KT_MUST(kt_event_reset(self->id));
	return kt_wake_sleeper(self->queue, self->id) >= 0 &&
	       kt_interrupt_info().interrupts > interrupts;
}

FIXTURE_TEARDOWN(ring)
{
	kt_model(0, "clear");
	EXPECT_TRUE(KT_EVENTUALLY(wakes_by_interrupt(self)));
	EXPECT_EQ(self->before.mode, kt_interrupt_info().mode);
}

static bool timer_is_idle(void)
{
	uint64_t ticks = kt_interrupt_info().ticks;

	kt_sleep_ms(2 * KT_QUIET_MS);
	return kt_interrupt_info().ticks == ticks;
}

TEST_F(ring, timer_runs_only_for_waiters)
{
	struct kt_waiter *waiter;

	EXPECT_TRUE(KT_EVENTUALLY(timer_is_idle()));
	waiter = kt_waiter(self->id, 0);
	EXPECT_TRUE(KT_EVENTUALLY(GROWTH(ticks) > 5));
	KT_MUST(kt_event_set(self->id));
	EXPECT_EQ(0, kt_waiter_join(waiter));
	EXPECT_TRUE(KT_EVENTUALLY(timer_is_idle()));
}

TEST_F(ring, wake_ups_read_no_register)
{
	uint64_t reads;

	ASSERT_EQ(0, kt_finish(self->queue));
	reads = kt_model_counter(0, "register_reads");
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_GE(GROWTH(interrupts), 100);
	/* The watchdog reads one if it happens to come between a slot and its entry. */
	EXPECT_LT(kt_model_counter(0, "register_reads") - reads, 10);
}

struct quiet {
	bool ready, signal, look;
};

/* Has one signal, and no thread asleep that would make the watchdog look for it. */
static int run_quietly(void *argument)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	struct quiet *shared = argument;

	KT_STORE(shared->ready, true);
	KT_EVENTUALLY(KT_LOAD(shared->signal));
	kt_raise(queue, id, id);
	kt_submit(queue);
	KT_EVENTUALLY(KT_LOAD(shared->look));
	return !KT_EVENTUALLY(KT_LOAD(((uint64_t *)kt_signal_page()->cpu)[id]) == KT_IDLE_SLOT) ||
	       kt_event_wait(id, 0);
}

TEST_F(ring, overflow_loses_no_quiet_signal)
{
	struct quiet *shared = kt_shared(sizeof(*shared));
	uint64_t lost = kt_model_counter(0, "ih_overflows");
	pid_t child = kt_spawn(run_quietly, shared);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(shared->ready) && timer_is_idle()));
	self->before = kt_interrupt_info();
	kt_model(0, "fault overflow-ih");
	KT_STORE(shared->signal, true);
	ASSERT_TRUE(KT_EVENTUALLY(kt_model_counter(0, "ih_overflows") > lost));

	/* Any later entry brings the news, whoever it is for. */
	kt_raise(self->queue, self->id, self->id);
	kt_submit(self->queue);
	KT_STORE(shared->look, true);
	EXPECT_EQ(0, kt_join(child));
	EXPECT_GE(GROWTH(overflows), 1);
	EXPECT_EQ(0, GROWTH(rescues));
}

TEST_F(ring, each_overflow_wakes_its_sleeper)
{
	for (unsigned int i = 1; i <= 40; i++) {
		kt_model(0, "fault overflow-ih");
		ASSERT_GE(kt_wake_sleeper(self->queue, self->id), 0);
		ASSERT_TRUE(KT_EVENTUALLY(GROWTH(overflows) >= i));
	}
	EXPECT_LE(kt_lines_matching(kt_log_read(self->log), "overflowed"), 7);
}

static int fault_in_an_overflow(void *unused)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kfd_event_data entry = kt_entry(kt_event(KFD_IOC_EVENT_MEMORY, false), 0);
	uint64_t hole = (uintptr_t)kt_reserve(KT_PAGE);

	kt_model(0, "fault overflow-ih");
	kt_allow_vm_faults();
	kt_fill(queue, hole, 0, 4);
	kt_submit(queue);
	return kt_events_wait(&entry, 1, true, KT_DEADLINE_MS) ||
	       entry.memory_exception_data.va != hole;
}

TEST_F(ring, overflow_loses_no_page_fault)
{
	EXPECT_EQ(0, kt_join(kt_spawn(fault_in_an_overflow, NULL)));
	EXPECT_GE(GROWTH(overflows), 1);
	EXPECT_EQ(0, kt_device_info().faulted);
}

TEST_F(ring, stall)
{
	kt_model(0, "fault stall-ih");
	for (int i = 0; i < 5; i++)
		ASSERT_GE(kt_wake_sleeper(self->queue, self->id), 0);
	EXPECT_EQ(0, GROWTH(entries));
	EXPECT_GE(GROWTH(rescues), 4);
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(self->log), "ring has stalled"));

	/* The entries that were held back fire nothing a second time. */
	kt_model(0, "clear");
	EXPECT_TRUE(KT_EVENTUALLY(GROWTH(entries) >= 5));
	EXPECT_EQ(6, kt_event_age(self->id));
}

TEST_F(ring, garbage)
{
	struct kt_waiter *waiter = kt_waiter(kt_event(KFD_IOC_EVENT_SIGNAL, true), 0);

	kt_model(0, "fault garbage-ih:count=5000,seed=1");
	EXPECT_TRUE(KT_EVENTUALLY(GROWTH(entries) >= 5000));
	EXPECT_GE(GROWTH(strays), 2500);
	EXPECT_TRUE(kt_waiter_stays(waiter));
	EXPECT_LE(kt_lines_matching(kt_log_read(self->log), "rkfd"), 20);
}

static int attract_storm(void *unused)
{
	kt_queue(kt_gpu(0), KT_PM4);
	for (int i = 0; i < 1000; i++)
		kt_event(KFD_IOC_EVENT_SIGNAL, true);
	kt_model(0, "fault storm:pasid=%u,rate=200000", kt_device_info().pasid);
	return pause();
}

TEST_F(ring, storm_stalls_no_other_process)
{
	pid_t child = kt_spawn(attract_storm, NULL);

	ASSERT_TRUE(KT_EVENTUALLY(GROWTH(storms) > 0));
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_GT(GROWTH(entries), 20 * GROWTH(interrupts));
	EXPECT_LE(kt_lines_matching(kt_log_read(self->log), "rkfd"), 20);
	kill(child, SIGKILL);
	kt_join(child);
}

TEST_F(ring, spurious_interrupts)
{
	struct kt_waiter *waiter = kt_waiter(kt_event(KFD_IOC_EVENT_SIGNAL, true), 0);

	if (self->before.mode != RKFD_IRQ_MODE_INTX)
		SKIP(return, "only INTx is shared; run with msi=0");
	kt_model(0, "fault spurious-intx:rate=1000");
	EXPECT_TRUE(KT_EVENTUALLY(GROWTH(spurious) >= 50));
	EXPECT_EQ(0, GROWTH(interrupts));
	for (int i = 0; i < 50; i++)
		ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(kt_waiter_stays(waiter));
}

static int burn_cpu(void *stop)
{
	while (!KT_LOAD(*(bool *)stop))
		;
	return 0;
}

static int complete_often(void *stop)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);

	while (!KT_LOAD(*(bool *)stop))
		KT_MUST(kt_finish(queue));
	return 0;
}

TEST_F(ring, load_is_not_taken_for_loss)
{
	bool *stop = kt_shared(sizeof(*stop));
	pid_t children[10];

	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		children[i] = kt_spawn(i % 2 ? burn_cpu : complete_often, stop);
	EXPECT_TRUE(KT_EVENTUALLY(GROWTH(interrupts) > 100));
	kt_sleep_ms(kt_count(VERDICT_MS, 10 * VERDICT_MS));
	KT_STORE(*stop, true);
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		EXPECT_EQ(0, kt_join(children[i]));
	EXPECT_EQ(0, kt_lines_matching(kt_log_read(self->log), "silent"));
}

TEST_HARNESS_MAIN
