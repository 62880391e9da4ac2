// SPDX-License-Identifier: GPL-2.0
/* Runs the kernels on pocl's device that uses the calling thread alone. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <assert.h>
#include <stdlib.h>

static cl_context context;
static cl_command_queue queue;
static cl_program program;

void build(const char *source)
{
	cl_platform_id platform;
	cl_device_id device;

	setenv("OCL_ICD_VENDORS", "libpocl.so.2", 1);
	setenv("POCL_DEVICES", "basic", 1);
	assert(!clGetPlatformIDs(1, &platform, NULL));
	assert(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
	context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	assert(!clBuildProgram(program, 1, &device, "-w", NULL, NULL));
}

/* The buffers are used where they are. Returns whether there is such a kernel. */
_Bool run(const char *name, void *const buffers[3], size_t bytes, cl_ulong size, size_t groups)
{
	size_t group_size = 256, items = groups * group_size;
	cl_kernel kernel = clCreateKernel(program, name, NULL);
	cl_mem objects[3];

	if (!kernel)
		return 0;
	for (int i = 0; i < 3; i++) {
		objects[i] = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, buffers[i], NULL);
		assert(!clSetKernelArg(kernel, i, sizeof(cl_mem), &objects[i]));
	}
	assert(!clSetKernelArg(kernel, 3, sizeof(size), &size));
	assert(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group_size, 0, NULL, NULL));
	assert(!clFinish(queue));
	for (int i = 0; i < 3; i++)
		clReleaseMemObject(objects[i]);
	clReleaseKernel(kernel);
	return 1;
}
