// SPDX-License-Identifier: GPL-2.0
/* The dmem cgroup's limit on VRAM. Debian's kernel lacks that controller. */
#include <sys/stat.h>

#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_pci.h"
#include "kt_svm.h"

#define CGROUPS "/sys/fs/cgroup"
#define NAME "rkfd-dmem"
#define LIMIT (8 * KT_MIB)

static uint64_t vram_in(const char *file)
{
	char text[256], region[64];
	uint64_t bytes;

	snprintf(region, sizeof(region), "drm/%s/vram", kt_pci(0).name);
	KT_MUST(kt_read_file(text, sizeof(text), CGROUPS "/%s", file));
	KT_MUST(kt_find_value(text, region, &bytes));
	return bytes;
}

static int allocate_in(void *cgroup)
{
	struct kt_buffer buffer;

	KT_MUST(kt_write_file("0", CGROUPS "/%s/cgroup.procs", (char *)cgroup));
	return -kt_alloc(&buffer, kt_gpu(0), LIMIT, KT_VRAM);
}

FIXTURE(limited) {};

FIXTURE_SETUP(limited)
{
	char limit[64];

	snprintf(limit, sizeof(limit), "drm/%s/vram %lu", kt_pci(0).name, LIMIT);
	ASSERT_EQ(0, kt_write_file("+dmem", CGROUPS "/cgroup.subtree_control"));
	ASSERT_EQ(0, mkdir(CGROUPS "/" NAME, 0755));
	ASSERT_EQ(0, kt_write_file(limit, CGROUPS "/" NAME "/dmem.max"));
	ASSERT_EQ(0, kt_write_file("0", CGROUPS "/" NAME "/cgroup.procs"));
}

FIXTURE_TEARDOWN_PARENT(limited)
{
	kt_remove_cgroup(NAME);
}

TEST_F(limited, only_the_offender_fails)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer all, more;
	int log = kt_log_open();

	EXPECT_EQ(kt_vram_size(gpu), vram_in("dmem.capacity"));
	EXPECT_EQ(-ENOMEM, kt_alloc(&all, gpu, LIMIT + KT_PAGE, KT_VRAM));
	ASSERT_EQ(0, kt_alloc(&all, gpu, LIMIT, KT_VRAM));
	EXPECT_EQ(LIMIT, vram_in(NAME "/dmem.current"));
	EXPECT_EQ(-ENOMEM, kt_alloc(&more, gpu, KT_PAGE, KT_VRAM));
	EXPECT_EQ(2, kt_lines_matching(kt_log_read(log), "pid %d .*size .* dmem.max", getpid()));

	EXPECT_EQ(0, kt_alloc(&more, gpu, KT_PAGE, KT_GTT));
	EXPECT_EQ(ENOMEM, kt_join(kt_spawn(allocate_in, NAME)));
	EXPECT_EQ(0, kt_join(kt_spawn(allocate_in, ".")));

	ASSERT_EQ(0, kt_free(&all));
	EXPECT_EQ(0, vram_in(NAME "/dmem.current"));
	EXPECT_EQ(0, kt_join(kt_spawn(allocate_in, NAME)));
	EXPECT_TRUE(KT_EVENTUALLY(!vram_in(NAME "/dmem.current")));
}

TEST_F(limited, migrated_pages_count)
{
	struct kt_queue *queue = kt_queue(kt_xnack(true), KT_SDMA);
	char *memory = kt_anonymous(3 * LIMIT);
	struct kt_buffer buffer;

	kt_prefetch(memory, 2 * LIMIT, queue->gpu->id);
	EXPECT_EQ(LIMIT, vram_in(NAME "/dmem.current"));
	ASSERT_EQ(0, kt_alloc(&buffer, queue->gpu, LIMIT, KT_VRAM));
	kt_fill(queue, (uintptr_t)memory, 7, 3 * LIMIT);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, kt_bytes_in_vram(memory, 3 * LIMIT));
	EXPECT_EQ(0, kt_words_other_than(memory, 3 * LIMIT, 7));
}

TEST_F(limited, a_charge_outlives_its_gpu)
{
	struct kt_pci pci = kt_pci(0);
	struct kt_buffer buffer;

	ASSERT_EQ(0, kt_alloc(&buffer, kt_gpu(0), LIMIT, KT_VRAM));
	ASSERT_EQ(0, kt_unbind(&pci));
	ASSERT_EQ(0, kt_bind(&pci));
	/* The new GPU has the old one's name, which must not lead to the old one's account. */
	EXPECT_EQ(0, vram_in(NAME "/dmem.current"));
	EXPECT_EQ(0, kt_join(kt_spawn(allocate_in, NAME)));
	EXPECT_EQ(0, kt_free(&buffer));
}

TEST_HARNESS_MAIN
