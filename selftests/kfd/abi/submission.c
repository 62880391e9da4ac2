// SPDX-License-Identifier: GPL-2.0
/* Command submission, on a render node that never saw ACQUIRE_VM. */
#include <poll.h>

#include "kt_harness.h"
#include "kt_render.h"

#define SIZE (64 * KT_KIB)

/* Words of a ring's scratch page. */
enum { GATE, DONE, USER_FENCE = 8 };

FIXTURE(ring) {
	struct kt_ring *ring;
	uint32_t *words;
	int fd;
};

FIXTURE_VARIANT(ring) {
	uint32_t type, other_type;
};

FIXTURE_VARIANT_ADD(ring, sdma) { KT_SDMA, KT_PM4 };
FIXTURE_VARIANT_ADD(ring, compute) { KT_PM4, KT_SDMA };

FIXTURE_SETUP(ring)
{
	self->fd = kt_render_node();
	self->ring = kt_ring(self->fd, variant->type);
	self->words = self->ring->scratch.words;
}

FIXTURE_TEARDOWN(ring)
{
	KT_STORE(self->words[GATE], 1);
}

/* Makes a submission that ends once GATE is set. */
static int submit_gated(struct kt_ring *ring)
{
	kt_ring_await(ring, GATE, 1);
	kt_ring_store(ring, DONE, 1);
	return kt_ring_submit(ring);
}

TEST_F(ring, runs_in_order)
{
	for (uint32_t i = 1; i <= 100; i++) {
		kt_ring_await(self->ring, DONE, i - 1);
		kt_ring_store(self->ring, DONE, i);
		ASSERT_EQ(0, kt_ring_submit(self->ring));
	}
	EXPECT_VALUE("number", 100, self->ring->submitted);
	EXPECT_RESULT("latest", 0, kt_ring_wait(self->ring, ~0ull, KT_DEADLINE_MS));
	EXPECT_VALUE("done", 100, self->words[DONE]);
	EXPECT_RESULT("forgotten", 0, kt_ring_wait(self->ring, 1, 0));
	EXPECT_RESULT("future", -EINVAL, kt_ring_wait(self->ring, 101, 0));
	EXPECT_VALUE("state", 0, kt_ring_state(self->ring));
}

static uint32_t is_busy(const struct kt_gem *gem, unsigned int ms)
{
	union drm_amdgpu_gem_wait_idle wait = { .in = { gem->handle, 0, kt_deadline(ms) } };

	KT_MUST(kt_ioctl_on(gem->fd, DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE, &wait));
	return wait.out.status;
}

static uint32_t fence_as(const struct kt_ring *ring, uint32_t what)
{
	union drm_amdgpu_fence_to_handle convert = { .in = { kt_ring_fence(ring), what } };

	KT_MUST(kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_FENCE_TO_HANDLE, &convert));
	return convert.out.handle;
}

TEST_F(ring, every_form_of_its_fence_follows_it)
{
	struct kt_gem user_fence = kt_gem(self->fd, KT_PAGE, KT_GEM_GTT);
	uint32_t binary = kt_syncobj(self->fd), timeline = kt_syncobj(self->fd), converted;
	struct pollfd files[2] = { { .events = POLLIN }, { .events = POLLIN } };

	KT_CHUNK(self->ring, FENCE, struct drm_amdgpu_cs_chunk_fence, user_fence.handle, 4 * USER_FENCE);
	KT_CHUNK(self->ring, SYNCOBJ_OUT, struct drm_amdgpu_cs_chunk_sem, binary);
	ASSERT_EQ(0, submit_gated(self->ring));
	KT_CHUNK(self->ring, SYNCOBJ_TIMELINE_SIGNAL, struct drm_amdgpu_cs_chunk_syncobj, timeline, 0, 7);
	ASSERT_EQ(0, kt_ring_submit(self->ring));
	converted = fence_as(self->ring, AMDGPU_FENCE_TO_HANDLE_GET_SYNCOBJ);
	files[0].fd = fence_as(self->ring, AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD);
	files[1].fd = kt_gem_export(&self->ring->scratch);

	EXPECT_RESULT("wait_cs_before", -EBUSY, kt_ring_wait(self->ring, 1, KT_QUIET_MS));
	EXPECT_RESULT("binary_before", -ETIME, kt_syncobj_wait(self->fd, binary, 0, 0));
	EXPECT_RESULT("timeline_before", -ETIME, kt_syncobj_wait(self->fd, timeline, 7, 0));
	EXPECT_RESULT("converted_before", -ETIME, kt_syncobj_wait(self->fd, converted, 0, 0));
	EXPECT_VALUE("files_before", 0, poll(files, 2, 0));
	EXPECT_VALUE("busy_before", 1, is_busy(&self->ring->scratch, 0));
	EXPECT_VALUE("user_fence_before", 0, user_fence.words[USER_FENCE]);

	KT_STORE(self->words[GATE], 1);
	EXPECT_RESULT("timeline", 0, kt_syncobj_wait(self->fd, timeline, 7, KT_DEADLINE_MS));
	EXPECT_VALUE("done", 1, self->words[DONE]);
	EXPECT_RESULT("binary", 0, kt_syncobj_wait(self->fd, binary, 0, 0));
	EXPECT_RESULT("converted", 0, kt_syncobj_wait(self->fd, converted, 0, KT_DEADLINE_MS));
	EXPECT_VALUE("busy", 0, is_busy(&self->ring->scratch, KT_DEADLINE_MS));
	EXPECT_TRUE(KT_EVENTUALLY(poll(files, 2, 0) == 2));
	EXPECT_VALUE("user_fence", 1, user_fence.words[USER_FENCE]);
}

