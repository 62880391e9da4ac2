# SPDX-License-Identifier: GPL-2.0
# Builds the selftests' library, $(KT_LIB), for the Makefile that includes this.
#
#   O      where objects go
#   KSRC   a Linux source tree, for the kselftest harness and the ABI's headers
#
# Compile with $(KT_CFLAGS), after $(KT_HEADERS), and link with $(KT_LIB).

KSRC ?= $(RKFD_KERNEL_SOURCE)

ifeq ($(and $(O),$(KSRC)),)
$(error Set O to a build directory and KSRC to a Linux source tree)
endif

KT_DIR := $(dir $(lastword $(MAKEFILE_LIST)))
KT_LIB := $(O)/libkt.a
KT_HEADERS := $(addprefix $(O)/include/,linux/kfd_ioctl.h drm/amdgpu_drm.h drm/drm.h drm/drm_mode.h)
KT_INCLUDES := -I$(KT_DIR)lib -I$(KT_DIR)../../uapi -isystem $(O)/include \
	       -isystem $(KSRC)/tools/testing/selftests
KT_CFLAGS := -O1 -g -Wall -Werror -D_GNU_SOURCE -pthread -MMD -MP $(KT_INCLUDES)
KT_OBJECTS := $(patsubst $(KT_DIR)lib/%.c,$(O)/kt/%.o,$(wildcard $(KT_DIR)lib/*.c))

GPU_CC ?= clang
GPU_CFLAGS := -target amdgcn-amd-amdhsa -mcode-object-version=4 \
	      -nogpulib -cl-std=CL2.0 -O2 -Wall -Werror -mllvm -amdgpu-internalize-symbols

# The C library's copies of these may be older than the kernel under test.
$(KT_HEADERS): $(O)/include/%: $(KSRC)/include/uapi/%
	@mkdir -p $(@D)
	@sed 's/\b__user\b//' $< >$@

$(O)/kt/%.hsaco: $(KT_DIR)lib/kernels.cl $(KT_DIR)lib/kernels.h
	@mkdir -p $(@D)
	$(GPU_CC) $(GPU_CFLAGS) -mcpu=$* -o $@ $<

$(O)/kt/chips.o: $(patsubst %,$(O)/kt/%.hsaco,gfx90a gfx942 gfx906)

$(O)/kt/%.o: $(KT_DIR)lib/%.c $(KT_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) -Wa,-I$(O)/kt -c -o $@ $<

$(KT_LIB): $(KT_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

-include $(KT_OBJECTS:.o=.d)
