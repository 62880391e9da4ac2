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
 * Discarding saved waves rests on firmware behaviour that the model infers. No
 * open driver does it, and it has not been tried on silicon.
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

/* Status */

/**
 * struct rkfd_ioctl_status_args - describe a GPU and the processes that use it
 * @data_ptr: in: where to store the records
 * @size: in: bytes of room at @data_ptr; out: bytes in the whole answer
 * @pid: in: the one process to describe, or 0 for all
 *
 * This is an ioctl of the GPU's render node, so asking does not make the caller
 * one of its processes. It does not wait for a GPU that has hung.
 *
 * The answer is a series of records, each a &struct rkfd_record and the
 * structure that its type names. It is complete if @size has not grown. Skip
 * unknown types, and expect structures to grow at their end.
 *
 * Process IDs are those of the caller's PID namespace, and processes outside it
 * are left out. Fields marked "private" are zero unless the caller has
 * CAP_SYS_PTRACE, or the process is dumpable, of the caller's user, and has no
 * capability that the caller lacks.
 */
struct rkfd_ioctl_status_args {
	__u64 data_ptr;
	__u32 size;
	__s32 pid;
};

#define RKFD_IOC_STATUS \
	AMDKFD_IOWR(0xd0, struct rkfd_ioctl_status_args)

#define RKFD_RECORD_DEVICE	1	/* struct rkfd_device_status; comes first */
#define RKFD_RECORD_INTERRUPTS	2	/* struct rkfd_interrupt_info */
#define RKFD_RECORD_SCHEDULER	3	/* struct rkfd_scheduler_status */
#define RKFD_RECORD_PROCESS	4	/* struct rkfd_process_status */
#define RKFD_RECORD_EVENTS	5	/* struct rkfd_event_info, of the last process */
#define RKFD_RECORD_QUEUE	6	/* struct rkfd_queue_status, of the last process */
#define RKFD_RECORD_SVM		7	/* struct rkfd_svm_status, of the last process */

/**
 * struct rkfd_record - what precedes each structure
 * @type: RKFD_RECORD_*
 * @size: bytes in the structure, a multiple of 8
 */
struct rkfd_record {
	__u32 type;
	__u32 size;
};

#define RKFD_HEALTH_RUNNING		0
#define RKFD_HEALTH_UNRESPONSIVE	1	/* no scheduler or queue record follows */
#define RKFD_HEALTH_RESETTING		2
#define RKFD_HEALTH_SUSPENDED		3
#define RKFD_HEALTH_LOST		4

/**
 * struct rkfd_device_status - a GPU
 * @gpu_id: its ID in the topology
 * @health: RKFD_HEALTH_*
 * @vram_size: bytes of VRAM
 * @vram_used: those of them that hold a buffer or migrated pages
 */
struct rkfd_device_status {
	__u32 gpu_id;
	__u32 health;
	__u64 vram_size;
	__u64 vram_used;
};

/**
 * struct rkfd_scheduler_status - what a GPU's scheduler has done since probe
 * @loads: queues loaded into a slot
 * @preemptions: queues unloaded to make room for another
 * @queue_resets: queues that were reset
 * @device_resets: resets of the whole GPU
 * @heartbeats: times that the GPU has answered the check that is made once a
 *	second while a loaded queue has work
 */
struct rkfd_scheduler_status {
	__u64 loads;
	__u64 preemptions;
	__u64 queue_resets;
	__u64 device_resets;
	__u64 heartbeats;
};

#define RKFD_PROCESS_PRIVATE		(1 << 0) /* private fields are filled in */
#define RKFD_PROCESS_STOPPED		(1 << 1) /* for good, by a fault or a reset */
#define RKFD_PROCESS_MOVING_USERPTR	(1 << 2) /* why its queues are evicted */
#define RKFD_PROCESS_MOVING_VRAM	(1 << 3) /* likewise */
#define RKFD_PROCESS_BAD_PACKET		(1 << 4) /* the GPU has refused a packet */

#define RKFD_FAULT_NONE		0
#define RKFD_FAULT_NOT_PRESENT	1
#define RKFD_FAULT_READ_ONLY	2
#define RKFD_FAULT_NO_EXECUTE	3
#define RKFD_FAULT_UNKNOWN	4