/* Whether a submission to @later, with the chunks that it has, waits for a gated one. */
static bool waits_for(struct kt_ring *later, struct kt_ring *gated)
{
	bool waited;

	kt_ring_store(later, DONE, 1);
	KT_MUST(kt_ring_submit(later));
	waited = kt_ring_wait(later, later->submitted, KT_QUIET_MS) == -EBUSY &&
		 !later->scratch.words[DONE];
	KT_STORE(gated->scratch.words[GATE], 1);
	KT_MUST(kt_ring_wait(later, later->submitted, KT_DEADLINE_MS));
	return waited && later->scratch.words[DONE] && gated->scratch.words[DONE];
}

TEST_F(ring, is_a_dependency)
{
	struct kt_ring *later = kt_ring(self->fd, variant->other_type);

	ASSERT_EQ(0, submit_gated(self->ring));
	KT_CHUNK(later, DEPENDENCIES, struct drm_amdgpu_cs_chunk_dep, self->ring->ip_type, 0, 0,
		 self->ring->context, self->ring->submitted);
	EXPECT_VALUE("waited", true, waits_for(later, self->ring));
}

TEST_F(ring, is_awaited_on_a_timeline)
{
	struct kt_ring *later = kt_ring(self->fd, variant->other_type);
	uint32_t timeline = kt_syncobj(self->fd);

	KT_CHUNK(later, SYNCOBJ_TIMELINE_WAIT, struct drm_amdgpu_cs_chunk_syncobj, timeline, 0, 3);
	EXPECT_RESULT("no_fence_yet", -EINVAL, kt_ring_submit(later));
	KT_CHUNK(self->ring, SYNCOBJ_TIMELINE_SIGNAL, struct drm_amdgpu_cs_chunk_syncobj, timeline, 0, 3);
	ASSERT_EQ(0, submit_gated(self->ring));
	KT_CHUNK(later, SYNCOBJ_TIMELINE_WAIT, struct drm_amdgpu_cs_chunk_syncobj, timeline, 0, 3);
	EXPECT_VALUE("waited", true, waits_for(later, self->ring));
}

TEST_F(ring, holds_up_another_file_through_a_shared_buffer)
{
	struct kt_ring *later = kt_ring(kt_render_node(), variant->other_type);
	struct kt_gem shared = kt_gem_import(later->fd, kt_gem_export(&self->ring->scratch), KT_PAGE);

	ASSERT_EQ(0, submit_gated(self->ring));
	kt_ring_use(later, &shared);
	EXPECT_VALUE("waited", true, waits_for(later, self->ring));
}

TEST_F(ring, is_awaited_among_others)
{
	struct kt_ring *quick = kt_ring(self->fd, variant->other_type);
	struct drm_amdgpu_fence fences[2];
	union drm_amdgpu_wait_fences any = { .in = { (uintptr_t)fences, 2, false, kt_deadline(KT_DEADLINE_MS) } };
	union drm_amdgpu_wait_fences all = { .in = { (uintptr_t)fences, 2, true, 0 } };

	ASSERT_EQ(0, submit_gated(self->ring) ?: kt_ring_submit(quick));
	fences[0] = kt_ring_fence(self->ring);
	fences[1] = kt_ring_fence(quick);
	EXPECT_RESULT("any", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_WAIT_FENCES, &any));
	EXPECT_VALUE("any_ended", 1, any.out.status);
	EXPECT_VALUE("first", 1, any.out.first_signaled);
	EXPECT_RESULT("all", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_WAIT_FENCES, &all));
	EXPECT_VALUE("all_ended", 0, all.out.status);
}

static int submit_with(struct kt_ring *ring, uint32_t *field, uint32_t value)
{
	uint32_t good = *field;
	int result;

	*field = value;
	result = kt_ring_submit(ring);
	*field = good;
	return result;
}

