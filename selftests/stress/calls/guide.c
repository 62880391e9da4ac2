// SPDX-License-Identifier: GPL-2.0
/*
 * Guides the fuzzer by KCOV, where the kernel has it.
 *
 * An action's choices all follow from one seed. A turn that reaches a new point of the module is
 * kept, and later turns repeat its first choices before they go their own way.
 */
#include <fcntl.h>
#include <linux/kcov.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

#define KCOV "/sys/kernel/debug/kcov"
#define TRACE_WORDS (32 * 1024)
#define MOST_TEXT (8 * KT_MIB)
/* About as many as a long action makes. */
#define MOST_DRAWS 64

struct turn {
	void (*action)(void);
	uint64_t seed, second_seed;
	unsigned int draws;
};

static uint64_t text_start;
/* All processes share it. */
static struct {
	uint64_t points, kept;
	struct turn corpus[4096];
	bool reached[MOST_TEXT];
} *guide;
/* A count, then that many addresses. */
static __thread uint64_t *trace;

void guide_prepare(void)
{
	char text[32];

	guide = kt_shared(sizeof(*guide));
	KT_MUST(kt_read_file(text, sizeof(text), "/sys/module/rkfd/sections/.text"));
	text_start = strtoull(text, NULL, 16);
}

void guide_prepare_thread(void)
{
	int fd;

	if (access(KCOV, F_OK))
		return;
	fd = open(KCOV, O_RDWR);
	if (fd < 0 || ioctl(fd, KCOV_INIT_TRACE, TRACE_WORDS))
		kt_die(KCOV ": %m");
	trace = mmap(NULL, TRACE_WORDS * sizeof(*trace), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (trace == MAP_FAILED || ioctl(fd, KCOV_ENABLE, KCOV_TRACE_PC))
		kt_die(KCOV ": %m");
	close(fd);
}

/* Counts the points that the thread has passed since the last call, and nobody had before. */
static uint64_t take_new_points(void)
{
	uint64_t count = 0;

	for (uint64_t i = KT_LOAD(trace[0]); i; i--) {
		uint64_t offset = trace[i] - text_start;

		if (offset < MOST_TEXT && !guide->reached[offset])
			count += guide->reached[offset] = true;
	}
	KT_STORE(trace[0], 0);
	__atomic_fetch_add(&guide->points, count, __ATOMIC_RELAXED);
	return count;
}

void guide_run(void (*action)(void))
{
	struct turn turn = { action, random_bits(), random_bits(), UINT32_MAX };
	uint64_t kept = KT_LOAD(guide->kept), own_seed = random_bits();
	const size_t room = COUNT_OF(guide->corpus);

	if (kept && one_in(4)) {
		/* Another thread may be writing it, which makes just another variant. */
		struct turn old = guide->corpus[random_below(kept < room ? kept : room)];

		if (old.action)
			turn = (struct turn){ old.action, old.seed, turn.second_seed,
					      random_below(MOST_DRAWS) };
	}
	random_seed(turn.seed);
	random_seed_after(turn.draws, turn.second_seed);
	turn.action();
	random_seed(own_seed);
	if (trace && take_new_points())
		guide->corpus[__atomic_fetch_add(&guide->kept, 1, __ATOMIC_RELAXED) % room] = turn;
}

uint64_t guide_points(void)
{
	return guide->points;
}
