// SPDX-License-Identifier: GPL-2.0
/* The same work as plain C. It fuses only where it says so, as some results depend on that. */

void saxpy(float *restrict out, const float *x, const float *y, ulong n)
{
	for (ulong i = 0; i < n; i++)
		out[i] = __builtin_fmaf(3.0f, x[i], y[i]);
}

/* The loops are in the order that walks along rows, which is the fastest of the plain ones. */
void sgemm(float *restrict c, const float *a, const float *b, ulong n)
{
	for (ulong row = 0; row < n; row++) {
		for (ulong column = 0; column < n; column++)
			c[row * n + column] = 0;
		for (ulong k = 0; k < n; k++) {
			float factor = a[row * n + k];

			for (ulong column = 0; column < n; column++)
				c[row * n + column] =
					__builtin_fmaf(factor, b[k * n + column], c[row * n + column]);
		}
	}
}

void reduction(float *restrict out, const float *x, const float *unused, ulong n)
{
	for (ulong segment = 0; segment < n / SEGMENT; segment++) {
		float sum = 0;

		for (ulong i = 0; i < SEGMENT; i++)
			sum += x[segment * SEGMENT + i];
		out[segment] = sum;
	}
}

void philox(uint *restrict out, const float *x, const float *y, ulong n)
{
	for (ulong i = 0; i < n; i++)
		philox4x32(i, &out[4 * i]);
}

void mandelbrot(uint *restrict out, const float *x, const float *y, ulong side)
{
	for (uint row = 0; row < side; row++)
		for (uint column = 0; column < side; column++)
			out[row * side + column] = escape_time(column, row, side);
}

void stencil(float *restrict out, const float *x, const float *y, ulong n)
{
	for (ulong row = 1; row < n - 1; row++)
		for (ulong i = row * n + 1; i < (row + 1) * n - 1; i++)
			out[i] = laplacian(x[i], x[i - 1], x[i + 1], x[i - n], x[i + n]);
}

void gather(float *restrict out, const float *x, const uint *index, ulong n)
{
	for (ulong i = 0; i < n; i++)
		out[i] = x[index[i] & (n - 1)];
}

void histogram(uint *restrict out, const uint *x, const uint *y, ulong n)
{
	for (ulong i = 0; i < n; i++)
		out[x[i] % BINS]++;
}

void scan(uint *restrict out, const uint *x, const uint *y, ulong n)
{
	for (ulong first = 0; first < n; first += SCANNED) {
		uint sum = 0;

		for (ulong i = first; i < first + SCANNED; i++)
			out[i] = sum += x[i];
	}
}

static inline void order(uint *restrict low, uint *restrict high, ulong count)
{
	for (ulong i = 0; i < count; i++) {
		uint a = low[i], b = high[i];

		low[i] = a < b ? a : b;
		high[i] = a < b ? b : a;
	}
}

void sort(uint *restrict out, const uint *x, const uint *y, ulong n)
{
	__builtin_memcpy(out, x, n * sizeof(*x));
	for (uint *keys = out; keys < out + n; keys += SORTED)
		for (ulong run = 2; run <= SORTED; run *= 2)
			for (ulong distance = run / 2; distance; distance /= 2)
				for (ulong i = 0; i < SORTED; i += 2 * distance)
					order(keys + i + (i & run ? distance : 0),
					      keys + i + (i & run ? 0 : distance), distance);
}

/* The inner loop is over the bodies that are pulled, so that it vectorises. */
void nbody(double *restrict out, const float *x, const float *y, ulong n)
{
	double *restrict sum_x = out, *restrict sum_y = out + n, *restrict sum_z = out + 2 * n;

	for (ulong j = 0; j < n; j++) {
		for (ulong i = 0; i < n; i++) {
			double to_x = (double)x[j] - x[i], to_y = (double)x[n + j] - x[n + i];
			double to_z = (double)x[2 * n + j] - x[2 * n + i];
			double factor = pull(to_x, to_y, to_z, y[j]);

			sum_x[i] = __builtin_fma(to_x, factor, sum_x[i]);
			sum_y[i] = __builtin_fma(to_y, factor, sum_y[i]);
			sum_z[i] = __builtin_fma(to_z, factor, sum_z[i]);
		}
	}
}

void hgemm(float *restrict c, const _Float16 *a, const _Float16 *b, ulong n)
{
	float *wide = __builtin_malloc(2 * n * n * sizeof(*wide));

	for (ulong row = 0; row < n; row++) {
		for (ulong k = 0; k < n; k++) {
			wide[row * n + k] = a[row * n + k];
			wide[(n + k) * n + row] = b[row * n + k];
		}
	}
	sgemm(c, wide, wide + n * n, n);
	__builtin_free(wide);
}

void qdot(int *restrict out, const signed char *x, const signed char *y, ulong rows)
{
	for (ulong row = 0; row < rows; row++) {
		int sum = 0;

		for (ulong i = 0; i < ROW_BYTES; i++)
			sum += x[row * ROW_BYTES + i] * y[i];
		out[row] = sum;
	}
}
