// SPDX-License-Identifier: GPL-2.0
/* Work on each type of queue, and the packets that are special to one. */
#include "kt_queue_types.h"

#define VECTOR_SIZE (64 * KT_KIB + 12)

ANY_QUEUE_FIXTURE(queue);

TEST_F(queue, copies_through_vram)
{
	struct kt_buffer from = kt_buffer(self->gpu, 128 * KT_KIB, KT_USERPTR);
	struct kt_buffer vram = kt_buffer(self->gpu, 128 * KT_KIB, KT_VRAM);
	struct kt_buffer to = kt_buffer(self->gpu, 128 * KT_KIB, KT_GTT);

	kt_pattern_fill(from.cpu, from.size, 1);
	kt_copy(self->queue, vram.address, from.address, from.size);
	kt_copy(self->queue, to.address, vram.address, VECTOR_SIZE);
	EXPECT_RESULT("finish", 0, kt_finish(self->queue));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(to.cpu, VECTOR_SIZE, 1));
	EXPECT_VALUE("overrun", 0, kt_words_other_than(to.cpu + VECTOR_SIZE, KT_PAGE, 0));
}

TEST_F(queue, completion_interrupts)
{
	uint64_t before;

	ASSERT_EQ(0, kt_finish(self->queue));
	before = kt_interrupts().count;
	kt_sleep_ms(KT_QUIET_MS / 10);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(KT_EVENTUALLY(kt_interrupts().count > before));
}

/* Each step copies the one before, so all must run, and in order. */
TEST_F(queue, ring_wraps)
{
	size_t words = KT_PAGE / sizeof(uint32_t);

	self->page.words[0] = 42;
	for (size_t i = 1; i < words; i++)
		kt_copy(self->queue, (uintptr_t)&self->page.words[i],
			(uintptr_t)&self->page.words[i - 1], sizeof(uint32_t));
	EXPECT_RESULT("finish", 0, kt_finish(self->queue));
	EXPECT_VALUE("wrong", 0, kt_words_other_than(self->page.cpu, KT_PAGE, 42));
}

COMPUTE_QUEUE_FIXTURE(compute);

TEST_F(compute, every_workgroup_runs_once)
{
	KT_LAUNCH(self->queue, "increment", 1000, { self->page.address });
	EXPECT_RESULT("finish", 0, kt_finish(self->queue));
	EXPECT_VALUE("workgroups", 1000, self->page.words[0]);
}

TEST_F(compute, completion_follows_the_kernel)
{
	struct kt_control *control = self->page.cpu;
	struct kt_signal *signal = kt_signal(self->gpu);

	KT_LAUNCH(self->queue, "spin", 2, { self->page.address }, .completion = signal);
	kt_submit(self->queue);
	ASSERT_TRUE(kt_beating(control));
	EXPECT_RESULT("running", -ETIME, kt_signal_wait(signal, KT_QUIET_MS));
	KT_STORE(control->release, 1);
	EXPECT_RESULT("released", 0, kt_signal_wait(signal, KT_DEADLINE_MS));
	EXPECT_VALUE("finished", 2, control->finished);
}

TEST(aql_barriers)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL), *other = kt_queue(gpu, KT_SDMA);
	struct kt_signal *by_host = kt_signal(gpu), *by_gpu = kt_signal(gpu);
	struct kt_signal *either = kt_signal(gpu), *both = kt_signal(gpu);

	kt_aql_barrier(queue, KT_AQL_OR, by_host, by_gpu, either);
	kt_aql_barrier(queue, KT_AQL_AND, by_host, by_gpu, both);
	kt_submit(queue);
	EXPECT_RESULT("or_with_none", -ETIME, kt_signal_wait(either, KT_QUIET_MS));

	kt_notify(other, by_gpu);
	kt_submit(other);
	EXPECT_RESULT("or_with_one", 0, kt_signal_wait(either, KT_DEADLINE_MS));
	EXPECT_RESULT("and_with_one", -ETIME, kt_signal_wait(both, KT_QUIET_MS));

	KT_STORE(by_host->value, 0);
	EXPECT_RESULT("and_with_both", 0, kt_signal_wait(both, KT_DEADLINE_MS));
	EXPECT_TRUE(KT_EVENTUALLY(KT_LOAD(*queue->read_pointer) == 2));
}

