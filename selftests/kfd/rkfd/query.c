// SPDX-License-Identifier: GPL-2.0
/* RKFD_IOC_QUERY, and the same state in sysfs and /proc/interrupts. */
#include "kt_event.h"
#include "kt_harness.h"

#define RATE_LIMIT_INTERVAL_MS 5000

TEST(answers_are_cut_to_fit)
{
	uint32_t room[64], size = sizeof(struct rkfd_interrupt_info);
	struct rkfd_ioctl_query_args args = { .topic = RKFD_QUERY_INTERRUPTS,
					      .gpu_id = kt_gpu(0)->id };

	EXPECT_EQ(0, kt_ioctl(RKFD_IOC_QUERY, &args));
	EXPECT_EQ(size, args.size);

	memset(room, 0xff, sizeof(room));
	EXPECT_EQ(0, kt_query(args.topic, args.gpu_id, room, 4));
	EXPECT_EQ(1, kt_words_other_than(room, sizeof(room), ~0u));
	EXPECT_EQ(0, kt_query(args.topic, args.gpu_id, room, sizeof(room)));
	EXPECT_EQ(size / 4, kt_words_other_than(room, sizeof(room), ~0u));
}

TEST(bad_arguments)
{
	struct rkfd_ioctl_query_args padded = { .topic = RKFD_QUERY_EVENTS, .pad = 1 };
	uint32_t id = kt_gpu(0)->id;

	EXPECT_EQ(-EINVAL, kt_ioctl(RKFD_IOC_QUERY, &padded));
	EXPECT_EQ(-EINVAL, kt_query(999, id, NULL, 0));
	EXPECT_EQ(-EINVAL, kt_query(RKFD_QUERY_DEVICE, 0, NULL, 0));
	EXPECT_EQ(-EFAULT, kt_query(RKFD_QUERY_DEVICE, id, NULL, 4));
}

TEST(device)
{
	struct rkfd_device_info info = kt_device_info();
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t faults = kt_event(KFD_IOC_EVENT_MEMORY, false);
	void *hole = kt_reserve(KT_PAGE);
	int log = kt_log_open();

	EXPECT_EQ(RKFD_DEVICE_RUNNING, info.state);
	EXPECT_NE(0, info.pasid);
	EXPECT_EQ(0, info.faulted);

	/* The faults of earlier tests may have used up the log's rate limit. */
	kt_sleep_ms(RATE_LIMIT_INTERVAL_MS);
	kt_allow_vm_faults();
	kt_fill(queue, (uintptr_t)hole, 0, 4);
	kt_submit(queue);
	ASSERT_EQ(0, kt_event_wait(faults, KT_DEADLINE_MS));
	EXPECT_EQ(1, kt_device_info().faulted);
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "fault at %p .*not present.*pid %d ",
				       hole, getpid()));
}

TEST(events)
{
	struct rkfd_event_info info;

	KT_MUST(kt_query(RKFD_QUERY_EVENTS, 0, &info, sizeof(info)));
	EXPECT_EQ(0, info.signal_slots);

	kt_waiter(kt_event(KFD_IOC_EVENT_SIGNAL, true), 0);
	kt_event(KFD_IOC_EVENT_DEBUG_EVENT, true);
	kt_event(KFD_IOC_EVENT_MEMORY, true);
	KT_MUST(kt_query(RKFD_QUERY_EVENTS, 0, &info, sizeof(info)));
	EXPECT_EQ(KFD_SIGNAL_EVENT_LIMIT, info.signal_slots);
	EXPECT_EQ(2, info.signal_events);
	EXPECT_EQ(1, info.other_events);
	EXPECT_EQ(1, info.waiters);
}

TEST(interrupts)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	struct rkfd_interrupt_info before = kt_interrupt_info(), after;
	struct kt_interrupts line = kt_interrupts();

	ASSERT_GE(kt_wake_sleeper(queue, id), 0);
	EXPECT_TRUE(KT_EVENTUALLY(kt_interrupt_info().interrupts > before.interrupts));
	after = kt_interrupt_info();
	EXPECT_EQ(before.entries + 1, after.entries);
	EXPECT_EQ(after.entries, kt_interrupt_count("entries"));
	EXPECT_GT(kt_interrupts().count, line.count);

	EXPECT_EQ(line.msi ? RKFD_IRQ_MODE_MSI : RKFD_IRQ_MODE_INTX, after.mode);
	EXPECT_EQ(1,
		  kt_lines_matching(kt_interrupt_state(), "^mode %s$", line.msi ? "msi" : "intx"));
}

TEST(device_without_msi)
{
	struct rkfd_interrupt_info info = kt_interrupt_info();

	if (!strstr(kt_model(0, "faults"), "no-msi"))
		SKIP(return, "needs --fault no-msi");
	EXPECT_EQ(RKFD_IRQ_MODE_INTX, info.mode);
	EXPECT_EQ(RKFD_IRQ_REASON_MSI_UNAVAILABLE, info.reason);
}

TEST_HARNESS_MAIN
