# SPDX-License-Identifier: GPL-2.0
# The checker's corpus, as $(O)/NAME-LEVEL-BUG for each level of optimisation and BUG of 0 or 1.

override O := $(O)/$(RKFD_CHIP)
FORMS := O0-0 O0-1 O2-0 O2-1
FLAGS = -g -Wall -Werror -$(word 1,$(subst -, ,$*)) -DBUG=$(word 2,$(subst -, ,$*))
HIPCC = hipcc -Wno-unused-but-set-variable $(FLAGS) -o $@ $(abspath $<)

.PHONY: all
all: $(foreach name,memory ordering kernels,$(FORMS:%=$(O)/$(name)-%)) $(O)/failing-O2-1 $(O)/opencl

$(O)/memory-%: memory.hip corpus.h | $(O)
	$(HIPCC)

$(O)/ordering-%: ordering.hip corpus.h | $(O)
	$(HIPCC)

$(O)/failing-%: failing.hip corpus.h | $(O)
	$(HIPCC)

# At -O0 a kernel asks for a queue on the device, and the runtime crashes for lack of one.
NO_QUEUE := $(patsubst %,-Xclang -default-function-attr -Xclang amdgpu-no-%,default-queue completion-action)

$(O)/kernels-%: kernels.cl | $(O)
	$(HIPCXX) -target amdgcn-amd-amdhsa -mcpu=$(RKFD_CHIP) -cl-std=CL2.0 $(NO_QUEUE) $(FLAGS) \
		-o $@ $(abspath $<)

$(O)/opencl: opencl.c | $(O)
	$(CC) -O2 -Wall -Werror -o $@ $< -lOpenCL

$(O):
	mkdir -p $@
