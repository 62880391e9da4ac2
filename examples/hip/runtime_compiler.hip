// SPDX-License-Identifier: GPL-2.0
/* Compiles a kernel at run time with hiprtc, and launches it. */
#include <hip/hiprtc.h>

#include "check.h"

static const char SOURCE[] = R"(
extern "C" __global__ void squares(int *out)
{
	out[threadIdx.x] = threadIdx.x * threadIdx.x;
})";

static std::vector<char> compile()
{
	hiprtcProgram program;
	size_t size;

	REQUIRE(hiprtcCreateProgram(&program, SOURCE, "squares.hip", 0, nullptr,
				    nullptr) == HIPRTC_SUCCESS);
	if (hiprtcCompileProgram(program, 0, nullptr) != HIPRTC_SUCCESS) {
		REQUIRE(hiprtcGetProgramLogSize(program, &size) == HIPRTC_SUCCESS);
		std::vector<char> log(size + 1);

		REQUIRE(hiprtcGetProgramLog(program, log.data()) == HIPRTC_SUCCESS);
		fprintf(stderr, "the kernel does not compile:\n%s\n", log.data());
		exit(1);
	}
	REQUIRE(hiprtcGetCodeSize(program, &size) == HIPRTC_SUCCESS);
	std::vector<char> code(size);

	REQUIRE(hiprtcGetCode(program, code.data()) == HIPRTC_SUCCESS);
	REQUIRE(hiprtcDestroyProgram(&program) == HIPRTC_SUCCESS);
	return code;
}

int main()
{
	constexpr int THREADS = 100;
	DeviceArray<int> out(THREADS);
	std::vector<char> code = compile();
	void *arguments[] = { &out.data };
	hipFunction_t kernel;
	hipModule_t module;

	HIP(hipModuleLoadData(&module, code.data()));
	HIP(hipModuleGetFunction(&kernel, module, "squares"));
	HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, THREADS, 1, 1, 0, nullptr, arguments, nullptr));
	std::vector<int> squares = out.download();
	for (int i = 0; i < THREADS; i++)
		REQUIRE(squares[i] == i * i);
	HIP(hipModuleUnload(module));
	puts("hiprtc: ok");
}
