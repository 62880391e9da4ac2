// SPDX-License-Identifier: GPL-2.0
/* Creating, changing and destroying queues, and the calls that are refused. */
#include "kt_queue_types.h"

#define KERNEL_ADDRESS 0xffff888000000000ul
#define NO_SUCH_QUEUE 999
#define ENOTSUPP 524

/* Tries @queue's arguments with one field changed. */
#define CREATE_WITH(queue, field, value) ({					\
	struct kfd_ioctl_create_queue_args changed = (queue).args;		\
										\
	changed.field = (value);						\
	kt_ioctl(AMDKFD_IOC_CREATE_QUEUE, &changed);				\
})

static int set_cu_mask(uint32_t queue_id, uint32_t bits, const uint32_t *mask)
{
	return KT_IOCTL(SET_CU_MASK, set_cu_mask, .queue_id = queue_id, .num_cu_mask = bits,
			.cu_mask_ptr = (uintptr_t)mask);
}

ANY_QUEUE_FIXTURE(queue);

TEST_F(queue, ids_and_doorbells)
{
	struct kt_queue *first = self->queue, second;
	uint64_t offset = first->args.doorbell_offset;

	EXPECT_VALUE("first_id", 0, first->args.queue_id);
	EXPECT_EQ(3ull << 62 | (uint64_t)self->gpu->id << 46, offset & -(2 * KT_PAGE));
	EXPECT_VALUE("misalignment", 0, offset % 8);

	kt_queue_prepare_like(&second, first);
	EXPECT_RESULT("second", 0, kt_queue_start(&second));
	EXPECT_VALUE("second_id", 1, second.args.queue_id);
	EXPECT_NE(offset, second.args.doorbell_offset);

	EXPECT_RESULT("destroy", 0, kt_queue_destroy(first));
	EXPECT_RESULT("destroy_again", -EINVAL, kt_queue_destroy(first));
	EXPECT_RESULT("third", 0, kt_queue_start(first));
	EXPECT_VALUE("third_id", 0, first->args.queue_id);
	EXPECT_RESULT("second_runs", 0, kt_finish(&second));
	EXPECT_RESULT("third_runs", 0, kt_finish(first));
}

TEST_F(queue, holds_its_buffers)
{
	struct kt_queue *queue = self->queue;

	EXPECT_RESULT("ring", -EBUSY, kt_unmap(&queue->ring, self->gpu));
	EXPECT_RESULT("pointers", -EBUSY, kt_unmap(&queue->pointers, self->gpu));
	if (variant->type != KT_SDMA) {
		EXPECT_RESULT("eop", -EBUSY, kt_unmap(&queue->eop, self->gpu));
		EXPECT_RESULT("save_area", -EBUSY, kt_unmap(&queue->save_area, self->gpu));
	}
	EXPECT_RESULT("runs", 0, kt_finish(queue));
	ASSERT_EQ(0, kt_queue_destroy(queue));
	kt_queue_release(queue);
}

TEST_F(queue, create_refused)
{
	uint64_t unmapped = (uintptr_t)kt_reserve(KT_MIB);
	struct kt_queue queue;

	kt_queue_prepare(&queue, self->gpu, variant->type);
	EXPECT_RESULT("percentage", -EINVAL, CREATE_WITH(queue, queue_percentage, 101));
	EXPECT_RESULT("priority", -EINVAL, CREATE_WITH(queue, queue_priority, 16));
	EXPECT_RESULT("type", -ENOTSUPP, CREATE_WITH(queue, queue_type, 99));
	EXPECT_RESULT("gpu", -EINVAL, CREATE_WITH(queue, gpu_id, 0));
	EXPECT_RESULT("ring_size_odd", -EINVAL, CREATE_WITH(queue, ring_size, 3 * KT_PAGE));
	EXPECT_RESULT("ring_size_long", -EINVAL,
		      CREATE_WITH(queue, ring_size, 2 * queue.ring.size));
	EXPECT_RESULT("ring_size_short", -EINVAL,
		      CREATE_WITH(queue, ring_size, queue.ring.size / 2));
	EXPECT_RESULT("metadata_size", -EINVAL, CREATE_WITH(queue, metadata_ring_size, 3));
	EXPECT_RESULT("ring_null", -EINVAL, CREATE_WITH(queue, ring_base_address, 0));
	EXPECT_RESULT("ring_unmapped", -EINVAL, CREATE_WITH(queue, ring_base_address, unmapped));
	EXPECT_RESULT("ring_kernel", -EFAULT,
		      CREATE_WITH(queue, ring_base_address, KERNEL_ADDRESS));
	EXPECT_RESULT("read_unmapped", -EINVAL, CREATE_WITH(queue, read_pointer_address, unmapped));
	EXPECT_RESULT("read_kernel", -EFAULT,
		      CREATE_WITH(queue, read_pointer_address, KERNEL_ADDRESS));
	EXPECT_RESULT("write_unmapped", -EINVAL,
		      CREATE_WITH(queue, write_pointer_address, unmapped));
	EXPECT_RESULT("write_kernel", -EFAULT,
		      CREATE_WITH(queue, write_pointer_address, KERNEL_ADDRESS));
	if (variant->type != KT_SDMA) {
		EXPECT_RESULT("eop_unmapped", -EINVAL,
			      CREATE_WITH(queue, eop_buffer_address, unmapped));
		EXPECT_RESULT("eop_size", -EINVAL, CREATE_WITH(queue, eop_buffer_size, 16));
		EXPECT_RESULT("stack_size", -EINVAL, CREATE_WITH(queue, ctl_stack_size, 0));
		EXPECT_RESULT("save_size", -EINVAL,
			      CREATE_WITH(queue, ctx_save_restore_size, KT_PAGE));
		EXPECT_RESULT("save_unmapped", -EINVAL,
			      CREATE_WITH(queue, ctx_save_restore_address, unmapped));
	}

	/* The failures took no id, and kept no hold on a buffer. */
	EXPECT_RESULT("good", 0, kt_queue_start(&queue));
	EXPECT_VALUE("id", 1, queue.args.queue_id);
	ASSERT_EQ(0, kt_queue_destroy(&queue));
	kt_queue_release(&queue);
}

