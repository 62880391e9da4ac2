# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# clpeak computes no result, so it only has to reach its last figure with no error.

packages=(clpeak)
# Its work grows with the largest buffer that it may allocate. At full size it takes hours.
vm_options=(--vram 128M --env GPU_SINGLE_ALLOC_PERCENT=1)

check() {
	clpeak 2>&1 | tee output
	grep -qE 'Kernel launch latency : [0-9]' output
	! grep -iE 'skipped|error|nan|: inf' output
}
