// SPDX-License-Identifier: GPL-2.0
/* What a process does with a GPU before it allocates anything. */
#include <drm/amdgpu_drm.h>
#include <time.h>

#include "kt_harness.h"

#define NO_SUCH_GPU 0x10000

static int acquire(int render_fd, uint32_t gpu_id)
{
	return KT_IOCTL(ACQUIRE_VM, acquire_vm, .drm_fd = render_fd, .gpu_id = gpu_id);
}

TEST(apertures)
{
	struct kfd_process_device_apertures found[1 + KT_MAX_GPUS] = {};
	struct kfd_ioctl_get_process_apertures_new_args args = {};
	struct kfd_ioctl_get_process_apertures_args old;

	EXPECT_RESULT("count", 0, kt_ioctl(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args));
	EXPECT_EQ(kt_gpu_count(), args.num_of_nodes);

	/* ROCm makes room for the CPU as well. */
	args.num_of_nodes++;
	args.kfd_process_device_apertures_ptr = (uintptr_t)found;
	EXPECT_RESULT("list", 0, kt_ioctl(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args));
	EXPECT_EQ(kt_gpu_count(), args.num_of_nodes);
	EXPECT_EQ(kt_node_gpu_id(kt_gpu_node(0)), found[0].gpu_id);
	EXPECT_VALUE("lds_base", 1ull << 48, found[0].lds_base);
	EXPECT_VALUE("lds_limit", 1ull << 48 | UINT32_MAX, found[0].lds_limit);
	EXPECT_VALUE("scratch_base", 2ull << 48, found[0].scratch_base);
	EXPECT_VALUE("scratch_limit", 2ull << 48 | UINT32_MAX, found[0].scratch_limit);
	EXPECT_VALUE("gpuvm_base", 0x10000, found[0].gpuvm_base);
	EXPECT_VALUE("gpuvm_limit", (1ull << 47) - 1, found[0].gpuvm_limit);

	EXPECT_RESULT("old", 0, kt_ioctl(AMDKFD_IOC_GET_PROCESS_APERTURES, &old));
	EXPECT_EQ(kt_gpu_count(), old.num_of_nodes);
	EXPECT_EQ(0, memcmp(old.process_apertures, found, sizeof(found[0])));
}

TEST(apertures_refused)
{
	struct kfd_process_device_apertures found[KT_MAX_GPUS];

	EXPECT_RESULT("pointer", -EFAULT,
		      KT_IOCTL(GET_PROCESS_APERTURES_NEW, get_process_apertures_new,
			       .num_of_nodes = 1));
	EXPECT_RESULT("count", kt_driver_is_rkfd() ? 0 : -EINVAL,
		      KT_IOCTL(GET_PROCESS_APERTURES_NEW, get_process_apertures_new,
			       .kfd_process_device_apertures_ptr = (uintptr_t)found,
			       .num_of_nodes = UINT32_MAX));
}

TEST(acquire_vm)
{
	unsigned int node = kt_gpu_node(0);
	int render = kt_open_render_node(node), other = kt_open_render_node(node);
	uint32_t id = kt_node_gpu_id(node);

	EXPECT_RESULT("closed_file", -EINVAL, acquire(-1, id));
	EXPECT_RESULT("not_a_render_node", -EINVAL, acquire(kt_fd(), id));
	EXPECT_RESULT("unknown_gpu", -EINVAL, acquire(render, NO_SUCH_GPU));
	EXPECT_RESULT("first", 0, acquire(render, id));
	EXPECT_RESULT("again", 0, acquire(render, id));
	EXPECT_RESULT("duplicate", 0, acquire(dup(render), id));
	EXPECT_RESULT("other_file", -EBUSY, acquire(other, id));
}

TEST(before_acquire_vm)
{
	uint32_t id = kt_node_gpu_id(kt_gpu_node(0));

	EXPECT_RESULT("alloc", -ENODEV,
		      KT_IOCTL(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu, .va_addr = KT_MIB,
			       .size = KT_PAGE, .gpu_id = id, .flags = KT_GTT));
	EXPECT_RESULT("queue", -ESRCH, KT_IOCTL(CREATE_QUEUE, create_queue, .gpu_id = id));
	EXPECT_RESULT("policy", kt_driver_is_rkfd() ? 0 : -ESRCH,
		      KT_IOCTL(SET_MEMORY_POLICY, set_memory_policy, .gpu_id = id));
	EXPECT_RESULT("trap", -ESRCH, KT_IOCTL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = id));
	EXPECT_RESULT("scratch", -ENODEV,
		      KT_IOCTL(SET_SCRATCH_BACKING_VA, set_scratch_backing_va, .gpu_id = id));
	EXPECT_RESULT("available", 0,
		      KT_IOCTL(AVAILABLE_MEMORY, get_available_memory, .gpu_id = id));
}

TEST(unknown_gpu)
{
	kt_gpu(0);
	EXPECT_RESULT("policy", -EINVAL,
		      KT_IOCTL(SET_MEMORY_POLICY, set_memory_policy, .gpu_id = NO_SUCH_GPU));
	EXPECT_RESULT("trap", -EINVAL,
		      KT_IOCTL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = NO_SUCH_GPU));
	EXPECT_RESULT("scratch", -EINVAL,
		      KT_IOCTL(SET_SCRATCH_BACKING_VA, set_scratch_backing_va,
			       .gpu_id = NO_SUCH_GPU));
	EXPECT_RESULT("tiles", -EINVAL,
		      KT_IOCTL(GET_TILE_CONFIG, get_tile_config, .gpu_id = NO_SUCH_GPU));
	EXPECT_RESULT("available", -EINVAL,
		      KT_IOCTL(AVAILABLE_MEMORY, get_available_memory, .gpu_id = NO_SUCH_GPU));
}

