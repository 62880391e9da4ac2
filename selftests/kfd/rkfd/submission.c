// SPDX-License-Identifier: GPL-2.0
/* A submission that hangs or faults stays with its owner, and what it leaves behind is freed. */
#include <linux/sync_file.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_render.h"

#define LOST (AMDGPU_CTX_QUERY2_FLAGS_RESET | AMDGPU_CTX_QUERY2_FLAGS_GUILTY)

/* Words of a ring's scratch page. */
enum { GATE, STARTED, DONE };

/* Returns once the GPU is in a submission that ends when GATE is set. */
static void start_gated(struct kt_ring *ring)
{
	kt_ring_store(ring, STARTED, 1);
	kt_ring_await(ring, GATE, 1);
	kt_ring_store(ring, DONE, 1);
	KT_MUST(kt_ring_submit(ring));
	if (!KT_EVENTUALLY(KT_LOAD(ring->scratch.words[STARTED])))
		kt_die("a submission does not start");
}

static bool works(int fd, uint32_t type)
{
	struct kt_ring *ring = kt_ring(fd, type);

	kt_ring_store(ring, DONE, 1);
	return !kt_ring_run(ring) && ring->scratch.words[DONE];
}

FIXTURE(ring) {
	uint64_t device_resets;
};

FIXTURE_VARIANT(ring) {
	uint32_t type;
};

FIXTURE_VARIANT_ADD(ring, sdma) { KT_SDMA };
FIXTURE_VARIANT_ADD(ring, compute) { KT_PM4 };

FIXTURE_SETUP(ring)
{
	self->device_resets = kt_model_counter(0, "device_resets");
}

FIXTURE_TEARDOWN(ring)
{
	EXPECT_EQ(self->device_resets, kt_model_counter(0, "device_resets"));
}

TEST_F(ring, endless_one_holds_up_nobody)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct kt_ring *ring = kt_ring(kt_render_node(), variant->type);

	start_gated(ring);
	EXPECT_TRUE(works(ring->fd, variant->type));
	EXPECT_TRUE(works(kt_render_node(), variant->type));
	EXPECT_TRUE(kt_overcrowd(0));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_EQ(-EBUSY, kt_ring_wait(ring, 1, 0));
	KT_STORE(ring->scratch.words[GATE], 1);
	EXPECT_EQ(0, kt_ring_wait(ring, 1, KT_DEADLINE_MS));
}

TEST_F(ring, fault_loses_one_context)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), variant->type);
	struct kt_ring *sibling = kt_ring(ring->fd, variant->type);

	kt_allow_vm_faults();
	start_gated(sibling);
	start_gated(ring);
	kt_ring_store(ring, KT_MIB, 1);
	ASSERT_EQ(0, kt_ring_submit(ring));
	KT_STORE(ring->scratch.words[GATE], 1);
	EXPECT_EQ(-ECANCELED, kt_ring_wait(ring, 2, KT_DEADLINE_MS));
	EXPECT_EQ(0, kt_ring_wait(ring, 1, 0));
	EXPECT_EQ(LOST, kt_ring_state(ring));
	EXPECT_EQ(-ECANCELED, kt_ring_submit(ring));

	KT_STORE(sibling->scratch.words[GATE], 1);
	EXPECT_EQ(0, kt_ring_wait(sibling, 1, KT_DEADLINE_MS));
	EXPECT_EQ(0, kt_ring_state(sibling));
}

TEST_F(ring, bad_packet_loses_one_context)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), variant->type);

	KT_EMIT(&ring->commands, variant->type == KT_SDMA ? 0xee : KT_PM4_HEADER(0xee, 1), 0);
	EXPECT_EQ(-ECANCELED, kt_ring_run(ring));
	EXPECT_EQ(LOST, kt_ring_state(ring));
	EXPECT_TRUE(works(ring->fd, variant->type));
}

struct owner {
	uint32_t type;
	int fence;
};

static int hang_for_ever(void *argument)
{
	struct owner *owner = argument;
	struct kt_ring *ring = kt_ring(kt_render_node(), owner->type);
	union drm_amdgpu_fence_to_handle convert = { .in.what = AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD };

	start_gated(ring);
	convert.in.fence = kt_ring_fence(ring);
	KT_MUST(kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_FENCE_TO_HANDLE, &convert));
	KT_STORE(owner->fence, convert.out.handle);
	return kt_ring_wait(ring, 1, KT_DEADLINE_MS);
}

