// SPDX-License-Identifier: GPL-2.0
/* Two processes share an array in the GPU's memory. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

constexpr int count = 1 << 20;

__global__ void add_index(int *values)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	values[i] += i;
}

static int borrow(int from_owner)
{
	hipIpcMemHandle_t handle;
	void *values;

	REQUIRE(read(from_owner, &handle, sizeof(handle)) == sizeof(handle));
	HIP(hipIpcOpenMemHandle(&values, handle, hipIpcMemLazyEnablePeerAccess));
	add_index<<<count / 256, 256>>>(static_cast<int *>(values));
	HIP(hipDeviceSynchronize());
	HIP(hipIpcCloseMemHandle(values));
	return 0;
}

int main()
{
	hipIpcMemHandle_t handle;
	int ends[2], status;

	/* A process that has used HIP cannot fork. */
	REQUIRE(!pipe(ends));
	if (!fork()) {
		close(ends[1]);
		return borrow(ends[0]);
	}

	DeviceArray<int> values(count);
	add_index<<<count / 256, 256>>>(values.data);
	HIP(hipDeviceSynchronize());
	HIP(hipIpcGetMemHandle(&handle, values.data));
	REQUIRE(write(ends[1], &handle, sizeof(handle)) == sizeof(handle));
	REQUIRE(wait(&status) > 0 && status == 0);

	std::vector<int> sums = values.download();
	for (int i = 0; i < count; i++)
		REQUIRE(sums[i] == 2 * i);
	puts("shared memory: ok");
}
