// SPDX-License-Identifier: GPL-2.0
/* Features that rkfd lacks are refused. */
#include <fcntl.h>
#include <glob.h>

#include "kt_harness.h"

/* It belongs to another group than the render node, and must be no way round that. */
TEST(card_node_does_not_open)
{
	glob_t cards;

	ASSERT_EQ(0, glob("/dev/dri/card*", 0, NULL, &cards));
	EXPECT_EQ(-1, open(cards.gl_pathv[0], O_RDWR));
	EXPECT_EQ(EACCES, errno);
}

TEST_HARNESS_MAIN
