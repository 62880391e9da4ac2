// SPDX-License-Identifier: GPL-2.0
/* Buffers that are made on the render node, and handed to /dev/kfd with their metadata. */
#include <drm/amdgpu_drm.h>
#include <fcntl.h>

#include "kt_harness.h"

#define SIZE (4 * KT_PAGE)

static const char note[] = "rows of 64 words";

static int render_ioctl(unsigned long request, void *args)
{
	return kt_ioctl_on(kt_gpu(0)->render_fd, request, args);
}

static int create(uint64_t size, uint64_t domains, uint64_t flags, uint32_t *handle)
{
	union drm_amdgpu_gem_create args = { .in = { size, KT_PAGE, domains, flags } };
	int result = render_ioctl(DRM_IOCTL_AMDGPU_GEM_CREATE, &args);

	*handle = args.out.handle;
	return result;
}

static int set_note(uint32_t handle, uint32_t size)
{
	struct drm_amdgpu_gem_metadata args = {
		.handle = handle,
		.op = AMDGPU_GEM_METADATA_OP_SET_METADATA,
		.data = { .flags = 5, .tiling_info = 9, .data_size_bytes = size },
	};

	memcpy(args.data.data, note, sizeof(note));
	return render_ioctl(DRM_IOCTL_AMDGPU_GEM_METADATA, &args);
}

FIXTURE(created) {
	uint32_t handle;
	int fd;
};

FIXTURE_VARIANT(created) {
	uint32_t domain, flags, kfd_flags;
};

FIXTURE_VARIANT_ADD(created, gtt) { AMDGPU_GEM_DOMAIN_GTT, 0, KFD_IOC_ALLOC_MEM_FLAGS_GTT };
FIXTURE_VARIANT_ADD(created, vram) {
	AMDGPU_GEM_DOMAIN_VRAM, AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED,
	KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC
};

FIXTURE_SETUP(created)
{
	struct drm_prime_handle prime = { .flags = O_CLOEXEC | O_RDWR };

	ASSERT_EQ(0, create(SIZE - 1, variant->domain, variant->flags, &self->handle));
	prime.handle = self->handle;
	ASSERT_EQ(0, render_ioctl(DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime));
	self->fd = prime.fd;
}

FIXTURE_TEARDOWN(created) {}

TEST_F(created, reaches_the_gpu_after_its_handle_is_closed)
{
	struct kt_buffer host = kt_buffer(kt_gpu(0), SIZE, KT_GTT), imported;
	union drm_amdgpu_gem_mmap place = { .in.handle = self->handle };
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kfd_ioctl_import_dmabuf_args import = {
		.va_addr = (uintptr_t)kt_reserve(SIZE),
		.gpu_id = kt_gpu(0)->id,
		.dmabuf_fd = self->fd,
	};
	void *view;

	ASSERT_EQ(0, render_ioctl(DRM_IOCTL_AMDGPU_GEM_MMAP, &place));
	view = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, kt_gpu(0)->render_fd,
		    place.out.addr_ptr);
	ASSERT_NE(MAP_FAILED, view);
	EXPECT_VALUE("not_cleared", 0, kt_words_other_than(view, SIZE, 0));
	kt_pattern_fill(view, SIZE, 3);
	munmap(view, SIZE);

	EXPECT_RESULT("import", 0, kt_ioctl(AMDKFD_IOC_IMPORT_DMABUF, &import));
	close(self->fd);
	EXPECT_RESULT("close", 0,
		      render_ioctl(DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){ self->handle }));
	imported = (struct kt_buffer){ kt_gpu(0), { import.va_addr }, SIZE, import.handle };
	ASSERT_EQ(0, kt_map(&imported, imported.gpu));
	kt_copy(queue, host.address, imported.address, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(host.cpu, SIZE, 3));
}

TEST_F(created, carries_metadata)
{
	struct drm_amdgpu_gem_metadata got = { self->handle, AMDGPU_GEM_METADATA_OP_GET_METADATA };
	char text[64] = "";
	struct kfd_ioctl_get_dmabuf_info_args info = {
		.metadata_ptr = (uintptr_t)text,
		.metadata_size = sizeof(note) - 1,
		.dmabuf_fd = self->fd,
	};

	EXPECT_RESULT("set", 0, set_note(self->handle, sizeof(note)));
	EXPECT_RESULT("too_large", -EINVAL, set_note(self->handle, sizeof(got.data.data) + 1));
	EXPECT_RESULT("bad_handle", -ENOENT, set_note(999, sizeof(note)));
	EXPECT_RESULT("get", 0, render_ioctl(DRM_IOCTL_AMDGPU_GEM_METADATA, &got));
	EXPECT_VALUE("flags", 5, got.data.flags);
	EXPECT_VALUE("tiling_info", 9, got.data.tiling_info);
	EXPECT_VALUE("data_size", sizeof(note), got.data.data_size_bytes);
	EXPECT_STREQ(note, (char *)got.data.data);

	EXPECT_RESULT("no_room", -EINVAL, kt_ioctl(AMDKFD_IOC_GET_DMABUF_INFO, &info));
	EXPECT_VALUE("room_needed", sizeof(note), info.metadata_size);
	EXPECT_STREQ("", text);
	EXPECT_RESULT("info", 0, kt_ioctl(AMDKFD_IOC_GET_DMABUF_INFO, &info));
	EXPECT_STREQ(note, text);
	EXPECT_VALUE("size", SIZE, info.size);
	EXPECT_VALUE("kfd_flags", variant->kfd_flags, info.flags);
	info.metadata_ptr = 8;
	EXPECT_RESULT("bad_pointer", -EFAULT, kt_ioctl(AMDKFD_IOC_GET_DMABUF_INFO, &info));
}

