// SPDX-License-Identifier: GPL-2.0
/* Repeats an operation, and prints what it cost. */
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

#define BUDGET_MS 400
#define MIN_SAMPLES 3
#define MAX_SAMPLES 1000

void bench_sample(const char *row, const char *quantity, double value)
{
	printf("%s\t%s\t%f\n", row, quantity, value);
}

struct bench_counts bench_counts(void)
{
	return (struct bench_counts){
		kt_model_counter(0, "register_reads") + kt_model_counter(0, "register_writes"),
		kt_model_counter(0, "preemptions"),
	};
}

void bench_sample_counts(const char *row, struct bench_counts before, size_t operations)
{
	struct bench_counts after = bench_counts();

	bench_sample(row, "registers", (double)(after.registers - before.registers) / operations);
	bench_sample(row, "preemptions",
		     (double)(after.preemptions - before.preemptions) / operations);
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

struct bench_summary bench_repeat(const char *row, bench_operation *operation, void *context)
{
	static double samples[MAX_SAMPLES];
	struct bench_counts before;
	size_t count = 0;
	uint64_t end;

	/* The emulator translates code when it first runs. */
	operation(context);
	before = bench_counts();
	end = kt_now_ms() + BUDGET_MS;
	while (count < MIN_SAMPLES || (count < MAX_SAMPLES && kt_now_ms() < end))
		samples[count++] = operation(context) / 1e3;

	if (row) {
		bench_sample_counts(row, before, count);
		for (size_t i = 0; i < count; i++)
			bench_sample(row, "us", samples[i]);
	}
	qsort(samples, count, sizeof(*samples), ascending);
	return (struct bench_summary){ samples[count / 2], samples[count * 99 / 100] };
}

void bench_growth(const char *row, bench_operation *operation, void *context,
		  void (*grow)(unsigned int more), unsigned int usual)
{
	double few;

	grow(usual);
	few = bench_repeat(NULL, operation, context).median;
	grow(9 * usual);
	bench_sample(row, "x", bench_repeat(NULL, operation, context).median / few);
}
