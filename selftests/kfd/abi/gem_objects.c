// SPDX-License-Identifier: GPL-2.0
/* What the render node tells of its objects, and objects of memory that is not the driver's. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>

#include "kt_harness.h"
#include "kt_render.h"

#define SIZE (16 * KT_PAGE)
#define USERPTR_FLAGS (AMDGPU_GEM_USERPTR_REGISTER | AMDGPU_GEM_USERPTR_VALIDATE)

FIXTURE(object) {
	struct kt_ring *ring;
	int fd;
};

FIXTURE_SETUP(object)
{
	self->fd = kt_render_node();
	self->ring = kt_ring(self->fd, KT_SDMA);
}

FIXTURE_TEARDOWN(object) {}

/* These are what criu asks. */
TEST_F(object, is_described)
{
	struct kt_gem vram = kt_gem(self->fd, SIZE, KT_GEM_VRAM);
	struct drm_amdgpu_gem_list_handles_entry entries[3] = {};
	struct drm_amdgpu_gem_list_handles list = { (uintptr_t)entries, 1 };
	struct drm_amdgpu_gem_create_in made;
	struct drm_amdgpu_gem_vm_entry mapping;
	struct drm_amdgpu_gem_op op = { vram.handle, AMDGPU_GEM_OP_GET_GEM_CREATE_INFO, (uintptr_t)&made };

	EXPECT_RESULT("create_info", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_OP, &op));
	EXPECT_VALUE("size", SIZE, made.bo_size);
	EXPECT_VALUE("domains", KT_GEM_VRAM, made.domains);

	op = (struct drm_amdgpu_gem_op){ vram.handle, AMDGPU_GEM_OP_GET_MAPPING_INFO, (uintptr_t)&mapping, 1 };
	EXPECT_RESULT("mapping_info", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_OP, &op));
	EXPECT_VALUE("mappings", 1, op.num_entries);
	EXPECT_EQ(vram.address, mapping.addr);
	EXPECT_VALUE("mapped_size", SIZE, mapping.size);
	EXPECT_VALUE("mapped_flags", kt_gem_va(&vram, 0).flags, mapping.flags);

	EXPECT_RESULT("no_room", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_LIST_HANDLES, &list));
	EXPECT_VALUE("handles", 3, list.num_entries);
	EXPECT_RESULT("list", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_LIST_HANDLES, &list));
	EXPECT_EQ(vram.handle, entries[2].gem_handle);
	EXPECT_VALUE("listed_size", SIZE, entries[2].size);

#define GEM_OP(...) KT_DRM(self->fd, AMDGPU_GEM_OP, struct drm_amdgpu_gem_op, __VA_ARGS__)
	EXPECT_RESULT("placement", 0, GEM_OP(vram.handle, AMDGPU_GEM_OP_SET_PLACEMENT, KT_GEM_VRAM));
	EXPECT_RESULT("bad_op", -EINVAL, GEM_OP(vram.handle, 99));
	EXPECT_RESULT("bad_handle", -ENOENT, GEM_OP(999));
	EXPECT_RESULT("bad_pointer", -EFAULT, GEM_OP(vram.handle, AMDGPU_GEM_OP_GET_GEM_CREATE_INFO, 8));
}

TEST_F(object, mapping_signals_a_timeline)
{
	struct kt_gem gem = kt_gem(self->fd, SIZE, KT_GEM_GTT);
	struct drm_amdgpu_gem_va alias = kt_gem_va(&gem, AMDGPU_VA_OP_MAP);
	uint32_t timeline = kt_syncobj(self->fd), unknown = 999;

	alias.va_address = (uintptr_t)kt_reserve(SIZE);
	alias.vm_timeline_point = 4;
	alias.vm_timeline_syncobj_out = unknown;
	EXPECT_RESULT("unknown_output", -ENOENT, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_VA, &alias));
	alias.vm_timeline_syncobj_out = timeline;
	alias.num_syncobj_handles = 1;
	alias.input_fence_syncobj_handles = (uintptr_t)&unknown;
	EXPECT_RESULT("unknown_input", -ENOENT, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_VA, &alias));
	alias.num_syncobj_handles = 0;
	EXPECT_RESULT("map", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_VA, &alias));
	EXPECT_RESULT("point", 0, kt_syncobj_wait(self->fd, timeline, 4, KT_DEADLINE_MS));

	kt_ring_use(self->ring, &gem);
	kt_fill(&self->ring->commands, alias.va_address, 3, SIZE);
	EXPECT_RESULT("fill", 0, kt_ring_run(self->ring));
	EXPECT_VALUE("wrong", 0, kt_words_other_than(gem.cpu, SIZE, 3));
}

