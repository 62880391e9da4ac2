// SPDX-License-Identifier: GPL-2.0
/* Prints from a kernel, then fails an assertion in one. ROCm answers that by aborting. */
#include <cassert>

#include "check.h"

__global__ void greet()
{
	unsigned int block = blockIdx.x;

	printf("hello from block %u, %.2f\n", block, block / 4.0);
}

__global__ void insist(unsigned int limit)
{
	assert(threadIdx.x < limit);
}

int main()
{
	greet<<<2, 1>>>();
	HIP(hipDeviceSynchronize());
	fflush(stdout);
	insist<<<1, 4>>>(3);
	HIP(hipDeviceSynchronize());
}
