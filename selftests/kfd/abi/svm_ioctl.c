// SPDX-License-Identifier: GPL-2.0
/* The SVM and SET_XNACK_MODE ioctls: what they keep, answer and refuse. */
#include <linux/kfd_sysfs.h>
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_svm.h"

#define SIZE (8 * KT_PAGE)
#define VALUE(start, size, name) kt_svm_value(start, size, KFD_IOCTL_SVM_ATTR_##name)

FIXTURE(attributes) {
	struct kt_gpu *gpu;
	char *memory;
};

FIXTURE_VARIANT(attributes) {
	bool xnack;
	uint32_t default_reach;
};

FIXTURE_VARIANT_ADD(attributes, off) { false, KFD_IOCTL_SVM_ATTR_NO_ACCESS };
FIXTURE_VARIANT_ADD(attributes, on) { true, KFD_IOCTL_SVM_ATTR_ACCESS };

FIXTURE_SETUP(attributes)
{
	self->gpu = kt_xnack(variant->xnack);
	self->memory = kt_anonymous(SIZE);
}

FIXTURE_TEARDOWN(attributes) {}

TEST_F(attributes, defaults)
{
	const uint32_t flags = KT_FLAG(HOST_ACCESS) | KT_FLAG(COHERENT);

	EXPECT_VALUE("preferred", ~0u, VALUE(self->memory, SIZE, PREFERRED_LOC));
	EXPECT_VALUE("prefetch", ~0u, VALUE(self->memory, SIZE, PREFETCH_LOC));
	EXPECT_VALUE("set", flags, VALUE(self->memory, SIZE, SET_FLAGS));
	EXPECT_VALUE("clear", ~flags, VALUE(self->memory, SIZE, CLR_FLAGS));
	EXPECT_VALUE("granularity", 9, VALUE(self->memory, SIZE, GRANULARITY));
	EXPECT_VALUE("reach", variant->default_reach, kt_svm_reach(self->memory, SIZE, self->gpu));
}

TEST_F(attributes, split_and_merge)
{
	char *memory = self->memory, *middle = memory + 2 * KT_PAGE;
	const uint32_t id = self->gpu->id, common = KT_FLAG(HOST_ACCESS) | KT_FLAG(GPU_EXEC);

	ASSERT_EQ(0, KT_SVM_SET(memory, SIZE, KT_ATTR(PREFERRED_LOC, id), KT_ATTR(ACCESS, id),
				KT_ATTR(SET_FLAGS, KT_FLAG(GPU_EXEC) | KT_FLAG(GPU_RO)),
				KT_ATTR(CLR_FLAGS, KT_FLAG(GPU_RO)), KT_ATTR(GRANULARITY, 200),
				KT_ATTR(PREFETCH_LOC, KT_SYSTEM)));
	ASSERT_EQ(0, KT_SVM_SET(middle, KT_PAGE, KT_ATTR(PREFERRED_LOC, KT_SYSTEM),
				KT_ATTR(ACCESS_IN_PLACE, id), KT_ATTR(GRANULARITY, 3),
				KT_ATTR(SET_FLAGS, KT_FLAG(GPU_READ_MOSTLY)),
				KT_ATTR(CLR_FLAGS, KT_FLAG(COHERENT))));

	EXPECT_EQ(id, VALUE(middle + KT_PAGE, KT_PAGE, PREFERRED_LOC));
	EXPECT_VALUE("outer_granularity", 63, VALUE(memory, KT_PAGE, GRANULARITY));
	EXPECT_VALUE("outer_reach", KFD_IOCTL_SVM_ATTR_ACCESS, kt_svm_reach(memory, KT_PAGE, self->gpu));
	EXPECT_VALUE("inner_reach", KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE,
		     kt_svm_reach(middle, KT_PAGE, self->gpu));
	EXPECT_VALUE("reach", KFD_IOCTL_SVM_ATTR_NO_ACCESS, kt_svm_reach(memory, SIZE, self->gpu));
	EXPECT_VALUE("preferred", ~0u, VALUE(memory, SIZE, PREFERRED_LOC));
	EXPECT_VALUE("prefetch", KT_SYSTEM, VALUE(memory, SIZE, PREFETCH_LOC));
	EXPECT_VALUE("granularity", 3, VALUE(memory, SIZE, GRANULARITY));
	EXPECT_VALUE("set", common, VALUE(memory, SIZE, SET_FLAGS));
	EXPECT_VALUE("clear", ~(common | KT_FLAG(COHERENT) | KT_FLAG(GPU_READ_MOSTLY)),
		     VALUE(memory, SIZE, CLR_FLAGS));
}

