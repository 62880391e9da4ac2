// SPDX-License-Identifier: GPL-2.0
/* What it costs to start: a process, and the driver itself. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench.h"
#include "rt.h"

static int open_device(void *unused)
{
	kt_gpu(0);
	return EXIT_SUCCESS;
}

static int start_runtime(void *unused)
{
	rt_queue(rt_start());
	return EXIT_SUCCESS;
}

static uint64_t start_and_exit(void *body)
{
	uint64_t start = kt_now_ns();

	if (kt_join(kt_spawn(body, NULL)))
		kt_die("a process failed");
	return kt_now_ns() - start;
}

void bench_process(void)
{
	bench_repeat("Process: fork, open, acquire VM, exit", start_and_exit, open_device);
	bench_repeat("Process: fork, start ROCr, make a queue, exit", start_and_exit, start_runtime);
}

void bench_module_load(const char *path, const char *parameters)
{
	static const char row[] = "Module load";
	struct bench_counts before = bench_counts();
	int fd = open(path, O_RDONLY);
	uint64_t start;

	if (fd < 0)
		kt_die("%s: %m", path);
	start = kt_now_ns();
	if (syscall(SYS_finit_module, fd, parameters, 0))
		kt_die("cannot load %s: %m", path);
	if (!kt_gpu_count())
		kt_die("%s found no GPU", path);
	bench_sample(row, "us", (kt_now_ns() - start) / 1e3);
	bench_sample_counts(row, before, 1);
}
