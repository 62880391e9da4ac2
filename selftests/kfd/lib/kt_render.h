/* SPDX-License-Identifier: GPL-2.0 */
/* A client of the render node, in the manner of kt.h. */
#ifndef KT_RENDER_H
#define KT_RENDER_H

#include <drm/amdgpu_drm.h>

#include "kt.h"

#define KT_GEM_GTT AMDGPU_GEM_DOMAIN_GTT
#define KT_GEM_VRAM AMDGPU_GEM_DOMAIN_VRAM

/* KT_DRM(fd, SYNCOBJ_RESET, struct drm_syncobj_array, .handles = ...) */
#define KT_DRM(fd, request, type, ...) kt_ioctl_on(fd, DRM_IOCTL_##request, &(type){ __VA_ARGS__ })

/* A new file of the first GPU's render node. */
int kt_render_node(void);

/* The time @ms from now, as DRM takes a deadline. */
uint64_t kt_deadline(unsigned int ms);

/* A GEM object, with one address for the CPU and the GPU. */
struct kt_gem {
	int fd;
	uint32_t handle;
	union {
		uint64_t address;
		void *cpu;
		uint32_t *words;
	};
	size_t size;
};

/* Makes an object and maps it. VRAM is not mapped for the CPU. */
struct kt_gem kt_gem(int fd, size_t size, uint32_t domain);
/* Maps a handle on the GPU alone, at a new address. */
struct kt_gem kt_gem_map(int fd, uint32_t handle, size_t size);
/* Imports a dma-buf, and maps it so. */
struct kt_gem kt_gem_import(int fd, int dmabuf, size_t size);
int kt_gem_export(const struct kt_gem *gem);
/* GEM_VA's arguments for the whole object. */
struct drm_amdgpu_gem_va kt_gem_va(const struct kt_gem *gem, uint32_t operation);

uint32_t kt_syncobj(int fd);
/* Point 0 is that of a binary object. Expiry gives -ETIME. */
int kt_syncobj_wait(int fd, uint32_t handle, uint64_t point, unsigned int ms);

#define KT_MAX_CHUNKS 8
#define KT_MAX_LISTED 8

/* One ring of a context, and its next submission. */
struct kt_ring {
	int fd;
	uint32_t context, ip_type, index;
	/* Takes packets as a queue does, into an indirect buffer. It is never started. */
	struct kt_queue commands;
	uint64_t submitted;
	/* One page, which every submission may use. */
	struct kt_gem scratch;
	struct drm_amdgpu_bo_list_entry list[KT_MAX_LISTED];
	unsigned int listed;
	struct drm_amdgpu_cs_chunk chunks[KT_MAX_CHUNKS];
	unsigned int chunk_count;
};

/* Ring 0 of a new context. @type is KT_SDMA or KT_PM4. Kernels need kt_gpu(0)'s render node. */
struct kt_ring *kt_ring(int fd, uint32_t type);
/* Lists @gem in this and all later submissions. */
void kt_ring_use(struct kt_ring *ring, const struct kt_gem *gem);
/* Append packets that store a word of the scratch page, or wait until it is @value. */
void kt_ring_store(struct kt_ring *ring, unsigned int word, uint32_t value);
void kt_ring_await(struct kt_ring *ring, unsigned int word, uint32_t value);
/* Adds a chunk to the next submission. @data has to last until then. */
void kt_ring_chunk(struct kt_ring *ring, uint32_t id, const void *data, size_t size);
#define KT_CHUNK(ring, id, type, ...) \
	kt_ring_chunk(ring, AMDGPU_CHUNK_ID_##id, &(type){ __VA_ARGS__ }, sizeof(type))
/* Submits what has been appended, and stores its number in @ring->submitted. */
int kt_ring_submit(struct kt_ring *ring);
/* Waits for a submission. Expiry gives -EBUSY, since a hang gives -ETIME. */
int kt_ring_wait(const struct kt_ring *ring, uint64_t number, unsigned int ms);
/* Both steps at once. */
int kt_ring_run(struct kt_ring *ring);
struct drm_amdgpu_fence kt_ring_fence(const struct kt_ring *ring);
/* The flags of AMDGPU_CTX_OP_QUERY_STATE2. */
uint64_t kt_ring_state(const struct kt_ring *ring);

#endif
