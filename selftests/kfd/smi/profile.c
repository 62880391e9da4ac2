// SPDX-License-Identifier: GPL-2.0
/* "rkfd-smi profile", on a kernel whose counts are worked out by hand. The jobs are this program. */
#include <limits.h>
#include <signal.h>

#include "kt_harness.h"
#include "kt_perfmon.h"

#define READY "/tmp/rkfd-selftest.ready"

/* Runs a line of shell in which $JOB is this program, and returns its output. */
static char *shell(const char *line)
{
	char self[PATH_MAX] = {}, *output = calloc(1, KT_MIB);
	FILE *pipe;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0 || setenv("JOB", self, 1))
		kt_die("cannot find this program");
	pipe = popen(line, "r");
	fread(output, 1, KT_MIB - 1, pipe);
	pclose(pipe);
	return output;
}

#define EXPECT_LINE(text, ...) EXPECT_EQ(1, kt_lines_matching(text, __VA_ARGS__)) TH_LOG("%s", text)

TEST(counts_the_command_and_its_children_and_nothing_else)
{
	const char *line = "(sleep 0.2; \"$JOB\" --job 1000) & "
			   "rkfd-smi --json profile -- sh -c 'echo noise; sleep 1; \"$JOB\" --job 3; \"$JOB\" --job 7' "
			   "2>/dev/null; wait";
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	char *json = shell(line);

	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_LINE(json, "^.\"version\":[0-9]+,\"kernels\":..\"name\":\"counted\",\"calls\":2,\"waves\":10,");
	EXPECT_LINE(json, "\"instructions\":%d,\"valu\":%d,\"mfma\":0,\"vmem\":20,\"lds\":10,\"salu\":%d,"
		    "\"smem\":10,\"branch\":%d,\"other\":20,\"active_lanes\":%d,\"loaded_bytes\":2560,"
		    "\"stored_bytes\":320,\"host_bytes\":0,\"lines\":%d,\"least_lines\":50,"
		    "\"scratch_bytes\":0,\"lds_bytes\":2560,\"lds_cycles\":640,\"bank_conflicts\":%d",
		    10 * KT_COUNTED_INSTRUCTIONS, 10 * KT_COUNTED_VALU, 10 * KT_COUNTED_SALU,
		    10 * KT_COUNTED_BRANCHES, 10 * (14 * 64 + 2 * 8), 10 * KT_COUNTED_LINES,
		    10 * KT_COUNTED_CONFLICTS);
	EXPECT_LINE(json, "\"findings\":..\"kind\":\"bank-conflicts\",\"place\":\"[^\"]*ds_write_b32.\"..,");
	EXPECT_EQ(NULL, strstr(json, "churn"));
	EXPECT_STREQ(json, shell(line));
}

TEST(writes_a_table_and_a_file_and_passes_the_status_on)
{
	char *text = shell("rkfd-smi profile -o /tmp/profile -- sh -c '\"$JOB\" --job 2; exit 7'; "
			   "echo status $?; cat /tmp/profile");

	EXPECT_LINE(text, "^ +calls +1, with 2 waves$");
	EXPECT_LINE(text, "^ +wasteful +bank conflicts: they take 97%% ");
	EXPECT_LINE(text, "^status 7$");
	EXPECT_LINE(text, "^fn=.1. counted$");
	EXPECT_LINE(text, "^0 2 0 0 0 2 0 0 0 0 128 0 0 0 0 0 0 512 128 124$");
}

static int profile_until_killed(void *argument)
{
	return execlp("rkfd-smi", "rkfd-smi", "profile", "--", "sh", "-c", "touch " READY "; sleep 2", NULL);
}

TEST(attaches_to_a_running_job_after_another_profiler_has_died)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	char line[64], *text;
	pid_t profiler;

	unlink(READY);
	profiler = kt_spawn(profile_until_killed, NULL);
	ASSERT_TRUE(KT_EVENTUALLY(!unlink(READY)));
	kill(profiler, SIGKILL);
	kt_join(profiler);
	EXPECT_LINE(shell("rkfd-smi profile -- \"$JOB\" --job 4"), "^ +calls +1, with 4 waves$");

	snprintf(line, sizeof(line), "rkfd-smi profile --pid %d -- \"$JOB\" --job 4", neighbour->pid);
	text = shell(line);
	EXPECT_LINE(text, "^churn$");
	EXPECT_EQ(NULL, strstr(text, "counted"));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

TEST(says_why_it_cannot)
{
	EXPECT_LINE(shell("rkfd-smi profile -- /absent 2>&1"), "cannot run");
	EXPECT_LINE(shell("rkfd-smi profile --pid 1 2>&1"), "uses no GPU");
	EXPECT_LINE(shell("rkfd-smi profile -o /absent/x -- true 2>&1"), "/absent/x");
	EXPECT_LINE(shell("setpriv --reuid 1000 rkfd-smi profile -- true 2>&1"), "takes (root|the group)");
	EXPECT_LINE(shell("rkfd-smi profile -- true"), "^No kernel has run");
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "--job"))
		return kt_child_runs_counted((void *)atol(argv[2]));
	return test_harness_run(argc, argv);
}
