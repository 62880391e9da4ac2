// SPDX-License-Identifier: GPL-2.0
/* RKFD_IOC_SET_SIGNAL_PAGE, and the limits on events. */
#include "kt_event.h"
#include "kt_harness.h"

#define SLOTS RKFD_SIGNAL_EVENT_LIMIT

static int set_page(const struct kt_buffer *page, uint32_t slots, uint32_t pad)
{
	struct rkfd_ioctl_set_signal_page_args args = { page->handle, slots, pad };

	return kt_ioctl(RKFD_IOC_SET_SIGNAL_PAGE, &args);
}

/* Creates events until that fails, which it must do with ENOSPC. */
static uint32_t create_all(uint32_t type)
{
	uint32_t count = 0;
	int result;

	while (!(result = KT_IOCTL(CREATE_EVENT, create_event, .event_type = type,
				   .auto_reset = 1)))
		count++;
	return result == -ENOSPC ? count : 0;
}

TEST(bad_arguments)
{
	struct kt_buffer page = kt_buffer(kt_gpu(0), 8192 * sizeof(uint64_t), KT_GTT);

	EXPECT_EQ(-EINVAL, set_page(&page, KFD_SIGNAL_EVENT_LIMIT - 1, 0));
	EXPECT_EQ(-EINVAL, set_page(&page, 8193, 0));
	EXPECT_EQ(-EINVAL, set_page(&page, SLOTS + 1, 0));
	EXPECT_EQ(-EINVAL, set_page(&page, 8192, 1));
	EXPECT_EQ(0, set_page(&page, 5000, 0));
	EXPECT_EQ(-EINVAL, set_page(&page, 8192, 0));
	EXPECT_EQ(0, kt_unmap(&page, kt_gpu(0)));
	EXPECT_EQ(-EPERM, kt_free(&page));
	EXPECT_EQ(4999, create_all(KFD_IOC_EVENT_SIGNAL));
}

TEST(largest_page)
{
	struct kt_buffer page = kt_buffer(kt_gpu(0), SLOTS * sizeof(uint64_t), KT_GTT);
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
	static struct kfd_event_data list[SLOTS + 1];
	const uint32_t last = SLOTS - 1, contexts[] = { last, last & 0xff };
	uint64_t interrupts = kt_interrupt_info().interrupts;

	ASSERT_EQ(0, set_page(&page, SLOTS, 0));
	ASSERT_EQ(last, create_all(KFD_IOC_EVENT_SIGNAL));
	for (uint32_t id = 1; id <= last; id++)
		list[id] = kt_entry(id, 1);

	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
		kt_pm4_release(queue, page.address + last * sizeof(uint64_t), last, contexts[i]);
		kt_submit(queue);
		ASSERT_EQ(0, kt_events_wait(list + 1, last, false, KT_DEADLINE_MS));
		EXPECT_EQ(2 + i, list[last].signal_event_data.last_event_age);
	}
	EXPECT_EQ(1, kt_event_age(last & 0xff));
	EXPECT_GT(kt_interrupt_info().interrupts, interrupts);
	EXPECT_EQ(-ENOMEM, kt_events_wait(list, SLOTS + 1, false, 0));
}

TEST(events_without_a_slot_are_limited)
{
	EXPECT_EQ(4096, create_all(KFD_IOC_EVENT_MEMORY));
}

TEST_HARNESS_MAIN
