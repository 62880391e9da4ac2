/* SPDX-License-Identifier: GPL-2.0 */
/* Does what criu does with CRIU_OP, for a process that dumps or restores itself. */
#ifndef KT_CHECKPOINT_H
#define KT_CHECKPOINT_H

#include "kt.h"

#define KT_CRIU(name, ...) KT_IOCTL(CRIU_OP, criu, .op = KFD_CRIU_OP_##name, __VA_ARGS__)
#define KT_IMAGE_BUFFERS 64

/* One is stored as a test, so its layout stays. */
struct kt_image {
	/* The bytes of it that are in use. */
	uint64_t size;
	struct kfd_ioctl_criu_args args;
	struct kfd_criu_device_bucket devices[KT_MAX_GPUS];
	struct kfd_criu_bo_bucket buffers[KT_IMAGE_BUFFERS];
	/* What the dumped process wants the restored one to know. */
	uint64_t control, signal, notes[6];
	uint8_t private[128 * KT_KIB];
	uint8_t contents[32 * KT_MIB];
};

/* The arguments of @op, with the arrays of @image. */
struct kfd_ioctl_criu_args kt_criu_args(struct kt_image *image, uint32_t op);
/* Dumps the caller in the middle of @job, and leaves it paused. */
int kt_dump(struct kt_image *image, const struct kt_job *job);
/* Gives private data that has been edited the right checksum. */
void kt_seal(struct kt_image *image);
/* RESTORE alone, on this machine's GPUs in their order. */
int kt_restore(struct kt_image *image);
/* Fills the restored buffers, and returns the job of @workgroups. It waits for RESUME. */
struct kt_job kt_restore_contents(struct kt_image *image, unsigned int workgroups);
/* After that, where the CPU finds a GPU address. */
void *kt_restored_view(const struct kt_image *image, uint64_t address);

#endif