static void *map_memory(void *address, int flags, int fd)
{
	void *memory = mmap(address, 2 * SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (memory == MAP_FAILED)
		kt_die("mmap: %m");
	return memory;
}

/* Has the GPU copy the lower half of @memory, which is @gem to it, to the upper. */
static size_t copy_errors(struct kt_ring *ring, const struct kt_gem *gem, void *memory, uint32_t seed)
{
	kt_pattern_fill(memory, SIZE, seed);
	kt_copy(&ring->commands, gem->address + SIZE, gem->address, SIZE);
	KT_MUST(kt_ring_run(ring));
	return kt_pattern_errors(memory + SIZE, SIZE, seed);
}

TEST_F(object, userptr_follows_its_pages)
{
	void *memory = map_memory(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	struct drm_amdgpu_gem_userptr user = { (uintptr_t)memory, 2 * SIZE, USERPTR_FLAGS };
	struct kt_gem gem;

	EXPECT_RESULT("create", 0, kt_ioctl_on(self->fd, DRM_IOCTL_AMDGPU_GEM_USERPTR, &user));
	gem = kt_gem_map(self->fd, user.handle, 2 * SIZE);
	kt_ring_use(self->ring, &gem);
	EXPECT_VALUE("wrong", 0, copy_errors(self->ring, &gem, memory, 1));
	map_memory(memory, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
	EXPECT_VALUE("wrong_in_new_pages", 0, copy_errors(self->ring, &gem, memory, 2));

	EXPECT_RESULT("mmap", -EPERM, KT_DRM(self->fd, AMDGPU_GEM_MMAP, union drm_amdgpu_gem_mmap, { gem.handle }));
	EXPECT_RESULT("export", -EPERM, KT_DRM(self->fd, PRIME_HANDLE_TO_FD, struct drm_prime_handle, gem.handle));
#define USERPTR(...) KT_DRM(self->fd, AMDGPU_GEM_USERPTR, struct drm_amdgpu_gem_userptr, __VA_ARGS__)
	EXPECT_RESULT("unaligned", -EINVAL, USERPTR(user.addr + 1, SIZE, USERPTR_FLAGS));
	EXPECT_RESULT("flags", -EINVAL, USERPTR(user.addr, SIZE, 1 << 20));
	EXPECT_RESULT("unregistered", -EACCES, USERPTR(user.addr, SIZE, 0));
	munmap(memory, 2 * SIZE);
	EXPECT_RESULT("unmapped", -EFAULT, USERPTR(user.addr, SIZE, USERPTR_FLAGS));
}

/* Returns a dma-buf of udmabuf's, and its @memory. */
static int foreign_buffer(void **memory)
{
	struct udmabuf_create create = { memfd_create("foreign", MFD_ALLOW_SEALING), 0, 0, 2 * SIZE };
	int fd = -1;

	if (!ftruncate(create.memfd, create.size) && !fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK))
		fd = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
	if (fd < 0)
		kt_die("cannot make a udmabuf: %m");
	*memory = map_memory(NULL, MAP_SHARED, create.memfd);
	return fd;
}

TEST_F(object, of_another_driver)
{
	void *memory;
	int dmabuf = foreign_buffer(&memory);
	struct kt_gem gem = kt_gem_import(self->fd, dmabuf, 2 * SIZE);
	struct drm_prime_handle again = { .fd = dmabuf };

	EXPECT_RESULT("again", 0, kt_ioctl_on(self->fd, DRM_IOCTL_PRIME_FD_TO_HANDLE, &again));
	EXPECT_EQ(gem.handle, again.handle);
	close(dmabuf);
	kt_ring_use(self->ring, &gem);
	EXPECT_VALUE("wrong", 0, copy_errors(self->ring, &gem, memory, 3));
}

TEST(kfd_imports_from_another_driver)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	void *memory;
	struct kfd_ioctl_import_dmabuf_args import = {
		.va_addr = (uintptr_t)kt_reserve(2 * SIZE),
		.gpu_id = kt_gpu(0)->id,
		.dmabuf_fd = foreign_buffer(&memory),
	};
	struct kt_buffer buffer;

	EXPECT_RESULT("import", 0, kt_ioctl(AMDKFD_IOC_IMPORT_DMABUF, &import));
	buffer = (struct kt_buffer){ kt_gpu(0), { import.va_addr }, 2 * SIZE, import.handle };
	ASSERT_EQ(0, kt_map(&buffer, buffer.gpu));
	kt_pattern_fill(memory, SIZE, 4);
	kt_copy(queue, buffer.address + SIZE, buffer.address, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(memory + SIZE, SIZE, 4));
	EXPECT_RESULT("free", 0, kt_unmap(&buffer, buffer.gpu) ?: kt_free(&buffer));
}

TEST_HARNESS_MAIN
