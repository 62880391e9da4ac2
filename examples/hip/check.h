/* SPDX-License-Identifier: GPL-2.0 */
/* Error handling and buffers for the HIP examples. */
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define REQUIRE(condition)							\
	do {									\
		if (!(condition)) {						\
			fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__,	\
				__LINE__, #condition);				\
			exit(1);						\
		}								\
	} while (0)

#define HIP(call)								\
	do {									\
		hipError_t error = (call);					\
		if (error != hipSuccess) {					\
			fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__,	\
				#call, hipGetErrorString(error));		\
			exit(1);						\
		}								\
	} while (0)

/* A zeroed array in the GPU's memory. */
template <typename T> struct DeviceArray {
	T *data;
	size_t count;

	explicit DeviceArray(size_t count) : count(count)
	{
		HIP(hipMalloc(&data, count * sizeof(T)));
		HIP(hipMemset(data, 0, count * sizeof(T)));
		HIP(hipDeviceSynchronize());
	}

	DeviceArray(const DeviceArray &) = delete;

	~DeviceArray()
	{
		HIP(hipFree(data));
	}

	/* Waits for the kernels launched so far. */
	std::vector<T> download() const
	{
		std::vector<T> host(count);

		HIP(hipGetLastError());
		HIP(hipMemcpy(host.data(), data, count * sizeof(T), hipMemcpyDeviceToHost));
		return host;
	}
};
