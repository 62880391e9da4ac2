# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The option --share of scripts/env and scripts/vm.

# Each name of each shared directory: its real one, and then those that lead to it by links.
shares=()

add_share_name() {
	case $1 in
	/ | /usr | /usr/bin | /usr/lib | /etc | /var | /run | /dev | /proc | /sys)
		die "sharing $1 would hide the root's own; share a directory inside it"
		;;
	*$'\n'*) die "cannot share a directory with a newline in its name" ;;
	esac
	[[ $(printf '\n%s' "${shares[@]}")$'\n' == *$'\n'$1$'\n'* ]] || shares+=("$1")
}

# add_aliases DIR PATH LIMIT: add PATH, after what it becomes as each link in it is followed.
add_aliases() {
	local path prefix link=''
	IFS= read -rd '' path < <(realpath --zero --no-symlinks --canonicalize-missing -- "$2")
	[[ $path -ef $1 && $3 != 0 ]] || return 0
	prefix=$path
	while [[ $prefix ]]; do
		[[ ! -L $prefix ]] || link=$prefix
		prefix=${prefix%/*}
	done
	if [[ $link ]]; then
		prefix=$(readlink "$link")
		[[ $prefix == /* ]] || prefix=${link%/*}/$prefix
		add_aliases "$1" "$prefix${path#"$link"}" $(($3 - 1))
	fi
	add_share_name "$path"
}

add_share() {
	local dir most_links=40
	[[ -d $1 ]] || die "--share takes a directory, not '$1'"
	IFS= read -rd '' dir < <(realpath --zero -- "$1")
	add_share_name "$dir"
	add_aliases "$dir" "$1" $most_links
	# The shell's name for the working directory may have links of its own.
	[[ $1 == /* ]] || add_aliases "$dir" "$PWD/$1" $most_links
}
