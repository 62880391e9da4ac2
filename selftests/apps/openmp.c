// SPDX-License-Identifier: GPL-2.0
/* OpenMP's usual constructs, on the GPU and again on the CPU. */
#include <math.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define ORDER 96
#define BINS 16

struct results {
	int on_gpu;
	long product[ORDER][ORDER];
	long trace;
	int histogram[BINS];
	double integral;
};

static void compute(struct results *out, bool offload)
{
	static int a[ORDER][ORDER], b[ORDER][ORDER];
	double integral = 0;
	long trace = 0;

	for (int i = 0; i < ORDER * ORDER; i++) {
		a[i / ORDER][i % ORDER] = i % 37 - 18;
		b[i % ORDER][i / ORDER] = i % 101;
	}

#pragma omp target data if(offload) map(to: a, b) map(tofrom: out[:1])
	{
#pragma omp target if(offload)
		out->on_gpu = !omp_is_initial_device();

#pragma omp target teams distribute parallel for collapse(2) if(target: offload)
		for (int i = 0; i < ORDER; i++)
			for (int j = 0; j < ORDER; j++)
				for (int k = 0; k < ORDER; k++)
					out->product[i][j] += a[i][k] * b[k][j];

#pragma omp target teams distribute parallel for reduction(+: trace) if(target: offload)
		for (int i = 0; i < ORDER; i++)
			trace += out->product[i][i];

#pragma omp target teams distribute if(offload)
		for (int i = 0; i < ORDER; i++) {
#pragma omp parallel for
			for (int j = 0; j < ORDER; j++) {
#pragma omp atomic
				out->histogram[out->product[i][j] & (BINS - 1)]++;
			}
		}
	}

#pragma omp target teams distribute parallel for reduction(+: integral) if(target: offload)
	for (int i = 0; i < 100000; i++)
		integral += 4e-5 / (1 + (i + 0.5) * (i + 0.5) * 1e-10);
	out->trace = trace;
	out->integral = integral;
}

int main(void)
{
	static struct results cpu, gpu;
	bool same;

	compute(&cpu, false);
	compute(&gpu, true);
	same = !memcmp(cpu.product, gpu.product, sizeof(cpu.product)) && cpu.trace == gpu.trace &&
	       !memcmp(cpu.histogram, gpu.histogram, sizeof(cpu.histogram)) &&
	       fabs(cpu.integral - gpu.integral) < 1e-10;
	printf("on the GPU: %d, trace %ld, pi %.9f, %s the CPU\n", gpu.on_gpu, gpu.trace,
	       gpu.integral, same ? "as on" : "NOT as on");
	return !(same && gpu.on_gpu && !cpu.on_gpu);
}
