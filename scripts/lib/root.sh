# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Creates the toolchain root and adds packages to it.

readonly suite=trixie
# The requests that have been met, one per line.
readonly installed=$root/.installed

# What the root needs from the host to reach the network as the host does.
network_mounts=()
for file in /etc/resolv.conf /etc/hosts; do
	network_mounts+=(--ro-bind-try "$file" "$file")
done

# Variables that choose or configure the host's compilers and libraries, which the root has not got.
host_tool_variables='(ROCM|HIP|HIPCC|HCC|CUDA|LLVM|CLANG|LIBCLANG|GCC|LD|CMAKE|KBUILD|KCONFIG|OCL_ICD)_.*'
host_tool_variables+='|(HOST|HOST_|TARGET_)?(CC|CXX|CPP|FC|AS|LD|AR|NM|RANLIB|STRIP|OBJCOPY|OBJDUMP|READELF)'
host_tool_variables+='|HIPCC|HIPCXX|LLVM|PAHOLE|ARCH|CROSS_COMPILE|MAKELEVEL|[A-Z]*FLAGS'
host_tool_variables+='|(HSA|DEVICE_LIB|COMPILER|LIBRARY|.*_INCLUDE)_PATH|CPATH|PYTHON(HOME|PATH)|PERL5?LIB'
host_tool_variables+='|(RUSTC|RUSTDOC|RUSTFMT|RUSTUP|BINDGEN|PKG_CONFIG)(_.*)?|RUST_LIB_SRC'
host_tool_variables+='|CARGO_(BUILD_(RUST.*|TARGET)|TARGET_.*|ENCODED_.*)'
without_host_tools=()
for variable in $(compgen -e); do
	[[ ! $variable =~ ^($host_tool_variables)$ ]] || without_host_tools+=(--unsetenv "$variable")
done

# ensure_host_packages FILE_OR_COMMAND:PACKAGE...: install those that the host lacks.
ensure_host_packages() {
	local need packages=() sudo=()
	for need; do
		[[ -e ${need%:*} ]] || command -v "${need%:*}" >/dev/null || packages+=("${need#*:}")
	done
	((${#packages[@]})) || return 0
	command -v apt-get >/dev/null || die "install these with your package manager: ${packages[*]}"
	((EUID == 0)) || sudo=(sudo --non-interactive)
	"${sudo[@]}" true 2>/dev/null ||
		die "packages are missing; run: sudo apt-get install --no-install-recommends ${packages[*]}"
	locked host step "installing ${packages[*]} on the host" "${sudo[@]}" sh -c \
		'apt-get update; apt-get install --yes --no-install-recommends "$@"' sh "${packages[@]}"
}

check_namespaces() {
	local error
	error=$(bwrap --ro-bind / / --unshare-pid --proc /proc true 2>&1) ||
		die "cannot create namespaces ($error). Allow unprivileged user namespaces, or run as" \
			"root; a container must be privileged"
}

# as_root CMD...: run CMD as the administrator of a writable root.
as_root() {
	local user=()
	# An ordinary user's namespace has one id, so changes of owner are only pretended.
	((EUID == 0)) || user=(--unshare-user --uid 0 --gid 0 --unshare-ipc
		--setenv FAKEROOTDONTTRYCHOWN 1 fakeroot-sysv)
	bwrap --bind "$root" / --dev /dev --proc /proc --tmpfs /tmp --chdir / \
		--unshare-pid --die-with-parent "${network_mounts[@]}" "${without_host_tools[@]}" \
		--setenv PATH /usr/sbin:/usr/bin --setenv LC_ALL C.UTF-8 \
		--setenv DEBIAN_FRONTEND noninteractive --unsetenv TMPDIR "${user[@]}" "$@"
}

# mmdebstrap only unpacks, which takes no privilege; dpkg then runs inside the root.
bootstrap() {
	local mode=root
	((EUID == 0)) || mode=chrootless
	start_afresh root
	mmdebstrap --mode="$mode" --variant=extract --skip=check/empty,cleanup/apt/cache \
		--include='?essential' --include='apt,ca-certificates,fakeroot,mawk' \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--aptopt='APT::Install-Recommends "false"' \
		--aptopt='APT::Sandbox::User "root"' \
		--aptopt='Acquire::Languages "none"' \
		--aptopt='Acquire::Retries "3"' \
		--aptopt='Acquire::Check-Valid-Until "false"' \
		"$suite" "$root"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
	as_root sh -ec 'cd /var/cache/apt/archives
		dpkg --install --force-depends base-passwd_*.deb mawk_*.deb
		dpkg --install --force-depends ./*.deb'
	sed -n "s/ $suite main.*/ $suite-backports main/p" "$root/etc/apt/sources.list" \
		>"$root/etc/apt/sources.list.d/backports.list"
	touch "$installed"
}

apt_install() {
	local stable=() backports=() package
	for package; do
		case $package in
		*/backports) backports+=("${package%/*}") ;;
		*) stable+=("$package") ;;
		esac
	done
	# After an interruption this can fail for want of a package, which apt then fetches.
	as_root dpkg --configure --pending || true
	as_root apt-get update
	as_root apt-get install --yes --fix-broken
	as_root apt-get install --yes "${stable[@]}"
	as_root apt-get install --yes --target-release "$suite-backports" "${backports[@]}"
	as_root apt-get clean
	printf '%s\n' "$@" >>"$installed"
}

# missing PACKAGE...: print those that the root lacks.
missing() {
	printf '%s\n' "$@" | grep -vxFf "$installed" || true
}

complete_root() {
	local packages
	if [[ ! -e $installed ]]; then
		ensure_host_packages mmdebstrap:mmdebstrap gpg:gpg \
			/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
		check_namespaces
		say "the first run sets up about 5 GB in $cache, which takes some minutes"
		step "creating a Debian $suite root" bootstrap
	fi
	mapfile -t packages < <(missing "$@")
	((${#packages[@]} == 0)) || step "installing ${packages[*]}" apt_install "${packages[@]}"
}

# ensure_root [PACKAGE]...: make the root hold the project's packages and these.
ensure_root() {
	local packages
	mapfile -t packages < <(grep '^[a-z0-9]' "$checkout/scripts/packages")
	packages+=("$@")
	# All of them, so that a clash does not show only after minutes of work.
	claim root kernel model smi
	ensure_host_packages bwrap:bubblewrap
	[[ -e $installed && -z $(missing "${packages[@]}") ]] ||
		locked root complete_root "${packages[@]}"
}
