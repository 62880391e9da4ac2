// SPDX-License-Identifier: GPL-2.0
/* Buffers of each kind: their life, their contents, and the calls that are refused. */
#include <fcntl.h>

#include "kt_harness.h"

#define DOORBELLS (KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE)
#define MMIO (KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE)
#define DOORBELLS_SIZE (2 * KT_PAGE)

/* The top two bits of an offset into /dev/kfd. */
enum mmap_type { MMAP_MMIO, MMAP_RESERVED, MMAP_EVENTS, MMAP_DOORBELLS };

static uint64_t kfd_offset(enum mmap_type type, uint32_t gpu_id)
{
	return (uint64_t)type << 62 | (uint64_t)gpu_id << 46;
}

static int try_mmap(int fd, size_t size, int protection, uint64_t offset)
{
	void *address = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	return address == MAP_FAILED ? -errno : munmap(address, size);
}

static int alloc_at(struct kt_buffer *buffer, uint64_t address, size_t size, uint32_t flags,
		    uint64_t cpu_address)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = address,
		.size = size,
		.mmap_offset = cpu_address,
		.gpu_id = kt_gpu(0)->id,
		.flags = flags,
	};
	int result = kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args);

	*buffer = (struct kt_buffer){ kt_gpu(0), { address }, size, args.handle, args.mmap_offset };
	return result;
}

FIXTURE(kind) {
	struct kt_gpu *gpu;
};

FIXTURE_VARIANT(kind) {
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(kind, gtt) { KT_GTT };
FIXTURE_VARIANT_ADD(kind, vram) { KT_VRAM };
FIXTURE_VARIANT_ADD(kind, userptr) { KT_USERPTR };

FIXTURE_SETUP(kind)
{
	self->gpu = kt_gpu(0);
}

FIXTURE_TEARDOWN(kind) {}

TEST_F(kind, life)
{
	struct kt_buffer buffer;

	EXPECT_RESULT("alloc", 0, kt_alloc(&buffer, self->gpu, KT_PAGE, variant->flags));
	EXPECT_NE(0, buffer.handle);
	EXPECT_RESULT("unmap_unmapped", -EINVAL, kt_unmap(&buffer, self->gpu));
	EXPECT_RESULT("map", 0, kt_map(&buffer, self->gpu));
	EXPECT_RESULT("map_again", 0, kt_map(&buffer, self->gpu));
	EXPECT_RESULT("free_mapped", -EBUSY, kt_free(&buffer));
	EXPECT_RESULT("unmap", 0, kt_unmap(&buffer, self->gpu));
	EXPECT_RESULT("unmap_again", -EINVAL, kt_unmap(&buffer, self->gpu));
	EXPECT_RESULT("free", 0, kt_free(&buffer));
	EXPECT_RESULT("free_again", -EINVAL, kt_free(&buffer));
	EXPECT_RESULT("map_freed", -ENOMEM, kt_map(&buffer, self->gpu));
	EXPECT_RESULT("unmap_freed", -ENOMEM, kt_unmap(&buffer, self->gpu));
}

/* The sizes cover one page, several, one large page, and large pages with a tail. */
TEST_F(kind, starts_zeroed_and_keeps_data)
{
	static const size_t sizes[] = { KT_PAGE, 17 * KT_PAGE, 2 * KT_MIB, 4 * KT_MIB + KT_PAGE };
	struct kt_buffer host = kt_buffer(self->gpu, sizes[ARRAY_SIZE(sizes) - 1], KT_GTT);
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);

	/* The second pass is likely to get the memory that the first one soiled. */
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i / 2];
		struct kt_buffer buffer = kt_buffer(self->gpu, size, variant->flags);

		memset(host.cpu, 0xff, size);
		kt_copy(queue, host.address, buffer.address, size);
		ASSERT_EQ(0, kt_finish(queue));
		EXPECT_EQ(0, kt_words_other_than(host.cpu, size, 0));

		kt_pattern_fill(host.cpu, size, i);
		kt_copy(queue, buffer.address, host.address, size);
		kt_fill(queue, host.address, 0, size);
		kt_copy(queue, host.address, buffer.address, size);
		ASSERT_EQ(0, kt_finish(queue));
		EXPECT_EQ(0, kt_pattern_errors(host.cpu, size, i));
		kt_buffer_destroy(&buffer);
	}
}

