// SPDX-License-Identifier: GPL-2.0
/* Migrated pages when VRAM is short. This needs 128 MiB of it, and a limit of 96 for a process. */
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_svm.h"

#define VRAM (128 * KT_MIB)
#define LIMIT (96 * KT_MIB)

FIXTURE(short_of_vram) {
	struct kt_gpu *gpu;
	struct kt_queue *sdma;
};

FIXTURE_VARIANT(short_of_vram) {
	bool xnack;
};

FIXTURE_VARIANT_ADD(short_of_vram, off) { false };
FIXTURE_VARIANT_ADD(short_of_vram, on) { true };

FIXTURE_SETUP(short_of_vram)
{
	self->gpu = kt_xnack(variant->xnack);
	if (kt_vram_size(self->gpu) != VRAM)
		SKIP(return, "needs --vram 128M");
	ASSERT_TRUE(KT_EVENTUALLY(kt_available_memory(self->gpu) == LIMIT));
	self->sdma = kt_queue(self->gpu, KT_SDMA);
}

FIXTURE_TEARDOWN(short_of_vram) {}

/* Gives each MiB its number, by the GPU. */
static void number(struct kt_queue *queue, char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += KT_MIB)
		kt_fill(queue, (uintptr_t)memory + at, 1 + at / KT_MIB, KT_MIB);
	KT_MUST(kt_finish(queue));
}

static size_t misnumbered(const char *memory, size_t size)
{
	size_t wrong = 0;

	for (size_t at = 0; at < size; at += KT_PAGE)
		wrong += *(uint32_t *)(memory + at + at / KT_PAGE % 1024 * 4) != 1 + at / KT_MIB;
	return wrong;
}

TEST_F(short_of_vram, twice_as_much_works)
{
	char *memory = kt_managed(self->gpu, 2 * VRAM);

	if (!variant->xnack)
		kt_prefetch(memory, 2 * VRAM, self->gpu->id);
	number(self->sdma, memory, 2 * VRAM);
	EXPECT_EQ(LIMIT, kt_bytes_in_vram(memory, 2 * VRAM));
	EXPECT_EQ(LIMIT, kt_svm_status(self->gpu).vram);
	EXPECT_EQ(0, kt_available_memory(self->gpu));

	/* A later prefetch pushes out the oldest pages. */
	kt_prefetch(memory + VRAM, 8 * KT_MIB, self->gpu->id);
	EXPECT_EQ(8 * KT_MIB, kt_bytes_in_vram(memory + VRAM, VRAM));
	EXPECT_EQ(0, kt_bytes_in_vram(memory, 8 * KT_MIB));
	EXPECT_EQ(8 * KT_MIB, kt_svm_status(self->gpu).evicted);
	EXPECT_EQ(0, misnumbered(memory, 2 * VRAM));
}

static int allocate(void *size)
{
	struct kt_buffer buffer;

	return -kt_alloc(&buffer, kt_gpu(0), (size_t)size, KT_VRAM);
}

TEST_F(short_of_vram, pages_make_room_for_buffers)
{
	uint64_t evictions = kt_memory_counter("evictions");
	char *memory = kt_managed(self->gpu, LIMIT);
	struct kt_buffer own;

	kt_prefetch(memory, LIMIT, self->gpu->id);
	number(self->sdma, memory, LIMIT);
	ASSERT_EQ(0, kt_alloc(&own, self->gpu, 8 * KT_MIB, KT_VRAM));
	EXPECT_EQ(LIMIT - 8 * KT_MIB, kt_bytes_in_vram(memory, LIMIT));
	EXPECT_EQ(0, kt_join(kt_spawn(allocate, (void *)(VRAM - LIMIT + 8 * KT_MIB))));
	EXPECT_GE(LIMIT - 16 * KT_MIB, kt_bytes_in_vram(memory, LIMIT));
	EXPECT_EQ(evictions, kt_memory_counter("evictions"));
	EXPECT_EQ(0, misnumbered(memory, LIMIT));

	/* What has been freed is there at once. */
	kt_prefetch(memory, 16 * KT_MIB, self->gpu->id);
	ASSERT_EQ(0, munmap(memory, LIMIT));
	EXPECT_EQ(0, kt_alloc(&own, self->gpu, LIMIT - 8 * KT_MIB, KT_VRAM));
}

TEST_HARNESS_MAIN
