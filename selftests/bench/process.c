// SPDX-License-Identifier: GPL-2.0
/* What it costs to start: a process, and the driver itself. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench.h"
#include "rt.h"

#define PCI_BUS "/sys/bus/pci"
#define AMD_VENDOR 0x1002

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

static void probe_gpu(void)
{
	char vendor[16];
	glob_t devices;

	glob(PCI_BUS "/devices/*", 0, NULL, &devices);
	for (char **device = devices.gl_pathv; *device; device++)
		if (!kt_read_file(vendor, sizeof(vendor), "%s/vendor", *device) &&
		    strtoul(vendor, NULL, 16) == AMD_VENDOR)
			KT_MUST(kt_write_file(strrchr(*device, '/') + 1, PCI_BUS "/drivers_probe"));
	globfree(&devices);
}

/* The probe is held back and timed apart, since the size of a module dominates its load. */
void bench_module_load(const char *path, const char *parameters)
{
	struct bench_counts before = bench_counts();
	int fd = open(path, O_RDONLY);
	uint64_t load, probe;

	if (fd < 0)
		kt_die("%s: %m", path);
	KT_MUST(kt_write_file("0", PCI_BUS "/drivers_autoprobe"));
	load = BENCH_TIME(KT_MUST(syscall(SYS_finit_module, fd, parameters, 0) ? -errno : 0));
	KT_MUST(kt_write_file("1", PCI_BUS "/drivers_autoprobe"));
	probe = BENCH_TIME(probe_gpu());
	if (!kt_gpu_count())
		kt_die("%s found no GPU", path);
	bench_sample("Module load and probe", "us", (load + probe) / 1e3);
	bench_sample("Probe alone", "us", probe / 1e3);
	bench_sample_counts("Probe alone", before, 1);
}