static int gem_va(uint32_t operation, uint32_t handle, uint64_t address, uint64_t offset,
		  uint64_t size)
{
	return render_ioctl(DRM_IOCTL_AMDGPU_GEM_VA, &(struct drm_amdgpu_gem_va){
		.handle = handle,
		.operation = operation,
		.flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE,
		.va_address = address,
		.offset_in_bo = offset,
		.map_size = size,
	});
}

TEST(clear_and_replace_keep_the_rest_of_a_mapping)
{
	/* amdgpu loses the rest of a large page that is cut. */
	const size_t size = kt_driver_is_rkfd() ? 4 * KT_MIB : 3 * KT_MIB / 2, part = 3 * KT_PAGE;
	struct kt_buffer host = kt_buffer(kt_gpu(0), part, KT_GTT);
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint64_t start = (uintptr_t)kt_reserve(size), middle = start + KT_MIB;
	uint32_t large, small;

	ASSERT_EQ(0, create(size, AMDGPU_GEM_DOMAIN_VRAM, 0, &large));
	ASSERT_EQ(0, create(KT_PAGE, AMDGPU_GEM_DOMAIN_VRAM, AMDGPU_GEM_CREATE_VRAM_CLEARED, &small));
	ASSERT_EQ(0, gem_va(AMDGPU_VA_OP_MAP, large, start, 0, size));
	for (uint32_t page = 0; page < 3; page++)
		kt_fill(queue, middle + (page - 1ul) * KT_PAGE, 1 + page, KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));

	EXPECT_RESULT("replace", 0, gem_va(AMDGPU_VA_OP_REPLACE, small, middle, 0, KT_PAGE));
	/* amdgpu flushes a queue's TLB only for a call of /dev/kfd. */
	ASSERT_EQ(0, kt_unmap(&host, host.gpu) ?: kt_map(&host, host.gpu));
	kt_copy(queue, host.address, middle - KT_PAGE, part);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("below", 0, kt_words_other_than(host.cpu, KT_PAGE, 1));
	EXPECT_VALUE("replaced", 0, kt_words_other_than(host.cpu + KT_PAGE, KT_PAGE, 0));
	EXPECT_VALUE("above", 0, kt_words_other_than(host.cpu + 2 * KT_PAGE, KT_PAGE, 3));

	EXPECT_RESULT("clear", 0, gem_va(AMDGPU_VA_OP_CLEAR, 0, middle - KT_PAGE, 0, 2 * KT_PAGE));
	EXPECT_RESULT("clear_nothing", 0, gem_va(AMDGPU_VA_OP_CLEAR, 0, middle, 0, KT_PAGE));
	EXPECT_RESULT("unmap_cleared", -ENOENT, gem_va(AMDGPU_VA_OP_UNMAP, small, middle, 0, KT_PAGE));
	EXPECT_RESULT("map_in_the_gap", 0,
		      gem_va(AMDGPU_VA_OP_MAP, small, middle - KT_PAGE, 0, KT_PAGE));
	EXPECT_RESULT("unmap_upper_part", 0,
		      gem_va(AMDGPU_VA_OP_UNMAP, large, middle + KT_PAGE, 0, KT_PAGE));
	EXPECT_RESULT("unmap_lower_part", 0, gem_va(AMDGPU_VA_OP_UNMAP, large, start, 0, KT_PAGE));
}

TEST(refused)
{
	uint32_t handle;

	EXPECT_RESULT("domains", -EINVAL, create(SIZE, 1ull << 32, 0, &handle));
	EXPECT_RESULT("flags", -EINVAL, create(SIZE, AMDGPU_GEM_DOMAIN_GTT, 1ull << 40, &handle));
	EXPECT_RESULT("encrypted", -EINVAL,
		      create(SIZE, AMDGPU_GEM_DOMAIN_VRAM, AMDGPU_GEM_CREATE_ENCRYPTED, &handle));
	EXPECT_RESULT("huge_vram", -ENOMEM, create(1ull << 40, AMDGPU_GEM_DOMAIN_VRAM, 0, &handle));
	EXPECT_RESULT("huge_gtt", -ENOMEM, create(1ull << 40, AMDGPU_GEM_DOMAIN_GTT, 0, &handle));
}

TEST_HARNESS_MAIN
