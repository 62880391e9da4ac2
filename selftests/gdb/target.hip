// SPDX-License-Identifier: GPL-2.0
// Kernels to debug. The argument names one.
#include <cstdio>
#include <hip/hip_runtime.h>
#include <string>

__device__ int total;
__device__ volatile int go_on = 1;

__global__ void times_table(int *values, int factor)
{
	int product = factor * threadIdx.x;
	values[threadIdx.x] = product; // store
	if (threadIdx.x == 5)
		total = product + 1; // watched
}

__global__ void endless(volatile int *started)
{
	*started = 1;
	while (go_on) // loop
		;
}

__global__ void stray(int *values)
{
	values[threadIdx.x] = 1; // fault
}

int main(int argc, char **argv)
{
	std::string which = argc > 1 ? argv[1] : "times_table";
	int *values, sum = 0;

	if (hipHostMalloc(&values, 128 * sizeof(int)) != hipSuccess)
		return 1;
	values[0] = 0;
	if (which == "endless") {
		endless<<<1, 128>>>(values);
		while (!__atomic_load_n(values, __ATOMIC_ACQUIRE))
			(void)hipStreamQuery(0);
		puts("started");
		fflush(stdout);
	} else if (which == "stray") {
		stray<<<1, 64>>>((int *)0x123000);
	} else {
		times_table<<<1, 128>>>(values, 3);
	}
	if (hipDeviceSynchronize() != hipSuccess)
		return 1;
	for (int i = 0; i < 128; i++)
		sum += values[i];
	printf("sum %d\n", sum);
}
