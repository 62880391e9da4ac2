// SPDX-License-Identifier: GPL-2.0
/* ROCr's virtual memory calls, which go through dma-bufs and the render node. */
#include "kt_harness.h"
#include "rt.h"

#define SIZE (2 * KT_MIB)
#define WORDS 1024

static void *map_anywhere(const struct rt_gpu *gpu, hsa_amd_vmem_alloc_handle_t handle)
{
	hsa_amd_memory_access_desc_t access = { HSA_ACCESS_PERMISSION_RW, gpu->agent };
	void *address;

	RT_MUST(hsa_amd_vmem_address_reserve(&address, SIZE, 0, 0));
	RT_MUST(hsa_amd_vmem_map(address, SIZE, 0, handle, 0));
	RT_MUST(hsa_amd_vmem_set_access(address, SIZE, &access, 1));
	return address;
}

static void copy(struct rt_queue *queue, void *to, const void *from)
{
	if (!rt_wait(RT_LAUNCH(queue, "copy", WORDS / KT_WORKGROUP, RT_ARG(to), RT_ARG(from),
			       WORDS)))
		kt_die("the copy does not end");
}

TEST(one_allocation_at_several_addresses)
{
	struct rt_gpu *gpu = rt_start();
	struct rt_queue *queue = rt_queue(gpu);
	uint32_t *in = rt_host_memory(4 * WORDS), *out = rt_host_memory(8 * WORDS);
	hsa_amd_vmem_alloc_handle_t handle, imported;
	void *first, *second, *third;
	bool supported = false;
	int fd;

	RT_MUST(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED, &supported));
	ASSERT_TRUE(supported);
	RT_MUST(hsa_amd_vmem_handle_create(gpu->vram, SIZE, MEMORY_TYPE_NONE, 0, &handle));
	first = map_anywhere(gpu, handle);
	second = map_anywhere(gpu, handle);
	kt_pattern_fill(in, 4 * WORDS, 1);
	copy(queue, first, in);
	RT_MUST(hsa_amd_vmem_unmap(first, SIZE));
	copy(queue, out, second);
	EXPECT_VALUE("second_wrong", 0, kt_pattern_errors(out, 4 * WORDS, 1));

	RT_MUST(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0));
	RT_MUST(hsa_amd_vmem_import_shareable_handle(fd, &imported));
	third = map_anywhere(gpu, imported);
	copy(queue, out + WORDS, third);
	EXPECT_VALUE("imported_wrong", 0, kt_pattern_errors(out + WORDS, 4 * WORDS, 1));

	EXPECT_VALUE("unmap", HSA_STATUS_SUCCESS, hsa_amd_vmem_unmap(second, SIZE));
	EXPECT_VALUE("release", HSA_STATUS_SUCCESS, hsa_amd_vmem_handle_release(handle));
	EXPECT_VALUE("free", HSA_STATUS_SUCCESS, hsa_amd_vmem_address_free(first, SIZE));
}

TEST_HARNESS_MAIN
