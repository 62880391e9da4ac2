// SPDX-License-Identifier: GPL-2.0
/* Runs each kernel of a code object that was built from kernels.cl: opencl FILE */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>

#define COUNT 1000
#define CL(call) ((status = (call)) == CL_SUCCESS ? (void)0 : errx(1, "%s: %d", #call, status))
#define MAKE(function, ...) ({ void *made = function(__VA_ARGS__, &status); CL(status); made; })

int main(int argc, char **argv)
{
	static unsigned char binary[1 << 20];
	static int zeros[COUNT];
	const unsigned char *start = binary;
	FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
	size_t size = file ? fread(binary, 1, sizeof(binary), file) : 0;
	cl_platform_id platform;
	cl_command_queue queue;
	cl_kernel kernels[32];
	cl_device_id device;
	cl_context context;
	cl_program program;
	cl_uint count;
	cl_int status;

	CL(clGetPlatformIDs(1, &platform, NULL));
	CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
	context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL);
	queue = MAKE(clCreateCommandQueueWithProperties, context, device, NULL);
	program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, &start, NULL);
	CL(clBuildProgram(program, 1, &device, "", NULL, NULL));
	CL(clCreateKernelsInProgram(program, 32, kernels, &count));
	for (cl_uint i = 0; i < count; i++) {
		cl_mem cleared = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, sizeof(zeros), zeros);
		cl_mem fresh = MAKE(clCreateBuffer, context, 0, sizeof(zeros), NULL);

		CL(clSetKernelArg(kernels[i], 0, sizeof(cleared), &cleared));
		CL(clSetKernelArg(kernels[i], 1, sizeof(fresh), &fresh));
		CL(clSetKernelArg(kernels[i], 2, sizeof(int), &(int){ COUNT }));
		CL(clEnqueueNDRangeKernel(queue, kernels[i], 1, NULL, &(size_t){ 1024 },
					  &(size_t){ 256 }, 0, NULL, NULL));
		CL(clFinish(queue));
	}
	return !count;
}
