/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The ABI of rkfd's /dev/kfd: amdkfd's, and the extensions below.
 *
 * Extensions use ioctl numbers from 0xC0, clear of mainline's and of AMD's
 * private ones. Under amdkfd they fail with ENOTTY. Padding and unknown flags
 * must be zero.
 */
#ifndef _UAPI_RKFD_H
#define _UAPI_RKFD_H

#include <linux/ioctl.h>
#include <linux/kfd_ioctl.h>
#include <linux/types.h>

/* Topics of RKFD_IOC_QUERY, and the structure that each fills. */
#define RKFD_QUERY_DEVICE	0	/* struct rkfd_device_info */
#define RKFD_QUERY_INTERRUPTS	1	/* struct rkfd_interrupt_info */
#define RKFD_QUERY_EVENTS	2	/* struct rkfd_event_info */

/**
 * struct rkfd_ioctl_query_args - read a piece of the driver's state
 * @data_ptr: in: where to store the answer
 * @size: in: bytes of room at @data_ptr; out: bytes that the driver knows
 * @topic: in: RKFD_QUERY_*
 * @gpu_id: in: the GPU; ignored by RKFD_QUERY_EVENTS
 * @pad: zero
 *
 * Answers only ever grow at their end. The driver stores as much as fits and
 * leaves the rest of the room alone, so a @size of 0 just asks for the size.
 */
struct rkfd_ioctl_query_args {
	__u64 data_ptr;
	__u32 size;
	__u32 topic;
	__u32 gpu_id;
	__u32 pad;
};

#define RKFD_DEVICE_RUNNING	0
#define RKFD_DEVICE_STOPPED	1	/* being reset, or suspended */
#define RKFD_DEVICE_REMOVED	2

/**
 * struct rkfd_device_info - a GPU as the calling process sees it
 * @state: RKFD_DEVICE_*
 * @pasid: the number by which the GPU and the kernel log know this process
 * @faulted: 1 once a page fault has stopped this process on this GPU
 * @pad: zero
 */
struct rkfd_device_info {
	__u32 state;
	__u32 pasid;
	__u32 faulted;
	__u32 pad;
};

#define RKFD_IRQ_MODE_MSI	0
#define RKFD_IRQ_MODE_INTX	1
#define RKFD_IRQ_MODE_POLLING	2

#define RKFD_IRQ_REASON_DEFAULT			0	/* MSI works */
#define RKFD_IRQ_REASON_PARAMETER		1	/* msi=0 */
#define RKFD_IRQ_REASON_MSI_UNAVAILABLE		2
#define RKFD_IRQ_REASON_MSI_SILENT		3
#define RKFD_IRQ_REASON_INTX_UNAVAILABLE	4
#define RKFD_IRQ_REASON_INTX_SILENT		5

/**
 * struct rkfd_interrupt_info - how a GPU's interrupts arrive, counted from probe
 * @mode: RKFD_IRQ_MODE_*
 * @reason: RKFD_IRQ_REASON_*: why @mode is in use
 * @interrupts: interrupts that came from this GPU
 * @entries: entries read from its interrupt ring
 * @overflows: times that the ring lost entries
 * @rescues: times that the watchdog delivered what no interrupt had announced
 * @spurious: interrupts that found the ring empty, as on a shared line
 * @strays: entries that woke nothing: garbage, errors, or with no marked slot
 * @storms: times that interrupts were masked to ride out a flood of entries
 * @ticks: runs of the watchdog
 */
struct rkfd_interrupt_info {
	__u32 mode;
	__u32 reason;
	__u64 interrupts;
	__u64 entries;
	__u64 overflows;
	__u64 rescues;
	__u64 spurious;
	__u64 strays;
	__u64 storms;
	__u64 ticks;
};

/**
 * struct rkfd_event_info - the calling process's events
 * @signal_slots: slots of its signal page, or 0 if it has none
 * @signal_events: events that hold a slot; slot 0 is never used
 * @other_events: events of the types that need no slot
 * @waiters: its threads that are asleep in AMDKFD_IOC_WAIT_EVENTS
 */
struct rkfd_event_info {
	__u32 signal_slots;
	__u32 signal_events;
	__u32 other_events;
	__u32 waiters;
};

#define RKFD_SIGNAL_EVENT_LIMIT	65536

/**
 * struct rkfd_ioctl_set_signal_page_args - choose a larger signal page
 * @handle: in: a GTT buffer of at least 8 * @num_slots bytes
 * @num_slots: in: KFD_SIGNAL_EVENT_LIMIT to RKFD_SIGNAL_EVENT_LIMIT
 * @pad: zero
 *
 * Takes the place of passing @handle to AMDKFD_IOC_CREATE_EVENT, and like it
 * works once in a process. AMDKFD_IOC_WAIT_EVENTS then accepts @num_slots
 * events.
 */
struct rkfd_ioctl_set_signal_page_args {
	__u64 handle;
	__u32 num_slots;
	__u32 pad;
};

#define RKFD_EVENT_FD_NONBLOCK	(1 << 0)

