# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# piglit's tests of OpenCL's images and samplers. cl-api-enqueue-fill-image is left out: it passes
# a null region, on which ROCm's library crashes under any driver.

packages=(piglit)

# Runs one test, and prints its verdict.
verdict() {
	"$@" 2>&1 | tee -a log | sed -n 's/^PIGLIT: {"result": "\(.*\)".*/\1/p' | tail -n 1
}

check() {
	local top=/usr/lib/x86_64-linux-gnu/piglit test result failed=0
	rm -f log
	for test in "$top"/bin/cl-api-{create-image,get-image-info,create-sampler} \
		"$top"/tests/cl/program/execute/{image-*,sampler}.cl; do
		case $test in
		*.cl) result=$(verdict "$top/bin/cl-program-tester" "$test") || result=crash ;;
		*) result=$(verdict "$test") || result=fail ;;
		esac
		echo "${test##*/}: $result"
		[[ $result == pass ]] || failed=1
	done
	return "$failed"
}
