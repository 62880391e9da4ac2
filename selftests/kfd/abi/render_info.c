// SPDX-License-Identifier: GPL-2.0
/* What the render node says of the GPU's engines, firmware and memory, and of a context. */
#include "kt_harness.h"
#include "kt_render.h"

#define SIZE (64 * KT_MIB)

/* Further arguments are fields of struct drm_amdgpu_info. */
#define QUERY(fd, name, answer, ...) \
	KT_DRM(fd, AMDGPU_INFO, struct drm_amdgpu_info, (uintptr_t)&(answer), sizeof(answer), \
	       AMDGPU_INFO_##name, __VA_ARGS__)

static uint64_t property(const char *name)
{
	return kt_node_property(kt_gpu_node(0), name);
}

FIXTURE(engine) {};

FIXTURE_VARIANT(engine) {
	uint32_t ip_type, firmware;
	const char *firmware_property;
};

FIXTURE_VARIANT_ADD(engine, compute) { AMDGPU_HW_IP_COMPUTE, AMDGPU_INFO_FW_GFX_MEC, "fw_version" };
FIXTURE_VARIANT_ADD(engine, sdma) { AMDGPU_HW_IP_DMA, AMDGPU_INFO_FW_SDMA, "sdma_fw_version" };

FIXTURE_SETUP(engine) {}
FIXTURE_TEARDOWN(engine) {}

TEST_F(engine, is_described)
{
	struct drm_amdgpu_info_firmware firmware;
	uint32_t count, most[AMDGPU_HW_IP_NUM];
	struct drm_amdgpu_info_hw_ip ip;
	int fd = kt_render_node();

	ASSERT_EQ(0, QUERY(fd, HW_IP_INFO, ip, .query_hw_ip = { variant->ip_type }));
	OBSERVE("version", ip.ip_discovery_version);
	OBSERVE("start_alignment", ip.ib_start_alignment);
	OBSERVE("size_alignment", ip.ib_size_alignment);
	EXPECT_VALUE("first_ring", 1, ip.available_rings & 1);
	ASSERT_EQ(0, QUERY(fd, HW_IP_COUNT, count, .query_hw_ip = { variant->ip_type }));
	EXPECT_NE(0, count);
	ASSERT_EQ(0, QUERY(fd, MAX_IBS, most));
	OBSERVE("most_buffers", most[variant->ip_type]);
	ASSERT_EQ(0, QUERY(fd, FW_VERSION, firmware, .query_fw = { variant->firmware }));
	EXPECT_EQ(property(variant->firmware_property), firmware.ver);
}

FIXTURE(heap) {};

FIXTURE_VARIANT(heap) {
	uint32_t domain;
};

FIXTURE_VARIANT_ADD(heap, vram) { KT_GEM_VRAM };
FIXTURE_VARIANT_ADD(heap, gtt) { KT_GEM_GTT };

FIXTURE_SETUP(heap) {}
FIXTURE_TEARDOWN(heap) {}

/* Earlier tests' buffers may still be on their way out, so only a lower bound holds. */
TEST_F(heap, counts_a_buffer)
{
	bool is_vram = variant->domain == KT_GEM_VRAM;
	struct drm_amdgpu_memory_info heaps;
	struct drm_amdgpu_heap_info *heap = is_vram ? &heaps.vram : &heaps.gtt;
	struct drm_amdgpu_info_vram_gtt sizes;
	int fd = kt_render_node();
	uint64_t used;

	kt_gem(fd, SIZE, variant->domain);
	ASSERT_EQ(0, QUERY(fd, MEMORY, heaps));
	EXPECT_GE(heap->heap_usage, SIZE);
	EXPECT_LE(heap->heap_usage, heap->total_heap_size);
	EXPECT_LE(heap->max_allocation, heap->usable_heap_size);
	ASSERT_EQ(0, is_vram ? QUERY(fd, VRAM_USAGE, used) : QUERY(fd, GTT_USAGE, used));
	EXPECT_GE(used, SIZE);
	ASSERT_EQ(0, QUERY(fd, VRAM_GTT, sizes));
	EXPECT_EQ(heap->usable_heap_size, is_vram ? sizes.vram_size : sizes.gtt_size);
}

TEST(clock_advances)
{
	int fd = kt_render_node();
	uint64_t first, later;

	ASSERT_EQ(0, QUERY(fd, TIMESTAMP, first));
	usleep(1000);
	ASSERT_EQ(0, QUERY(fd, TIMESTAMP, later));
	EXPECT_GT(later, first);
}

TEST(bad_queries)
{
	struct drm_amdgpu_info_firmware firmware;
	struct drm_amdgpu_info_hw_ip ip;
	int fd = kt_render_node();

	EXPECT_RESULT("no_room", -EINVAL, KT_DRM(fd, AMDGPU_INFO, struct drm_amdgpu_info, (uintptr_t)&ip));
	EXPECT_RESULT("ip_type", -EINVAL, QUERY(fd, HW_IP_INFO, ip, .query_hw_ip = { 99 }));
	EXPECT_RESULT("sdma_engine", -EINVAL,
		      QUERY(fd, FW_VERSION, firmware, .query_fw = { AMDGPU_INFO_FW_SDMA, 0, 99 }));
}

static int allocate_context(int fd, int32_t priority)
{
	return KT_DRM(fd, AMDGPU_CTX, union drm_amdgpu_ctx,
		      { AMDGPU_CTX_OP_ALLOC_CTX, .priority = priority });
}

TEST(a_high_priority_needs_a_capability)
{
	int fd = kt_render_node();

	EXPECT_RESULT("root", 0, allocate_context(fd, AMDGPU_CTX_PRIORITY_VERY_HIGH));
	ASSERT_EQ(0, setuid(1000));
	EXPECT_RESULT("high", -EACCES, allocate_context(fd, AMDGPU_CTX_PRIORITY_HIGH));
	EXPECT_RESULT("low", 0, allocate_context(fd, AMDGPU_CTX_PRIORITY_LOW));
	EXPECT_RESULT("very_low", 0, allocate_context(fd, AMDGPU_CTX_PRIORITY_VERY_LOW));
}

TEST(a_healthy_context_knows_no_reset)
{
	struct kt_ring *ring = kt_ring(kt_render_node(), KT_SDMA);
	union drm_amdgpu_ctx args = { { AMDGPU_CTX_OP_QUERY_STATE, 0, ring->context } };

	ASSERT_EQ(0, kt_ring_run(ring));
	ASSERT_EQ(0, kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_CTX, &args));
	EXPECT_VALUE("status", AMDGPU_CTX_NO_RESET, args.out.state.reset_status);
	EXPECT_RESULT("op", -EINVAL,
		      KT_DRM(ring->fd, AMDGPU_CTX, union drm_amdgpu_ctx, { 99, 0, ring->context }));
}

TEST_HARNESS_MAIN
