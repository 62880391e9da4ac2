// SPDX-License-Identifier: GPL-2.0
/* Queues that are stopped within one long packet, or within an indirect buffer, resume there. */
#include "kt_harness.h"

/* ROCr's packets move up to 1 GiB. For two such buffers, amdkfd needs a guest of 6 GiB. */
#define SIZE (kt_count(256, 1024) * KT_MIB)
#define PATTERN 0x5eed5eed
/* The widest rectangle, in dwords. */
#define WIDTH 16384
#define ATTEMPTS 10

enum kind { LINEAR, FILL, RECTANGLE };

FIXTURE(packet) {};
FIXTURE_SETUP(packet) {}
FIXTURE_TEARDOWN(packet) {}
FIXTURE_VARIANT(packet) {
	enum kind kind;
};
FIXTURE_VARIANT_ADD(packet, linear) { LINEAR };
FIXTURE_VARIANT_ADD(packet, fill) { FILL };
FIXTURE_VARIANT_ADD(packet, rectangle) { RECTANGLE };

static void emit(struct kt_queue *queue, enum kind kind, uint64_t to, uint64_t from)
{
	uint32_t pitch = (WIDTH - 1) << 13, rows = SIZE / 4 / WIDTH;

	if (kind == LINEAR)
		kt_copy(queue, to, from, SIZE);
	else if (kind == FILL)
		kt_fill(queue, to, PATTERN, SIZE);
	else
		KT_EMIT(queue, 1 | 4 << 8 | 2 << 29, KT_HALVES(from), 0, pitch, 0, KT_HALVES(to), 0,
			pitch, 0, (rows - 1) << 16 | (WIDTH - 1), 0);
}

TEST_F(packet, paused_midway)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer from = kt_buffer(gpu, SIZE, KT_GTT), to = kt_buffer(gpu, SIZE, KT_GTT);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA), *other = kt_queue(gpu, KT_SDMA);
	uint64_t faults = kt_model_counter(0, "vm_faults");
	bool midway = false;

	kt_fill(other, from.address, PATTERN, SIZE);
	ASSERT_EQ(0, kt_finish(other));
	/* On a loaded host the packet can end before the pause does. */
	for (int i = 0; i < ATTEMPTS && !midway; i++) {
		kt_fill(other, to.address, 0, SIZE);
		ASSERT_EQ(0, kt_finish(other));
		emit(queue, variant->kind, to.address, from.address);
		kt_submit(queue);
		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(to.words[0])));
		ASSERT_EQ(0, kt_queue_update(queue, 0, 7));
		midway = !KT_LOAD(to.words[SIZE / 4 - 1]);
		to.words[0] = 0;
		ASSERT_EQ(0, kt_queue_update(queue, 100, 7));
		ASSERT_EQ(0, kt_finish(queue));
	}
	EXPECT_VALUE("midway", true, midway);
	EXPECT_VALUE("replayed", 0, to.words[0]);
	EXPECT_VALUE("wrong_words", 0, kt_words_other_than(to.words + 1, SIZE - 4, PATTERN));
	EXPECT_VALUE("faults", 0, kt_model_counter(0, "vm_faults") - faults);
}

/* The buffer writes 1 to words[0], waits for 1 in words[1], and writes 2 to words[2]. */
static void call_buffer(struct kt_queue *queue, uint32_t *words)
{
	struct kt_queue buffer;

	/* A queue that never starts lends its ring. */
	kt_queue_prepare_like(&buffer, queue);
	if (queue->args.queue_type == KT_PM4) {
		kt_pm4_write(&buffer, (uintptr_t)words, 1);
		kt_pm4_wait(&buffer, (uintptr_t)(words + 1), 1);
		kt_pm4_write(&buffer, (uintptr_t)(words + 2), 2);
		kt_pm4_indirect(queue, buffer.ring.address, buffer.written);
	} else {
		kt_sdma_fence(&buffer, (uintptr_t)words, 1);
		kt_sdma_wait(&buffer, (uintptr_t)(words + 1), 1);
		kt_sdma_fence(&buffer, (uintptr_t)(words + 2), 2);
		KT_EMIT(queue, 4, KT_HALVES(buffer.ring.address), buffer.written, 0, 0);
	}
	kt_submit(queue);
}

FIXTURE(indirect) {};
FIXTURE_SETUP(indirect) {}
FIXTURE_TEARDOWN(indirect) {}
FIXTURE_VARIANT(indirect) {
	uint32_t type;
};
FIXTURE_VARIANT_ADD(indirect, pm4) { KT_PM4 };
FIXTURE_VARIANT_ADD(indirect, sdma) { KT_SDMA };

TEST_F(indirect, paused_midway)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), variant->type);
	uint32_t *words = kt_buffer(queue->gpu, KT_PAGE, KT_GTT).words;

	call_buffer(queue, words);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(words[0])));
	ASSERT_EQ(0, kt_queue_update(queue, 0, 7));
	words[0] = 0;
	words[1] = 1;
	ASSERT_EQ(0, kt_queue_update(queue, 100, 7));
	EXPECT_VALUE("continued", true, KT_EVENTUALLY(KT_LOAD(words[2]) == 2));
	EXPECT_VALUE("replayed", 0, words[0]);
}

TEST_HARNESS_MAIN
