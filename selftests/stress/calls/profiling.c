// SPDX-License-Identifier: GPL-2.0
/* Actions of a profiler: the lock on the counters, PC sampling and SPM. */
#include "calls.h"

static void lock(void)
{
	CALL(PROFILER, profiler, one_in(8) ? random_below(5) : KFD_IOC_PROFILER_PMC,
	     .pmc = { any_gpu()->id, one_in(2), one_in(2) });
}

static void sample(void)
{
	struct kfd_pc_sample_info *info = scratch();

	*info = (struct kfd_pc_sample_info){
		.interval = 256 << random_below(8), .method = KFD_IOCTL_PCS_METHOD_HOSTTRAP
	};
	if (one_in(8))
		spoil_field(info, sizeof(*info));
	CALL(PC_SAMPLE, pc_sample, (uintptr_t)info, 1, random_below(5), any_gpu()->id, random_below(4));
}

static void stream(void)
{
	struct range range = any_range();

	CALL(RLC_SPM, spm, one_in(4) ? 0 : (uintptr_t)range.start, range.size, random_below(3),
	     random_below(3), any_gpu()->id);
}

const struct action profiling_actions[] = {
	{ lock, 2 },
	{ sample, 6 },
	{ stream, 4 },
	{}
};
