// SPDX-License-Identifier: GPL-2.0
/* What rkfd's SMI events promise beyond amdkfd's. */
#include <sys/prctl.h>

#include "kt_harness.h"
#include "kt_smi.h"

#define BACKLOG 8192
#define FILES_PER_PROCESS 16

static int acquire_as(void *name)
{
	prctl(PR_SET_NAME, name);
	return !kt_gpu(0);
}

TEST(a_name_cannot_forge_a_line)
{
	int fd = kt_smi_open(KT_SMI(PROCESS_START));

	ASSERT_EQ(0, kt_join(kt_spawn(acquire_as, "a\n3 1 reset")));
	EXPECT_STREQ(" a\\n3 1 reset", strchrnul(kt_smi_line(fd, 0) + 2, ' '));
	EXPECT_STREQ("", kt_smi_line(fd, 0));
}

static int listen_inside(void *unused)
{
	int fd = kt_smi_open(KT_SMI(PROCESS_START));

	kt_gpu(0);
	return !!strcmp("c 1 events", kt_smi_line(fd, 0));
}

TEST(each_listener_gets_its_own_pids)
{
	int fd = kt_smi_open(KT_SMI(PROCESS_START));
	unsigned int pid = 0;

	EXPECT_EQ(0, kt_in_container(listen_inside, NULL));
	EXPECT_EQ(1, sscanf(kt_smi_line(fd, 0), "c %x", &pid));
	EXPECT_GT(pid, getpid());
}

TEST(a_full_file_drops_whole_lines)
{
	struct kt_buffer user = kt_buffer(kt_gpu(0), KT_PAGE, KT_USERPTR);
	int full = kt_smi_open(~0ull), fd = kt_smi_open(KT_SMI(QUEUE_RESTORE));
	char text[2 * BACKLOG] = {};
	ssize_t length;

	/* Each turn makes two lines of over 20 bytes. */
	for (int i = 0; i < BACKLOG / 40; i++) {
		ASSERT_EQ(0, madvise(user.cpu, KT_PAGE, MADV_DONTNEED));
		ASSERT_NE(0, *kt_smi_line(fd, KT_DEADLINE_MS));
	}
	length = read(full, text, sizeof(text));
	ASSERT_GT(length, BACKLOG - KFD_SMI_EVENT_MSG_SIZE);
	EXPECT_LE(length, BACKLOG);
	EXPECT_EQ('\n', text[length - 1]);
	EXPECT_EQ(kt_lines_matching(text, "."),
		  kt_lines_matching(text, "^([9a] [0-9]+ -[0-9]+ [0-9a-f]+ [01]|d [0-9a-f]+ .*)$"));
}

TEST(files_are_limited)
{
	uint32_t gpu_id = kt_gpu(0)->id;
	int last;

	for (int i = 0; i < FILES_PER_PROCESS; i++)
		last = kt_smi_open(0);
	EXPECT_EQ(-ENOSPC, KT_IOCTL(SMI_EVENTS, smi_events, .gpuid = gpu_id));
	close(last);
	EXPECT_EQ(0, KT_IOCTL(SMI_EVENTS, smi_events, .gpuid = gpu_id));
}

TEST(a_device_reset_is_announced)
{
	int fd = kt_smi_open(KT_SMI(GPU_PRE_RESET) | KT_SMI(GPU_POST_RESET));
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	unsigned int before = 0, after = 0;
	char cause[64] = "";

	kt_model(0, "fault freeze-cp");
	kt_queue_destroy(queue);
	EXPECT_EQ(2, sscanf(kt_smi_line(fd, KT_DEADLINE_MS), "3 %x %63[^\n]", &before, cause));
	EXPECT_STREQ("the command processor does not answer", cause);
	EXPECT_EQ(1, sscanf(kt_smi_line(fd, KT_DEADLINE_MS), "4 %x", &after));
	EXPECT_EQ(before, after);
}

TEST_HARNESS_MAIN
