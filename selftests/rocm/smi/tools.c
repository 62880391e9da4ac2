// SPDX-License-Identifier: GPL-2.0
/* A job on ROCr, as Debian's rocm-smi and rkfd-smi see it. */
#include "kt_harness.h"
#include "kt_smi.h"
#include "rt.h"

FIXTURE(job) {};
FIXTURE_SETUP(job) {}
FIXTURE_TEARDOWN(job) {}

/* rocm-smi is Python, which an emulated CPU is slow to start. */
TEST_F(job, is_listed)
{
	struct rt_gpu *gpu = rt_start();
	struct rt_queue *queue = rt_queue(gpu);
	struct kt_control *control = rt_host_memory(KT_PAGE);
	hsa_signal_t done = RT_LAUNCH(queue, "spin", 1, RT_ARG(control));
	char vram[32];

	rt_vram(gpu, 32 * KT_MIB);
	ASSERT_TRUE(kt_beating(control));
	EXPECT_EQ(1,
		  kt_lines_matching(kt_run(NULL, "rkfd-smi why %d", getpid()), "is still running"));
	EXPECT_EQ(1, kt_lines_matching(kt_run(NULL, "rkfd-smi"), "^%d .* aql +loaded .* dispatch$",
				       getpid()));

	ASSERT_EQ(0,
		  kt_read_file(vram, sizeof(vram), "/sys/class/kfd/kfd/proc/%d/vram_%u", getpid(),
				  kt_node_gpu_id(kt_gpu_node(0))));
	EXPECT_GE(atol(vram), 32 * KT_MIB);
	/* The columns are the PID, the name, the number of GPUs and the bytes of VRAM. */
	EXPECT_EQ(1, kt_lines_matching(kt_run(NULL, "rocm-smi --showpids"),
				       "^%d\\s+tools\\s+1\\s+%ld\\s",
				       getpid(), atol(vram)));
	KT_STORE(control->release, 1);
	EXPECT_TRUE(rt_wait(done));
}

TEST_HARNESS_MAIN
