// SPDX-License-Identifier: GPL-2.0
/* What the GPU's kernels and the host's loops share. */

#define SEGMENT 4096
#define SCANNED 1024
#define SORTED 512
#define BINS 256
#define ROW_BYTES 4096

typedef unsigned int uint;
typedef unsigned long ulong;

static inline void philox4x32(uint counter, uint words[4])
{
	uint a = counter, b = 1, c = 2, d = 3, key0 = 0x12345678, key1 = 0x9abcdef0;

	for (int round = 0; round < 10; round++) {
		ulong first = 0xd2511f53ul * a, second = 0xcd9e8d57ul * c;

		a = (uint)(second >> 32) ^ b ^ key0;
		b = (uint)second;
		c = (uint)(first >> 32) ^ d ^ key1;
		d = (uint)first;
		key0 += 0x9e3779b9;
		key1 += 0xbb67ae85;
	}
	words[0] = a;
	words[1] = b;
	words[2] = c;
	words[3] = d;
}

static inline uint escape_time(uint column, uint row, uint side)
{
	/* The iteration is chaotic, so both sides must round alike to be compared. */
#ifdef __clang__
#pragma clang fp contract(off)
#endif
	float step = 2.5f / side, x0 = column * step - 2.0f, y0 = row * step - 1.25f, x = 0, y = 0;
	uint time;

	for (time = 0; time < 256 && x * x + y * y < 4.0f; time++) {
		float next = x * x - y * y + x0;

		y = 2.0f * x * y + y0;
		x = next;
	}
	return time;
}

static inline float laplacian(float centre, float west, float east, float north, float south)
{
	return 4.0f * centre - west - east - north - south;
}

/* The pull of a body at distance (x, y, z), for each unit of that distance. */
static inline double pull(double x, double y, double z, double mass)
{
#ifdef __clang__
#pragma clang fp contract(off)
#endif
	double square = __builtin_fma(x, x, __builtin_fma(y, y, __builtin_fma(z, z, 0.125)));

	return mass / (square * __builtin_sqrt(square));
}