TEST_F(kind, keeps_data_while_unmapped)
{
	struct kt_buffer buffer = kt_buffer(self->gpu, KT_PAGE, variant->flags);
	struct kt_buffer host = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);

	kt_fill(queue, buffer.address, 42, KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	ASSERT_EQ(0, kt_unmap(&buffer, self->gpu));
	ASSERT_EQ(0, kt_map(&buffer, self->gpu));
	kt_copy(queue, host.address, buffer.address, KT_PAGE);
	EXPECT_RESULT("copy", 0, kt_finish(queue));
	EXPECT_VALUE("wrong", 0, kt_words_other_than(host.cpu, KT_PAGE, 42));
}

TEST(alloc_refused)
{
	uint64_t address = (uintptr_t)kt_reserve(KT_MIB);
	struct kt_buffer buffer;

	EXPECT_RESULT("empty", -EINVAL, alloc_at(&buffer, address, 0, KT_GTT, 0));
	EXPECT_RESULT("no_kind", -EINVAL, alloc_at(&buffer, address, KT_PAGE, KT_ACCESS, 0));
	EXPECT_RESULT("size_wraps", -EINVAL, alloc_at(&buffer, address, -1ul, KT_GTT, 0));
	EXPECT_RESULT("huge_gtt", -ENOMEM, alloc_at(&buffer, address, 1ul << 44, KT_GTT, 0));
	EXPECT_RESULT("huge_vram", -ENOMEM, alloc_at(&buffer, address, 1ul << 44, KT_VRAM, 0));
	EXPECT_RESULT("null_userptr", -EINVAL, alloc_at(&buffer, address, KT_PAGE, KT_USERPTR, 0));
	EXPECT_RESULT("doorbell_size", -EINVAL, alloc_at(&buffer, address, KT_PAGE, DOORBELLS, 0));
	EXPECT_RESULT("mmio_size", -EINVAL, alloc_at(&buffer, address, 2 * KT_PAGE, MMIO, 0));
	EXPECT_RESULT("unknown_gpu", -EINVAL,
		      KT_IOCTL(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu, .va_addr = address,
			       .size = KT_PAGE, .flags = KT_GTT));
}

static int map_at(uint64_t address, size_t size)
{
	struct kt_buffer buffer;
	int result;

	KT_MUST(alloc_at(&buffer, address, size, KT_GTT, 0));
	result = kt_map(&buffer, buffer.gpu);
	if (result)
		KT_MUST(kt_free(&buffer));
	return result;
}

/* The GPU address is checked by the mapping, not by the allocation. */
TEST(address_refused)
{
	uint64_t base = (uintptr_t)kt_reserve(KT_MIB);

	EXPECT_RESULT("null", -EINVAL, map_at(0, KT_PAGE));
	EXPECT_RESULT("unaligned", -EINVAL, map_at(base + 8, KT_PAGE));
	EXPECT_RESULT("past_48_bits", -EINVAL, map_at(1ul << 48, KT_PAGE));
	EXPECT_RESULT("wraps", -EINVAL, map_at(-KT_PAGE, 2 * KT_PAGE));
	EXPECT_RESULT("first", 0, map_at(base + 4 * KT_PAGE, 4 * KT_PAGE));
	EXPECT_RESULT("inside", -EINVAL, map_at(base + 5 * KT_PAGE, KT_PAGE));
	EXPECT_RESULT("over_start", -EINVAL, map_at(base, 5 * KT_PAGE));
	EXPECT_RESULT("over_end", -EINVAL, map_at(base + 7 * KT_PAGE, 2 * KT_PAGE));
	EXPECT_RESULT("around", -EINVAL, map_at(base, KT_MIB));
	EXPECT_RESULT("below", 0, map_at(base, 4 * KT_PAGE));
	EXPECT_RESULT("above", 0, map_at(base + 8 * KT_PAGE, 1));
}

