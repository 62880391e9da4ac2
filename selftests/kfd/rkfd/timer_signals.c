// SPDX-License-Identifier: GPL-2.0
/* A profiler's timer fails no call that libhsakmt would not repeat. */
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include "kt_harness.h"

static void on_tick(int number) {}

static int start_under_a_timer(void *unused)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args args = { .size = KT_PAGE, .flags = KT_USERPTR };

	/* The kernel looks for signals at each mapping as it adds a process's first notifier. */
	for (int i = 0; i < 2000; i++)
		mmap(NULL, KT_PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	args.va_addr = args.mmap_offset = (uintptr_t)kt_shared(KT_PAGE);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL);

	if (open("/dev/kfd", O_RDWR) < 0)
		return errno;
	args.gpu_id = kt_gpu(0)->id;
	return ioctl(kt_fd(), AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args) ? errno : 0;
}

TEST(first_open_and_first_userptr)
{
	for (int i = 0; i < 20; i++)
		ASSERT_EQ(0, kt_join(kt_spawn(start_under_a_timer, NULL)));
}

TEST_HARNESS_MAIN
