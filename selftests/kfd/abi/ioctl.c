// SPDX-License-Identifier: GPL-2.0
/* The rules that hold for every ioctl, and the version. */
#include <fcntl.h>

#include "kt_harness.h"

static unsigned long with_size(unsigned long request, size_t size)
{
	return _IOC(_IOC_DIR(request), _IOC_TYPE(request), _IOC_NR(request), size);
}

TEST(version)
{
	struct kfd_ioctl_get_version_args args = {};

	EXPECT_RESULT("result", 0, kt_ioctl(AMDKFD_IOC_GET_VERSION, &args));
	EXPECT_VALUE("major", 1, args.major_version);
	OBSERVE("minor", args.minor_version);
	/* Event ages, without which ROCr's waiters spin. */
	EXPECT_GE(args.minor_version, 14);
}

TEST(unknown_numbers)
{
	static const unsigned int numbers[] = { 0, AMDKFD_COMMAND_END, 0x7f, 0xbf, 0xff };
	uint64_t args = 0;
	char label[8];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		snprintf(label, sizeof(label), "0x%02x", numbers[i]);
		EXPECT_RESULT(label, -ENOTTY, kt_ioctl(AMDKFD_IOWR(numbers[i], uint64_t), &args));
	}
}

TEST(deprecated_debugger)
{
	uint64_t args[4] = {};

	EXPECT_RESULT("register", -EPERM, kt_ioctl(AMDKFD_IOC_DBG_REGISTER_DEPRECATED, args));
	EXPECT_RESULT("unregister", -EPERM, kt_ioctl(AMDKFD_IOC_DBG_UNREGISTER_DEPRECATED, args));
	EXPECT_RESULT("watch", -EPERM, kt_ioctl(AMDKFD_IOC_DBG_ADDRESS_WATCH_DEPRECATED, args));
	EXPECT_RESULT("control", -EPERM, kt_ioctl(AMDKFD_IOC_DBG_WAVE_CONTROL_DEPRECATED, args));
}

TEST(number_alone_selects)
{
	struct kfd_ioctl_get_version_args args = {};

	EXPECT_RESULT("result", 0,
		      kt_ioctl(_IOW('x', _IOC_NR(AMDKFD_IOC_GET_VERSION), args), &args));
	EXPECT_VALUE("major", 1, args.major_version);
}

TEST(short_output_is_cut)
{
	uint32_t args[2] = { 77, 77 };

	EXPECT_RESULT("result", 0, kt_ioctl(with_size(AMDKFD_IOC_GET_VERSION, 4), args));
	EXPECT_VALUE("inside", 1, args[0]);
	EXPECT_VALUE("outside", 77, args[1]);
}

TEST(short_input_is_zero_extended)
{
	struct kfd_ioctl_get_available_memory_args args = { .gpu_id = kt_gpu(0)->id };

	EXPECT_RESULT("whole", 0, kt_ioctl(with_size(AMDKFD_IOC_AVAILABLE_MEMORY, 12), &args));
	EXPECT_RESULT("without_gpu_id", -EINVAL,
		      kt_ioctl(with_size(AMDKFD_IOC_AVAILABLE_MEMORY, 8), &args));
}

TEST(long_output_is_zeroed)
{
	uint32_t args[256];

	memset(args, 0xff, sizeof(args));
	EXPECT_RESULT("result", 0, kt_ioctl(with_size(AMDKFD_IOC_GET_VERSION, sizeof(args)), args));
	EXPECT_VALUE("major", 1, args[0]);
	EXPECT_VALUE("not_zero", 0, kt_words_other_than(args + 2, sizeof(args) - 8, 0));
}

TEST(long_input_comes_back)
{
	struct {
		struct kfd_ioctl_get_clock_counters_args known;
		uint32_t future[64];
	} args = {};

	kt_pattern_fill(args.future, sizeof(args.future), 1);
	EXPECT_RESULT("result", 0,
		      kt_ioctl(with_size(AMDKFD_IOC_GET_CLOCK_COUNTERS, sizeof(args)), &args));
	EXPECT_VALUE("changed", 0, kt_pattern_errors(args.future, sizeof(args.future), 1));
}

TEST(bad_pointers)
{
	void *read_only = mmap(NULL, KT_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT_RESULT("output", -EFAULT, kt_ioctl(AMDKFD_IOC_GET_VERSION, NULL));
	EXPECT_RESULT("input", -EFAULT, kt_ioctl(AMDKFD_IOC_DESTROY_QUEUE, NULL));
	EXPECT_RESULT("read_only_output", -EFAULT, kt_ioctl(AMDKFD_IOC_GET_VERSION, read_only));
	EXPECT_RESULT("read_only_input", -EINVAL,
		      kt_ioctl(AMDKFD_IOC_FREE_MEMORY_OF_GPU, read_only));
}

TEST(output_follows_failure)
{
	struct kt_buffer buffer;
	uint32_t ids[] = { kt_gpu(0)->id, 0 };
	struct kfd_ioctl_map_memory_to_gpu_args args = {
		.device_ids_array_ptr = (uintptr_t)ids,
		.n_devices = ARRAY_SIZE(ids),
	};

	ASSERT_EQ(0, kt_alloc(&buffer, kt_gpu(0), KT_PAGE, KT_GTT));
	args.handle = buffer.handle;
	EXPECT_RESULT("result", -EINVAL, kt_ioctl(AMDKFD_IOC_MAP_MEMORY_TO_GPU, &args));
	EXPECT_VALUE("n_success", 1, args.n_success);
}

TEST(no_read_or_write)
{
	char byte = 0;

	EXPECT_RESULT("read", -EINVAL, read(kt_fd(), &byte, 1) < 0 ? -errno : 0);
	EXPECT_RESULT("write", -EINVAL, write(kt_fd(), &byte, 1) < 0 ? -errno : 0);
}

TEST_HARNESS_MAIN
