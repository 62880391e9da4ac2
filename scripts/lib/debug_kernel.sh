# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds the debug kernel from the stock kernel's source. Runs in the toolchain root.

readonly debug_config=$checkout/scripts/debug.config

debug_options() {
	grep ^CONFIG_ "$debug_config"
}

debug_kernel_is_current() {
	debug_options | cmp --quiet - "$kernel/debug/.built"
}

compile_debug_kernel() {
	local tree=$kernel/debug lost
	# Rust has KASAN only beside clang.
	local make=(make -C "$kernel/source" O="$tree" LLVM=1 -j"$(nproc)")
	rm -f "$tree/.built"
	"${make[@]}" KCONFIG_ALLCONFIG="$debug_config" allnoconfig
	lost=$(debug_options | grep -vxFf "$tree/.config" || true)
	[[ -z $lost ]] || die "Kconfig dropped ${lost//$'\n'/ }"
	"${make[@]}" vmlinux modules_prepare
	cp "$tree/vmlinux.symvers" "$tree/Module.symvers"
	debug_options >"$tree/.built"
}

complete_debug_kernel() {
	debug_kernel_is_current ||
		step "building the debug kernel, once; this takes about 35 minutes of CPU time" compile_debug_kernel
}

# Makes ensure_module build for the debug kernel.
use_debug_kernel() {
	debug_kernel_is_current || locked debug-kernel complete_debug_kernel
	kernel_tree=$kernel/debug kernel_stamp=$kernel/debug/.built module_dir=$build/module-debug
	module_flags=(LLVM=1 KCOV_INSTRUMENT=y)
}
