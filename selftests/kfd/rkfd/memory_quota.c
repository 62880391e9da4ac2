// SPDX-License-Identifier: GPL-2.0
/* One user takes all the memory that the driver will give, and another still runs a small job. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>

#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_smi.h"

#define GREEDY 2001
#define MODEST 2002
#define MOST_RAM (2048 * KT_MIB)

struct greed {
	int (*take)(struct greed *greed);
	uint64_t bytes;
	int error;
	bool done;
};

FIXTURE(quota) {
	struct greed *greed;
	uint64_t ram;
	char *usage;
	pid_t pid;
	int log;
};

FIXTURE_SETUP(quota)
{
	self->ram = get_phys_pages() * KT_PAGE;
	if (self->ram > MOST_RAM)
		SKIP(return, "there is too much RAM to fill");
	self->greed = kt_shared(sizeof(*self->greed));
	self->usage = kt_usage();
	self->log = kt_log_open();
}

FIXTURE_TEARDOWN(quota)
{
	if (!self->pid)
		return;
	kill(self->pid, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join_within(self->pid, 10 * KT_DEADLINE_MS));
	EXPECT_TRUE(kt_usage_returns_to(self->usage));
}

static int take_and_keep(void *argument)
{
	struct greed *greed = argument;

	kt_become_user(GREEDY);
	/* The change of user has cleared this. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	greed->error = greed->take(greed);
	KT_STORE(greed->done, true);
	return pause();
}

static void take_all(FIXTURE_DATA(quota) *self, int (*take)(struct greed *))
{
	self->greed->take = take;
	self->pid = kt_spawn(take_and_keep, self->greed);
	while (!KT_LOAD(self->greed->done))
		if (kt_join_within(self->pid, 20) != -ETIMEDOUT)
			kt_die("the greedy user's process has died");
}

static int small_job(void *unused)
{
	struct kt_buffer host, vram;
	struct kt_queue *queue;

	kt_become_user(MODEST);
	queue = kt_queue(kt_gpu(0), KT_AQL);
	host = kt_buffer(kt_gpu(0), 4 * KT_MIB, KT_GTT);
	vram = kt_buffer(kt_gpu(0), 4 * KT_MIB, KT_VRAM);
	kt_fill(queue, vram.address, 7, KT_PAGE);
	kt_copy(queue, host.address, vram.address, KT_PAGE);
	return kt_finish(queue) || kt_words_other_than(host.cpu, KT_PAGE, 7);
}

static int take_gtt(struct greed *greed)
{
	struct kt_buffer buffer;
	int error = 0;

	for (size_t size = 256 * KT_MIB; size >= KT_PAGE; size /= 16)
		while (!(error = kt_alloc(&buffer, kt_gpu(0), size, KT_GTT)))
			greed->bytes += size;
	return error;
}

TEST_F_TIMEOUT(quota, gtt, KT_LONG_TIMEOUT)
{
	take_all(self, take_gtt);
	EXPECT_EQ(-ENOMEM, self->greed->error);
	EXPECT_LE(self->ram / 4 * 3 - KT_MIB, self->greed->bytes);
	EXPECT_LE(1, kt_lines_matching(kt_log_read(self->log), "uid %u has [0-9]+ bytes of GTT",
				       GREEDY));
	EXPECT_EQ(0, kt_join(kt_spawn(small_job, NULL)));
}

/* Each page needs two tables of its own. Without a limit, it stops at a quarter of RAM. */
static int take_page_tables(struct greed *greed)
{
	const uint64_t most = get_phys_pages() * KT_PAGE / 4;
	struct kt_gpu *gpu = kt_gpu(0);
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.size = KT_PAGE, .gpu_id = gpu->id, .flags = KT_VRAM,
	};
	int error = 0;

	for (; !error && greed->bytes < most; greed->bytes += 2 * KT_PAGE) {
		args.va_addr += 1ul << 30;
		error = kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args) ?:
			kt_map(&(struct kt_buffer){ .handle = args.handle }, gpu);
	}
	return error;
}

TEST_F_TIMEOUT(quota, page_tables, KT_LONG_TIMEOUT)
{
	char status[KT_PAGE];
	const char *line;

	take_all(self, take_page_tables);
	EXPECT_EQ(-ENOMEM, self->greed->error);
	EXPECT_LE(self->ram / 20, self->greed->bytes);
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(self->log),
				       "uid %u has [0-9]+ bytes of page tables", GREEDY));
	EXPECT_EQ(0, kt_join(kt_spawn(small_job, NULL)));

	/* The OOM killer adds this figure to the process's score. */
	ASSERT_EQ(0, kt_read_file(status, sizeof(status), "/proc/%d/status", self->pid));
	ASSERT_NE(NULL, line = strstr(status, "VmPTE:"));
	EXPECT_LE(self->greed->bytes, strtoull(line + strlen("VmPTE:"), NULL, 10) * KT_KIB);
}

TEST_HARNESS_MAIN
