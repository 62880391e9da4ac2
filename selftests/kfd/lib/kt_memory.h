/* SPDX-License-Identifier: GPL-2.0 */
/* For tests of how rkfd manages memory. */
#ifndef KT_MEMORY_H
#define KT_MEMORY_H

#include "kt.h"

/* A line of rkfd's "memory" file in debugfs, which only grows. */
uint64_t kt_memory_counter(const char *name);
/* A line of its "usage" file. */
uint64_t kt_gauge(const char *name);
uint64_t kt_vram_size(const struct kt_gpu *gpu);

/* Moves the caller to a memory cgroup with a limit of @bytes and no swap. */
void kt_enter_memory_cgroup(const char *name, uint64_t bytes);
uint64_t kt_memory_cgroup_usage(const char *name);
void kt_remove_cgroup(const char *name);

#endif
