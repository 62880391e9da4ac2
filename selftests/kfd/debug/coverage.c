// SPDX-License-Identifier: GPL-2.0
/* Unloads a driver built for coverage, and adds this boot's blocks to the file "reached". */
#include <glob.h>

#include "kt_harness.h"

TEST(is_recorded)
{
	FILE *out = fopen("reached", "a");
	unsigned int count = 0;
	glob_t records;
	uint32_t block;

	ASSERT_NE(NULL, out);
	ASSERT_EQ(0, system("gpu-driver none"));
	ASSERT_EQ(0, glob("/sys/kernel/debug/rkfd-coverage-*", 0, NULL, &records));
	for (size_t i = 0; i < records.gl_pathc; i++) {
		FILE *record = fopen(records.gl_pathv[i], "r");

		ASSERT_NE(NULL, record);
		while (fread(&block, sizeof(block), 1, record))
			count += fprintf(out, "%u\n", block) > 0;
		fclose(record);
	}
	EXPECT_EQ(0, fclose(out));
	EXPECT_NE(0, count);
}

TEST_HARNESS_MAIN
