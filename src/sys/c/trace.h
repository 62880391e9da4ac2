/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trace events. src/sys/trace.rs declares the same prototypes.
 *
 * "tgid" is the process concerned, which need not be the one that is running.
 * Every event has "tgid" and "gpu_id", 0 if there is none: a filter that names
 * a field that an event lacks lets all of that event through.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rkfd

#if !defined(RKFD_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RKFD_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(rkfd_ioctl_enter,
	TP_PROTO(u32 number),
	TP_ARGS(number),
	TP_STRUCT__entry(
		__field(pid_t, tgid)
		__field(u32, number)
		__field(u32, gpu_id)
	),
	TP_fast_assign(
		__entry->gpu_id = 0;
		__entry->tgid = current->tgid;
		__entry->number = number;
	),
	TP_printk("tgid=%d number=0x%02x", __entry->tgid, __entry->number)
);

TRACE_EVENT(rkfd_ioctl_exit,
	TP_PROTO(u32 number, int result),
	TP_ARGS(number, result),
	TP_STRUCT__entry(
		__field(pid_t, tgid)
		__field(u32, number)
		__field(int, result)
		__field(u32, gpu_id)
	),
	TP_fast_assign(
		__entry->gpu_id = 0;
		__entry->tgid = current->tgid;
		__entry->number = number;
		__entry->result = result;
	),
	TP_printk("tgid=%d number=0x%02x result=%d", __entry->tgid, __entry->number,
		  __entry->result)
);

TRACE_EVENT(rkfd_queue_map,
	TP_PROTO(u32 gpu_id, pid_t tgid, u32 queue_id, u32 slot, u32 pasid, u32 doorbell),
	TP_ARGS(gpu_id, tgid, queue_id, slot, pasid, doorbell),
	TP_STRUCT__entry(
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, queue_id)
		__field(u32, slot)
		__field(u32, pasid)
		__field(u32, doorbell)
	),
	TP_fast_assign(
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->queue_id = queue_id;
		__entry->slot = slot;
		__entry->pasid = pasid;
		__entry->doorbell = doorbell;
	),
	TP_printk("gpu_id=%u tgid=%d queue_id=%u slot=%u pasid=%u doorbell=%u", __entry->gpu_id,
		  __entry->tgid, __entry->queue_id, __entry->slot, __entry->pasid,
		  __entry->doorbell)
);

DECLARE_EVENT_CLASS(rkfd_queue,
	TP_PROTO(u32 gpu_id, pid_t tgid, u32 queue_id, u32 slot),
	TP_ARGS(gpu_id, tgid, queue_id, slot),
	TP_STRUCT__entry(
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, queue_id)
		__field(u32, slot)
	),
	TP_fast_assign(
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->queue_id = queue_id;
		__entry->slot = slot;
	),
	TP_printk("gpu_id=%u tgid=%d queue_id=%u slot=%u",
		  __entry->gpu_id, __entry->tgid, __entry->queue_id, __entry->slot)
);

#define RKFD_QUEUE_EVENT(name)							\
	DEFINE_EVENT(rkfd_queue, name,						\
		     TP_PROTO(u32 gpu_id, pid_t tgid, u32 queue_id, u32 slot),	\
		     TP_ARGS(gpu_id, tgid, queue_id, slot))

RKFD_QUEUE_EVENT(rkfd_queue_preempt);
RKFD_QUEUE_EVENT(rkfd_queue_unmap);

DECLARE_EVENT_CLASS(rkfd_process,
	TP_PROTO(u32 gpu_id, pid_t tgid),
	TP_ARGS(gpu_id, tgid),
	TP_STRUCT__entry(
		__field(u32, gpu_id)
		__field(pid_t, tgid)
	),
	TP_fast_assign(
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
	),
	TP_printk("gpu_id=%u tgid=%d", __entry->gpu_id, __entry->tgid)
);

#define RKFD_PROCESS_EVENT(name) \
	DEFINE_EVENT(rkfd_process, name, TP_PROTO(u32 gpu_id, pid_t tgid), TP_ARGS(gpu_id, tgid))

RKFD_PROCESS_EVENT(rkfd_evict);
RKFD_PROCESS_EVENT(rkfd_restore);
RKFD_PROCESS_EVENT(rkfd_queue_reset);
RKFD_PROCESS_EVENT(rkfd_device_reset);
RKFD_PROCESS_EVENT(rkfd_interrupt);

TRACE_EVENT(rkfd_process_open,
	TP_PROTO(u32 gpu_id, pid_t tgid, u32 pasid),
	TP_ARGS(gpu_id, tgid, pasid),
	TP_STRUCT__entry(
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, pasid)
	),
	TP_fast_assign(
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->pasid = pasid;
	),
	TP_printk("gpu_id=%u tgid=%d pasid=%u", __entry->gpu_id, __entry->tgid, __entry->pasid)
);

