// SPDX-License-Identifier: GPL-2.0
/* hsa_amd_ipc_*, for which Debian's ROCr needs two ioctls that mainline lacks. */
#include "kt_harness.h"
#include "rt.h"

#define SIZE (2 * KT_MIB)

struct offer {
	hsa_amd_ipc_memory_t memory;
	hsa_amd_ipc_signal_t signal;
	bool made;
};

static void await_offer(const struct offer *offer)
{
	if (!KT_EVENTUALLY(KT_LOAD(offer->made)))
		kt_die("no handle arrives");
}

/* Checks the first pattern, replaces it with the second, and says so. */
static int import_and_reply(void *argument)
{
	struct offer *offer = argument;
	struct rt_gpu *gpu = rt_start();
	void *host = rt_host_memory(SIZE), *vram;
	hsa_signal_t replied;

	await_offer(offer);
	RT_MUST(hsa_amd_ipc_memory_attach(&offer->memory, SIZE, 1, &gpu->agent, &vram));
	RT_MUST(hsa_amd_ipc_signal_attach(&offer->signal, &replied));
	rt_copy(gpu, host, vram, SIZE);
	if (kt_pattern_errors(host, SIZE, 1))
		return 1;
	kt_pattern_fill(host, SIZE, 2);
	rt_copy(gpu, vram, host, SIZE);
	RT_MUST(hsa_amd_ipc_memory_detach(vram));
	hsa_signal_store_screlease(replied, 0);
	return 0;
}

static int export_and_check(void *argument)
{
	struct offer *offer = argument;
	struct rt_gpu *gpu = rt_start();
	void *host = rt_host_memory(SIZE), *vram = rt_vram(gpu, SIZE);
	hsa_signal_t replied;

	kt_pattern_fill(host, SIZE, 1);
	rt_copy(gpu, vram, host, SIZE);
	RT_MUST(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &replied));
	RT_MUST(hsa_amd_ipc_memory_create(vram, SIZE, &offer->memory));
	RT_MUST(hsa_amd_ipc_signal_create(replied, &offer->signal));
	KT_STORE(offer->made, true);
	/* ROCr spins on shared signals, as they have no event. */
	if (!KT_EVENTUALLY(!hsa_signal_load_scacquire(replied)))
		return 1;
	rt_copy(gpu, host, vram, SIZE);
	return !!kt_pattern_errors(host, SIZE, 2);
}

TEST(memory_and_signal_between_processes)
{
	struct offer *offer = kt_shared(sizeof(*offer));
	char *baseline = kt_usage();
	pid_t exporter = kt_spawn(export_and_check, offer);
	pid_t importer = kt_spawn(import_and_reply, offer);

	EXPECT_EQ(0, kt_join(importer));
	EXPECT_EQ(0, kt_join(exporter));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST_HARNESS_MAIN
