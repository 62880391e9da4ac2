# SPDX-License-Identifier: GPL-2.0
# Programs on unmodified ROCr. See ../kfd/lib.mk for O and KSRC.
#
#   vector_copy   the demonstration
#   abi/          KTAP programs that pass under amdkfd too
#   multi/        the same, on two GPUs or more
#   rkfd/         what only rkfd promises

PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard *.c abi/*.c multi/*.c rkfd/*.c))

.PHONY: all
all: $(PROGRAMS)

include lib.mk

$(PROGRAMS): $(O)/%: %.c $(RT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(RT_CFLAGS) -o $@ $< $(RT_LIBS)

-include $(PROGRAMS:=.d)