TEST(aql_dispatches_overlap)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_control *control = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT).cpu;

	/* The second releases the first. */
	KT_LAUNCH(queue, "spin", 1, { (uintptr_t)control });
	KT_LAUNCH(queue, "fill", 1, { (uintptr_t)&control->release, 1, 1 }, .concurrent = true);
	EXPECT_RESULT("finish", 0, kt_finish(queue));
	EXPECT_VALUE("finished", 1, control->finished);
}

TEST(pm4_write_wait_and_indirect)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4), indirect;
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);

	/* A queue that is never started serves to assemble the indirect buffer. */
	kt_queue_prepare_like(&indirect, queue);
	kt_pm4_write(&indirect, page.address + 8, 3);

	kt_pm4_write(queue, page.address, 1);
	kt_pm4_wait(queue, page.address + 4, 2);
	kt_pm4_indirect(queue, indirect.ring.address, indirect.written);
	kt_submit(queue);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(page.words[0]) == 1));
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("waiting", 0, KT_LOAD(page.words[2]));

	KT_STORE(page.words[1], 2);
	EXPECT_RESULT("finish", 0, kt_finish(queue));
	EXPECT_VALUE("indirect", 3, page.words[2]);
	EXPECT_TRUE(KT_EVENTUALLY((uint32_t)KT_LOAD(*queue->read_pointer) == queue->written));
}

static uint64_t gpu_clock(const struct kt_gpu *gpu)
{
	struct kfd_ioctl_get_clock_counters_args args = { .gpu_id = gpu->id };

	KT_MUST(kt_ioctl(AMDKFD_IOC_GET_CLOCK_COUNTERS, &args));
	return args.gpu_clock_counter;
}

TEST(sdma_wait_atomic_and_timestamp)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct { uint64_t stamp, sum; uint32_t gate; } *cells;
	uint64_t opened;

	cells = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT).cpu;
	cells->sum = 1ull << 32;
	kt_sdma_wait(queue, (uintptr_t)&cells->gate, 1);
	kt_sdma_timestamp(queue, (uintptr_t)&cells->stamp);
	kt_sdma_add(queue, (uintptr_t)&cells->sum, -1);
	kt_submit(queue);
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("waiting", 0, KT_LOAD(cells->stamp));

	opened = gpu_clock(queue->gpu);
	KT_STORE(cells->gate, 1);
	EXPECT_RESULT("finish", 0, kt_finish(queue));
	EXPECT_VALUE("sum", UINT32_MAX, cells->sum);
	EXPECT_GE(cells->stamp, opened);
	EXPECT_LE(cells->stamp, gpu_clock(queue->gpu));
}

TEST(sdma_copies_odd_bytes)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_buffer from = kt_buffer(kt_gpu(0), 2 * KT_PAGE, KT_GTT);
	struct kt_buffer to = kt_buffer(kt_gpu(0), 2 * KT_PAGE, KT_GTT);

	kt_pattern_fill(from.cpu, from.size, 1);
	kt_copy(queue, to.address + 3, from.address + 9, KT_PAGE + 1);
	EXPECT_RESULT("finish", 0, kt_finish(queue));
	EXPECT_EQ(0, memcmp(to.cpu + 3, from.cpu + 9, KT_PAGE + 1));
	EXPECT_VALUE("before", 0, to.words[0] & 0xffffff);
	EXPECT_VALUE("after", 0, to.words[KT_PAGE / 4 + 1]);
}

TEST_HARNESS_MAIN
