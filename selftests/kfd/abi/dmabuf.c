// SPDX-License-Identifier: GPL-2.0
/* Buffers shared as dma-bufs, through /dev/kfd and through the render node. */
#include <drm/amdgpu_drm.h>
#include <fcntl.h>

#include "kt_harness.h"

#define SIZE (16 * KT_PAGE)

static int export(const struct kt_buffer *buffer, int *fd)
{
	struct kfd_ioctl_export_dmabuf_args args = { .handle = buffer->handle, .flags = O_CLOEXEC };
	int result = kt_ioctl(AMDKFD_IOC_EXPORT_DMABUF, &args);

	*fd = args.dmabuf_fd;
	return result;
}

static int import(struct kt_buffer *buffer, int fd)
{
	struct kfd_ioctl_import_dmabuf_args args = {
		.va_addr = (uintptr_t)kt_reserve(SIZE),
		.gpu_id = kt_gpu(0)->id,
		.dmabuf_fd = fd,
	};
	int result = kt_ioctl(AMDKFD_IOC_IMPORT_DMABUF, &args);

	*buffer = (struct kt_buffer){ kt_gpu(0), { args.va_addr }, SIZE, args.handle };
	return result;
}

/* Words at the GPU address @address that are not @value. */
static size_t gpu_words_other_than(struct kt_queue *queue, uint64_t address, uint32_t value)
{
	struct kt_buffer host = kt_buffer(queue->gpu, SIZE, KT_GTT);

	kt_copy(queue, host.address, address, SIZE);
	KT_MUST(kt_finish(queue));
	return kt_words_other_than(host.cpu, SIZE, value);
}

FIXTURE(shared) {
	struct kt_queue *queue;
	/* Full of ones. */
	struct kt_buffer buffer;
	int fd;
};

FIXTURE_VARIANT(shared) {
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(shared, gtt) { KT_GTT };
FIXTURE_VARIANT_ADD(shared, vram) { KT_VRAM };

FIXTURE_SETUP(shared)
{
	self->queue = kt_queue(kt_gpu(0), KT_SDMA);
	self->buffer = kt_buffer(kt_gpu(0), SIZE, variant->flags);
	kt_fill(self->queue, self->buffer.address, 1, SIZE);
	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(0, export(&self->buffer, &self->fd));
}

FIXTURE_TEARDOWN(shared) {}

TEST_F(shared, info)
{
	struct kfd_ioctl_get_dmabuf_info_args args = { .dmabuf_fd = self->fd };

	EXPECT_RESULT("result", 0, kt_ioctl(AMDKFD_IOC_GET_DMABUF_INFO, &args));
	EXPECT_VALUE("size", SIZE, args.size);
	EXPECT_VALUE("flags", variant->flags & (KFD_IOC_ALLOC_MEM_FLAGS_VRAM |
						KFD_IOC_ALLOC_MEM_FLAGS_GTT), args.flags);
	EXPECT_VALUE("metadata_size", 0, args.metadata_size);
	EXPECT_EQ(kt_gpu(0)->id, args.gpu_id);
	EXPECT_VALUE("file_size", SIZE, lseek(self->fd, 0, SEEK_END));
	EXPECT_VALUE("file_flags", FD_CLOEXEC, fcntl(self->fd, F_GETFD));
}

static int replace_ones_with_twos(void *fd)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_buffer buffer;

	KT_MUST(import(&buffer, *(int *)fd));
	KT_MUST(kt_map(&buffer, buffer.gpu));
	if (gpu_words_other_than(queue, buffer.address, 1))
		return 1;
	kt_fill(queue, buffer.address, 2, SIZE);
	return -kt_finish(queue);
}

TEST_F(shared, with_another_process)
{
	EXPECT_RESULT("importer", 0, kt_join(kt_spawn(replace_ones_with_twos, &self->fd)));
	EXPECT_VALUE("wrong", 0, gpu_words_other_than(self->queue, self->buffer.address, 2));
}

TEST_F(shared, outlives_its_exporter)
{
	struct kt_buffer imported;

	kt_buffer_destroy(&self->buffer);
	EXPECT_RESULT("import", 0, import(&imported, self->fd));
	close(self->fd);
	/* This would take the memory, had it been freed. */
	kt_buffer(kt_gpu(0), SIZE, variant->flags);
	EXPECT_RESULT("map", 0, kt_map(&imported, imported.gpu));
	EXPECT_VALUE("wrong", 0, gpu_words_other_than(self->queue, imported.address, 1));
	kt_buffer_destroy(&imported);
}