TEST_F(attributes, end_with_munmap)
{
	char *hole = self->memory + 2 * KT_PAGE;

	ASSERT_EQ(0, KT_SVM_SET(self->memory, SIZE, KT_ATTR(GRANULARITY, 1)));
	ASSERT_EQ(0, madvise(self->memory, SIZE, MADV_DONTNEED));
	ASSERT_EQ(hole, mmap(hole, KT_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	EXPECT_VALUE("hole", 9, VALUE(hole, KT_PAGE, GRANULARITY));
	EXPECT_VALUE("below", 1, VALUE(hole - KT_PAGE, KT_PAGE, GRANULARITY));
	EXPECT_VALUE("above", 1, VALUE(hole + KT_PAGE, KT_PAGE, GRANULARITY));
}

TEST_F(attributes, refusals)
{
	struct kfd_ioctl_svm_args bare = { (uintptr_t)self->memory, SIZE, .nattr = 1 };
	struct kt_buffer gtt = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
	struct kt_buffer user = kt_buffer(self->gpu, KT_PAGE, KT_USERPTR);
	char *memory = self->memory;

	EXPECT_RESULT("null", -EINVAL, KT_SVM_SET(NULL, SIZE, KT_ATTR(GRANULARITY, 1)));
	EXPECT_RESULT("empty", -EINVAL, KT_SVM_SET(memory, 0, KT_ATTR(GRANULARITY, 1)));
	EXPECT_RESULT("unaligned", -EINVAL, KT_SVM_SET(memory + 8, KT_PAGE, KT_ATTR(GRANULARITY, 1)));
	EXPECT_RESULT("wraps", -EOVERFLOW, KT_SVM_SET(memory, -KT_PAGE, KT_ATTR(GRANULARITY, 1)));
	EXPECT_RESULT("op", -EINVAL, kt_svm(2, memory, SIZE, NULL, 0));
	EXPECT_RESULT("nattr", -EINVAL, kt_ioctl(AMDKFD_IOC_SVM, &bare));
	EXPECT_RESULT("type", -EINVAL, KT_SVM_SET(memory, SIZE, KT_ATTR(GRANULARITY, 1), { 8 }));
	EXPECT_RESULT("gpu", -EINVAL, KT_SVM_SET(memory, SIZE, KT_ATTR(ACCESS, self->gpu->id + 1)));
	EXPECT_RESULT("prefetch", -EINVAL, KT_SVM_SET(memory, SIZE, KT_ATTR(PREFETCH_LOC, ~0u)));
	EXPECT_RESULT("question", -EINVAL, KT_SVM(GET_ATTR, memory, SIZE, KT_ATTR(NO_ACCESS, 0)));
	EXPECT_RESULT("device", -EFAULT, KT_SVM_SET(gtt.cpu, KT_PAGE, KT_ATTR(GRANULARITY, 1)));
	EXPECT_RESULT("buffer", -EADDRINUSE, KT_SVM_SET(user.cpu, KT_PAGE, KT_ATTR(GRANULARITY, 1)));
	ASSERT_EQ(0, munmap(memory + KT_PAGE, KT_PAGE));
	EXPECT_RESULT("hole", -EFAULT, KT_SVM_SET(memory, SIZE, KT_ATTR(GRANULARITY, 1)));
	EXPECT_RESULT("ask_hole", -EFAULT, KT_SVM(GET_ATTR, memory, SIZE, KT_ATTR(GRANULARITY, 0)));
	EXPECT_VALUE("unchanged", 9, VALUE(memory, KT_PAGE, GRANULARITY));
}

TEST_F(attributes, keep_buffers_away)
{
	struct kt_gpu *gpu = self->gpu;
	uintptr_t taken = (uintptr_t)self->memory, free = (uintptr_t)kt_reserve(SIZE);

	ASSERT_EQ(0, KT_SVM_SET(self->memory, SIZE, KT_ATTR(ACCESS, gpu->id)));
	EXPECT_RESULT("va_addr", -EADDRINUSE,
		      KT_IOCTL(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu, taken, KT_PAGE,
			       .gpu_id = gpu->id, .flags = KT_GTT));
	EXPECT_RESULT("userptr", -EADDRINUSE,
		      KT_IOCTL(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu, free, KT_PAGE,
			       .mmap_offset = taken, .gpu_id = gpu->id, .flags = KT_USERPTR));
}

TEST_F(attributes, make_a_save_area)
{
	const uint32_t id = self->gpu->id;
	struct kt_queue queue;
	struct kt_job job;
	void *area;

	kt_queue_prepare(&queue, self->gpu, KT_AQL);
	area = kt_managed(self->gpu, queue.save_area.size);
	queue.args.ctx_save_restore_address = (uintptr_t)area;
	EXPECT_RESULT("not_always_mapped", -EINVAL, kt_queue_start(&queue));
	/* This is how libhsakmt does it. */
	ASSERT_EQ(0, KT_SVM_SET(area, queue.save_area.size, KT_ATTR(PREFETCH_LOC, id),
				KT_ATTR(PREFERRED_LOC, KT_SYSTEM), KT_ATTR(GRANULARITY, 0xff),
				KT_ATTR(SET_FLAGS, KT_FLAG(GPU_ALWAYS_MAPPED) | KT_FLAG(GPU_EXEC))));
	EXPECT_RESULT("create", 0, kt_queue_start(&queue));

	job = kt_job_start(&queue, 2);
	ASSERT_EQ(0, madvise(area, queue.save_area.size, MADV_PAGEOUT));
	ASSERT_EQ(0, kt_queue_update(&queue, 100, 3));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_RESULT("job", 0, kt_job_finish(&job));
}

static int mode(void)
{
	struct kfd_ioctl_set_xnack_mode_args args = { .xnack_enabled = -1 };

	return kt_ioctl(AMDKFD_IOC_SET_XNACK_MODE, &args) ?: args.xnack_enabled;
}

TEST(xnack_mode)
{
	struct kt_queue *queue;

	EXPECT_VALUE("capability", HSA_CAP_SVMAPI_SUPPORTED,
		     kt_node_property(kt_gpu_node(0), "capability") & HSA_CAP_SVMAPI_SUPPORTED);
	EXPECT_VALUE("default", 0, mode());
	queue = kt_queue(kt_xnack(true), KT_SDMA);
	EXPECT_VALUE("on", 1, mode());
	EXPECT_RESULT("with_a_queue", -EBUSY, KT_IOCTL(SET_XNACK_MODE, set_xnack_mode, 0));
	ASSERT_EQ(0, kt_queue_destroy(queue));
	EXPECT_RESULT("without", 0, KT_IOCTL(SET_XNACK_MODE, set_xnack_mode, 0));
	EXPECT_VALUE("off", 0, mode());
}

TEST_HARNESS_MAIN
