// SPDX-License-Identifier: GPL-2.0
/* Memory and addresses are allocated apart, and joined in two orders. This needs HIP 6 or later. */
#include "check.h"

constexpr size_t piece = 2 << 20, count = piece / sizeof(int);

__global__ void number(int *values)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	values[i] = i;
}

static void attach(int *at, hipMemGenericAllocationHandle_t first, hipMemGenericAllocationHandle_t second)
{
	hipMemAccessDesc access = { { hipMemLocationTypeDevice, 0 }, hipMemAccessFlagsProtReadWrite };

	HIP(hipMemMap(at, piece, 0, first, 0));
	HIP(hipMemMap(at + count, piece, 0, second, 0));
	HIP(hipMemSetAccess(at, piece, &access, 1));
	HIP(hipMemSetAccess(at + count, piece, &access, 1));
}

static void detach(int *at)
{
	HIP(hipMemUnmap(at, piece));
	HIP(hipMemUnmap(at + count, piece));
}

int main()
{
	hipMemGenericAllocationHandle_t low, high, imported;
	hipMemAllocationProp kind = {};
	std::vector<int> back(2 * count);
	int *values, fd;

	kind.type = hipMemAllocationTypePinned;
	kind.location = { hipMemLocationTypeDevice, 0 };
	kind.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
	HIP(hipMemCreate(&low, piece, &kind, 0));
	HIP(hipMemCreate(&high, piece, &kind, 0));
	HIP(hipMemAddressReserve(reinterpret_cast<void **>(&values), 2 * piece, 0, nullptr, 0));
	attach(values, low, high);
	number<<<2 * count / 256, 256>>>(values);
	HIP(hipDeviceSynchronize());
	detach(values);

	/* One piece also goes through a descriptor, as it would to another process. */
	HIP(hipMemExportToShareableHandle(&fd, high, hipMemHandleTypePosixFileDescriptor, 0));
	HIP(hipMemImportFromShareableHandle(&imported, HIP_VERSION < 70100000 ? &fd : (void *)(intptr_t)fd,
					    hipMemHandleTypePosixFileDescriptor));
	attach(values, imported, low);
	for (size_t start : { 0ul, count })
		HIP(hipMemcpy(&back[start], values + start, piece, hipMemcpyDeviceToHost));
	for (size_t i = 0; i < 2 * count; i++)
		REQUIRE(back[i] == int((i + count) % (2 * count)));

	detach(values);
	for (auto handle : { low, high, imported })
		HIP(hipMemRelease(handle));
	HIP(hipMemAddressFree(values, 2 * piece));
	puts("virtual memory: ok");
}
