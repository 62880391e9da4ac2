// SPDX-License-Identifier: GPL-2.0
/*
 * A HIP program that does a little of all that is common. Prints "PHASE <tab> SECONDS" for
 * each part.
 */
#include <chrono>
#include <numeric>

#include "../../examples/hip/check.h"

constexpr int REPEATS = 500, THREADS = 256, LARGE = 4 << 20, LARGE_REPEATS = 10, BUFFERS = 100;

__global__ void add_one(int *values)
{
	values[blockIdx.x * blockDim.x + threadIdx.x]++;
}

template <typename Work> static void phase(const char *name, Work work)
{
	auto start = std::chrono::steady_clock::now();

	work();
	std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
	printf("%s\t%f\n", name, taken.count());
}

static void launch_and_wait(int repeats)
{
	DeviceArray<int> counts(THREADS);

	for (int i = 0; i < repeats; i++) {
		add_one<<<1, THREADS>>>(counts.data);
		HIP(hipDeviceSynchronize());
	}
	REQUIRE(counts.download() == std::vector<int>(THREADS, repeats));
}

static void round_trips(int count, int repeats)
{
	std::vector<int> host(count);
	DeviceArray<int> device(count);

	std::iota(host.begin(), host.end(), 0);
	for (int i = 0; i < repeats; i++) {
		HIP(hipMemcpy(device.data, host.data(), count * sizeof(int),
			      hipMemcpyHostToDevice));
		add_one<<<count / THREADS, THREADS>>>(device.data);
		HIP(hipMemcpy(host.data(), device.data, count * sizeof(int),
			      hipMemcpyDeviceToHost));
	}
	for (int i = 0; i < count; i++)
		REQUIRE(host[i] == i + repeats);
}

int main()
{
	phase("Start, and a first kernel", [] { launch_and_wait(1); });
	phase("500 kernels, each waited for", [] { launch_and_wait(REPEATS); });
	phase("500 times 1 KiB in, a kernel, and out", [] { round_trips(THREADS, REPEATS); });
	phase("10 times 16 MiB in, a kernel, and out", [] { round_trips(LARGE, LARGE_REPEATS); });
	phase("100 buffers of 4 MiB made, cleared and freed", [] {
		for (int i = 0; i < BUFFERS; i++)
			DeviceArray<char> buffer(4 << 20);
	});
}
