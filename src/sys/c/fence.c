// SPDX-License-Identifier: GPL-2.0
/* Shims for fences, reservation objects and sync objects. */

#include <drm/drm_syncobj.h>
#include <linux/dma-resv.h>
#include <linux/sync_file.h>

#include "shim.h"

shim void rkfd_fence_get(struct dma_fence *fence)
{
	dma_fence_get(fence);
}

shim void rkfd_fence_put(struct dma_fence *fence)
{
	dma_fence_put(fence);
}

shim void rkfd_fence_set_error(struct dma_fence *fence, int error)
{
	dma_fence_set_error(fence, error);
}

shim struct dma_fence_chain *rkfd_fence_chain_alloc(void)
{
	return dma_fence_chain_alloc();
}

shim void rkfd_fence_chain_free(struct dma_fence_chain *chain)
{
	dma_fence_chain_free(chain);
}

shim struct file *rkfd_sync_file_create(struct dma_fence *fence)
{
	struct sync_file *sync_file = sync_file_create(fence);

	return sync_file ? sync_file->file : NULL;
}

shim void rkfd_syncobj_put(struct drm_syncobj *syncobj)
{
	drm_syncobj_put(syncobj);
}

shim void rkfd_resv_ticket_init(struct ww_acquire_ctx *ticket)
{
	ww_acquire_init(ticket, &reservation_ww_class);
}

shim void rkfd_resv_ticket_fini(struct ww_acquire_ctx *ticket)
{
	ww_acquire_fini(ticket);
}

shim int rkfd_resv_lock(struct dma_resv *resv, struct ww_acquire_ctx *ticket, bool contended)
{
	return contended ? dma_resv_lock_slow_interruptible(resv, ticket) :
			   dma_resv_lock_interruptible(resv, ticket);
}

shim void rkfd_resv_unlock(struct dma_resv *resv)
{
	dma_resv_unlock(resv);
}
