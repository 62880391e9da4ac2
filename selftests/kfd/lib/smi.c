// SPDX-License-Identifier: GPL-2.0
/* Observers, and things for them to observe. */
#include <fcntl.h>
#include <grp.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "internal.h"
#include "kt_smi.h"

char *kt_run(int *status, const char *format, ...)
{
	char command[512], script[600], *line = NULL, *all;
	size_t size, room;
	FILE *pipe, *stream = open_memstream(&all, &size);
	int result;

	KT_FORMAT(command, format);
	snprintf(script, sizeof(script), "exec 2>&1; %s", command);
	pipe = popen(script, "re");
	if (!pipe)
		kt_die("%s: %m", command);
	while (getline(&line, &room, pipe) > 0) {
		fputs(line, stream);
		fprintf(stderr, "# | %s", line);
	}
	result = pclose(pipe);
	if (status)
		*status = WIFEXITED(result) ? WEXITSTATUS(result) : -1;
	else if (result)
		kt_die("\"%s\" failed", command);
	free(line);
	fclose(stream);
	return all;
}

void kt_become_user(uid_t uid)
{
	const struct group *render = getgrnam("render");

	/* A change of user clears "dumpable", which an exec would set again. */
	if (!render || setgroups(1, &render->gr_gid) || setgid(uid) || setuid(uid) ||
	    prctl(PR_SET_DUMPABLE, 1))
		kt_die("cannot become user %u: %m", uid);
}

struct call {
	int (*body)(void *);
	void *argument;
};

static int be_container_init(void *argument)
{
	struct call *call = argument;

	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("proc", "/proc", "proc", 0, NULL))
		kt_die("cannot mount /proc: %m");
	return call->body(call->argument);
}

static int start_container(void *call)
{
	if (unshare(CLONE_NEWPID | CLONE_NEWNS))
		kt_die("unshare: %m");
	return kt_join(kt_spawn(be_container_init, call));
}

int kt_in_container(int (*body)(void *), void *argument)
{
	return kt_join(kt_spawn(start_container, &(struct call){ body, argument }));
}

int kt_smi_open(uint64_t mask)
{
	struct kfd_ioctl_smi_events_args args = { .gpuid = kt_node_gpu_id(kt_gpu_node(0)) };

	KT_MUST(kt_ioctl(AMDKFD_IOC_SMI_EVENTS, &args));
	if (write(args.anon_fd, &mask, sizeof(mask)) != sizeof(mask))
		kt_die("cannot write the mask of SMI events: %m");
	return args.anon_fd;
}

const char *kt_smi_line(int fd, unsigned int ms)
{
	static char line[KFD_SMI_EVENT_MSG_SIZE + 1];
	size_t length = 0;

	if (poll(&(struct pollfd){ fd, POLLIN }, 1, ms) == 1)
		while (length < sizeof(line) - 1 && read(fd, &line[length], 1) == 1 &&
		       line[length] != '\n')
			length++;
	line[length] = '\0';
	return line;
}

uint64_t kt_cause_fault(void)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	uint32_t event = kt_event(KFD_IOC_EVENT_MEMORY, false);
	uint64_t nowhere = (uintptr_t)kt_reserve(KT_PAGE);

	kt_allow_vm_faults();
	kt_fill(queue, nowhere, 1, KT_PAGE);
	kt_submit(queue);
	if (kt_fault_address(event) != nowhere)
		kt_die("the GPU did not fault at %#lx", nowhere);
	return nowhere;
}

/* The driver has to fault the page in again, and nobody serves that fault. */
int kt_stall_userptr(void)
{
	struct kt_buffer user = kt_buffer(kt_gpu(0), KT_PAGE, KT_USERPTR);
	struct uffdio_register range = { { user.address, KT_PAGE }, UFFDIO_REGISTER_MODE_MISSING };
	int fd = syscall(SYS_userfaultfd, O_CLOEXEC);

	if (fd < 0 || kt_ioctl_on(fd, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) ||
	    kt_ioctl_on(fd, UFFDIO_REGISTER, &range) || madvise(user.cpu, KT_PAGE, MADV_DONTNEED))
		kt_die("userfaultfd: %m");
	return fd;
}
