// SPDX-License-Identifier: GPL-2.0
/* Bounds, lifetimes and uninitialised values. */
#include "corpus.h"

__global__ void unguarded(float *data, int count)
{
	if (BUG || item() < count)
		data[item()] = 1; // BUG out-of-bounds
}

__global__ void terminate(char *text, int length)
{
	text[length - !BUG] = 0; // BUG out-of-bounds
}

__global__ void stencil(const int *in, int *out)
{
	if (BUG || item() < N - 1)
		out[item()] = in[item() + 1] - in[item()]; // BUG out-of-bounds
}

__global__ void wide(const float *in, float4 *out)
{
	if (BUG || item() < 63)
		out[item()] = reinterpret_cast<const float4 *>(in)[item()]; // BUG out-of-bounds
}

__global__ void pinned(int *host, int count)
{
	if (item() < count + BUG)
		atomicAdd(&host[item()], 1); // BUG out-of-bounds
}

__global__ void stale(int *data)
{
	data[item()] = 1; // BUG use-after-free
}

__global__ void stale_input(const int *in, int *out)
{
	int value = in[item()]; // BUG use-after-free

	out[item()] = value;
}

__global__ void halo(int *out, int shift)
{
	__shared__ int tile[N + !BUG];

	tile[threadIdx.x + shift] = 1; // BUG out-of-bounds
	__syncthreads();
	out[item()] = tile[threadIdx.x / 2 + shift];
}

__global__ void dynamic_lds()
{
	extern __shared__ int words[];

	reinterpret_cast<volatile int *>(words)[threadIdx.x] = 1; // BUG out-of-bounds
}

__global__ void local_array(int *out, int index)
{
	volatile int values[16];

	values[index] = 1; // BUG out-of-bounds -O2
	out[item()] = 0;
}

__global__ void accumulate(int *sum)
{
	atomicAdd(sum, 1); // BUG uninitialised
}

__global__ void scale(float *data)
{
	data[item()] *= 2; // BUG uninitialised
}

__global__ void after_copies(const int *in, int *out)
{
	out[item()] = in[item()] + 1; // BUG uninitialised
}

__global__ void indirect(const unsigned int *index, const int *table, int *out)
{
	out[item()] = table[index[item()] % N]; // BUG uninitialised
}

__global__ void filter(const int *flags, int *out)
{
	if (flags[item()] > 0) // BUG uninitialised
		atomicAdd(out, 1);
}

__global__ void histogram(int *out)
{
	__shared__ int bins[16];

	if (!BUG && threadIdx.x < 16)
		bins[threadIdx.x] = 0;
	__syncthreads();
	atomicAdd(&bins[threadIdx.x % 16], 1); // BUG uninitialised
	__syncthreads();
	out[item()] = bins[threadIdx.x % 16];
}

__global__ void partial_tile(int *out, int count)
{
	__shared__ int tile[N];

	if (!BUG || threadIdx.x < count)
		tile[threadIdx.x] = threadIdx.x;
	__syncthreads();
	out[item()] = tile[N - 1 - threadIdx.x]; // BUG uninitialised
}

__global__ void partial_array(int *out, int count)
{
	volatile int values[32];

	for (int i = 0; i < (BUG ? count : 32); i++)
		values[i] = i;
	out[item()] = values[threadIdx.x % 32] * 3; // BUG uninitialised
}

__global__ void forgotten_register(int *out)
{
	int value;

	/* No other code of this kernel gets as far as v40. */
	asm volatile(".if %1\n v_mov_b32 %0, v40\n .else\n v_mov_b32 %0, 0\n .endif"
		     : "=v"(value) : "n"(BUG) : "v40");
	out[item()] = value; // BUG uninitialised
}

/* Right in both forms: garbage that decides nothing, and the padding of a struct. */
__global__ void harmless(const int *garbage, int *out, int none)
{
	struct Padded {
		char tag;
		int value;
	} padded;

	padded.tag = 1;
	padded.value = (garbage[item()] & none) + garbage[0] * none;
	reinterpret_cast<Padded *>(out)[item()] = padded;
}

static void bounds()
{
	int *host, *freed = device(), *freed_input = device();

	unguarded<<<4, N>>>(device<float>(1000), 1000);
	terminate<<<1, 1>>>(device<char>(13), 13);
	stencil<<<1, N>>>(device(), device());
	wide<<<1, 64>>>(device<float>(N - 1), device<float4>(64));
	HIP(hipHostMalloc(&host, 4096));
	pinned<<<5, N>>>(host, 1024);
	if (BUG) {
		HIP(hipFree(freed)); // BUG use-after-free
		HIP(hipFree(freed_input));
	}
	stale<<<1, N>>>(freed);
	stale_input<<<1, N>>>(freed_input, device());
	halo<<<1, N>>>(device(), 1);
	dynamic_lds<<<1, N, BUG ? N : N * sizeof(int)>>>();
	local_array<<<1, 1>>>(device(), BUG ? 24 : 15);
}

static void values()
{
	std::vector<int> host(N);
	int *half = device(N, false), *copy = device(N, false);

	accumulate<<<2, N>>>(device(1, !BUG));
	scale<<<1, N>>>(device<float>(N, !BUG));
	HIP(hipMemcpy(half, host.data(), (N - BUG) * sizeof(int), hipMemcpyHostToDevice));
	HIP(hipMemcpy(copy, half, N * sizeof(int), hipMemcpyDeviceToDevice));
	after_copies<<<1, N>>>(copy, device());
	indirect<<<1, N>>>(device<unsigned int>(N, !BUG), device(), device());
	filter<<<1, N>>>(device(N, !BUG), device());
	histogram<<<1, N>>>(device());
	partial_tile<<<1, N>>>(device(), 100);
	partial_array<<<1, 64>>>(device(), 20);
	forgotten_register<<<1, 64>>>(device());
	harmless<<<1, N>>>(device(N, false), device(2 * N, false), 0);
}

int main()
{
	bounds();
	values();
	HIP(hipDeviceSynchronize());
}