TEST(device_list_refused)
{
	static const struct {
		const char *name;
		unsigned long request;
	} calls[] = {
		{ "map", AMDKFD_IOC_MAP_MEMORY_TO_GPU },
		{ "unmap", AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU },
	};
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	uint32_t unknown = 0;
	uint64_t good = (uintptr_t)&buffer.gpu->id;
	struct {
		const char *name;
		int result;
		struct kfd_ioctl_map_memory_to_gpu_args args;
	} cases[] = {
		{ "empty", -EINVAL, { buffer.handle, good, 0, 0 } },
		{ "n_success", -EINVAL, { buffer.handle, good, 1, 2 } },
		{ "pointer", -EFAULT, { buffer.handle, 0, 1, 0 } },
		{ "unknown_gpu", -EINVAL, { buffer.handle, (uintptr_t)&unknown, 1, 0 } },
		{ "null_handle", -EINVAL, { 0, good, 1, 0 } },
	};
	char label[32];

	for (size_t call = 0; call < ARRAY_SIZE(calls); call++) {
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			snprintf(label, sizeof(label), "%s_%s", calls[call].name, cases[i].name);
			EXPECT_RESULT(label, cases[i].result,
				      kt_ioctl(calls[call].request, &cases[i].args));
		}
	}
	EXPECT_RESULT("still_mapped", 0, kt_unmap(&buffer, buffer.gpu));
}

/* This is how ROCr locks a caller's memory. */
TEST(userptr_at_another_address)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t *memory = aligned_alloc(KT_PAGE, KT_PAGE);
	struct kt_buffer first, second;

	EXPECT_RESULT("first", 0, alloc_at(&first, (uintptr_t)kt_reserve(KT_PAGE), KT_PAGE,
					   KT_USERPTR, (uintptr_t)memory));
	EXPECT_RESULT("second", 0, alloc_at(&second, (uintptr_t)kt_reserve(KT_PAGE), KT_PAGE,
					    KT_USERPTR, (uintptr_t)memory));
	ASSERT_EQ(0, kt_map(&first, first.gpu));
	ASSERT_EQ(0, kt_map(&second, second.gpu));
	kt_sdma_fence(queue, first.address, 1);
	kt_sdma_fence(queue, second.address + 4, 2);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("through_first", 1, memory[0]);
	EXPECT_VALUE("through_second", 2, memory[1]);
}

TEST(vram_is_accounted)
{
	uint64_t before;
	struct kt_buffer buffer;

	/* Let earlier processes finish giving theirs back. */
	do {
		before = kt_available_memory(kt_gpu(0));
		kt_sleep_ms(KT_QUIET_MS);
	} while (kt_available_memory(kt_gpu(0)) != before);
	EXPECT_VALUE("misalignment", 0, before % (2 * KT_MIB));
	ASSERT_EQ(0, kt_alloc(&buffer, kt_gpu(0), 16 * KT_MIB, KT_VRAM));
	EXPECT_VALUE("taken", 16 * KT_MIB, before - kt_available_memory(kt_gpu(0)));
	ASSERT_EQ(0, kt_free(&buffer));
	EXPECT_TRUE(KT_EVENTUALLY(kt_available_memory(kt_gpu(0)) == before));
}

TEST(public_vram)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_buffer vram;

	ASSERT_EQ(0, kt_alloc(&vram, kt_gpu(0), 2 * KT_PAGE, KT_PUBLIC_VRAM));
	EXPECT_VALUE("not_zero", 0, kt_words_other_than(vram.cpu, vram.size, 0));
	ASSERT_EQ(0, kt_map(&vram, vram.gpu));
	kt_pattern_fill(vram.cpu, KT_PAGE, 1);
	kt_copy(queue, vram.address + KT_PAGE, vram.address, KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(vram.cpu + KT_PAGE, KT_PAGE, 1));
}

TEST(mmap_of_render_node)
{
	struct kt_buffer gtt = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_buffer vram = kt_buffer(kt_gpu(0), KT_PAGE, KT_VRAM);
	int render = gtt.gpu->render_fd, other = kt_open_render_node(gtt.gpu->node);

	EXPECT_RESULT("again", 0, try_mmap(render, KT_PAGE, PROT_READ, gtt.mmap_offset));
	EXPECT_RESULT("private_vram", 0, try_mmap(render, KT_PAGE, PROT_NONE, vram.mmap_offset));
	EXPECT_RESULT("too_long", -EINVAL,
		      try_mmap(render, 2 * KT_PAGE, PROT_READ, gtt.mmap_offset));
	EXPECT_RESULT("no_buffer", -EINVAL, try_mmap(render, KT_PAGE, PROT_READ, 0));
	EXPECT_RESULT("other_file", -EACCES, try_mmap(other, KT_PAGE, PROT_READ, gtt.mmap_offset));
}

