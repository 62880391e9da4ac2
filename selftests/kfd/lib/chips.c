// SPDX-License-Identifier: GPL-2.0
/* What the tests know of each chip, and kernels.cl as compiled for it. */
#include "kt.h"

#define CODE_OBJECT(name)						\
	extern const char name##_code[], name##_end[];			\
	__asm__(".pushsection .rodata\n.balign 8\n"			\
		#name "_code: .incbin \"" #name ".hsaco\"\n"		\
		#name "_end:\n.popsection")

CODE_OBJECT(gfx90a);
CODE_OBJECT(gfx942);
CODE_OBJECT(gfx906);

#define CHIP(name_, ...) { .name = #name_, .code = name_##_code, .code_end = name_##_end, __VA_ARGS__ }

const struct kt_chip kt_chips[] = {
	CHIP(gfx90a, .version = 90010, .device_id = 0x740f, .waves_per_simd = 8, .vgpr_granule = 8,
	     .clock_khz = 25000, .has_xnack = true,
	     .debug = { 0x1ff, KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP, 0x1d6, 11, 6, 0 },
	     .sq_events = { 2, 4, 25, 26, 56, 64, 121 }, 49, 101, 60),
	CHIP(gfx942, .version = 90402, .device_id = 0x74a1, .waves_per_simd = 8, .vgpr_granule = 8,
	     .clock_khz = 100000, .has_xnack = true, .has_discovery_table = true,
	     .debug = { 0xc00001ff, KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP, 0x5e7, 13, 11, 6 },
	     .sq_events = { 2, 4, 25, 26, 60, 69, 126 }, 49, 52, 60),
	CHIP(gfx906, .version = 90006, .device_id = 0x66a1, .waves_per_simd = 10, .vgpr_granule = 4,
	     .clock_khz = 25000,
	     .debug = { KFD_DBG_TRAP_MASK_DBG_ADDRESS_WATCH, 0, 0x5d6, 11, 6, 0 },
	     .sq_events = { 2, 4, 25, 26, 30, 38, 93 }, 0x41, 101, 0),
	{}
};

const struct kt_chip *kt_chip(unsigned int node)
{
	uint64_t version = kt_node_property(node, "gfx_target_version");

	for (const struct kt_chip *chip = kt_chips; chip->name; chip++)
		if (chip->version == version)
			return chip;
	kt_die("node %u has an unknown chip", node);
}
