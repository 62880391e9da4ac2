// SPDX-License-Identifier: GPL-2.0
/* A queue's life, and the work that every type of queue can do. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

#define RING_SIZE (16 * KT_KIB)
#define DOORBELLS_SIZE (8 * KT_KIB)
#define DEFAULT_PRIORITY 7

/* More slots than a ring holds launches, so none is reused while it may be read. */
#define KERNARG_SLOTS 512
#define KERNARG_SLOT_SIZE sizeof(((struct kt_launch *)0)->args)

/* Where amd_queue_t has the two pointers. */
#define WRITE_POINTER_OFFSET 0x38
#define READ_POINTER_OFFSET 0x80

/* The context of every wave, then 32 bytes for each that belong to a debugger. */
static size_t save_area_size(unsigned int node)
{
	uint64_t cus = kt_node_property(node, "simd_count") / kt_node_property(node, "simd_per_cu");
	uint64_t engines = kt_node_property(node, "array_count") /
			   kt_node_property(node, "simd_arrays_per_engine");
	uint64_t waves = 40 * cus < 512 * engines ? 40 * cus : 512 * engines;
	uint64_t contexts = kt_node_property(node, "cwsr_size") * kt_node_property(node, "num_xcc");

	return (contexts + 32 * waves + KT_PAGE - 1) & -KT_PAGE;
}

static void prepare_ring(struct kt_queue *queue, struct kt_gpu *gpu, uint32_t type)
{
	*queue = (struct kt_queue){
		.gpu = gpu,
		.ring = kt_buffer(gpu, RING_SIZE, KT_GTT),
		.pointers = kt_buffer(gpu, KT_PAGE, KT_GTT),
	};
	queue->read_pointer = queue->pointers.cpu + READ_POINTER_OFFSET;
	queue->write_pointer = queue->pointers.cpu + WRITE_POINTER_OFFSET;
	queue->args = (struct kfd_ioctl_create_queue_args){
		.ring_base_address = queue->ring.address,
		.ring_size = RING_SIZE,
		.read_pointer_address = (uintptr_t)queue->read_pointer,
		.write_pointer_address = (uintptr_t)queue->write_pointer,
		.gpu_id = gpu->id,
		.queue_type = type,
		.queue_percentage = KFD_MAX_QUEUE_PERCENTAGE,
		.queue_priority = DEFAULT_PRIORITY,
	};
	if (type == KT_AQL)
		kt_aql_prepare(queue);
}

static void prepare_eop(struct kt_queue *queue)
{
	queue->eop = kt_buffer(queue->gpu, KT_PAGE, KT_GTT);
	queue->args.eop_buffer_address = queue->eop.address;
	queue->args.eop_buffer_size = queue->eop.size;
}

static bool is_compute(const struct kt_queue *queue)
{
	return queue->args.queue_type == KT_AQL || queue->args.queue_type == KT_PM4;
}

void kt_queue_prepare(struct kt_queue *queue, struct kt_gpu *gpu, uint32_t type)
{
	prepare_ring(queue, gpu, type);
	if (!is_compute(queue))
		return;
	prepare_eop(queue);
	queue->save_area = kt_buffer(gpu, save_area_size(gpu->node), KT_GTT);
	queue->args.ctx_save_restore_address = queue->save_area.address;
	queue->args.ctx_save_restore_size = kt_node_property(gpu->node, "cwsr_size");
	queue->args.ctl_stack_size = kt_node_property(gpu->node, "ctl_stack_size");
}

void kt_queue_prepare_like(struct kt_queue *queue, const struct kt_queue *other)
{
	prepare_ring(queue, other->gpu, other->args.queue_type);
	if (!is_compute(queue))
		return;
	prepare_eop(queue);
	queue->args.ctx_save_restore_address = other->args.ctx_save_restore_address;
	queue->args.ctx_save_restore_size = other->args.ctx_save_restore_size;
	queue->args.ctl_stack_size = other->args.ctl_stack_size;
}

int kt_queue_start(struct kt_queue *queue)
{
	int result = kt_ioctl(AMDKFD_IOC_CREATE_QUEUE, &queue->args);
	uint64_t offset = queue->args.doorbell_offset;
	struct kt_gpu *gpu = queue->gpu;

	if (result)
		return result;
	if (!gpu->doorbells)
		gpu->doorbells = mmap(NULL, DOORBELLS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
				      kt_fd(), offset & -DOORBELLS_SIZE);
	if (gpu->doorbells == MAP_FAILED)
		kt_die("cannot map the doorbells: %m");
	queue->doorbell = gpu->doorbells + offset % DOORBELLS_SIZE / sizeof(uint64_t);
	return 0;
}

struct kt_queue *kt_queue(struct kt_gpu *gpu, uint32_t type)
{
	struct kt_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		kt_die("out of memory");
	kt_queue_prepare(queue, gpu, type);
	KT_MUST(kt_queue_start(queue));
	return queue;
}

