# SPDX-License-Identifier: GPL-2.0
# awk -v level=O2 -v chip=NAME -f compare.awk SOURCE REPORTS
# Prints "ok" or "not ok" with a name, for each planted bug and for each report of another place.
# A bug may name the one level, or the one chip, that has it.

FNR == NR {
	source = FILENAME
	sub(/.*\//, "", source)
	if (match($0, /\/\/ BUG .*/) && split(substr($0, RSTART), words, " ") && (words[4] == "" || words[4] == "-" level || words[4] == chip))
		planted[order[++bugs] = source ":" FNR " " words[3]]
	next
}

function close_report() {
	if (is_ours && !is_planted)
		print "not ok unexpected " headline
	is_ours = is_planted = 0
}

/^[^ ]/ {
	close_report()
	headline = $0
	split($0, fields, ": ")
	rule = fields[2]
}

match($0, source ":[0-9]+") {
	is_ours = 1
	if ((substr($0, RSTART, RLENGTH) " " rule) in planted && $0 !~ /called from/) {
		is_planted = 1
		found[substr($0, RSTART, RLENGTH) " " rule]
	}
}

END {
	close_report()
	for (i = 1; i <= bugs; i++)
		print (order[i] in found ? "ok " : "not ok ") order[i]
}
