# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The options of scripts/vm, and how it reports a failure.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

test_vm_explains_bad_options() {
	local options message
	while IFS='|' read -r options message; do
		# shellcheck disable=SC2086 # A list of words.
		exits 125 scripts/vm $options </dev/null
		says "$message"
		[[ ! -s $tmp/out ]]
	done <<-EOF
		--drive rkfd|--param <KEY=VALUE>
		--driver nouveau|rkfd, amdgpu, none
		--kernel 6.1|stock, debug, 7.3, 7.2
		--suite buster|trixie, forky, experimental
		--gpus 5|0..=4
		--gpus|a value is required
		--env =1|NAME=VALUE
		--vram 3G|power of two
		--memory 2|such as 512M
		--memory 1M|at least 256M
		--vram 4GiG|such as 512M
		--swap 0g|such as 512M
		--timeout=soon|seconds
		--timeout 5ms|seconds
		--param msi|KEY=VALUE
		--param mis=0|no parameter 'mis'
		--share $tmp/absent|takes a directory
		--fault drop-smi|drop-msi
	EOF
}

test_vm_passes_streams_status_and_shares() {
	local share="$tmp/a, b" word=$'it\'s "$x"\n*'
	mkdir "$share"
	head -c 1M /dev/urandom >"$tmp/input"
	exits 7 scripts/vm --driver none --timeout 600 --share "$share" -- \
		sh -c 'cat; printf %s "$1" >"$0/word"; echo aside >&2; sleep 600 & exit 7' \
		"$share" "$word" <"$tmp/input"
	cmp "$tmp/input" "$tmp/out"
	[[ $(<"$share/word") == "$word" ]]
	grep -qx aside "$tmp/err"
}

test_vm_builds_the_machine_that_was_asked_for() {
	exits 0 scripts/vm --gpus 2 --cpus 3 --numa-nodes 2 --swap 64mb --memory 1GiB --vram 1g \
		--timeout 10m -- sh -exc '
		test "$(nproc)" = 3
		test -d /sys/devices/system/node/node1
		grep -q zram /proc/swaps
		test "$(cat /sys/block/zram0/disksize)" = $((64 << 20))
		grep -q "^MemTotal: *[0-9]\{6\} kB" /proc/meminfo
		rkfd-smi | grep -F /1.0G
		runuser -u user -- test -w /dev/kfd -a -w /dev/dri/renderD129
		vgpuctl --gpu 1 fault drop-msi
		vgpuctl --gpu 1 faults | grep -q drop-msi
		test -z "$(vgpuctl faults)"
		gpu-driver rkdf 2>&1 | grep -q amdgpu
		if vgpuctl counter absent || touch Makefile; then exit 1; fi'
}

test_vm_fails_on_a_kernel_warning() {
	exits 125 scripts/vm --driver none --gpus 0 --timeout 600 -- \
		sh -c 'echo "<4>WARNING: staged.c:1 at test" >/dev/kmsg'
	says staged.c
}

test_vm_fails_on_a_panic() {
	exits 125 scripts/vm --driver none --gpus 0 --timeout 600 -- sh -c 'echo c >/proc/sysrq-trigger'
	says 'Kernel panic'
}

test_vm_demangles_the_kernels_backtraces() {
	exits 125 scripts/vm --timeout 600 -- sh -c '
		grep -om 1 "_RNv[^ ]*4rkfd[^ ]*" /proc/kallsyms | sed "s/.*/<4>WARNING: in &+0x1/" >/dev/kmsg'
	grep -qE 'WARNING: in .*rkfd::.*\+0x1' "$tmp/err"
}

test_vm_says_why_the_driver_did_not_load() {
	exits 125 scripts/vm --timeout 600 --param msi=2 -- true
	says 'cannot load rkfd'
}

test_vm_gives_a_terminal_to_its_shell() {
	SHELL=/bin/bash exits 7 script --quiet --return --command \
		'stty rows 33 cols 111; scripts/vm --driver none --gpus 0 --timeout 600' /dev/null \
		< <(echo 'stty size </dev/tty; exit 7' && eventually says '33 111')
	says '33 111'
}

# No other test has this much memory, and so this machine.
test_a_damaged_saved_machine_is_replaced() {
	local run=(scripts/vm --driver none --gpus 0 --memory 302M --timeout 600 -- true) state
	start_idle_guest --gpus 0 --memory 302M
	state=$(readlink "/proc/$(process_named qemu)"/fd/* | grep -m 1 '/machines/.*/state$')
	kill "$vm"
	ends_with 143 "$vm"
	truncate -s 1000 "$state"
	exits 125 "${run[@]}"
	says 'run this again'
	exits 0 "${run[@]}"
}

# Both start from the same saved machine.
test_each_run_starts_clean() {
	local first second script='
		test ! -e /etc/stain -a ! -e /tmp/stain -a -z "$(vgpuctl faults)"
		test $(($(date +%s) - $0)) -ge -1
		touch /etc/stain /tmp/stain
		vgpuctl fault drop-msi
		cat /proc/sys/kernel/random/boot_id
		od -An -N16 -tx1 /dev/urandom'
	first=$(scripts/vm --timeout 600 -- sh -ec "$script" "$(date +%s)")
	sleep 3
	second=$(scripts/vm --timeout 600 -- sh -ec "$script" "$(date +%s)")
	[[ $(sort -u <<<"$first"$'\n'"$second" | wc -l) == 4 ]]
}

test_vm_reports_a_dead_model() {
	local status=0
	start_idle_guest --gpus 1
	kill -KILL "$(process_named vgpu)"
	wait "$vm" || status=$?
	((status == 125))
	says 'model of GPU 0 died'
	[[ $(<"$tmp/log") == 'last words' ]]
	eventually all_ended "${processes[@]}"
}

test_gpu_driver_leaves_rocm_with_ecc() {
	exits 0 scripts/vm --timeout 1200 -- sh -exc '
		env -u HSA_ENABLE_SRAMECC rocminfo | grep -F gfx90a:sramecc+
		gpu-driver amdgpu
		rocminfo | grep -F gfx90a:sramecc+'
}

test_vm_refuses_a_machine_that_cannot_be() {
	exits 125 scripts/vm --chip gfx1100 -- true
	says 'gfx90a, gfx942, gfx906'
	exits 125 scripts/vm --chip gfx942 --chip gfx906 --gpus 3 -- true
	says 'names 2 GPUs'
	exits 125 scripts/vm --chip gfx906 --xccs 2 -- true
	says 'xccs is not for gfx906'
	exits 125 scripts/vm --chip gfx942 --xccs 2 --compute-units 5 -- true
	says '2 XCCs cannot share 5 compute units'
}
