// SPDX-License-Identifier: GPL-2.0
/* "rkfd-smi record", on jobs whose every step is known. The jobs are this program again. */
#include <limits.h>
#include <signal.h>

#include "kt_event.h"
#include "kt_harness.h"
#include "kt_svm.h"

#define OUTPUT "/tmp/rkfd-selftest.json"
#define READY "/tmp/rkfd-selftest.ready"
#define HELD_MS 100
#define COPY_BYTES (1536 * KT_KIB)

/* The last GPU, so that a journal that is credited to the wrong one shows. */
static unsigned int last_gpu(void)
{
	return kt_gpu_count() - 1;
}

static int job_everything(void)
{
	struct kt_gpu *gpu = kt_gpu(last_gpu());
	struct kt_queue *aql = kt_queue(gpu, KT_AQL), *pm4 = kt_queue(gpu, KT_PM4);
	struct kt_queue *sdma = kt_queue(gpu, KT_SDMA);
	struct kt_buffer host = kt_buffer(gpu, COPY_BYTES, KT_GTT);
	struct kt_buffer vram = kt_buffer(gpu, COPY_BYTES, KT_VRAM);
	struct kt_job job = kt_job_start(aql, 2);

	kt_sleep_ms(HELD_MS);
	KT_MUST(kt_queue_update(aql, 100, 9));
	KT_MUST(kt_job_finish(&job));
	for (int i = 0; i < 5; i++)
		KT_LAUNCH(pm4, "increment", 3, { host.address });
	for (int i = 0; i < 5; i++)
		if (kt_wake_sleeper(pm4, kt_event(KFD_IOC_EVENT_SIGNAL, true)) < 0)
			kt_die("a sleeper was not woken");
	kt_copy(sdma, vram.address, host.address, COPY_BYTES);
	KT_MUST(kt_finish(sdma));
	return kt_overcrowd(last_gpu()) ? 42 : 1;
}

static int job_migrates(void)
{
	struct kt_queue *queue = kt_queue(kt_xnack(true), KT_AQL);
	uint32_t *counter = kt_anonymous(2 * KT_MIB);

	KT_LAUNCH(queue, "increment", 42, { (uintptr_t)counter });
	KT_MUST(kt_finish(queue));
	return *counter;
}

static int job_stuck(void)
{
	kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	fclose(fopen(READY, "w"));
	return pause();
}

static int record(void *job)
{
	char self[PATH_MAX];

	if (realpath("/proc/self/exe", self))
		execlp("rkfd-smi", "rkfd-smi", "record", "-o", OUTPUT, "--", self, "--job", job,
		       NULL);
	return 127;
}

static char *read_timeline(void)
{
	char *text = NULL;
	FILE *file = fopen(OUTPUT, "r");
	size_t size;

	if (!file || getdelim(&text, &size, '\0', file) < 0)
		kt_die("there is no timeline");
	fclose(file);
	return text;
}

/* The lines of one track's slices. */
static char *track(const char *text, unsigned int gpu, const char *name)
{
	const char *start, *end;
	char quoted[64];

	snprintf(quoted, sizeof(quoted), "\"GPU %u %s\"", kt_node_gpu_id(kt_gpu_node(gpu)), name);
	start = strstr(text, quoted);
	if (!start)
		kt_die("there is no track %s", quoted);
	start = strchr(start, '\n');
	end = strstr(start, "\"ph\":\"M\"");
	return end ? strndup(start, end - start) : strdup(start);
}

/* The first number that is called @key. */
static double number(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	if (!found)
		kt_die("there is no %s", key);
	return strtod(strchr(found, ':') + 1, NULL);
}

FIXTURE(record) {
};

FIXTURE_SETUP(record)
{
}

FIXTURE_TEARDOWN(record)
{
	unlink(OUTPUT);
	unlink(READY);
	EXPECT_NE(0, access("/sys/kernel/tracing/instances/rkfd-record", F_OK));
}

