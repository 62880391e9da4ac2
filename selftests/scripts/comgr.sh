# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The cache in front of ROCm's compiler library. Each guest here has an empty one of its own.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

test_comgrs_cache_gives_what_comgr_would() {
	scripts/env -- gcc -Wall -Werror -o "$tmp/compile" selftests/scripts/compile.c -lOpenCL
	exits 0 scripts/vm --timeout 1800 --share "$tmp" -- sh -exc '
		mount -t tmpfs tmpfs /var/cache/comgr
		cd "$0"
		entries() { ls /var/cache/comgr | wc -l; }
		seven="kernel void k(global int *p) { *p = 7; }"

		AMD_COMGR_CACHE=0 ./compile "$seven" >real
		test "$(entries)" = 0
		./compile "$seven" >first
		made=$(entries)
		test "$made" -gt 0
		# Real work needs temporary files.
		TMPDIR=/absent ./compile "$seven" >second
		cmp real first
		cmp real second
		test "$(entries)" = "$made"

		for file in /var/cache/comgr/*; do truncate -s -1 "$file"; done
		./compile "$seven" | cmp real

		# The same request, with another result each time.
		for value in 8 7; do
			echo "kernel void k(global int *p) { *p = $value; }" >kernel.h
			./compile "#include \"$0/kernel.h\"" >included-$value
		done
		if cmp included-7 included-8; then exit 1; fi' "$tmp"
}

test_comgrs_cache_is_not_in_the_way() {
	cp examples/cmake/scale.hip "$tmp"
	scripts/env -- hipcc -c -o "$tmp/scale.o" "$tmp/scale.hip"
	exits 0 scripts/vm --timeout 1800 --share "$tmp" -- sh -exc '
		g++ -no-pie -fsanitize=address -o /tmp/scale "$0/scale.o" -lamdhip64
		ASAN_OPTIONS=detect_leaks=0 runuser -u user -- /tmp/scale' "$tmp"
	says 'values are right'
}
