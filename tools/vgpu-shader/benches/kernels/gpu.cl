// SPDX-License-Identifier: GPL-2.0
/* The five kernels as they would be written for a GPU, in workgroups of 256. */

#define GROUP 256
#define TILE 16

static uint local_id(void)
{
	return __builtin_amdgcn_workitem_id_x();
}

static uint global_id(void)
{
	return __builtin_amdgcn_workgroup_id_x() * GROUP + local_id();
}

static void sync_group(void)
{
	__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
	__builtin_amdgcn_s_barrier();
	__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

kernel void saxpy(global float *out, global const float *x, global const float *y, ulong n)
{
	uint i = global_id();

	if (i < n)
		out[i] = 3.0f * x[i] + y[i];
}

kernel void sgemm(global float *c, global const float *a, global const float *b, ulong side)
{
	local float a_tile[TILE][TILE], b_tile[TILE][TILE];
	uint n = side, group = __builtin_amdgcn_workgroup_id_x();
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
	uint id = local_id(), group = __builtin_amdgcn_workgroup_id_x();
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
