# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the root and the guest take from the host: streams, directories and variables.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

test_env_passes_streams_status_and_shares() {
	local outside
	outside=$(mktemp -d /var/tmp/rkfd.XXXXXX)
	# shellcheck disable=SC2064 # The name is local.
	trap "rm -r '$outside'" EXIT
	exits 7 scripts/env --share "$outside" -- sh -c 'cat >"$0/file"; echo done; exit 7' "$outside" <<<input
	[[ $(<"$outside/file") == input && $(<"$tmp/out") == "done" ]]
	exits 1 scripts/env -- touch /usr/bin/stray
}

# Sets names to ways of naming $real, and goes to where the relative one starts.
share_through_links() {
	# The root sees neither of these, and can make a directory only in place of the second.
	outside=$(mktemp -d /var/tmp/rkfd.XXXXXX) elsewhere=$(mktemp -d /dev/shm/rkfd.XXXXXX)
	trap 'rm -r "$outside" "$elsewhere"' EXIT
	real="$outside/disk/ends in a space "
	mkdir -p "$real/inner"
	ln -s "$outside/disk" "$elsewhere/home"
	ln -s "disk/ends in a space " "$outside/relative"
	ln -s "$elsewhere/home/ends in a space " "$tmp/chain"
	ln -s inner "$real/within"
	names=(. "$tmp/chain" "$real/within/")
	cd "$outside/relative" || return
}

# writes_through_each_name SCRIPT OPTION...
writes_through_each_name() {
	local script=$PWD/$1
	share_through_links
	exits 0 "$script" "${@:2}" "${names[@]/#/--share=}" -- \
		sh -ec 'for name; do echo "$name" >>"$name/file"; done' sh "${names[@]}" "$real" "$PWD"
	diff <(cat "$real"/{,inner/}file | sort) <(printf '%s\n' "${names[@]}" "$real" "$PWD" | sort)
}

test_env_shares_through_links() {
	writes_through_each_name scripts/env
}

test_vm_shares_through_links() {
	writes_through_each_name scripts/vm --driver none --gpus 0 --timeout 600
}

test_vm_shares_a_name_that_ends_in_a_space() {
	mkdir "$tmp/name "
	exits 0 scripts/vm --driver none --gpus 0 --timeout 600 --share "$tmp/name " -- touch "$tmp/name /file"
	[[ -e "$tmp/name /file" ]]
}

test_closed_streams_are_empty() {
	exits 0 sh -c 'scripts/env -- cat <&-'
	exits 7 sh -c 'scripts/vm --driver none --gpus 0 --timeout 300 -- \
		sh -c "cat && echo out && echo err >&2 && exit 7" <&- >&- 2>&-'
}

test_the_hosts_tools_stay_outside() {
	local theirs=({ROCM,HIP,HIP_CLANG,DEVICE_LIB,LD_LIBRARY,C_INCLUDE,PKG_CONFIG}_PATH CC CXX CFLAGS
		RUSTC RUSTC_WRAPPER RUSTFLAGS CARGO_BUILD_TARGET CARGO_TARGET_DIR ARCH)
	mkdir "$tmp/cargo" "$tmp/src"
	printf '%s\n' '[build]' 'rustc-wrapper = "/opt/theirs"' >"$tmp/cargo/config.toml"
	printf '%s\n' '[package]' 'name = "empty"' 'edition = "2021"' >"$tmp/Cargo.toml"
	touch "$tmp/src/lib.rs"
	echo 'int main() {}' >"$tmp/empty.hip"
	exits 0 env "${theirs[@]/%/=/opt/theirs}" CARGO_HOME="$tmp/cargo" DATA_PATH=mine scripts/env -- sh -ec '
		cd "$0"
		hipcc -c empty.hip
		cargo check --offline --target-dir target
		env' "$tmp"
	if grep /opt/theirs "$tmp/out"; then false; fi
	says DATA_PATH=mine
	says CARGO_TARGET_DIR=
}
