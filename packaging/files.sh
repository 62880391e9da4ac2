# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Where each installed file goes. Each function takes the prefix to put its files under.

# What runs the commands that write.
read -ra privileged <<<"${SUDO-}"

# put MODE FILE PATH
put() {
	"${privileged[@]}" install -D --mode "$1" -- "$2" "$3"
	[[ -n ${quiet-} ]] || echo "$3"
}

put_header() {
	put 644 "$checkout/uapi/rkfd.h" "$1/include/rkfd.h"
}

put_udev_rules() {
	put 644 "$checkout/packaging/70-rkfd.rules" "$1/lib/udev/rules.d/70-rkfd.rules"
}

# put_stripped MODE FILE PATH
put_stripped() {
	local copy
	copy=$(mktemp "$build/stripped.XXXXXX")
	cp "$2" "$copy"
	"$checkout/scripts/env" -- strip --strip-debug "$copy"
	put "$1" "$copy" "$3"
	rm "$copy"
}

# put_tool PREFIX PART NAME: install that part of scripts/build as the command NAME.
put_tool() {
	local program
	program=$("$checkout/scripts/build" "$2")
	put_stripped 755 "$program" "$1/bin/$3"
}