TEST_F(ring, kill_ends_its_fence_and_leaves_nothing)
{
	struct owner *owner = kt_shared(sizeof(*owner));
	struct pollfd fence = { .events = POLLIN };
	struct sync_file_info info = {};
	char *baseline;
	pid_t child;

	ASSERT_TRUE(KT_EVENTUALLY(!kt_gauge("page_tables")));
	baseline = kt_usage();
	owner->type = variant->type;
	child = kt_spawn(hang_for_ever, owner);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(owner->fence)));
	fence.fd = pidfd_getfd(pidfd_open(child, 0), owner->fence, 0);
	ASSERT_EQ(0, poll(&fence, 1, 0));
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join(child));
	EXPECT_EQ(1, poll(&fence, 1, KT_DEADLINE_MS));
	EXPECT_EQ(0, kt_ioctl_on(fence.fd, SYNC_IOC_FILE_INFO, &info));
	EXPECT_EQ(-ECANCELED, info.status);
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

static void *open_gate_later(void *argument)
{
	struct kt_ring *ring = argument;

	kt_sleep_ms(KT_QUIET_MS);
	KT_STORE(ring->scratch.words[GATE], 1);
	return NULL;
}

/* Otherwise its last store would fault. */
TEST_F(ring, keeps_a_buffer_that_is_closed_under_it)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), variant->type);
	pthread_t thread;

	start_gated(ring);
	ASSERT_EQ(0, pthread_create(&thread, NULL, open_gate_later, ring));
	EXPECT_EQ(0, KT_DRM(ring->fd, GEM_CLOSE, struct drm_gem_close, ring->scratch.handle));
	EXPECT_EQ(0, kt_ring_wait(ring, 1, KT_DEADLINE_MS));
	EXPECT_EQ(1, ring->scratch.words[DONE]);
}

TEST(kernel_that_never_ends_is_preempted)
{
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_ring *ring = kt_ring(kt_gpu(0)->render_fd, KT_PM4);
	struct kt_control *control = page.cpu;

	ring->commands.gpu = kt_gpu(0);
	KT_LAUNCH(&ring->commands, "spin", 1, { page.address });
	ASSERT_EQ(0, kt_ring_submit(ring));
	ASSERT_TRUE(kt_beating(control));
	EXPECT_TRUE(kt_overcrowd(0));
	KT_STORE(control->release, 1);
	EXPECT_EQ(0, kt_ring_wait(ring, 1, KT_DEADLINE_MS));
	EXPECT_EQ(1, control->finished);
}

TEST(device_reset_loses_a_context_without_guilt)
{
	struct kt_neighbour *victim = kt_neighbour_start(0);
	struct kt_ring *ring = kt_ring(kt_render_node(), KT_SDMA);

	start_gated(ring);
	kt_model(0, "fault ignore-preempt:pasid=%u", victim->pasid);
	kt_model(0, "fault fail-queue-reset");
	kill(victim->pid, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join(victim->pid));
	EXPECT_EQ(-ECANCELED, kt_ring_wait(ring, 1, KT_DEADLINE_MS));
	kt_model(0, "clear");
	EXPECT_TRUE(KT_EVENTUALLY(kt_ring_state(ring) ==
				  (AMDGPU_CTX_QUERY2_FLAGS_RESET | AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST)));
	EXPECT_TRUE(works(kt_render_node(), KT_SDMA));
}

/* Runs a fill, without the invalidation of caches that the library would put before it. */
static int fill_bare(struct kt_ring *ring, const struct kt_buffer *buffer, uint32_t value)
{
	const uint32_t acquire_mem = KT_PM4_HEADER(0x58, 6), nop = KT_PM4_HEADER(0x10, 6);

	kt_fill(&ring->commands, buffer->address, value, buffer->size);
	for (size_t i = 0; i < ring->commands.written; i++)
		if (ring->commands.ring.words[i] == acquire_mem)
			ring->commands.ring.words[i] = nop;
	return kt_ring_run(ring);
}

TEST(each_finds_the_code_that_the_cpu_has_written)
{
	const struct kt_kernel *kernel = kt_kernel(kt_gpu(0), "fill");
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), 64 * KT_KIB, KT_GTT);
	struct kt_ring *ring = kt_ring(kt_gpu(0)->render_fd, KT_PM4);
	const uint32_t s_endpgm = 0xbf810000;

	ring->commands.gpu = kt_gpu(0);
	for (int i = 0; i < 8; i++)
		ASSERT_EQ(0, fill_bare(ring, &buffer, 1));
	memcpy((char *)kernel + kernel->entry_offset, &s_endpgm, 4);
	ASSERT_EQ(0, fill_bare(ring, &buffer, 2));
	EXPECT_EQ(0, kt_words_other_than(buffer.cpu, buffer.size, 1));
}

TEST_HARNESS_MAIN
