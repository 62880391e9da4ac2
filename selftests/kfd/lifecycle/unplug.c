// SPDX-License-Identifier: GPL-2.0
/* A GPU that goes away under its users, and comes back. */
#include <string.h>

#include "kt_event.h"
#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_pci.h"
#include "kt_render.h"
#include "kt_svm.h"

enum way { UNBIND, REMOVE, SURPRISE };

FIXTURE(unplug) {
	/* The last GPU, which keeps its place in the topology when it returns. */
	unsigned int index;
	struct kt_pci pci;
};

FIXTURE_VARIANT(unplug) {
	enum way way;
};

FIXTURE_VARIANT_ADD(unplug, unbind) { UNBIND };
FIXTURE_VARIANT_ADD(unplug, remove) { REMOVE };
FIXTURE_VARIANT_ADD(unplug, surprise) { SURPRISE };

FIXTURE_SETUP(unplug)
{
	self->index = kt_gpu_count() - 1;
	self->pci = kt_pci(self->index);
}

FIXTURE_TEARDOWN(unplug)
{
}

static void take_away(const FIXTURE_DATA(unplug) *self, enum way way)
{
	if (way == SURPRISE)
		kt_model(self->index, "fault unplug");
	KT_MUST(way == UNBIND ? kt_unbind(&self->pci) : kt_pci_remove(&self->pci));
}

static void bring_back(const FIXTURE_DATA(unplug) *self, enum way way)
{
	if (way == SURPRISE)
		kt_model(self->index, "clear unplug");
	KT_MUST(way == UNBIND ? kt_bind(&self->pci) : kt_pci_rescan());
}

TEST_F_TIMEOUT(unplug, what_is_left_only_fails, KT_LONG_TIMEOUT)
{
	struct kt_gpu *gpu = kt_gpu(self->index);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL), late;
	struct kt_buffer vram = kt_buffer(gpu, KT_PAGE, KT_PUBLIC_VRAM), refused;
	struct kt_buffer system = kt_buffer(gpu, KT_PAGE, KT_GTT);
	uint32_t exception = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	struct kt_job job = kt_job_start(queue, 1);
	struct kt_waiter *waiter = kt_waiter(job.done->event_id, 0);
	uint64_t doorbells, vram_messages;

	kt_queue_prepare(&late, gpu, KT_SDMA);
	vram.words[0] = system.words[0] = 7;
	take_away(self, variant->way);

	EXPECT_EQ(-EIO, kt_waiter_join(waiter));
	EXPECT_EQ(0, kt_event_wait(exception, 0));
	EXPECT_TRUE(kt_still(job.control));
	EXPECT_EQ(self->index, kt_gpu_count());
	EXPECT_EQ(-ENODEV, kt_alloc(&refused, gpu, KT_PAGE, KT_VRAM));
	EXPECT_EQ(-ENODEV, kt_queue_start(&late));
	EXPECT_EQ(7, system.words[0]);

	/* The old mappings must not reach the device's next users. */
	bring_back(self, variant->way);
	doorbells = kt_model_counter(self->index, "doorbells");
	vram_messages = kt_model_counter(self->index, "vram_messages");
	EXPECT_EQ(0, vram.words[0]);
	memset(vram.cpu, 0xff, vram.size);
	for (int i = 0; i < 1000; i++)
		KT_STORE(*queue->doorbell, i);
	EXPECT_GT(doorbells + 1000, kt_model_counter(self->index, "doorbells"));
	EXPECT_EQ(vram_messages, kt_model_counter(self->index, "vram_messages"));
	EXPECT_EQ(0, kt_gpu_works(self->index));

	EXPECT_EQ(0, kt_queue_destroy(queue));
	EXPECT_EQ(0, kt_unmap(&vram, gpu));
	EXPECT_EQ(0, kt_free(&vram));
}

TEST_F_TIMEOUT(unplug, migrated_pages_come_home_or_fault, KT_LONG_TIMEOUT)
{
	struct kt_gpu *gpu = kt_gpu(self->index);
	char *memory = kt_managed(gpu, KT_MIB);

	kt_pattern_fill(memory, KT_MIB, 1);
	kt_prefetch(memory, KT_MIB, gpu->id);
	ASSERT_EQ(KT_MIB, kt_bytes_in_vram(memory, KT_MIB));
	take_away(self, variant->way);
	bring_back(self, variant->way);
	if (variant->way == SURPRISE) {
		EXPECT_EQ(128 + SIGBUS, kt_join(kt_spawn(kt_touch, memory)));
	} else {
		EXPECT_EQ(0, kt_pattern_errors(memory, KT_MIB, 1));
	}
	EXPECT_EQ(0, kt_gpu_works(self->index));
}