TEST_F(queue, update_refused)
{
	struct kt_queue *queue = self->queue, changed;

	EXPECT_RESULT("percentage", -EINVAL, kt_queue_update(queue, 101, 7));
	EXPECT_RESULT("priority", -EINVAL, kt_queue_update(queue, 100, 16));
	changed = *queue;
	changed.args.queue_id = NO_SUCH_QUEUE;
	EXPECT_RESULT("id", -EFAULT, kt_queue_update(&changed, 100, 7));
	changed = *queue;
	changed.args.ring_size = 3 * KT_PAGE;
	EXPECT_RESULT("ring_size", -EINVAL, kt_queue_update(&changed, 100, 7));
	changed = *queue;
	changed.args.ring_base_address = (uintptr_t)kt_reserve(KT_MIB);
	EXPECT_RESULT("ring_unmapped", -EFAULT, kt_queue_update(&changed, 100, 7));
	EXPECT_RESULT("runs", 0, kt_finish(queue));
}

TEST_F(queue, every_priority_runs)
{
	for (uint32_t priority = 0; priority <= KFD_MAX_QUEUE_PRIORITY; priority++) {
		ASSERT_EQ(0, kt_queue_update(self->queue, 1 + 6 * priority, priority));
		ASSERT_EQ(0, kt_finish(self->queue));
	}
}

TEST_F(queue, update_moves_the_ring)
{
	struct kt_queue *queue = self->queue;
	struct kt_buffer old = queue->ring;

	ASSERT_EQ(0, kt_finish(queue));
	queue->ring = kt_buffer(self->gpu, old.size, KT_GTT);
	memcpy(queue->ring.cpu, old.cpu, old.size);
	queue->args.ring_base_address = queue->ring.address;
	EXPECT_RESULT("update", 0, kt_queue_update(queue, 100, 7));
	EXPECT_RESULT("old_ring", 0, kt_unmap(&old, self->gpu));
	EXPECT_RESULT("new_ring", -EBUSY, kt_unmap(&queue->ring, self->gpu));
	EXPECT_RESULT("runs", 0, kt_finish(queue));
}

TEST(small_ring_is_enlarged)
{
	struct kt_queue queue;

	kt_queue_prepare(&queue, kt_gpu(0), KT_SDMA);
	queue.ring = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	queue.args.ring_base_address = queue.ring.address;
	queue.args.ring_size = 256;
	EXPECT_RESULT("create", 0, kt_queue_start(&queue));
	EXPECT_VALUE("ring_size", KFD_MIN_QUEUE_RING_SIZE, queue.args.ring_size);
	EXPECT_RESULT("runs", 0, kt_finish(&queue));
}

/* Each SDMA engine hears ten doorbells of a page, from the 256th on. */
static unsigned int sdma_engine_of(const struct kt_queue *queue)
{
	return (queue->args.doorbell_offset % KT_PAGE / 8 - 256) / 10;
}

