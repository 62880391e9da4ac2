// SPDX-License-Identifier: GPL-2.0
/* Failure, time, small files and test patterns. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

void kt_die(const char *format, ...)
{
	char reason[512];

	KT_FORMAT(reason, format);
	fflush(stdout);
	fprintf(stderr, "# %s\n", reason);
	abort();
}

void kt_must(int result, const char *call, const char *file, int line)
{
	if (result)
		kt_die("%s:%d: %s gave %s", file, line, call, kt_result_name(result));
}

uint64_t kt_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

uint64_t kt_now_ms(void)
{
	return kt_now_ns() / 1000000;
}

void kt_sleep_ms(unsigned int ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000 };

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

unsigned int kt_count(unsigned int quick, unsigned int full)
{
	const char *setting = getenv("RKFD_TEST_LONG");

	return setting && !strcmp(setting, "1") ? full : quick;
}

const char *kt_result_name(int result)
{
	static __thread char number[16];

	if (result < 0 && strerrorname_np(-result))
		return strerrorname_np(-result);
	snprintf(number, sizeof(number), "%d", result);
	return number;
}

int kt_read_file(char *text, size_t size, const char *path, ...)
{
	char name[PATH_MAX];
	size_t length = 0;
	ssize_t got;
	int fd, result;

	KT_FORMAT(name, path);
	text[0] = '\0';
	fd = open(name, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	while ((got = read(fd, text + length, size - 1 - length)) > 0)
		length += got;
	result = got < 0 ? -errno : 0;
	text[length] = '\0';
	close(fd);
	return result;
}

int kt_write_file(const char *text, const char *path, ...)
{
	char name[PATH_MAX];
	int fd, result;

	KT_FORMAT(name, path);
	fd = open(name, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	result = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return result;
}

int kt_find_value(const char *text, const char *name, uint64_t *value)
{
	size_t length = strlen(name);

	for (const char *at = text; (at = strstr(at, name)); at++) {
		if ((at == text || at[-1] == '\n') && at[length] == ' ') {
			*value = strtoull(at + length, NULL, 10);
			return 0;
		}
	}
	return -ENOENT;
}

static uint32_t pattern(size_t index, uint32_t seed)
{
	return (index + 1) * 2654435761u ^ kt_step(seed);
}

void kt_pattern_fill(void *words, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size / sizeof(uint32_t); i++)
		((uint32_t *)words)[i] = pattern(i, seed);
}

size_t kt_pattern_errors(const void *words, size_t size, uint32_t seed)
{
	size_t errors = 0;

	for (size_t i = 0; i < size / sizeof(uint32_t); i++)
		errors += ((const uint32_t *)words)[i] != pattern(i, seed);
	return errors;
}

size_t kt_words_other_than(const void *words, size_t size, uint32_t value)
{
	size_t others = 0;

	for (size_t i = 0; i < size / sizeof(uint32_t); i++)
		others += ((const uint32_t *)words)[i] != value;
	return others;
}
