# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Creates the toolchain root and adds packages to it.

readonly suite=trixie
# The requests that have been met, one per line.
readonly installed=$root/.installed

# What the root needs from the host to reach the network as the host does.
network_mounts=()
for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt; do
	network_mounts+=(--ro-bind-try "$file" "$file")
done

# as_root CMD...: run CMD as the administrator of a writable root.
as_root() {
	bwrap --bind "$root" / --dev /dev --proc /proc --tmpfs /tmp --chdir / \
		--unshare-pid --die-with-parent "${network_mounts[@]}" \
		--setenv PATH /usr/sbin:/usr/bin --setenv LC_ALL C.UTF-8 \
		--setenv DEBIAN_FRONTEND noninteractive --unsetenv TMPDIR "$@"
}

bootstrap() {
	rm -rf "$root"
	mmdebstrap --variant=apt --include=ca-certificates,fakeroot \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--aptopt='APT::Install-Recommends "false"' \
		--aptopt='APT::Sandbox::User "root"' \
		--aptopt='Acquire::Languages "none"' \
		--aptopt='Acquire::Retries "3"' \
		--aptopt='Acquire::Check-Valid-Until "false"' \
		"$suite" "$root"
	sed -n "s/ $suite main.*/ $suite-backports main/p" "$root/etc/apt/sources.list" \
		>"$root/etc/apt/sources.list.d/backports.list"
	touch "$root/etc/hosts" "$installed"
}

apt_install() {
	local stable=() backports=() package
	for package; do
		case $package in
		*/backports) backports+=("${package%/*}") ;;
		*) stable+=("$package") ;;
		esac
	done
	as_root dpkg --configure --pending
	as_root apt-get update
	as_root apt-get install --yes --fix-broken "${stable[@]}"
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
	[[ -e $installed ]] || step "creating a Debian $suite root in $root" bootstrap
	mapfile -t packages < <(missing "$@")
	((${#packages[@]} == 0)) || step "installing ${packages[*]}" apt_install "${packages[@]}"
}

# ensure_root [PACKAGE]...: make the root hold the project's packages and these.
ensure_root() {
	local packages
	mapfile -t packages < <(grep '^[a-z0-9]' "$checkout/scripts/packages")
	packages+=("$@")
	[[ -e $installed && -z $(missing "${packages[@]}") ]] ||
		locked root complete_root "${packages[@]}"
}
