// SPDX-License-Identifier: GPL-2.0
/* Actions that dump the process, restore it in a child, and make secondary contexts. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"
#include "kt_checkpoint.h"

#define HEADER_SIZE 56

static int restore_spoilt(void *argument)
{
	struct kt_image *image = argument;
	/* The buffers' records could ask for sizes that are valid and only take long. */
	size_t skipped = HEADER_SIZE + 32 * image->args.num_devices + 40 * image->args.num_bos;
	size_t rest = image->args.priv_data_size - skipped;

	for (int i = random_below(4); i; i--) {
		if (rest >= 8 && !one_in(4))
			spoil_field(image->private + skipped, one_in(2) && rest > 1024 ? 1024 : rest);
		else
			spoil_field(image->private, HEADER_SIZE);
	}
	kt_seal(image);
	if (counted(kt_restore(image)) && counted(KT_CRIU(RESUME, .pid = getpid())))
		kt_sleep_ms(random_below(20));
	return 0;
}

static void dump(void)
{
	static __thread struct kt_image *image;
	struct kfd_ioctl_criu_args args = { .op = KFD_CRIU_OP_PROCESS_INFO };
	bool is_dumped = false;

	image = image ?: kt_shared(sizeof(*image));
	if (counted(kt_ioctl(AMDKFD_IOC_CRIU_OP, &args)) && args.num_bos <= KT_IMAGE_BUFFERS &&
	    args.priv_data_size <= sizeof(image->private)) {
		image->args = args;
		args = kt_criu_args(image, KFD_CRIU_OP_CHECKPOINT);
		is_dumped = counted(kt_ioctl(AMDKFD_IOC_CRIU_OP, &args));
		for (uint32_t i = 0; is_dumped && i < args.num_bos; i++)
			close(image->buffers[i].dmabuf_fd);
	}
	CALL(CRIU_OP, criu, .op = KFD_CRIU_OP_UNPAUSE);
	if (is_dumped)
		kt_join_within(kt_spawn(restore_spoilt, image), 6 * KT_DEADLINE_MS);
}

/* The fuzzer's own process shares buffers most of the time, and so is seldom dumped. */
static int dump_a_job(void *unused)
{
	struct kt_gpu *gpu = kt_gpu(random_below(kt_gpu_count()));

	kt_job_append(kt_queue(gpu, ANY_OF(uint32_t, KT_AQL, KT_PM4)), 1, false);
	kt_queue(gpu, KT_SDMA);
	for (int i = 0; i < 4; i++)
		dump();
	return 0;
}

static void checkpoint(void)
{
	if (one_in(10))
		kt_join_within(kt_spawn(dump_a_job, NULL), 6 * KT_DEADLINE_MS);
	else
		dump();
}

static void use_a_secondary_context(void)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args buffer = {
		any_slot()->address, any_size(), .gpu_id = any_gpu()->id,
		.flags = ANY_OF(uint32_t, KT_GTT, KT_VRAM, KT_USERPTR),
	};
	int fd = open("/dev/kfd", O_RDWR), render = kt_open_render_node(any_gpu()->node);

	for (int i = 1 + one_in(4); i; i--)
		counted(kt_ioctl_on(fd, AMDKFD_IOC_CREATE_PROCESS, NULL));
	call(fd, AMDKFD_IOC_ACQUIRE_VM, &(struct kfd_ioctl_acquire_vm_args){ render, buffer.gpu_id });
	call(fd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &buffer);
	call(fd, AMDKFD_IOC_CREATE_EVENT, &(struct kfd_ioctl_create_event_args){ .event_type = 1 });
	close(render);
	close(fd);
}

const struct action checkpoint_actions[] = {
	{ checkpoint, 1 },
	{ use_a_secondary_context, 1 },
	{}
};
