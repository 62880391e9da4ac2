// SPDX-License-Identifier: GPL-2.0
/*
 * A job that shows whether all its parts were dumped at the same moment. One kernel counts its
 * rounds in registers, the LDS and each kind of memory, until the file "stop" appears. It does
 * not start while there is a file "hold", which it makes of "hold-next".
 *
 * Usage: job MIB [trap]. MIB of VRAM just have to keep their contents.
 */
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#define HIP(call) require((call) == hipSuccess, #call)

constexpr unsigned LANES = 128, GROUPS = 2, ITEMS = LANES * GROUPS;
enum Place { DEVICE, PINNED, REGISTERED, MANAGED, PLACES };

struct Counters {
	volatile unsigned *in[PLACES];
};

struct Result {
	unsigned rounds, in_register, in_lds;
};

static void require(bool holds, const char *what)
{
	if (!holds) {
		printf("wrong: %s\n", what);
		exit(1);
	}
}

__host__ __device__ static unsigned next(unsigned x)
{
	return x * 1664525 + 1013904223;
}

__global__ void count(Counters counters, volatile unsigned *stop, Result *results)
{
	__shared__ volatile unsigned lds[LANES];
	unsigned item = blockIdx.x * LANES + threadIdx.x, x = item, rounds = 0;

	for (lds[threadIdx.x] = 0; !*stop; rounds++) {
		x = next(x);
		lds[threadIdx.x] += 1;
		for (auto *counter : counters.in)
			counter[item] += 1;
	}
	results[item] = { rounds, x, lds[threadIdx.x] };
}

__global__ void trap()
{
	__builtin_trap();
}

template <class T> static std::vector<T> fetch(const volatile T *from, size_t count)
{
	std::vector<T> copy(count);

	HIP(hipMemcpy(copy.data(), (const void *)from, count * sizeof(T), hipMemcpyDefault));
	return copy;
}

static void check(const Counters &counters, const Result *results)
{
	auto found = fetch(results, ITEMS);

	for (unsigned item = 0; item < ITEMS; item++) {
		unsigned x = item;

		for (unsigned round = 0; round < found[item].rounds; round++)
			x = next(x);
		require(found[item].in_register == x, "a register");
		require(found[item].in_lds == found[item].rounds, "the LDS");
	}
	for (int place = 0; place < PLACES; place++) {
		static const char *const names[] = { "VRAM", "pinned", "registered", "managed" };
		auto counts = fetch(counters.in[place], ITEMS);

		for (unsigned item = 0; item < ITEMS; item++)
			require(counts[item] == found[item].rounds, names[place]);
	}
}

/* Answers each file "poke" once the kernel has moved, and "stop" by ending it. */
static void steer(volatile unsigned *beat, volatile unsigned *stop)
{
	while (access("stop", F_OK)) {
		if (!access("poke", F_OK)) {
			for (unsigned seen = *beat; *beat == seen;)
				usleep(1000);
			unlink("poke");
		}
		usleep(10000);
	}
	*stop = 1;
}

int main(int argc, char **argv)
{
	std::vector<unsigned> ballast(atoi(argv[1]) << 18);
	const size_t bytes = ITEMS * sizeof(unsigned);
	unsigned *kept, *stop, *in[PLACES];
	Counters counters;
	Result *results;
	hipEvent_t done;

	std::iota(ballast.begin(), ballast.end(), 7);
	HIP(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
	HIP(hipMalloc(&kept, ballast.size() * 4));
	HIP(hipMemcpy(kept, ballast.data(), ballast.size() * 4, hipMemcpyHostToDevice));
	HIP(hipMalloc(&in[DEVICE], bytes));
	HIP(hipHostMalloc(&in[PINNED], bytes, hipHostMallocCoherent));
	HIP(hipHostRegister(in[REGISTERED] = (unsigned *)valloc(bytes), bytes, 0));
	HIP(hipMallocManaged(&in[MANAGED], bytes));
	for (int place = 0; place < PLACES; place++) {
		HIP(hipMemset(in[place], 0, bytes));
		counters.in[place] = in[place];
	}
	HIP(hipHostGetDevicePointer((void **)&counters.in[REGISTERED], in[REGISTERED], 0));
	HIP(hipMemPrefetchAsync(in[MANAGED], bytes, 0));
	HIP(hipHostMalloc(&stop, sizeof(*stop), hipHostMallocCoherent));
	HIP(hipEventCreateWithFlags(&done, hipEventBlockingSync));
	HIP(hipMalloc(&results, ITEMS * sizeof(Result)));
	HIP(hipDeviceSynchronize());

	for (rename("hold-next", "hold"); !access("hold", F_OK);)
		usleep(10000);
	*stop = 0;
	count<<<GROUPS, LANES>>>(counters, stop, results);
	HIP(hipEventRecord(done));
	std::thread steerer(steer, in[PINNED], stop);
	HIP(hipEventSynchronize(done));
	steerer.join();

	check(counters, results);
	require(fetch(kept, ballast.size()) == ballast, "the ballast");
	HIP(hipFree(kept));
	HIP(hipMalloc(&kept, 4 << 20));
	HIP(hipMemset(kept, 1, 4 << 20));
	require(fetch(kept, 1 << 20) == std::vector<unsigned>(1 << 20, 0x01010101), "a new buffer");
	puts("right");
	fflush(stdout);
	if (argc > 2) {
		trap<<<1, 1>>>();
		return hipDeviceSynchronize();
	}
}
