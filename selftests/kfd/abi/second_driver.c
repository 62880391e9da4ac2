// SPDX-License-Identifier: GPL-2.0
/* rkfd does not load while a driver holds its names, and leaves that driver unharmed. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "kt_harness.h"

/* Where scripts/vm puts it. */
#define MODULE "/run/vm/rkfd.ko"

TEST(is_refused)
{
	int log = kt_log_open(), module = open(MODULE, O_RDONLY);

	ASSERT_GE(module, 0);
	EXPECT_VALUE("refused", true, syscall(SYS_finit_module, module, "", 0) < 0);
	if (!kt_driver_is_rkfd())
		EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "^rkfd: .*amdgpu"));
	EXPECT_RESULT("first_driver", 0, kt_finish(kt_queue(kt_gpu(0), KT_AQL)));
}

TEST_HARNESS_MAIN
