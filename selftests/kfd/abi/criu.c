// SPDX-License-Identifier: GPL-2.0
/* Who may call CRIU_OP, and in which order. */
#include <sys/ptrace.h>

#include "kt_checkpoint.h"
#include "kt_harness.h"

TEST(pauses_until_told)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 2);
	struct kfd_ioctl_criu_args args = { .op = KFD_CRIU_OP_PROCESS_INFO };

	EXPECT_RESULT("early_unpause", -EINVAL, KT_CRIU(UNPAUSE));
	EXPECT_RESULT("early_checkpoint", -EINVAL,
		      KT_CRIU(CHECKPOINT, .devices = 1, .bos = 1, .priv_data = 1));
	EXPECT_RESULT("info", 0, kt_ioctl(AMDKFD_IOC_CRIU_OP, &args));
	EXPECT_TRUE(kt_still(job.control));
	EXPECT_EQ(getpid(), args.pid);
	EXPECT_EQ(kt_gpu_count(), args.num_devices);
	OBSERVE("buffers", args.num_bos);
	EXPECT_RESULT("info_again", 0, KT_CRIU(PROCESS_INFO));
	EXPECT_RESULT("null", -EINVAL, KT_CRIU(CHECKPOINT));
	EXPECT_RESULT("counts", -EINVAL, KT_CRIU(CHECKPOINT, .devices = 1, .bos = 1, .priv_data = 1));
	args.op = KFD_CRIU_OP_CHECKPOINT;
	args.devices = args.bos = args.priv_data = 1;
	EXPECT_RESULT("bad_arrays", -EFAULT, kt_ioctl(AMDKFD_IOC_CRIU_OP, &args));

	EXPECT_RESULT("unpause", 0, KT_CRIU(UNPAUSE));
	EXPECT_RESULT("unpause_again", -EINVAL, KT_CRIU(UNPAUSE));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_EQ(0, kt_job_finish(&job));
}

static int idle(void *unused)
{
	return pause();
}

TEST(bad_requests)
{
	pid_t stranger = kt_spawn(idle, NULL);

	kt_gpu(0);
	EXPECT_RESULT("op", -EINVAL, KT_IOCTL(CRIU_OP, criu, .op = 5));
	EXPECT_RESULT("empty_restore", -EINVAL, KT_CRIU(RESTORE));
	EXPECT_RESULT("resume_stranger", -ESRCH, KT_CRIU(RESUME, .pid = stranger));
	EXPECT_RESULT("resume_nobody", -ESRCH, KT_CRIU(RESUME, .pid = 0x3fffffff));
	EXPECT_RESULT("resume_unrestored", -EINVAL, KT_CRIU(RESUME, .pid = getpid()));
	kill(stranger, SIGKILL);
	ASSERT_EQ(0, setuid(1000));
	EXPECT_RESULT("unprivileged", -EACCES, KT_CRIU(PROCESS_INFO));
}

static int open_and_idle(void *fd)
{
	kt_gpu(0);
	KT_STORE(*(int *)fd, kt_fd());
	return pause();
}

TEST(only_a_tracer_uses_the_file_of_another)
{
	struct kfd_ioctl_criu_args args = { .op = KFD_CRIU_OP_PROCESS_INFO };
	struct kfd_ioctl_get_version_args version;
	int *fd = kt_shared(sizeof(*fd));
	pid_t child = kt_spawn_sharing_files(open_and_idle, fd);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*fd)));
	EXPECT_RESULT("untraced", -EBADF, kt_ioctl_on(*fd, AMDKFD_IOC_CRIU_OP, &args));
	ASSERT_EQ(0, ptrace(PTRACE_SEIZE, child, 0, 0));
	EXPECT_RESULT("traced", 0, kt_ioctl_on(*fd, AMDKFD_IOC_CRIU_OP, &args));
	EXPECT_EQ(child, args.pid);
	EXPECT_RESULT("other_ioctl", -EBADF, kt_ioctl_on(*fd, AMDKFD_IOC_GET_VERSION, &version));
}

TEST_HARNESS_MAIN
