// SPDX-License-Identifier: GPL-2.0
/* Adds the offsets in its text that a driver built for coverage has reached to a file "reached". */
#include <elf.h>
#include <fcntl.h>

#include "kt_harness.h"

#define MAP_SIZE (4 * KT_MIB)

static uint64_t section(const char *name)
{
	char text[32];

	KT_MUST(kt_read_file(text, sizeof(text), "/sys/module/rkfd/sections/%s", name));
	return strtoull(text, NULL, 16);
}

static ssize_t read_kernel(uint64_t address, void *to, size_t size)
{
	int core = open("/proc/kcore", O_RDONLY);
	Elf64_Ehdr header = {};
	Elf64_Phdr part;

	pread(core, &header, sizeof(header), 0);
	for (int i = 0; i < header.e_phnum; i++)
		if (pread(core, &part, sizeof(part), header.e_phoff + i * sizeof(part)) > 0 &&
		    address - part.p_vaddr < part.p_memsz)
			return pread(core, to, size, part.p_offset + (address - part.p_vaddr));
	return -1;
}

TEST(is_recorded)
{
	static bool reached[MAP_SIZE];
	uint64_t text = section(".text"), count = 0;
	FILE *out = fopen("reached", "a");

	ASSERT_NE(NULL, out);
	ASSERT_EQ(MAP_SIZE, read_kernel(section("rkfd_coverage"), reached, MAP_SIZE));
	for (uint64_t i = 0; i < MAP_SIZE; i++)
		if (reached[i])
			count += fprintf(out, "%lu\n", (i - text) % MAP_SIZE) > 0;
	EXPECT_EQ(0, fclose(out));
	EXPECT_NE(0, count);
}

TEST_HARNESS_MAIN
