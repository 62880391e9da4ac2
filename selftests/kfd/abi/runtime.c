// SPDX-License-Identifier: GPL-2.0
/* RUNTIME_ENABLE, after which a queue's exceptions go where its save area's header says. */
#include "kt_harness.h"

#define ENABLE KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK

static int set_mode(uint32_t mode)
{
	return KT_IOCTL(RUNTIME_ENABLE, runtime_enable, .mode_mask = mode);
}

TEST(is_enabled_once_and_before_any_queue)
{
	kt_gpu(0);
	EXPECT_RESULT("enable", 0, set_mode(ENABLE));
	EXPECT_RESULT("again", -EBUSY, set_mode(ENABLE));
	EXPECT_RESULT("disable", 0, set_mode(0));
	kt_queue(kt_gpu(0), KT_AQL);
	EXPECT_RESULT("with_a_queue", -EEXIST, set_mode(ENABLE));
	EXPECT_RESULT("disable_again", 0, set_mode(0));
}

/* Gives a new queue a dispatch of no dimensions, and waits for the event of its header. */
static int raise_exception(uint64_t *payload, uint32_t ms)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kfd_context_save_area_header *header = queue->save_area.cpu;
	union kt_aql_packet packet = kt_aql_dispatch_packet(queue, &(struct kt_launch){ "increment", 1 });

	header->err_payload_addr = (uintptr_t)payload;
	header->err_event_id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	packet.dimensions = 0;
	kt_aql_emit(queue, &packet);
	kt_submit(queue);
	return kt_event_wait(header->err_event_id, ms);
}

TEST(adds_reasons_to_the_payload)
{
	uint64_t payload = 1ull << 60;

	kt_signal_page();
	ASSERT_EQ(0, set_mode(ENABLE));
	EXPECT_RESULT("event", 0, raise_exception(&payload, KT_DEADLINE_MS));
	EXPECT_VALUE("payload", 1ull << 60 | KFD_EC_MASK(EC_QUEUE_PACKET_DISPATCH_DIM_INVALID), payload);

	raise_exception(NULL, KT_QUIET_MS);
	payload = 0;
	EXPECT_RESULT("after_a_bad_header", 0, raise_exception(&payload, KT_DEADLINE_MS));

	ASSERT_EQ(0, set_mode(0));
	payload = 0;
	EXPECT_RESULT("disabled", -ETIME, raise_exception(&payload, KT_QUIET_MS));
	EXPECT_VALUE("untouched", 0, payload);
}

TEST_HARNESS_MAIN
