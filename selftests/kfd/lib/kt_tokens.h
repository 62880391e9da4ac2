/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a thread trace of gfx9. */
#ifndef KT_TOKENS_H
#define KT_TOKENS_H

#include "kt.h"

struct kt_tokens {
	unsigned int starts, starts_on_unit_0, ends;
	unsigned int issues, valu, taken, not_taken;
	/* Of the last kernel that it names. */
	uint64_t entry;
};

/* Dies if a wave ends, or issues an instruction, that has not started. */
struct kt_tokens kt_tokens(const void *trace, size_t size);

#endif
