# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# tinygrad talks to /dev/kfd itself, and shares no code with ROCm. It runs the tests of its source
# release, and trains a network. It uses a PM4 queue, or with --xccs 2 an AQL queue.

packages=(python3-venv python3-numpy)
vm_options=(--chip gfx942)

prepare() {
	python3 -m venv --system-site-packages venv
	venv/bin/pip download --quiet --no-deps --no-binary tinygrad 'tinygrad==0.14.0'
	tar -xf tinygrad-0.14.0.tar.gz
}

check() {
	export PYTHONPATH=$PWD/tinygrad-0.14.0 XDG_CACHE_HOME=/tmp
	# Constants are worked out on the CPU, whose emulation clang does not recognise.
	export DEV='KFD+AMD:LLVM;CPU:CLANG:x86_64,x86-64-v3'
	python3 "$PYTHONPATH/test/test_tiny.py" --failfast
	python3 "$here/tinygrad_training.py"
}
