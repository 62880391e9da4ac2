// SPDX-License-Identifier: GPL-2.0
/* What it costs to start: a process, and the driver itself. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench.h"
#include "rt.h"

#define PCI_BUS "/sys/bus/pci"
#define AMD_VENDOR 0x1002

/* What a process would read from the topology. Reading it is not what is measured. */
static struct {
	char render_node[32];
	uint32_t id;
} gpu;

static int do_nothing(void *unused)
{
	return EXIT_SUCCESS;
}

static int open_device(void *unused)
{
	return -KT_IOCTL(ACQUIRE_VM, acquire_vm, open(gpu.render_node, O_RDWR), gpu.id);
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

/* Forking and exiting cost more than either driver adds to them. */
static uint64_t drivers_share(void *unused)
{
	uint64_t plain = start_and_exit(do_nothing), whole = start_and_exit(open_device);

	return whole > plain ? whole - plain : 0;
}

static void find_gpu(void)
{
	gpu.id = kt_node_gpu_id(kt_gpu_node(0));
	snprintf(gpu.render_node, sizeof(gpu.render_node), "/dev/dri/renderD%lu",
		 kt_node_property(kt_gpu_node(0), "drm_render_minor"));
}

static void add_processes(unsigned int more)
{
	while (more--)
		bench_neighbour_start(bench_open_gpu);
}

void bench_many_processes(void)
{
	find_gpu();
	bench_growth("A process's life: beside 40 over beside 4", start_and_exit, open_device,
		     add_processes, 4);
}

void bench_process(void)
{
	find_gpu();
	bench_repeat("Process: fork, open, acquire VM, exit", start_and_exit, open_device);
	bench_repeat("The same, less a fork and exit alone", drivers_share, NULL);
	bench_repeat("Process: fork, start ROCr, make a queue, exit", start_and_exit,
		     start_runtime);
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
