// SPDX-License-Identifier: GPL-2.0
/* What rkfd shows of its interrupts, and loading it with other parameters. */
#include <stdio.h>
#include <stdlib.h>

#include "kt_event.h"

int kt_query(uint32_t topic, uint32_t gpu_id, void *data, uint32_t size)
{
	struct rkfd_ioctl_query_args args = {
		.data_ptr = (uintptr_t)data,
		.size = size,
		.topic = topic,
		.gpu_id = gpu_id,
	};

	return kt_ioctl(RKFD_IOC_QUERY, &args);
}

struct rkfd_interrupt_info kt_interrupt_info(void)
{
	struct rkfd_interrupt_info info;

	KT_MUST(kt_query(RKFD_QUERY_INTERRUPTS, kt_node_gpu_id(kt_gpu_node(0)), &info,
			 sizeof(info)));
	return info;
}

struct rkfd_device_info kt_device_info(void)
{
	struct rkfd_device_info info;

	KT_MUST(kt_query(RKFD_QUERY_DEVICE, kt_node_gpu_id(kt_gpu_node(0)), &info, sizeof(info)));
	return info;
}

const char *kt_interrupt_state(void)
{
	unsigned int minor = kt_node_property(kt_gpu_node(0), "drm_render_minor");
	static char text[KT_PAGE];

	KT_MUST(kt_read_file(text, sizeof(text), "/sys/class/drm/renderD%u/device/interrupts/state",
			     minor));
	return text;
}

uint64_t kt_interrupt_count(const char *name)
{
	uint64_t count;

	KT_MUST(kt_find_value(kt_interrupt_state(), name, &count));
	return count;
}

const char *kt_present_parameters(void)
{
	return kt_interrupts().msi ? "" : "msi=0";
}

void kt_reload(const char *parameters)
{
	char command[256];

	snprintf(command, sizeof(command), "gpu-driver rkfd %s", parameters);
	if (system(command))
		kt_die("\"%s\" failed", command);
}
