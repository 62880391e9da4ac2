// SPDX-License-Identifier: GPL-2.0
/* Needs a short submission_timeout_ms. */
#include "kt_harness.h"
#include "kt_render.h"

TEST(ends_the_context_that_hangs_and_not_one_that_waits_for_it)
{
	static const uint32_t types[] = { KT_SDMA, KT_PM4 };
	int fd = kt_render_node(), log = kt_log_open();
	uint64_t device_resets = kt_model_counter(0, "device_resets");
	struct kt_ring *hung[2], *waiting = kt_ring(fd, KT_SDMA);
	struct kt_neighbour *neighbour = kt_neighbour_start(0);

	for (int i = 0; i < 2; i++) {
		hung[i] = kt_ring(fd, types[i]);
		kt_ring_await(hung[i], 0, 1);
		ASSERT_EQ(0, kt_ring_submit(hung[i]));
		kt_ring_store(hung[i], 1, 1);
		ASSERT_EQ(0, kt_ring_submit(hung[i]));
	}
	KT_CHUNK(waiting, DEPENDENCIES, struct drm_amdgpu_cs_chunk_dep, hung[1]->ip_type, 0, 0,
		 hung[1]->context, 1);
	EXPECT_EQ(0, kt_ring_run(waiting));
	EXPECT_EQ(0, kt_ring_state(waiting));

	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(-ETIME, kt_ring_wait(hung[i], 1, KT_DEADLINE_MS));
		EXPECT_EQ(-ECANCELED, kt_ring_wait(hung[i], 2, KT_DEADLINE_MS));
		EXPECT_EQ(0, hung[i]->scratch.words[1]);
		EXPECT_TRUE(kt_ring_state(hung[i]) & AMDGPU_CTX_QUERY2_FLAGS_GUILTY);
	}
	EXPECT_EQ(2, kt_lines_matching(kt_log_read(log), "longer than submission_timeout_ms"));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_EQ(device_resets, kt_model_counter(0, "device_resets"));
}

TEST_HARNESS_MAIN
