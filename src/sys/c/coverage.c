// SPDX-License-Identifier: GPL-2.0
/*
 * Notes each block of the driver that runs, in a build with RKFD_COVERAGE=y. Unlike KCOV, this
 * also sees interrupts and workers. selftests/kfd/debug/coverage.c reads the section.
 */

#include <linux/instruction_pointer.h>
#include <linux/sizes.h>
#include <linux/types.h>

#include "shim.h"

/* By the low bits of an address. The driver's text is smaller. */
static bool reached[SZ_4M] __used __section("rkfd_coverage");

shim notrace void __sanitizer_cov_trace_pc(void)
{
	reached[_RET_IP_ % SZ_4M] = true;
}