TEST_F(ring, refuses_bad_submissions)
{
	struct kt_ring *ring = self->ring;

	EXPECT_RESULT("context", -EINVAL, submit_with(ring, &ring->context, 999));
	EXPECT_RESULT("ring", -EINVAL, submit_with(ring, &ring->index, 99));
	EXPECT_RESULT("ip_type", -EINVAL, submit_with(ring, &ring->ip_type, 99));
	if (kt_driver_is_rkfd())
		EXPECT_EQ(-EINVAL, submit_with(ring, &ring->ip_type, AMDGPU_HW_IP_GFX));
	EXPECT_RESULT("buffer", -ENOENT, submit_with(ring, &ring->list[0].bo_handle, 999));
	kt_ring_chunk(ring, 99, self->words, 16);
	EXPECT_RESULT("chunk_id", -EINVAL, kt_ring_submit(ring));
	kt_ring_chunk(ring, AMDGPU_CHUNK_ID_FENCE, (void *)8, 8);
	EXPECT_RESULT("chunk_data", -EFAULT, kt_ring_submit(ring));
	KT_CHUNK(ring, FENCE, struct drm_amdgpu_cs_chunk_fence, ring->scratch.handle, KT_PAGE);
	EXPECT_RESULT("user_fence", -EINVAL, kt_ring_submit(ring));
	KT_CHUNK(ring, SYNCOBJ_IN, struct drm_amdgpu_cs_chunk_sem, 999);
	EXPECT_RESULT("syncobj_in", -ENOENT, kt_ring_submit(ring));
	KT_CHUNK(ring, SYNCOBJ_OUT, struct drm_amdgpu_cs_chunk_sem, 999);
	EXPECT_RESULT("syncobj_out", -EINVAL, kt_ring_submit(ring));
	EXPECT_RESULT("good", 0, kt_ring_run(ring));
	EXPECT_VALUE("number", 1, ring->submitted);
}

TEST(copies_through_vram)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), KT_SDMA);
	struct kt_gem host = kt_gem(ring->fd, 2 * SIZE, KT_GEM_GTT);
	struct kt_gem vram = kt_gem(ring->fd, SIZE, KT_GEM_VRAM);

	kt_ring_use(ring, &host);
	kt_ring_use(ring, &vram);
	kt_pattern_fill(host.cpu, SIZE, 5);
	kt_copy(&ring->commands, vram.address, host.address, SIZE);
	EXPECT_RESULT("in", 0, kt_ring_run(ring));
	ring->index = 1;
	kt_copy(&ring->commands, host.address + SIZE, vram.address, SIZE);
	EXPECT_RESULT("out", 0, kt_ring_run(ring));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(host.cpu + SIZE, SIZE, 5));
}

TEST(runs_a_kernel_beside_kfd)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), SIZE, KT_GTT);
	struct kt_ring *ring = kt_ring(kt_gpu(0)->render_fd, KT_PM4);

	ring->commands.gpu = kt_gpu(0);
	kt_fill(&ring->commands, buffer.address, 9, SIZE);
	EXPECT_RESULT("run", 0, kt_ring_run(ring));
	EXPECT_VALUE("wrong", 0, kt_words_other_than(buffer.cpu, SIZE, 9));
}

TEST(buffer_lists)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), KT_SDMA);
	struct drm_amdgpu_bo_list_in in = {
		AMDGPU_BO_LIST_OP_CREATE, 0, ring->listed, sizeof(*ring->list), (uintptr_t)ring->list
	};
	union drm_amdgpu_bo_list list = { in };
	struct drm_amdgpu_cs_chunk_ib nops = {
		.va_start = ring->commands.ring.address, .ib_bytes = 256, .ip_type = ring->ip_type
	};
	struct drm_amdgpu_cs_chunk chunk = { AMDGPU_CHUNK_ID_IB, sizeof(nops) / 4, (uintptr_t)&nops };
	uint64_t chunks = (uintptr_t)&chunk;

	EXPECT_RESULT("create", 0, kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_BO_LIST, &list));
	in.list_handle = list.out.list_handle;
	in.operation = AMDGPU_BO_LIST_OP_UPDATE;
	EXPECT_RESULT("update", 0, KT_DRM(ring->fd, AMDGPU_BO_LIST, union drm_amdgpu_bo_list, in));
#define SUBMIT() KT_DRM(ring->fd, AMDGPU_CS, union drm_amdgpu_cs, \
			{ ring->context, in.list_handle, 1, 0, (uintptr_t)&chunks })
	EXPECT_RESULT("submit", 0, SUBMIT());
	EXPECT_RESULT("wait", 0, kt_ring_wait(ring, 1, KT_DEADLINE_MS));
	in.operation = AMDGPU_BO_LIST_OP_DESTROY;
	EXPECT_RESULT("destroy", 0, KT_DRM(ring->fd, AMDGPU_BO_LIST, union drm_amdgpu_bo_list, in));
	EXPECT_RESULT("submit_again", -ENOENT, SUBMIT());
#define FREE() KT_DRM(ring->fd, AMDGPU_CTX, union drm_amdgpu_ctx, { AMDGPU_CTX_OP_FREE_CTX, 0, ring->context })
	EXPECT_RESULT("free_context", 0, FREE());
	EXPECT_RESULT("free_again", -EINVAL, FREE());
}

TEST_HARNESS_MAIN
