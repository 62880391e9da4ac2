# SPDX-License-Identifier: GPL-2.0
# Programs on ROCm's own means of profiling. Each needs a suite that has them, so ./run names the
# one to build. See ../kfd/lib.mk for O and KSRC.

include ../rocm/lib.mk

$(O)/aqlprofile: RT_LIBS += -lhsa-amd-aqlprofile64

$(O)/aqlprofile $(O)/cost $(O)/pc_sampling: $(O)/%: %.c $(RT_OBJECTS)
	$(CC) $(RT_CFLAGS) -o $@ $< $(RT_LIBS)

$(O)/wasteful: wasteful.hip
	@mkdir -p $(@D)
	hipcc -g -O2 -Wall -Werror -o $@ $<

-include $(O)/aqlprofile.d $(O)/cost.d $(O)/pc_sampling.d
