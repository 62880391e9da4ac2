# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Help, typing errors, and the manual's agreement with the module.

test_every_command_has_help() {
	local command commands
	mapfile -t commands < <(find .ci examples packaging scripts selftests tools -type f -perm -u+x)
	for command in "${commands[@]}"; do
		case $command in
		# Only other scripts start these.
		packaging/debian/rules | selftests/bench/rounds | selftests/criu/fail-late) continue ;;
		selftests/kvm/init | selftests/packaging/boot | selftests/packaging/job | selftests/libraries/guest) continue ;;
		esac
		echo "$command"
		# One that ignores its arguments must not be run.
		grep -q -- --help "$command"
		exits 0 timeout 60 "$command" --help
		says Usage:
	done
	exits 0 make help
	says test-oracle
}

tool() {
	"$(scripts/build "$1")" "${@:2}"
}

test_the_tools_have_help() {
	local part command commands
	for part in model smi; do
		exits 0 tool "$part" --help
		mapfile -t commands < <(sed -n '/^Commands:/,/^$/s/^  \([a-z-]\+\) .*/\1/p' "$tmp/out" | grep -vx help)
		((${#commands[@]}))
		for command in "${commands[@]}"; do
			exits 0 tool "$part" "$command" --help
			says Usage:
		done
	done
}

test_a_typo_lists_what_is_valid() {
	local command valid
	while IFS='|' read -r command valid; do
		echo "$command"
		# shellcheck disable=SC2086 # A list of words.
		if exits 0 $command </dev/null; then false; fi
		says "$valid"
	done <<-EOF
		make tset|test-oracle
		scripts/env --shaer|--share
		scripts/build modlue|module, model
		selftests/run hots|host scripts
		selftests/oracle --hlep|PROGRAM
		selftests/install --hlep|DIR
		examples/run hip/kernel|hip/kernels
		packaging/install --destdir|DESTDIR
		packaging/deb --hlep|--help
		scripts/rkfd mv|module
		tool model sevre|firmware
		tool model serve --sokcet x|--vram
		tool model check-fault drop-smi|drop-msi
		tool model check-fault drop-msi:aftre=1|after
		tool smi recrod|record
		tool smi record --outptu x|--buffer
	EOF
}

# first_column PAGE PATTERN: the names that begin the rows of a table in the manual.
first_column() {
	sed -n "s/^\`\`\($2\)\`\`  .*/\1/p" "Documentation/$1.rst" | sort
}

test_modinfo_and_the_manual_describe_each_parameter() {
	exits 0 scripts/env -- modinfo --field parm "$(scripts/build module)"
	diff <(first_column parameters '[a-z_]*') <(cut -d: -f1 "$tmp/out" | sort)
	if grep -vE '^[a-z_]+:[A-Z].{20,} \([a-z0-9]+\)$' "$tmp/out"; then false; fi
	if grep -v default "$tmp/out"; then false; fi
}

# An entry in this table is an instruction that the kernel keeps a no-op until the event is enabled.
test_each_trace_event_is_behind_a_static_key() {
	exits 0 scripts/env -- objdump --reloc --section __jump_table "$(scripts/build module)"
	grep -q __tracepoint_rkfd_interrupt "$tmp/out"
	diff <(first_column tracing 'rkfd_[a-z_]*') <(grep -oP '__tracepoint_\Krkfd_\w+' "$tmp/out" | sort -u)
}
