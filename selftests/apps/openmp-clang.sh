# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# OpenMP offload with clang and libomptarget.

packages=(libomp-19-dev clang-tools-19)

prepare() {
	local program
	for program in openmp openmp_usm; do
		clang-19 -O2 -Wall -Werror -fopenmp --offload-arch="$RKFD_CHIP" -nogpulib -o $program "$here/$program.c" \
			-L/usr/lib/llvm-19/lib -lomptarget.devicertl -Wl,-rpath,/usr/lib/llvm-19/lib
	done
}

check() {
	export OMP_TARGET_OFFLOAD=mandatory
	./openmp && HSA_XNACK=1 ./openmp_usm
}
