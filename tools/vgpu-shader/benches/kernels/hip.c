// SPDX-License-Identifier: GPL-2.0
/*
 * Runs one kernel of the file "kernels" through HIP, on the files "x" and "y", and leaves its result
 * in "out". Prints the shortest time from a launch to the end of the wait, in seconds.
 */
#define __HIP_PLATFORM_AMD__
#include <assert.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec * 1e-9;
}

/* NAME BYTES SIZE GROUPS ROUNDS */
int main(int, char **argv)
{
	size_t bytes = atol(argv[2]), size = atol(argv[3]);
	void *staged = malloc(bytes), *buffers[3];
	void *arguments[] = { &buffers[0], &buffers[1], &buffers[2], &size };
	hipFunction_t kernel;
	hipModule_t module;
	double best = 1e9;

	assert(!hipModuleLoad(&module, "kernels"));
	assert(!hipModuleGetFunction(&kernel, module, argv[1]));
	for (int i = 0; i < 3; i++)
		assert(!hipMalloc(&buffers[i], bytes));
	for (int i = 1; i < 3; i++) {
		assert(fread(staged, bytes, 1, fopen(i == 1 ? "x" : "y", "r")));
		assert(!hipMemcpyHtoD(buffers[i], staged, bytes));
	}
	for (int round = atoi(argv[5]); round; round--) {
		assert(!hipMemset(buffers[0], 0, bytes) && !hipDeviceSynchronize());
		double time = -now();

		assert(!hipModuleLaunchKernel(kernel, atoi(argv[4]), 1, 1, 256, 1, 1, 0, NULL,
					      arguments, NULL));
		assert(!hipDeviceSynchronize());
		time += now();
		best = time < best ? time : best;
	}
	assert(!hipMemcpyDtoH(staged, buffers[0], bytes));
	assert(fwrite(staged, bytes, 1, fopen("out", "w")));
	printf("%f\n", best);
}
