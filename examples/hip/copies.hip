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

/* HIP 5.7 checks pitched memory against the limits of images, which a chip may lack. */
static bool has_pitches()
{
	int images;

	HIP(hipDeviceGetAttribute(&images, hipDeviceAttributeImageSupport, 0));
	return images;
}

static void rectangle()
{
	constexpr size_t WIDTH = 100, HEIGHT = 37;
	std::vector<char> in(WIDTH * HEIGHT), out(in.size());
	size_t pitch = 256;
	char *device;

	std::iota(in.begin(), in.end(), 0);
	HIP(has_pitches() ? hipMallocPitch((void **)&device, &pitch, WIDTH, HEIGHT) :
			    hipMalloc(&device, pitch * HEIGHT));
	HIP(hipMemcpy2D(device, pitch, in.data(), WIDTH, WIDTH, HEIGHT, hipMemcpyHostToDevice));
	HIP(hipMemset2D(device + 3, pitch, 7, 5, HEIGHT));
	HIP(hipMemcpy2D(out.data(), WIDTH, device, pitch, WIDTH, HEIGHT, hipMemcpyDeviceToHost));
	HIP(hipFree(device));
	for (size_t row = 0; row < HEIGHT; row++)
		std::fill_n(&in[row * WIDTH + 3], 5, 7);
	REQUIRE(in == out);
	puts("rectangles: ok");
}

/* Puts a box into a larger one on the GPU, and takes it out again. */
static void box()
{
	const hipExtent inner = { 20, 5, 3 };
	std::vector<char> in(20 * 5 * 3), out(in.size());
	hipMemcpy3DParms there = {}, back = {};
	hipPitchedPtr outer = { nullptr, 256, 50, 9 };

	std::iota(in.begin(), in.end(), 0);
	HIP(has_pitches() ? hipMalloc3D(&outer, { 50, 9, 6 }) : hipMalloc(&outer.ptr, 256 * 9 * 6));
	there.srcPtr = make_hipPitchedPtr(in.data(), inner.width, inner.width, inner.height);
	back.dstPtr = make_hipPitchedPtr(out.data(), inner.width, inner.width, inner.height);
	there.dstPtr = back.srcPtr = outer;
	there.dstPos = back.srcPos = { 7, 2, 1 };
	there.extent = back.extent = inner;
	there.kind = hipMemcpyHostToDevice;
	back.kind = hipMemcpyDeviceToHost;
	HIP(hipMemcpy3D(&there));
	HIP(hipMemcpy3D(&back));
	HIP(hipFree(outer.ptr));
	REQUIRE(in == out);
	puts("boxes: ok");
}

/* ROCm stages, pins or uses a kernel according to the size. No neighbouring byte may change. */
static void odd_sizes()
{
	for (size_t size : { 1, 63, 4097, 1'000'003, 40'000'001 }) {
		std::vector<char> in(size + 8), out(size + 8);
		DeviceArray<char> first(size + 8), second(size + 8);

		for (size_t i = 0; i < in.size(); i++)
			in[i] = i % 251 + 1;
		HIP(hipMemcpy(first.data + 3, &in[5], size, hipMemcpyHostToDevice));
		HIP(hipMemcpy(second.data + 2, first.data, size + 6, hipMemcpyDeviceToDevice));
		HIP(hipMemcpy(out.data(), second.data, size + 8, hipMemcpyDeviceToHost));
		std::fill_n(in.begin(), 5, 0);
		std::fill_n(in.end() - 3, 3, 0);
		REQUIRE(in == out);
	}
	puts("odd sizes: ok");
}

static void fills()
{
	DeviceArray<uint16_t> device(6);
	uint16_t *pinned;

	HIP(hipMemsetD32(device.data, 0x00020001, 2));
	HIP(hipMemsetD16(device.data + 3, 0x0304, 2));
	std::vector<uint16_t> filled = device.download();
	REQUIRE(filled == std::vector<uint16_t>({ 1, 2, 1, 0x304, 0x304, 0 }));

	HIP(hipHostMalloc(&pinned, 6 * sizeof(*pinned)));
	HIP(hipMemcpy(pinned, filled.data(), 6 * sizeof(*pinned), hipMemcpyHostToHost));
	REQUIRE(std::equal(filled.begin(), filled.end(), pinned));
	HIP(hipHostFree(pinned));
	puts("fills, and host to host: ok");
}

/* From the first GPU to the last, which with one GPU is the same. */
static void peers(const std::vector<int> &values)
{
	DeviceArray<int> here(COUNT);
	int gpus;

	HIP(hipGetDeviceCount(&gpus));
	HIP(hipMemcpy(here.data, values.data(), BYTES, hipMemcpyHostToDevice));
	HIP(hipSetDevice(gpus - 1));
	DeviceArray<int> there(COUNT);
	HIP(hipMemcpyPeer(there.data, gpus - 1, here.data, 0, BYTES));
	REQUIRE(there.download() == values);
	HIP(hipSetDevice(0));
	printf("GPU 0 to GPU %d: ok\n", gpus - 1);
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
	box();
	odd_sizes();
	fills();
	peers(pageable);

	HIP(hipMemcpyToSymbol(HIP_SYMBOL(symbol), pageable.data(), sizeof(copy)));
	HIP(hipMemcpyFromSymbol(copy, HIP_SYMBOL(symbol), sizeof(copy)));
	REQUIRE(std::equal(copy, copy + 16, pageable.begin()));
	puts("symbols: ok");
}
