// SPDX-License-Identifier: GPL-2.0
/* Cases that need a run of their own: failing fault|trap|illegal|loop|order|poison|evicted */
#include <string>
#include <sys/mman.h>

#include "corpus.h"

__global__ void write_to(int *out)
{
	if (threadIdx.x >= 70)
		out[threadIdx.x] = 1; // AT fault
}

__global__ void give_up()
{
	__builtin_trap(); // AT trap
}

__global__ void nonsense()
{
	asm volatile(".long 0xffffffff"); // AT illegal
}

__global__ void search(const volatile int *table)
{
	while (table[threadIdx.x] != 42) {} // AT loop
}

__global__ void take_tickets(int *next, int *owners)
{
	if (threadIdx.x % 64 == 0)
		owners[atomicAdd(next, 1)] = item() / 64;
}

__global__ void leak(int *out)
{
	extern __shared__ int words[];

	*out = words[threadIdx.x];
	words[threadIdx.x] = 1;
}

/* All is in order but one word of the LDS, which is used only at the very end. */
__global__ void outlast(const volatile int *stop, int *out)
{
	__shared__ int tile[N + 1], stopped;

	do {
		tile[threadIdx.x] = out[threadIdx.x];
		__syncthreads();
		out[threadIdx.x] = tile[N - 1 - threadIdx.x] + 1;
		if (threadIdx.x == 0)
			stopped = *stop;
		__syncthreads();
	} while (!stopped);
	out[threadIdx.x] += tile[threadIdx.x + 1]; // AT evicted
}

/* Each time that registered memory loses its page, the driver saves the waves. */
static void evict_under_a_kernel()
{
	void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int *stop;

	HIP(hipHostRegister(page, 4096, 0));
	HIP(hipHostMalloc(&stop, sizeof(*stop)));
	*stop = 0;
	outlast<<<1, N>>>(stop, device());
	do
		madvise(page, 4096, MADV_DONTNEED);
	while (system("[ $(vgpuctl counter wave_saves) -ge 5 ]"));
	*stop = 1;
}

int main(int, char **argv)
{
	std::string which = argv[1];

	if (which == "fault")
		write_to<<<1, N>>>(nullptr);
	if (which == "trap")
		give_up<<<1, 64>>>();
	if (which == "illegal")
		nonsense<<<1, 64>>>();
	if (which == "loop")
		search<<<1, 64>>>(device());
	if (which == "evicted")
		evict_under_a_kernel();
	for (int run = 0; which == "order" && run < 2; run++) {
		DeviceArray<int> owners(32);

		take_tickets<<<8, N>>>(device(), owners.data);
		for (int owner : owners.download())
			printf("%d ", owner);
		puts("");
	}
	for (int run = 0; which == "poison" && run < 2; run++) {
		DeviceArray<int> out(1);

		leak<<<1, 1, 4>>>(out.data);
		printf("%x\n", out.download()[0]);
	}
	HIP(hipDeviceSynchronize());
}
