// SPDX-License-Identifier: GPL-2.0
/* Actions of a process that debugs itself, and tries to debug the fuzzer's others. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "calls.h"

static int wake_ups[2];
static pid_t own_pid;

/* The calls that wait for a debugger need one that answers, whatever the actions do. */
static void *answer(void *unused)
{
	for (;; kt_sleep_ms(20)) {
		uint32_t ids[16];

		for (size_t i = 0; i < COUNT_OF(ids); i++)
			ids[i] = i;
		KT_IOCTL(DBG_TRAP, dbg_trap, own_pid, KFD_IOC_DBG_TRAP_RESUME_QUEUES,
			 .resume_queues = { (uintptr_t)ids, COUNT_OF(ids) });
		KT_IOCTL(DBG_TRAP, dbg_trap, own_pid, KFD_IOC_DBG_TRAP_SEND_RUNTIME_EVENT,
			 .send_runtime_event = { KFD_EC_MASK(EC_PROCESS_RUNTIME) });
		while (read(wake_ups[0], ids, sizeof(ids)) > 0)
			;
	}
	return NULL;
}

void debugger_prepare(void)
{
	pthread_t thread;

	own_pid = getpid();
	KT_MUST(pipe2(wake_ups, O_NONBLOCK));
	KT_MUST(KT_IOCTL(RUNTIME_ENABLE, runtime_enable, .mode_mask = 1));
	KT_MUST(-pthread_create(&thread, NULL, answer, NULL));
}

#define DEBUG(name, ...) \
	CALL(DBG_TRAP, dbg_trap, own_pid + one_in(32), KFD_IOC_DBG_TRAP_##name, __VA_ARGS__)

static uint64_t any_exceptions(void)
{
	return ANY_OF(uint64_t, -1, -1, 0, random_bits());
}

static void attach(void)
{
	if (one_in(8))
		DEBUG(DISABLE);
	else
		DEBUG(ENABLE, .enable = { any_exceptions(), (uintptr_t)scratch(), 16, wake_ups[1] });
}

static void configure(void)
{
	switch (random_below(4)) {
	case 0:
		DEBUG(SET_EXCEPTIONS_ENABLED, .set_exceptions_enabled = { any_exceptions() });
		break;
	case 1:
		DEBUG(SET_WAVE_LAUNCH_OVERRIDE,
		      .launch_override = { one_in(2), random_bits(), random_below(0x200) });
		break;
	case 2:
		DEBUG(SET_WAVE_LAUNCH_MODE, .launch_mode = { one_in(4) ? random_below(4) : 0 });
		break;
	default:
		DEBUG(SET_FLAGS, .set_flags = { one_in(2) });
	}
}

static void watch(void)
{
	DEBUG(SET_NODE_ADDRESS_WATCH, .set_node_address_watch = {
		any_slot()->address, random_below(4), -1u << random_below(32), any_gpu()->id
	});
	DEBUG(CLEAR_NODE_ADDRESS_WATCH, .clear_node_address_watch = { any_gpu()->id, random_below(4) });
}

static void suspend_or_resume(void)
{
	uint32_t *ids = scratch(), count = random_below(4);

	for (uint32_t i = 0; i < count; i++)
		ids[i] = random_below(5);
	if (one_in(2))
		DEBUG(SUSPEND_QUEUES, .suspend_queues = { any_exceptions(), (uintptr_t)ids, count });
	else
		DEBUG(RESUME_QUEUES, .resume_queues = { (uintptr_t)ids, count });
}

static void inquire(void)
{
	uintptr_t out = (uintptr_t)scratch();

	DEBUG(QUERY_EXCEPTION_INFO, .query_exception_info = {
		out, random_below(64), one_in(2) ? random_below(4) : any_gpu()->id,
		ANY_OF(uint32_t, EC_QUEUE_NEW, EC_DEVICE_QUEUE_DELETE, EC_DEVICE_MEMORY_VIOLATION,
		       EC_PROCESS_RUNTIME, random_below(70)), one_in(2)
	});
	if (one_in(3))
		DEBUG(QUERY_DEBUG_EVENT, .query_debug_event = { any_exceptions() });
	else if (one_in(2))
		DEBUG(GET_QUEUE_SNAPSHOT, .queue_snapshot = { any_exceptions(), out, 4, random_below(80) });
	else
		DEBUG(GET_DEVICE_SNAPSHOT, .device_snapshot = { any_exceptions(), out, 2, random_below(160) });
}

static void pass_on(void)
{
	/* A memory violation stops the process's queues for good. */
	uint64_t kept = one_in(200) ? 0 : KFD_EC_MASK(EC_DEVICE_MEMORY_VIOLATION);

	DEBUG(SEND_RUNTIME_EVENT,
	      .send_runtime_event = { any_exceptions() & ~kept, any_gpu()->id, random_below(5) });
}

const struct action debugger_actions[] = {
	{ attach, 4 },
	{ configure, 4 },
	{ watch, 2 },
	{ suspend_or_resume, 6 },
	{ inquire, 8 },
	{ pass_on, 1 },
	{}
};
