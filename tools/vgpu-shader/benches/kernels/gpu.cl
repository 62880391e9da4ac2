// SPDX-License-Identifier: GPL-2.0
/* The kernels as they would be written for a GPU, in workgroups of 256. */

#define GROUP 256
#define TILE 16

#ifdef __AMDGCN__
/* There is no OpenCL library here. */
#define local_id() __builtin_amdgcn_workitem_id_x()
#define group_id() __builtin_amdgcn_workgroup_id_x()
#define atomic_add(at, value) __atomic_fetch_add(at, value, __ATOMIC_RELAXED)

static void sync_group(void)
{
	__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
	__builtin_amdgcn_s_barrier();
	__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#else
#define local_id() ((uint)get_local_id(0))
#define group_id() ((uint)get_group_id(0))
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE)
#endif

#define global_id() (group_id() * GROUP + local_id())

kernel void saxpy(global float *out, global const float *x, global const float *y, ulong n)
{
	uint i = global_id();

	if (i < n)
		out[i] = 3.0f * x[i] + y[i];
}

kernel void sgemm(global float *c, global const float *a, global const float *b, ulong side)
{
	local float a_tile[TILE][TILE], b_tile[TILE][TILE];
	uint n = side, group = group_id();
	uint x = local_id() % TILE, y = local_id() / TILE;
	uint row = group / (n / TILE) * TILE + y, column = group % (n / TILE) * TILE + x;
	float sum = 0;

	for (uint start = 0; start < n; start += TILE) {
		a_tile[y][x] = a[row * n + start + x];
		b_tile[y][x] = b[(start + y) * n + column];
		sync_group();
		for (uint k = 0; k < TILE; k++)
			sum += a_tile[y][k] * b_tile[k][x];
		sync_group();
	}
	c[row * n + column] = sum;
}

/* Each workgroup sums one SEGMENT: sixteen values for each work-item, then a tree in the LDS. */
kernel void reduction(global float *out, global const float *x, global const float *unused, ulong n)
{
	local float partial[GROUP];
	uint id = local_id(), group = group_id();
	float sum = 0;

	for (uint i = id; i < SEGMENT; i += GROUP)
		sum += x[group * SEGMENT + i];
	partial[id] = sum;
	sync_group();
	for (uint half_size = GROUP / 2; half_size; half_size /= 2) {
		if (id < half_size)
			partial[id] += partial[id + half_size];
		sync_group();
	}
	if (id == 0)
		out[group] = partial[0];
}

kernel void philox(global uint *out, global const float *x, global const float *y, ulong n)
{
	uint i = global_id(), words[4];

	philox4x32(i, words);
	for (int word = 0; word < 4; word++)
		out[4 * (ulong)i + word] = words[word];
}

kernel void mandelbrot(global uint *out, global const float *x, global const float *y, ulong side)
{
	uint i = global_id(), n = side;

	out[i] = escape_time(i % n, i / n, n);
}

kernel void stencil(global float *out, global const float *x, global const float *y, ulong side)
{
	uint i = global_id(), n = side, row = i / n, column = i % n;

	if (row && column && row < n - 1 && column < n - 1)
		out[i] = laplacian(x[i], x[i - 1], x[i + 1], x[i - n], x[i + n]);
}

kernel void gather(global float *out, global const float *x, global const uint *index, ulong n)
{
	uint i = global_id();

	out[i] = x[index[i] & ((uint)n - 1)];
}

kernel void histogram(global uint *out, global const uint *x, global const uint *y, ulong n)
{
	local uint bins[BINS];
	uint id = local_id(), group = group_id();

	bins[id] = 0;
	sync_group();
	for (uint i = id; i < SEGMENT; i += GROUP)
		atomic_add(&bins[x[group * SEGMENT + i] % BINS], 1);
	sync_group();
	atomic_add(&out[id], bins[id]);
}

typedef uint uint4 __attribute__((ext_vector_type(4)));

