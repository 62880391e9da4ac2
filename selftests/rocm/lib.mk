# SPDX-License-Identifier: GPL-2.0
# Builds the ROCr helpers, on top of the library of ../kfd/lib.mk.
#
# Compile with $(RT_CFLAGS), after $(RT_OBJECTS), and link with $(RT_LIBS).

RT_DIR := $(dir $(lastword $(MAKEFILE_LIST)))

include $(RT_DIR)../kfd/lib.mk

RT_CFLAGS := $(KT_CFLAGS) -I$(RT_DIR)lib
RT_OBJECTS := $(O)/rt.o $(KT_LIB)
RT_LIBS := $(RT_OBJECTS) -lhsa-runtime64

$(O)/rt.o: $(RT_DIR)lib/rt.c $(KT_HEADERS)
	$(CC) $(RT_CFLAGS) -c -o $@ $<

-include $(O)/rt.d
