/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fuzzer of system calls.
 *
 * An action makes a valid call from objects that earlier calls made, and call()
 * spoils some of those. Threads share the objects without locks, so they also
 * race each other's creations and destructions.
 */
#ifndef CALLS_H
#define CALLS_H

#include "stress.h"

/* A table of actions ends with an empty one. */
struct action {
	void (*run)(void);
	unsigned int weight;
};

extern const struct action debugger_actions[], event_actions[], memory_actions[], mapping_actions[],
			   process_actions[], profiling_actions[], queue_actions[], sharing_actions[],
			   submission_actions[], svm_actions[], checkpoint_actions[];

/* What all processes of the fuzzer share. */
extern struct shared {
	uint64_t calls, successes;
	uint32_t ipc_names[8][4];
	bool stop;
} *shared;

/* call.c */

/*
 * Addresses that the driver and the GPU may write. They lie far from all else,
 * so that a pointer with a flipped bit cannot reach the fuzzer itself.
 */
#define SLOTS_START 0x100000000000ul
#define SCRATCH_START 0x200000000000ul

void call_prepare_thread(unsigned int index);
/* Four pages of this thread's, for what an ioctl's arguments point to. */
void *scratch(void);
/* Counts a system call that returned @result, and tells whether it succeeded. */
bool counted(long result);
/* Puts an awkward value somewhere in the @size bytes at @args. */
void spoil_field(void *args, size_t size);
/* Returns true if the call succeeded and its outputs are in @args. */
bool call(int fd, unsigned long request, void *args);
#define CALL(request, type, ...) \
	call(kt_fd(), AMDKFD_IOC_##request, &(struct kfd_ioctl_##type##_args){ __VA_ARGS__ })

/* objects.c */

/* Numbers that have named objects. Most still do. */
struct pool {
	uint64_t items[16];
};

uint64_t pick(struct pool *pool);
/* Returns the item that had to make room, or 0. */
uint64_t keep(struct pool *pool, uint64_t item);
void keep_descriptor(struct pool *pool, int fd);

#define SLOT_SIZE (16 * KT_MIB)

/* A range of addresses, and the buffer that was last made for it. */
struct slot {
	uint64_t address, size, handle, offset;
	struct kt_gpu *gpu;
};

extern struct pool event_ids, dmabufs;

void objects_prepare(void);
struct kt_gpu *any_gpu(void);
struct slot *any_slot(void);
size_t any_size(void);

struct range {
	void *start;
	size_t size;
};

/* The pages of a slot's buffer, or some of them. */
struct range any_range(void);

/* memory.c */

/* Frees the buffer of a slot, and returns the slot. */
struct slot *vacate_slot(void);

/* sharing.c */

struct pool *gem_handles_of(const struct kt_gpu *gpu);

/* debugger.c */

/* It enables the runtime, and so comes before any queue. */
void debugger_prepare(void);

/* queues.c */

void queues_prepare(bool xnack);

/* guide.c */

void guide_prepare(void);
void guide_prepare_thread(void);
/* Runs @action, or in its place a variant of a turn that has reached something new. */
void guide_run(void (*action)(void));
/* How many points of the module have been reached, or 0 without KCOV. */
uint64_t guide_points(void);

#endif
