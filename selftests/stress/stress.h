/* SPDX-License-Identifier: GPL-2.0 */
/* What the fuzzers and the soak test share. */
#ifndef STRESS_H
#define STRESS_H

#include "kt.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* Has the kernel show the blocked tasks, and warn, which makes scripts/vm print its log. */
static inline void stuck(const char *what)
{
	kt_write_file("8", "/proc/sys/kernel/printk");
	kt_write_file("w", "/proc/sysrq-trigger");
	kt_write_file("WARNING: a test is stuck\n", "/dev/kmsg");
	kt_die("%s is stuck", what);
}

/* random.c: each thread has a sequence of its own. */

void random_seed(uint64_t seed);
/* Changes to another sequence once as many numbers have been drawn. */
void random_seed_after(uint64_t draws, uint64_t seed);
uint64_t random_bits(void);
uint64_t random_below(uint64_t limit);
bool one_in(unsigned int chances);
#define ANY_OF(type, ...) ({				\
	const type choices[] = { __VA_ARGS__ };		\
							\
	choices[random_below(COUNT_OF(choices))];	\
})

/* jobs.c */

/* The exit status of a job that the driver called complete, with a wrong result. */
#define JOB_WRONG EILSEQ

/* Starts a process that does a little seeded work on a GPU, checks it, and exits with 0. */
pid_t job_start(unsigned int gpu, uint64_t seed);

#endif
