// SPDX-License-Identifier: GPL-2.0
/* USERPTR and SVM follow whatever becomes of the process's pages, under a running kernel. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "kt_harness.h"
#include "kt_svm.h"

#define SIZE (2 * KT_MIB)
#define PAGES (SIZE / KT_PAGE)

static void map_fresh(void *address, size_t size)
{
	if (mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED)
		kt_die("mmap: %m");
}

static void advise(void *address, size_t size, int advice)
{
	if (madvise(address, size, advice))
		kt_die("madvise %d: %m", advice);
}

/* The physical page behind @address, or 0. */
static uint64_t frame(const void *address)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	if (pread(pagemap, &entry, sizeof(entry),
		  (uintptr_t)address / KT_PAGE * 8) != sizeof(entry))
		kt_die("pagemap: %m");
	close(pagemap);
	return entry >> 63 ? entry & ((1ul << 55) - 1) : 0;
}

static uint64_t vmstat(const char *name)
{
	static char text[16384];
	uint64_t value;

	KT_MUST(kt_read_file(text, sizeof(text), "/proc/vmstat"));
	KT_MUST(kt_find_value(text, name, &value));
	return value;
}

static bool has_swap(void)
{
	char text[1024];

	return !kt_read_file(text, sizeof(text), "/proc/swaps") && strstr(text, "\n/");
}

static bool has_two_nodes(void)
{
	return !access("/sys/devices/system/node/node1", F_OK);
}

static int node_of(void *address)
{
	int node = -1;

	syscall(SYS_move_pages, 0, 1, &address, NULL, &node, 0);
	return node;
}

static void bind_to(void *memory, int node)
{
	if (syscall(SYS_mbind, memory, SIZE, MPOL_BIND, &(unsigned long){ 1ul << node }, 8,
		    MPOL_MF_MOVE))
		kt_die("mbind: %m");
}

/* Each change returns whether it is known to have moved or dropped a page, which a pin forbids. */

static bool replace(char *memory)
{
	map_fresh(memory, SIZE);
	return true;
}

static bool discard(char *memory)
{
	advise(memory, SIZE, MADV_DONTNEED);
	return true;
}

static bool move_another_here(char *memory)
{
	char *other = kt_reserve(SIZE);

	map_fresh(other, SIZE);
	memset(other, 0, SIZE);
	return mremap(other, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, memory) == memory;
}

static int keep_pages(void *unused)
{
	return pause();
}

static bool fork_and_write(char *memory)
{
	volatile char *last = memory + SIZE - 1;
	uint64_t before = frame((void *)last);

	kt_spawn(keep_pages, NULL);
	*last = *last;
	return frame((void *)last) != before;
}

static bool swap_out(char *memory)
{
	uint64_t before = vmstat("pswpout");

	advise(memory, SIZE, MADV_PAGEOUT);
	return vmstat("pswpout") > before;
}

static bool migrate(char *memory)
{
	int target = node_of(memory) != 1;

	bind_to(memory, target);
	return node_of(memory + SIZE / 2) == target;
}

/* Compaction moves pages only upwards, and only into blocks that are partly in use. */
static void make_holes(void)
{
	const size_t size = 64 * KT_MIB, gap = 128 * KT_PAGE;
	char *filler = kt_reserve(size);

	map_fresh(filler, size);
	advise(filler, size, MADV_NOHUGEPAGE);
	advise(filler, size, MADV_POPULATE_WRITE);
	for (size_t kept = 0; kept < size; kept += gap)
		advise(filler + kept + KT_PAGE, gap - KT_PAGE, MADV_DONTNEED);
}

/* Gives all but the first page, which the GPU is writing, a new frame with the same contents. */
static void renew(char *memory)
{
	static char saved[SIZE - KT_PAGE];

	memcpy(saved, memory + KT_PAGE, sizeof(saved));
	advise(memory + KT_PAGE, sizeof(saved), MADV_DONTNEED);
	memcpy(memory + KT_PAGE, saved, sizeof(saved));
}

