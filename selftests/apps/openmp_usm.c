// SPDX-License-Identifier: GPL-2.0
/* OpenMP with unified shared memory: the GPU follows the CPU's pointers, and nothing is mapped. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#pragma omp requires unified_shared_memory

#define LISTS 512
#define LENGTH 40

struct node {
	struct node *next;
	long value;
};

int main(void)
{
	struct node *lists[LISTS] = {};
	long sum = 0, again = 0, nodes = LISTS * LENGTH;
	int on_gpu = 0;

	for (long i = 0; i < nodes; i++) {
		struct node *node = malloc(sizeof(*node));

		*node = (struct node){ lists[i % LISTS], i };
		lists[i % LISTS] = node;
	}

#pragma omp target teams distribute parallel for reduction(+: sum, on_gpu)
	for (int i = 0; i < LISTS; i++) {
		on_gpu += !omp_is_initial_device();
		for (struct node *node = lists[i]; node; node = node->next)
			sum += node->value++;
	}

	for (int i = 0; i < LISTS; i++)
		for (struct node *node = lists[i]; node; node = node->next)
			again += node->value;
	printf("%d lists walked on the GPU, sums %ld and %ld\n", on_gpu, sum, again);
	return !(on_gpu == LISTS && sum == nodes * (nodes - 1) / 2 && again == sum + nodes);
}
