// SPDX-License-Identifier: GPL-2.0
/* Several GPUs in one process: shared buffers, and trouble that stays on its GPU. */
#include "kt_harness.h"

#define SIZE (64 * KT_KIB)

TEST(topology)
{
	unsigned int count = kt_gpu_count();
	char text[KT_PAGE];
	uint64_t to;

	ASSERT_GE(count, 2);
	for (unsigned int i = 0; i < count; i++) {
		unsigned int node = kt_gpu_node(i);

		ASSERT_EQ(0, kt_read_file(text, sizeof(text),
					  KT_TOPOLOGY "/nodes/%u/io_links/0/properties", node));
		ASSERT_EQ(0, kt_find_value(text, "node_to", &to));
		EXPECT_EQ(0, kt_node_gpu_id(to));
		for (unsigned int j = 0; j < i; j++) {
			EXPECT_NE(kt_node_gpu_id(node), kt_node_gpu_id(kt_gpu_node(j)));
			EXPECT_NE(kt_node_property(node, "drm_render_minor"),
				  kt_node_property(kt_gpu_node(j), "drm_render_minor"));
		}
	}
	OBSERVE("p2p_links", kt_node_property(kt_gpu_node(0), "p2p_links_count"));
}

TEST(render_node_of_another_gpu)
{
	int render = kt_open_render_node(kt_gpu_node(1));

	/* amdkfd takes the file, and goes wrong later. */
	if (kt_driver_is_rkfd())
		EXPECT_EQ(-EINVAL, KT_IOCTL(ACQUIRE_VM, acquire_vm, .drm_fd = render,
					    .gpu_id = kt_node_gpu_id(kt_gpu_node(0))));
	EXPECT_RESULT("own", 0, KT_IOCTL(ACQUIRE_VM, acquire_vm, .drm_fd = render,
					 .gpu_id = kt_node_gpu_id(kt_gpu_node(1))));
}

FIXTURE(shared) {};

FIXTURE_VARIANT(shared) {
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(shared, gtt) { KT_GTT };
FIXTURE_VARIANT_ADD(shared, userptr) { KT_USERPTR };
FIXTURE_VARIANT_ADD(shared, vram) { KT_VRAM };

FIXTURE_SETUP(shared) {}
FIXTURE_TEARDOWN(shared) {}

/* Each GPU in turn takes the data from one buffer into its VRAM, and moves it along. */
TEST_F(shared, passed_round_all_gpus)
{
	unsigned int count = kt_gpu_count();
	struct kt_buffer host = kt_buffer(kt_gpu(0), SIZE, KT_GTT);
	struct kt_buffer shared = kt_buffer(kt_gpu(0), (count + 1) * SIZE, variant->flags);
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_SDMA);

	if (variant->flags == KT_VRAM && !kt_driver_is_rkfd()) {
		EXPECT_RESULT("map_on_peer", -EINVAL, kt_map(&shared, kt_gpu(1)));
		return;
	}
	kt_pattern_fill(host.cpu, SIZE, 1);
	kt_copy(first, shared.address, host.address, SIZE);
	ASSERT_EQ(0, kt_finish(first));
	for (unsigned int i = 0; i < count; i++) {
		struct kt_queue *queue = kt_queue(kt_gpu(i), i % 2 ? KT_AQL : KT_SDMA);
		struct kt_buffer vram = kt_buffer(kt_gpu(i), SIZE, KT_VRAM);

		ASSERT_EQ(0, kt_map(&shared, kt_gpu(i)));
		kt_copy(queue, vram.address, shared.address + i * SIZE, SIZE);
		kt_copy(queue, shared.address + (i + 1) * SIZE, vram.address, SIZE);
		ASSERT_EQ(0, kt_finish(queue));
	}
	memset(host.cpu, 0, SIZE);
	kt_copy(first, host.address, shared.address + count * SIZE, SIZE);
	ASSERT_EQ(0, kt_finish(first));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(host.cpu, SIZE, 1));

	for (unsigned int i = 0; i < count; i++) {
		EXPECT_EQ(-EBUSY, kt_free(&shared));
		ASSERT_EQ(0, kt_unmap(&shared, kt_gpu(i)));
	}
	EXPECT_RESULT("free", 0, kt_free(&shared));
}

TEST(queue_waits_for_another_gpu)
{
	struct kt_queue *waiter = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_queue *writer = kt_queue(kt_gpu(1), KT_SDMA);
	struct kt_buffer flag = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_signal *done = kt_signal(kt_gpu(0));

	ASSERT_EQ(0, kt_map(&flag, kt_gpu(1)));
	kt_pm4_wait(waiter, flag.address, 1);
	kt_notify(waiter, done);
	kt_submit(waiter);
	EXPECT_RESULT("before", -ETIME, kt_signal_wait(done, KT_QUIET_MS));
	kt_sdma_fence(writer, flag.address, 1);
	kt_submit(writer);
	EXPECT_RESULT("after", 0, kt_signal_wait(done, KT_DEADLINE_MS));
}

/* A buffer is out of reach of a GPU that it is not mapped on. */
TEST(fault_stays_on_its_gpu)
{
	struct kfd_event_data fault = { .event_id = kt_event(KFD_IOC_EVENT_MEMORY, false) };
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_queue *queue = kt_queue(kt_gpu(1), KT_AQL);

	kt_allow_vm_faults();
	kt_fill(queue, page.address, 1, KT_PAGE);
	kt_submit(queue);
	EXPECT_RESULT("fault", 0, kt_events_wait(&fault, 1, true, KT_DEADLINE_MS));
	EXPECT_EQ(kt_gpu(1)->id, fault.memory_exception_data.gpu_id);
	EXPECT_VALUE("written", 0, kt_words_other_than(page.cpu, KT_PAGE, 0));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_RESULT("other_gpu", 0, kt_job_finish(&job));
}

TEST_HARNESS_MAIN
