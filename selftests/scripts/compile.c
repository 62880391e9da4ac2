// SPDX-License-Identifier: GPL-2.0
/* Has OpenCL compile its argument, and prints the code object. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>

static unsigned char code[1 << 20];

int main(int argc, const char **argv)
{
	unsigned char *binary = code;
	cl_platform_id platform;
	cl_device_id device;
	cl_program program;
	size_t size;

	if (argc != 2 || clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL))
		errx(1, "expected a source, and a GPU");
	program = clCreateProgramWithSource(clCreateContext(NULL, 1, &device, NULL, NULL, NULL), 1,
					    &argv[1], NULL, NULL);
	if (clBuildProgram(program, 1, &device, "", NULL, NULL) ||
	    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, NULL) ||
	    size > sizeof(code) ||
	    clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(binary), &binary, NULL))
		errx(1, "cannot compile that");
	return fwrite(code, size, 1, stdout) != 1;
}
