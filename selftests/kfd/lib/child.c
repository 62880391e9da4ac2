// SPDX-License-Identifier: GPL-2.0
/* Other processes, and watching them. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kt.h"

void *kt_shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		kt_die("cannot map %zu shared bytes: %m", size);
	return memory;
}

static pid_t run_in(pid_t child, int (*body)(void *), void *argument)
{
	if (child < 0)
		kt_die("fork: %m");
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	_exit(body(argument));
}

pid_t kt_spawn(int (*body)(void *), void *argument)
{
	fflush(NULL);
	return run_in(fork(), body, argument);
}

pid_t kt_spawn_sharing_files(int (*body)(void *), void *argument)
{
	fflush(NULL);
	return run_in(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, NULL, NULL, 0), body, argument);
}

int kt_join_within(pid_t child, unsigned int ms)
{
	struct pollfd exited = { .fd = pidfd_open(child, 0), .events = POLLIN };
	int ready, status;

	if (exited.fd < 0)
		return -errno;
	ready = TEMP_FAILURE_RETRY(poll(&exited, 1, ms));
	close(exited.fd);
	if (ready != 1)
		return -ETIMEDOUT;
	if (waitpid(child, &status, 0) < 0)
		return -errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int kt_join(pid_t child)
{
	return kt_join_within(child, KT_DEADLINE_MS);
}

bool kt_asleep_in_wait(pid_t thread)
{
	unsigned long number, request;
	char text[256];

	/* The file names a system call only while the thread is blocked in it. */
	return !kt_read_file(text, sizeof(text), "/proc/%d/syscall", thread) &&
	       sscanf(text, "%lu %*x %lx", &number, &request) == 2 &&
	       number == SYS_ioctl && (uint32_t)request == AMDKFD_IOC_WAIT_EVENTS;
}
