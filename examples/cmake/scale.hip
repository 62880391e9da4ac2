// SPDX-License-Identifier: GPL-2.0
// Triples some numbers on the GPU, and checks them.
#include <cstdio>
#include <hip/hip_runtime.h>

constexpr int count = 256;

__global__ void scale(int *values, int factor)
{
	values[threadIdx.x] = factor * threadIdx.x;
}

int main()
{
	int *on_device, values[count];
	hipError_t error = hipMalloc(&on_device, sizeof(values));

	if (error == hipSuccess) {
		scale<<<1, count>>>(on_device, 3);
		error = hipGetLastError();
	}
	if (error == hipSuccess)
		error = hipMemcpy(values, on_device, sizeof(values), hipMemcpyDeviceToHost);
	if (error != hipSuccess) {
		fprintf(stderr, "%s\n", hipGetErrorString(error));
		return 1;
	}
	for (int i = 0; i < count; i++) {
		if (values[i] != 3 * i) {
			fprintf(stderr, "value %d is %d\n", i, values[i]);
			return 1;
		}
	}
	printf("%d values are right\n", count);
}
