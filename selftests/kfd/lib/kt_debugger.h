/* SPDX-License-Identifier: GPL-2.0 */
/* For tests of DBG_TRAP. A process may be its own debugger, and most of them are. */
#ifndef KT_DEBUGGER_H
#define KT_DEBUGGER_H

#include "kt.h"

#define KT_EC(name) KFD_EC_MASK(EC_##name)
#define KT_ALL_EXCEPTIONS (~0ull)

struct kt_debugger {
	pid_t target;
	/* Each exception that is wanted puts a byte into this pipe. */
	int pipe[2];
	struct kfd_runtime_info runtime;
	/* Of the last call. */
	struct kfd_ioctl_dbg_trap_args args;
};

/* Returns the ioctl's count, or a negative errno. */
int kt_debug_call(struct kt_debugger *debugger, struct kfd_ioctl_dbg_trap_args args);
/* KT_DEBUG(debugger, SET_FLAGS, .set_flags = { 1 }) */
#define KT_DEBUG(debugger, name, ...) kt_debug_call(debugger,				\
	(struct kfd_ioctl_dbg_trap_args){ .op = KFD_IOC_DBG_TRAP_##name, __VA_ARGS__ })

int kt_debug_attach(struct kt_debugger *debugger, pid_t target, uint64_t wanted);
/* Enables the caller's runtime, whose trap handler reports a wave and halts it. */
void kt_debug_runtime(struct kt_gpu *gpu);
/* Both steps, for the caller. */
struct kt_debugger *kt_debug_self(struct kt_gpu *gpu);

/* Sleeps until one of @exceptions has happened, and clears those. The event is in args. */
int kt_debug_await(struct kt_debugger *debugger, uint64_t exceptions, unsigned int ms);
/* These return the number of queues that they have dealt with. */
int kt_debug_suspend(struct kt_debugger *debugger, uint32_t queue_id);
int kt_debug_resume(struct kt_debugger *debugger, uint32_t queue_id);
/* Has new waves trap at the KFD_DBG_TRAP_MASK_* of @traps. */
int kt_debug_trap_on(struct kt_debugger *debugger, uint32_t traps);
#define KT_WATCH_BYTES 128
/* Watches as many bytes at @address. Returns the watchpoint's number. */
int kt_debug_watch(struct kt_debugger *debugger, struct kt_gpu *gpu, uint64_t address,
		   uint32_t mode);

#define KT_STATUS_HALT (1u << 13)
#define KT_MODE_SINGLE_STEP (1u << 11)

/* A wave in a save area, where it can be edited. */
struct kt_wave {
	uint32_t (*vgprs)[KT_WORKGROUP];
	struct __attribute__((packed)) {
		uint32_t m0;
		uint64_t pc, exec;
		uint32_t status, trapsts;
		uint64_t xnack_mask;
		uint32_t mode;
	} *hardware;
	uint32_t *ttmps;
	uint32_t *lds;
};

/* Finds the first @room waves of a suspended queue, and counts them all. */
size_t kt_saved_waves(const struct kt_queue *queue, struct kt_wave *waves, size_t room);
/* Suspends @queue once it has @count waves, all halted. Returns whether that came about. */
bool kt_debug_await_halt(struct kt_debugger *debugger, const struct kt_queue *queue,
			 struct kt_wave *waves, size_t count);
/* The address of a kernel's first instruction. */
uint64_t kt_kernel_entry(struct kt_gpu *gpu, const char *name);

#endif
