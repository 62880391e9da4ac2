// SPDX-License-Identifier: GPL-2.0
/* The same work as plain C. */

void saxpy(float *out, const float *x, const float *y, ulong n)
{
	for (ulong i = 0; i < n; i++)
		out[i] = 3.0f * x[i] + y[i];
}

/* The loops are in the order that walks along rows, which is the fastest of the plain ones. */
void sgemm(float *c, const float *a, const float *b, ulong n)
{
	for (ulong row = 0; row < n; row++) {
		for (ulong column = 0; column < n; column++)
			c[row * n + column] = 0;
		for (ulong k = 0; k < n; k++) {
			float factor = a[row * n + k];

			for (ulong column = 0; column < n; column++)
				c[row * n + column] += factor * b[k * n + column];
		}
	}
}

void reduction(float *out, const float *x, const float *unused, ulong n)
{
	for (ulong segment = 0; segment < n / SEGMENT; segment++) {
		float sum = 0;

		for (ulong i = 0; i < SEGMENT; i++)
			sum += x[segment * SEGMENT + i];
		out[segment] = sum;
	}
}

void philox(uint *out, const float *x, const float *y, ulong n)
{
	for (ulong i = 0; i < n; i++)
		philox4x32(i, &out[4 * i]);
}

void mandelbrot(uint *out, const float *x, const float *y, ulong side)
{
	for (uint row = 0; row < side; row++)
		for (uint column = 0; column < side; column++)
			out[row * side + column] = escape_time(column, row, side);
}
