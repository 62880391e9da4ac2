/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Each case has a bug if BUG is 1, and is its corrected twin otherwise. A comment names the rule
 * that must be reported at its line, and the level of optimisation if that is only one.
 */
#pragma once

#include "../../examples/hip/check.h"

constexpr int N = 256;

/* Never freed, and with no value unless @cleared. */
template <typename T = int> T *device(size_t count = N, bool cleared = true)
{
	T *data;

	HIP(hipMalloc(&data, count * sizeof(T)));
	if (cleared)
		HIP(hipMemset(data, 0, count * sizeof(T)));
	HIP(hipDeviceSynchronize());
	return data;
}

__device__ inline int item()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}