int kt_queue_update(struct kt_queue *queue, uint32_t percentage, uint32_t priority)
{
	return KT_IOCTL(UPDATE_QUEUE, update_queue, .queue_id = queue->args.queue_id,
			.ring_base_address = queue->args.ring_base_address,
			.ring_size = queue->args.ring_size,
			.queue_percentage = percentage, .queue_priority = priority);
}

int kt_queue_destroy(struct kt_queue *queue)
{
	return KT_IOCTL(DESTROY_QUEUE, destroy_queue, .queue_id = queue->args.queue_id);
}

void kt_queue_release(struct kt_queue *queue)
{
	struct kt_buffer *buffers[] = {
		&queue->ring, &queue->pointers, &queue->eop, &queue->save_area, &queue->kernargs,
	};

	for (size_t i = 0; i < sizeof(buffers) / sizeof(buffers[0]); i++)
		if (buffers[i]->handle)
			kt_buffer_destroy(buffers[i]);
}

/* PM4's read pointer counts dwords and wraps; SDMA's counts bytes and does not. */
static size_t unread_dwords(const struct kt_queue *queue)
{
	uint64_t read = KT_LOAD(*queue->read_pointer);

	if (queue->args.queue_type != KT_PM4)
		read /= sizeof(uint32_t);
	return (queue->written - read) % (queue->args.ring_size / sizeof(uint32_t));
}

void kt_emit(struct kt_queue *queue, const uint32_t *dwords, size_t count)
{
	size_t capacity = queue->args.ring_size / sizeof(uint32_t);

	if (unread_dwords(queue) + count >= capacity) {
		kt_submit(queue);
		if (!KT_EVENTUALLY(unread_dwords(queue) + count < capacity))
			kt_die("queue %u stays full", queue->args.queue_id);
	}
	for (size_t i = 0; i < count; i++)
		queue->ring.words[queue->written++ % capacity] = dwords[i];
}

void kt_submit(struct kt_queue *queue)
{
	uint32_t type = queue->args.queue_type;
	uint64_t pointer = is_compute(queue) ? queue->written : queue->written * sizeof(uint32_t);

	KT_STORE(*queue->write_pointer, pointer);
	/* An AQL doorbell takes the index of the last packet, not of the next. */
	KT_STORE(*queue->doorbell, type == KT_AQL ? pointer - 1 : pointer);
}

int kt_finish(struct kt_queue *queue)
{
	if (!queue->done)
		queue->done = kt_signal(queue->gpu);
	queue->done->value = 1;
	kt_notify(queue, queue->done);
	kt_submit(queue);
	return kt_signal_wait(queue->done, KT_DEADLINE_MS);
}

static uint32_t workgroups_for(size_t size)
{
	return (size / sizeof(uint32_t) + KT_WORKGROUP - 1) / KT_WORKGROUP;
}

void kt_copy(struct kt_queue *queue, uint64_t to, uint64_t from, size_t size)
{
	if (is_compute(queue))
		KT_LAUNCH(queue, "copy", workgroups_for(size),
			  { to, from, size / sizeof(uint32_t) });
	else
		kt_sdma_copy(queue, to, from, size);
}

void kt_fill(struct kt_queue *queue, uint64_t to, uint32_t value, size_t size)
{
	if (is_compute(queue))
		KT_LAUNCH(queue, "fill", workgroups_for(size),
			  { to, value, size / sizeof(uint32_t) });
	else
		kt_sdma_fill(queue, to, value, size);
}

void kt_notify(struct kt_queue *queue, struct kt_signal *signal)
{
	switch (queue->args.queue_type) {
	case KT_AQL:
		kt_aql_barrier(queue, KT_AQL_AND, NULL, NULL, signal);
		break;
	case KT_PM4:
		kt_pm4_release(queue, (uintptr_t)&signal->value, 0, 0);
		kt_pm4_release(queue, signal->mailbox, signal->event_id, signal->event_id);
		break;
	default:
		kt_sdma_fence(queue, (uintptr_t)&signal->value, 0);
		kt_sdma_fence(queue, signal->mailbox, signal->event_id);
		kt_sdma_trap(queue, signal->event_id);
	}
}

uint64_t kt_stage_kernargs(struct kt_queue *queue, const struct kt_launch *launch)
{
	void *slot;

	if (!queue->kernargs.handle)
		queue->kernargs = kt_buffer(queue->gpu, KERNARG_SLOTS * KERNARG_SLOT_SIZE, KT_GTT);
	slot = queue->kernargs.cpu + queue->launches++ % KERNARG_SLOTS * KERNARG_SLOT_SIZE;
	return (uintptr_t)memcpy(slot, launch->args, KERNARG_SLOT_SIZE);
}

uint64_t kt_launch(struct kt_queue *queue, const struct kt_launch *launch)
{
	if (queue->args.queue_type == KT_AQL) {
		union kt_aql_packet packet = kt_aql_dispatch_packet(queue, launch);

		return kt_aql_emit(queue, &packet);
	}
	kt_pm4_dispatch(queue, launch);
	if (launch->completion)
		kt_notify(queue, launch->completion);
	return 0;
}
