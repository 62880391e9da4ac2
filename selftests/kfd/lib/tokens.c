// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "kt_tokens.h"

enum { WAVE_START = 3, WAVE_END = 6, INST = 10, ISSUE = 13, REG_CS = 15 };
enum { VALU_32 = 5, JUMP = 12, NEXT = 13, VALU_64 = 18 };
enum { PGM_LO = 12, PGM_HI };

static const size_t token_bytes[16] = { 2, 8, 8, 4, 2, 6, 2, 2, 2, 2, 2, 8, 6, 4, 8, 6 };

static void set_running(bool *wave, bool is_running)
{
	if (*wave == is_running)
		kt_die("a wave starts or ends twice");
	*wave = is_running;
}

struct kt_tokens kt_tokens(const void *trace, size_t size)
{
	/* By SIMD, wave and compute unit. */
	bool running[1 << 10] = {};
	struct kt_tokens found = {};
	uint64_t token;

	for (size_t at = 0; at < size; at += token_bytes[token & 15]) {
		unsigned int type;

		token = 0;
		memcpy(&token, trace + at, token_bytes[((const uint8_t *)trace)[at] & 15]);
		type = token >> 11 & 31;
		switch (token & 15) {
		case WAVE_START:
			set_running(&running[token >> 6 & 0x3ff], true);
			found.starts++;
			found.starts_on_unit_0 += !(token >> 6 & 15);
			break;
		case WAVE_END:
			set_running(&running[token >> 6 & 0x3ff], false);
			found.ends++;
			break;
		case INST:
			if (!running[(token >> 5 & 0x3f) << 4])
				kt_die("an instruction has no wave");
			found.valu += type == VALU_32 || type == VALU_64;
			found.taken += type == JUMP;
			found.not_taken += type == NEXT;
			break;
		case ISSUE:
			found.issues++;
			break;
		case REG_CS:
			if ((token >> 9 & 0x7f) == PGM_LO)
				found.entry = token >> 16 << 8;
			else if ((token >> 9 & 0x7f) == PGM_HI)
				found.entry |= token >> 16 << 40;
		}
	}
	return found;
}
