// SPDX-License-Identifier: GPL-2.0
/* Moves data between every kind of memory that HIP has. */
#include <algorithm>
#include <numeric>

#include "check.h"

constexpr size_t COUNT = 100003, BYTES = COUNT * sizeof(int);

__device__ int symbol[16];

__global__ void add_one(int *values)
{
	size_t i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < COUNT)
		values[i]++;
}

/* Sends `host` through two device buffers and back, then lets a kernel use it in place. */
static void round_trip(const char *kind, int *host, int *seen_by_gpu)
{
	DeviceArray<int> first(COUNT), second(COUNT);
	int added = seen_by_gpu ? 2 : 1;

	std::iota(host, host + COUNT, 0);
	HIP(hipMemcpy(first.data, host, BYTES, hipMemcpyHostToDevice));
	add_one<<<COUNT / 256 + 1, 256>>>(first.data);
	HIP(hipMemcpy(second.data, first.data, BYTES, hipMemcpyDeviceToDevice));
	HIP(hipMemcpyAsync(host, second.data, BYTES, hipMemcpyDefault));
	if (seen_by_gpu)
		add_one<<<COUNT / 256 + 1, 256>>>(seen_by_gpu);
	HIP(hipDeviceSynchronize());
	for (size_t i = 0; i < COUNT; i++)
		REQUIRE(host[i] == int(i) + added);
	printf("%s memory: ok\n", kind);
}

static void rectangle()
{
	constexpr size_t WIDTH = 100, HEIGHT = 37;
	std::vector<char> in(WIDTH * HEIGHT), out(in.size());
	size_t pitch;
	char *device;

	std::iota(in.begin(), in.end(), 0);
	HIP(hipMallocPitch((void **)&device, &pitch, WIDTH, HEIGHT));
	HIP(hipMemcpy2D(device, pitch, in.data(), WIDTH, WIDTH, HEIGHT, hipMemcpyHostToDevice));
	HIP(hipMemset2D(device + 3, pitch, 7, 5, HEIGHT));
	HIP(hipMemcpy2D(out.data(), WIDTH, device, pitch, WIDTH, HEIGHT, hipMemcpyDeviceToHost));
	HIP(hipFree(device));
	for (size_t row = 0; row < HEIGHT; row++)
		std::fill_n(&in[row * WIDTH + 3], 5, 7);
	REQUIRE(in == out);
	puts("rectangles: ok");
}

int main()
{
	std::vector<int> pageable(COUNT);
	int *pinned, *managed, *mapped, copy[16];

	round_trip("pageable", pageable.data(), nullptr);

	HIP(hipHostRegister(pageable.data(), BYTES, hipHostRegisterMapped));
	HIP(hipHostGetDevicePointer((void **)&mapped, pageable.data(), 0));
	round_trip("registered", pageable.data(), mapped);
	HIP(hipHostUnregister(pageable.data()));

	HIP(hipHostMalloc(&pinned, BYTES));
	round_trip("pinned", pinned, pinned);
	HIP(hipHostFree(pinned));

	HIP(hipMallocManaged(&managed, BYTES));
	round_trip("managed", managed, managed);
	HIP(hipFree(managed));

	rectangle();

	HIP(hipMemcpyToSymbol(HIP_SYMBOL(symbol), pageable.data(), sizeof(copy)));
	HIP(hipMemcpyFromSymbol(copy, HIP_SYMBOL(symbol), sizeof(copy)));
	REQUIRE(std::equal(copy, copy + 16, pageable.begin()));
	puts("symbols: ok");
}
