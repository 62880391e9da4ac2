# SPDX-License-Identifier: GPL-2.0
# The benchmarks, as one program. See ../kfd/lib.mk for O and KSRC.

OBJECTS := $(patsubst %.c,$(O)/%.o,$(wildcard *.c))

.PHONY: all
all: $(O)/measure

include ../rocm/lib.mk

$(OBJECTS): $(O)/%.o: %.c $(KT_HEADERS)
	$(CC) $(RT_CFLAGS) -c -o $@ $<

$(O)/measure: $(OBJECTS) $(RT_OBJECTS)
	$(CC) $(RT_CFLAGS) -o $@ $(OBJECTS) $(RT_LIBS)

# For ./intx, ./check and ./profile, which build them when they need them.
$(O)/workload $(O)/checked: $(O)/%: %.hip ../../examples/hip/check.h
	@mkdir -p $(@D)
	hipcc --offload-arch=gfx90a -O2 -Wall -Werror -o $@ $<

-include $(OBJECTS:.o=.d)
