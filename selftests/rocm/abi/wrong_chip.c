// SPDX-License-Identifier: GPL-2.0
/* Each GPU takes the code of its own chip, and of no other. */
#include "kt_harness.h"
#include "rt.h"

static hsa_status_t load(struct rt_gpu *gpu, const struct kt_chip *chip)
{
	hsa_code_object_reader_t reader;
	hsa_executable_t executable;

	RT_MUST(hsa_code_object_reader_create_from_memory(chip->code, chip->code_end - chip->code,
							  &reader));
	RT_MUST(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
					  NULL, &executable));
	return hsa_executable_load_agent_code_object(executable, gpu->agent, reader, NULL, NULL);
}

TEST(is_refused)
{
	rt_start();
	for (unsigned int i = 0; i < rt.gpu_count; i++) {
		const struct kt_chip *own = kt_chip(kt_gpu_node(i));
		uint32_t *runs = rt_host_memory(sizeof(*runs));

		for (const struct kt_chip *chip = kt_chips; chip->name; chip++)
			EXPECT_EQ(chip == own ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
				  load(&rt.gpus[i], chip));
		ASSERT_TRUE(rt_wait(RT_LAUNCH(rt_queue(&rt.gpus[i]), "increment", 3, RT_ARG(runs))));
		EXPECT_EQ(3, *runs);
	}
}

TEST_HARNESS_MAIN
