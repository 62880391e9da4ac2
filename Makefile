# SPDX-License-Identifier: GPL-2.0
# Entry points for people. The kernel's build reads Kbuild instead.

ENV := scripts/env --
NO_VM_FAULTS := selftests/runner/no-vm-faults
CRATES := $(wildcard tools/Cargo.toml selftests/host/Cargo.toml selftests/imports/Cargo.toml)
SHELL_SCRIPTS = $(shell grep -rlE '^\#!/bin/' scripts selftests examples packaging tools $(wildcard .ci))

.PHONY: module demo install deb kselftest-install fmt clean help
.PHONY: test test-long test-completions test-examples test-suites test-apps test-gdb test-criu test-profiling test-rocm test-debug test-install
.PHONY: test-oracle test-kfdtest test-kernels test-kvm
.PHONY: fuzz fuzz-host coverage soak bench bench-shader bench-check bench-profile bench-intx bench-start
.PHONY: lint lint-format lint-module lint-crates lint-shell lint-python lint-imports lint-locks lint-stack

ifdef KDIR
MO ?= $(shell scripts/build directory)/module-$(shell echo '$(abspath $(KDIR))' | cksum | cut -d' ' -f1)

module:
	@packaging/check-kernel-tree '$(KDIR)' '$(MO)'
	$(MAKE) -C '$(KDIR)' M='$(CURDIR)' MO='$(abspath $(MO))' modules
	@echo '$(abspath $(MO))/rkfd.ko'
else
module: ## build rkfd.ko for Debian's kernel, or with KDIR=TREE [MO=DIR] for yours
	@scripts/build module
endif

demo: ## run rocminfo and a vector copy on rkfd, with MSI and without
	@scripts/demo

install: $(if $(KDIR),module) ## install all; takes DESTDIR, PREFIX, SUDO and KDIR
	@packaging/install $(if $(KDIR),'$(abspath $(MO))/rkfd.ko')

deb: ## build Debian packages, in DEBDIR if that is given
	@packaging/deb $(if $(DEBDIR),'$(DEBDIR)')

kselftest-install: ## install the guest's tests and run_kselftest.sh in INSTALL_PATH
	@selftests/install '$(INSTALL_PATH)'

test: ## run all tests, or with SUITES='...' some; see selftests/run --help
	@selftests/run $(SUITES)

test-long: ## run 500 kills, 20 resets, 64 processes and 1,024 queues; needs an idle host
	@scripts/build kfd
	RKFD_TEST_LONG=1 scripts/vm --timeout 36000 -- $(NO_VM_FAULTS) sh -ec \
		'for name in cancel cleanup hang scheduler userptr; do "$$RKFD_BUILD/kfd/rkfd/$$name"; done'

test-completions: ## run ten million completions while interrupts and ring entries get lost
	@scripts/build kfd
	RKFD_TEST_LONG=1 scripts/vm --timeout 36000 -- $(NO_VM_FAULTS) \
		sh -c '"$$RKFD_BUILD/kfd/rkfd/irq_modes" -t no_completion_is_lost'

test-examples: ## run the HIP and OpenCL programs of examples/
	@examples/run

test-suites: ## run the examples and ROCr's selftests on the ROCm of trixie, forky and experimental
	@set -e; for suite in $(or $(SUITES),trixie forky experimental); do \
		echo "== $$suite"; export RKFD_SUITE=$$suite; examples/run; selftests/run --rocm; done

test-apps: ## run applications, and samples of rocFFT's and hipBLAS's tests; see selftests/apps/run --help
	@selftests/apps/run
	@selftests/libraries/run --minutes 40 rocfft hipblas

test-criu: ## dump and restore a HIP job with criu; see selftests/criu/run --help
	@selftests/criu/run idle -- --driver amdgpu
	@selftests/criu/run

test-gdb: ## run sessions with gdb and its own GPU tests, under both drivers; see selftests/gdb/run --help
	@selftests/gdb/run -- --driver amdgpu
	@selftests/gdb/run

test-profiling: ## run rkfd-smi profile on HIP, and aqlprofile and ROCr's PC sampling; see selftests/profiling/run --help
	@selftests/profiling/run

test-rocm: ## run the tests of ROCm's libraries; see selftests/libraries/run --help
	@selftests/libraries/run $(OPTIONS) $(SUITES)

test-debug: ## run the guest's tests under KASAN, lockdep and kmemleak; takes SUITES too
	@selftests/run --debug $(SUITES)

test-kernels: ## run the guest's tests on Linux 7.2 and on 7.3; takes SUITES too
	@selftests/run --kernel 7.2 $(SUITES)
	@selftests/run --kernel 7.3 $(SUITES)

