// SPDX-License-Identifier: GPL-2.0
/* AMD's two ioctls that pass a buffer to another process by name. */
#include "kt_harness.h"

#define NAMES 16
#define NAME_BITS 128
#define EXPORTER_FLAGS 0x1234

struct name {
	uint32_t words[NAME_BITS / 32];
};

static int export(const struct kt_buffer *buffer, struct name *name)
{
	struct kfd_ioctl_ipc_export_handle_args args = {
		.handle = buffer->handle,
		.gpu_id = buffer->gpu->id,
		.flags = EXPORTER_FLAGS,
	};
	int result = kt_ioctl(AMDKFD_IOC_IPC_EXPORT_HANDLE, &args);

	memcpy(name, args.share_handle, sizeof(*name));
	return result;
}

static int import(struct kt_buffer *buffer, const struct name *name)
{
	struct kfd_ioctl_ipc_import_handle_args args = {
		.va_addr = (uintptr_t)kt_reserve(KT_PAGE),
		.gpu_id = kt_gpu(0)->id,
	};
	int result;

	memcpy(args.share_handle, name, sizeof(*name));
	result = kt_ioctl(AMDKFD_IOC_IPC_IMPORT_HANDLE, &args);
	*buffer = (struct kt_buffer){ kt_gpu(0), { args.va_addr }, KT_PAGE, args.handle, args.mmap_offset };
	return result ?: args.flags == EXPORTER_FLAGS ? 0 : -EPROTO;
}

static int write_by_gpu_and_cpu(void *name)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_buffer buffer;
	uint32_t *words;

	KT_MUST(import(&buffer, name));
	KT_MUST(kt_map(&buffer, buffer.gpu));
	words = mmap(NULL, KT_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, buffer.gpu->render_fd,
		     buffer.mmap_offset);
	words[0] = 1;
	kt_sdma_fence(queue, buffer.address + 4, 2);
	return -kt_finish(queue);
}

TEST(between_processes)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct name name, again;

	ASSERT_EQ(0, export(&buffer, &name));
	ASSERT_EQ(0, export(&buffer, &again));
	EXPECT_EQ(0, memcmp(&name, &again, sizeof(name)));
	EXPECT_EQ(0, kt_join(kt_spawn(write_by_gpu_and_cpu, &name)));
	EXPECT_EQ(1, buffer.words[0]);
	EXPECT_EQ(2, buffer.words[1]);
}

TEST(name_lasts_as_long_as_a_handle)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_VRAM), first, second;
	struct name name;

	ASSERT_EQ(0, export(&buffer, &name));
	ASSERT_EQ(0, import(&first, &name));
	kt_buffer_destroy(&buffer);
	ASSERT_EQ(0, import(&second, &name));
	ASSERT_EQ(0, kt_free(&first));
	ASSERT_EQ(0, kt_free(&second));
	EXPECT_EQ(-EINVAL, import(&first, &name));
}

TEST(names_cannot_be_guessed)
{
	struct name names[NAMES];
	struct kt_buffer buffer;

	/* Two random names differ in 64 bits, give or take 6; counters and addresses in few. */
	for (int i = 0; i < NAMES; i++) {
		int differing = 0;

		ASSERT_EQ(0, kt_alloc(&buffer, kt_gpu(0), KT_PAGE, KT_GTT));
		ASSERT_EQ(0, export(&buffer, &names[i]));
		for (size_t word = 0; i && word < ARRAY_SIZE(names[i].words); word++)
			differing += __builtin_popcount(names[i].words[word] ^ names[i - 1].words[word]);
		EXPECT_TRUE(!i || differing > 24);
	}
	for (int bit = 0; bit < NAME_BITS; bit++) {
		struct name near = names[0];

		near.words[bit / 32] ^= 1u << bit % 32;
		EXPECT_EQ(-EINVAL, import(&buffer, &near));
	}
}

TEST(export_refused)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_USERPTR);
	struct name name;

	EXPECT_EQ(-EPERM, export(&buffer, &name));
	buffer.handle++;
	EXPECT_EQ(-EINVAL, export(&buffer, &name));
}

TEST_HARNESS_MAIN
