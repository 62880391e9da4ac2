// SPDX-License-Identifier: GPL-2.0
/*
 * Notes each block of the driver that runs, in a build with RKFD_COVERAGE=y. Unlike KCOV, this
 * also sees interrupts and workers. Tests reload the module, so it leaves what it has noted in
 * debugfs as it goes, for selftests/kfd/debug/coverage.c.
 */

#include <linux/debugfs.h>
#include <linux/instruction_pointer.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "shim.h"

/* By the low bits of the distance from the hook. The driver's text is smaller. */
static bool reached[SZ_4M];

shim notrace void __sanitizer_cov_trace_pc(void)
{
	reached[(_RET_IP_ - (unsigned long)__sanitizer_cov_trace_pc) % SZ_4M] = true;
}

/* The file and its memory stay until the machine stops. */
static void leave_record(void *persist)
{
	struct debugfs_blob_wrapper *blob;
	size_t count = 0;
	char name[48];
	u32 *next;

	if (!*(bool *)persist)
		return;
	for (u32 i = 0; i < SZ_4M; i++)
		count += reached[i];
	blob = kvmalloc(sizeof(*blob) + count * sizeof(*next), GFP_KERNEL | __GFP_NOFAIL);
	*blob = (struct debugfs_blob_wrapper){ blob + 1, count * sizeof(*next) };
	next = blob->data;
	for (u32 i = 0; i < SZ_4M; i++)
		if (reached[i])
			*next++ = i;
	snprintf(name, sizeof(name), "rkfd-coverage-%llu", ktime_get_ns());
	debugfs_create_blob(name, 0400, NULL, blob);
}

/* Parameters are freed after the module's exit function has run, so that counts too. */
static const struct kernel_param_ops persist_ops = { .set = param_set_bool, .free = leave_record };
static bool coverage_persist = true;
module_param_cb(coverage_persist, &persist_ops, &coverage_persist, 0);
