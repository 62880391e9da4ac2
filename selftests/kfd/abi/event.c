// SPDX-License-Identifier: GPL-2.0
/* Creating and destroying events: the signal page, ids and the slot limit. */
#include "kt_event.h"
#include "kt_harness.h"

#define PAGE_BYTES (KFD_SIGNAL_EVENT_LIMIT * sizeof(uint64_t))
#define FIRST_OTHER_ID 0x40000000

static int create_with_page(uint64_t handle, uint32_t type)
{
	return KT_IOCTL(CREATE_EVENT, create_event, .event_page_offset = handle,
			.event_type = type);
}

TEST(only_signals_need_a_page)
{
	kt_gpu(0);
	EXPECT_RESULT("signal", -ENOMEM, create_with_page(0, KFD_IOC_EVENT_SIGNAL));
	EXPECT_RESULT("debug", -ENOMEM, create_with_page(0, KFD_IOC_EVENT_DEBUG_EVENT));
	EXPECT_RESULT("memory", 0, create_with_page(0, KFD_IOC_EVENT_MEMORY));
}

TEST(page_is_given_once_and_kept)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer small = kt_buffer(gpu, PAGE_BYTES - KT_PAGE, KT_GTT);
	struct kt_buffer page = kt_buffer(gpu, PAGE_BYTES, KT_GTT);
	struct kt_buffer second = kt_buffer(gpu, PAGE_BYTES, KT_GTT);

	EXPECT_RESULT("no_gpu", -EINVAL, create_with_page(1, KFD_IOC_EVENT_SIGNAL));
	EXPECT_RESULT("no_buffer", -EINVAL,
		      create_with_page(page.handle + 99, KFD_IOC_EVENT_SIGNAL));
	EXPECT_RESULT("small", -EINVAL, create_with_page(small.handle, KFD_IOC_EVENT_SIGNAL));
	EXPECT_RESULT("first", 0, create_with_page(page.handle, KFD_IOC_EVENT_MEMORY));
	EXPECT_VALUE("busy_words", 0, kt_words_other_than(page.cpu, PAGE_BYTES, ~0u));
	EXPECT_RESULT("second", -EINVAL, create_with_page(second.handle, KFD_IOC_EVENT_SIGNAL));
	EXPECT_VALUE("touched_words", 0, kt_words_other_than(second.cpu, PAGE_BYTES, 0));

	KT_MUST(kt_unmap(&page, gpu));
	EXPECT_RESULT("free", -EPERM, kt_free(&page));
	KT_MUST(kt_unmap(&second, gpu));
	EXPECT_RESULT("free_second", 0, kt_free(&second));
}

TEST(outputs_of_each_type)
{
	uint32_t signals = 0, others = 0;

	kt_signal_page();
	/* The last two types are unknown, and accepted all the same. */
	for (uint32_t type = 0; type <= KFD_IOC_EVENT_MEMORY + 2; type++) {
		struct kfd_ioctl_create_event_args args = { .event_type = type };
		bool has_slot = type == KFD_IOC_EVENT_SIGNAL || type == KFD_IOC_EVENT_DEBUG_EVENT;
		uint32_t id = has_slot ? ++signals : FIRST_OTHER_ID + others++;
		int settable = type == KFD_IOC_EVENT_SIGNAL ? 0 : -EINVAL;
		char label[16];

		ASSERT_EQ(0, kt_ioctl(AMDKFD_IOC_CREATE_EVENT, &args));
		snprintf(label, sizeof(label), "type%u", type);
		OBSERVE_AS(label, "%#x %#x %#x %#llx", args.event_id, args.event_trigger_data,
			   args.event_slot_index, args.event_page_offset);
		EXPECT_EQ(id, args.event_id);
		EXPECT_EQ(id, args.event_trigger_data);
		EXPECT_EQ(has_slot ? id : 0, args.event_slot_index);
		EXPECT_EQ(has_slot ? 2ull << 62 : 0, args.event_page_offset);
		EXPECT_EQ(-ETIME, kt_event_wait(id, 0));
		EXPECT_EQ(settable, kt_event_set(id));
		EXPECT_EQ(settable, kt_event_reset(id));
	}
}

TEST(unknown_ids)
{
	const uint32_t gone = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	const uint32_t ids[] = { gone, 0, 4095, 4096, FIRST_OTHER_ID, INT32_MAX, UINT32_MAX };

	EXPECT_RESULT("destroy", 0, kt_event_destroy(gone));
	EXPECT_RESULT("again", -EINVAL, kt_event_destroy(gone));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		EXPECT_EQ(-EINVAL, kt_event_destroy(ids[i]));
		EXPECT_EQ(-EINVAL, kt_event_set(ids[i]));
		EXPECT_EQ(-EINVAL, kt_event_reset(ids[i]));
		EXPECT_EQ(-EINVAL, kt_event_wait(ids[i], 0));
	}
}

TEST(reused_id_starts_afresh)
{
	uint64_t *slots = kt_signal_page()->cpu;
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, false);

	KT_MUST(kt_event_set(id));
	KT_MUST(kt_event_destroy(id));
	slots[id] = id;

	EXPECT_VALUE("id", id, kt_event(KFD_IOC_EVENT_SIGNAL, false));
	EXPECT_VALUE("slot", KT_IDLE_SLOT, slots[id]);
	EXPECT_RESULT("wait", -ETIME, kt_event_wait(id, 0));
	EXPECT_VALUE("age", 1, kt_event_age(id));
}

TEST(slot_limit)
{
	int log = kt_log_open();
	uint32_t id, count = 0;

	while (!kt_event_create(KFD_IOC_EVENT_SIGNAL, true, &id))
		ASSERT_EQ(++count, id);
	EXPECT_VALUE("created", KFD_SIGNAL_EVENT_LIMIT - 1, count);
	EXPECT_RESULT("signal", -ENOSPC, kt_event_create(KFD_IOC_EVENT_SIGNAL, true, &id));
	EXPECT_RESULT("debug", -ENOSPC, kt_event_create(KFD_IOC_EVENT_DEBUG_EVENT, true, &id));
	EXPECT_RESULT("memory", 0, kt_event_create(KFD_IOC_EVENT_MEMORY, true, &id));

	KT_MUST(kt_event_destroy(3000));
	KT_MUST(kt_event_destroy(70));
	EXPECT_VALUE("lowest_free", 70, kt_event(KFD_IOC_EVENT_SIGNAL, true));
	EXPECT_VALUE("next_free", 3000, kt_event(KFD_IOC_EVENT_SIGNAL, true));
	EXPECT_RESULT("full_again", -ENOSPC, kt_event_create(KFD_IOC_EVENT_SIGNAL, true, &id));

	if (kt_driver_is_rkfd())
		EXPECT_EQ(1,
			  kt_lines_matching(kt_log_read(log), "pid %d .*signal slots", getpid()));
}

TEST_HARNESS_MAIN
