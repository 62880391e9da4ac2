# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds what a boot needs, when its sources have changed. Runs in the toolchain root.

# digest DIR PATH...: a hash of the names and contents of the files at those paths in DIR.
digest() {
	(
		cd "$1"
		find -L "${@:2}" \( -name target -o -name tests \) -prune -o -type f -print0 |
			sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16
	)
}

# The kernel that the module is built for, and what its build needs; see use_debug_kernel.
kernel_tree=$kernel/stock kernel_stamp=$kernel/release module_dir=$build/module
module_flags=(CONFIG_DEBUG_INFO_BTF_MODULES=)

compile_module() {
	rm -f "$module_dir/digest"
	make -s -C "$kernel_tree" M="$RKFD_SOURCE" MO="$module_dir" -j"$(nproc)" \
		"${module_flags[@]}" KRUSTFLAGS=-Cdebuginfo=line-tables-only modules >&2
	echo "$1" >"$module_dir/digest"
}

refresh_module() {
	local wanted
	wanted=$(digest "$checkout" Kbuild src uapi "$kernel_stamp")
	if [[ ! -e $module_dir/digest || $(<"$module_dir/digest") != "$wanted" ]]; then
		say "building rkfd.ko"
		compile_module "$wanted"
	fi
	"$@" "$module_dir/rkfd.ko"
}

# ensure_module CMD...: bring rkfd.ko up to date, and give it to CMD before it can change again.
ensure_module() {
	locked "module-${build##*/}" refresh_module "$@"
}

# tool_path PART PACKAGE DIR: where the program that is built from the workspace in DIR is kept.
tool_path() {
	echo "$cache/$1/bin/$2-$(cd "$3" && digest . Cargo.* usage.rs "$2"*)"
}

# All checkouts build a part in one copy of the sources, and all parts share compiled crates.
# Only files whose contents differ get a new time, which is what cargo looks at.
compile_tool() {
	local dir=$cache/$1 target=$cache/model/target
	[[ ! -e $tool ]] || return 0
	claim "$1" model
	say "building $2"
	mkdir -p "$dir/bin"
	rsync --recursive --copy-links --checksum --delete --exclude target "$checkout/tools/" "$dir/source"
	# The checkout may have changed while this run waited for the lock.
	tool=$(tool_path "$@" "$dir/source")
	cargo build --quiet --release --package "$2" \
		--manifest-path "$dir/source/Cargo.toml" --target-dir "$target" >&2
	find "$dir/bin" -type f -name "$2-*" -mtime +7 -delete
	cp "$target/release/$2" "$tool.new"
	mv "$tool.new" "$tool"
}

# ensure_tool PART PACKAGE: set tool to the path of that program of tools/, up to date.
ensure_tool() {
	tool=$(tool_path "$@" "$checkout/tools")
	[[ -e $tool ]] || locked "$1" compile_tool "$@"
	touch --no-create "$tool"
}

# Sets model to the path of an up-to-date vgpu.
ensure_model() {
	ensure_tool model vgpu
	model=$tool
}

# Sets smi to the path of an up-to-date rkfd-smi.
ensure_smi() {
	ensure_tool smi rkfd-smi
	smi=$tool
}

compile_helpers() {
	local name
	[[ ! -e $helpers ]] || return 0
	mkdir -p "$helpers.new"
	for name in init relay; do
		gcc -O2 -Wall -Wextra -Werror -pthread -static -s -o "$helpers.new/$name" "$checkout/scripts/guest/$name.c"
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
