# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Triton, as its makers publish it, compiles and launches a kernel. It needs HIP 6 or later.

suite=forky
packages=(python3-venv python3-dev python3-numpy)

prepare() {
	python3 -m venv --system-site-packages venv
	venv/bin/pip install --quiet 'triton==3.9.*'
}

check() {
	TRITON_HOME=$PWD venv/bin/python "$here/triton_matmul.py"
}
