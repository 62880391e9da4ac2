# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# OpenMP offload with gcc and libgomp.

packages=(gcc-14-offload-amdgcn)

prepare() {
	gcc-14 -O2 -Wall -Werror -fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march="$RKFD_CHIP" \
		-fcf-protection=none -fno-stack-protector -o openmp "$here/openmp.c"
}

check() {
	OMP_TARGET_OFFLOAD=mandatory ./openmp
}