/* Each workgroup has the running sums of SCANNED values, four for each work-item. */
kernel void scan(global uint4 *out, global const uint4 *x, global const uint *y, ulong n)
{
	local uint sums[2][GROUP];
	uint id = local_id(), side = 0;
	uint4 own = x[global_id()];

	own.y += own.x;
	own.z += own.y;
	own.w += own.z;
	sums[0][id] = own.w;
	sync_group();
	for (uint distance = 1; distance < GROUP; distance *= 2, side ^= 1) {
		sums[side ^ 1][id] = sums[side][id] + (id >= distance ? sums[side][id - distance] : 0);
		sync_group();
	}
	out[global_id()] = own + (sums[side][id] - own.w);
}

/* Each workgroup sorts SORTED values with a bitonic network. */
kernel void sort(global uint *out, global const uint *x, global const uint *y, ulong n)
{
	local uint keys[SORTED];
	uint id = local_id(), first = group_id() * SORTED;

	keys[id] = x[first + id];
	keys[id + GROUP] = x[first + id + GROUP];
	for (uint run = 2; run <= SORTED; run *= 2) {
		for (uint distance = run / 2; distance; distance /= 2) {
			uint i = 2 * id - (id & (distance - 1)), a, b;

			sync_group();
			a = keys[i];
			b = keys[i + distance];
			keys[i] = (a < b) == !(i & run) ? a : b;
			keys[i + distance] = (a < b) == !(i & run) ? b : a;
		}
	}
	sync_group();
	out[first + id] = keys[id];
	out[first + id + GROUP] = keys[id + GROUP];
}

/* x has the three coordinates of all bodies, one after the other, and y their masses. */
kernel void nbody(global double *restrict out, global const float *x, global const float *y, ulong n)
{
	uint i = global_id();
	double sum[3] = {};

	for (uint j = 0; j < n; j++) {
		double to[3], factor;

		for (int axis = 0; axis < 3; axis++)
			to[axis] = (double)x[axis * n + j] - x[axis * n + i];
		factor = pull(to[0], to[1], to[2], y[j]);
		for (int axis = 0; axis < 3; axis++)
			sum[axis] = __builtin_fma(to[axis], factor, sum[axis]);
	}
	for (int axis = 0; axis < 3; axis++)
		out[axis * n + i] = sum[axis];
}

#ifdef __AMDGCN__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half half4 __attribute__((ext_vector_type(4)));
typedef float float4 __attribute__((ext_vector_type(4)));

/* Each wave has a tile of the product of a and the transpose of b. */
kernel void hgemm(global float *c, global const half4 *a, global const half4 *b, ulong side)
{
	uint n = side, tile = global_id() / 64, across = local_id() % TILE, down = local_id() % 64 / TILE;
	uint row = tile / (n / TILE) * TILE, column = tile % (n / TILE) * TILE;
	float4 sum = 0;

	for (uint k = down; k < n / 4; k += 4)
		sum = __builtin_amdgcn_mfma_f32_16x16x16f16(a[(row + across) * (n / 4) + k],
							    b[(column + across) * (n / 4) + k], sum, 0, 0, 0);
	for (uint i = 0; i < 4; i++)
		c[(row + 4 * down + i) * n + column + across] = sum[i];
}

/* Each wave multiplies a row of bytes by the vector y. */
kernel void qdot(global int *out, global const int *x, global const int *y, ulong rows)
{
	uint row = global_id() / 64, lane = local_id() % 64;
	int sum = 0;

	for (uint i = 0; i < ROW_BYTES / 4; i += 64)
		sum = __builtin_amdgcn_sdot4(x[row * (ROW_BYTES / 4) + i + lane], y[i + lane], sum, false);
	for (uint distance = 32; distance; distance /= 2)
		sum += __builtin_amdgcn_ds_bpermute(4 * (lane ^ distance), sum);
	if (lane == 0)
		out[row] = sum;
}
#endif
