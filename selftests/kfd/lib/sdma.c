// SPDX-License-Identifier: GPL-2.0
/* SDMA 4 packets. */
#include "internal.h"

enum header {
	COPY_LINEAR = 1,
	FENCE = 5,
	TRAP = 6,
	POLL_FOR_EQUAL_MEMORY = 8 | 3 << 28 | 1u << 31,
	ATOMIC_ADD_64 = 10 | 47 << 25,
	FILL_DWORDS = 11 | 2u << 30,
	GLOBAL_TIMESTAMP = 13 | 2 << 8,
};

#define POLL_FOR_EVER (0xfff << 16 | 4)

/* The most that a count field holds. ROCr's packets are as long. */
#define MAX_BYTES (1024 * KT_MIB)

static uint32_t count_field(size_t left)
{
	return (left < MAX_BYTES ? left : MAX_BYTES) - 1;
}

void kt_sdma_copy(struct kt_queue *queue, uint64_t to, uint64_t from, size_t size)
{
	for (size_t done = 0; done < size; done += MAX_BYTES)
		KT_EMIT(queue, COPY_LINEAR, count_field(size - done), 0, KT_HALVES(from + done),
			KT_HALVES(to + done));
}

void kt_sdma_fill(struct kt_queue *queue, uint64_t to, uint32_t value, size_t size)
{
	for (size_t done = 0; done < size; done += MAX_BYTES)
		KT_EMIT(queue, FILL_DWORDS, KT_HALVES(to + done), value, count_field(size - done));
}

void kt_sdma_fence(struct kt_queue *queue, uint64_t address, uint32_t value)
{
	KT_EMIT(queue, FENCE, KT_HALVES(address), value);
}

void kt_sdma_wait(struct kt_queue *queue, uint64_t address, uint32_t value)
{
	KT_EMIT(queue, POLL_FOR_EQUAL_MEMORY, KT_HALVES(address), value, ~0u, POLL_FOR_EVER);
}

void kt_sdma_add(struct kt_queue *queue, uint64_t address, int64_t addend)
{
	KT_EMIT(queue, ATOMIC_ADD_64, KT_HALVES(address), KT_HALVES(addend), 0, 0, 0);
}

void kt_sdma_timestamp(struct kt_queue *queue, uint64_t address)
{
	KT_EMIT(queue, GLOBAL_TIMESTAMP, KT_HALVES(address));
}

void kt_sdma_trap(struct kt_queue *queue, uint32_t context)
{
	KT_EMIT(queue, TRAP, context);
}