TEST_F_TIMEOUT(unplug, only_its_users_notice, KT_LONG_TIMEOUT)
{
	struct kt_neighbour *victim, *bystander;
	char *baseline;

	if (!self->index)
		SKIP(return, "needs two GPUs");
	/* An earlier test's render node, which holds page tables, closes after its process ends. */
	ASSERT_TRUE(KT_EVENTUALLY(!kt_gauge("page_tables")));
	baseline = kt_usage();
	victim = kt_neighbour_start(self->index);
	bystander = kt_neighbour_start(0);
	ASSERT_TRUE(KT_EVENTUALLY(kt_asleep_in_wait(victim->pid) &&
				  kt_asleep_in_wait(bystander->pid)));

	take_away(self, variant->way);
	EXPECT_EQ(EIO, kt_join(victim->pid));
	EXPECT_TRUE(kt_beating(&bystander->control));
	EXPECT_EQ(0, kt_neighbour_finish(bystander));

	bring_back(self, variant->way);
	EXPECT_EQ(0, kt_gpu_works(self->index));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST_F_TIMEOUT(unplug, submission_ends, KT_LONG_TIMEOUT)
{
	struct kt_ring *ring = kt_ring(kt_open_render_node(kt_gpu_node(self->index)), KT_PM4);

	kt_ring_store(ring, 0, 1);
	kt_ring_await(ring, 0, 2);
	ASSERT_EQ(0, kt_ring_submit(ring));
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(ring->scratch.words[0])));
	take_away(self, variant->way);
	EXPECT_EQ(-ENODEV, kt_ring_wait(ring, 1, KT_DEADLINE_MS));
	EXPECT_EQ(-ENODEV, kt_ring_submit(ring));
	bring_back(self, variant->way);
}

/* Shares a page with the GPU that is about to go, through nothing but the render nodes. */
TEST_F_TIMEOUT(unplug, peer_faults_on_its_vram, KT_LONG_TIMEOUT)
{
	struct kt_gem vram, shared;
	struct kt_ring *peer;

	if (!self->index)
		SKIP(return, "needs two GPUs");
	vram = kt_gem(kt_open_render_node(kt_gpu_node(self->index)), KT_PAGE, KT_GEM_VRAM);
	peer = kt_ring(kt_open_render_node(kt_gpu_node(0)), KT_SDMA);
	shared = kt_gem_import(peer->fd, kt_gem_export(&vram), KT_PAGE);
	kt_fill(&peer->commands, shared.address, 7, KT_PAGE);
	kt_copy(&peer->commands, peer->scratch.address, shared.address, KT_PAGE);
	ASSERT_EQ(0, kt_ring_run(peer));
	ASSERT_EQ(7, peer->scratch.words[0]);

	/* The same bus addresses then belong to others. */
	take_away(self, variant->way);
	bring_back(self, variant->way);
	kt_allow_vm_faults();
	kt_fill(&peer->commands, shared.address, 8, KT_PAGE);
	EXPECT_EQ(-ECANCELED, kt_ring_run(peer));
	EXPECT_EQ(0, kt_gpu_works(0));
}

/* Makes and destroys a queue and a buffer until the GPU is gone. */
static int churn(void *argument)
{
	unsigned int *index_and_turns = argument;
	struct kt_gpu *gpu = kt_gpu(index_and_turns[0]);
	struct kt_buffer buffer;
	struct kt_queue queue;
	int result;

	kt_queue_prepare(&queue, gpu, KT_AQL);
	do {
		result = kt_queue_start(&queue) ?: kt_queue_destroy(&queue) ?:
			 kt_alloc(&buffer, gpu, KT_PAGE, KT_VRAM) ?: kt_map(&buffer, gpu) ?:
			 kt_unmap(&buffer, gpu) ?: kt_free(&buffer);
		KT_STORE(index_and_turns[1], 1);
	} while (!result);
	return result == -ENODEV || result == -EIO ? 0 : -result;
}

TEST_F_TIMEOUT(unplug, races_with_ioctls, KT_LONG_TIMEOUT)
{
	unsigned int *shared = kt_shared(KT_PAGE);
	char *baseline = kt_usage();

	for (unsigned int round = kt_count(1, 20); round--;) {
		pid_t child;

		shared[0] = self->index;
		shared[1] = 0;
		child = kt_spawn(churn, shared);
		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(shared[1])));
		take_away(self, variant->way);
		EXPECT_EQ(0, kt_join(child));
		bring_back(self, variant->way);
	}
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST_HARNESS_MAIN
