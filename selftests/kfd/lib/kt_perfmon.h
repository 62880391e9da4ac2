/* SPDX-License-Identifier: GPL-2.0 */
/* Does what a profiler does: with the ioctls, and with the packets that aqlprofile would use. */
#ifndef KT_PERFMON_H
#define KT_PERFMON_H

#include "kt.h"

#define KT_GRBM_GFX_INDEX 0xc200
#define KT_CP_PERFMON_CNTL 0xd808

enum kt_sq_event {
	KT_SQ_CYCLES,
	KT_SQ_WAVES,
	KT_SQ_INSTS,
	KT_SQ_INSTS_VALU,
	KT_SQ_INSTS_SALU,
	KT_SQ_INSTS_BRANCH,
	KT_SQ_LDS_BANK_CONFLICT,
};

void kt_set_register(struct kt_queue *queue, uint32_t index, uint32_t value);
/* Each of these waits for the queue. */
uint32_t kt_get_register(struct kt_queue *queue, uint32_t index);
/* Has counter i of the SQ count @events[i] from zero, for the queue's waves at least. */
void kt_counters_start(struct kt_queue *queue, const enum kt_sq_event *events, unsigned int count);
#define KT_COUNTERS_START(queue, ...) kt_counters_start(queue, (enum kt_sq_event[]){ __VA_ARGS__ }, \
	sizeof((enum kt_sq_event[]){ __VA_ARGS__ }) / sizeof(enum kt_sq_event))
/* The sum over the shader engines. */
uint64_t kt_counter(struct kt_queue *queue, unsigned int number);

/* Runs "counted" in @workgroups, of one wave each. */
void kt_run_counted(struct kt_queue *queue, uint32_t workgroups);
/* The same on a queue of its own, as the body of a child. The argument is the number. */
int kt_child_runs_counted(void *workgroups);

int kt_profiler_lock(const struct kt_gpu *gpu, uint32_t lock, uint32_t perfcount_enable);

void kt_trace_start(struct kt_queue *queue, uint64_t address, size_t size);
/* Returns the bytes that have been written. */
size_t kt_trace_stop(struct kt_queue *queue);

/* The rest is for the first GPU. */

#define KT_SPM(op_, ...) KT_IOCTL(RLC_SPM, spm, .op = op_, .gpu_id = kt_gpu(0)->id, __VA_ARGS__)
/* Streams a line with the time, and a line with both halves of the count of instructions. */
void kt_spm_start(struct kt_queue *queue);

#define KT_PC_SAMPLE(op_, ...) \
	KT_IOCTL(PC_SAMPLE, pc_sample, .op = op_, .gpu_id = kt_gpu(0)->id, __VA_ARGS__)
/* Returns the session's ID, or a negative errno. */
int kt_sampling_create(uint32_t method, uint64_t interval);
/* Installs "sampling_handler", and returns where that writes. */
struct kt_samples *kt_sampling_handler(void);

#endif
