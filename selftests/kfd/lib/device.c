// SPDX-License-Identifier: GPL-2.0
/* /dev/kfd, the topology and the render nodes. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "internal.h"
#include "kt_event.h"

struct kt_process kt_process;

static void forget_context(void)
{
	kt_process = (struct kt_process){ .fd = -1 };
}

static void __attribute__((constructor)) watch_forks(void)
{
	forget_context();
	pthread_atfork(NULL, NULL, forget_context);
}

int kt_fd(void)
{
	if (kt_process.fd < 0)
		kt_process.fd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
	if (kt_process.fd < 0)
		kt_die("/dev/kfd: %m");
	return kt_process.fd;
}

int kt_ioctl_on(int fd, unsigned long request, void *args)
{
	return ioctl(fd, request, args) < 0 ? -errno : 0;
}

int kt_ioctl(unsigned long request, void *args)
{
	return kt_ioctl_on(kt_fd(), request, args);
}

/* Gives 0 for a CPU, and for a GPU that is hidden from this process. */
uint32_t kt_node_gpu_id(unsigned int node)
{
	char text[32];

	kt_read_file(text, sizeof(text), KT_TOPOLOGY "/nodes/%u/gpu_id", node);
	return strtoul(text, NULL, 10);
}

static unsigned int list_gpu_nodes(unsigned int nodes[KT_MAX_GPUS])
{
	unsigned int count = 0;
	char path[128];

	for (unsigned int node = 0; count < KT_MAX_GPUS; node++) {
		snprintf(path, sizeof(path), KT_TOPOLOGY "/nodes/%u", node);
		if (access(path, F_OK))
			break;
		if (kt_node_gpu_id(node))
			nodes[count++] = node;
	}
	return count;
}

unsigned int kt_gpu_count(void)
{
	unsigned int nodes[KT_MAX_GPUS];

	return list_gpu_nodes(nodes);
}

unsigned int kt_gpu_node(unsigned int index)
{
	unsigned int nodes[KT_MAX_GPUS];

	if (index >= list_gpu_nodes(nodes))
		kt_die("the topology has no GPU %u", index);
	return nodes[index];
}

uint64_t kt_node_property(unsigned int node, const char *name)
{
	char text[KT_PAGE];
	uint64_t value;

	KT_MUST(kt_read_file(text, sizeof(text), KT_TOPOLOGY "/nodes/%u/properties", node));
	if (kt_find_value(text, name, &value))
		kt_die("node %u has no property %s", node, name);
	return value;
}

int kt_open_render_node(unsigned int node)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/dev/dri/renderD%lu",
		 kt_node_property(node, "drm_render_minor"));
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		kt_die("%s: %m", path);
	return fd;
}

struct kt_gpu *kt_gpu(unsigned int index)
{
	struct kt_gpu *gpu = &kt_process.gpus[index];

	if (gpu->id)
		return gpu;
	gpu->node = kt_gpu_node(index);
	gpu->id = kt_node_gpu_id(gpu->node);
	gpu->chip = kt_chip(gpu->node);
	gpu->xccs = kt_node_property(gpu->node, "num_xcc");
	gpu->render_fd = kt_open_render_node(gpu->node);
	KT_MUST(KT_IOCTL(ACQUIRE_VM, acquire_vm, .drm_fd = gpu->render_fd, .gpu_id = gpu->id));
	/* As ROCm does, before it makes any queue. */
	KT_MUST(KT_IOCTL(SET_MEMORY_POLICY, set_memory_policy, .gpu_id = gpu->id,
			 .default_policy = KFD_IOC_CACHE_POLICY_NONCOHERENT));
	return gpu;
}

uint64_t kt_available_memory(const struct kt_gpu *gpu)
{
	struct kfd_ioctl_get_available_memory_args args = { .gpu_id = gpu->id };

	KT_MUST(kt_ioctl(AMDKFD_IOC_AVAILABLE_MEMORY, &args));
	return args.available;
}

uint32_t kt_pasid(const struct kt_gpu *gpu)
{
	struct rkfd_device_info info = {};

	if (kt_driver_is_rkfd())
		KT_MUST(kt_query(RKFD_QUERY_DEVICE, gpu->id, &info, sizeof(info)));
	return info.pasid;
}
