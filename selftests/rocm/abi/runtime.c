// SPDX-License-Identifier: GPL-2.0
/* ROCr's everyday paths: start and stop, copies, scratch and fork. */
#include "kt_harness.h"
#include "rt.h"

#define WORDS 4096
#define SIZE (WORDS * sizeof(uint32_t))
#define WORKGROUPS (WORDS / KT_WORKGROUP)

static size_t copy_with_a_kernel(struct rt_queue *queue, uint32_t seed)
{
	void *from = rt_host_memory(SIZE), *to = rt_host_memory(SIZE);
	hsa_signal_t done;

	kt_pattern_fill(from, SIZE, seed);
	done = RT_LAUNCH(queue, "copy", WORKGROUPS, RT_ARG(to), RT_ARG(from), WORDS);
	if (!rt_wait(done))
		return WORDS;
	RT_MUST(hsa_signal_destroy(done));
	return kt_pattern_errors(to, SIZE, seed);
}

TEST(starts_and_stops_repeatedly)
{
	for (int round = 0; round < 3; round++) {
		struct rt_queue *queue = rt_queue(rt_start());

		EXPECT_EQ(0, copy_with_a_kernel(queue, round));
		ASSERT_EQ(HSA_STATUS_SUCCESS, hsa_queue_destroy(queue->hsa));
		ASSERT_EQ(HSA_STATUS_SUCCESS, hsa_shut_down());
	}
}

/* Code that is compiled at run time is built for this name, and 16-bit loads depend on sramecc. */
TEST(the_target_is_that_of_the_chip)
{
	char name[128] = "", wanted[128];
	hsa_isa_t isa;

	RT_MUST(hsa_agent_get_info(rt_start()->agent, HSA_AGENT_INFO_ISA, &isa));
	RT_MUST(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
	sprintf(wanted, "amdgcn-amd-amdhsa--%s:sramecc+:xnack-", kt_chip(kt_gpu_node(0))->name);
	EXPECT_STREQ(wanted, name);
}

TEST(copies_fills_and_locked_memory)
{
	struct rt_gpu *gpu = rt_start();
	uint32_t *vram = rt_vram(gpu, 2 * SIZE), *host = rt_host_memory(SIZE);
	char *pageable = malloc(SIZE + 4) + 4;
	void *locked;

	EXPECT_VALUE("fill", HSA_STATUS_SUCCESS, hsa_amd_memory_fill(vram, 42, WORDS));
	rt_copy(gpu, vram + WORDS, vram, SIZE);
	rt_copy(gpu, host, vram + WORDS, SIZE);
	EXPECT_VALUE("filled_wrong", 0, kt_words_other_than(host, SIZE, 42));

	kt_pattern_fill(pageable, SIZE, 1);
	EXPECT_VALUE("blit", HSA_STATUS_SUCCESS, hsa_memory_copy(vram, pageable, SIZE));
	memset(pageable, 0, SIZE);
	ASSERT_EQ(HSA_STATUS_SUCCESS, hsa_amd_memory_lock(pageable, SIZE, &gpu->agent, 1, &locked));
	ASSERT_TRUE(rt_wait(RT_LAUNCH(rt_queue(gpu), "copy", WORKGROUPS, RT_ARG(locked),
				      RT_ARG(vram), WORDS)));
	EXPECT_VALUE("unlock", HSA_STATUS_SUCCESS, hsa_amd_memory_unlock(pageable));
	EXPECT_VALUE("copied_wrong", 0, kt_pattern_errors(pageable, SIZE, 1));
}

/* The last needs so much that ROCr takes it back after each dispatch. */
TEST(scratch_grows_on_demand)
{
	static const char *const kernels[] = {
		"scratch_256", "scratch_4k", "scratch_256", "scratch_32k", "scratch_32k",
		"scratch_4k",
	};
	const uint32_t cells = 16, workgroups = 8, items = workgroups * KT_WORKGROUP;
	struct rt_queue *queue = rt_queue(rt_start());

	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
		uint32_t *sums = rt_host_memory(items * sizeof(*sums)), wrong = 0;

		ASSERT_TRUE(rt_wait(RT_LAUNCH(queue, kernels[i], workgroups, RT_ARG(sums), cells)));
		for (uint32_t item = 0; item < items; item++)
			wrong += sums[item] != cells * item + cells * (cells - 1) / 2;
		EXPECT_EQ(0, wrong)
			TH_LOG("in dispatch %zu, %s", i, kernels[i]);
	}
	EXPECT_VALUE("error", HSA_STATUS_SUCCESS, queue->error);
}

TEST(priority_and_cu_mask_change_under_a_kernel)
{
	struct rt_queue *queue = rt_queue(rt_start());
	struct kt_control *control = rt_host_memory(sizeof(*control));
	struct kt_churn *result = rt_host_memory(KT_WORKGROUP * sizeof(*result));
	hsa_signal_t done = RT_LAUNCH(queue, "churn", 1, RT_ARG(control), RT_ARG(result));

	ASSERT_TRUE(kt_beating(control));
	EXPECT_VALUE("priority", HSA_STATUS_SUCCESS,
		     hsa_amd_queue_set_priority(queue->hsa, HSA_AMD_QUEUE_PRIORITY_HIGH));
	EXPECT_VALUE("mask", HSA_STATUS_SUCCESS,
		     hsa_amd_queue_cu_set_mask(queue->hsa, 32, &(uint32_t){ 0x6 }));
	ASSERT_TRUE(kt_beating(control));
	KT_STORE(control->release, 1);
	ASSERT_TRUE(rt_wait(done));
	EXPECT_VALUE("wrong", 0, kt_churn_errors(control, result, 1));
}

static int exit_at_once(void *unused)
{
	return 0;
}

TEST(forks_under_a_kernel)
{
	struct rt_queue *queue = rt_queue(rt_start());
	struct kt_control *control = rt_host_memory(sizeof(*control));
	struct kt_churn *result = rt_host_memory(KT_WORKGROUP * sizeof(*result));
	hsa_signal_t done = RT_LAUNCH(queue, "churn", 1, RT_ARG(control), RT_ARG(result));

	for (unsigned int i = 0; i < kt_count(10, 100); i++) {
		ASSERT_TRUE(kt_beating(control));
		ASSERT_EQ(0, kt_join(kt_spawn(exit_at_once, NULL)));
	}
	KT_STORE(control->release, 1);
	ASSERT_TRUE(rt_wait(done));
	EXPECT_VALUE("wrong", 0, kt_churn_errors(control, result, 1));
}

TEST_HARNESS_MAIN