TEST(settings)
{
	uint32_t id = kt_gpu(0)->id;

	EXPECT_RESULT("default_policy", -EINVAL,
		      KT_IOCTL(SET_MEMORY_POLICY, set_memory_policy, .gpu_id = id,
			       .default_policy = 2));
	EXPECT_RESULT("alternate_policy", -EINVAL,
		      KT_IOCTL(SET_MEMORY_POLICY, set_memory_policy, .gpu_id = id,
			       .alternate_policy = 2));
	EXPECT_RESULT("trap", 0, KT_IOCTL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = id));
	EXPECT_RESULT("scratch", 0,
		      KT_IOCTL(SET_SCRATCH_BACKING_VA, set_scratch_backing_va, .gpu_id = id,
			       .va_addr = KT_MIB));
}

static uint64_t boot_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

TEST(clocks)
{
	struct kfd_ioctl_get_clock_counters_args first = { .gpu_id = kt_gpu(0)->id };
	struct kfd_ioctl_get_clock_counters_args second = first;
	uint64_t before = boot_time();

	EXPECT_RESULT("first", 0, kt_ioctl(AMDKFD_IOC_GET_CLOCK_COUNTERS, &first));
	EXPECT_VALUE("frequency", 1000000000, first.system_clock_freq);
	EXPECT_GE(first.system_clock_counter, before);
	EXPECT_LE(first.system_clock_counter, boot_time());

	kt_sleep_ms(1);
	ASSERT_EQ(0, kt_ioctl(AMDKFD_IOC_GET_CLOCK_COUNTERS, &second));
	EXPECT_GT(second.gpu_clock_counter, first.gpu_clock_counter);
	EXPECT_GT(second.cpu_clock_counter, first.cpu_clock_counter);

	second.gpu_id = 0;
	EXPECT_RESULT("cpu_node", 0, kt_ioctl(AMDKFD_IOC_GET_CLOCK_COUNTERS, &second));
	EXPECT_VALUE("cpu_node_gpu_clock", 0, second.gpu_clock_counter);
}

TEST(tile_config)
{
	uint32_t tiles[32], macro_tiles[32];
	struct kfd_ioctl_get_tile_config_args args = {
		.tile_config_ptr = (uintptr_t)tiles,
		.macro_tile_config_ptr = (uintptr_t)macro_tiles,
		.num_tile_configs = ARRAY_SIZE(tiles),
		.num_macro_tile_configs = ARRAY_SIZE(macro_tiles),
		.gpu_id = kt_gpu(0)->id,
	};

	EXPECT_RESULT("result", 0, kt_ioctl(AMDKFD_IOC_GET_TILE_CONFIG, &args));
	EXPECT_NE(0, args.gb_addr_config);
	OBSERVE("gb_addr_config", args.gb_addr_config);
	OBSERVE("tiles", args.num_tile_configs);
	OBSERVE("macro_tiles", args.num_macro_tile_configs);
	OBSERVE("banks", args.num_banks);
	OBSERVE("ranks", args.num_ranks);
}

static int drm_info(int render, uint32_t query, void *answer, size_t size)
{
	struct drm_amdgpu_info args = {
		.return_pointer = (uintptr_t)answer,
		.return_size = size,
		.query = query,
	};

	return kt_ioctl_on(render, DRM_IOCTL_AMDGPU_INFO, &args);
}

TEST(render_node)
{
	int render = kt_open_render_node(kt_gpu_node(0));
	struct drm_amdgpu_info_device device = {};
	char name[16] = "";
	struct drm_version version = { .name = name, .name_len = sizeof(name) };
	uint32_t working = 0;

	EXPECT_RESULT("version", 0, kt_ioctl_on(render, DRM_IOCTL_VERSION, &version));
	EXPECT_STREQ("amdgpu", name);
	EXPECT_VALUE("name_len", 6, version.name_len);
	EXPECT_VALUE("major", 3, version.version_major);
	EXPECT_RESULT("accel", 0, drm_info(render, AMDGPU_INFO_ACCEL_WORKING, &working, 4));
	EXPECT_VALUE("working", 1, working);
	EXPECT_RESULT("info", 0, drm_info(render, AMDGPU_INFO_DEV_INFO, &device, sizeof(device)));
	EXPECT_VALUE("device_id", kt_chip(kt_gpu_node(0))->device_id, device.device_id);
	EXPECT_VALUE("family", AMDGPU_FAMILY_AI, device.family);
	EXPECT_NE(0, device.gpu_counter_freq);
	OBSERVE("counter_khz", device.gpu_counter_freq);
	EXPECT_RESULT("unknown_query", -EINVAL, drm_info(render, 0xffff, &working, 4));
	EXPECT_RESULT("bad_pointer", -EFAULT,
		      drm_info(render, AMDGPU_INFO_ACCEL_WORKING, (void *)8, 4));
}

TEST_HARNESS_MAIN
