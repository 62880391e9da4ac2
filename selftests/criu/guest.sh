# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The steps that selftests/criu/run takes in a guest. They start in the directory of one test.

# spawn ARGUMENT...
spawn() {
	# Detached, and with a number that is still free in a new boot.
	echo 1000 >/proc/sys/kernel/ns_last_pid
	setsid --fork sh -c 'echo $$ >pid; exec ../job "$@"' job "$@" </dev/null >output 2>&1
}

# start ARGUMENT...: run a job, and return once its kernel runs.
start() {
	spawn "$@" && poke
}

# Waits until the job's kernel has moved.
poke() {
	touch poke
	while [[ -e poke ]]; do
		[[ ! -s output ]] || die "the job has ended: $(<output)"
		sleep 0.1
	done
}

# criu_do ACTION OPTION...
criu_do() {
	criu "$@" --libdir "$(<../plugin)" --images-dir images --log-file "$1.log" -v4 ||
		{ grep -a -B3 Error "images/$1.log" | tail -n 20 >&2 && false; }
}

dump() {
	mkdir -p images
	criu_do dump --tree "$(<pid)" "$@"
}

restore() {
	# The job that was dumped has to be gone first.
	while [[ -e /proc/$(<pid) ]]; do sleep 0.1; done
	criu_do restore --restore-detached
}

finish() {
	poke
	touch stop
	while [[ -e /proc/$(<pid) ]]; do sleep 0.1; done
	cat output
	[[ $(head -n 1 output) == right ]]
}

is_evicted() {
	[[ $(sed -En 's/^drm-(total|resident)-vram:\s*//p' "/proc/$(<pid)/fdinfo/"* | sort -u | wc -l) == 2 ]]
}

# gpu bind|unbind N: of the guest's Nth GPU.
gpu() {
	local addresses
	mapfile -t addresses < <(grep -l 0x1002 /sys/bus/pci/devices/*/vendor | cut -d/ -f6)
	echo "${addresses[$2]}" >"/sys/bus/pci/drivers/$RKFD_DRIVER/$1"
}

step_idle() {
	touch hold-next && spawn 8 || return
	until [[ -e hold || -s output ]]; do sleep 0.1; done
	dump && restore && rm hold && finish
}

step_again() {
	start 8 && dump && restore && poke && dump && restore && finish
}

step_xnack() {
	HSA_XNACK=1 step_again
}

step_trap() {
	start 1 trap && dump && restore && finish && grep -q HSA_STATUS_ERROR_EXCEPTION output
}

step_leave_running() {
	start 8 && dump --leave-running && finish
}

step_failed_dump() {
	# This script runs when all has been dumped.
	start 8 && ! dump --action-script "$here/fail-late" 2>/dev/null && grep -q post-dump images/dump.log && finish
}

step_evicted() {
	start 96 && mkdir ../hog && (cd ../hog && start 96) && is_evicted &&
		dump && restore && finish && (cd ../hog && finish)
}

step_other_gpu() {
	gpu unbind 1 && start 8 && dump && gpu unbind 0 && gpu bind 1 && restore && finish
}

step_dump() {
	start 8 && dump
}

step_restore() {
	restore && finish
}
