// SPDX-License-Identifier: GPL-2.0
/* The last program of a boot of the debug kernel: asks the checkers that do not speak up. */
#include <sys/syscall.h>

#include "kt_harness.h"

#define DEBUGFS "/sys/kernel/debug"
/* kmemleak spares objects that are younger. */
#define LEAK_AGE_MS 5000

static char text[64 * KT_KIB];

/* Each of these turns itself off when it runs out of room, and would then find nothing. */
TEST(the_checkers_are_still_on)
{
	ASSERT_EQ(0, kt_read_file(text, sizeof(text), "/proc/lockdep_stats"));
	EXPECT_EQ(1, kt_lines_matching(text, "debug_locks: +1$"));
	ASSERT_EQ(0, kt_read_file(text, sizeof(text), DEBUGFS "/dma-api/disabled"));
	EXPECT_STREQ("N\n", text);
}

TEST(unloading_leaves_nothing)
{
	ASSERT_TRUE(KT_EVENTUALLY(!syscall(SYS_delete_module, "rkfd", 0)));
	ASSERT_EQ(0, kt_read_file(text, sizeof(text), DEBUGFS "/dma-api/error_count"));
	EXPECT_STREQ("0\n", text);

	/* An object is reported once two scans have found it unchanged. */
	ASSERT_EQ(0, kt_write_file("scan", DEBUGFS "/kmemleak"));
	kt_sleep_ms(LEAK_AGE_MS);
	ASSERT_EQ(0, kt_write_file("scan", DEBUGFS "/kmemleak"));
	ASSERT_EQ(0, kt_read_file(text, sizeof(text), DEBUGFS "/kmemleak"));
	EXPECT_STREQ("", text);
}

TEST_HARNESS_MAIN