static bool compact(char *memory)
{
	uint64_t before[PAGES];
	bool moved = false;

	make_holes();
	for (size_t page = 0; page < PAGES; page++)
		before[page] = frame(memory + page * KT_PAGE);
	KT_MUST(kt_write_file("1", "/proc/sys/vm/compact_memory"));
	for (size_t page = 0; page < PAGES; page++)
		moved |= frame(memory + page * KT_PAGE) != before[page];
	/*
	 * They may lie above every hole. Compaction has just freed lower frames for the next
	 * try.
	 */
	if (!moved)
		renew(memory);
	return moved;
}

static bool collapse(char *memory)
{
	advise(memory, SIZE, MADV_HUGEPAGE);
	return !madvise(memory, SIZE, MADV_COLLAPSE) && frame(memory) % PAGES == 0;
}

static bool collapse_and_split(char *memory)
{
	uint64_t before = vmstat("thp_split_page");

	/* Advice about a part of a huge page splits it. */
	return collapse(memory) && !madvise(memory + SIZE / 2, KT_PAGE, MADV_COLD) &&
	       vmstat("thp_split_page") > before;
}

FIXTURE(pages) {
	char *memory;
};

FIXTURE_VARIANT(pages) {
	bool (*change)(char *memory);
	bool keeps_data;
	bool (*possible)(void);
};

FIXTURE_VARIANT_ADD(pages, mmap) { replace };
FIXTURE_VARIANT_ADD(pages, dontneed) { discard };
FIXTURE_VARIANT_ADD(pages, mremap) { move_another_here };
FIXTURE_VARIANT_ADD(pages, fork) { fork_and_write, true };
FIXTURE_VARIANT_ADD(pages, swap) { swap_out, true, has_swap };
FIXTURE_VARIANT_ADD(pages, migration) { migrate, true, has_two_nodes };
FIXTURE_VARIANT_ADD(pages, compaction) { compact, true };
FIXTURE_VARIANT_ADD(pages, collapse) { collapse, true };
FIXTURE_VARIANT_ADD(pages, split) { collapse_and_split, true };

FIXTURE_SETUP(pages)
{
	char *memory = kt_reserve(SIZE);

	if (variant->possible && !variant->possible())
		SKIP(return, "the guest needs swap space and two NUMA nodes");
	map_fresh(memory, SIZE);
	advise(memory, SIZE, MADV_NOHUGEPAGE);
	self->memory = memory;
}

FIXTURE_TEARDOWN(pages) {}

/* @share, if there is one, gives the GPU the memory again after it has been replaced. */
static void change_under_a_kernel(struct __test_metadata *_metadata,
				  const FIXTURE_VARIANT(pages) *variant, void *memory,
				  void (*share)(void *memory))
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kt_buffer mirror = kt_buffer(gpu, SIZE, KT_GTT);
	/* Where it can, the kernel counts in the very pages that change, so a lost write shows. */
	struct kt_control *control = variant->keeps_data ? memory : kt_buffer(gpu, KT_PAGE, KT_GTT).cpu;
	struct kt_job job = { control, (void *)(control + 1), kt_signal(gpu), 1 };
	struct kt_queue *sdma = kt_queue(gpu, KT_SDMA);
	const size_t size = SIZE - KT_PAGE;
	char *data = (char *)memory + KT_PAGE;

	/* This leaves the old pages in the TLB. */
	kt_pattern_fill(data, size, 1);
	kt_copy(sdma, mirror.address, (uintptr_t)data, size);
	ASSERT_EQ(0, kt_finish(sdma));
	KT_LAUNCH(queue, "churn", 1, { (uintptr_t)control, (uintptr_t)job.result },
		  .completion = job.done);
	kt_submit(queue);
	ASSERT_TRUE(kt_beating(control));

	/* A page that is busy at the moment is passed over. */
	ASSERT_TRUE(KT_EVENTUALLY(variant->change(memory)));
	if (share && !variant->keeps_data && variant->change != discard)
		share(memory);

	kt_copy(sdma, mirror.address, (uintptr_t)data, size);
	ASSERT_EQ(0, kt_finish(sdma));
	EXPECT_VALUE("gpu_sees_what_is_left", 0, variant->keeps_data ?
		     kt_pattern_errors(mirror.cpu, size, 1) :
		     kt_words_other_than(mirror.cpu, size, 0));

	kt_pattern_fill(data, size, 2);
	kt_copy(sdma, mirror.address, (uintptr_t)data, size);
	kt_fill(sdma, (uintptr_t)data, 3, size);
	ASSERT_EQ(0, kt_finish(sdma));
	EXPECT_VALUE("gpu_sees_the_cpu", 0, kt_pattern_errors(mirror.cpu, size, 2));
	EXPECT_VALUE("cpu_sees_the_gpu", 0, kt_words_other_than(data, size, 3));
	EXPECT_TRUE(kt_beating(control));
	EXPECT_RESULT("job", 0, kt_job_finish(&job));
}

