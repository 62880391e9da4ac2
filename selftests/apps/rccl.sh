# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# RCCL's own tests of all-reduce, which the CPU checks, in one process and in one for each GPU.

packages=(librccl1-tests)
vm_options=(--gpus 2 --memory 8G)

check() {
	# ROCr lets GPUs with no XGMI between them share fine-grained VRAM only on request.
	UT_MIN_GPUS=2 NCCL_DEBUG=INFO HSA_FORCE_FINE_GRAIN_PCIE=1 \
		/usr/libexec/rocm/librccl1-tests/UnitTests --gtest_filter='AllReduce.*' >output
	grep -E '^\[ +(OK|PASSED) |executed cases: [1-9]' output
	# Not through the host's memory.
	grep -m 1 -oE 'via P2P/[a-zA-Z]+' output
}
