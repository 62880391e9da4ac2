// SPDX-License-Identifier: GPL-2.0
/* PC sampling with ROCr's own trap handler. */
#include <hsa/hsa_ven_amd_pc_sampling.h>

#include "kt_harness.h"
#include "rt.h"

#define WANTED 2000
#define WORKGROUPS 64
/* ROCr 6.4 clears four times as much as it has allocated, which faults beyond a block of 2 MiB. */
#define BUFFER_SIZE (256 << 10)

static perf_sample_hosttrap_v1_t samples[16 * WANTED];
static size_t sample_count;

static void take(void *data, size_t size, size_t lost, hsa_ven_amd_pcs_data_copy_callback_t copy, void *from)
{
	if (lost || sample_count * sizeof(*samples) + size > sizeof(samples))
		kt_die("samples are lost");
	RT_MUST(copy(from, size, &samples[sample_count]));
	KT_STORE(sample_count, sample_count + size / sizeof(*samples));
}

static hsa_status_t keep(const hsa_ven_amd_pcs_configuration_t *configuration, void *to)
{
	*(hsa_ven_amd_pcs_configuration_t *)to = *configuration;
	return HSA_STATUS_SUCCESS;
}

TEST(samples_fall_on_two_loops_by_their_length)
{
	struct rt_gpu *gpu = rt_start();
	struct rt_queue *queue = rt_queue(gpu);
	struct kt_loops *loops = rt_host_memory(sizeof(*loops));
	hsa_ven_amd_pcs_configuration_t offer = { .method = -1 };
	unsigned int in_loop[2] = {};
	hsa_ven_amd_pcs_t session;

	RT_MUST(hsa_ven_amd_pcs_iterate_configuration(gpu->agent, keep, &offer));
	ASSERT_EQ(HSA_VEN_AMD_PCS_METHOD_HOSTTRAP_V1, offer.method);
	RT_MUST(hsa_ven_amd_pcs_create(gpu->agent, offer.method, offer.units, offer.min_interval, 1000,
				       BUFFER_SIZE, take, NULL, &session));
	RT_MUST(hsa_ven_amd_pcs_start(session));
	while (KT_LOAD(sample_count) < WANTED) {
		ASSERT_TRUE(rt_wait(RT_LAUNCH(queue, "two_loops", WORKGROUPS, RT_ARG(loops), 4000)));
		RT_MUST(hsa_ven_amd_pcs_flush(session));
	}
	RT_MUST(hsa_ven_amd_pcs_stop(session));
	RT_MUST(hsa_ven_amd_pcs_destroy(session));

	for (int i = 0; i < WANTED; i++) {
		for (int loop = 0; loop < 2; loop++)
			in_loop[loop] += samples[i].pc - loops->bounds[loop] < 32;
		ASSERT_EQ(UINT64_MAX, samples[i].exec_mask);
		ASSERT_LT(samples[i].workgroup_id_x, WORKGROUPS);
		ASSERT_NE(0, samples[i].timestamp);
	}
	printf("# %u samples in the long loop, %u in the short one\n", in_loop[0], in_loop[1]);
	/* Each margin is over six standard deviations. */
	EXPECT_LT(abs((int)in_loop[0] - 1500), 130);
	EXPECT_LT(abs((int)in_loop[1] - 500), 130);
}

TEST_HARNESS_MAIN
