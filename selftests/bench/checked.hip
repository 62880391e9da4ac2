// SPDX-License-Identifier: GPL-2.0
/* Kernels that are bound by memory, by the LDS and by arithmetic. Prints "NAME <tab> MILLISECONDS". */
#include <algorithm>
#include <chrono>

#include "../../examples/hip/check.h"

constexpr int COUNT = 1 << 22, ORDER = 256, TILE = 16, POINTS = 1 << 16, ROUNDS = 3;

__global__ void saxpy(const float *x, float *y)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	y[i] += 3 * x[i];
}

__global__ void sgemm(const float *a, const float *b, float *c)
{
	__shared__ float left[TILE][TILE], right[TILE][TILE];
	int x = threadIdx.x, y = threadIdx.y;
	int column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
	float sum = 0;

	for (int start = 0; start < ORDER; start += TILE) {
		left[y][x] = a[row * ORDER + start + x];
		right[y][x] = b[(start + y) * ORDER + column];
		__syncthreads();
		for (int k = 0; k < TILE; k++)
			sum += left[y][k] * right[k][x];
		__syncthreads();
	}
	c[row * ORDER + column] = sum;
}

__global__ void mandelbrot(float *escapes)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x, turn = 0;
	float re = i % 256 / 100.0f - 2, im = i / 256 / 100.0f - 1.3f, x = 0, y = 0;

	for (; turn < 500 && x * x + y * y < 4; turn++) {
		float next = x * x - y * y + re;

		y = 2 * x * y + im;
		x = next;
	}
	escapes[i] = turn;
}

template <typename Launch> static void best_of_rounds(const char *name, Launch launch)
{
	std::chrono::duration<double, std::milli> best = std::chrono::hours(1);

	for (int round = 0; round < ROUNDS; round++) {
		auto start = std::chrono::steady_clock::now();

		launch();
		HIP(hipDeviceSynchronize());
		best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
	}
	printf("%s\t%f\n", name, best.count());
}

int main()
{
	/* They are never freed, so that their shadow is still there to be measured. */
	float *x = (new DeviceArray<float>(COUNT))->data, *y = (new DeviceArray<float>(COUNT))->data;

	best_of_rounds("saxpy", [=] { saxpy<<<COUNT / 256, 256>>>(x, y); });
	best_of_rounds("Tiled SGEMM", [=] {
		sgemm<<<dim3(ORDER / TILE, ORDER / TILE), dim3(TILE, TILE)>>>(x, x, y);
	});
	best_of_rounds("Mandelbrot", [=] { mandelbrot<<<POINTS / 256, 256>>>(y); });
}
