// SPDX-License-Identifier: GPL-2.0
/* Dumping and restoring. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kt_checkpoint.h"

#define CHECKSUM_OFFSET 8

static uint8_t *views[KT_IMAGE_BUFFERS];

struct kfd_ioctl_criu_args kt_criu_args(struct kt_image *image, uint32_t op)
{
	struct kfd_ioctl_criu_args args = image->args;

	args.op = op;
	args.devices = (uintptr_t)image->devices;
	args.bos = (uintptr_t)image->buffers;
	args.priv_data = (uintptr_t)image->private;
	return args;
}

/* Copies each buffer through its dma-buf, and leaves that mapped. */
static void copy_contents(struct kt_image *image, bool to_image)
{
	uint8_t *saved = image->contents;

	for (uint32_t i = 0; i < image->args.num_bos; i++) {
		const struct kfd_criu_bo_bucket *it = &image->buffers[i];

		if (it->dmabuf_fd == KFD_INVALID_FD)
			continue;
		views[i] = mmap(NULL, it->size, PROT_READ | PROT_WRITE, MAP_SHARED, it->dmabuf_fd, 0);
		if (views[i] == MAP_FAILED)
			kt_die("cannot map buffer %u: %m", i);
		memcpy(to_image ? saved : views[i], to_image ? views[i] : saved, it->size);
		saved += it->size;
		close(it->dmabuf_fd);
	}
	image->size = saved - (uint8_t *)image;
}

int kt_dump(struct kt_image *image, const struct kt_job *job)
{
	struct kfd_ioctl_criu_args args;
	int result;

	image->control = (uintptr_t)job->control;
	image->signal = (uintptr_t)job->done;
	image->args.op = KFD_CRIU_OP_PROCESS_INFO;
	result = kt_ioctl(AMDKFD_IOC_CRIU_OP, &image->args);
	args = kt_criu_args(image, KFD_CRIU_OP_CHECKPOINT);
	result = result ?: kt_ioctl(AMDKFD_IOC_CRIU_OP, &args);
	if (!result)
		copy_contents(image, true);
	return result;
}

void kt_seal(struct kt_image *image)
{
	uint32_t crc = ~0;

	for (size_t i = CHECKSUM_OFFSET + 4; i < image->args.priv_data_size; i++) {
		crc ^= image->private[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
	}
	crc = ~crc;
	memcpy(image->private + CHECKSUM_OFFSET, &crc, 4);
}

int kt_restore(struct kt_image *image)
{
	struct kfd_ioctl_criu_args args = kt_criu_args(image, KFD_CRIU_OP_RESTORE);
	int result;

	for (unsigned int i = 0; i < kt_gpu_count(); i++) {
		image->devices[i].actual_gpu_id = kt_node_gpu_id(kt_gpu_node(i));
		image->devices[i].drm_fd = kt_open_render_node(kt_gpu_node(i));
	}
	result = kt_ioctl(AMDKFD_IOC_CRIU_OP, &args);
	for (unsigned int i = 0; i < kt_gpu_count(); i++)
		close(image->devices[i].drm_fd);
	return result;
}

struct kt_job kt_restore_contents(struct kt_image *image, unsigned int workgroups)
{
	struct kt_control *control;

	copy_contents(image, false);
	control = kt_restored_view(image, image->control);
	return (struct kt_job){ control, (void *)(control + 1), kt_restored_view(image, image->signal),
				workgroups };
}

void *kt_restored_view(const struct kt_image *image, uint64_t address)
{
	for (uint32_t i = 0; i < image->args.num_bos; i++)
		if (address - image->buffers[i].addr < image->buffers[i].size)
			return views[i] + (address - image->buffers[i].addr);
	kt_die("no buffer has %#lx", address);
}
