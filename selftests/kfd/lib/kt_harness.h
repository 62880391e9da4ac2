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
 * A test fails if a GPU has a VM fault meanwhile, unless it calls kt_allow_vm_faults().
 */
#ifndef KT_HARNESS_H
#define KT_HARNESS_H

#include <kselftest_harness.h>

#include "kt.h"

/* These only catch a hang, even on the debug kernel and a loaded host. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600
/* For TEST_F_TIMEOUT, in tests that repeat something many times. */
#define KT_LONG_TIMEOUT 7200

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

/* The harness has no hook around a test, so kt_run_test() takes the place of each one's body. */
static struct kt_test_body {
	const struct __test_metadata *test;
	void (*run)(struct __test_metadata *test, struct __fixture_variant_metadata *variant);
	struct kt_test_body *next;
} *kt_test_bodies;

/* The body gets one more process, so that the faults of its exit or its crash count too. */
static void kt_run_test(struct __test_metadata *test, struct __fixture_variant_metadata *variant)
{
	const struct kt_test_body *body = kt_test_bodies;
	uint64_t stray;
	pid_t child;
	int status;

	while (body->test != test)
		body = body->next;
	kt_vm_faults_begin();
	child = fork();
	if (!child) {
		body->run(test, variant);
		_exit(test->exit_code);
	}
	if (child < 0 || waitpid(child, &status, 0) != child)
		kt_die("cannot run %s: %m", test->name);

	stray = kt_vm_faults_end();
	if (stray)
		kt_die("%s: %lu VM faults, and no call of kt_allow_vm_faults()", test->name, stray);
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
	test->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : KSFT_FAIL;
}

static inline bool kt_any_test_enabled(int argc, char **argv)
{
	struct __fixture_variant_metadata none = { .name = "" }, *variant;

	for (struct __fixture_metadata *fixture = __fixture_list; fixture; fixture = fixture->next)
		for (variant = fixture->variant ?: &none; variant; variant = variant->next)
			for (struct __test_metadata *test = fixture->tests; test; test = test->next)
				if (test_enabled(argc, argv, fixture, variant, test))
					return true;
	return false;
}

static inline int kt_harness_run(int argc, char **argv)
{
	int status = test_harness_argv_check(argc, argv);

	if (status != KSFT_PASS)
		return status;
	/* The harness would call that a pass. */
	if (!kt_any_test_enabled(argc, argv))
		ksft_exit_fail_msg("no test is selected; -l lists them\n");
	optind = 1;

	for (struct __fixture_metadata *fixture = __fixture_list; fixture; fixture = fixture->next) {
		for (struct __test_metadata *test = fixture->tests; test; test = test->next) {
			struct kt_test_body *body = malloc(sizeof(*body));

			if (!body)
				kt_die("malloc: %m");
			*body = (struct kt_test_body){ test, test->fn, kt_test_bodies };
			kt_test_bodies = body;
			test->fn = kt_run_test;
		}
	}
	return test_harness_run(argc, argv);
}

/* This also reaches TEST_HARNESS_MAIN. */
#define test_harness_run kt_harness_run

#endif
