# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs test programs in one boot. The output is for tally.awk:
#
#   ## run NAME      a boot, or a suite on the host, begins
#   ## begin PROGRAM
#   ## end STATUS    of that program
#   ## exit STATUS   of the run

# Both only catch a hang.
if [[ ${RKFD_TEST_LONG-} == 1 ]]; then
	program_timeout=7200 boot_timeout=36000
else
	program_timeout=1800 boot_timeout=3600
fi

# programs PATTERN...: print the matching programs. Only those that have a source
# count, since the build directory keeps those of renamed tests.
programs() {
	local pattern source found
	for pattern; do
		found=0
		for source in "$checkout"/selftests/$pattern.c; do
			[[ -e $source ]] || continue
			source=${source#"$checkout/selftests/"}
			echo "${source%.c}"
			found=1
		done
		((found)) || die "there is no selftests/$pattern.c"
	done
}

# run_in_guest NAME 'OPTIONS' 'PATTERNS'
run_in_guest() {
	local options patterns list status=0
	read -ra options <<<"$2"
	read -ra patterns <<<"$3"
	echo "## run $1"
	list=$(programs "${patterns[@]}") || status=$?
	# shellcheck disable=SC2016,SC2086 # The guest expands the script; the list is of words.
	((status)) || "$checkout/scripts/vm" --timeout "$boot_timeout" "${options[@]}" -- sh -c '
		guard=$1 limit=$2
		shift 2
		for program; do
			echo "## begin $program"
			"$guard" timeout --kill-after 10 "$limit" "$RKFD_BUILD/$program" 2>&1
			printf "\n## end %s\n" $?
		done' sh "$checkout/selftests/runner/no-vm-faults" "$program_timeout" $list </dev/null 2>&1 || status=$?
	echo "## exit $status"
}

# Leaves out of a run's output what only machines read.
for_people() {
	grep --text --line-buffered -vE '^(# observe |# +(RUN|OK) |TAP version|# (Starting|Totals|PASSED)|## (end|exit) 0$|1\.\.|$)' || true
}
