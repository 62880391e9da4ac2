# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What set-up deletes and what it keeps, on small stand-ins for a cache.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

# Makes $fake a cache as releases without marks left it, and sets live to the real one.
old_cache() {
	live=$(scripts/env -- printenv RKFD_CACHE) fake=$tmp/cache
	mkdir -p "$fake"/{locks,root,kernel/{debian,source,boot}}
	touch "$fake"/{locks/{root,kernel},kernel/release}
	cp "$live/root/.installed" "$fake/root"
}

# The command as it is built already, which a stand-in for a cache has no means to do.
built() {
	"$(RKFD_CACHE=$real_cache scripts/build bundle)/rkfd" "$@"
}
real_cache=${RKFD_CACHE-}

# Set-up stops where it would first download.
offline() {
	mkdir -p "$tmp/bin"
	printf '#!/bin/sh\necho would download; exit 1\n' | install /dev/stdin "$tmp/bin/mmdebstrap"
	PATH=$tmp/bin:$PATH RKFD_CACHE=$fake "$@"
}

test_set_up_spares_what_it_did_not_make() {
	local name fake command
	for name in root kernel toolchain tools; do
		fake=$tmp/with-$name command=built
		[[ $name != tool* ]] || command=scripts/rkfd
		mkdir -p "$fake/$name/source"
		echo theirs >"$fake/$name/source/file"
		exits 1 offline "$command" env -- true
		[[ $(find "$fake/$name" -type f) == "$fake/$name/source/file" ]]
		says "needs $fake/$name, and did not make"
	done
	fake=$tmp/with-a-file
	mkdir "$fake"
	echo theirs >"$fake/root"
	exits 1 offline built env -- true
	[[ $(<"$fake/root") == theirs ]]
}

# The later steps can be reached from inside the root, without the first.
test_later_steps_spare_what_they_did_not_make() {
	install -D /dev/null "$tmp/cache/kernel-7.2/theirs"
	publish_kernel 7.2.1
	exits 1 set_up_kernel --kernel 7.2
	[[ -e $tmp/cache/kernel-7.2/theirs ]]
	says 'did not make'
}

test_set_up_resumes_beside_the_files_of_others() {
	local fake=$tmp/cache
	mkdir -p "$fake/locks"
	echo theirs | tee "$fake"/{file,locks/root}
	exits 1 offline built env -- true
	touch "$fake/root/half-made"
	exits 1 offline built env -- true
	says 'would download'
	[[ ! -e $fake/root/half-made && $(cat "$fake"/{file,locks/root}) == $'theirs\ntheirs' ]]
}

test_a_cache_from_before_the_marks_is_kept() {
	local live fake before
	old_cache
	touch "$fake/theirs"
	before=$(find "$fake" | sort)
	exits 0 offline built env --install bc
	diff <(echo "$before") <(find "$fake" ! -name .made-by-rkfd | sort)

	# One whose first step was interrupted starts that again.
	rm -r "${fake:?}"/{root,kernel}
	install -D {"$live","$fake"}/root/etc/apt/apt.conf.d/99mmdebstrap
	exits 1 offline built env -- true
	says 'would download'

	# Its traces do not vouch for what takes a directory's place.
	rm -r "$fake/kernel"
	install -D /dev/null "$fake/kernel/source/theirs"
	exits 1 offline built env -- true
	says 'did not make'
}

# publish_kernel VERSION: make $tmp/archive hold the packages of that kernel alone, with nothing in them.
publish_kernel() {
	local name stage=$tmp/stage
	rm -rf "$tmp/archive"
	mkdir -p "$tmp/archive" "$stage"/{DEBIAN,usr/src}
	chmod -R 755 "$stage"
	tar -cJf "$stage/usr/src/linux-source-${1%.*}.tar.xz" -C "$stage" DEBIAN
	for name in "linux-source-${1%.*}" linux-{headers,binary-unsigned,modules}-"$1+deb-amd64"; do
		printf '%s\n' "Package: $name" "Version: $1-1" 'Architecture: all' 'Maintainer: -' \
			'Description: -' >"$stage/DEBIAN/control"
		scripts/env -- dpkg-deb --build "$stage" "$tmp/archive"
	done
	scripts/env -- sh -c 'cd "$0" && dpkg-scanpackages . >Packages' "$tmp/archive"
}

# with_archive [NAME=VALUE]... CMD...: run CMD in the root, where apt knows only that archive.
with_archive() {
	mkdir -p "$tmp/lists"
	echo "deb [trusted=yes] copy:$tmp/archive ./" >"$tmp/sources.list"
	printf 'Dir::%s "%s";\n' Etc::SourceList "$tmp/sources.list" Etc::SourceParts - \
		State::Lists "$tmp/lists" Cache "$tmp" >"$tmp/apt.conf"
	scripts/env -- env APT_CONFIG="$tmp/apt.conf" "$@"
}

# The step after the download fails, for want of a kernel in these packages.
set_up_kernel() {
	with_archive RKFD_CACHE="$tmp/cache" "$(scripts/build bundle)/rkfd" env "$@" -- true
}

test_set_up_finds_the_kernel_that_the_archive_has_now() {
	publish_kernel 7.3.1
	with_archive apt-get update
	publish_kernel 7.3.22
	exits 1 set_up_kernel
	[[ $(<"$tmp/cache/kernel/release") == 7.3.22+deb-amd64 ]]
}

test_set_up_outlives_a_series() {
	publish_kernel 7.9.1
	exits 1 set_up_kernel
	says 'no longer have Linux 7.3 or 7.2. Update rkfd'
	publish_kernel 7.2.5
	exits 1 set_up_kernel
	[[ $(<"$tmp/cache/kernel/release") == 7.2.5+deb-amd64 ]]
	says "rkfd: fetching Debian's Linux ("
}
