// SPDX-License-Identifier: GPL-2.0
#include "kt_debugger.h"
#include "kt_perfmon.h"

#define COPY_DATA 0x40
#define EVENT_WRITE 0x46
#define SET_SH_REG 0x76
#define SET_UCONFIG_REG 0x79

#define COMPUTE_PERFCOUNT_ENABLE 0x20b
#define SQ_PERFCOUNTER0_LO 0xd1c0
#define SQ_PERFCOUNTER0_SELECT 0xd9c0
#define SQ_PERFCOUNTER_CTRL 0xd9e0
#define SQ_PERFCOUNTER_MASK 0xd9e1
#define BROADCAST (7u << 29)

void kt_set_register(struct kt_queue *queue, uint32_t index, uint32_t value)
{
	KT_EMIT(queue, KT_PM4_HEADER(SET_UCONFIG_REG, 2), index - 0xc000, value);
}

uint32_t kt_get_register(struct kt_queue *queue, uint32_t index)
{
	uint32_t *to = &queue->pointers.words[KT_PAGE / 8];

	KT_EMIT(queue, KT_PM4_HEADER(EVENT_WRITE, 1), 0x407);
	KT_EMIT(queue, KT_PM4_HEADER(COPY_DATA, 5), 5 << 8, index, 0, KT_HALVES((uintptr_t)to));
	KT_MUST(kt_finish(queue));
	return *to;
}

void kt_counters_start(struct kt_queue *queue, const enum kt_sq_event *events, unsigned int count)
{
	kt_set_register(queue, KT_GRBM_GFX_INDEX, BROADCAST);
	for (unsigned int i = 0; i < count; i++)
		kt_set_register(queue, SQ_PERFCOUNTER0_SELECT + i,
				0x0f0ff000 | queue->gpu->chip->sq_events[events[i]]);
	kt_set_register(queue, SQ_PERFCOUNTER_MASK, ~0u);
	kt_set_register(queue, SQ_PERFCOUNTER_CTRL, 0xffff0040);
	KT_EMIT(queue, KT_PM4_HEADER(SET_SH_REG, 2), COMPUTE_PERFCOUNT_ENABLE, 1);
	kt_set_register(queue, KT_CP_PERFMON_CNTL, 0);
	kt_set_register(queue, KT_CP_PERFMON_CNTL, 1);
	KT_MUST(kt_finish(queue));
}

uint64_t kt_counter(struct kt_queue *queue, unsigned int number)
{
	uint32_t engines = kt_node_property(queue->gpu->node, "array_count") / queue->gpu->xccs;
	uint64_t sum = 0;

	for (uint32_t engine = 0; engine < engines; engine++) {
		kt_set_register(queue, KT_GRBM_GFX_INDEX, 3u << 29 | engine << 16);
		sum += kt_get_register(queue, SQ_PERFCOUNTER0_LO + 2 * number);
		sum += (uint64_t)kt_get_register(queue, SQ_PERFCOUNTER0_LO + 2 * number + 1) << 32;
	}
	kt_set_register(queue, KT_GRBM_GFX_INDEX, BROADCAST);
	return sum;
}

void kt_run_counted(struct kt_queue *queue, uint32_t workgroups)
{
	struct kt_buffer words = kt_buffer(queue->gpu, KT_PAGE, KT_VRAM);

	KT_LAUNCH(queue, "counted", workgroups, { words.address });
	KT_MUST(kt_finish(queue));
	kt_buffer_destroy(&words);
}

int kt_child_runs_counted(void *workgroups)
{
	kt_run_counted(kt_queue(kt_gpu(0), KT_AQL), (uintptr_t)workgroups);
	return 0;
}

int kt_profiler_lock(const struct kt_gpu *gpu, uint32_t lock, uint32_t perfcount_enable)
{
	return KT_IOCTL(PROFILER, profiler, .op = KFD_IOC_PROFILER_PMC,
			.pmc = { gpu->id, lock, perfcount_enable });
}

enum {
	TRACE_BASE = 0xc330, TRACE_SIZE, TRACE_MASK, TRACE_TOKEN_MASK,
	TRACE_CTRL = 0xc335, TRACE_MODE, TRACE_BASE2, TRACE_WPTR = 0xc339
};

void kt_trace_start(struct kt_queue *queue, uint64_t address, size_t size)
{
	kt_set_register(queue, TRACE_MASK, 0xf00);
	kt_set_register(queue, TRACE_TOKEN_MASK, 0xffff);
	kt_set_register(queue, TRACE_BASE, address >> 12);
	kt_set_register(queue, TRACE_BASE2, address >> 44);
	kt_set_register(queue, TRACE_SIZE, size >> 12);
	kt_set_register(queue, TRACE_CTRL, 1u << 31);
	kt_set_register(queue, TRACE_MODE, 1 << 21);
	KT_MUST(kt_finish(queue));
}

size_t kt_trace_stop(struct kt_queue *queue)
{
	kt_set_register(queue, TRACE_MODE, 0);
	return 32 * kt_get_register(queue, TRACE_WPTR);
}

void kt_spm_start(struct kt_queue *queue)
{
	enum { SEGMENT_SIZE = 0xdc84, SE_ADDR, SE_DATA, GLOBAL_ADDR = 0xdc9b, GLOBAL_DATA };

	KT_COUNTERS_START(queue, KT_SQ_INSTS);
	kt_set_register(queue, SEGMENT_SIZE, 2 | 1 << 11 | 1 << 16);
	kt_set_register(queue, GLOBAL_ADDR, 0);
	kt_set_register(queue, GLOBAL_DATA, 0xf0f0f0f0);
	kt_set_register(queue, GLOBAL_DATA, 0xf0f0f0f0);
	kt_set_register(queue, SE_ADDR, 0);
	kt_set_register(queue, SE_DATA, (9 << 6) | (9 << 6 | 1) << 16);
	kt_set_register(queue, KT_CP_PERFMON_CNTL, 1 << 4);
}

int kt_sampling_create(uint32_t method, uint64_t interval)
{
	struct kfd_pc_sample_info info = { .interval = interval, .method = method };
	struct kfd_ioctl_pc_sample_args args = {
		(uintptr_t)&info, 1, KFD_IOCTL_PCS_OP_CREATE, kt_gpu(0)->id
	};

	return kt_ioctl(AMDKFD_IOC_PC_SAMPLE, &args) ?: args.trace_id;
}

struct kt_samples *kt_sampling_handler(void)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer samples = kt_buffer(gpu, sizeof(struct kt_samples) + KT_PAGE - 8, KT_GTT);

	KT_MUST(KT_IOCTL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = gpu->id,
			 .tba_addr = kt_kernel_entry(gpu, "sampling_handler"),
			 .tma_addr = samples.address));
	return samples.cpu;
}
