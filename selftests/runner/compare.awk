# SPDX-License-Identifier: GPL-2.0
# Compares two drivers' runs: awk -f compare.awk DIFFERENCES AMDGPU_OUTPUT RKFD_OUTPUT
#
# A fact is a test's observation. Each must be equal under both drivers, unless a pattern
# of selftests/differences covers it. So must each verdict, but those are not counted.
# With -v partial=1, a pattern may match nothing. -v chip=NAME says what the GPUs were.

function fail(what) {
	print "FAILED " what
	failed++
}

function record(key, value) {
	if (!(key in known))
		keys[++key_count] = key
	known[key] = 1
	if ((driver, key) in seen)
		value = seen[driver, key] ", " value
	seen[driver, key] = value
}

function value_under(of, key) {
	return (of, key) in seen ? seen[of, key] : "nothing"
}

# Whether a pattern covers the key. Notes what each pattern has met.
function listed(key, differs,    pattern, found) {
	for (pattern in differences) {
		if (key !~ differences[pattern])
			continue
		found = matched[pattern] = 1
		if (differs)
			needed[pattern] = 1
	}
	return found
}

FILENAME == ARGV[1] {
	if (/^[ \t]+[^ \t]/) {
		unexplained = ""
	} else if (/^[^#]/) {
		if (NF != 2 && NF != 3)
			fail(FILENAME ":" FNR ": expected FIXTURE.TEST LABEL [CHIPS]")
		unexplained = regex = $1 " " $2
		gsub(/[^A-Za-z0-9_* ]/, "[&]", regex)
		gsub(/\*/, ".*", regex)
		if (NF == 2 || index("," $3 ",", "," chip ","))
			differences[unexplained] = "^" regex "$"
	} else if (unexplained != "") {
		fail(unexplained " has no reason")
		unexplained = ""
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
	if (unexplained != "")
		fail(unexplained " has no reason")
	for (i = 1; i <= key_count; i++) {
		key = keys[i]
		theirs = value_under("amdgpu", key)
		ours = value_under("rkfd", key)
		is_fact = key !~ / verdict$/
		if (ours == "skip" && theirs == "skip" && listed(substr(key, 1, index(key, " ")) "skipped", 1))
			continue
		intended = listed(key, ours != theirs)
		if ((!is_fact && ours !~ /^pass(, pass)*$/) || (ours != theirs && !intended))
			fail(key ": " ours " under rkfd, " theirs " under amdgpu")
		else if (ours == theirs)
			equal += is_fact
		else
			explained += is_fact
	}
	for (pattern in differences) {
		if (pattern in matched && !(pattern in needed))
			fail(pattern " is listed as a difference, but the drivers agree there")
		else if (!(pattern in matched) && !partial)
			fail(pattern " is listed as a difference, but no test observes it")
	}
	if (!equal && !explained)
		fail("no fact was compared")
	printf "%d facts equal, %d differ as intended\n", equal, explained
	printf "%d passed, %d failed\n", equal + explained, failed
	exit failed > 0
}
