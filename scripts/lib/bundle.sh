# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds the programs of tools/, and gathers them in the checkout's bundle.
#
# The rkfd command sets up all the rest, but has to be built first. So this has a Rust toolchain of
# its own: Debian's packages, only unpacked.

readonly bundle=$build/bundle toolchain=$cache/toolchain workshop=$cache/tools
# shellcheck disable=SC2034 # Not every script wants them all.
readonly tools=(rkfd vgpu rkfd-agent rkfd-smi libcomgr_cache.so libcheck_tool.so)
# What each is made from, in tools/. Its own crate comes first.
declare -rA sources=([rkfd]='rkfd rkfd-agent vgpu-report' [vgpu]='vgpu vgpu-check vgpu-isa vgpu-report vgpu-shader'
	[rkfd-agent]=rkfd-agent [rkfd-smi]='rkfd-smi vgpu-report' [libcomgr_cache.so]=comgr-cache
	[libcheck_tool.so]='check-tool vgpu-check/src/log.rs')

ensure_host_packages() {
	local need packages=() sudo=()
	for need in bwrap:bubblewrap mmdebstrap:mmdebstrap gpg:gpg \
		/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring; do
		[[ -e ${need%:*} ]] || command -v "${need%:*}" >/dev/null || packages+=("${need#*:}")
	done
	((${#packages[@]})) || return 0
	command -v apt-get >/dev/null || die "install these with your package manager: ${packages[*]}"
	((EUID == 0)) || sudo=(sudo --non-interactive)
	"${sudo[@]}" true 2>/dev/null ||
		die "packages are missing; run: sudo apt-get install --no-install-recommends ${packages[*]}"
	step "installing ${packages[*]} on the host" "${sudo[@]}" sh -c \
		'apt-get update; apt-get install --yes --no-install-recommends "$@"' sh "${packages[@]}"
}

fetch_toolchain() {
	local mode=root
	((EUID == 0)) || mode=chrootless
	find "$toolchain/" -mindepth 1 -maxdepth 1 ! -name "$mark" -exec rm -rf --one-file-system {} +
	mmdebstrap --mode="$mode" --variant=extract --skip=check/empty --include=bindgen,cargo,rsync \
		--aptopt='Acquire::Check-Valid-Until "false"' trixie "$toolchain"
	touch "$toolchain/.complete"
}

# in_toolchain CMD...: of the user's settings, CMD gets those that lead cargo to its registry.
in_toolchain() {
	local name options=() certificates=/etc/ssl/certs/ca-certificates.crt
	for name in $(compgen -e | grep -iE '_proxy$|^CARGO_(HTTP|NET|REGISTR|BUILD_JOBS)'); do
		options+=(--setenv "$name" "${!name}")
	done
	for name in config config.toml; do
		options+=(--ro-bind-try "${CARGO_HOME:-$HOME/.cargo}/$name" "/.cargo/$name" --ro-bind-try "/.cargo/$name"{,})
	done
	bwrap --unshare-pid --die-with-parent --clearenv "${options[@]}" --ro-bind "$toolchain/usr" /usr \
		--symlink usr/lib /lib --symlink usr/lib64 /lib64 --dev /dev --proc /proc --tmpfs /tmp \
		--ro-bind-try /etc/resolv.conf{,} --ro-bind-try /etc/hosts{,} \
		--ro-bind-try "${SSL_CERT_FILE:-$certificates}" "$certificates" \
		--bind "$cache"{,} --ro-bind "$checkout" /checkout --chdir "$workshop" \
		--setenv PATH /usr/bin --setenv CARGO_HOME "$cache/cargo" --setenv CARGO_BUILD_RUSTC_WRAPPER '' \
		--setenv CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER gcc "$@"
}

# tool_path NAME DIR: where the program that is built from the workspace in DIR is kept.
tool_path() {
	local digest
	# shellcheck disable=SC2086 # A list of words.
	digest=$(cd "$2" && find -L Cargo.* usage.rs ${sources[$1]} \( -name target -o -name tests \) -prune \
		-o -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
	echo "$workshop/bin/$1-${digest:0:16}"
}

# All checkouts build in one copy of the sources, and so share compiled crates. Only files whose
# contents differ get a new time, which is what cargo looks at.
compile_tool() {
	local target=x86_64-unknown-linux-gnu
	[[ ! -e $tool ]] || return 0
	claim toolchain tools
	if [[ ! -e $toolchain/.complete ]]; then
		ensure_host_packages
		bwrap --ro-bind / / --unshare-pid --proc /proc true || die "cannot create namespaces." \
			"Allow unprivileged user namespaces, or run as root; a container must be privileged"
		step "fetching Debian's Rust (about 230 MB to fetch)" fetch_toolchain
	fi
	say "building $1"
	mkdir -p "$workshop/bin"
	in_toolchain rsync --recursive --copy-links --checksum --delete --exclude target /checkout/tools/ source
	# The checkout may have changed while this run waited for the lock.
	tool=$(tool_path "$1" "$workshop/source")
	# Programs are static, to run on any host and before the guest has a root. With --workspace,
	# all get the same features of the crates that they share.
	local options=(--setenv RUSTFLAGS -Ctarget-feature=+crt-static) what=(--workspace --bin "$1")
	[[ $1 != *.so ]] || options=() what=(--package "${sources[$1]%% *}")
	in_toolchain "${options[@]}" cargo build --quiet --release --manifest-path source/Cargo.toml \
		--target "$target" --target-dir target "${what[@]}" >&2 || die "cannot build $1"
	find "$workshop/bin" -type f -mtime +7 -links 1 -delete
	cp "$workshop/target/$target/release/$1" "$tool.new"
	mv "$tool.new" "$tool"
}

# ensure_tools NAME...: bring these programs of the bundle up to date.
ensure_tools() {
	local name tool
	for name; do
		tool=$(tool_path "$name" "$checkout/tools")
		[[ ! $tool -ef $bundle/$name ]] || continue
		[[ -e $tool ]] || locked tools compile_tool "$name"
		mkdir -p "$bundle"
		ln -sfT "$checkout" "$bundle/source"
		ln -sfT "$build" "$bundle/build"
		# A hard link, since the command finds the bundle by its own real path.
		[[ $tool -ef $bundle/$name ]] || ln -fT "$tool" "$bundle/$name"
	done
}