TEST(sdma_engine_is_chosen)
{
	/* Not the order in which a driver would deal them out. */
	static const unsigned int engines[] = { 1, 1, 0, 0 };
	struct kt_queue queues[ARRAY_SIZE(engines)];

	for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
		kt_queue_prepare(&queues[i], kt_gpu(0), KT_SDMA);
		queues[i].args.queue_type = KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID;
		queues[i].args.sdma_engine_id = engines[i];
		ASSERT_EQ(0, kt_queue_start(&queues[i]));
		EXPECT_EQ(engines[i], sdma_engine_of(&queues[i]));
		/* The type that the library writes packets for. */
		queues[i].args.queue_type = KT_SDMA;
		EXPECT_EQ(0, kt_finish(&queues[i]));
	}
	queues->args.queue_type = KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID;
	EXPECT_RESULT("no_such_engine", -EINVAL, CREATE_WITH(*queues, sdma_engine_id, 99));
}

TEST(cu_mask_refused)
{
	uint32_t id = kt_queue(kt_gpu(0), KT_AQL)->args.queue_id, all[64];

	memset(all, 0xff, sizeof(all));
	EXPECT_RESULT("empty", -EINVAL, set_cu_mask(id, 0, all));
	EXPECT_RESULT("part_of_a_word", -EINVAL, set_cu_mask(id, 31, all));
	EXPECT_RESULT("pointer", -EFAULT, set_cu_mask(id, 32, NULL));
	EXPECT_RESULT("id", -EFAULT, set_cu_mask(NO_SUCH_QUEUE, 32, all));
	EXPECT_RESULT("too_long_is_cut", 0, set_cu_mask(id, 1u << 31, all));
}

typedef unsigned __int128 cu_mask_t;

/*
 * Which compute units run a dispatch that is large enough to fill them all, under a mask of
 * `bits`. A mask goes through the shader engines in turn.
 */
static cu_mask_t units_used(struct kt_queue *queue, const struct kt_buffer *page, uint32_t bits,
			    cu_mask_t mask)
{
	uint32_t workgroups = page->size / sizeof(uint32_t), words[4];
	uint32_t engines = kt_node_property(queue->gpu->node, "array_count");
	cu_mask_t used = 0;

	memcpy(words, &mask, sizeof(words));
	if (bits)
		KT_MUST(set_cu_mask(queue->args.queue_id, bits, words));
	KT_LAUNCH(queue, "where", workgroups, { page->address });
	KT_MUST(kt_finish(queue));
	for (uint32_t i = 0; i < workgroups; i++)
		used |= (cu_mask_t)1 << ((page->words[i] & 15) * engines + (page->words[i] >> 5));
	return used;
}

COMPUTE_QUEUE_FIXTURE(compute);

TEST_F(compute, cu_mask_confines)
{
	cu_mask_t all = ((cu_mask_t)1 << kt_node_property(self->gpu->node, "simd_count") / 4) - 1;
	cu_mask_t last = all / 2 + 1;

	if (self->gpu->xccs > 1)
		SKIP(return, "abi/xccs tests the masks of several XCCs");
	EXPECT_TRUE(all == units_used(self->queue, &self->page, 0, 0));
	EXPECT_VALUE("second_only", 0x2, (uint64_t)units_used(self->queue, &self->page, 32, 0x2));
	EXPECT_VALUE("first_and_third", 0x5,
		     (uint64_t)units_used(self->queue, &self->page, 32, 0x5));
	EXPECT_TRUE(last == units_used(self->queue, &self->page, 128, last));
	EXPECT_TRUE((uint32_t)all == units_used(self->queue, &self->page, 32, -1));
	EXPECT_TRUE(all == units_used(self->queue, &self->page, 128, -1));
}

static int alloc_gws(uint32_t queue_id, uint32_t count)
{
	return KT_IOCTL(ALLOC_QUEUE_GWS, alloc_queue_gws, .queue_id = queue_id, .num_gws = count);
}

TEST(global_wave_sync)
{
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_AQL), *second = kt_queue(kt_gpu(0), KT_AQL);
	bool present = kt_node_property(kt_gpu(0)->node, "num_gws");

	EXPECT_RESULT("id", -EINVAL, alloc_gws(NO_SUCH_QUEUE, 1));
	EXPECT_RESULT("release_none", present ? -EINVAL : -ENODEV,
		      alloc_gws(first->args.queue_id, 0));
	EXPECT_RESULT("take", present ? 0 : -ENODEV, alloc_gws(first->args.queue_id, 1));
	EXPECT_RESULT("take_twice", present ? -EBUSY : -ENODEV,
		      alloc_gws(second->args.queue_id, 1));
	EXPECT_RESULT("runs", 0, kt_finish(first));
	EXPECT_RESULT("release", present ? 0 : -ENODEV, alloc_gws(first->args.queue_id, 0));
	EXPECT_RESULT("take_again", present ? 0 : -ENODEV, alloc_gws(second->args.queue_id, 1));
}

TEST_HARNESS_MAIN
