// SPDX-License-Identifier: GPL-2.0
/* ROCr on several GPUs. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "kt_harness.h"
#include "rt.h"

#define WORDS (16 * 1024)
#define SIZE (WORDS * sizeof(uint32_t))

TEST(vram_to_vram)
{
	struct rt_gpu *gpus = rt_start();
	void *host = rt_host_memory(SIZE), *from = rt_vram(&gpus[0], SIZE);

	ASSERT_EQ(kt_gpu_count(), rt.gpu_count);
	kt_pattern_fill(host, SIZE, 1);
	rt_copy(&gpus[0], from, host, SIZE);
	for (unsigned int i = 1; i < rt.gpu_count; i++) {
		void *to = rt_vram(&gpus[i], SIZE);

		ASSERT_EQ(HSA_STATUS_SUCCESS, hsa_memory_copy(to, from, SIZE));
		from = to;
	}
	memset(host, 0, SIZE);
	ASSERT_TRUE(rt_wait(RT_LAUNCH(rt_queue(&gpus[rt.gpu_count - 1]), "copy",
				      WORDS / KT_WORKGROUP,
				      RT_ARG(host), RT_ARG(from), WORDS)));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(host, SIZE, 1));
}

/* As in a container that was given one render node. */
TEST(missing_render_node_hides_a_gpu)
{
	unsigned int node = kt_gpu_node(1);
	uint32_t *runs, location;
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/dev/dri/renderD%lu",
		 kt_node_property(node, "drm_render_minor"));
	ASSERT_EQ(0, stat(path, &status));
	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	ASSERT_EQ(0, mount("dri", "/dev/dri", "tmpfs", 0, NULL));
	ASSERT_EQ(0, mknod(path, status.st_mode, status.st_rdev));

	if (!kt_driver_is_rkfd()) {
		EXPECT_VALUE("init", HSA_STATUS_ERROR_OUT_OF_RESOURCES, hsa_init());
		return;
	}
	rt_start();
	EXPECT_VALUE("gpus", 1, rt.gpu_count);
	RT_MUST(hsa_agent_get_info(rt.gpus[0].agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_BDFID,
				   &location));
	EXPECT_EQ(kt_node_property(node, "location_id"), location);
	runs = rt_host_memory(sizeof(*runs));
	ASSERT_TRUE(rt_wait(RT_LAUNCH(rt_queue(rt.gpus), "increment", 1, RT_ARG(runs))));
	EXPECT_VALUE("runs", 1, *runs);
}

TEST_HARNESS_MAIN
