// SPDX-License-Identifier: GPL-2.0
/* Binding and unbinding. */
#include <stdio.h>

#include "kt_pci.h"

struct kt_pci kt_pci(unsigned int index)
{
	unsigned int node = kt_gpu_node(index);
	uint16_t domain = kt_node_property(node, "domain");
	uint16_t location = kt_node_property(node, "location_id");
	struct kt_pci pci;

	snprintf(pci.name, sizeof(pci.name), "%04x:%02x:%02x.%x", domain, location >> 8,
		 location >> 3 & 0x1f, location & 7);
	return pci;
}

int kt_unbind(const struct kt_pci *pci)
{
	return kt_write_file(pci->name, "/sys/bus/pci/drivers/rkfd/unbind");
}

int kt_bind(const struct kt_pci *pci)
{
	return kt_write_file(pci->name, "/sys/bus/pci/drivers/rkfd/bind");
}

int kt_pci_remove(const struct kt_pci *pci)
{
	return kt_write_file("1", "/sys/bus/pci/devices/%s/remove", pci->name);
}

int kt_pci_rescan(void)
{
	return kt_write_file("1", "/sys/bus/pci/rescan");
}

static int copy_through_vram(void *index)
{
	struct kt_gpu *gpu = kt_gpu(*(unsigned int *)index);
	struct kt_buffer from = kt_buffer(gpu, KT_PAGE, KT_GTT);
	struct kt_buffer to = kt_buffer(gpu, KT_PAGE, KT_GTT);
	struct kt_buffer vram = kt_buffer(gpu, KT_PAGE, KT_VRAM);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);

	kt_pattern_fill(from.cpu, KT_PAGE, 1);
	kt_copy(queue, vram.address, from.address, KT_PAGE);
	kt_copy(queue, to.address, vram.address, KT_PAGE);
	return -kt_finish(queue) ?: kt_pattern_errors(to.cpu, KT_PAGE, 1) ? EILSEQ : 0;
}

int kt_gpu_works(unsigned int index)
{
	return kt_join_within(kt_spawn(copy_through_vram, &index), 3 * KT_DEADLINE_MS);
}
