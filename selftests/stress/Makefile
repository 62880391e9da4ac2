# SPDX-License-Identifier: GPL-2.0
# The guest's fuzzers and the soak test. See ../kfd/lib.mk for O and KSRC.

OBJECTS := $(patsubst %.c,$(O)/%.o,$(wildcard *.c calls/*.c))
PROGRAMS := $(O)/fuzz_calls $(O)/fuzz_device $(O)/soak

.PHONY: all
all: $(PROGRAMS)

include ../kfd/lib.mk

$(OBJECTS): $(O)/%.o: %.c $(KT_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(KT_CFLAGS) -I. -c -o $@ $<

$(O)/fuzz_calls: $(filter $(O)/calls/%,$(OBJECTS))
$(O)/fuzz_device $(O)/soak: $(O)/jobs.o

$(PROGRAMS): %: %.o $(O)/random.o $(KT_LIB)
	$(CC) $(KT_CFLAGS) -o $@ $(filter %.o,$^) $(KT_LIB)

-include $(OBJECTS:.o=.d)
