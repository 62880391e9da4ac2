# SPDX-License-Identifier: GPL-2.0

obj-m := rkfd.o

rkfd-y := src/lib.o
rkfd-y += src/sys/c/core.o
rkfd-y += src/sys/c/events.o
rkfd-y += src/sys/c/memory.o

ccflags-y := -Wall -Werror
RUSTFLAGS_src/lib.o := --crate-name rkfd

# The ABI comes from the kernel's own headers, so it cannot drift.
quiet_cmd_rkfd_bindgen = BINDGEN $@
      cmd_rkfd_bindgen = \
	$(BINDGEN) $< $(shell grep -Ev '^\#|^$$' $(src)/src/abi/bindgen_parameters) \
		--clang-macro-fallback-build-dir $(obj) -o $@ -- \
		-nostdinc -D__KERNEL__ -Wno-macro-redefined -I$(src)/uapi $(LINUXINCLUDE)

$(obj)/abi_generated.rs: $(src)/src/abi/headers.h $(src)/src/abi/bindgen_parameters \
			 $(src)/uapi/rkfd.h FORCE
	$(call if_changed,rkfd_bindgen)

$(obj)/src/lib.o: $(obj)/abi_generated.rs
$(obj)/src/lib.o: export RKFD_ABI_GENERATED = $(abspath $(obj)/abi_generated.rs)

targets += abi_generated.rs
clean-files += abi_generated.rs
