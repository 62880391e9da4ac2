// SPDX-License-Identifier: GPL-2.0
/* VRAM in one piece, as its BAR shows it. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>

#include "kt_harness.h"

#define PIECE (2 * KT_MIB)
#define PIECES 3
#define SEARCHED (256 * KT_MIB)

/* Whether the pieces of a new buffer follow each other. */
static bool is_contiguous(const uint64_t *bar, uint32_t flags)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), PIECES * PIECE, KT_PUBLIC_VRAM | flags);
	size_t step = PIECE / sizeof(*bar), first = 0, found = 0;
	uint64_t mark = kt_now_ns() << 8;

	for (size_t i = 0; i < PIECES; i++)
		((volatile uint64_t *)buffer.cpu)[i * step] = mark + i;
	while (first < (SEARCHED - buffer.size) / sizeof(*bar) && bar[first] != mark)
		first += step;
	for (size_t i = 0; i < PIECES; i++)
		found += bar[first + i * step] == mark + i;
	return found == PIECES;
}

TEST(is_found_among_holes)
{
	struct kt_buffer small[32];
	uint64_t *bar;
	glob_t files;

	ASSERT_EQ(0, glob("/sys/bus/pci/drivers/rkfd/*/resource0", 0, NULL, &files));
	bar = mmap(NULL, SEARCHED, PROT_READ, MAP_SHARED, open(files.gl_pathv[0], O_RDONLY), 0);
	ASSERT_NE(MAP_FAILED, bar);
	for (int i = 0; i < 32; i++)
		small[i] = kt_buffer(kt_gpu(0), PIECE, KT_VRAM);
	for (int i = 0; i < 32; i += 2)
		kt_buffer_destroy(&small[i]);
	/* Freed memory returns once it has been scrubbed. */
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_TRUE(is_contiguous(bar, KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS));
	EXPECT_FALSE(is_contiguous(bar, 0));
}

TEST_HARNESS_MAIN
