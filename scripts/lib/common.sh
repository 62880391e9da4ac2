# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Paths, messages and locking for all scripts.

# The next file to be opened would take the place of a closed stream.
[[ -e /proc/self/fd/0 ]] || exec </dev/null
[[ -e /proc/self/fd/1 ]] || exec >/dev/null
[[ -e /proc/self/fd/2 ]] || exec 2>/dev/null

checkout=$(realpath "${BASH_SOURCE[0]%/*}/../..")
cache=$(realpath -m "${RKFD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rkfd}")
# Each checkout has its own build directory, so that two never share objects.
build=${checkout##*/}
build=$cache/build/${build//[^[:alnum:]._-]/_}-$(sha256sum <<<"$checkout" | cut -c1-8)
# shellcheck disable=SC2034 # Not every script needs all of them.
readonly checkout cache build kernel=$cache/kernel

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2 || true
}

die() {
	say "$@"
	exit "${failure_status:-1}"
}

# The cache may be any directory of the user's, so those in it that rkfd deletes from are marked.
readonly mark=.made-by-rkfd

# claim NAME...: make these directories of the cache, or stop if one is somebody else's.
claim() {
	local name dir
	for name; do
		dir=$cache/$name
		[[ ! -e $dir/$mark ]] || continue
		# Another run may be marking it just now.
		{ mkdir -p "$dir" && [[ -r $dir ]] && [[ -z $(ls -A "$dir") || -e $dir/$mark ]]; } ||
			die "rkfd needs $dir, and did not make what is there; move that, or set RKFD_CACHE"
		touch "$dir/$mark"
	done
}

# locked NAME CMD...: run CMD while no other run holds the lock NAME.
locked() {
	local name=$1 fd
	shift
	mkdir -p "$cache/locks"
	exec {fd}>>"$cache/locks/$name"
	if ! flock --nonblock "$fd"; then
		say "waiting for another run ($name)"
		flock "$fd"
	fi
	"$@"
	exec {fd}>&-
}

# step DESCRIPTION CMD...: announce a long job; show its output only if it fails.
step() {
	local description=$1 log status
	shift
	say "$description"
	mkdir -p "$cache/logs"
	log=$(mktemp "$cache/logs/XXXXXX.log")
	# A condition would turn errexit off inside CMD.
	set +e
	(
		set -e
		"$@"
	) >"$log" 2>&1 </dev/null
	status=$?
	set -e
	if ((status)); then
		tail -n 40 "$log" >&2
		die "failed: $description (whole log: $log)"
	fi
	rm -f "$log"
}
