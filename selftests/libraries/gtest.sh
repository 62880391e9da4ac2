# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs GoogleTest programs so that each case gets a verdict, even if another crashes or hangs.
#
# All that is known of a program is in one directory, DIR:
#
#   command   its words, one a line
#   excluded  if there, a pattern for the lines of its listing that are left out
#   sampled   if there, only two cases of each parameterised test are taken
#   cases     the names of its cases, one a line
#   verdicts  lines of "passed|failed|timed-out|skipped SECONDS CASE"
#   running   the case that has begun and has no verdict yet
#   log       its output
#
# A failure outside any case is given to the case "(program)", and ends the program's turns.

# list_cases DIR
list_cases() {
	local command excluded=''
	[[ ! -e $1/cases ]] || return 0
	mapfile -t command <"$1/command"
	[[ ! -e $1/excluded ]] || excluded=$(<"$1/excluded")
	"${command[@]}" --gtest_list_tests </dev/null >"$1/listing" 2>>"$1/log" || return
	awk '/^[^ ]+\.( |$)/ { suite = $1; next } /^  [^ ]/ && suite { print suite substr($0, 3) }' "$1/listing" |
		LC_ALL=C sed -E "/^([^ ]*[.\/])?DISABLED_/d; ${excluded:+/$excluded/d;} s/ .*//" >"$1/cases"
	[[ ! -e $1/sampled ]] || { two_of_each "$1/cases" >"$1/listing" && cp "$1/listing" "$1/cases"; }
	rm "$1/listing"
}

# two_of_each FILE: print those at a third and at two thirds of each test's cases.
two_of_each() {
	awk '{ test = $0; sub(/\/[^\/.]*$/, "", test) }
		NR == FNR { count[test]++; next }
		{ place = seen[test]++ }
		place == int(count[test] / 3) || place == int(2 * count[test] / 3)' "$1" "$1"
}

# pending_cases DIR: print those without a verdict.
pending_cases() {
	awk 'FILENAME == ARGV[1] { judged[$3]; next } !($1 in judged) && !("(program)" in judged)' \
		"$1/verdicts" "$1/cases"
}

# record DIR VERDICT SECONDS CASE
record() {
	echo "${*:2}" >>"$1/verdicts"
	: >"$1/running"
	[[ $2 == passed || $2 == skipped ]] || echo "$2: ${1##*/} $4"
}

# Appends a program's output to LOG, and passes on only what says that a case begins or ends.
# markers LOG
markers() {
	tee -a "$1" | grep --text --line-buffered -oE '\[ [ A-Z]{8} \] [^ ,]+'
}

# Reads a program's markers until it ends (status 0) or has to be stopped (status 1).
# follow DIR DEADLINE CASE_TIMEOUT
follow() {
	local dir=$1 deadline=$2 timeout=$3 line name='' since=$SECONDS verdict
	while ((SECONDS - since < timeout)); do
		read -r -t $((timeout - (SECONDS - since))) line || {
			(($? <= 128)) || break
			[[ -z $name ]] || record "$dir" failed $((SECONDS - since)) "$name"
			return 0
		}
		case $line in
		'[ RUN      ] '*)
			name=${line:13} since=$SECONDS
			echo "$name" >"$dir/running"
			continue
			;;
		"[       OK ] $name") verdict=passed ;;
		"[  FAILED  ] $name") verdict=failed ;;
		"[  SKIPPED ] $name") verdict=skipped ;;
		*) continue ;;
		esac
		record "$dir" "$verdict" $((SECONDS - since)) "$name"
		name='' since=$SECONDS
		((SECONDS < deadline)) || return 1
	done
	record "$dir" timed-out $((SECONDS - since)) "${name:-(program)}"
	return 1
}

# Starts the program once, on its pending cases. They are shuffled, so that a part is a fair sample.
# launch DIR DEADLINE CASE_TIMEOUT
launch() {
	local dir=$1 command output pid status=0 known
	mapfile -t command <"$dir/command"
	echo "--gtest_filter=$(pending_cases "$dir" | paste -sd:)" >"$dir/flags"
	known=$(wc -l <"$dir/verdicts")

	command+=(--gtest_flagfile="$dir/flags" --gtest_shuffle --gtest_random_seed=1)
	exec {output}< <(exec setsid "${command[@]}" </dev/null &> >(markers "$dir/log"))
	pid=$!
	if follow "$@" <&"$output"; then
		wait "$pid" || status=$?
		# A program that fails must have said in which case, and one that ends must have run some.
		if [[ $(wc -l <"$dir/verdicts") == "$known" ]] ||
			{ ((status)) && ! grep -q ^failed <(tail -n +$((known + 1)) "$dir/verdicts"); }; then
			record "$dir" failed 0 '(program)'
		fi
	else
		kill -KILL -- "-$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	fi
	exec {output}<&-
}

has_pending_cases() {
	[[ ! -e $1/cases || -n $(pending_cases "$1") ]] && ! grep -qF '(program)' "$1/verdicts"
}

# Runs pending cases until none is left, or one ends after DEADLINE, which is in terms of $SECONDS.
# take_turn DIR DEADLINE CASE_TIMEOUT
take_turn() {
	list_cases "$1" || record "$1" failed 0 '(program)'
	while has_pending_cases "$1"; do
		launch "$@"
		((SECONDS < $2)) || break
	done
	echo "${1##*/}: $(wc -l <"$1/verdicts") cases judged"
}

# Gives the programs equal turns. What one does not need goes to the others.
# share_time SECONDS CASE_TIMEOUT DIR...
share_time() {
	local end=$((SECONDS + $1)) timeout=$2 dir waiting=() left
	for dir in "${@:3}"; do
		! has_pending_cases "$dir" || waiting+=("$dir")
	done
	left=${#waiting[@]}
	((left)) || return 0
	for dir in "${waiting[@]}"; do
		((SECONDS < end)) || return 0
		take_turn "$dir" $((SECONDS + (end - SECONDS) / left--)) "$timeout"
	done
	share_time $((end - SECONDS)) "$timeout" "${waiting[@]}"
}
