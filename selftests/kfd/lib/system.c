// SPDX-License-Identifier: GPL-2.0
/* What the kernel shows of the driver: interrupts, gauges, parameters and its log. */
#include <fcntl.h>
#include <glob.h>
#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"

#define USAGE_FILES "/sys/kernel/debug/rkfd/{,*/}usage*"

bool kt_driver_is_rkfd(void)
{
	return !access("/sys/module/rkfd", F_OK);
}

struct kt_interrupts kt_interrupts(void)
{
	struct kt_interrupts interrupts = {};
	char text[8 * KT_PAGE], *rest = text, *line;

	KT_MUST(kt_read_file(text, sizeof(text), "/proc/interrupts"));
	while ((line = strsep(&rest, "\n"))) {
		char *column = strchr(line, ':'), *end;

		if (!strstr(line, " rkfd") && !strstr(line, " amdgpu"))
			continue;
		interrupts.msi |= !!strstr(line, "MSI");
		/* One count for each CPU. */
		for (column++; interrupts.count += strtoull(column, &end, 10), end != column;)
			column = end;
	}
	return interrupts;
}

static char *read_usage(void)
{
	char text[KT_PAGE], *all;
	FILE *stream;
	glob_t files;
	size_t size;

	if (glob(USAGE_FILES, GLOB_BRACE, NULL, &files))
		kt_die("no file matches " USAGE_FILES);
	stream = open_memstream(&all, &size);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		KT_MUST(kt_read_file(text, sizeof(text), "%s", files.gl_pathv[i]));
		fputs(text, stream);
	}
	fclose(stream);
	globfree(&files);
	return all;
}

static bool usage_equals(const char *expected)
{
	char *usage = read_usage();
	bool equal = !strcmp(usage, expected);

	free(usage);
	return equal;
}

char *kt_usage(void)
{
	/* An earlier process may still be on its way out. */
	for (;;) {
		char *usage = read_usage();

		kt_sleep_ms(KT_QUIET_MS);
		if (usage_equals(usage))
			return usage;
		free(usage);
	}
}

static void print_usage(const char *title, const char *usage)
{
	fprintf(stderr, "# %s: ", title);
	for (; *usage; usage++)
		fputc(*usage == '\n' ? ',' : *usage, stderr);
	fputc('\n', stderr);
}

bool kt_usage_returns_to(const char *baseline)
{
	if (KT_EVENTUALLY(usage_equals(baseline)))
		return true;
	print_usage("baseline", baseline);
	print_usage("     now", read_usage());
	return false;
}

int kt_log_open(void)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (log < 0 || lseek(log, 0, SEEK_END) < 0)
		kt_die("/dev/kmsg: %m");
	return log;
}

char *kt_log_read(int log)
{
	char record[2 * KT_PAGE], *all;
	size_t size;
	FILE *stream = open_memstream(&all, &size);

	for (;;) {
		ssize_t length = read(log, record, sizeof(record) - 1);
		const char *message;

		/* EPIPE says that records were overwritten; more follow. */
		if (length < 0 && errno == EPIPE)
			continue;
		if (length <= 0)
			break;
		record[length] = '\0';
		message = strchr(record, ';') + 1;
		fprintf(stream, "%.*s\n", (int)strcspn(message, "\n"), message);
	}
	fclose(stream);
	return all;
}

unsigned int kt_lines_matching(const char *text, const char *format, ...)
{
	char pattern[256], *copy = strdup(text), *rest = copy, *line;
	unsigned int count = 0;
	regex_t expression;

	KT_FORMAT(pattern, format);
	if (regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB))
		kt_die("bad regular expression: %s", pattern);
	while ((line = strsep(&rest, "\n")))
		count += *line && !regexec(&expression, line, 0, NULL, 0);
	regfree(&expression);
	free(copy);
	return count;
}