/**
 * struct rkfd_process_status - a process on one GPU
 * @pid: its process ID
 * @pasid: the number by which the GPU knows it
 * @flags: RKFD_PROCESS_*
 * @fault: RKFD_FAULT_*: the page fault that stopped it
 * @fault_address: private: the page at fault
 * @vram: bytes in its VRAM buffers
 * @vram_evicted: those of them that are in system memory
 * @gtt: bytes in its GTT buffers
 * @userptr: bytes of its own memory that it has registered
 * @compute_ns: time for which a compute queue was loaded and had work, sampled
 * @sdma_ns: the same for its SDMA queues
 * @evicted_ns: time for which its queues were stopped while memory moved
 * @undelivered: events that a GPU has marked and the driver has yet to fire
 * @first_undelivered: the lowest of their IDs
 * @undelivered_stamp: changes when that event fires or its ID is reused. A busy
 *	event can be undelivered in every answer, but not with the same stamp.
 */
struct rkfd_process_status {
	__s32 pid;
	__u32 pasid;
	__u32 flags;
	__u32 fault;
	__u64 fault_address;
	__u64 vram;
	__u64 vram_evicted;
	__u64 gtt;
	__u64 userptr;
	__u64 compute_ns;
	__u64 sdma_ns;
	__u64 evicted_ns;
	__u32 undelivered;
	__u32 first_undelivered;
	__u64 undelivered_stamp;
};

/**
 * struct rkfd_svm_status - a process's shared virtual memory on one GPU
 * @xnack: 1 if its queues wait for missing pages
 * @ranges: its ranges with attributes, which all its GPUs share
 * @vram: bytes of VRAM that its migrated pages hold
 * @gpu_faults: retry faults for which the driver has mapped memory
 * @cpu_faults: times that the CPU has touched a page in this VRAM
 * @to_vram: bytes that have moved to this VRAM
 * @to_system: bytes that have moved back, for any reason
 * @evicted: those of them that had to make room
 * @contended: faults that were served from system memory, because the pages
 *	had just moved to and fro several times
 */
struct rkfd_svm_status {
	__u32 xnack;
	__u32 ranges;
	__u64 vram;
	__u64 gpu_faults;
	__u64 cpu_faults;
	__u64 to_vram;
	__u64 to_system;
	__u64 evicted;
	__u64 contended;
};

#define RKFD_QUEUE_LOADED	0	/* in a hardware slot */
#define RKFD_QUEUE_PARKED	1	/* may run, but has no slot */
#define RKFD_QUEUE_PAUSED	2	/* by AMDKFD_IOC_UPDATE_QUEUE */
#define RKFD_QUEUE_EVICTED	3	/* while the process's memory moves */
#define RKFD_QUEUE_STOPPED	4	/* with its process or its GPU */
#define RKFD_QUEUE_RESET	5	/* alone, because it hung */

#define RKFD_PACKET_NONE	0	/* the queue is empty */
#define RKFD_PACKET_UNREADABLE	1	/* its memory is moving, or gone */
#define RKFD_PACKET_UNPUBLISHED	2	/* the AQL header is still INVALID */
#define RKFD_PACKET_DISPATCH	3
#define RKFD_PACKET_BARRIER	4	/* or any packet that polls memory */
#define RKFD_PACKET_OTHER	5

#define RKFD_MAX_DEPENDENCIES	5

/**
 * struct rkfd_dependency - what a barrier waits for
 * @address: the HSA signal for AQL, or else the 32-bit word that is polled
 * @value: its present value
 * @readable: 1 if @value could be read
 * @pad: zero
 */
struct rkfd_dependency {
	__u64 address;
	__s64 value;
	__u32 readable;
	__u32 pad;
};

/**
 * struct rkfd_queue_status - a queue
 * @queue_id: as returned by AMDKFD_IOC_CREATE_QUEUE
 * @type: KFD_IOC_QUEUE_TYPE_COMPUTE, _COMPUTE_AQL or _SDMA
 * @state: RKFD_QUEUE_*
 * @priority: 0 to 15
 * @ring_size: in bytes
 * @packet: RKFD_PACKET_*: the oldest packet that has not finished
 * @read_pointer: packets for AQL, dwords of the ring for PM4, bytes for SDMA
 * @write_pointer: in the same unit. Both are 0 if they cannot be read.
 * @ring_address: private
 * @kernel_object: private: that of an AQL dispatch
 * @dependencies: private: those of a barrier; unused entries are zero
 */
