# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# OpenMM's installation test compares the forces on a protein in water among its platforms.

packages=(python3-openmm libopenmm-plugins)

check() {
	python3 -m openmm.testInstallation | tee output
	grep -q 'OpenCL - Successfully computed forces' output
	grep -q 'Reference vs. OpenCL' output
	grep -q 'All differences are within tolerance' output
}
