# SPDX-License-Identifier: GPL-2.0

obj-m := rkfd.o

rkfd-y := src/lib.o
rkfd-y += src/sys/c/compat.o
rkfd-y += src/sys/c/core.o
rkfd-y += src/sys/c/devmem.o
rkfd-y += src/sys/c/events.o
rkfd-y += src/sys/c/fence.o
rkfd-y += src/sys/c/memory.o
rkfd-y += src/sys/c/ptrace.o
rkfd-y += src/sys/c/trace.o
rkfd-$(RKFD_COVERAGE) += src/sys/c/coverage.o

# What differs between kernels is found by name, in the kernel crate's metadata and in the headers.
probe-names := DevresBar PollCondVarBox SpinLockIrqBackend dma_handle dma_mb info_unchecked_opt
probe-names += new_srcu dmem_cgroup_init hmm_range_fault_unlocked_timeout
probe-files := $(objtree)/rust/libkernel.rmeta $(addprefix $(srctree)/include/linux/,cgroup_dmem.h hmm.h)
features := $(addprefix has_,$(sort $(shell LC_ALL=C grep -ahoswF $(addprefix -e ,$(probe-names)) $(probe-files))))

# The kernel gives -Wall itself. With clang, a second one would undo its exceptions.
ccflags-y := -Werror $(addprefix -D,$(features))
# The tracing headers include trace.h again, by name.
CFLAGS_src/sys/c/trace.o := -I$(src)/src/sys/c
RUSTFLAGS_src/lib.o := --crate-name rkfd $(addprefix --cfg=,$(features))
ifeq ($(RKFD_COVERAGE),y)
RUSTFLAGS_src/lib.o += -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=3 trace-pc)
endif

# The ABI is the same under each kernel, so our headers come before the kernel's.
abi-header = $(src)/src/abi/headers.h
abi-parameters = $(src)/src/abi/bindgen_parameters
abi-cflags = -nostdinc -D__KERNEL__ -I$(src)/uapi -I$(src)/src/abi/include $(LINUXINCLUDE)

# bindgen cannot evaluate the macros that make ioctl numbers, but it can constants.
quiet_cmd_rkfd_ioctls = GEN     $@
      cmd_rkfd_ioctls = $(CC) $(abi-cflags) -E -dM $< | sed -En \
	's/^.define ((AMDKFD_IOC|RKFD_IOC|DRM_IOCTL)_\w+) .*_IO.*/const __u32 IOCTL__\1 = \1;/p' > $@

$(obj)/abi_ioctls.h: $(abi-header) $(src)/uapi/rkfd.h $(wildcard $(src)/src/abi/include/*/*.h) FORCE
	$(call if_changed,rkfd_ioctls)

quiet_cmd_rkfd_bindgen = BINDGEN $@
      cmd_rkfd_bindgen = \
	$(BINDGEN) $< $(shell grep -E '^--' $(abi-parameters)) -o $@ -- \
		$(abi-cflags) -include $(abi-header); \
	sed -i 's/IOCTL__//' $@

$(obj)/abi_generated.rs: $(obj)/abi_ioctls.h $(abi-parameters) FORCE
	$(call if_changed,rkfd_bindgen)

$(obj)/src/lib.o: $(obj)/abi_generated.rs
$(obj)/src/lib.o: export RKFD_ABI_GENERATED = $(abspath $(obj)/abi_generated.rs)

targets += abi_ioctls.h abi_generated.rs