struct rkfd_queue_status {
	__u32 queue_id;
	__u32 type;
	__u32 state;
	__u32 priority;
	__u32 ring_size;
	__u32 packet;
	__u64 read_pointer;
	__u64 write_pointer;
	__u64 ring_address;
	__u64 kernel_object;
	struct rkfd_dependency dependencies[RKFD_MAX_DEPENDENCIES];
};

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

/* AMD's ioctl for PC sampling, which ROCr's hsa_ven_amd_pcs_* needs. */
#ifndef AMDKFD_IOC_PC_SAMPLE

#define KFD_IOCTL_PCS_OP_QUERY_CAPABILITIES	0
#define KFD_IOCTL_PCS_OP_CREATE			1
#define KFD_IOCTL_PCS_OP_DESTROY		2
#define KFD_IOCTL_PCS_OP_START			3
#define KFD_IOCTL_PCS_OP_STOP			4

#define KFD_IOCTL_PCS_METHOD_HOSTTRAP		1
#define KFD_IOCTL_PCS_TYPE_TIME_US		0

/**
 * struct kfd_pc_sample_info - a way to sample
 * @interval: in: between two traps, in units of @type
 * @interval_min: out: the least that it may be
 * @interval_max: out: the most
 * @flags: out: zero
 * @method: KFD_IOCTL_PCS_METHOD_*
 * @type: KFD_IOCTL_PCS_TYPE_*
 */
struct kfd_pc_sample_info {
	__u64 interval;
	__u64 interval_min;
	__u64 interval_max;
	__u64 flags;
	__u32 method;
	__u32 type;
};

/**
 * struct kfd_ioctl_pc_sample_args - have the caller's waves trap at intervals
 * @sample_info_ptr: in: where to list the ways, if anywhere; or the way to create
 * @num_sample_info: in: the entries there; out: the number of ways
 * @op: in: KFD_IOCTL_PCS_OP_*
 * @gpu_id: in: the GPU
 * @trace_id: the session, which creating returns
 * @flags: ignored
 * @version: out: of this ioctl, with its major number in the upper half
 *
 * The trap handler of the process takes the samples. Starting or stopping a
 * session twice gives EALREADY. Destroying one that is started, or creating
 * one under a debugger, gives EBUSY. A process has up to 16 on each GPU.
 */
struct kfd_ioctl_pc_sample_args {
	__u64 sample_info_ptr;
	__u32 num_sample_info;
	__u32 op;
	__u32 gpu_id;
	__u32 trace_id;
	__u32 flags;
	__u32 version;
};

#define AMDKFD_IOC_PC_SAMPLE AMDKFD_IOWR(0x85, struct kfd_ioctl_pc_sample_args)

#endif

/* AMD's ioctl for streamed counters, which ROCr's hsa_amd_spm_* needs. */
#ifndef AMDKFD_IOC_RLC_SPM

#define KFD_IOCTL_SPM_OP_ACQUIRE	0
#define KFD_IOCTL_SPM_OP_RELEASE	1
#define KFD_IOCTL_SPM_OP_SET_DEST_BUF	2

/**
 * struct kfd_ioctl_spm_buffer_header - what a buffer has before its samples
 * @version: with its major number in the top byte
 * @bytes_copied: as in &struct kfd_ioctl_spm_args
 * @has_data_loss: likewise
 * @reserved: zero
 */
struct kfd_ioctl_spm_buffer_header {
	__u32 version;
	__u32 bytes_copied;
	__u32 has_data_loss;
	__u32 reserved[5];
};

/**
 * struct kfd_ioctl_spm_args - receive the samples of the caller's counters
 * @dest_buf: in: the next buffer to fill, or zero to drop the samples
 * @buf_size: in: its bytes
 * @op: in: KFD_IOCTL_SPM_OP_*
 * @timeout: in: milliseconds to wait for the previous buffer to fill; out: those left
 * @gpu_id: in: the GPU
 * @bytes_copied: out: the bytes of samples in the previous buffer
 * @has_data_loss: out: whether any were lost for want of room
 *
 * One process at a time can acquire a GPU's stream, and others get EBUSY.
 */
struct kfd_ioctl_spm_args {
	__u64 dest_buf;
	__u32 buf_size;
	__u32 op;
	__u32 timeout;
	__u32 gpu_id;
	__u32 bytes_copied;
	__u32 has_data_loss;
};

#define AMDKFD_IOC_RLC_SPM AMDKFD_IOWR(0x84, struct kfd_ioctl_spm_args)

#endif

#endif /* _UAPI_RKFD_H */
