# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# OpenMP offload with clang and libomptarget.

packages=(libomp-19-dev clang-tools-19)

prepare() {
	clang-19 -O2 -Wall -Werror -fopenmp --offload-arch=gfx90a -nogpulib -o openmp "$here/openmp.c" \
		-L/usr/lib/llvm-19/lib -lomptarget.devicertl -Wl,-rpath,/usr/lib/llvm-19/lib
}

check() {
	OMP_TARGET_OFFLOAD=mandatory ./openmp
}
