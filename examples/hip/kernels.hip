// SPDX-License-Identifier: GPL-2.0
/* Uses shared memory, atomics, scratch memory, cross-lane operations and the math library. */
#include <cmath>

#include "check.h"

constexpr int BLOCKS = 20, THREADS = 256, ITEMS = BLOCKS * THREADS, BINS = 10;

static __device__ int item()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

__global__ void histogram(int *counts, double *total)
{
	__shared__ int own[BINS];

	if (threadIdx.x < BINS)
		own[threadIdx.x] = 0;
	__syncthreads();
	atomicAdd(&own[item() % BINS], 1);
	__syncthreads();
	if (threadIdx.x < BINS)
		atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
	atomicAdd(total, item() / 2.0);
}

/* An array this large, indexed at run time, cannot live in registers. */
__global__ void private_array(int *out, int step)
{
	int multiples[300];

	for (int i = 0; i < 300; i++)
		multiples[i * step % 300] = i * item();
	out[item()] = multiples[item() % 300 * step % 300];
}

__global__ void prefix_sums(int *out)
{
	int lane = __lane_id(), sum = lane;

	for (int distance = 1; distance < warpSize; distance *= 2) {
		int lower = __shfl_up(sum, distance);

		sum += lane >= distance ? lower : 0;
	}
	out[item()] = sum + __popcll(__ballot(lane % 3 == 0));
}

static __host__ __device__ double formula(int i)
{
	float x = i / 64.0f + 0.25f;

	return sin(i * 1e12) + log(i + 1.0) + pow(x, 0.3) + cosf(x * 1000) + expf(-x) + sqrtf(x);
}

__global__ void mathematics(double *out)
{
	out[item()] = formula(item());
}

int main()
{
	DeviceArray<int> counts(BINS), integers(ITEMS);
	DeviceArray<double> total(1), reals(ITEMS);

	histogram<<<BLOCKS, THREADS>>>(counts.data, total.data);
	REQUIRE(counts.download() == std::vector<int>(BINS, ITEMS / BINS));
	REQUIRE(total.download()[0] == ITEMS * (ITEMS - 1) / 4.0);
	puts("shared memory and atomics: ok");

	private_array<<<BLOCKS, THREADS>>>(integers.data, 7);
	std::vector<int> products = integers.download();
	for (int i = 0; i < ITEMS; i++)
		REQUIRE(products[i] == i % 300 * i);
	puts("scratch memory: ok");

	prefix_sums<<<BLOCKS, THREADS>>>(integers.data);
	std::vector<int> sums = integers.download();
	for (int i = 0; i < ITEMS; i++)
		REQUIRE(sums[i] == i % 64 * (i % 64 + 1) / 2 + 22);
	puts("cross-lane operations: ok");

	mathematics<<<BLOCKS, THREADS>>>(reals.data);
	std::vector<double> values = reals.download();
	for (int i = 0; i < ITEMS; i++)
		REQUIRE(std::abs(values[i] - formula(i)) < 3e-6);
	puts("math library: ok");
}
