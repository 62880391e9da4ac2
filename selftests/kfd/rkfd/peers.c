// SPDX-License-Identifier: GPL-2.0
/* One GPU reaches another's VRAM and doorbells. */
#include "kt_harness.h"
#include "kt_memory.h"

#define SIZE (4 * KT_MIB)
#define DOORBELLS (KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE)

FIXTURE(peers) {
	struct kt_gpu *owner, *peer;
};

FIXTURE_SETUP(peers)
{
	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	self->owner = kt_gpu(0);
	self->peer = kt_gpu(1);
}

FIXTURE_TEARDOWN(peers) {}

TEST_F(peers, shared_buffer_stays_in_vram)
{
	struct kt_buffer vram = kt_buffer(self->owner, SIZE, KT_PUBLIC_VRAM);
	struct kt_queue *kernels = kt_queue(self->peer, KT_AQL), *copies = kt_queue(self->peer, KT_SDMA);
	uint64_t evictions = kt_memory_counter("evictions");

	kt_pattern_fill(vram.cpu, KT_MIB, 1);
	ASSERT_EQ(0, kt_map(&vram, self->peer));
	kt_copy(kernels, vram.address + KT_MIB, vram.address, KT_MIB);
	kt_copy(copies, vram.address + 2 * KT_MIB, vram.address, KT_MIB);
	ASSERT_EQ(0, kt_finish(kernels) ?: kt_finish(copies));
	EXPECT_EQ(0, kt_pattern_errors(vram.cpu + KT_MIB, KT_MIB, 1));
	EXPECT_EQ(0, kt_pattern_errors(vram.cpu + 2 * KT_MIB, KT_MIB, 1));
	EXPECT_EQ(evictions, kt_memory_counter("evictions"));
}

TEST_F(peers, atomics_of_both_count)
{
	struct kt_buffer counter = kt_buffer(self->owner, KT_PAGE, KT_PUBLIC_VRAM);
	struct kt_queue *queues[] = { kt_queue(self->owner, KT_AQL), kt_queue(self->peer, KT_AQL) };
	const uint32_t workgroups = 20000;

	ASSERT_EQ(0, kt_map(&counter, self->peer));
	for (int i = 0; i < 2; i++) {
		KT_LAUNCH(queues[i], "increment", workgroups, { counter.address });
		kt_submit(queues[i]);
	}
	ASSERT_EQ(0, kt_finish(queues[0]) ?: kt_finish(queues[1]));
	EXPECT_EQ(2 * workgroups, counter.words[0]);
}

TEST_F(peers, peer_rings_a_doorbell)
{
	struct kt_queue *target = kt_queue(self->owner, KT_PM4), *ringer = kt_queue(self->peer, KT_PM4);
	struct kt_buffer doorbells = kt_buffer(self->owner, 2 * KT_PAGE, DOORBELLS);
	struct kt_signal *done = kt_signal(self->owner);

	ASSERT_EQ(0, kt_map(&doorbells, self->peer));
	kt_notify(target, done);
	KT_STORE(*target->write_pointer, target->written);
	EXPECT_EQ(-ETIME, kt_signal_wait(done, KT_QUIET_MS));
	kt_pm4_release(ringer, doorbells.address + target->args.doorbell_offset % doorbells.size,
		       target->written, 0);
	ASSERT_EQ(0, kt_finish(ringer));
	EXPECT_EQ(0, kt_signal_wait(done, KT_DEADLINE_MS));
}

TEST_HARNESS_MAIN
