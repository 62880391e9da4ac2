# SPDX-License-Identifier: GPL-2.0
# Compares two drivers' runs: awk -f compare.awk MANUAL_PAGE AMDGPU_OUTPUT RKFD_OUTPUT
#
# A fact is a test's observation, or its verdict. Each must be equal under both
# drivers, unless a ``TEST LABEL`` pattern in the page's table of differences covers it.

function fail(what) {
	print "FAILED " what
	failed++
}

function record(key, value) {
	if (!(key in known))
		keys[++key_count] = key
	known[key] = 1
	if ((driver, key) in facts)
		value = facts[driver, key] ", " value
	facts[driver, key] = value
}

function fact(of, key) {
	return (of, key) in facts ? facts[of, key] : "nothing"
}

function intended(key,    pattern, found) {
	for (pattern in differences)
		if (key ~ differences[pattern])
			found = used[pattern] = 1
	return found
}

FILENAME == ARGV[1] {
	if ($0 ~ /^(==+|--+|~~+)$/ && length($0) == length(previous))
		in_table = previous == "Differences from amdkfd"
	previous = $0
	for (rest = $0; in_table && match(rest, /``[^` ]+\.[^` ]+ [^` ]+``/); rest = substr(rest, RSTART + RLENGTH)) {
		pattern = regex = substr(rest, RSTART + 2, RLENGTH - 4)
		gsub(/[^A-Za-z0-9_* ]/, "[&]", regex)
		gsub(/\*/, ".*", regex)
		differences[pattern] = "^" regex "$"
	}
	next
}

FNR == 1 { driver = FILENAME == ARGV[2] ? "amdgpu" : "rkfd" }
/^## run / { run = $3 }
/^## begin / { program = $3; tests = 0 }
/^## end / && (!tests || $3 > 1) { record(program " verdict", $3 ? "status " $3 : "pass") }
/^## exit / && $3 { fail("the run " run " under " driver " ended with status " $3) }
/^# observe / { record($3 " " $4, substr($0, index($0, " = ") + 3)) }
/^ok [0-9]+ / { tests++; record($3 " verdict", /# SKIP/ ? "skip" : "pass") }
/^not ok [0-9]+ / { tests++; record($4 " verdict", "fail") }

END {
	for (i = 1; i <= key_count; i++) {
		key = keys[i]
		theirs = fact("amdgpu", key)
		ours = fact("rkfd", key)
		if (key ~ / verdict$/ && ours !~ /^pass(, pass)*$/)
			fail(key ": " ours " under rkfd, " theirs " under amdgpu")
		else if (ours == theirs)
			passed++
		else if (intended(key))
			explained++
		else
			fail(key ": " ours " under rkfd, " theirs " under amdgpu")
	}
	for (pattern in differences)
		if (!partial && !(pattern in used))
			fail("the manual lists " pattern ", but the drivers agree there")
	printf "%d facts equal, %d differ as the manual says\n", passed, explained
	printf "%d passed, %d failed\n", passed + explained, failed
	exit failed || !passed
}
