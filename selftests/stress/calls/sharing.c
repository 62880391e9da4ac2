// SPDX-License-Identifier: GPL-2.0
/* Actions that share buffers: as dma-bufs, as GEM handles, and by name. */
#include <drm/amdgpu_drm.h>
#include <fcntl.h>
#include <string.h>

#include "calls.h"

static struct pool gem_handles[KT_MAX_GPUS];

static uint32_t *any_ipc_name(void)
{
	return shared->ipc_names[random_below(COUNT_OF(shared->ipc_names))];
}

struct pool *gem_handles_of(const struct kt_gpu *gpu)
{
	return &gem_handles[gpu - kt_gpu(0)];
}

static void export_dmabuf(void)
{
	struct kfd_ioctl_export_dmabuf_args args = { .handle = any_slot()->handle,
						     .flags = O_CLOEXEC };

	if (call(kt_fd(), AMDKFD_IOC_EXPORT_DMABUF, &args))
		keep_descriptor(&dmabufs, args.dmabuf_fd);
}

static void dmabuf_info(void)
{
	CALL(GET_DMABUF_INFO, get_dmabuf_info, .dmabuf_fd = pick(&dmabufs));
}

static void import_dmabuf(void)
{
	struct slot *slot = vacate_slot();
	struct kfd_ioctl_import_dmabuf_args args = {
		.va_addr = slot->address,
		.gpu_id = any_gpu()->id,
		.dmabuf_fd = pick(&dmabufs),
	};

	if (call(kt_fd(), AMDKFD_IOC_IMPORT_DMABUF, &args))
		slot->handle = args.handle;
}

static void export_name(void)
{
	struct slot *slot = any_slot();
	struct kfd_ioctl_ipc_export_handle_args args = { .handle = slot->handle,
							 .gpu_id = slot->gpu->id };

	if (call(kt_fd(), AMDKFD_IOC_IPC_EXPORT_HANDLE, &args))
		memcpy(any_ipc_name(), args.share_handle, sizeof(args.share_handle));
}

static void import_name(void)
{
	struct slot *slot = vacate_slot();
	struct kt_gpu *gpu = any_gpu();
	struct kfd_ioctl_ipc_import_handle_args args = { .va_addr = slot->address,
							 .gpu_id = gpu->id };

	memcpy(args.share_handle, any_ipc_name(), sizeof(args.share_handle));
	if (call(kt_fd(), AMDKFD_IOC_IPC_IMPORT_HANDLE, &args))
		*slot = (struct slot){ slot->address, KT_PAGE, args.handle, args.mmap_offset, gpu };
}

static void keep_handle(struct kt_gpu *gpu, uint32_t handle)
{
	call(gpu->render_fd, DRM_IOCTL_GEM_CLOSE,
	     &(struct drm_gem_close){ keep(gem_handles_of(gpu), handle) });
}

static void gem_create(void)
{
	struct drm_amdgpu_gem_userptr user = { any_slot()->address, KT_PAGE, random_below(16) };
	union drm_amdgpu_gem_create own = { { one_in(2) ? KT_PAGE : any_size(), 0, 1 << random_below(3) } };
	struct kt_gpu *gpu = any_gpu();

	if (call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_USERPTR, &user))
		keep_handle(gpu, user.handle);
	if (call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_CREATE, &own))
		keep_handle(gpu, own.out.handle);
}

static void gem_describe(void)
{
	struct kt_gpu *gpu = any_gpu();
	uint32_t handle = pick(gem_handles_of(gpu));

	call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_OP,
	     &(struct drm_amdgpu_gem_op){ handle, random_below(3), (uintptr_t)scratch(), 8 });
	call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_LIST_HANDLES,
	     &(struct drm_amdgpu_gem_list_handles){ (uintptr_t)scratch(), 32 });
	call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE,
	     &(union drm_amdgpu_gem_wait_idle){ { handle } });
}

static void gem_import(void)
{
	struct drm_prime_handle args = { .fd = pick(&dmabufs) };
	struct kt_gpu *gpu = any_gpu();

	if (call(gpu->render_fd, DRM_IOCTL_PRIME_FD_TO_HANDLE, &args))
		keep_handle(gpu, args.handle);
}

static void gem_export(void)
{
	struct kt_gpu *gpu = any_gpu();
	struct drm_prime_handle args = { pick(gem_handles_of(gpu)), one_in(2) ? DRM_RDWR : 0 };

	if (call(gpu->render_fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &args))
		keep_descriptor(&dmabufs, args.fd);
}

static void gem_offset(void)
{
	struct kt_gpu *gpu = any_gpu();
	union drm_amdgpu_gem_mmap args = { .in.handle = pick(gem_handles_of(gpu)) };

	if (call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_MMAP, &args))
		any_slot()->offset = args.out.addr_ptr;
}

static void gem_change_mapping(void)
{
	struct kt_gpu *gpu = any_gpu();
	struct drm_amdgpu_gem_va args = {
		.handle = pick(gem_handles_of(gpu)),
		.operation = ANY_OF(uint32_t, AMDGPU_VA_OP_MAP, AMDGPU_VA_OP_UNMAP,
				    AMDGPU_VA_OP_CLEAR, AMDGPU_VA_OP_REPLACE),
		.flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE,
		.offset_in_bo = random_below(2) * KT_PAGE,
		.map_size = KT_PAGE,
	};

	/* The end of a slot, which its own buffer seldom reaches. */
	args.va_address = SLOTS_START + (1 + args.handle % 16) * SLOT_SIZE - KT_PAGE;
	call(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_VA, &args);
}

const struct action sharing_actions[] = {
	{ export_dmabuf, 5 },
	{ dmabuf_info, 5 },
	{ import_dmabuf, 3 },
	{ export_name, 5 },
	{ import_name, 3 },
	{ gem_create, 4 },
	{ gem_describe, 2 },
	{ gem_import, 5 },
	{ gem_export, 2 },
	{ gem_offset, 3 },
	{ gem_change_mapping, 10 },
	{}
};
