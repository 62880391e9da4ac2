// SPDX-License-Identifier: GPL-2.0
/* GEM objects, sync objects and command submission. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kt_render.h"

#define COMMANDS_SIZE (64 * KT_KIB)
/* Buffers start and end at multiples of this many dwords. */
#define ALIGNMENT 64
#define PM4_NOP 0xffff1000
#define SDMA_NOP 0

int kt_render_node(void)
{
	return kt_open_render_node(kt_gpu_node(0));
}

uint64_t kt_deadline(unsigned int ms)
{
	return kt_now_ns() + ms * 1000000ull;
}

struct drm_amdgpu_gem_va kt_gem_va(const struct kt_gem *gem, uint32_t operation)
{
	return (struct drm_amdgpu_gem_va){
		.handle = gem->handle,
		.operation = operation,
		.flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE | AMDGPU_VM_PAGE_EXECUTABLE,
		.va_address = gem->address,
		.map_size = gem->size,
	};
}

struct kt_gem kt_gem_map(int fd, uint32_t handle, size_t size)
{
	struct kt_gem gem = { fd, handle, { (uintptr_t)kt_reserve(size) }, size };
	struct drm_amdgpu_gem_va map = kt_gem_va(&gem, AMDGPU_VA_OP_MAP);

	KT_MUST(kt_ioctl_on(fd, DRM_IOCTL_AMDGPU_GEM_VA, &map));
	return gem;
}

struct kt_gem kt_gem(int fd, size_t size, uint32_t domain)
{
	union drm_amdgpu_gem_create create = {
		.in = { size, KT_PAGE, domain, AMDGPU_GEM_CREATE_VRAM_CLEARED }
	};
	union drm_amdgpu_gem_mmap place = {};
	struct kt_gem gem;

	KT_MUST(kt_ioctl_on(fd, DRM_IOCTL_AMDGPU_GEM_CREATE, &create));
	gem = kt_gem_map(fd, create.out.handle, size);
	if (domain == KT_GEM_VRAM)
		return gem;
	place.in.handle = gem.handle;
	KT_MUST(kt_ioctl_on(fd, DRM_IOCTL_AMDGPU_GEM_MMAP, &place));
	if (mmap(gem.cpu, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
		 place.out.addr_ptr) == MAP_FAILED)
		kt_die("cannot map a GEM object: %m");
	return gem;
}

struct kt_gem kt_gem_import(int fd, int dmabuf, size_t size)
{
	struct drm_prime_handle prime = { .fd = dmabuf };

	KT_MUST(kt_ioctl_on(fd, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime));
	return kt_gem_map(fd, prime.handle, size);
}

int kt_gem_export(const struct kt_gem *gem)
{
	struct drm_prime_handle prime = { gem->handle, O_CLOEXEC | O_RDWR };

	KT_MUST(kt_ioctl_on(gem->fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime));
	return prime.fd;
}

uint32_t kt_syncobj(int fd)
{
	struct drm_syncobj_create create = {};

	KT_MUST(kt_ioctl_on(fd, DRM_IOCTL_SYNCOBJ_CREATE, &create));
	return create.handle;
}

int kt_syncobj_wait(int fd, uint32_t handle, uint64_t point, unsigned int ms)
{
	return KT_DRM(fd, SYNCOBJ_TIMELINE_WAIT, struct drm_syncobj_timeline_wait,
		      .handles = (uintptr_t)&handle, .points = (uintptr_t)&point,
		      .timeout_nsec = kt_deadline(ms), .count_handles = 1,
		      .flags = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT);
}

struct kt_ring *kt_ring(int fd, uint32_t type)
{
	union drm_amdgpu_ctx create = { .in.op = AMDGPU_CTX_OP_ALLOC_CTX };
	struct kt_gem commands = kt_gem(fd, COMMANDS_SIZE, KT_GEM_GTT);
	struct kt_ring *ring = malloc(sizeof(*ring));

	if (!ring)
		kt_die("malloc: %m");
	KT_MUST(kt_ioctl_on(fd, DRM_IOCTL_AMDGPU_CTX, &create));
	*ring = (struct kt_ring){
		.fd = fd,
		.context = create.out.alloc.ctx_id,
		.ip_type = type == KT_SDMA ? AMDGPU_HW_IP_DMA : AMDGPU_HW_IP_COMPUTE,
		.commands.args = { .queue_type = type, .ring_size = COMMANDS_SIZE },
		.commands.ring.address = commands.address,
		.scratch = kt_gem(fd, KT_PAGE, KT_GEM_GTT),
	};
	/* It never fills: kt_ring_submit() moves it on. */
	ring->commands.read_pointer = kt_shared(sizeof(uint64_t));
	kt_ring_use(ring, &commands);
	kt_ring_use(ring, &ring->scratch);
	return ring;
}

