// SPDX-License-Identifier: GPL-2.0
/* AMD's barrier-value packet, which holds a queue until a signal meets a condition. */
#include "kt_harness.h"
#include "rt.h"

#define MASK 0xff
#define REFERENCE 42
/* Set in the signal throughout, so that a comparison which ignores the mask goes wrong. */
#define NOISE 0x100

FIXTURE(value) {};

FIXTURE_VARIANT(value) {
	hsa_signal_condition_t condition;
	hsa_signal_value_t holds, releases;
};

FIXTURE_VARIANT_ADD(value, equal) { HSA_SIGNAL_CONDITION_EQ, REFERENCE + 1, REFERENCE };
FIXTURE_VARIANT_ADD(value, unequal) { HSA_SIGNAL_CONDITION_NE, REFERENCE, REFERENCE - 1 };
FIXTURE_VARIANT_ADD(value, less) { HSA_SIGNAL_CONDITION_LT, REFERENCE, REFERENCE - 1 };
FIXTURE_VARIANT_ADD(value, at_least) { HSA_SIGNAL_CONDITION_GTE, REFERENCE - 1, REFERENCE };

FIXTURE_SETUP(value) {}
FIXTURE_TEARDOWN(value) {}

TEST_F(value, holds_the_next_kernel)
{
	struct rt_queue *queue = rt_queue(rt_start());
	uint32_t *count = rt_host_memory(KT_PAGE);
	union {
		hsa_amd_barrier_value_packet_t value;
		hsa_kernel_dispatch_packet_t any;
	} packet = { .value = {
		.header = { HSA_PACKET_TYPE_VENDOR_SPECIFIC, HSA_AMD_PACKET_TYPE_BARRIER_VALUE },
		.signal = rt_signal(),
		.value = REFERENCE,
		.mask = MASK,
		.cond = variant->condition,
		.completion_signal = rt_signal(),
	} };
	hsa_signal_t passed, done;

	/* The queue has run before, so that standing still is not merely a slow start. */
	ASSERT_TRUE(rt_wait(RT_LAUNCH(queue, "increment", 1, RT_ARG(count))));
	*count = 0;
	hsa_signal_store_screlease(packet.value.signal, NOISE | variant->holds);
	passed = rt_submit(queue, packet.any);
	done = RT_LAUNCH(queue, "increment", 1, RT_ARG(count));
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("barrier_held", 1, hsa_signal_load_scacquire(passed));
	EXPECT_VALUE("ran_early", 0, KT_LOAD(*count));

	hsa_signal_store_screlease(packet.value.signal, NOISE | variant->releases);
	ASSERT_TRUE(rt_wait(done));
	EXPECT_VALUE("barrier_passed", 0, hsa_signal_load_scacquire(passed));
	EXPECT_NE(0, KT_LOAD(*count));
}

TEST_HARNESS_MAIN
