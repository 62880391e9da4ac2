// SPDX-License-Identifier: GPL-2.0
/* Shared virtual memory at work: pages move, and the CPU and the GPU see the same contents. */
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_smi.h"
#include "kt_svm.h"

#define HUGE (2 * KT_MIB)
#define SIZE (2 * HUGE)

FIXTURE(managed) {
	struct kt_gpu *gpu;
	struct kt_queue *sdma;
	char *memory;
};

FIXTURE_VARIANT(managed) {
	bool xnack;
};

FIXTURE_VARIANT_ADD(managed, off) { false };
FIXTURE_VARIANT_ADD(managed, on) { true };

/* The memory starts out in VRAM, with pattern 1. */
FIXTURE_SETUP(managed)
{
	self->gpu = kt_xnack(variant->xnack);
	self->sdma = kt_queue(self->gpu, KT_SDMA);
	self->memory = kt_managed(self->gpu, SIZE);
	kt_pattern_fill(self->memory, SIZE, 1);
	kt_prefetch(self->memory, SIZE, self->gpu->id);
	ASSERT_EQ(SIZE, kt_bytes_in_vram(self->memory, SIZE));
}

FIXTURE_TEARDOWN(managed) {}

static void gpu_fill(struct kt_queue *queue, void *memory, uint32_t value, size_t size)
{
	kt_fill(queue, (uintptr_t)memory, value, size);
	KT_MUST(kt_finish(queue));
}

TEST_F(managed, comes_back_by_prefetch)
{
	EXPECT_VALUE("there", 0, kt_gpu_pattern_errors(self->sdma, self->memory, SIZE, 1));
	gpu_fill(self->sdma, self->memory, 7, SIZE);
	kt_prefetch(self->memory, HUGE, KT_SYSTEM);
	EXPECT_VALUE("left", HUGE, kt_bytes_in_vram(self->memory, SIZE));
	EXPECT_VALUE("back", 0, kt_words_other_than(self->memory, SIZE, 7));
}

TEST_F(managed, comes_back_by_the_granule)
{
	ASSERT_EQ(0, KT_SVM_SET(self->memory + HUGE, HUGE, KT_ATTR(GRANULARITY, 2)));
	KT_LOAD(self->memory[HUGE + 5 * KT_PAGE]);
	EXPECT_VALUE("small", SIZE - 4 * KT_PAGE, kt_bytes_in_vram(self->memory, SIZE));
	KT_LOAD(self->memory[KT_PAGE]);
	EXPECT_VALUE("large", HUGE - 4 * KT_PAGE, kt_bytes_in_vram(self->memory, SIZE));
	EXPECT_VALUE("gpu", 0, kt_gpu_pattern_errors(self->sdma, self->memory, SIZE, 1));
	EXPECT_VALUE("cpu", 0, kt_pattern_errors(self->memory, SIZE, 1));
}

TEST_F(managed, moves_under_a_kernel)
{
	struct kt_control *control = memset(self->memory, 0, HUGE);
	struct kt_job job = { control, (void *)(control + 1), kt_signal(self->gpu), 2 };
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);

	KT_LAUNCH(queue, "churn", 2, { (uintptr_t)control, (uintptr_t)job.result },
		  .completion = job.done);
	kt_submit(queue);
	for (int i = 0; i < 3; i++) {
		kt_prefetch(control, HUGE, self->gpu->id);
		kt_sleep_ms(10);
		EXPECT_TRUE(kt_beating(control));
	}
	EXPECT_RESULT("job", 0, kt_job_finish(&job));
}

TEST_F(managed, follows_mprotect)
{
	uint32_t fault = kt_event(KFD_IOC_EVENT_MEMORY, false);

	kt_prefetch(self->memory, SIZE, KT_SYSTEM);
	ASSERT_EQ(0, mprotect(self->memory, SIZE, PROT_NONE));
	ASSERT_EQ(0, mprotect(self->memory, SIZE, PROT_READ | PROT_WRITE));
	gpu_fill(self->sdma, self->memory + HUGE, 7, HUGE);
	ASSERT_EQ(0, mprotect(self->memory, HUGE, PROT_READ));
	EXPECT_VALUE("read", 0, kt_gpu_pattern_errors(self->sdma, self->memory, HUGE, 1));

	kt_allow_vm_faults();
	kt_fill(self->sdma, (uintptr_t)self->memory + KT_PAGE, 7, 4);
	kt_submit(self->sdma);
	EXPECT_VALUE("fault", KT_PAGE, kt_fault_address(fault) - (uintptr_t)self->memory);
	EXPECT_VALUE("unwritten", 0, kt_pattern_errors(self->memory, HUGE, 1));
	EXPECT_VALUE("written", 0, kt_words_other_than(self->memory + HUGE, HUGE, 7));
}

