// SPDX-License-Identifier: GPL-2.0
/* The CPU's stores to VRAM, on a model whose HDP keeps them until it is flushed. */
#include <fcntl.h>
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_render.h"

#define MMIO (KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | \
	      KFD_IOC_ALLOC_MEM_FLAGS_COHERENT)
#define VALUE 0x600d

FIXTURE(hdp) {
	struct kt_queue *queue;
	struct kt_buffer vram, seen;
};

FIXTURE_SETUP(hdp)
{
	if (!strstr(kt_model(0, "faults"), "lazy-hdp"))
		SKIP(return, "the model was started without lazy-hdp");
	self->queue = kt_queue(kt_gpu(0), KT_SDMA);
	self->vram = kt_buffer(kt_gpu(0), KT_PAGE, KT_PUBLIC_VRAM);
	self->seen = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	/* What a driver does for a first use may flush. */
	KT_STORE(self->vram.words[1], 0);
	KT_MUST(kt_finish(self->queue));
}

FIXTURE_TEARDOWN(hdp)
{
}

/* The first word of VRAM, as the GPU finds it. */
static uint32_t seen_by_gpu(FIXTURE_DATA(hdp) *self)
{
	kt_copy(self->queue, self->seen.address, self->vram.address, sizeof(uint32_t));
	KT_MUST(kt_finish(self->queue));
	return self->seen.words[0];
}

static void flush(void)
{
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, MMIO);
	uint32_t *registers = mmap(NULL, KT_PAGE, PROT_WRITE, MAP_SHARED, kt_fd(), page.mmap_offset);

	if (registers == MAP_FAILED)
		kt_die("the page of registers cannot be mapped: %m");
	KT_STORE(registers[KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL], 1);
}

TEST_F(hdp, a_store_waits_for_the_flush_register)
{
	KT_STORE(self->vram.words[0], VALUE);
	EXPECT_VALUE("before", 0, seen_by_gpu(self));
	flush();
	EXPECT_VALUE("after", VALUE, seen_by_gpu(self));
}

TEST_F(hdp, a_load_pushes_stores_ahead)
{
	KT_STORE(self->vram.words[0], VALUE);
	EXPECT_EQ(VALUE, KT_LOAD(self->vram.words[0]));
	EXPECT_EQ(VALUE, seen_by_gpu(self));
}

TEST_F(hdp, a_debuggers_store_needs_no_flush)
{
	uint32_t value = VALUE;
	int memory = open("/proc/self/mem", O_WRONLY);

	ASSERT_EQ(sizeof(value), pwrite(memory, &value, sizeof(value), self->vram.address));
	EXPECT_EQ(VALUE, seen_by_gpu(self));
}

TEST_F(hdp, a_submission_finds_earlier_stores)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), KT_SDMA);

	KT_STORE(self->vram.words[0], VALUE);
	kt_ring_store(ring, 0, 1);
	ASSERT_EQ(0, kt_ring_run(ring));
	EXPECT_EQ(VALUE, seen_by_gpu(self));

	/* The first may have flushed to set itself up. */
	KT_STORE(self->vram.words[0], VALUE + 1);
	kt_ring_store(ring, 0, 2);
	ASSERT_EQ(0, kt_ring_run(ring));
	EXPECT_EQ(VALUE + 1, seen_by_gpu(self));
}

TEST_F(hdp, the_next_owner_gets_no_late_store)
{
	size_t size = kt_available_memory(kt_gpu(0)) & -(2 * KT_MIB);
	struct kt_buffer all = kt_buffer(kt_gpu(0), size, KT_PUBLIC_VRAM);
	struct kt_buffer copy = kt_buffer(kt_gpu(0), 4 * KT_PAGE, KT_GTT);

	for (size_t offset = 0; offset < size; offset += KT_MIB)
		KT_STORE(all.words[offset / sizeof(uint32_t)], VALUE);
	kt_buffer_destroy(&all);
	all = kt_buffer(kt_gpu(0), size, KT_VRAM);
	flush();
	for (size_t mib = 0; mib < size / KT_MIB; mib++)
		kt_copy(self->queue, (uintptr_t)&copy.words[mib], all.address + mib * KT_MIB, 4);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_EQ(0, kt_words_other_than(copy.cpu, copy.size, 0));
}

TEST_HARNESS_MAIN
