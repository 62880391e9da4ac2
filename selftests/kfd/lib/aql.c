// SPDX-License-Identifier: GPL-2.0
/* AQL packets, and the queue descriptor that the command processor reads. */
#include <string.h>

#include "internal.h"

#define HEADER_BARRIER (1 << 8)
#define HEADER_SYSTEM_FENCES (2 << 9 | 2 << 11)

/* Dword indices in amd_queue_t. */
enum {
	QUEUE_RING = 0x08 / 4,
	QUEUE_PACKETS = 0x18 / 4,
	QUEUE_LDS_APERTURE = 0x40 / 4,
	QUEUE_SCRATCH_APERTURE = 0x44 / 4,
	QUEUE_READ_POINTER_OFFSET = 0x88 / 4,
	QUEUE_PROPERTIES = 0xb4 / 4,
};

#define PROPERTY_64_BIT_POINTERS 2

static size_t capacity(const struct kt_queue *queue)
{
	return queue->args.ring_size / sizeof(union kt_aql_packet);
}

void kt_aql_prepare(struct kt_queue *queue)
{
	union kt_aql_packet *ring = queue->ring.cpu;
	uint32_t *descriptor = queue->pointers.words;

	for (size_t i = 0; i < capacity(queue); i++)
		ring[i].header = KT_AQL_INVALID;
	memcpy(&descriptor[QUEUE_RING], &ring, sizeof(ring));
	descriptor[QUEUE_PACKETS] = capacity(queue);
	descriptor[QUEUE_LDS_APERTURE] = 1 << 16;
	descriptor[QUEUE_SCRATCH_APERTURE] = 2 << 16;
	descriptor[QUEUE_READ_POINTER_OFFSET] = (void *)queue->read_pointer - queue->pointers.cpu;
	descriptor[QUEUE_PROPERTIES] = PROPERTY_64_BIT_POINTERS;
}

static bool has_room(const struct kt_queue *queue)
{
	return queue->written - KT_LOAD(*queue->read_pointer) < capacity(queue);
}

uint64_t kt_aql_emit(struct kt_queue *queue, const union kt_aql_packet *packet)
{
	union kt_aql_packet *slot = queue->ring.cpu;

	if (!has_room(queue)) {
		kt_submit(queue);
		if (!KT_EVENTUALLY(has_room(queue)))
			kt_die("queue %u stays full", queue->args.queue_id);
	}
	slot += queue->written % capacity(queue);
	/* The header publishes the packet, so it goes last. */
	memcpy((uint64_t *)slot + 1, (const uint64_t *)packet + 1,
	       sizeof(*slot) - sizeof(uint64_t));
	KT_STORE(slot->first_word, packet->first_word);
	return queue->written++;
}

union kt_aql_packet kt_aql_dispatch_packet(struct kt_queue *queue, const struct kt_launch *launch)
{
	const struct kt_kernel *kernel = kt_kernel(queue->gpu, launch->kernel);

	return (union kt_aql_packet){
		.header = KT_AQL_DISPATCH | HEADER_SYSTEM_FENCES |
			  (launch->concurrent ? 0 : HEADER_BARRIER),
		.dimensions = 1,
		.workgroup = { KT_WORKGROUP, 1, 1 },
		.grid = { launch->workgroups * KT_WORKGROUP, 1, 1 },
		.scratch_size = kernel->scratch_size,
		.lds_size = kernel->lds_size,
		.kernel = (uintptr_t)kernel,
		.kernargs = kt_stage_kernargs(queue, launch),
		.completion = (uintptr_t)launch->completion,
	};
}

uint64_t kt_aql_barrier(struct kt_queue *queue, unsigned int type, struct kt_signal *first,
			struct kt_signal *second, struct kt_signal *completion)
{
	union kt_aql_packet packet = {
		.header = type | HEADER_SYSTEM_FENCES | HEADER_BARRIER,
		.completion = (uintptr_t)completion,
	};

	packet.dependencies[0] = (uintptr_t)first;
	packet.dependencies[1] = (uintptr_t)second;
	return kt_aql_emit(queue, &packet);
}