/**
 * struct rkfd_ioctl_event_fd_args - open a file that follows one event
 * @last_event_age: in: the age already seen, or 0 for the event's present age
 * @event_id: in: an event of any type, with fewer than 64 files open on its id
 * @flags: in: RKFD_EVENT_FD_*
 * @fd: out: the descriptor, which is closed on exec
 * @pad: zero
 *
 * An event's age starts at 1 and grows each time it fires. The file is
 * readable while the age differs from the one last seen, and read() returns
 * the age as a __u64. Neither resets the event. Once the event is destroyed or
 * the process has lost its last GPU, poll() reports POLLHUP, and read() fails
 * with EIO unless the event still exists and has an unseen age.
 */
struct rkfd_ioctl_event_fd_args {
	__u64 last_event_age;
	__u32 event_id;
	__u32 flags;
	__s32 fd;
	__u32 pad;
};

#define RKFD_IOC_QUERY \
	AMDKFD_IOWR(0xC0, struct rkfd_ioctl_query_args)
#define RKFD_IOC_SET_SIGNAL_PAGE \
	AMDKFD_IOW(0xC1, struct rkfd_ioctl_set_signal_page_args)
#define RKFD_IOC_EVENT_FD \
	AMDKFD_IOWR(0xC2, struct rkfd_ioctl_event_fd_args)

/* Dispatches */

/* Go ahead even though other running dispatches of the queue are lost too. */
#define RKFD_CANCEL_FORCE		(1 << 0)

#define RKFD_CANCEL_ALREADY_FINISHED	1 /* Nothing was changed. */
#define RKFD_CANCEL_WAS_WAITING		2 /* It will never start. */
#define RKFD_CANCEL_WAS_RUNNING		3 /* Its waves were discarded. */

/**
 * struct rkfd_ioctl_cancel_dispatch_args - Cancel one kernel dispatch
 * @ring_base_address: In. Names the AQL queue by its ring, which is
 *	hsa_queue_t::base_address. If zero, @queue_id names it.
 * @packet_index: In. The write index at which the packet was placed.
 * @lost_ptr: In. Array of __u64 that receives the packet indices of the other
 *	dispatches that are, or would be, lost with this one.
 * @queue_id: In. As returned by AMDKFD_IOC_CREATE_QUEUE.
 * @flags: In. RKFD_CANCEL_FORCE or zero.
 * @num_lost: In: the room at @lost_ptr. Out: the number of such dispatches,
 *	which may exceed the room.
 * @outcome: Out. One of the three cases above.
 *
 * A cancelled or lost packet keeps its place in the queue, and its completion
 * signal fires once the packets before it have completed.
 *
 * The hardware discards the waves of a whole queue at once. If that would lose
 * other dispatches, the call fails with EBUSY and changes nothing, unless
 * RKFD_CANCEL_FORCE is given. Either way it names them.
 *
 * EINVAL: no such AQL queue, or no kernel dispatch was submitted at that index.
 * EIO: the queue was stopped by a fault or a reset.
 */
struct rkfd_ioctl_cancel_dispatch_args {
	__u64 ring_base_address;
	__u64 packet_index;
	__u64 lost_ptr;
	__u32 queue_id;
	__u32 flags;
	__u32 num_lost;
	__u32 outcome;
};

#define RKFD_IOC_CANCEL_DISPATCH \
		AMDKFD_IOWR(0xc8, struct rkfd_ioctl_cancel_dispatch_args)

/*
 * AMD's ioctls for passing a buffer to another process. They are not in
 * mainline's header, but ROCr's hsa_amd_ipc_* needs them.
 */
#ifndef AMDKFD_IOC_IPC_EXPORT_HANDLE

/**
 * struct kfd_ioctl_ipc_export_handle_args - name a VRAM or GTT buffer
 * @handle: in: the buffer
 * @share_handle: out: 128 random bits, the same for each export of @handle
 * @gpu_id: in: the GPU that the buffer was allocated on
 * @flags: in: any value, which importers get back
 *
 * The name is valid until @handle and all handles imported by it are freed.
 */
struct kfd_ioctl_ipc_export_handle_args {
	__u64 handle;
	__u32 share_handle[4];
	__u32 gpu_id;
	__u32 flags;
};

/**
 * struct kfd_ioctl_ipc_import_handle_args - get a handle for a named buffer
 * @handle: out: the buffer
 * @va_addr: in: where AMDKFD_IOC_MAP_MEMORY_TO_GPU is to map it
 * @mmap_offset: out: its offset on the render node of @gpu_id
 * @share_handle: in: the name
 * @gpu_id: in: as the exporter gave it
 * @flags: out: as the exporter gave them
 */
struct kfd_ioctl_ipc_import_handle_args {
	__u64 handle;
	__u64 va_addr;
	__u64 mmap_offset;
	__u32 share_handle[4];
	__u32 gpu_id;
	__u32 flags;
};

#define AMDKFD_IOC_IPC_IMPORT_HANDLE \
		AMDKFD_IOWR(0x80, struct kfd_ioctl_ipc_import_handle_args)
#define AMDKFD_IOC_IPC_EXPORT_HANDLE \
		AMDKFD_IOWR(0x81, struct kfd_ioctl_ipc_export_handle_args)

#endif

#endif /* _UAPI_RKFD_H */
