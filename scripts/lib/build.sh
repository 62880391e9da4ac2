# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds what a boot needs, when its sources have changed. Runs in the toolchain root.

# digest DIR PATH...: a hash of the names and contents of the files at those paths in DIR.
digest() {
	(
		cd "$1"
		find "${@:2}" \( -name target -o -name tests \) -prune -o -type f -print0 |
			sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16
	)
}

compile_module() {
	rm -f "$build/module/digest"
	make -s -C "$kernel/stock" M="$RKFD_SOURCE" MO="$build/module" -j"$(nproc)" \
		CONFIG_DEBUG_INFO_BTF_MODULES= KRUSTFLAGS=-Cdebuginfo=line-tables-only modules >&2
	echo "$1" >"$build/module/digest"
}

refresh_module() {
	local wanted
	wanted=$(digest "$checkout" Kbuild src uapi)-$(<"$kernel/release")
	if [[ ! -e $build/module/digest || $(<"$build/module/digest") != "$wanted" ]]; then
		say "building rkfd.ko"
		compile_module "$wanted"
	fi
	"$@" "$build/module/rkfd.ko"
}

# ensure_module CMD...: bring rkfd.ko up to date, and give it to CMD before it can change again.
ensure_module() {
	locked "module-${build##*/}" refresh_module "$@"
}

# All checkouts build in one copy of the sources, so they share compiled crates.
# Only files whose contents differ get a new time, which is what cargo looks at.
compile_model() {
	local dir=$cache/model
	[[ ! -e $model ]] || return 0
	say "building the device model"
	mkdir -p "$dir/bin"
	rsync --recursive --checksum --delete --exclude target "$checkout/tools/" "$dir/source"
	# The checkout may have changed while this run waited for the lock.
	model=$dir/bin/vgpu-$(digest "$dir/source" .)
	cargo build --quiet --release --package vgpu \
		--manifest-path "$dir/source/Cargo.toml" --target-dir "$dir/target" >&2
	find "$dir/bin" -type f -mtime +7 -delete
	cp "$dir/target/release/vgpu" "$model.new"
	mv "$model.new" "$model"
}

# Sets model to the path of an up-to-date vgpu.
ensure_model() {
	model=$cache/model/bin/vgpu-$(digest "$checkout/tools" .)
	[[ -e $model ]] || locked model compile_model
	touch --no-create "$model"
}

compile_helpers() {
	local name
	[[ ! -e $helpers ]] || return 0
	mkdir -p "$helpers.new"
	for name in init relay; do
		gcc -O2 -Wall -Wextra -Werror -static -s -o "$helpers.new/$name" "$checkout/scripts/guest/$name.c"
	done
	mv "$helpers.new" "$helpers"
}

# Sets helpers to a directory with an up-to-date init and relay.
ensure_helpers() {
	helpers=$cache/helpers/$(digest "$checkout/scripts/guest" init.c relay.c)
	[[ -e $helpers ]] || locked helpers compile_helpers
}

# ensure_programs FOLDER...: build those folders of selftests/ into $build/FOLDER.
ensure_programs() {
	local folder
	for folder; do
		locked "$folder-${build##*/}" \
			make -s -C "$checkout/selftests/$folder" O="$build/$folder" -j"$(nproc)" >&2
	done
}
