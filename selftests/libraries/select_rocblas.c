// SPDX-License-Identifier: GPL-2.0
/*
 * Copies a small, fixed sample of rocblas-test's data file from standard input
 * to standard output.
 *
 * The whole file has 1.5 million cases, and rocblas-test reads it once for each
 * of its suites before it applies any filter.
 */
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Cases kept for each function with each combination of types. */
#define SAMPLES 2
#define MAX_GROUPS 4096
/* A dimension that a function does not have is 128. */
#define MAX_VOLUME (1 << 25)
#define MAX_BATCH 10

/* One case, as rocBLAS 5.5 lays it out. */
struct test_case {
	char function[64], name[64], category[64], known_bug_platforms[64];
	double scalars[4];
	int64_t strides[6], workspace;
	int32_t dimensions[3], bands[2], leading_dimensions[4], increments[4], batch_count;
	int32_t options[6];
	int32_t types[5];
	char rest[36];
};

/* The file starts with a specimen case between two signatures. */
struct header {
	char opening[8];
	struct test_case specimen;
	char closing[8];
};

struct group {
	struct test_case kept[SAMPLES];
	unsigned long seen;
};

static struct group groups[MAX_GROUPS];
static size_t group_count;

static bool is_wanted(const struct test_case *test)
{
	double volume = 1;

	/* The other categories are large, need more hardware, or are known to fail. */
	if (strcmp(test->category, "quick") && strcmp(test->category, "pre_checkin"))
		return false;
	if (test->known_bug_platforms[0])
		return false;
	/* It refuses to run unless it comes first, and the cases are shuffled. */
	if (!strcmp(test->function, "multiheaded"))
		return false;
	/* The cases refused from here on for being too small would launch no kernel. */
	if (strstr(test->function, "bad_arg"))
		return false;
	if (strstr(test->function, "batched") &&
	    (test->batch_count < 1 || test->batch_count > MAX_BATCH))
		return false;
	for (int i = 0; i < 3; i++) {
		if (test->dimensions[i] < 2)
			return false;
		volume *= test->dimensions[i];
	}
	return volume <= MAX_VOLUME;
}

static struct group *group_of(const struct test_case *test)
{
	/* Like cases stand together, so the newest groups are the likeliest. */
	for (size_t i = group_count; i--;) {
		const struct test_case *member = groups[i].kept;

		if (!strcmp(member->function, test->function) &&
		    !memcmp(member->types, test->types, sizeof(test->types)))
			return &groups[i];
	}
	if (group_count == MAX_GROUPS)
		errx(1, "there are more than %d kinds of case", MAX_GROUPS);
	return &groups[group_count++];
}

/* Reservoir sampling. The generator is never seeded, so each run keeps the same cases. */
static void offer(struct group *group, const struct test_case *test)
{
	unsigned long place = group->seen++;

	if (place >= SAMPLES)
		place = random() % group->seen;
	if (place < SAMPLES)
		group->kept[place] = *test;
}

int main(void)
{
	struct test_case test;
	struct header header;

	if (fread(&header, sizeof(header), 1, stdin) != 1 ||
	    memcmp(header.opening, "rocBLAS", 8) || memcmp(header.closing, "ROCblas", 8))
		errx(1, "the input is not the test data of rocBLAS 5.5");
	while (fread(&test, sizeof(test), 1, stdin) == 1)
		if (is_wanted(&test))
			offer(group_of(&test), &test);
	if (ferror(stdin))
		err(1, "cannot read the test data");

	fwrite(&header, sizeof(header), 1, stdout);
	for (const struct group *group = groups; group < groups + group_count; group++)
		fwrite(group->kept, sizeof(test), group->seen < SAMPLES ? group->seen : SAMPLES,
		       stdout);
	if (fflush(stdout) || ferror(stdout))
		err(1, "cannot write the selection");
	return 0;
}
