// SPDX-License-Identifier: GPL-2.0
/* Threads that sleep on events, and ways to wake them. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kt_event.h"

int kt_event_set(uint32_t id)
{
	return KT_IOCTL(SET_EVENT, set_event, .event_id = id);
}

int kt_event_reset(uint32_t id)
{
	return KT_IOCTL(RESET_EVENT, reset_event, .event_id = id);
}

int kt_event_destroy(uint32_t id)
{
	return KT_IOCTL(DESTROY_EVENT, destroy_event, .event_id = id);
}

struct kfd_event_data kt_entry(uint32_t id, uint64_t age)
{
	return (struct kfd_event_data){ .event_id = id, .signal_event_data.last_event_age = age };
}

uint64_t kt_event_age(uint32_t id)
{
	struct kfd_event_data entry = kt_entry(id, UINT64_MAX);

	KT_MUST(kt_events_wait(&entry, 1, true, 0));
	return entry.signal_event_data.last_event_age;
}

static void *run_waiter(void *argument)
{
	struct kt_waiter *waiter = argument;

	KT_STORE(waiter->tid, gettid());
	/* Not kt_ioctl(), so that tests see EINTR. */
	if (ioctl(kt_fd(), AMDKFD_IOC_WAIT_EVENTS, &waiter->args))
		waiter->result = -errno;
	else if (waiter->args.wait_result != KFD_IOC_WAIT_RESULT_COMPLETE)
		waiter->result = -ETIME;
	waiter->woken_ms = kt_now_ms();
	KT_STORE(waiter->done, true);
	return NULL;
}

struct kt_waiter *kt_waiter_for(struct kfd_event_data first, uint32_t second, bool all, uint32_t ms)
{
	struct kt_waiter *waiter = malloc(sizeof(*waiter));

	if (!waiter)
		kt_die("out of memory");
	*waiter = (struct kt_waiter){
		.events = { first, kt_entry(second, 0) },
		.args = {
			.events_ptr = (uintptr_t)waiter->events,
			.num_events = second ? 2 : 1,
			.wait_for_all = all,
			.timeout = ms,
		},
	};
	KT_MUST(-pthread_create(&waiter->thread, NULL, run_waiter, waiter));
	pthread_detach(waiter->thread);
	KT_EVENTUALLY(KT_LOAD(waiter->done) || kt_asleep_in_wait(KT_LOAD(waiter->tid)));
	if (KT_LOAD(waiter->done))
		kt_die("a wait gave %s instead of sleeping", kt_result_name(waiter->result));
	return waiter;
}

struct kt_waiter *kt_waiter(uint32_t id, uint64_t age)
{
	return kt_waiter_for(kt_entry(id, age), 0, false, KT_FOREVER);
}

bool kt_waiter_stays(struct kt_waiter *waiter)
{
	kt_sleep_ms(KT_QUIET_MS);
	return !KT_LOAD(waiter->done);
}

int kt_waiter_join(struct kt_waiter *waiter)
{
	return KT_EVENTUALLY(KT_LOAD(waiter->done)) ? waiter->result : -EINPROGRESS;
}

void kt_raise(struct kt_queue *queue, uint32_t id, uint32_t context)
{
	uint64_t slot = kt_signal_page()->address + id * sizeof(uint64_t);

	if (queue->args.queue_type == KT_SDMA) {
		kt_sdma_fence(queue, slot, id);
		kt_sdma_trap(queue, context);
	} else {
		kt_pm4_release(queue, slot, id, context);
	}
}

int kt_wake_sleeper(struct kt_queue *queue, uint32_t id)
{
	struct kt_waiter *waiter = kt_waiter(id, 0);
	uint64_t start;

	kt_raise(queue, id, id);
	start = kt_now_ms();
	kt_submit(queue);
	return kt_waiter_join(waiter) ?: (int)(waiter->woken_ms - start);
}
