# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Debian's source packages, for scripts that run in the toolchain root.

# source_of PACKAGE: print NAME=VERSION of the source that an installed package was built from.
source_of() {
	dpkg-query --show --showformat '${source:Package}=${source:Version}' "$1"
}

# The root's own lists are read-only, and name no sources.
private_apt() {
	apt-get -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
		-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/lists" "$@"
}

# unpack_source NAME=VERSION: put its upstream source into ./source.
unpack_source() {
	mkdir -p lists/partial source
	sed 'p; s/^deb /deb-src /' /etc/apt/sources.list >sources.list
	private_apt update --error-on=any
	private_apt source --download-only --tar-only "$1"
	tar -x --no-same-owner --strip-components=1 -C source -f ./*.orig.tar.*z
}
