// SPDX-License-Identifier: GPL-2.0
/* PM4 packets for gfx9 compute queues. */
#include "internal.h"

enum opcode {
	DISPATCH_DIRECT = 0x15,
	WRITE_DATA = 0x37,
	WAIT_REG_MEM = 0x3c,
	INDIRECT_BUFFER = 0x3f,
	EVENT_WRITE = 0x46,
	RELEASE_MEM = 0x49,
	ACQUIRE_MEM = 0x58,
	SET_SH_REG = 0x76,
};

/* As SET_SH_REG numbers them. */
enum shader_register {
	COMPUTE_START_X = 0x204,
	COMPUTE_PGM_LO = 0x20c,
	COMPUTE_PGM_RSRC1 = 0x212,
	COMPUTE_PGM_RSRC3 = 0x22d,
	COMPUTE_USER_DATA_0 = 0x240,
};

#define WRITE_CONFIRMED_TO_MEMORY (5 << 8 | 1 << 20)
#define WAIT_FOR_EQUAL_MEMORY (3 | 1 << 4)
#define POLL_INTERVAL 4
#define INDIRECT_VALID (1 << 23)
#define EVENT_CS_PARTIAL_FLUSH (7 | 4 << 8)
#define EVENT_FLUSH_AND_TIMESTAMP (0x14 | 5 << 8 | 1 << 15 | 1 << 17)
#define RELEASE_64_BITS (2 << 29)
#define RELEASE_THEN_INTERRUPT (2 << 24)
#define INVALIDATE_SHADER_CACHES (1 << 22 | 1 << 23 | 1 << 27 | 1 << 29)
#define DISPATCH_ENABLE 1
#define RSRC2_LDS_SHIFT 15
#define LDS_GRANULE 512

/* The user registers that a kernel descriptor can ask for, in their order. */
#define WANTS_SCRATCH_DESCRIPTOR (1 << 0)
#define WANTS_KERNARGS (1 << 3)

#define PACKET(queue, opcode, ...) \
	KT_EMIT(queue, KT_PM4_HEADER(opcode, sizeof((uint32_t[]){ __VA_ARGS__ }) / 4), __VA_ARGS__)

void kt_pm4_write(struct kt_queue *queue, uint64_t address, uint32_t value)
{
	PACKET(queue, WRITE_DATA, WRITE_CONFIRMED_TO_MEMORY, KT_HALVES(address), value);
}

void kt_pm4_wait(struct kt_queue *queue, uint64_t address, uint32_t value)
{
	PACKET(queue, WAIT_REG_MEM, WAIT_FOR_EQUAL_MEMORY, KT_HALVES(address), value, ~0u,
	       POLL_INTERVAL);
}

void kt_pm4_indirect(struct kt_queue *queue, uint64_t address, uint32_t dwords)
{
	PACKET(queue, INDIRECT_BUFFER, KT_HALVES(address), dwords | INDIRECT_VALID);
}

void kt_pm4_release(struct kt_queue *queue, uint64_t address, uint64_t value, uint32_t context)
{
	PACKET(queue, RELEASE_MEM, EVENT_FLUSH_AND_TIMESTAMP,
	       RELEASE_64_BITS | (context ? RELEASE_THEN_INTERRUPT : 0),
	       KT_HALVES(address), KT_HALVES(value), context);
}

void kt_pm4_dispatch(struct kt_queue *queue, const struct kt_launch *launch)
{
	const struct kt_kernel *kernel = kt_kernel(queue->gpu, launch->kernel);
	uint64_t entry = (uintptr_t)kernel + kernel->entry_offset;
	uint64_t kernargs = kt_stage_kernargs(queue, launch);
	uint32_t lds = (kernel->lds_size + LDS_GRANULE - 1) / LDS_GRANULE;
	uint32_t first_free = kernel->properties & WANTS_SCRATCH_DESCRIPTOR ? 4 : 0;

	if (kernel->scratch_size ||
	    kernel->properties & ~(WANTS_SCRATCH_DESCRIPTOR | WANTS_KERNARGS))
		kt_die("kernel %s needs an AQL queue", launch->kernel);

	PACKET(queue, ACQUIRE_MEM, INVALIDATE_SHADER_CACHES, ~0u, 0xff, 0, 0, POLL_INTERVAL);
	PACKET(queue, SET_SH_REG, COMPUTE_START_X, 0, 0, 0, KT_WORKGROUP, 1, 1);
	PACKET(queue, SET_SH_REG, COMPUTE_PGM_LO, KT_HALVES(entry >> 8));
	PACKET(queue, SET_SH_REG, COMPUTE_PGM_RSRC1, kernel->rsrc1,
	       kernel->rsrc2 | lds << RSRC2_LDS_SHIFT);
	PACKET(queue, SET_SH_REG, COMPUTE_PGM_RSRC3, kernel->rsrc3);
	PACKET(queue, SET_SH_REG, COMPUTE_USER_DATA_0 + first_free, KT_HALVES(kernargs));
	PACKET(queue, DISPATCH_DIRECT, launch->workgroups, 1, 1, DISPATCH_ENABLE);
	PACKET(queue, EVENT_WRITE, EVENT_CS_PARTIAL_FLUSH);
}
