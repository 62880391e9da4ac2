// SPDX-License-Identifier: GPL-2.0
/* Events, and HSA signals on top of them. */
#include "internal.h"

#define SIGNAL_KIND_USER 1

struct kt_buffer *kt_signal_page(void)
{
	struct kfd_ioctl_create_event_args args = { .event_type = KFD_IOC_EVENT_SIGNAL };
	struct kt_buffer *page = &kt_process.signal_page;

	if (page->handle)
		return page;
	*page = kt_buffer(kt_gpu(0), KFD_SIGNAL_EVENT_LIMIT * sizeof(uint64_t), KT_GTT);
	for (unsigned int i = 1, count = kt_gpu_count(); i < count; i++)
		KT_MUST(kt_map(page, kt_gpu(i)));
	/* The page can only arrive with an event. */
	args.event_page_offset = page->handle;
	KT_MUST(kt_ioctl(AMDKFD_IOC_CREATE_EVENT, &args));
	KT_MUST(KT_IOCTL(DESTROY_EVENT, destroy_event, .event_id = args.event_id));
	return page;
}

int kt_event_create(uint32_t type, bool auto_reset, uint32_t *id)
{
	struct kfd_ioctl_create_event_args args = { .event_type = type, .auto_reset = auto_reset };
	int result;

	kt_signal_page();
	result = kt_ioctl(AMDKFD_IOC_CREATE_EVENT, &args);
	*id = args.event_id;
	return result;
}

uint32_t kt_event(uint32_t type, bool auto_reset)
{
	uint32_t id;

	KT_MUST(kt_event_create(type, auto_reset, &id));
	return id;
}

int kt_events_wait(struct kfd_event_data *events, uint32_t count, bool all, uint32_t ms)
{
	struct kfd_ioctl_wait_events_args args = {
		.events_ptr = (uintptr_t)events,
		.num_events = count,
		.wait_for_all = all,
		.timeout = ms,
	};
	int result = kt_ioctl(AMDKFD_IOC_WAIT_EVENTS, &args);

	if (result || args.wait_result == KFD_IOC_WAIT_RESULT_COMPLETE)
		return result;
	return args.wait_result == KFD_IOC_WAIT_RESULT_TIMEOUT ? -ETIME : -EPROTO;
}

int kt_event_wait(uint32_t id, uint32_t ms)
{
	return kt_events_wait(&(struct kfd_event_data){ .event_id = id }, 1, true, ms);
}

uint64_t kt_fault_address(uint32_t id)
{
	struct kfd_event_data event = { .event_id = id };

	return kt_events_wait(&event, 1, true, KT_DEADLINE_MS) ? 0 : event.memory_exception_data.va;
}

struct kt_signal *kt_signal(struct kt_gpu *gpu)
{
	typeof(kt_process.signals[0]) *pool = &kt_process.signals[gpu - kt_process.gpus];
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);

	if (pool->next == pool->end) {
		pool->next = kt_buffer(gpu, KT_PAGE, KT_GTT).cpu;
		pool->end = pool->next + KT_PAGE / sizeof(struct kt_signal);
	}
	*pool->next = (struct kt_signal){
		.kind = SIGNAL_KIND_USER,
		.value = 1,
		.mailbox = kt_signal_page()->address + id * sizeof(uint64_t),
		.event_id = id,
	};
	return pool->next++;
}

int kt_signal_wait(struct kt_signal *signal, uint32_t ms)
{
	int result;

	do
		result = kt_event_wait(signal->event_id, ms);
	while (!result && KT_LOAD(signal->value) > 0);
	return result;
}
