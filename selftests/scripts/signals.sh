# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Signals and timeouts reach the command, and what it wrote survives.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

# Sets job to a command whose handlers take their time. The shell that starts it has none, dies at
# once, and leaves the job's log open.
careful_job() {
	cat >"$tmp/job" <<-'EOF'
		exec >"$1/log"
		for signal in HUP INT TERM; do
			trap "echo got $signal; done=1" $signal
		done
		echo began
		touch "$1/up"
		until [ "$done" ]; do sleep 1; done
		sleep 2
		echo ended
	EOF
	job=(sh -c 'sh "$0/job" "$0" 2>/dev/null; exit 9' "$tmp")
	rm -f "$tmp"/{up,log}
}

# handled SIGNAL: the job has had it, and has finished. A loaded host may deliver one twice.
handled() {
	diff <(uniq "$tmp/log") <(printf '%s\n' began "got $1" ended)
}

# ends_with STATUS PID
ends_with() {
	local status=0
	eventually all_ended "$2"
	wait "$2" || status=$?
	echo "status $status"
	((status == $1))
}

# signalled SIGNAL process|group SCRIPT OPTION...
signalled() {
	local job pid
	echo "$*"
	careful_job
	env --default-signal setsid "${@:3}" --share "$tmp" -- "${job[@]}" &
	pid=$!
	eventually test -e "$tmp/up"
	if [[ $2 == group ]]; then kill -s "$1" -- "-$pid"; else kill -s "$1" "$pid"; fi
	ends_with $((128 + $(kill -l "$1"))) "$pid"
	handled "$1"
}

# on_a_terminal INT|HUP SCRIPT OPTION...: type Ctrl-C, or close the terminal.
on_a_terminal() {
	local job pid processes keyboard
	echo "$* on a terminal"
	careful_job
	job=("${@:2}" --share "$tmp" -- "${job[@]}")
	exec {keyboard}<> <(:)
	SHELL=/bin/bash env --default-signal script --quiet --return --command "exec ${job[*]@Q}" /dev/null \
		<&"$keyboard" &
	pid=$!
	eventually test -e "$tmp/up"
	mapfile -t processes < <(descendants "$pid")
	if [[ $1 == INT ]]; then
		printf '\3' >&"$keyboard"
		ends_with 130 "$pid"
	else
		kill -KILL "$pid"
	fi
	eventually all_ended "${processes[@]}"
	handled "$1"
}

small_vm=(scripts/vm --driver none --gpus 0 --timeout 600)

test_env_passes_signals_on() {
	local signal
	for signal in HUP INT TERM; do
		signalled "$signal" process scripts/env
		signalled "$signal" group scripts/env
	done
	on_a_terminal INT scripts/env
	on_a_terminal HUP scripts/env
}

# The command's end and the signal reach the scripts at the same moment.
test_env_keeps_the_status_of_a_signalled_command() {
	local pid
	for _ in {1..30}; do
		rm -f "$tmp/up"
		setsid scripts/env -- sh -c 'touch "$0/up"; exec sleep 600' "$tmp" &
		pid=$!
		eventually test -e "$tmp/up"
		kill -TERM -- "-$pid"
		ends_with 143 "$pid"
	done
}

test_env_lets_the_command_decide() {
	local job pid
	careful_job
	# timeout takes its child into a process group of their own.
	env --default-signal setsid scripts/env -- timeout 600 sh "$tmp/job" "$tmp" &
	pid=$!
	eventually test -e "$tmp/up"
	kill -INT -- "-$pid"
	ends_with 0 "$pid"
	handled INT
	exits 0 nohup scripts/env -- sh -c 'kill -HUP $$'
}

test_vm_passes_signals_on() {
	signalled INT process "${small_vm[@]}"
	signalled TERM group "${small_vm[@]}"
}

test_vm_passes_the_terminals_signals_on() {
	on_a_terminal INT "${small_vm[@]}"
	on_a_terminal HUP "${small_vm[@]}"
}

test_vm_ends_the_command_when_its_reader_has_gone() {
	local job
	careful_job
	exits 141 bash -o pipefail -c '"$@" | head -n 1' - "${small_vm[@]}" --share "$tmp" -- \
		sh -c '"$@" & until [ -e "$0/up" ]; do sleep 0.1; done; yes' "$tmp" "${job[@]}"
	handled TERM
}

# Nor does input that it never reads stand in the way.
test_vm_kills_a_command_that_ignores_the_signal() {
	local pid
	"${small_vm[@]}" --share "$tmp" -- python3 -c 'if True:
		import mmap, signal, sys, time
		signal.signal(signal.SIGTERM, signal.SIG_IGN)
		file = open(sys.argv[1], "w+b")
		file.truncate(6)
		mapped = mmap.mmap(file.fileno(), 6)
		mapped[:] = b"mapped"
		print("up", flush=True)
		time.sleep(600)' "$tmp/file" </dev/zero >"$tmp/out" 2>"$tmp/err" &
	pid=$!
	eventually says up
	kill -TERM "$pid"
	ends_with 143 "$pid"
	[[ $(<"$tmp/file") == mapped ]]
	says 'killing what has not ended'
}

test_vm_times_out_during_the_boot() {
	exits 124 scripts/vm --driver none --gpus 0 --timeout 1s -- sleep 600
	says 'timed out'
}

# No limit is sure to pass only after the boot, so this rings the alarm when the guest is ready for it.
test_vm_explains_a_timeout_and_loses_nothing() {
	local job vm
	careful_job
	scripts/vm --timeout 1h --share "$tmp" -- sh -c '
		python3 -c "$0" | { read -r _ && read -r _ && "$@"; }' 'if True:
		import ctypes, os, time
		os.fork()
		ctypes.CDLL("libhsa-runtime64.so.1").hsa_init()
		print(flush=True)
		time.sleep(600)' "${job[@]}" >"$tmp/out" 2>"$tmp/err" &
	vm=$!
	eventually test -e "$tmp/up"
	kill -ALRM "$vm"
	ends_with 124 "$vm"
	handled TERM
	says 'timed out after 3600 s'
	[[ $(grep -c '^Process [0-9]* (python3) has no work on the GPU' "$tmp/err") == 2 && ! -s $tmp/out ]]
}

test_vm_keeps_what_a_background_process_wrote() {
	exits 0 "${small_vm[@]}" --share "$tmp" -- sh -c 'exec >"$0"; sleep 600 & echo last words' "$tmp/log"
	[[ $(<"$tmp/log") == 'last words' ]]
}

test_ctrl_c_leaves_a_recording() {
	local vm
	env --default-signal setsid scripts/vm --timeout 600 --share "$tmp" -- \
		rkfd-smi record -o "$tmp/timeline" -- sh -c 'rocminfo && echo began && exec sleep 600' >"$tmp/out" &
	vm=$!
	eventually grep -qx began "$tmp/out"
	kill -INT -- "-$vm"
	ends_with 130 "$vm"
	grep -q ACQUIRE_VM "$tmp/timeline"
	tail -n 1 "$tmp/timeline" | grep -q metadata
}

test_vm_leaves_nothing_after_ctrl_c() {
	start_idle_guest --gpus 1
	[[ -n $(process_named qemu) && -n $(process_named vgpu) ]]
	kill -INT -- "-$vm"
	eventually all_ended "$vm" "${processes[@]}"
}
