# SPDX-License-Identifier: GPL-2.0
# Counts the results in runs' output (see guest.sh), which may hold KTAP and cargo's format.
# Prints each failure, then the totals; the status is 0 only if tests ran and none failed.

function fail(what) {
	print "FAILED " run ": " what
	failed++
	run_failed = program_failed = 1
}

function ktap_name(line) {
	sub(/^(not )?ok [0-9]+ /, "", line)
	sub(/ *# .*/, "", line)
	return program " " line
}

function close_program(status) {
	if (planned != "" && planned != results)
		fail(program " reported " results " of " planned " tests")
	else if (status != 0 && !program_failed)
		fail(program " exited with status " status)
	else if (planned == "0" || (is_cargo && !results))
		fail(program " has no tests")
	else if (results == 0)
		passed++
	program = ""
}

function close_run(status) {
	if (program != "")
		fail(program " did not end")
	else if (status != 0 && !(status < 124 && run_failed))
		fail("ended with status " status)
	else if (!run_had_tests)
		fail("ran no test")
	run = program = ""
}

/^## run / {
	if (run != "")
		fail("did not end")
	run = $3
	run_failed = run_had_tests = 0
}
/^## exit / { close_run($3) }
/^## begin / {
	program = $3
	planned = ""
	results = program_failed = is_cargo = 0
	run_had_tests = 1
}
/^## end / { close_program($3) }

/^1\.\.[0-9]+/ { planned = "" (substr($1, 4) + 0) }
/^(not )?ok [0-9]+/ { results++ }
/^not ok [0-9]+/ { fail(ktap_name($0)) }
/^ok [0-9]+.*# (SKIP|XFAIL)/ { skips[ktap_name($0)]++; next }
/^ok [0-9]+/ { passed++; has_passed[ktap_name($0)] = 1 }

/^running [0-9]+ tests?$/ { is_cargo = 1 }
/^test .* \.\.\. ok$/ { passed++; results++ }
/^test .* \.\.\. FAILED$/ { fail(program " " $2); results++ }
/^test .* \.\.\. ignored/ { skipped++ }

END {
	if (run != "")
		fail("did not end")
	run = "every run"
	for (name in skips) {
		if (partial || name in has_passed)
			skipped += skips[name]
		else
			fail(name " was skipped")
	}
	printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
	exit failed || !passed
}