static int gem_va(int render, uint32_t handle, uint32_t operation, uint64_t address)
{
	struct drm_amdgpu_gem_va args = {
		.handle = handle,
		.operation = operation,
		.flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE,
		.va_address = address,
		.map_size = SIZE,
	};

	return kt_ioctl_on(render, DRM_IOCTL_AMDGPU_GEM_VA, &args);
}

TEST_F(shared, through_the_render_node)
{
	struct drm_prime_handle prime = { .fd = self->fd }, again = prime;
	uint64_t address = (uintptr_t)kt_reserve(SIZE);
	int render = kt_gpu(0)->render_fd;
	struct drm_gem_close gem;

	EXPECT_RESULT("import", 0, kt_ioctl_on(render, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime));
	EXPECT_RESULT("import_again", 0, kt_ioctl_on(render, DRM_IOCTL_PRIME_FD_TO_HANDLE, &again));
	EXPECT_EQ(prime.handle, again.handle);
	EXPECT_RESULT("bad_handle", -ENOENT, gem_va(render, 999, AMDGPU_VA_OP_MAP, address));
	EXPECT_RESULT("unaligned", -EINVAL,
		      gem_va(render, prime.handle, AMDGPU_VA_OP_MAP, address + 8));
	EXPECT_RESULT("overlap", -EINVAL,
		      gem_va(render, prime.handle, AMDGPU_VA_OP_MAP, self->buffer.address));
	EXPECT_RESULT("map", 0, gem_va(render, prime.handle, AMDGPU_VA_OP_MAP, address));
	EXPECT_VALUE("wrong", 0, gpu_words_other_than(self->queue, address, 1));
	EXPECT_RESULT("unmap", 0, gem_va(render, prime.handle, AMDGPU_VA_OP_UNMAP, address));
	EXPECT_RESULT("unmap_again", -ENOENT,
		      gem_va(render, prime.handle, AMDGPU_VA_OP_UNMAP, address));
	gem = (struct drm_gem_close){ .handle = prime.handle };
	EXPECT_RESULT("close", 0, kt_ioctl_on(render, DRM_IOCTL_GEM_CLOSE, &gem));
	EXPECT_RESULT("close_again", -EINVAL, kt_ioctl_on(render, DRM_IOCTL_GEM_CLOSE, &gem));
}

TEST(cpu_maps_a_dmabuf)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), SIZE, KT_GTT);
	void *view;
	int fd;

	ASSERT_EQ(0, export(&buffer, &fd));
	view = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	ASSERT_NE(MAP_FAILED, view);
	kt_pattern_fill(view, SIZE, 1);
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(buffer.cpu, SIZE, 1));
}

/* A copy on write would leave the GPU with other pages than the process has. */
TEST(a_private_mapping_is_refused)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), SIZE, KT_GTT);
	void *view = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, buffer.gpu->render_fd,
			  buffer.mmap_offset);

	EXPECT_RESULT("mmap", -EINVAL, view == MAP_FAILED ? -errno : 0);
}

TEST(refused)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), SIZE, KT_USERPTR);
	int fd;

	EXPECT_RESULT("export_userptr", -EPERM, export(&buffer, &fd));
	ASSERT_EQ(0, kt_unmap(&buffer, buffer.gpu));
	ASSERT_EQ(0, kt_free(&buffer));
	EXPECT_RESULT("export_freed", -EINVAL, export(&buffer, &fd));
	EXPECT_RESULT("import_closed", -EBADF, import(&buffer, -1));
	EXPECT_RESULT("import_other_file", -EINVAL, import(&buffer, kt_fd()));
	EXPECT_RESULT("import_unknown_gpu", -EINVAL, KT_IOCTL(IMPORT_DMABUF, import_dmabuf));
	EXPECT_RESULT("info_closed", -EBADF,
		      KT_IOCTL(GET_DMABUF_INFO, get_dmabuf_info, .dmabuf_fd = -1));
	EXPECT_RESULT("info_other_file", -EINVAL,
		      KT_IOCTL(GET_DMABUF_INFO, get_dmabuf_info, .dmabuf_fd = kt_fd()));
}

TEST_HARNESS_MAIN
