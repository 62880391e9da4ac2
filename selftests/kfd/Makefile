# SPDX-License-Identifier: GPL-2.0
# The kselftests: one KTAP program for each C file. See lib.mk for O and KSRC.
#
#   abi/     the mainline ABI; these pass under amdkfd too
#   multi/   the same, on two GPUs or more
#   rkfd/    what only rkfd promises
#   smi/     what it shows to observers, which one interrupt mode is enough to test
#   lifecycle/  unplugging, unloading, system sleep and a timeout, which need a boot of their own
#   debug/   what needs the debug kernel, or a module built for coverage

PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard abi/*.c multi/*.c rkfd/*.c smi/*.c lifecycle/*.c debug/*.c))

.PHONY: all
all: $(PROGRAMS) $(O)/header-c.o $(O)/header-c++.o

include lib.mk

$(PROGRAMS): $(O)/%: %.c $(KT_LIB)
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) -o $@ $< $(KT_LIB)

$(O)/rkfd/checkpoint: $(O)/checkpoint-v1
$(O)/rkfd/checkpoint: private KT_CFLAGS += -Wa,-I$(O)

$(O)/checkpoint-%: rkfd/checkpoint-%.gz
	@mkdir -p $(@D)
	zcat $< >$@

$(O)/header-%.o: header.c ../../uapi/rkfd.h $(KT_HEADERS)
	$(CC) -x $* -Wall -Wextra -Wpadded -Wpedantic -Werror $(KT_INCLUDES) -c -o $@ $<

-include $(PROGRAMS:=.d)
