# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Fetches Debian's stock kernel and prepares a tree that builds Rust modules for it.
# Debian's headers package lacks the Rust metadata, so that is rebuilt from the
# source with the package's own configuration. Runs in the toolchain root.

readonly kernel_series=7.3
# What the guest needs to mount its root and reach the host.
readonly boot_modules=(9pnet_virtio 9p overlay)

# The root's lists of packages are as old as the root, and a kernel soon leaves the archive.
readonly own_lists=(-o "Dir::State::Lists=$kernel/download/lists" -o "Dir::Cache=$kernel/download")

kernel_index() {
	apt-cache "${own_lists[@]}" "$@"
}

# Print "RELEASE VERSION" of the newest kernel whose packages are all in the archive.
newest_kernel() {
	local version release package
	for version in $(kernel_index madison "linux-source-$kernel_series" | awk '{ print $3 }' | sort -ruV); do
		for release in $(kernel_index pkgnames "linux-binary-unsigned-${version%%-*}+" | grep -E '\+[^-]*-amd64$'); do
			release=${release#linux-binary-unsigned-}
			for package in headers binary-unsigned modules; do
				kernel_index show "linux-$package-$release=$version" 2>/dev/null | grep ^Package >/dev/null || continue 2
			done
			echo "$release $version"
			return
		done
	done
	die "the archive has no complete set of Linux $kernel_series packages"
}

fetch_kernel() {
	local release version found deb
	start_afresh kernel
	mkdir -p "$kernel"/{download/lists,debian,source}
	cd "$kernel/download"
	apt-get "${own_lists[@]}" update
	found=$(newest_kernel)
	read -r release version <<<"$found"
	apt-get "${own_lists[@]}" download "linux-source-$kernel_series=$version" \
		linux-{headers,binary-unsigned,modules}-"$release=$version"
	for deb in *.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --no-same-owner -C "$kernel/debian"
	done
	tar -x --no-same-owner --strip-components=1 -C "$kernel/source" \
		-f "$kernel/debian/usr/src/linux-source-$kernel_series.tar.xz"
	rm -r "$kernel/download" "$kernel"/debian/usr/src/*.xz
	echo "$release" >"$kernel/release"
}

prepare_kernel() {
	local release headers tree=$kernel/stock
	release=$(<"$kernel/release")
	headers=$kernel/debian/usr/src/linux-headers-$release
	mkdir -p "$tree"
	cp "$headers/.config" "$headers/Module.symvers" "$tree"
	local make=(make -C "$kernel/source" O="$tree" KERNELRELEASE="$release" -j"$(nproc)")
	"${make[@]}" olddefconfig
	grep -qx CONFIG_RUST=y "$tree/.config" || "${make[@]}" rustavailable
	"${make[@]}" INSTALL_HDR_PATH="$kernel/uapi" headers_install
	"${make[@]}" modules_prepare
	touch "$tree/.prepared"
}

# module_files MODULE...: print their files and those they need, in loading order.
module_files() {
	modprobe --dirname "$kernel/debian/usr" --set-version "$(<"$kernel/release")" \
		--show-depends --all "$@" | sed -n 's/^insmod \(.*\.ko[.a-z]*\).*/\1/p' | awk '!seen[$0]++'
}

# An emulated CPU takes many seconds to decompress the kernel and its modules, so the
# host does it. The first module with BTF costs another second, spent parsing the
# kernel's own, so amdgpu alone keeps that section.
unpack_for_boot() {
	local release file count=10 dir=$kernel/boot.new
	release=$(<"$kernel/release")
	depmod --basedir "$kernel/debian/usr" "$release"
	module_files "${boot_modules[@]}" amdgpu zram | sed -n '/\.xz$/p' | xargs -r -d '\n' unxz --force
	depmod --basedir "$kernel/debian/usr" "$release"
	module_files "${boot_modules[@]}" amdgpu zram | grep -v /amdgpu.ko |
		xargs -d '\n' -n 1 objcopy --remove-section .BTF

	rm -rf "$dir"
	mkdir -p "$dir/modules"
	module_files "${boot_modules[@]}" | while read -r file; do
		cp "$file" "$dir/modules/$((count++))-${file##*/}"
	done
	"$kernel/source/scripts/extract-vmlinux" "$kernel/debian/usr/lib/modules/$release/vmlinuz.unsigned" >"$dir/vmlinux"
	mv "$dir" "$kernel/boot"
}

complete_kernel() {
	claim kernel
	[[ -e $kernel/release ]] || step "fetching Debian's Linux $kernel_series" fetch_kernel
	[[ -e $kernel/stock/.prepared ]] || step "building the kernel's Rust metadata" prepare_kernel
	[[ -e $kernel/boot ]] || step "unpacking the kernel and its modules" unpack_for_boot
}