void kt_ring_use(struct kt_ring *ring, const struct kt_gem *gem)
{
	if (ring->listed == KT_MAX_LISTED)
		kt_die("a ring lists too many buffers");
	ring->list[ring->listed++].bo_handle = gem->handle;
}

void kt_ring_store(struct kt_ring *ring, unsigned int word, uint32_t value)
{
	(ring->ip_type == AMDGPU_HW_IP_DMA ? kt_sdma_fence : kt_pm4_write)
		(&ring->commands, (uintptr_t)&ring->scratch.words[word], value);
}

void kt_ring_await(struct kt_ring *ring, unsigned int word, uint32_t value)
{
	(ring->ip_type == AMDGPU_HW_IP_DMA ? kt_sdma_wait : kt_pm4_wait)
		(&ring->commands, (uintptr_t)&ring->scratch.words[word], value);
}

void kt_ring_chunk(struct kt_ring *ring, uint32_t id, const void *data, size_t size)
{
	if (ring->chunk_count == KT_MAX_CHUNKS)
		kt_die("a submission has too many chunks");
	ring->chunks[ring->chunk_count++] =
		(struct drm_amdgpu_cs_chunk){ id, size / sizeof(uint32_t), (uintptr_t)data };
}

/* Ends the indirect buffer, and begins the next. */
static struct drm_amdgpu_cs_chunk_ib take_commands(struct kt_ring *ring)
{
	struct kt_queue *commands = &ring->commands;
	bool is_sdma = commands->args.queue_type == KT_SDMA;
	uint64_t start = *commands->read_pointer * (is_sdma ? 1 : sizeof(uint32_t)), end;

	do
		KT_EMIT(commands, is_sdma ? SDMA_NOP : PM4_NOP);
	while (commands->written % ALIGNMENT);
	end = commands->written * sizeof(uint32_t);
	*commands->read_pointer = is_sdma ? end : commands->written;
	return (struct drm_amdgpu_cs_chunk_ib){
		.va_start = commands->ring.address + start % COMMANDS_SIZE,
		.ib_bytes = end - start,
		.ip_type = ring->ip_type,
		.ring = ring->index,
	};
}

int kt_ring_submit(struct kt_ring *ring)
{
	struct drm_amdgpu_cs_chunk_ib buffer = take_commands(ring);
	struct drm_amdgpu_bo_list_in list = {
		.bo_number = ring->listed,
		.bo_info_size = sizeof(*ring->list),
		.bo_info_ptr = (uintptr_t)ring->list,
	};
	uint64_t chunks[KT_MAX_CHUNKS];
	union drm_amdgpu_cs submit = { .in = { .ctx_id = ring->context, .chunks = (uintptr_t)chunks } };
	int result;

	kt_ring_chunk(ring, AMDGPU_CHUNK_ID_IB, &buffer, sizeof(buffer));
	kt_ring_chunk(ring, AMDGPU_CHUNK_ID_BO_HANDLES, &list, sizeof(list));
	for (; submit.in.num_chunks < ring->chunk_count; submit.in.num_chunks++)
		chunks[submit.in.num_chunks] = (uintptr_t)&ring->chunks[submit.in.num_chunks];
	ring->chunk_count = 0;
	result = kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_CS, &submit);
	if (!result)
		ring->submitted = submit.out.handle;
	return result;
}

int kt_ring_wait(const struct kt_ring *ring, uint64_t number, unsigned int ms)
{
	union drm_amdgpu_wait_cs wait = {
		.in = { number, kt_deadline(ms), ring->ip_type, 0, ring->index, ring->context }
	};

	return kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_WAIT_CS, &wait) ?: wait.out.status ? -EBUSY : 0;
}

int kt_ring_run(struct kt_ring *ring)
{
	return kt_ring_submit(ring) ?: kt_ring_wait(ring, ring->submitted, KT_DEADLINE_MS);
}

struct drm_amdgpu_fence kt_ring_fence(const struct kt_ring *ring)
{
	return (struct drm_amdgpu_fence){ ring->context, ring->ip_type, 0, ring->index, ring->submitted };
}

uint64_t kt_ring_state(const struct kt_ring *ring)
{
	union drm_amdgpu_ctx query = { .in = { AMDGPU_CTX_OP_QUERY_STATE2, 0, ring->context } };

	KT_MUST(kt_ioctl_on(ring->fd, DRM_IOCTL_AMDGPU_CTX, &query));
	return query.out.state.flags;
}
