// SPDX-License-Identifier: GPL-2.0
// Kernels with one kind of waste each, and some with none. A comment that starts with "expect"
// names the finding that "rkfd-smi profile" must give for its line. There must be no other.
#include <hip/hip_runtime.h>

constexpr unsigned ITEMS = 1 << 14;

__device__ unsigned item() { return blockIdx.x * 256 + threadIdx.x; }

__global__ void tidy(const float *from, float *to)
{
	__shared__ float tile[256];

	tile[threadIdx.x] = from[item()];
	__syncthreads();
	to[item()] = tile[255 - threadIdx.x];
}

__global__ void one_bank(float *to)
{
	__shared__ float tile[256 * 32];

	for (unsigned row = 0; row < 32; row++)
		tile[row * 256 + threadIdx.x] = row;
	__syncthreads();
	to[item()] = tile[threadIdx.x * 32]; // expect bank-conflicts
}

__global__ void strided(const float *from, float *to)
{
	to[item()] = from[item() * 33 % ITEMS]; // expect uncoalesced
}

__global__ void over_the_bus(const float *from, float *to)
{
	to[item()] = from[item()]; // expect host-memory
}

__global__ void one_lane_works(float *to, float factor)
{
	float sum = item();

	if (threadIdx.x % 64 == 0)
		for (int i = 0; i < 200; i++)
			sum = sum * factor + 1; // expect divergence
	to[item()] = sum;
}

__global__ void private_array(float *to, unsigned index)
{
	volatile float values[128];

	for (int i = 0; i < 128; i++)
		values[i] = i; // expect spills
	to[item()] = values[index];
}

int main()
{
	float *from, *to, *host;

	if (hipMalloc(&from, 4 * ITEMS) || hipMalloc(&to, 4 * ITEMS) || hipHostMalloc(&host, 4 * ITEMS))
		return 1;
	tidy<<<ITEMS / 256, 256>>>(from, to);
	one_bank<<<ITEMS / 256, 256>>>(to);
	strided<<<ITEMS / 256, 256>>>(from, to);
	over_the_bus<<<ITEMS / 256, 256>>>(host, to);
	one_lane_works<<<ITEMS / 256, 256>>>(to, 0.5f);
	private_array<<<ITEMS / 256, 256>>>(to, 5);
	return hipDeviceSynchronize();
}
