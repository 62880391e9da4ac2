# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# amd-smi and nvtop list each GPU, and a job with its memory.

packages=(amd-smi nvtop)
vm_options=(--gpus 2)

prepare() {
	hipcc -O2 -Wall -Werror "$here/../criu/job.hip" -o ballast
}

check() {
	local pid
	rm -f stop && touch poke
	./ballast 100 &
	pid=$!
	while [[ -e poke ]]; do sleep 0.1; done

	amd-smi list | tee list.txt
	[[ $(grep -c 'BDF: 0000:00:' list.txt) == 2 ]]
	amd-smi process --gpu 0 | tee process.txt
	grep -q "PID: $pid\$" process.txt
	grep -Eq 'VRAM_MEM: [1-9][0-9]{2}(\.[0-9]+)? MB' process.txt

	# It draws only on a terminal.
	(sleep 8 && printf q) | TERM=xterm script -qec 'stty rows 50 columns 160; nvtop' nvtop.txt >/dev/null
	grep -aq 'Device 1' nvtop.txt
	grep -aEq "$pid .*[1-9][0-9]{2}MiB.*ballast" nvtop.txt

	touch stop
	wait "$pid"
}
