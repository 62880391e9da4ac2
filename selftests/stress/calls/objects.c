// SPDX-License-Identifier: GPL-2.0
/* The objects that actions choose among. */
#include <unistd.h>

#include "calls.h"

struct pool event_ids, dmabufs;

static struct slot slots[24];
static unsigned int gpu_count;

static uint64_t *any_item(struct pool *pool)
{
	return &pool->items[random_below(COUNT_OF(pool->items))];
}

uint64_t pick(struct pool *pool)
{
	uint64_t *item = any_item(pool);

	return KT_LOAD(*item);
}

uint64_t keep(struct pool *pool, uint64_t item)
{
	return __atomic_exchange_n(any_item(pool), item, __ATOMIC_RELAXED);
}

void keep_descriptor(struct pool *pool, int fd)
{
	fd = keep(pool, fd);
	if (fd)
		counted(close(fd));
}

void objects_prepare(void)
{
	gpu_count = kt_gpu_count();
	for (unsigned int i = 0; i < gpu_count; i++)
		kt_gpu(i);
	for (size_t i = 0; i < COUNT_OF(slots); i++)
		slots[i] = (struct slot){ SLOTS_START + i * SLOT_SIZE, KT_PAGE, .gpu = kt_gpu(0) };
}

struct kt_gpu *any_gpu(void)
{
	return kt_gpu(random_below(gpu_count));
}

struct slot *any_slot(void)
{
	return &slots[random_below(COUNT_OF(slots))];
}

size_t any_size(void)
{
	if (one_in(64))
		return ANY_OF(size_t, 2 * KT_MIB, 2 * KT_MIB + KT_PAGE, 4 * KT_MIB);
	return (1 + random_below(4)) * KT_PAGE;
}

struct range any_range(void)
{
	struct slot *slot = any_slot();
	size_t pages = slot->size % SLOT_SIZE / KT_PAGE ?: 1;
	size_t first = one_in(2) ? 0 : random_below(pages);

	return (struct range){ (void *)slot->address + first * KT_PAGE,
			       (one_in(2) ? pages - first : 1) * KT_PAGE };
}