TRACE_EVENT(rkfd_ring_entry,
	TP_PROTO(u32 gpu_id, pid_t tgid, u32 header, u32 context),
	TP_ARGS(gpu_id, tgid, header, context),
	TP_STRUCT__entry(
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, context)
		__field(u8, client)
		__field(u8, source)
	),
	TP_fast_assign(
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->context = context;
		__entry->client = header;
		__entry->source = header >> 8;
	),
	TP_printk("gpu_id=%u tgid=%d client=0x%02x source=%u context=0x%x", __entry->gpu_id,
		  __entry->tgid, __entry->client, __entry->source, __entry->context)
);

TRACE_EVENT(rkfd_event_signal,
	TP_PROTO(u32 gpu_id, pid_t tgid, u32 event_id, u64 age),
	TP_ARGS(gpu_id, tgid, event_id, age),
	TP_STRUCT__entry(
		__field(u64, age)
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, event_id)
	),
	TP_fast_assign(
		__entry->age = age;
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->event_id = event_id;
	),
	TP_printk("gpu_id=%u tgid=%d event_id=%u age=%llu",
		  __entry->gpu_id, __entry->tgid, __entry->event_id, __entry->age)
);

DECLARE_EVENT_CLASS(rkfd_wait,
	TP_PROTO(u32 first_event_id, u32 events),
	TP_ARGS(first_event_id, events),
	TP_STRUCT__entry(
		__field(pid_t, tgid)
		__field(u32, first_event_id)
		__field(u32, events)
		__field(u32, gpu_id)
	),
	TP_fast_assign(
		__entry->gpu_id = 0;
		__entry->tgid = current->tgid;
		__entry->first_event_id = first_event_id;
		__entry->events = events;
	),
	TP_printk("tgid=%d first_event_id=%u events=%u",
		  __entry->tgid, __entry->first_event_id, __entry->events)
);

#define RKFD_WAIT_EVENT(name)							\
	DEFINE_EVENT(rkfd_wait, name, TP_PROTO(u32 first_event_id, u32 events),	\
		     TP_ARGS(first_event_id, events))

RKFD_WAIT_EVENT(rkfd_wait_sleep);
RKFD_WAIT_EVENT(rkfd_wait_wake);

TRACE_EVENT(rkfd_page_fault,
	TP_PROTO(u32 gpu_id, pid_t tgid, u64 address),
	TP_ARGS(gpu_id, tgid, address),
	TP_STRUCT__entry(
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u64, address)
	),
	TP_fast_assign(
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->address = address;
	),
	TP_printk("gpu_id=%u tgid=%d address=0x%llx", __entry->gpu_id, __entry->tgid,
		  __entry->address)
);

TRACE_EVENT(rkfd_retry_fault,
	TP_PROTO(u32 gpu_id, pid_t tgid, u64 address, u32 write, u64 ns),
	TP_ARGS(gpu_id, tgid, address, write, ns),
	TP_STRUCT__entry(
		__field(u64, address)
		__field(u64, ns)
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, write)
	),
	TP_fast_assign(
		__entry->address = address;
		__entry->ns = ns;
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->write = write;
	),
	TP_printk("gpu_id=%u tgid=%d address=0x%llx write=%u ns=%llu", __entry->gpu_id,
		  __entry->tgid, __entry->address, __entry->write, __entry->ns)
);

TRACE_EVENT(rkfd_migrate,
	TP_PROTO(u32 gpu_id, pid_t tgid, u64 address, u64 bytes, u32 to_vram, u32 trigger, u64 ns),
	TP_ARGS(gpu_id, tgid, address, bytes, to_vram, trigger, ns),
	TP_STRUCT__entry(
		__field(u64, address)
		__field(u64, bytes)
		__field(u64, ns)
		__field(u32, gpu_id)
		__field(pid_t, tgid)
		__field(u32, to_vram)
		__field(u32, trigger)
	),
	TP_fast_assign(
		__entry->address = address;
		__entry->bytes = bytes;
		__entry->ns = ns;
		__entry->gpu_id = gpu_id;
		__entry->tgid = tgid;
		__entry->to_vram = to_vram;
		__entry->trigger = trigger;
	),
	TP_printk("gpu_id=%u tgid=%d address=0x%llx bytes=%llu to_vram=%u trigger=%u ns=%llu",
		  __entry->gpu_id, __entry->tgid, __entry->address, __entry->bytes,
		  __entry->to_vram, __entry->trigger, __entry->ns)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
