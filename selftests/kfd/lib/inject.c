// SPDX-License-Identifier: GPL-2.0
/* Sets up the kernel's fault injection. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "kt.h"
#include "kt_inject.h"

struct range {
	unsigned long start, end;
};

static struct range find_function(const char *wanted)
{
	FILE *symbols = fopen("/proc/kallsyms", "r");
	struct range range = {};
	char name[512];

	while (symbols && fscanf(symbols, "%lx %*c %511s%*[^\n]", &range.end, name) == 2) {
		if (range.start && range.end > range.start) {
			fclose(symbols);
			return range;
		}
		if (!strcmp(name, wanted))
			range.start = range.end;
	}
	kt_die("the kernel has no function %s", wanted);
}

static void set(const char *allocator, const char *name, unsigned long value)
{
	char text[32];

	snprintf(text, sizeof(text), "%lu", value);
	KT_MUST(kt_write_file(text, "/sys/kernel/debug/%s/%s", allocator, name));
}

void kt_inject_setup(const char *only_below, const char *not_below)
{
	static const char *const allocators[] = { "failslab", "fail_page_alloc", NULL };
	struct range only = only_below ? find_function(only_below) : (struct range){ 0, ULONG_MAX };
	struct range spared = not_below ? find_function(not_below) : (struct range){};

	for (const char *const *allocator = allocators; *allocator; allocator++) {
		set(*allocator, "verbose", 0);
		set(*allocator, "ignore-gfp-wait", 0);
		set(*allocator, "require-start", only.start);
		set(*allocator, "require-end", only.end);
		set(*allocator, "reject-start", spared.start);
		set(*allocator, "reject-end", spared.end);
	}
	set("fail_page_alloc", "ignore-gfp-highmem", 0);
	set("fail_page_alloc", "min-order", 0);

	/* A page fault would be repeated for ever, so make-it-fail spares the page allocator. */
	set("failslab", "task-filter", 1);
	set("failslab", "times", INT_MAX);
	set("failslab", "probability", 100);
}