TEST_F(managed, files_stay_in_ram)
{
	int file = memfd_create("svm", 0);
	uint32_t word = 0;
	void *memory;

	ASSERT_EQ(0, ftruncate(file, HUGE));
	memory = mmap(NULL, HUGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	EXPECT_RESULT("prefetch", 0, KT_SVM_SET(memory, HUGE, KT_ATTR(ACCESS, self->gpu->id),
						KT_ATTR(PREFETCH_LOC, self->gpu->id)));
	gpu_fill(self->sdma, memory, 7, HUGE);
	EXPECT_VALUE("moved", 0, kt_bytes_in_vram(memory, HUGE));
	ASSERT_EQ(4, pread(file, &word, 4, HUGE - 4));
	EXPECT_VALUE("word", 7, word);
}

TEST_F(managed, huge_pages)
{
	void *memory;

	KT_MUST(kt_write_file("1", "/proc/sys/vm/nr_overcommit_hugepages"));
	memory = mmap(NULL, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB,
		      -1, 0);
	ASSERT_NE(MAP_FAILED, memory);
	kt_pattern_fill(memory, HUGE, 2);
	ASSERT_EQ(0, KT_SVM_SET(memory, HUGE, KT_ATTR(ACCESS, self->gpu->id)));
	EXPECT_VALUE("gpu", 0, kt_gpu_pattern_errors(self->sdma, memory, HUGE, 2));
}

TEST_F(managed, events_tell_of_a_move)
{
	int events = kt_smi_open(KT_SMI(MIGRATE_START) | KT_SMI(MIGRATE_END));
	uint64_t page = (uintptr_t)self->memory / KT_PAGE;

	KT_LOAD(*self->memory);
	EXPECT_VALUE("start", 1, kt_lines_matching(kt_smi_line(events, KT_DEADLINE_MS),
						   "^5 [0-9]+ -%d @%lx\\(200\\) %x->0 %x:ffffffff 2$",
						   getpid(), page, self->gpu->id, self->gpu->id));
	EXPECT_VALUE("end", 1, kt_lines_matching(kt_smi_line(events, KT_DEADLINE_MS),
						 "^6 [0-9]+ -%d @%lx\\(200\\) %x->0 2 0$", getpid(),
						 page, self->gpu->id));
}

FIXTURE(xnack) {
	struct kt_queue *queue;
};

FIXTURE_VARIANT(xnack) {
	uint32_t type;
};

FIXTURE_VARIANT_ADD(xnack, aql) { KT_AQL };
FIXTURE_VARIANT_ADD(xnack, sdma) { KT_SDMA };

FIXTURE_SETUP(xnack)
{
	self->queue = kt_queue(kt_xnack(true), variant->type);
}

FIXTURE_TEARDOWN(xnack) {}

TEST_F(xnack, a_fault_brings_the_granule)
{
	int events = kt_smi_open(KT_SMI(PAGE_FAULT_START) | KT_SMI(PAGE_FAULT_END));
	char *memory = kt_anonymous(SIZE);
	uint64_t page = (uintptr_t)memory / KT_PAGE + 1;

	gpu_fill(self->queue, memory + KT_PAGE, 7, 256);
	EXPECT_VALUE("moved", HUGE, kt_bytes_in_vram(memory, SIZE));
	EXPECT_VALUE("start", 1, kt_lines_matching(kt_smi_line(events, KT_DEADLINE_MS),
						   "^7 [0-9]+ -%d @%lx\\(%x\\) W$", getpid(), page,
						   self->queue->gpu->id));
	EXPECT_VALUE("end", 1, kt_lines_matching(kt_smi_line(events, KT_DEADLINE_MS), "^8 .* M$"));
	EXPECT_VALUE("written", 0, kt_words_other_than(memory + KT_PAGE, 256, 7));
	EXPECT_VALUE("untouched", 64, kt_words_other_than(memory, SIZE, 0));
}

TEST_F(xnack, advice_keeps_pages_in_ram)
{
	char *memory = kt_anonymous(SIZE);

	ASSERT_EQ(0, KT_SVM_SET(memory, HUGE, KT_ATTR(PREFERRED_LOC, KT_SYSTEM)));
	ASSERT_EQ(0, KT_SVM_SET(memory + HUGE, HUGE, KT_ATTR(ACCESS_IN_PLACE, self->queue->gpu->id)));
	gpu_fill(self->queue, memory + HUGE - 256, 7, 512);
	EXPECT_VALUE("moved", 0, kt_bytes_in_vram(memory, SIZE));
	EXPECT_VALUE("written", 0, kt_words_other_than(memory + HUGE - 256, 512, 7));
}

TEST_F(xnack, heap_stack_and_program)
{
	static const uint32_t constants[64] = { 1, 2, [63] = 3 };
	uint32_t *heap = calloc(1, sizeof(constants)), stack[64] = {};

	kt_copy(self->queue, (uintptr_t)heap, (uintptr_t)constants, sizeof(constants));
	kt_copy(self->queue, (uintptr_t)stack, (uintptr_t)heap, sizeof(constants));
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_VALUE("differs", 0, memcmp(stack, constants, sizeof(constants)));
}

TEST_F(xnack, a_bad_address_is_a_fault)
{
	uint32_t fault = kt_event(KFD_IOC_EVENT_MEMORY, false);
	char *hole = kt_reserve(SIZE);

	kt_allow_vm_faults();
	kt_fill(self->queue, (uintptr_t)hole + KT_PAGE, 7, 4);
	kt_submit(self->queue);
	EXPECT_VALUE("fault", KT_PAGE, kt_fault_address(fault) - (uintptr_t)hole);
}

TEST_HARNESS_MAIN
