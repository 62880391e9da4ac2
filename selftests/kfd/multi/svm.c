// SPDX-License-Identifier: GPL-2.0
/* Shared virtual memory between two GPUs. */
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_svm.h"

#define SIZE (2 * KT_MIB)

FIXTURE(two) {
	struct kt_queue *queues[2];
	uint32_t ids[2];
	char *memory;
};

FIXTURE_VARIANT(two) {
	bool xnack;
};

FIXTURE_VARIANT_ADD(two, off) { false };
FIXTURE_VARIANT_ADD(two, on) { true };

FIXTURE_SETUP(two)
{
	self->memory = kt_managed(kt_xnack(variant->xnack), SIZE);
	kt_pattern_fill(self->memory, SIZE, 1);
	for (int i = 0; i < 2; i++) {
		self->queues[i] = kt_queue(kt_gpu(i), KT_SDMA);
		self->ids[i] = kt_gpu(i)->id;
	}
}

FIXTURE_TEARDOWN(two) {}

TEST_F(two, each_sees_the_other)
{
	kt_prefetch(self->memory, SIZE, self->ids[0]);
	ASSERT_EQ(SIZE, kt_bytes_in_vram(self->memory, SIZE));
	ASSERT_EQ(0, KT_SVM_SET(self->memory, SIZE, KT_ATTR(ACCESS, self->ids[1])));
	EXPECT_VALUE("second", 0, kt_gpu_pattern_errors(self->queues[1], self->memory, SIZE, 1));
	EXPECT_VALUE("in_vram", variant->xnack * SIZE, kt_bytes_in_vram(self->memory, SIZE));
	for (int turn = 0; turn < 4; turn++) {
		kt_sdma_add(self->queues[turn % 2], (uintptr_t)self->memory + 8, 1);
		kt_fill(self->queues[turn % 2], (uintptr_t)self->memory + 16, turn, SIZE - 16);
		ASSERT_EQ(0, kt_finish(self->queues[turn % 2]));
	}
	EXPECT_VALUE("last", 0, kt_words_other_than(self->memory + 16, SIZE - 16, 3));
	((uint64_t *)self->memory)[1] -= 4;
	EXPECT_VALUE("sum", 0, kt_pattern_errors(self->memory, 16, 1));
}

TEST_F(two, pages_stay_for_a_gpu_that_needs_them_in_place)
{
	ASSERT_EQ(0, KT_SVM_SET(self->memory, SIZE, KT_ATTR(ACCESS_IN_PLACE, self->ids[1]),
				KT_ATTR(PREFETCH_LOC, self->ids[0])));
	EXPECT_VALUE("in_vram", 0, kt_bytes_in_vram(self->memory, SIZE));
	EXPECT_VALUE("second", 0, kt_gpu_pattern_errors(self->queues[1], self->memory, SIZE, 1));
}

TEST_F(two, both_follow_a_change)
{
	ASSERT_EQ(0, KT_SVM_SET(self->memory, SIZE, KT_ATTR(ACCESS, self->ids[1]),
				KT_ATTR(PREFERRED_LOC, KT_SYSTEM)));
	for (uint32_t seed = 1; seed < 3; seed++) {
		for (int i = 0; i < 2; i++)
			EXPECT_EQ(0, kt_gpu_pattern_errors(self->queues[i], self->memory, SIZE, seed));
		ASSERT_EQ(0, madvise(self->memory, SIZE, MADV_DONTNEED));
		kt_pattern_fill(self->memory, SIZE, seed + 1);
	}
}

TEST_HARNESS_MAIN
