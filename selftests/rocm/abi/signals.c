// SPDX-License-Identifier: GPL-2.0
/* More HSA signals than the signal page has slots. */
#include "kt_harness.h"
#include "rt.h"

#define SIGNALS 5000

TEST(five_thousand_live_signals)
{
	struct rt_queue *queue = rt_queue(rt_start());
	uint32_t *counter = rt_host_memory(KT_PAGE);
	hsa_kernel_dispatch_packet_t packet = RT_PACKET(queue, "increment", 1, RT_ARG(counter));
	uint64_t interrupts = kt_interrupts().count;
	static hsa_signal_t signals[SIGNALS];
	int log = kt_log_open();
	uint32_t launches = 0;

	for (int i = 0; i < SIGNALS; i++)
		signals[i] = rt_signal();
	/* The last nine hundred or so have no event. */
	for (int i = 0; i < SIGNALS; i += kt_count(7, 1)) {
		packet.completion_signal = signals[i];
		ASSERT_TRUE(rt_wait(rt_submit(queue, packet)));
		ASSERT_EQ(++launches, KT_LOAD(*counter));
	}
	for (int i = 0; i < SIGNALS; i++)
		ASSERT_EQ(i % kt_count(7, 1) != 0, hsa_signal_load_scacquire(signals[i]));
	EXPECT_GT(kt_interrupts().count, interrupts);
	if (kt_driver_is_rkfd())
		EXPECT_EQ(1,
			  kt_lines_matching(kt_log_read(log), "pid %d .*signal slots", getpid()));
}

TEST_HARNESS_MAIN
