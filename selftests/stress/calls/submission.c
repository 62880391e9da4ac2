// SPDX-License-Identifier: GPL-2.0
/* Actions that submit commands through the render node, and follow their fences. */
#include <drm/amdgpu_drm.h>

#include "calls.h"

static struct pool contexts, lists, syncobjs, fence_files;

static int node(void)
{
	return kt_gpu(0)->render_fd;
}

static uint32_t any_engine(void)
{
	return ANY_OF(uint32_t, AMDGPU_HW_IP_DMA, AMDGPU_HW_IP_COMPUTE);
}

static struct drm_amdgpu_fence any_fence(void)
{
	return (struct drm_amdgpu_fence){ pick(&contexts), any_engine(), .seq_no = one_in(2) ? ~0ull : 1 };
}

static void context(void)
{
	union drm_amdgpu_ctx args = { { 1 + random_below(6), .ctx_id = pick(&contexts) } };
	bool creates = args.in.op == AMDGPU_CTX_OP_ALLOC_CTX;

	if (call(node(), DRM_IOCTL_AMDGPU_CTX, &args) && creates)
		call(node(), DRM_IOCTL_AMDGPU_CTX, &(union drm_amdgpu_ctx){
			{ AMDGPU_CTX_OP_FREE_CTX, .ctx_id = keep(&contexts, args.out.alloc.ctx_id) }
		});
}

static struct drm_amdgpu_bo_list_in any_list(struct drm_amdgpu_bo_list_entry entries[2])
{
	for (int i = 0; i < 2; i++)
		entries[i].bo_handle = pick(gem_handles_of(kt_gpu(0)));
	return (struct drm_amdgpu_bo_list_in){
		random_below(3), pick(&lists), random_below(3), sizeof(*entries), (uintptr_t)entries
	};
}

static void list(void)
{
	union drm_amdgpu_bo_list args = { any_list(scratch()) };

	if (call(node(), DRM_IOCTL_AMDGPU_BO_LIST, &args))
		keep(&lists, args.out.list_handle);
}

static void syncobj(void)
{
	struct drm_syncobj_create args = { .flags = one_in(2) };

	if (call(node(), DRM_IOCTL_SYNCOBJ_CREATE, &args))
		call(node(), DRM_IOCTL_SYNCOBJ_DESTROY,
		     &(struct drm_syncobj_destroy){ keep(&syncobjs, args.handle) });
}

/* An indirect buffer of whatever a slot holds, and one chunk of another kind. */
static void submit(void)
{
	struct request {
		uint64_t addresses[2];
		struct drm_amdgpu_cs_chunk chunks[2];
		struct drm_amdgpu_cs_chunk_ib buffer;
		union {
			struct drm_amdgpu_cs_chunk_fence user_fence;
			struct drm_amdgpu_fence dependency;
			struct drm_amdgpu_cs_chunk_syncobj point;
			struct drm_amdgpu_bo_list_in list;
		} data;
		struct drm_amdgpu_bo_list_entry entries[2];
	} *request = scratch();
	uint32_t kind = AMDGPU_CHUNK_ID_FENCE + random_below(8), size = sizeof(request->data);

	*request = (struct request){
		.addresses = { (uintptr_t)&request->chunks[0], (uintptr_t)&request->chunks[1] },
		.chunks = { { AMDGPU_CHUNK_ID_IB, sizeof(request->buffer) / 4, (uintptr_t)&request->buffer } },
		.buffer = { .va_start = any_slot()->address, .ib_bytes = one_in(4) ? 256 : 0,
			    .ip_type = any_engine() },
	};
	switch (kind) {
	case AMDGPU_CHUNK_ID_FENCE:
		request->data.user_fence.handle = pick(gem_handles_of(kt_gpu(0)));
		break;
	case AMDGPU_CHUNK_ID_DEPENDENCIES:
	case AMDGPU_CHUNK_ID_SCHEDULED_DEPENDENCIES:
		request->data.dependency = (struct drm_amdgpu_fence){ any_engine(), 0, 0, pick(&contexts), ~0ull };
		break;
	case AMDGPU_CHUNK_ID_BO_HANDLES:
		request->data.list = any_list(request->entries);
		break;
	default:
		request->data.point = (struct drm_amdgpu_cs_chunk_syncobj){ pick(&syncobjs), 0, random_below(3) };
		size = kind < AMDGPU_CHUNK_ID_BO_HANDLES ? sizeof(uint32_t) : sizeof(request->data.point);
	}
	request->chunks[1] = (struct drm_amdgpu_cs_chunk){ kind, size / 4, (uintptr_t)&request->data };
	if (one_in(4))
		spoil_field(request, sizeof(*request));
	call(node(), DRM_IOCTL_AMDGPU_CS, &(union drm_amdgpu_cs){
		{ pick(&contexts), one_in(4) ? pick(&lists) : 0, 2, 0, (uintptr_t)request->addresses }
	});
}

static void follow(void)
{
	struct drm_amdgpu_fence *fences = scratch(), one = any_fence();
	union drm_amdgpu_fence_to_handle convert = { { one, AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD } };

	fences[0] = fences[1] = any_fence();
	call(node(), DRM_IOCTL_AMDGPU_WAIT_CS,
	     &(union drm_amdgpu_wait_cs){ { one.seq_no, -one_in(2), one.ip_type, .ctx_id = one.ctx_id } });
	call(node(), DRM_IOCTL_AMDGPU_WAIT_FENCES,
	     &(union drm_amdgpu_wait_fences){ { (uintptr_t)fences, 2, one_in(2) } });
	/* A spoiled call might give a handle, which is no descriptor to close. */
	if (counted(kt_ioctl_on(node(), DRM_IOCTL_AMDGPU_FENCE_TO_HANDLE, &convert)))
		keep_descriptor(&fence_files, convert.out.handle);
}

const struct action submission_actions[] = {
	{ context, 6 },
	{ list, 3 },
	{ syncobj, 2 },
	{ submit, 15 },
	{ follow, 4 },
	{}
};
