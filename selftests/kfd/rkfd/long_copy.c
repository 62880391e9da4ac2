// SPDX-License-Identifier: GPL-2.0
/* One long SDMA packet that loses its slot goes on later, in its own address space. */
#include "kt_harness.h"

/* ROCr's packets move up to 1 GiB. */
#define SIZE (kt_count(256, 1024) * KT_MIB)
#define PATTERN 0x5eed5eed
#define MORE_THAN_VMIDS 30
/* What this address means in the driver's address space is the first byte of VRAM. */
#define VRAM_WINDOW (1ull << 40)

TEST(paused_at_an_address_that_the_driver_also_uses)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA), *other = kt_queue(gpu, KT_SDMA);
	struct kt_buffer vram = kt_buffer(gpu, SIZE / 2, KT_VRAM);
	struct kt_buffer seen = kt_buffer(gpu, vram.size, KT_GTT);
	struct kt_signal *done = kt_signal(gpu);
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = VRAM_WINDOW, .size = SIZE, .gpu_id = gpu->id, .flags = KT_GTT,
	};

	ASSERT_EQ(0, kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
	ASSERT_EQ(0, kt_map(&(struct kt_buffer){ .handle = args.handle }, gpu));
	kt_fill(queue, VRAM_WINDOW, PATTERN, SIZE);
	kt_notify(queue, done);
	kt_submit(queue);
	for (int i = 0; i < 20; i++) {
		ASSERT_EQ(0, kt_queue_update(queue, 0, 7));
		ASSERT_EQ(0, kt_queue_update(queue, 100, 7));
		kt_sleep_ms(2);
	}
	ASSERT_EQ(0, kt_signal_wait(done, KT_DEADLINE_MS));

	kt_copy(other, seen.address, vram.address, seen.size);
	ASSERT_EQ(0, kt_finish(other));
	EXPECT_EQ(0, kt_words_other_than(seen.words, seen.size, 0));
	kt_copy(other, seen.address, VRAM_WINDOW + SIZE - seen.size, seen.size);
	ASSERT_EQ(0, kt_finish(other));
	EXPECT_EQ(0, kt_words_other_than(seen.words, seen.size, PATTERN));
}

TEST(ends_beside_more_busy_processes_than_vmids)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer from = kt_buffer(gpu, SIZE, KT_GTT), to = kt_buffer(gpu, SIZE, KT_GTT);
	struct kt_neighbour *neighbours[MORE_THAN_VMIDS];
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct kt_signal *done = kt_signal(gpu);
	int log = kt_log_open();

	kt_pattern_fill(from.words, SIZE, 1);
	for (int i = 0; i < MORE_THAN_VMIDS; i++)
		neighbours[i] = kt_neighbour_start(0);
	/* The lowest priority has the shortest time slice. */
	ASSERT_EQ(0, kt_queue_update(queue, 100, 0));
	kt_copy(queue, to.address, from.address, SIZE);
	kt_notify(queue, done);
	kt_submit(queue);
	ASSERT_EQ(0, kt_signal_wait(done, 4 * KT_DEADLINE_MS));

	for (int i = 0; i < MORE_THAN_VMIDS; i++)
		EXPECT_EQ(0, kt_neighbour_finish(neighbours[i]));
	EXPECT_EQ(0, kt_pattern_errors(to.words, SIZE, 1));
	EXPECT_EQ(0, kt_lines_matching(kt_log_read(log), "reset"));
}

TEST_HARNESS_MAIN
