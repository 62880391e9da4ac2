# SPDX-License-Identifier: GPL-2.0
# Programs on unmodified ROCr. See ../kfd/lib.mk for O and KSRC.
#
#   vector_copy   the demonstration
#   abi/          KTAP programs that pass under amdkfd too
#   multi/        the same, on two GPUs or more
#   rkfd/         what only rkfd promises
#   smi/          the tools that observe a job

PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard *.c abi/*.c multi/*.c rkfd/*.c smi/*.c))
# Tools for ROCr to load, each beside the program that tests it.
TOOLS := $(patsubst %.cc,$(O)/%.so,$(wildcard */*.cc))

.PHONY: all
all: $(PROGRAMS) $(TOOLS)

include lib.mk

$(PROGRAMS): $(O)/%: %.c $(RT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(RT_CFLAGS) -o $@ $< $(RT_LIBS)

$(TOOLS): $(O)/%.so: %.cc
	@mkdir -p $(@D)
	$(CXX) -O1 -g -Wall -Werror -MMD -MP -shared -fPIC -o $@ $<

-include $(PROGRAMS:=.d) $(TOOLS:.so=.d)
