# SPDX-License-Identifier: GPL-2.0
# Chooses among the cases in test-backend-ops's table of what a back end supports.
# Of each operation and type it takes the smallest, and the one a third of the way up.
BEGIN { FS = "\",\"" }

# The product of a case's numbers stands for its cost.
function magnitude(parameters,    count, words, i, sum) {
	count = split(parameters, words, /[]=,[]/)
	for (i = 1; i <= count; i++)
		if (words[i] ~ /^[0-9]+$/ && words[i] > 1)
			sum += log(words[i])
	return sum + 0
}

$5 == 1 {
	group = $2 (match($3, /type[a-zA-Z_]*=[^,]*/) ? substr($3, RSTART, RLENGTH) : "")
	if (!(group in size))
		groups[++group_count] = group
	cost = magnitude($3)
	for (i = ++size[group]; i > 1 && costs[group, i - 1] > cost; i--) {
		costs[group, i] = costs[group, i - 1]
		cases[group, i] = cases[group, i - 1]
	}
	costs[group, i] = cost
	cases[group, i] = $2 "(" $3 ")"
}

END {
	for (g = 1; g <= group_count; g++) {
		print cases[groups[g], 1]
		print cases[groups[g], 1 + int(size[groups[g]] / 3)]
	}
}
