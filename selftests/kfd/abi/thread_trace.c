// SPDX-License-Identifier: GPL-2.0
/* Thread trace, on a kernel whose instructions are known. */
#include "kt_debugger.h"
#include "kt_harness.h"
#include "kt_perfmon.h"
#include "kt_tokens.h"

#define STATUS 0xc33a
#define UTC_ERROR (1u << 28)
#define FULL (1u << 31)

TEST(has_each_wave_and_the_instructions_of_one_unit)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_buffer trace = kt_buffer(queue->gpu, KT_MIB, KT_GTT);
	/* The queue has one XCC, and so that part of the four compute units. */
	uint32_t waves = 10 * queue->gpu->xccs;
	struct kt_tokens tokens;

	kt_trace_start(queue, trace.address, trace.size);
	ASSERT_EQ(0, kt_join(kt_spawn(kt_child_runs_counted, (void *)9)));
	kt_run_counted(queue, 40);
	tokens = kt_tokens(trace.cpu, kt_trace_stop(queue));
	EXPECT_VALUE("status", 0, kt_get_register(queue, STATUS));
	EXPECT_VALUE("starts", 40, tokens.starts);
	EXPECT_VALUE("ends", 40, tokens.ends);
	EXPECT_VALUE("on_the_unit", waves, tokens.starts_on_unit_0);
	EXPECT_VALUE("issues", waves * (KT_COUNTED_INSTRUCTIONS - 1), tokens.issues);
	EXPECT_VALUE("valu", waves * KT_COUNTED_VALU, tokens.valu);
	EXPECT_VALUE("taken", waves * (KT_COUNTED_BRANCHES - 1), tokens.taken);
	EXPECT_VALUE("not_taken", waves, tokens.not_taken);
	EXPECT_EQ(kt_kernel_entry(queue->gpu, "counted"), tokens.entry);
}

TEST(says_when_the_buffer_is_full_or_absent)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_buffer trace = kt_buffer(queue->gpu, 2 * KT_PAGE, KT_GTT);

	kt_trace_start(queue, trace.address, KT_PAGE);
	kt_run_counted(queue, 400);
	EXPECT_VALUE("written", KT_PAGE, kt_trace_stop(queue));
	EXPECT_VALUE("full", FULL, kt_get_register(queue, STATUS));
	EXPECT_VALUE("beyond", 0, kt_words_other_than(trace.cpu + KT_PAGE, KT_PAGE, 0));

	kt_trace_start(queue, (uintptr_t)kt_reserve(KT_PAGE), KT_PAGE);
	kt_run_counted(queue, 400);
	EXPECT_VALUE("nothing_written", 0, kt_trace_stop(queue));
	EXPECT_VALUE("absent", UTC_ERROR, kt_get_register(queue, STATUS));
}

TEST_HARNESS_MAIN
