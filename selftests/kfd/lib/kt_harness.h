/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kselftest harness, with observations: lines of the form
 *
 *   # observe FIXTURE.TEST LABEL = VALUE
 *
 * which are compared between rkfd and amdkfd. A label is one word, unique in
 * its test. Observe only what is the same from run to run.
 *
 * The harness runs each test in a process of its own, and so in a fresh context.
 */
#ifndef KT_HARNESS_H
#define KT_HARNESS_H

#include <kselftest_harness.h>

#include "kt.h"

/* The harness's 30 seconds are too few under emulation on a loaded host. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 120
/* For TEST_F_TIMEOUT, in tests that repeat something many times. */
#define KT_LONG_TIMEOUT 1800

/* The harness does not keep the name of the running variant, only its data. */
static inline const char *kt_variant_name(const struct __test_metadata *test)
{
	const struct __fixture_variant_metadata *variant;

	for (variant = test->fixture->variant; variant; variant = variant->next)
		if (variant->data == test->variant)
			return variant->name;
	return "";
}

#define OBSERVE_AS(label, format, ...) do {					\
	const char *kt_variant = kt_variant_name(_metadata);			\
										\
	dprintf(STDOUT_FILENO, "# observe %s%s%s.%s %s = " format "\n",		\
		_metadata->fixture->name, *kt_variant ? "." : "", kt_variant,	\
		_metadata->name, label, __VA_ARGS__);				\
} while (0)

/* Records a number. */
#define OBSERVE(label, value) OBSERVE_AS(label, "%#llx", (unsigned long long)(value))

/* Records a result, 0 or a negative errno, and expects it to be @expected. */
#define EXPECT_RESULT(label, expected, call) do {				\
	int kt_result = (call);							\
										\
	OBSERVE_AS(label, "%s", kt_result_name(kt_result));			\
	EXPECT_EQ(expected, kt_result)						\
		TH_LOG("%s gave %s", label, kt_result_name(kt_result));		\
} while (0)

/* Records a number, and expects it to be @expected. */
#define EXPECT_VALUE(label, expected, value) do {				\
	unsigned long long kt_value = (value);					\
										\
	OBSERVE(label, kt_value);						\
	EXPECT_EQ(expected, kt_value)						\
		TH_LOG("in %s", label);						\
} while (0)

#endif
