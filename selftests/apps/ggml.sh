# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2016,SC2034
# ggml's test-backend-ops compares the GPU with the CPU. A sample of its cases reaches every
# operation and type that the back end supports.

suite=forky
packages=(llama.cpp-tests libggml0-backend-hip)
vm_options=(--memory 8G)

backend_ops() {
	/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops "$@" -b ROCm0 --output csv 2>>log
}

cases_where() {
	awk -F '","' "$1"' { print $2 "(" $3 ")" }' results | sort -u
}

operations() {
	cut -d'(' -f1 "$1" | sort -u
}

check() {
	local batch
	rm -f log results batch.*
	backend_ops support >supported
	awk -f "$here/ggml_sample.awk" supported | sort -u >chosen
	# One argument holds only so much.
	split --lines 300 chosen batch.
	for batch in batch.*; do
		backend_ops test -o "$(paste -sd, "$batch")" >>results
	done
	cases_where '$5 == 1 && $6 == ""' >passed
	cases_where '$1 == "\"CPU" && $6 == "not supported"' >unjudged
	echo "$(wc -l <passed) cases of $(operations passed | wc -l) operations passed;" \
		"the CPU cannot compute $(wc -l <unjudged) more"
	[[ -s chosen ]]
	sort -u passed unjudged | diff chosen -
	diff <(operations chosen) <(operations passed)
}
