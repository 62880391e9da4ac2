# SPDX-License-Identifier: GPL-2.0
# Builds the HIP and OpenCL examples into $(O). ./run builds and runs them.

O ?= $(RKFD_BUILD)/examples
WARNINGS := -Wall -Werror

HIP := $(patsubst %.hip,$(O)/%,$(wildcard hip/*.hip))
OPENCL := $(patsubst %.c,$(O)/%,$(wildcard opencl/*.c))

.PHONY: all
all: $(HIP) $(OPENCL)

$(HIP): $(O)/%: %.hip hip/check.h
	@mkdir -p $(@D)
	hipcc -O2 $(WARNINGS) -o $@ $< $(LDLIBS)

# From HIP 6 on, this is a library of its own.
$(O)/hip/runtime_compiler: LDLIBS := $(if $(wildcard /usr/lib/*/libhiprtc.so),-lhiprtc)

$(OPENCL): $(O)/%: %.c
	@mkdir -p $(@D)
	$(CC) -O2 $(WARNINGS) -o $@ $< -lOpenCL
