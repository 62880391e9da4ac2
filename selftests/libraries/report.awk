# SPDX-License-Identifier: GPL-2.0
# Counts the verdicts of each suite, and names each case that ran and did not pass.
# The arguments are directories, .../SUITE/PROGRAM, as gtest.sh describes them.

function count_program(dir,    parts, depth, suite, program, judged, listed, missed) {
	depth = split(dir, parts, "/")
	suite = parts[depth - 1]
	program = suite "/" parts[depth]
	if (!(suite in known)) {
		known[suite]
		suites[++suite_count] = suite
	}
	while ((getline < (dir "/verdicts")) > 0) {
		judged[$3]
		total[suite, $1]++
		if ($1 != "passed")
			printf "%-12s %s %s\n", $1, program, $3
		if ($1 == "failed" || $1 == "timed-out")
			trouble = 1
	}
	while ((getline < (dir "/cases")) > 0) {
		listed++
		missed += !($1 in judged)
	}
	close(dir "/verdicts")
	close(dir "/cases")
	total[suite, "missed"] += missed
	if (missed)
		printf "%-12s %s: %d of %d cases\n", "not reached", program, missed, listed
	else if (!listed)
		printf "%-12s %s: no case has been listed\n", "not reached", program
}

BEGIN {
	for (i = 1; i < ARGC; i++)
		count_program(ARGV[i])
	for (i = 1; i <= suite_count; i++) {
		suite = suites[i]
		if (!(total[suite, "passed"] + total[suite, "failed"] + total[suite, "timed-out"])) {
			print "FAILED: " suite " ran no case"
			trouble = 1
		}
	}
	format = "%-8s %7s %7s %10s %8s %12s\n"
	printf "\n" format, "Suite", "Passed", "Failed", "Timed out", "Skipped", "Not reached"
	for (i = 1; i <= suite_count; i++) {
		suite = suites[i]
		printf format, suite, total[suite, "passed"] + 0, total[suite, "failed"] + 0,
		       total[suite, "timed-out"] + 0, total[suite, "skipped"] + 0, total[suite, "missed"] + 0
	}
	exit trouble || !suite_count
}
