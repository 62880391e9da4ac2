# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Reads the rules of ./cases, and judges verdicts by them.

readonly rule_kinds='omit|two-gpus|emulator|own-timeout|vm-faults|failed|timed-out|skipped'

# read_rules FILE: set rules to its lines of "KIND DRIVER PATTERN", less those for other chips.
read_rules() {
	local line unexplained=''
	rules=()
	while IFS= read -r line; do
		case $line in
		[[:blank:]]*[![:blank:]]*) unexplained='' ;;
		'' | '#'*) [[ -z $unexplained ]] || break ;;
		*)
			[[ $line =~ ^($rule_kinds)\ +(rkfd|amdgpu|both)\ +([^ ]+)(\ +([^ ]+))?$ ]] ||
				die "$1: expected KIND DRIVER PATTERN [CHIPS], not '$line'"
			unexplained=$line
			[[ ,${BASH_REMATCH[5]:-${RKFD_CHIP-}}, != *,${RKFD_CHIP-},* ]] || rules+=("${BASH_REMATCH[*]:1:3}")
			;;
		esac
	done <"$1"
	[[ -z $unexplained ]] || die "$1: '$unexplained' has no reason"
}

# matches NAME PATTERN...
matches() {
	local pattern
	for pattern in "${@:2}"; do
		# shellcheck disable=SC2053 # A pattern.
		[[ $1 != $pattern ]] || return 0
	done
	return 1
}

# has_rule KIND DRIVER CASE
has_rule() {
	local rule
	for rule in "${rules[@]}"; do
		[[ $rule == "$1 $2 "* || $rule == "$1 both "* ]] || continue
		! matches "$3" "${rule##* }" || return 0
	done
	return 1
}

# expected_verdict DRIVER CASE
expected_verdict() {
	local verdict
	for verdict in failed timed-out skipped passed; do
		! has_rule $verdict "$@" || break
	done
	echo $verdict
}

# Prints each surprise, and then the table. Fails on a surprise, or if a driver ran no case.
# RESULTS/DRIVER holds "cases", which were to run, and "verdicts", as ./guest writes them.
# report RESULTS DRIVER...
report() {
	local format='%-6s  %6s  %6s  %9s  %7s\n' border=('======' '======' '======' '=========' '=======')
	local driver name verdict expected rows=() status=0
	for driver in "${@:2}"; do
		local -A verdicts=() count=([passed]=0 [failed]=0 [timed-out]=0 [skipped]=0)
		while read -r verdict _ name; do
			verdicts[$name]=$verdict
		done <"$1/$driver/verdicts"
		while read -r name; do
			verdict=${verdicts[$name]:-not-reached} expected=$(expected_verdict "$driver" "$name")
			[[ $verdict == "$expected" ]] ||
				{ echo "FAILED $driver: $name: $verdict, but expected: $expected" && status=1; }
			[[ -v count[$verdict] ]] || verdict=failed
			count[$verdict]=$((${count[$verdict]} + 1))
		done <"$1/$driver/cases"
		[[ ${count[passed]}${count[failed]}${count[timed-out]} != 000 ]] ||
			{ echo "FAILED $driver: ran no case" && status=1; }
		rows+=("$driver" "${count[passed]}" "${count[failed]}" "${count[timed-out]}" "${count[skipped]}")
	done
	# shellcheck disable=SC2059 # The format is the one above.
	printf "$format" "${border[@]}" Driver Passed Failed 'Timed out' Skipped "${border[@]}" \
		"${rows[@]}" "${border[@]}"
	return $status
}