/* Debuggers read and write through this file. */
TEST(proc_mem_reaches_buffers)
{
	const uint32_t kinds[] = { KT_GTT, KT_PUBLIC_VRAM };
	int mem = open("/proc/self/mem", O_RDWR);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct kt_buffer buffer = kt_buffer(kt_gpu(0), 2 * KT_PAGE, kinds[i]);
		const size_t offset = KT_PAGE - 11;
		char text[] = "across the end of a page", back[sizeof(text)];

		EXPECT_EQ(sizeof(text), pwrite(mem, text, sizeof(text), buffer.address + offset));
		EXPECT_STREQ(text, (char *)buffer.cpu + offset);
		EXPECT_EQ(sizeof(back), pread(mem, back, sizeof(back), buffer.address + offset));
		EXPECT_STREQ(text, back);
	}
}

/* ROCm frees first, and unmaps afterwards. */
TEST(cpu_mapping_outlives_handle)
{
	struct kt_buffer freed, next;

	ASSERT_EQ(0, kt_alloc(&freed, kt_gpu(0), KT_MIB, KT_GTT));
	kt_pattern_fill(freed.cpu, KT_MIB, 1);
	ASSERT_EQ(0, kt_free(&freed));
	next = kt_buffer(kt_gpu(0), KT_MIB, KT_GTT);
	kt_pattern_fill(next.cpu, KT_MIB, 2);
	EXPECT_VALUE("wrong", 0, kt_pattern_errors(freed.cpu, KT_MIB, 1));
}

TEST(mmap_of_kfd)
{
	uint32_t id = kt_gpu(0)->id;
	int fd = kt_fd(), both = PROT_READ | PROT_WRITE;

	kt_queue(kt_gpu(0), KT_SDMA);
	EXPECT_RESULT("doorbells", 0,
		      try_mmap(fd, DOORBELLS_SIZE, both, kfd_offset(MMAP_DOORBELLS, id)));
	EXPECT_RESULT("doorbells_size", -EINVAL,
		      try_mmap(fd, 2 * DOORBELLS_SIZE, both, kfd_offset(MMAP_DOORBELLS, id)));
	EXPECT_RESULT("doorbells_gpu", -ENODEV,
		      try_mmap(fd, DOORBELLS_SIZE, both, kfd_offset(MMAP_DOORBELLS, 0)));
	EXPECT_RESULT("mmio", 0, try_mmap(fd, KT_PAGE, both, kfd_offset(MMAP_MMIO, id)));
	EXPECT_RESULT("mmio_size", -EINVAL,
		      try_mmap(fd, 2 * KT_PAGE, both, kfd_offset(MMAP_MMIO, id)));
	EXPECT_RESULT("mmio_gpu", -ENODEV, try_mmap(fd, KT_PAGE, both, kfd_offset(MMAP_MMIO, 0)));
	EXPECT_RESULT("events", -EINVAL, try_mmap(fd, KT_PAGE, both, kfd_offset(MMAP_EVENTS, id)));
	EXPECT_RESULT("reserved", -EINVAL,
		      try_mmap(fd, KT_PAGE, both, kfd_offset(MMAP_RESERVED, id)));
}

TEST(mmio_page)
{
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, MMIO);

	EXPECT_EQ(kfd_offset(MMAP_MMIO, page.gpu->id), page.mmap_offset);
	ASSERT_NE(MAP_FAILED,
		  mmap(page.cpu, KT_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
				   kt_fd(), page.mmap_offset));
	KT_STORE(page.words[KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL], 1);
	EXPECT_RESULT("unmap", 0, kt_unmap(&page, page.gpu));
	EXPECT_RESULT("free", 0, kt_free(&page));
}

TEST(gpu_rings_a_doorbell)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *ringer = kt_queue(gpu, KT_PM4), *rung = kt_queue(gpu, KT_PM4);
	struct kt_buffer doorbells = kt_buffer(gpu, DOORBELLS_SIZE, DOORBELLS);
	struct kt_signal *signal = kt_signal(gpu);

	kt_notify(rung, signal);
	kt_pm4_release(ringer, (uintptr_t)rung->write_pointer, rung->written, 0);
	kt_pm4_release(ringer, doorbells.address + rung->args.doorbell_offset % DOORBELLS_SIZE,
		       rung->written, 0);
	kt_submit(ringer);
	EXPECT_RESULT("wait", 0, kt_signal_wait(signal, KT_DEADLINE_MS));
}

TEST_HARNESS_MAIN
