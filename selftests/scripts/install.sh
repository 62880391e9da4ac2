# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Installing, and building for other kernels.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

test_make_install_keeps_to_destdir() {
	local release
	release=$(scripts/env -- sh -c 'cat "$RKFD_CACHE/kernel/release"')
	exits 0 make install DESTDIR="$tmp/a root" PREFIX=/opt
	says "depmod $release"
	diff <(find "$tmp/a root" -name source -prune -o ! -type d -printf '%m %P\n' | sort) <(sort <<-EOF
		644 opt/include/rkfd.h
		644 opt/lib/udev/rules.d/70-rkfd.rules
		644 usr/lib/modules/$release/updates/rkfd.ko
		755 opt/bin/rkfd-smi
		755 opt/bin/vgpu
		777 opt/bin/rkfd
		644 opt/lib/rkfd/libcheck_tool.so
		644 opt/lib/rkfd/libcomgr_cache.so
		$(printf '755 opt/lib/rkfd/%s\n' rkfd rkfd-agent rkfd-smi vgpu)
		$(printf '644 opt/share/man/man1/%s.1\n' rkfd rkfd-env rkfd-module rkfd-vm)
		644 opt/share/bash-completion/completions/rkfd
		644 opt/share/fish/vendor_completions.d/rkfd.fish
		644 opt/share/zsh/site-functions/_rkfd
	EOF
	)
	grep -q 'working directory is shared' "$tmp/a root/opt/share/man/man1/rkfd-vm.1"
	exits 0 bash -c '. "$0"; COMP_WORDS=(rkfd vm --netw) COMP_CWORD=2; _rkfd rkfd --netw vm; echo "${COMPREPLY[*]}"' \
		"$tmp/a root/opt/share/bash-completion/completions/rkfd"
	says --network
}

test_the_installed_command_needs_no_checkout() {
	exits 0 make install DESTDIR="$tmp/a root"
	PATH="$tmp/a root/usr/local/bin:$PATH"
	mkdir "$tmp/project"
	cp -r examples/cmake/. "$tmp/project"
	cd "$tmp/project" || return
	exits 0 rkfd env -- sh -exc '
		test "$(realpath "$RKFD_SOURCE")" != "$0"
		cmake -B build && cmake --build build && ctest --test-dir build' "$OLDPWD"
	says '100% tests passed'
	exits 0 rkfd vm --timeout 600 -- sh -exc 'test ! -e "$0/Kbuild"; build/scale' "$OLDPWD"
}

# Mends a kernel's headers one fault at a time, as test_make_explains_unsuitable_trees does.
test_dkms_explains_unsuitable_kernels() {
	local headers=$tmp/headers
	checked() {
		exits "$1" scripts/env -- sh -c 'PATH=$0:$PATH packaging/dkms/build --check "$1"' "$tmp" "$headers"
		(($1 == 0)) || says "$2"
	}
	checked 1 'headers are not installed'
	mkdir -p "$headers"/{include/generated,rust}
	touch "$headers"/{.config,Module.symvers}
	echo '#define UTS_RELEASE "7.30.1"' >"$headers/include/generated/utsrelease.h"
	checked 1 'for 7.30.1: it is written for the Rust interfaces of Linux 7.2 and 7.3'
	sed -i s/30/3/ "$headers/include/generated/utsrelease.h"
	checked 1 'without CONFIG_RUST'
	scripts/env -- sh -c 'sed "s/_TEXT=\"rustc /&0./" "$RKFD_KDIR/.config"' >"$headers/.config"
	checked 1 "built with 'rustc 0."
	sed -i 's/"rustc 0\./"rustc /' "$headers/.config"
	checked 1 'from no Debian package'
	install /dev/stdin "$tmp/dpkg-query" <<-'EOF'
		#!/bin/sh
		case $* in
		--search*) echo "headers: $2" ;;
		*linux-source*) echo 7.3.2-1 ;;
		*) echo 7.3.1-1 ;;
		esac
	EOF
	checked 1 'apt install linux-source-7.3=7.3.1-1'
	says 'installed: 7.3.2-1'
	touch "$headers/rust/libkernel.rmeta"
	checked 0
}

test_the_selftests_run_as_kselftests() {
	local run=$tmp/kselftest/run_kselftest.sh
	exits 0 make kselftest-install INSTALL_PATH="$tmp/kselftest"
	exits 0 "$run" --list
	says kfd/lifecycle:unplug
	exits 0 scripts/vm --gpus 2 --timeout 600 --share "$tmp" -- sh -ec '
		"$0" -t kfd/abi:ioctl -t rocm/multi:intercept
		gpu-driver none
		if "$0" -t kfd/rkfd:query; then exit 1; fi' "$run"
	grep -qx 'ok . selftests: kfd/abi: ioctl' "$tmp/out"
	grep -qx 'ok . selftests: rocm/multi: intercept' "$tmp/out"
	says 'not ok 1 selftests: kfd/rkfd: query'
}

# Mends a tree one fault at a time, expecting each diagnosis on the way.
test_make_explains_unsuitable_trees() {
	local tree=$tmp/tree
	diagnosed() {
		exits 2 make KDIR="$tree"
		says "$1"
	}
	diagnosed 'not a directory'
	mkdir -p "$tree"/{include/generated,scripts/mod,rust}
	diagnosed 'not a kernel tree'
	touch "$tree"/{Makefile,Kconfig}
	diagnosed 'no .config'
	touch "$tree/.config"
	diagnosed modules_prepare
	install /bin/true "$tree/scripts/mod/modpost"
	echo '#define UTS_RELEASE "6.12.1"' >"$tree/include/generated/utsrelease.h"
	diagnosed 'is Linux 6.12.1'
	scripts/env -- sh -c 'cd "$RKFD_KDIR" && cp --parents .config include/generated/utsrelease.h "$0"' "$tree"
	sed -i 's/^CONFIG_RUST=/#&/; s/_TEXT="rustc /&0./' "$tree/.config"
	diagnosed 'without CONFIG_RUST'
	sed -i 's/^#CONFIG_RUST=/CONFIG_RUST=/' "$tree/.config"
	diagnosed 'no Rust metadata'
	touch "$tree/rust/libkernel.rmeta"
	diagnosed 'no Module.symvers'
	touch "$tree/Module.symvers"
	diagnosed "built with 'rustc 0."
}

test_installing_spares_the_files_of_others() {
	mkdir "$tmp/theirs"
	echo theirs | tee "$tmp"/theirs/{Makefile,kselftest-list.txt}
	exits 2 make kselftest-install INSTALL_PATH="$tmp/theirs"
	says 'did not make'
	exits 2 scripts/env -- sh -c 'make KDIR="$RKFD_KDIR" MO="$0"' "$tmp/theirs"
	says 'would overwrite'
	[[ $(cat "$tmp"/theirs/*) == $'theirs\ntheirs' ]]
}