TEST_F(record, shows_each_step_on_its_track)
{
	char *text, *aql, *slot, *second_slot;
	double start, end, error;

	ASSERT_EQ(42, kt_join_within(kt_spawn(record, "everything"), 5 * KT_DEADLINE_MS));
	text = read_timeline();
	aql = track(text, last_gpu(), "queue 0");
	slot = track(text, last_gpu(), "queue 0 slot");

	EXPECT_EQ(1, kt_lines_matching(aql, "\"dispatch\",\"name\":\"churn\".*\"workgroups\":2}"));
	EXPECT_EQ(5, kt_lines_matching(track(text, last_gpu(), "queue 1"),
				       "\"dispatch\",\"name\":\"increment\".*\"workgroups\":3}"));
	EXPECT_EQ(1, kt_lines_matching(track(text, last_gpu(), "queue 2"),
				       "\"name\":\"copy\".*\"bytes\":%lu,", COPY_BYTES));
	EXPECT_EQ(6, kt_lines_matching(text, "\"cat\":\"dispatch\""));
	EXPECT_EQ(0, kt_lines_matching(text, "\"dispatch\".*unfinished"));
	EXPECT_LE(1, kt_lines_matching(text, "\"cat\":\"preemption\""));
	EXPECT_LE(1, kt_lines_matching(text, "\"cat\":\"interrupt\""));
	EXPECT_LE(5, kt_lines_matching(text, "\"cat\":\"wake\""));
	EXPECT_EQ(1, kt_lines_matching(text, "\"name\":\"UPDATE_QUEUE\".*\"result\":0"));
	EXPECT_EQ(1,
		  kt_lines_matching(text, "\"lost_driver_events\":0,\"lost_journal_entries\":0"));

	/* The two sources agree: the kernel began in the first slot, and ended after the update. */
	error = number(text, "\"clock_error_ns\"") / 1000;
	start = number(aql, "\"ts\"");
	end = start + number(aql, "\"dur\"");
	second_slot = strchr(strstr(slot, "\"cat\":\"slot\""), '\n');
	EXPECT_TRUE(number(slot, "\"ts\"") <= start + error);
	EXPECT_TRUE(start + 1000 * HELD_MS <= number(second_slot, "\"ts\"") + error);
	EXPECT_TRUE(number(second_slot, "\"ts\"") <= end + error);
	EXPECT_TRUE(end <= number(track(text, last_gpu(), "queue 1"), "\"ts\""));
}

TEST_F(record, shows_faults_and_migrations)
{
	char *text, *moves;

	if (!kt_chip(kt_gpu_node(0))->has_xnack)
		SKIP(return, "this chip has no XNACK");
	ASSERT_EQ(42, kt_join_within(kt_spawn(record, "migrates"), 5 * KT_DEADLINE_MS));
	text = read_timeline();
	moves = track(text, 0, "migrations");
	EXPECT_EQ(1, kt_lines_matching(track(text, 0, "faults"), "\"name\":\"write fault\".*\"dur\""))
		TH_LOG("%s", track(text, 0, "faults"));
	EXPECT_EQ(1, kt_lines_matching(moves, "\"to VRAM, for a GPU fault\".*\"bytes\":2097152"));
	EXPECT_EQ(1, kt_lines_matching(moves, "\"to system memory, for a CPU fault\""));
}

TEST_F(record, outlives_a_stuck_job_that_is_ended)
{
	pid_t recorder = kt_spawn(record, "stuck");

	ASSERT_TRUE(KT_EVENTUALLY(!access(READY, F_OK)));
	EXPECT_EQ(0, system("rkfd-smi record -o " OUTPUT " -- true 2>&1 | grep -q 'in progress'"));
	kill(recorder, SIGTERM);
	ASSERT_EQ(128 + SIGTERM, kt_join(recorder));
	EXPECT_EQ(1, kt_lines_matching(track(read_timeline(), 0, "queue 0"), "churn.*unfinished"));
}

TEST_F(record, says_why_it_cannot)
{
	KT_MUST(system("echo kept >" OUTPUT));
	EXPECT_EQ(0,
		  system("rkfd-smi record -o " OUTPUT " -- /absent 2>&1 | grep -q 'cannot run'"));
	EXPECT_STREQ("kept\n", read_timeline());
	EXPECT_EQ(0, system("rkfd-smi record -o /absent/x -- touch " READY " 2>&1 | grep -q /absent/x"));
	EXPECT_NE(0, access(READY, F_OK));
	EXPECT_EQ(0, system("setpriv --reuid 1000 rkfd-smi record -o /tmp/x -- true 2>&1 | "
			    "grep -q 'takes root'"));
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "--job")) {
		if (!strcmp(argv[2], "migrates"))
			return job_migrates();
		return strcmp(argv[2], "stuck") ? job_everything() : job_stuck();
	}
	return test_harness_run(argc, argv);
}
