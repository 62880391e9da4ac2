// SPDX-License-Identifier: GPL-2.0
/* Builds an OpenCL kernel from source at run time, and checks its results. */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT 10007

static const char *source =
	"kernel void saxpy(float a, global const float *x, global float *y)\n"
	"{\n"
	"	size_t i = get_global_id(0);\n"
	"	y[i] += a * x[i];\n"
	"}\n";

static void check(cl_int status, const char *what)
{
	if (status != CL_SUCCESS) {
		fprintf(stderr, "%s: OpenCL error %d\n", what, status);
		exit(1);
	}
}

static cl_mem upload(cl_context context, float *values)
{
	cl_int status;
	cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, COUNT * sizeof(*values),
				       values, &status);

	check(status, "creating a buffer");
	return buffer;
}

int main(void)
{
	static float x[COUNT], y[COUNT];
	const size_t count = COUNT;
	const float a = 3;
	cl_platform_id platform;
	cl_command_queue queue;
	cl_device_id device;
	cl_context context;
	cl_program program;
	cl_mem buffers[2];
	cl_kernel kernel;
	cl_int status;

	check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
	check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL), "finding a GPU");
	context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	check(status, "creating a context");
	queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
	check(status, "creating a queue");
	program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
	check(status, "creating the program");
	check(clBuildProgram(program, 1, &device, "", NULL, NULL), "building the program");
	kernel = clCreateKernel(program, "saxpy", &status);
	check(status, "creating the kernel");

	for (int i = 0; i < COUNT; i++) {
		x[i] = i;
		y[i] = 1;
	}
	buffers[0] = upload(context, x);
	buffers[1] = upload(context, y);
	check(clSetKernelArg(kernel, 0, sizeof(a), &a), "passing a");
	check(clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[0]), "passing x");
	check(clSetKernelArg(kernel, 2, sizeof(cl_mem), &buffers[1]), "passing y");
	check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL),
	      "launching the kernel");
	check(clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof(y), y, 0, NULL, NULL),
	      "reading the result");

	for (int i = 0; i < COUNT; i++) {
		if (y[i] != a * i + 1) {
			fprintf(stderr, "y[%d] is %g, not %g\n", i, y[i], a * i + 1);
			return 1;
		}
	}
	puts("OpenCL saxpy: ok");
	return 0;
}
