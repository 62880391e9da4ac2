// SPDX-License-Identifier: GPL-2.0
/* Other processes, which hold something while an operation is measured. */
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "bench.h"

static sem_t *ready;

static int prepare_and_stay(void *prepare)
{
	((void (*)(void))prepare)();
	sem_post(ready);
	return pause();
}

pid_t bench_neighbour_start(void (*prepare)(void))
{
	pid_t pid;

	if (!ready) {
		ready = kt_shared(sizeof(*ready));
		sem_init(ready, 1, 0);
	}
	pid = kt_spawn(prepare_and_stay, prepare);
	while (sem_trywait(ready))
		if (kt_join_within(pid, 10) != -ETIMEDOUT)
			kt_die("a neighbour ended before it was ready");
	return pid;
}

void bench_neighbour_stop(pid_t pid)
{
	kill(pid, SIGKILL);
	if (kt_join(pid) != 128 + SIGKILL)
		kt_die("a neighbour did not last until it was killed");
}

void bench_do_nothing(void)
{
}

void bench_open_gpu(void)
{
	kt_gpu(0);
}
