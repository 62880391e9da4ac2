// SPDX-License-Identifier: GPL-2.0
/* The driver's memory counters, and memory cgroups. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kt_memory.h"

#define DEBUGFS "/sys/kernel/debug/rkfd"
#define CGROUPS "/sys/fs/cgroup"

static uint64_t value_in(const char *path, const char *name)
{
	char text[KT_PAGE];
	uint64_t value;

	KT_MUST(kt_read_file(text, sizeof(text), "%s", path));
	KT_MUST(kt_find_value(text, name, &value));
	return value;
}

uint64_t kt_memory_counter(const char *name)
{
	return value_in(DEBUGFS "/memory", name);
}

uint64_t kt_gauge(const char *name)
{
	return value_in(DEBUGFS "/usage", name);
}

uint64_t kt_vram_size(const struct kt_gpu *gpu)
{
	char path[128];

	snprintf(path, sizeof(path), KT_TOPOLOGY "/nodes/%u/mem_banks/0/properties", gpu->node);
	return value_in(path, "size_in_bytes");
}

void kt_enter_memory_cgroup(const char *name, uint64_t bytes)
{
	char text[128];

	KT_MUST(kt_write_file("+memory", CGROUPS "/cgroup.subtree_control"));
	snprintf(text, sizeof(text), CGROUPS "/%s", name);
	if (mkdir(text, 0755) && errno != EEXIST)
		kt_die("%s: %m", text);
	snprintf(text, sizeof(text), "%lu", bytes);
	KT_MUST(kt_write_file(text, CGROUPS "/%s/memory.max", name));
	KT_MUST(kt_write_file("0", CGROUPS "/%s/memory.swap.max", name));
	KT_MUST(kt_write_file("0", CGROUPS "/%s/cgroup.procs", name));
}

uint64_t kt_memory_cgroup_usage(const char *name)
{
	char text[32];

	KT_MUST(kt_read_file(text, sizeof(text), CGROUPS "/%s/memory.current", name));
	return strtoull(text, NULL, 10);
}

void kt_remove_cgroup(const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), CGROUPS "/%s", name);
	if (!KT_EVENTUALLY(!rmdir(path)))
		kt_die("%s: %m", path);
}
