// SPDX-License-Identifier: GPL-2.0
/*
 * Memory that the CPU and the GPU share. Managed memory always works. With
 * HSA_XNACK=1, so does every other pointer.
 */
#include <numeric>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

constexpr size_t count = 1 << 16, bytes = count * sizeof(int);

/* With a stride, few threads reach all pages of a large array. */
__global__ void increment(int *data, size_t stride)
{
	data[(blockIdx.x * blockDim.x + threadIdx.x) * stride]++;
}

static void count_up(int *data, size_t threads = count, size_t stride = 1)
{
	increment<<<threads / 256, 256>>>(data, stride);
	HIP(hipDeviceSynchronize());
}

static void share(const char *name, int *data)
{
	std::iota(data, data + count, 0);
	count_up(data);
	for (size_t i = 0; i < count; i++)
		REQUIRE(data[i] == int(i + 1));
	printf("%s: shared\n", name);
}

static int range_attribute(hipMemRangeAttribute attribute, const int *data)
{
	int value;

	HIP(hipMemRangeGetAttribute(&value, sizeof(value), attribute, data, bytes));
	return value;
}

static void advice_and_prefetch()
{
	int *data;

	HIP(hipMallocManaged(&data, bytes));
	share("managed memory", data);

	HIP(hipMemAdvise(data, bytes, hipMemAdviseSetPreferredLocation, 0));
	REQUIRE(range_attribute(hipMemRangeAttributePreferredLocation, data) == 0);
	for (int location : { 0, hipCpuDeviceId }) {
		HIP(hipMemPrefetchAsync(data, bytes, location));
		count_up(data);
		REQUIRE(range_attribute(hipMemRangeAttributeLastPrefetchLocation, data) == location);
	}
	for (size_t i = 0; i < count; i++)
		REQUIRE(data[i] == int(i + 3));
	HIP(hipFree(data));
}

static void twice_the_vram(size_t vram)
{
	size_t stride = 4096 / sizeof(int), pages = 2 * vram >> 20 << 8;
	int *data;

	HIP(hipMallocManaged(&data, pages * 4096));
	for (size_t i = 0; i < pages; i++)
		data[i * stride] = i;
	HIP(hipMemPrefetchAsync(data, pages * 4096, 0));
	count_up(data, pages, stride);
	for (size_t i = 0; i < pages; i++)
		REQUIRE(data[i * stride] == int(i + 1));
	HIP(hipFree(data));
	printf("%zu MiB of managed memory, twice the VRAM: shared\n", pages >> 8);
}

static void any_pointer()
{
	int on_stack[count];
	FILE *file = tmpfile();
	void *mapped;

	share("malloc", std::vector<int>(count).data());
	share("the stack", on_stack);
	REQUIRE(file && !ftruncate(fileno(file), bytes));
	mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
	REQUIRE(mapped != MAP_FAILED);
	share("a file", static_cast<int *>(mapped));
	REQUIRE(pread(fileno(file), on_stack, sizeof(int), bytes - sizeof(int)) == sizeof(int));
	REQUIRE(on_stack[0] == count);
}

int main()
{
	hipDeviceProp_t device;

	HIP(hipGetDeviceProperties(&device, 0));
	REQUIRE(device.managedMemory && device.concurrentManagedAccess);
	advice_and_prefetch();
	if (device.pageableMemoryAccess)
		any_pointer();
	if (2 * device.totalGlobalMem < sysconf(_SC_AVPHYS_PAGES) * 4096ul / 2)
		twice_the_vram(device.totalGlobalMem);
	else
		puts("no room for twice the VRAM: try --vram 256M");
}
