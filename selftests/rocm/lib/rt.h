/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The ROCr test library: the set-up that every program on ROCr repeats.
 *
 * It launches the kernels of the KFD test library, and like that library it
 * prints the reason and aborts when set-up fails.
 */
#ifndef RT_H
#define RT_H

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "kt.h"

void rt_must(hsa_status_t status, const char *call, const char *file, int line);
#define RT_MUST(call) rt_must(call, #call, __FILE__, __LINE__)

struct rt_gpu {
	hsa_agent_t agent;
	hsa_amd_memory_pool_t vram;
	/* Loaded by the first launch. */
	hsa_executable_t code;
};

struct rt_system {
	hsa_agent_t cpu;
	hsa_amd_memory_pool_t memory;
	struct rt_gpu gpus[KT_MAX_GPUS];
	unsigned int gpu_count;
};

/* Valid from rt_start() until hsa_shut_down(). */
extern struct rt_system rt;

/* Starts the runtime, and returns the first GPU. */
struct rt_gpu *rt_start(void);

/* Zeroed, coherent system memory that all GPUs can reach. */
void *rt_host_memory(size_t size);
void *rt_vram(const struct rt_gpu *gpu, size_t size);
/* Copies between memory of those two kinds, on an SDMA queue. */
void rt_copy(const struct rt_gpu *gpu, void *to, const void *from, size_t size);

/* A signal of value 1. */
hsa_signal_t rt_signal(void);
/* Sleeps until @signal falls below 1. False if that took until the deadline. */
bool rt_wait(hsa_signal_t signal);

struct rt_queue {
	struct rt_gpu *gpu;
	hsa_queue_t *hsa;
	/* What the error callback was told, if it has run. */
	hsa_status_t error;
	uint64_t (*kernargs)[4];
};

struct rt_queue *rt_queue(struct rt_gpu *gpu);

/* A packet for a kernel of kernels.cl, with a fresh completion signal. */
hsa_kernel_dispatch_packet_t rt_packet(struct rt_queue *queue, const char *kernel,
				       uint32_t workgroups, const uint64_t args[4]);
#define RT_PACKET(queue, kernel, workgroups, ...) \
	rt_packet(queue, kernel, workgroups, (uint64_t[4]){ __VA_ARGS__ })
/* Publishes a packet of any type, rings the doorbell, and returns the completion signal. */
hsa_signal_t rt_submit(struct rt_queue *queue, hsa_kernel_dispatch_packet_t packet);
#define RT_LAUNCH(queue, ...) rt_submit(queue, RT_PACKET(queue, __VA_ARGS__))

/* A pointer as a kernel's argument. */
#define RT_ARG(pointer) ((uintptr_t)(pointer))

#endif