TEST_F(pages, change_under_a_kernel)
{
	kt_register(kt_gpu(0), self->memory, SIZE);
	change_under_a_kernel(_metadata, variant, self->memory, NULL);
}

/* These changes are made to pages in RAM. */
static void share_in_place(void *memory)
{
	KT_MUST(KT_SVM_SET(memory, SIZE, KT_ATTR(ACCESS_IN_PLACE, kt_gpu(0)->id)));
}

TEST_F(pages, change_in_svm)
{
	share_in_place(self->memory);
	change_under_a_kernel(_metadata, variant, self->memory, share_in_place);
}

TEST_F(pages, change_with_xnack)
{
	kt_xnack(true);
	share_in_place(self->memory);
	change_under_a_kernel(_metadata, variant, self->memory, share_in_place);
}

TEST(placement_is_kept)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);

	if (!has_two_nodes())
		SKIP(return, "the guest needs two NUMA nodes");
	for (int node = 0; node < 2; node++) {
		char *memory = kt_reserve(SIZE);

		map_fresh(memory, SIZE);
		bind_to(memory, node);
		kt_register(gpu, memory, SIZE);
		EXPECT_EQ(node, node_of(memory + SIZE / 2));

		/* Now it is the driver's worker that brings the pages in. */
		discard(memory);
		kt_fill(queue, (uintptr_t)memory, 1, SIZE);
		ASSERT_EQ(0, kt_finish(queue));
		EXPECT_EQ(node, node_of(memory + SIZE / 2));
	}
}

TEST(unmapped_range_stops_nothing)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_job job = kt_job_start(kt_queue(gpu, KT_AQL), 1);
	struct kt_buffer gone = kt_buffer(gpu, SIZE, KT_USERPTR);

	munmap(gone.cpu, SIZE);
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_RESULT("job", 0, kt_job_finish(&job));
	EXPECT_RESULT("unmap", 0, kt_unmap(&gone, gpu));
	EXPECT_RESULT("free", 0, kt_free(&gone));
}

TEST(change_before_mapping)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct kt_buffer user;

	ASSERT_EQ(0, kt_alloc(&user, gpu, SIZE, KT_USERPTR));
	replace(user.cpu);
	ASSERT_EQ(0, kt_map(&user, gpu));
	kt_fill(queue, user.address, 5, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("wrong_words", 0, kt_words_other_than(user.cpu, SIZE, 5));
}

static int register_range(void *memory, size_t size, uint64_t *handle)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = (uintptr_t)kt_reserve(size),
		.size = size,
		.mmap_offset = (uintptr_t)memory,
		.gpu_id = kt_gpu(0)->id,
		.flags = KT_USERPTR,
	};
	int result = kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args);

	*handle = args.handle;
	return result;
}

/* Programs find out how much they can have by allocating until they are refused. */
TEST(refused_while_ram_is_left)
{
	const size_t ram = get_phys_pages() * KT_PAGE, piece = 64 * KT_MIB;
	const size_t nearly_all = (ram - piece) & ~(KT_PAGE - 1);
	void *memory = kt_reserve(nearly_all);
	uint64_t handle, last = 0;
	size_t total = 0;
	int result;

	map_fresh(memory, nearly_all);
	EXPECT_RESULT("at_once", -ENOMEM, register_range(memory, nearly_all, &handle));
	/* The same pages each time, which keeps the test small. */
	while (!(result = register_range(memory, piece, &handle)) && total < nearly_all) {
		total += piece;
		last = handle;
	}
	EXPECT_RESULT("in_pieces", -ENOMEM, result);
	EXPECT_GT(total, ram / 3);
	ASSERT_EQ(0, KT_IOCTL(FREE_MEMORY_OF_GPU, free_memory_of_gpu, .handle = last));
	EXPECT_RESULT("after_freeing_one", 0, register_range(memory, piece, &handle));
}

TEST_HARNESS_MAIN
