// SPDX-License-Identifier: GPL-2.0
/* Seeded choices. */
#include <stdlib.h>

#include "stress.h"

static __thread struct random_data generator;
static __thread char generator_state[64];
static __thread uint64_t draws_left, next_seed;

void random_seed(uint64_t seed)
{
	generator = (struct random_data){};
	draws_left = UINT64_MAX;
	initstate_r(seed ^ seed >> 32, generator_state, sizeof(generator_state), &generator);
}

void random_seed_after(uint64_t draws, uint64_t seed)
{
	draws_left = draws;
	next_seed = seed;
}

static uint64_t random_31_bits(void)
{
	int32_t value;

	if (!draws_left--)
		random_seed(next_seed);
	random_r(&generator, &value);
	return value;
}

uint64_t random_bits(void)
{
	uint64_t bits = 0;

	for (int i = 0; i < 3; i++)
		bits = bits << 31 | random_31_bits();
	return bits;
}

uint64_t random_below(uint64_t limit)
{
	return random_31_bits() % limit;
}

bool one_in(unsigned int chances)
{
	return !random_below(chances);
}
