// SPDX-License-Identifier: GPL-2.0
/* Which points of the module the fuzzer's own threads have passed, according to KCOV. */
#include <fcntl.h>
#include <linux/kcov.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

#define KCOV "/sys/kernel/debug/kcov"
#define TRACE_WORDS (32 * 1024)
#define MOST_TEXT (8 * KT_MIB)

static uint64_t text_start;
/* One for each byte of text, shared by all processes. */
static bool *reached;
/* A count, then that many addresses. */
static __thread uint64_t *trace;

void coverage_prepare(void)
{
	char text[32];

	if (access(KCOV, F_OK))
		return;
	KT_MUST(kt_read_file(text, sizeof(text), "/sys/module/rkfd/sections/.text"));
	text_start = strtoull(text, NULL, 16);
	reached = kt_shared(MOST_TEXT);
}

void coverage_prepare_thread(void)
{
	int fd;

	if (!reached)
		return;
	fd = open(KCOV, O_RDWR);
	if (fd < 0 || ioctl(fd, KCOV_INIT_TRACE, TRACE_WORDS))
		kt_die(KCOV ": %m");
	trace = mmap(NULL, TRACE_WORDS * sizeof(*trace), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (trace == MAP_FAILED || ioctl(fd, KCOV_ENABLE, KCOV_TRACE_PC))
		kt_die(KCOV ": %m");
	close(fd);
}

void coverage_collect(void)
{
	if (!trace)
		return;
	for (uint64_t i = KT_LOAD(trace[0]); i; i--)
		if (trace[i] - text_start < MOST_TEXT)
			reached[trace[i] - text_start] = true;
	KT_STORE(trace[0], 0);
}

void coverage_print(void)
{
	for (size_t offset = 0; reached && offset < MOST_TEXT; offset++)
		if (reached[offset])
			printf("# reached %zu\n", offset);
}
