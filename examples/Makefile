# SPDX-License-Identifier: GPL-2.0
# Builds the HIP and OpenCL examples into $(O). ./run builds and runs them.

O ?= $(RKFD_BUILD)/examples/$(RKFD_CHIP)
WARNINGS := -Wall -Werror

HIP := $(patsubst %.hip,$(O)/%,$(wildcard hip/*.hip))
# This chip has no image instructions.
HIP := $(filter-out $(if $(findstring gfx942,$(RKFD_CHIP)),%/textures),$(HIP))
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
