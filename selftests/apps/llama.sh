# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# llama.cpp, with every layer on the GPU, must choose the tokens that its CPU back end chooses.

suite=forky
packages=(llama.cpp-tools libggml0-backend-hip python3-gguf python3-huggingface-hub)

# Half precision goes through rocBLAS and the matrix cores, and 8 bits through ggml's own kernels.
formats=(f16 q8_0)

# generate FORMAT LOG OPTION...
generate() {
	llama-completion --model "$1.gguf" --prompt 'The first ten prime numbers are 2, 3, 5, 7,' \
		--predict 16 --temp 0 --ctx-size 256 --no-warmup --fit off --perf --verbosity 4 "${@:3}" 2>"$2"
}

prepare() {
	local format
	if [[ ! -e converted ]]; then
		python3 "$here/smollm_to_gguf.py" f16.gguf
		llama-quantize f16.gguf q8_0.gguf q8_0 &>quantize.log
		touch converted
	fi
	for format in "${formats[@]}"; do
		generate "$format" "$format.cpu.log" --device none >"$format.cpu"
	done
}

check() {
	local format
	for format in "${formats[@]}"; do
		generate "$format" "$format.gpu.log" --device ROCm0 --gpu-layers all --threads 1 >"$format.gpu"
		echo "$format: $(head -n 1 "$format.gpu")"
		grep -oE 'offloaded ([0-9]+)/\1 layers to GPU' "$format.gpu.log"
		grep -oE '(prompt )?eval time.*' "$format.gpu.log"
		diff "$format.cpu" "$format.gpu"
	done
}
