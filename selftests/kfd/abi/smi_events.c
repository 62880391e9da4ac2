// SPDX-License-Identifier: GPL-2.0
/* SMI_EVENTS: the file, and the text of each event that the model can cause. */
#include <fcntl.h>
#include <poll.h>

#include "kt_harness.h"
#include "kt_smi.h"

#define RESULT(call) ((call) < 0 ? -errno : 0)

/* Whether the next line is this text. */
#define HEARS(fd, ...) ({						\
	const char *line = kt_smi_line(fd, KT_DEADLINE_MS);		\
	bool equal = kt_lines_matching(line, __VA_ARGS__);		\
									\
	if (!equal)							\
		TH_LOG("the line is \"%s\"", line);			\
	equal;								\
})

TEST(smi_file)
{
	int fd = kt_smi_open(0);
	char bytes[16] = {};

	EXPECT_RESULT("unknown_gpu", -EINVAL, KT_IOCTL(SMI_EVENTS, smi_events, .gpuid = 1));
	EXPECT_VALUE("close_on_exec", 0, fcntl(fd, F_GETFD));
	EXPECT_RESULT("read_empty", -EAGAIN, RESULT(read(fd, bytes, sizeof(bytes))));
	EXPECT_VALUE("poll_empty", 0, poll(&(struct pollfd){ fd, POLLIN }, 1, 0));
	EXPECT_RESULT("short_mask", -EFAULT, RESULT(write(fd, bytes, 4)));
	EXPECT_RESULT("unreadable_mask", -EFAULT, RESULT(write(fd, kt_reserve(KT_PAGE), 8)));
	EXPECT_VALUE("long_mask", 8, write(fd, bytes, sizeof(bytes)));
}

static int acquire_and_exit(void *unused)
{
	return !kt_gpu(0);
}

TEST(smi_process_life)
{
	int fd = kt_smi_open(KT_SMI(PROCESS_START) | KT_SMI(PROCESS_END));
	int deaf = kt_smi_open(KT_SMI(VMFAULT));
	pid_t child;

	/* An earlier test's process may still be on its way out. */
	while (*kt_smi_line(fd, 5 * KT_QUIET_MS))
		;
	child = kt_spawn(acquire_and_exit, NULL);
	ASSERT_EQ(0, kt_join(child));
	EXPECT_VALUE("start", true, HEARS(fd, "^c %x smi_events$", child));
	EXPECT_VALUE("end", true, HEARS(fd, "^d %x smi_events$", child));
	EXPECT_VALUE("masked", 0, *kt_smi_line(deaf, 0));
}

static int listen_as_user(void *unused)
{
	int fd;

	kt_become_user(1000);
	fd = kt_smi_open(KT_SMI(PROCESS_START) | KT_SMI(ALL_PROCESS));
	KT_MUST(kt_join(kt_spawn(acquire_and_exit, NULL)));
	kt_gpu(0);
	return !kt_lines_matching(kt_smi_line(fd, KT_DEADLINE_MS), "^c %x ", getpid());
}

TEST(smi_user_hears_only_of_itself)
{
	EXPECT_VALUE("status", 0, kt_join(kt_spawn(listen_as_user, NULL)));
}

TEST(smi_userptr_eviction)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kt_buffer user = kt_buffer(gpu, KT_PAGE, KT_USERPTR);
	int fd = kt_smi_open(KT_SMI(QUEUE_EVICTION) | KT_SMI(QUEUE_RESTORE));

	ASSERT_EQ(0, madvise(user.cpu, KT_PAGE, MADV_DONTNEED));
	EXPECT_VALUE("eviction", true, HEARS(fd, "^9 [0-9]+ -%d %x %d$", getpid(), gpu->id,
					     KFD_QUEUE_EVICTION_TRIGGER_USERPTR));
	EXPECT_VALUE("restore", true, HEARS(fd, "^a [0-9]+ -%d %x 0$", getpid(), gpu->id));
	EXPECT_EQ(0, kt_finish(queue));
}

TEST(smi_page_fault)
{
	int fd = kt_smi_open(KT_SMI(VMFAULT));

	kt_cause_fault();
	EXPECT_VALUE("line", true, HEARS(fd, "^1 %x:smi_events$", getpid()));
}

TEST_HARNESS_MAIN
