// SPDX-License-Identifier: GPL-2.0
/* What the hardware hands to a wave: the wall clock, and preloaded arguments. */
#include <drm/amdgpu_drm.h>

#include "kt_harness.h"

#define WANTS_KERNARGS (1 << 3)
#define S_ENDPGM 0xbf810000

/* A descriptor and its code. Firmware that preloads arguments skips the prologue. */
struct kernel {
	uint32_t descriptor[64];
	uint32_t prologue[64];
	uint32_t code[16];
};

/* Stores s[2:3] over the first argument. */
#define STORE_AND_END								\
	0x7e020280,		/* v_mov_b32 v1, 0 */				\
	0x7e040202,		/* v_mov_b32 v2, s2 */				\
	0x7e060203,		/* v_mov_b32 v3, s3 */				\
	0xdc748000, 0x00000201,	/* global_store_dwordx2 v1, v[2:3], s[0:1] */	\
	S_ENDPGM

static struct kernel *load(const struct kernel *image, uint32_t preload_offset,
			   uint32_t preload_length)
{
	struct kernel *kernel = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT).cpu;

	*kernel = *image;
	kernel->descriptor[4] = offsetof(struct kernel, prologue);
	kernel->descriptor[13] = (2 + preload_length) << 1;
	kernel->descriptor[14] = WANTS_KERNARGS | preload_length << 16 | preload_offset << 23;
	return kernel;
}

static uint64_t run(struct kt_queue *queue, const struct kernel *kernel, uint64_t *arguments)
{
	union kt_aql_packet packet = {
		.header = KT_AQL_DISPATCH,
		.dimensions = 1,
		.workgroup = { 1, 1, 1 },
		.grid = { 1, 1, 1 },
		.kernel = (uintptr_t)kernel,
		.kernargs = (uintptr_t)arguments,
	};

	kt_aql_emit(queue, &packet);
	KT_MUST(kt_finish(queue));
	return arguments[0];
}

TEST(preloaded_arguments)
{
	struct kernel image = { .prologue = { S_ENDPGM }, .code = { STORE_AND_END } };
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	uint64_t *arguments = kt_buffer(queue->gpu, KT_PAGE, KT_GTT).cpu;

	arguments[2] = 0x1122334455667788;
	EXPECT_VALUE("value", arguments[2], run(queue, load(&image, 4, 2), arguments));
}

static struct kfd_ioctl_get_clock_counters_args clocks(void)
{
	struct kfd_ioctl_get_clock_counters_args args = { .gpu_id = kt_gpu(0)->id };

	KT_MUST(kt_ioctl(AMDKFD_IOC_GET_CLOCK_COUNTERS, &args));
	return args;
}

/* Each stamp lies between two readings of the CPU's clock, however slow the host is. */
TEST(wall_clock)
{
	struct kernel image = { .prologue = {
		0xc0940080, 0,	/* s_memrealtime s[2:3] */
		0xbf8cc07f,	/* s_waitcnt lgkmcnt(0) */
		STORE_AND_END
	} };
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	uint64_t *arguments = kt_buffer(queue->gpu, KT_PAGE, KT_GTT).cpu;
	struct kfd_ioctl_get_clock_counters_args before[2], after[2];
	struct kernel *kernel = load(&image, 0, 0);
	struct drm_amdgpu_info_device device = {};
	struct drm_amdgpu_info query = {
		.return_pointer = (uintptr_t)&device,
		.return_size = sizeof(device),
		.query = AMDGPU_INFO_DEV_INFO,
	};
	uint64_t stamps[2], ns;

	KT_MUST(kt_ioctl_on(queue->gpu->render_fd, DRM_IOCTL_AMDGPU_INFO, &query));
	EXPECT_VALUE("reported_khz", queue->gpu->chip->clock_khz, device.gpu_counter_freq);
	for (int i = 0; i < 2; i++) {
		kt_sleep_ms(i * 500);
		before[i] = clocks();
		stamps[i] = run(queue, kernel, arguments);
		after[i] = clocks();
		EXPECT_LE(before[i].gpu_clock_counter, stamps[i]);
		EXPECT_LE(stamps[i], after[i].gpu_clock_counter);
	}
	/* The guest has calibrated its clock to within a few percent. */
	ns = (stamps[1] - stamps[0]) * 1000000 / queue->gpu->chip->clock_khz;
	EXPECT_GE(ns, (before[1].cpu_clock_counter - after[0].cpu_clock_counter) * 9 / 10);
	EXPECT_LE(ns, (after[1].cpu_clock_counter - before[0].cpu_clock_counter) * 11 / 10);
}

TEST_HARNESS_MAIN