test-kvm: ## run the demo and a suite under KVM, nested in a guest
	@selftests/kvm/run $(SUITES)

fuzz: fuzz-host ## fuzz the driver's calls and its trust in the device, after fuzz-host
	@selftests/stress/run calls $(CALLS)
	@selftests/stress/run device $(ROUNDS)

fuzz-host: ## fuzz the model's packet parsers and shader core, each for FUZZ_SECONDS
	@tools/fuzz/run $(if $(FUZZ_SECONDS),--seconds $(FUZZ_SECONDS))

coverage: ## count the driver's lines that the guest's tests and the fuzzers reach
	@selftests/coverage/run

soak: ## run jobs amid kills and injected faults for 30 minutes
	@selftests/stress/run soak

test-install: ## install a clone and the packages into a new root, and run a job there
	@selftests/packaging/test

test-oracle: ## compare rkfd's behaviour with stock amdgpu's; see selftests/oracle --help
	@selftests/oracle $(OPTIONS)

test-kfdtest: ## run AMD's kfdtest under both drivers; see selftests/kfdtest/run --help
	@selftests/kfdtest/run $(OPTIONS)

bench: bench-shader bench-check bench-profile bench-intx bench-start ## compare rkfd's speed with stock amdgpu's, after the five below
	@selftests/bench/run

bench-shader: ## compare the model's shader core with plain C and pocl, and its copies with memcpy
	@scripts/env --install libpocl2t64
	@$(ENV) cargo bench --quiet --locked --manifest-path tools/Cargo.toml -p vgpu-shader \
		--bench kernels --bench once --bench preemption -- --peers
	@$(ENV) cargo bench --quiet --locked --manifest-path tools/Cargo.toml -p vgpu --bench copies

bench-check: ## compare kernels' time and memory under --check with that without
	@selftests/bench/check

bench-profile: ## compare kernels' time under each means of profiling with that without
	@selftests/bench/profile

bench-intx: ## compare a HIP program's time under msi=0 with that under MSI
	@selftests/bench/intx

bench-start: ## compare how soon runs start with the last release; see selftests/bench/start --help
	@selftests/bench/start $(OPTIONS)

lint: lint-format lint-module lint-crates lint-shell lint-python lint-imports lint-locks lint-stack ## run rustfmt, clippy, shellcheck, ruff and the checks of structure

lint-format:
	$(ENV) rustfmt --check --edition 2021 src/lib.rs
	$(foreach crate,$(CRATES),$(ENV) cargo fmt --check --all --manifest-path $(crate) &&) true

# Clippy may change code generation, so its objects are kept apart.
lint-module:
	$(ENV) sh -c 'make -s -C "$$RKFD_KDIR" M="$$RKFD_SOURCE" MO="$$RKFD_BUILD/clippy" \
		CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror rkfd.o'

lint-crates:
	$(foreach crate,$(CRATES),$(ENV) cargo clippy --quiet --locked --workspace --all-targets \
		--manifest-path $(crate) -- -D warnings &&) true

# Libraries are checked as parts of their users. SC2317 takes a trap's handler for dead code.
lint-shell:
	$(ENV) shellcheck --format=gcc --check-sourced --external-sources --source-path=SCRIPTDIR \
		--exclude=SC2317 $(SHELL_SCRIPTS)

# Debian stable has no ruff. All the Python is tests, so there is nothing for mypy.
lint-python:
	$(ENV) sh -ec 'ruff=$$RKFD_BUILD/ruff; \
		[ -x "$$ruff/bin/ruff" ] || pip install --quiet --root-user-action ignore --target "$$ruff" "ruff==0.14.*"; \
		"$$ruff/bin/ruff" check --no-cache selftests; \
		"$$ruff/bin/ruff" format --no-cache --check --line-length 100 selftests'

lint-imports:
	$(ENV) cargo run --quiet --locked --manifest-path selftests/imports/Cargo.toml -- src/lib.rs

lint-locks:
	$(ENV) selftests/lock-order

lint-stack:
	scripts/build module
	$(ENV) sh -c 'selftests/stack-usage "$$RKFD_BUILD/module/rkfd.ko"'

fmt: ## format the Rust code
	$(ENV) rustfmt --edition 2021 src/lib.rs
	$(foreach crate,$(CRATES),$(ENV) cargo fmt --all --manifest-path $(crate) &&) true

clean: ## remove this checkout's build results; the toolchain and kernel stay
	dir=$$(scripts/build directory) && rm -rf "$$dir"

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 20

.DEFAULT:
	@echo "There is no target '$@'. The valid ones are:" >&2
	@$(MAKE) --no-print-directory help >&2; exit 2
