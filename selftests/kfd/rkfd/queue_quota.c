// SPDX-License-Identifier: GPL-2.0
/* One user takes all that a GPU's scheduler will give, and another still runs a small job. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "kt_harness.h"
#include "kt_smi.h"

#define GREEDY 2001
#define MODEST 2002
#define MAX_TAKERS 256

/* What the greedy user's processes have got. */
struct haul {
	unsigned int (*take)(int *error);
	unsigned int total, reports;
	int error;
};

FIXTURE(quota) {
	struct haul *haul;
	pid_t takers[MAX_TAKERS];
	unsigned int count;
	char *usage;
	int log;
};

FIXTURE_SETUP(quota)
{
	self->haul = kt_shared(sizeof(*self->haul));
	self->usage = kt_usage();
	self->log = kt_log_open();
}

FIXTURE_TEARDOWN(quota)
{
	for (unsigned int i = 0; i < self->count; i++)
		kill(self->takers[i], SIGKILL);
	for (unsigned int i = 0; i < self->count; i++)
		kt_join(self->takers[i]);
	EXPECT_TRUE(kt_usage_returns_to(self->usage));
}

static int take_and_keep(void *argument)
{
	struct haul *haul = argument;

	kt_become_user(GREEDY);
	/* The change of user has cleared this. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	haul->total += haul->take(&haul->error);
	KT_STORE(haul->reports, haul->reports + 1);
	return pause();
}

/* Has up to @most processes take their part, until one is refused. Returns the sum. */
static unsigned int take_all(FIXTURE_DATA(quota) *self, unsigned int (*take)(int *),
			     unsigned int most)
{
	self->haul->take = take;
	while (!self->haul->error && self->count < most) {
		self->takers[self->count++] = kt_spawn(take_and_keep, self->haul);
		if (!KT_EVENTUALLY(KT_LOAD(self->haul->reports) == self->count))
			kt_die("process %u of the greedy user is stuck", self->count);
	}
	return self->haul->total;
}

static int small_job(void *unused)
{
	struct kt_queue *queue, *copies;

	kt_become_user(MODEST);
	queue = kt_queue(kt_gpu(0), KT_AQL);
	copies = kt_queue(kt_gpu(0), KT_SDMA);
	kt_smi_open(0);
	KT_MUST(KT_IOCTL(ALLOC_QUEUE_GWS, alloc_queue_gws, queue->args.queue_id, 1));
	return kt_finish(queue) || kt_finish(copies);
}

#define EXPECT_FAIR(expected_error, unit) do {						\
	EXPECT_EQ(expected_error, self->haul->error);					\
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(self->log), "uid %u has [0-9]+ " unit,	\
				       GREEDY));					\
	EXPECT_EQ(0, kt_join(kt_spawn(small_job, NULL)));				\
} while (0)

static unsigned int take_process(int *error)
{
	*error = open("/dev/kfd", O_RDWR) < 0 ? -errno : 0;
	return !*error;
}

TEST_F(quota, processes)
{
	EXPECT_EQ(239, take_all(self, take_process, MAX_TAKERS));
	EXPECT_FAIR(-ENOMEM, "processes");
}

/* The driver does not mind that they all have one ring, since they get no work. */
static unsigned int take_queues(int *error)
{
	struct kt_queue queue;
	unsigned int count = 0;

	kt_queue_prepare(&queue, kt_gpu(0), KT_PM4);
	while (count < 700 && !(*error = kt_ioctl(AMDKFD_IOC_CREATE_QUEUE, &queue.args)))
		/* Most are paused, since the debug kernel is too slow to poll thousands. */
		queue.args.queue_percentage = ++count < 32 ? 100 : 0;
	return count;
}

TEST_F(quota, queues)
{
	EXPECT_EQ(3968, take_all(self, take_queues, MAX_TAKERS));
	EXPECT_FAIR(-ENOMEM, "queues");
}

static unsigned int take_gws(int *error)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

	*error = KT_IOCTL(ALLOC_QUEUE_GWS, alloc_queue_gws, queue->args.queue_id,
			  kt_node_property(kt_gpu(0)->node, "num_gws"));
	return !*error;
}

TEST_F(quota, gws)
{
	EXPECT_EQ(1, take_all(self, take_gws, MAX_TAKERS));
	EXPECT_EQ(1, kt_lines_matching(kt_usage(), "^gws 60$"));
	EXPECT_FAIR(-ENOMEM, "GWS");
}

static unsigned int take_smi_files(int *error)
{
	unsigned int count = 0;

	while (count < 16 && !(*error = KT_IOCTL(SMI_EVENTS, smi_events, .gpuid = kt_gpu(0)->id)))
		count++;
	return count;
}

TEST_F(quota, smi_files)
{
	EXPECT_EQ(960, take_all(self, take_smi_files, MAX_TAKERS));
	EXPECT_FAIR(-ENOSPC, "files");
}

#define BUSY_PROCESSES 16
#define BUSY_QUEUES 32

static unsigned int take_slots(int *error)
{
	struct kt_buffer never = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_PM4), queue;

	kt_pm4_wait(first, never.address, 1);
	kt_submit(first);
	queue = *first;
	queue.args.queue_priority = KFD_MAX_QUEUE_PRIORITY;
	for (int i = 1; i < BUSY_QUEUES; i++)
		KT_MUST(kt_ioctl(AMDKFD_IOC_CREATE_QUEUE, &queue.args));
	return BUSY_QUEUES;
}

/* Each is made afresh, so each has to wait for a slot. Counts those that went first. */
static int count_overtakers(void *fewest)
{
	for (int i = 0; i < 5; i++) {
		struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
		uint64_t before;

		KT_MUST(kt_queue_update(queue, 100, 0));
		before = kt_model_counter(0, "preemptions");
		KT_MUST(kt_finish(queue));
		before = kt_model_counter(0, "preemptions") - before;
		if (before < *(uint64_t *)fewest)
			*(uint64_t *)fewest = before;
		KT_MUST(kt_queue_destroy(queue));
	}
	return 0;
}

/* In a plain queue, nearly all of the other user's would have their turn first. */
TEST_F(quota, slots)
{
	unsigned int queues = take_all(self, take_slots, BUSY_PROCESSES);
	uint64_t *fewest = kt_shared(sizeof(*fewest));

	*fewest = UINT64_MAX;
	EXPECT_EQ(0, kt_join(kt_spawn(count_overtakers, fewest)));
	EXPECT_LT(*fewest, queues / 2);
	EXPECT_EQ(0, kt_join(kt_spawn(small_job, NULL)));
}

TEST_HARNESS_MAIN
