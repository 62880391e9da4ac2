# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# A bare Debian in $root. The toolchain root would hide a dependency that a package fails to name.

readonly network_mounts=(--ro-bind-try /etc/resolv.conf{,} --ro-bind-try /etc/hosts{,})

as_root() {
	local user=()
	((EUID == 0)) || user=(--unshare-user --uid 0 --gid 0 --unshare-ipc
		--setenv FAKEROOTDONTTRYCHOWN 1 fakeroot-sysv)
	bwrap --bind "$root" / --dev /dev --proc /proc --tmpfs /tmp --chdir / --unshare-pid \
		--die-with-parent "${network_mounts[@]}" --unsetenv MAKEFLAGS --unsetenv MAKELEVEL \
		--unsetenv TMPDIR --setenv PATH /usr/sbin:/usr/bin --setenv LC_ALL C.UTF-8 \
		--setenv DEBIAN_FRONTEND noninteractive "${user[@]}" "$@"
}

bootstrap() {
	local mode=root
	((EUID == 0)) || mode=chrootless
	mmdebstrap --mode="$mode" --variant=extract --skip=cleanup/apt/cache \
		--include='?essential' --include=apt,ca-certificates,fakeroot,mawk trixie "$root"
	# apt is to work as it does in the toolchain root.
	cp "$cache"/root/etc/apt/apt.conf.d/99mmdebstrap "$root/etc/apt/apt.conf.d"
	cp "$cache"/root/etc/apt/sources.list.d/*.list "$root/etc/apt/sources.list.d"
	cp "$cache"/root/usr/sbin/policy-rc.d "$root/usr/sbin"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/test"
	as_root sh -ec 'cd /var/cache/apt/archives
		dpkg --install --force-depends base-passwd_*.deb mawk_*.deb
		dpkg --install --force-depends ./*.deb
		apt-get update'
}
