# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Paths, messages and locking for all scripts.

checkout=$(realpath "${BASH_SOURCE[0]%/*}/../..")
cache=$(realpath -m "${RKFD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rkfd}")
# Each checkout has its own build directory, so that two never share objects.
build=${checkout##*/}
build=$cache/build/${build//[^[:alnum:]._-]/_}-$(sha256sum <<<"$checkout" | cut -c1-8)
# shellcheck disable=SC2034 # Not every script needs all of them.
readonly checkout cache build root=$cache/root kernel=$cache/kernel

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit "${failure_status:-1}"
}

# locked NAME CMD...: run CMD while no other run holds the lock NAME.
locked() {
	local name=$1 fd
	shift
	mkdir -p "$cache/locks"
	exec {fd}>"$cache/locks/$name"
	if ! flock --nonblock "$fd"; then
		say "waiting for another run ($name)"
		flock "$fd"
	fi
	"$@"
	exec {fd}>&-
}

# step DESCRIPTION CMD...: announce a long job; show its output only if it fails.
step() {
	local description=$1 log status start=$SECONDS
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
	say "  done in $((SECONDS - start)) s"
}

# The directories that --share has named.
shares=()

add_share() {
	local dir
	[[ -d $1 ]] || die "--share takes a directory, not '$1'"
	dir=$(realpath -- "$1")
	case $dir in
	/ | /usr | /usr/bin | /usr/lib | /etc | /var | /run | /dev | /proc | /sys)
		die "sharing $dir would hide the root's own; share a directory inside it"
		;;
	*$'\n'*) die "cannot share a directory with a newline in its name" ;;
	esac
	shares+=("$dir")
}
