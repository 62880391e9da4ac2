// SPDX-License-Identifier: GPL-2.0
/* Orders work with streams, events, values in memory and graphs. */
#include "check.h"

/* Appends a decimal digit, so that the number tells the order in which kernels ran. */
__global__ void append(int *number, int digit)
{
	*number = 10 * *number + digit;
}

__global__ void spin(long long ticks)
{
	for (long long start = wall_clock64(); wall_clock64() - start < ticks;)
		__builtin_amdgcn_s_sleep(100);
}

static void events(hipStream_t first, hipStream_t second)
{
	constexpr int MILLISECONDS = 50;
	DeviceArray<int> number(1);
	hipEvent_t start, stop;
	int kilohertz;
	float elapsed;

	HIP(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, 0));
	HIP(hipEventCreate(&start));
	HIP(hipEventCreate(&stop));
	HIP(hipEventRecord(start, first));
	spin<<<1, 1, 0, first>>>((long long)kilohertz * MILLISECONDS);
	append<<<1, 1, 0, first>>>(number.data, 1);
	HIP(hipEventRecord(stop, first));
	HIP(hipStreamWaitEvent(second, stop, 0));
	append<<<1, 1, 0, second>>>(number.data, 2);
	HIP(hipStreamSynchronize(second));
	HIP(hipEventElapsedTime(&elapsed, start, stop));
	HIP(hipEventDestroy(start));
	HIP(hipEventDestroy(stop));
	REQUIRE(number.download()[0] == 12);
	printf("events: a %d ms kernel took %.1f ms\n", MILLISECONDS, elapsed);
	REQUIRE(elapsed > 0.95 * MILLISECONDS);
}

/* The wait is a kernel, or with GPU_STREAMOPS_CP_WAIT=1 a barrier-value packet. */
static void values(hipStream_t waiter, hipStream_t writer)
{
	DeviceArray<int> number(1);
	uint64_t *flag;

	HIP(hipExtMallocWithFlags((void **)&flag, sizeof(*flag), hipMallocSignalMemory));
	*flag = 0;
	HIP(hipStreamWaitValue64(waiter, flag, 42, hipStreamWaitValueEq));
	append<<<1, 1, 0, waiter>>>(number.data, 4);
	REQUIRE(hipStreamQuery(waiter) == hipErrorNotReady);
	(void)hipGetLastError();
	append<<<1, 1, 0, writer>>>(number.data, 3);
	HIP(hipStreamWriteValue64(writer, flag, 42, 0));
	HIP(hipStreamSynchronize(waiter));
	HIP(hipFree(flag));
	REQUIRE(number.download()[0] == 34);
	puts("waiting for a value: ok");
}

static void graph(hipStream_t stream)
{
	DeviceArray<int> number(1);
	hipGraphExec_t executable;
	hipGraph_t captured;

	HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	append<<<1, 1, 0, stream>>>(number.data, 5);
	append<<<1, 1, 0, stream>>>(number.data, 6);
	HIP(hipStreamEndCapture(stream, &captured));
	HIP(hipGraphInstantiate(&executable, captured, nullptr, nullptr, 0));
	for (int i = 0; i < 3; i++)
		HIP(hipGraphLaunch(executable, stream));
	HIP(hipStreamSynchronize(stream));
	HIP(hipGraphExecDestroy(executable));
	HIP(hipGraphDestroy(captured));
	REQUIRE(number.download()[0] == 565656);
	puts("captured graphs: ok");
}

/* A graph built by hand, with a node of each common kind. */
static void graph_of_nodes(hipStream_t stream)
{
	DeviceArray<int> number(1);
	int digit = 8, *result;
	void *arguments[] = { &number.data, &digit };
	hipGraphNode_t fill, kernel, copy, call;
	hipGraphExec_t executable;
	hipGraph_t graph;

	HIP(hipHostMalloc(&result, sizeof(*result)));
	hipMemsetParams seven = { .dst = number.data, .elementSize = 4, .height = 1, .value = 7,
				  .width = 1 };
	hipKernelNodeParams eight = { .blockDim = 1, .func = (void *)append, .gridDim = 1,
				      .kernelParams = arguments };
	hipHostNodeParams nine = { [](void *at) { *(int *)at = 10 * *(int *)at + 9; }, result };

	HIP(hipGraphCreate(&graph, 0));
	HIP(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &seven));
	HIP(hipGraphAddKernelNode(&kernel, graph, &fill, 1, &eight));
	HIP(hipGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, result, number.data, sizeof(*result),
				    hipMemcpyDeviceToHost));
	HIP(hipGraphAddHostNode(&call, graph, &copy, 1, &nine));
	HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	HIP(hipGraphLaunch(executable, stream));
	HIP(hipStreamSynchronize(stream));
	REQUIRE(*result == 789);
	HIP(hipGraphExecDestroy(executable));
	HIP(hipGraphDestroy(graph));
	HIP(hipHostFree(result));
	puts("graphs of fills, kernels, copies and host calls: ok");
}

int main()
{
	hipStream_t streams[2];

	for (hipStream_t &stream : streams)
		HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	events(streams[0], streams[1]);
	values(streams[0], streams[1]);
	graph(streams[0]);
	graph_of_nodes(streams[1]);
	for (hipStream_t stream : streams)
		HIP(hipStreamDestroy(stream));
}
