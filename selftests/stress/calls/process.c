// SPDX-License-Identifier: GPL-2.0
/* Actions on a process's set-up and its files, and calls that follow no pattern. */
#include <drm/amdgpu_drm.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"

static struct pool device_files;

static void inquire(void)
{
	uintptr_t out = (uintptr_t)scratch();

	switch (random_below(5)) {
	case 0:
		CALL(GET_VERSION, get_version);
		break;
	case 1:
		CALL(GET_CLOCK_COUNTERS, get_clock_counters, .gpu_id = any_gpu()->id);
		break;
	case 2:
		CALL(GET_PROCESS_APERTURES_NEW, get_process_apertures_new, out, random_below(4));
		break;
	case 3:
		CALL(GET_TILE_CONFIG, get_tile_config, .gpu_id = any_gpu()->id);
		break;
	default:
		call(kt_fd(), RKFD_IOC_QUERY, &(struct rkfd_ioctl_query_args){
			out, random_below(128), random_below(8), any_gpu()->id
		});
	}
}

static void configure(void)
{
	uint32_t gpu_id = any_gpu()->id;

	switch (random_below(4)) {
	case 0:
		CALL(SET_MEMORY_POLICY, set_memory_policy, .gpu_id = gpu_id);
		break;
	case 1:
		CALL(SET_SCRATCH_BACKING_VA, set_scratch_backing_va, any_slot()->address, gpu_id);
		break;
	case 2:
		CALL(SET_XNACK_MODE, set_xnack_mode, random_below(3) - 1);
		/* A process that has queues cannot get its runtime back. */
		if (one_in(50))
			CALL(RUNTIME_ENABLE, runtime_enable, .mode_mask = one_in(2));
		break;
	default:
		CALL(ACQUIRE_VM, acquire_vm, one_in(2) ? any_gpu()->render_fd : pick(&device_files),
		     gpu_id);
	}
}

static void set_trap_handler(void)
{
	CALL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = any_gpu()->id);
}

static void query_render_node(void)
{
	call(any_gpu()->render_fd, DRM_IOCTL_AMDGPU_INFO, &(struct drm_amdgpu_info){
		.return_pointer = (uintptr_t)scratch(),
		.return_size = random_below(KT_PAGE),
		.query = ANY_OF(uint32_t, AMDGPU_INFO_ACCEL_WORKING, AMDGPU_INFO_DEV_INFO,
				AMDGPU_INFO_READ_MMR_REG),
		.read_mmr_reg = { 0x263e, 1 },
	});
}

static void describe_gpu(void)
{
	call(any_gpu()->render_fd, RKFD_IOC_STATUS, &(struct rkfd_ioctl_status_args){
		(uintptr_t)scratch(), random_below(2 * KT_PAGE), one_in(2) ? getpid() : 0
	});
}

static void read_fdinfo(void)
{
	counted(kt_read_file(scratch(), KT_PAGE, "/proc/self/fdinfo/%d", any_gpu()->render_fd));
}

static void listen_for_smi_events(void)
{
	struct kfd_ioctl_smi_events_args args = { any_gpu()->id };
	uint64_t mask = random_bits();

	if (!call(kt_fd(), AMDKFD_IOC_SMI_EVENTS, &args))
		return;
	counted(write(args.anon_fd, &mask, one_in(4) ? random_below(8) : 8));
	counted(fcntl(args.anon_fd, F_SETFL, O_NONBLOCK));
	counted(read(args.anon_fd, scratch(), random_below(KT_PAGE)));
	keep_descriptor(&device_files, args.anon_fd);
}

/* Reaches the ioctls that no other action knows. */
static void call_any_number(void)
{
	uint32_t args[32], gpu_id = any_gpu()->id;
	unsigned int number = random_below(one_in(4) ? 256 : AMDKFD_COMMAND_END);
	int fd = ANY_OF(int, kt_fd(), kt_fd(), any_gpu()->render_fd, pick(&device_files));

	/* This would cut the file off from all that the fuzzer has made. */
	if (fd == kt_fd() && number == _IOC_NR(AMDKFD_IOC_CREATE_PROCESS))
		return;
	for (size_t i = 0; i < COUNT_OF(args); i++)
		args[i] = ANY_OF(uint32_t, 0, 0, 1, gpu_id);
	call(fd, _IOWR(fd == kt_fd() ? AMDKFD_IOCTL_BASE : DRM_IOCTL_BASE, number, args), args);
}

static void open_again(void)
{
	int fd = one_in(2) ? open("/dev/kfd", O_RDWR) : kt_open_render_node(any_gpu()->node);

	if (counted(fd))
		keep_descriptor(&device_files, fd);
}

static void use_files_in_child(void)
{
	int kfd = kt_fd(), render = any_gpu()->render_fd;
	pid_t child;

	/* Forking takes as long as a thousand other calls. */
	if (!one_in(20))
		return;
	/* This keeps the library from forgetting the parent's files. */
	child = _Fork();
	if (!child) {
		counted(kt_ioctl_on(kfd, AMDKFD_IOC_GET_VERSION, scratch()));
		counted(kt_ioctl_on(render, DRM_IOCTL_GEM_CLOSE, scratch()));
		_exit(0);
	}
	if (counted(child))
		waitpid(child, NULL, 0);
}

const struct action process_actions[] = {
	{ inquire, 30 },
	{ configure, 20 },
	{ set_trap_handler, 1 },
	{ query_render_node, 10 },
	{ describe_gpu, 1 },
	{ read_fdinfo, 1 },
	{ listen_for_smi_events, 1 },
	{ call_any_number, 30 },
	{ open_again, 1 },
	{ use_files_in_child, 1 },
	{}
};
