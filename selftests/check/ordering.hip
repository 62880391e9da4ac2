// SPDX-License-Identifier: GPL-2.0
/* Races, barriers, waits and atomics. */
#include "corpus.h"

#include <hip/hip_cooperative_groups.h>
#include <unistd.h>

__device__ void barrier_unless_bug()
{
	if (BUG)
		__builtin_amdgcn_wave_barrier();
	else
		__syncthreads();
}

__global__ void reverse(int *out)
{
	__shared__ int tile[N];

	tile[threadIdx.x] = 0;
	__syncthreads();
	tile[threadIdx.x] = threadIdx.x + 1; // BUG race
	barrier_unless_bug();
	out[item()] = tile[N - 1 - threadIdx.x];
}

__global__ void next_tile(int *out)
{
	__shared__ int tile[N];

	for (int round = 0; round < 3; round++) {
		tile[threadIdx.x] = round; // BUG race
		__syncthreads();
		out[item()] += tile[N - 1 - threadIdx.x];
		barrier_unless_bug();
	}
}

__global__ void clear_then_count(int *out)
{
	__shared__ int count;

	if (threadIdx.x == 0)
		count = 0; // BUG race -O2
	barrier_unless_bug();
	atomicAdd(&count, 1);
	__syncthreads();
	out[item()] = count;
}

__global__ void through_memory(int *data, int *out)
{
	data[item()] = item() + 1; // BUG race
	barrier_unless_bug();
	out[item()] = data[N - 1 - item()];
}

__global__ void all_lanes(int *out)
{
	if (BUG || threadIdx.x == 0)
		*out = threadIdx.x; // BUG race
}

__global__ void count_blocks(int *count)
{
	if (threadIdx.x == 0 && BUG)
		*count += 1; // BUG race
	else if (threadIdx.x == 0)
		atomicAdd(count, 1);
}

/* Right in both forms but for the last byte: neighbouring bytes do not conflict. */
__global__ void bytes(char *out)
{
	if (threadIdx.x == 0)
		out[BUG ? blockIdx.x / 2 : blockIdx.x] = blockIdx.x + 1; // BUG race
}

__global__ void in_place(const int *in, int *out)
{
	out[item()] = in[(item() + N) % (4 * N)] + 1; // BUG race
}

__global__ void last_block_sums(int *parts, unsigned int *done, int *sum)
{
	if (threadIdx.x != 0)
		return;
	parts[blockIdx.x] = blockIdx.x + 1; // BUG race
	if (!BUG)
		__threadfence();
	if (atomicInc(done, gridDim.x) != gridDim.x - 1)
		return;
	if (!BUG)
		__threadfence();
	for (unsigned int i = 0; i < gridDim.x; i++)
		*sum += parts[i];
}

/* Right in both forms: a lock, a chain of flags, and a barrier for the whole grid. */
__global__ void locked(int *lock, int *count)
{
	if (threadIdx.x != 0)
		return;
	while (atomicExch(lock, 1))
		;
	__threadfence();
	*count += 1;
	__threadfence();
	atomicExch(lock, 0);
}

__global__ void in_turn(int *turn, int *count)
{
	if (threadIdx.x != 0)
		return;
	while (__hip_atomic_load(turn, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != blockIdx.x)
		;
	*count += 1;
	__hip_atomic_store(turn, blockIdx.x + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

__global__ void whole_grid(int *data, int *out)
{
	data[item()] = item();
	cooperative_groups::this_grid().sync();
	out[item()] = data[(item() + 64) % 128];
}

__global__ void produce(int *data)
{
	data[item()] = item() + 1; // BUG race
}

__global__ void consume(const int *in, int *out)
{
	out[item()] = in[item()];
}

__global__ void before_a_copy(int *data)
{
	data[item()] = item() + 1; // BUG race
}

__global__ void guarded_barrier(int *out, int count)
{
	if (!BUG || threadIdx.x < count) {
		__syncthreads(); // BUG divergent-barrier
		out[item()] = 1;
	}
}

__global__ void uneven_loop(int *out)
{
	for (unsigned int i = 0; i <= (BUG ? threadIdx.x / 64 : 3); i++) {
		out[item()]++;
		__syncthreads(); // BUG divergent-barrier
	}
}

__global__ void early_use(const int *in, int *out)
{
	asm volatile("global_load_dword %0, %1, off\n .if !%2\n s_waitcnt vmcnt(0)\n .endif\n" // BUG missing-waitcnt
		     "v_add_u32 %0, 1, %0" : "=&v"(out[item()]) : "v"(&in[item()]), "n"(BUG));
}

__global__ void add_floats(float *sum)
{
	unsafeAtomicAdd(sum, 1.0f); // BUG lost-atomic gfx90a
}

static void streams()
{
	int *data = device(), *out = device(), *large = device(N * N), *host;
	hipStream_t first, second;
	hipEvent_t event;

	HIP(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
	HIP(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
	HIP(hipEventCreate(&event));
	HIP(hipHostMalloc(&host, N * N * sizeof(int)));

	/* At a stream's first launch the runtime may wait, which orders all that has ended. */
	for (hipStream_t stream : { first, second })
		consume<<<1, N, 0, stream>>>(device(), device());
	HIP(hipDeviceSynchronize());

	produce<<<1, N, 0, first>>>(data);
	/* That it has ended by then must not hide the race. */
	usleep(200000);
	if (!BUG) {
		HIP(hipEventRecord(event, first));
		HIP(hipStreamWaitEvent(second, event, 0));
	}
	consume<<<1, N, 0, second>>>(data, out);
	HIP(hipDeviceSynchronize());

	before_a_copy<<<N, N, 0, first>>>(large);
	usleep(200000);
	if (!BUG)
		HIP(hipStreamSynchronize(first));
	HIP(hipMemcpyAsync(host, large, N * N * sizeof(int), hipMemcpyDeviceToHost, second));
	HIP(hipDeviceSynchronize());
}

int main()
{
	int *data = device(4 * N), *grid_data = device(), *grid_out = device();
	void *arguments[] = { &grid_data, &grid_out };
	float *host;

	reverse<<<1, N>>>(device());
	next_tile<<<1, N>>>(device());
	clear_then_count<<<1, N>>>(device());
	through_memory<<<1, N>>>(device(), device());
	all_lanes<<<1, 64>>>(device());
	count_blocks<<<4, 64>>>(device());
	bytes<<<8, 64>>>(device<char>());
	in_place<<<4, N>>>(data, BUG ? data : device(4 * N));
	last_block_sums<<<8, 64>>>(device(), device<unsigned int>(), device());
	locked<<<8, 128>>>(device(), device());
	in_turn<<<8, 64>>>(device(), device());
	HIP(hipLaunchCooperativeKernel(whole_grid, 2, 64, arguments, 0, nullptr));
	guarded_barrier<<<1, N>>>(device(), 100);
	uneven_loop<<<1, N>>>(device());
	early_use<<<1, 64>>>(device(), device());
	HIP(hipHostMalloc(&host, 4, BUG ? hipHostMallocCoherent : hipHostMallocNonCoherent));
	add_floats<<<1, 64>>>(host);
	streams();
}
