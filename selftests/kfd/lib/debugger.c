// SPDX-License-Identifier: GPL-2.0
/* A small debugger. */
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kt_debugger.h"

int kt_debug_call(struct kt_debugger *debugger, struct kfd_ioctl_dbg_trap_args args)
{
	int result;

	args.pid = debugger->target;
	result = ioctl(kt_fd(), AMDKFD_IOC_DBG_TRAP, &args);
	debugger->args = args;
	return result < 0 ? -errno : result;
}

int kt_debug_attach(struct kt_debugger *debugger, pid_t target, uint64_t wanted)
{
	*debugger = (struct kt_debugger){ target };
	if (pipe2(debugger->pipe, O_NONBLOCK))
		kt_die("pipe2: %m");
	return KT_DEBUG(debugger, ENABLE, .enable = {
		wanted, (uintptr_t)&debugger->runtime, sizeof(debugger->runtime), debugger->pipe[1]
	});
}

uint64_t kt_kernel_entry(struct kt_gpu *gpu, const char *name)
{
	const struct kt_kernel *kernel = kt_kernel(gpu, name);

	return (uintptr_t)kernel + kernel->entry_offset;
}

void kt_debug_runtime(struct kt_gpu *gpu)
{
	KT_MUST(KT_IOCTL(RUNTIME_ENABLE, runtime_enable,
			 .mode_mask = KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK));
	KT_MUST(KT_IOCTL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = gpu->id,
			 .tba_addr = kt_kernel_entry(gpu, "trap_handler")));
}

struct kt_debugger *kt_debug_self(struct kt_gpu *gpu)
{
	static struct kt_debugger debugger;

	kt_debug_runtime(gpu);
	KT_MUST(kt_debug_attach(&debugger, getpid(), KT_ALL_EXCEPTIONS));
	return &debugger;
}

int kt_debug_await(struct kt_debugger *debugger, uint64_t exceptions, unsigned int ms)
{
	struct pollfd woken = { debugger->pipe[0], POLLIN };
	char byte;

	KT_MUST(KT_DEBUG(debugger, SET_EXCEPTIONS_ENABLED, .set_exceptions_enabled = { exceptions }));
	while (poll(&woken, 1, ms) == 1 && read(woken.fd, &byte, 1) == 1)
		if (!KT_DEBUG(debugger, QUERY_DEBUG_EVENT, .query_debug_event = { exceptions }))
			return 0;
	return -ETIME;
}

int kt_debug_suspend(struct kt_debugger *debugger, uint32_t queue_id)
{
	uint64_t unused;

	/* A queue can be suspended only once the debugger has heard of it. */
	KT_DEBUG(debugger, QUERY_EXCEPTION_INFO, .query_exception_info = {
		(uintptr_t)&unused, sizeof(unused), queue_id, EC_QUEUE_NEW, true
	});
	return KT_DEBUG(debugger, SUSPEND_QUEUES, .suspend_queues = { 0, (uintptr_t)&queue_id, 1 });
}

int kt_debug_resume(struct kt_debugger *debugger, uint32_t queue_id)
{
	return KT_DEBUG(debugger, RESUME_QUEUES, .resume_queues = { (uintptr_t)&queue_id, 1 });
}

int kt_debug_trap_on(struct kt_debugger *debugger, uint32_t traps)
{
	return KT_DEBUG(debugger, SET_WAVE_LAUNCH_OVERRIDE,
			.launch_override = { KFD_DBG_TRAP_OVERRIDE_OR, traps, traps });
}

int kt_debug_watch(struct kt_debugger *debugger, struct kt_gpu *gpu, uint64_t address,
		   uint32_t mode)
{
	return KT_DEBUG(debugger, SET_NODE_ADDRESS_WATCH,
			.set_node_address_watch = { address, mode, -KT_WATCH_BYTES, gpu->id }) ?:
	       (int)debugger->args.set_node_address_watch.id;
}

/* Goes on from the @count that the XCCs before this one have. */
static size_t find_waves(const struct kt_chip *chip, void *area, struct kt_wave *waves, size_t room,
			 size_t count)
{
	const struct kfd_context_save_area_header *header = area;
	const uint32_t *stack = area + header->wave_state.control_stack_offset;
	uint32_t *end = area + header->wave_state.wave_state_offset, *top = end;
	uint32_t sizes = 0;

	for (size_t i = 2; i < header->wave_state.control_stack_size / 4; i++) {
		struct kt_wave wave;

		if (stack[i] & 1u << 30)
			continue;
		if (stack[i] & 1u << 31) {
			sizes = stack[i];
			continue;
		}
		wave.lds = top -= 16 + (stack[i] >> 17 & 1) * (sizes >> 9 & 0xff) * 128;
		wave.ttmps = top -= 16;
		wave.hardware = (void *)(top -= 16);
		top -= (sizes >> 6 & 7) * 16 + ((sizes & 0x3f) + 1) * chip->vgpr_granule * KT_WORKGROUP;
		wave.vgprs = (void *)top;
		if (count < room)
			waves[count] = wave;
		count++;
	}
	if ((end - top) * 4 != header->wave_state.wave_state_size)
		kt_die("the sizes of the saved waves do not add up");
	return count;
}

size_t kt_saved_waves(const struct kt_queue *queue, struct kt_wave *waves, size_t room)
{
	size_t count = 0, stride = queue->args.ctx_save_restore_size;

	for (unsigned int xcc = 0; xcc < queue->gpu->xccs; xcc++)
		count = find_waves(queue->gpu->chip, queue->save_area.cpu + xcc * stride, waves, room,
				   count);
	return count;
}

bool kt_debug_await_halt(struct kt_debugger *debugger, const struct kt_queue *queue,
			 struct kt_wave *waves, size_t count)
{
	return KT_EVENTUALLY(({
		bool halted = kt_debug_suspend(debugger, queue->args.queue_id) == 1 &&
			      kt_saved_waves(queue, waves, count) == count;

		for (size_t i = 0; halted && i < count; i++)
			halted = waves[i].hardware->status & KT_STATUS_HALT;
		if (!halted)
			kt_debug_resume(debugger, queue->args.queue_id);
		halted;
	}));
}
