// SPDX-License-Identifier: GPL-2.0
/* Hardware that does not obey: a queue is reset first, and the device only if that fails. */
#include <glob.h>
#include <signal.h>

#include "kt_event.h"
#include "kt_harness.h"

#define KILL_LIMIT_MS 2000
/* A silent command processor gets ten times hang_timeout_ms. */
#define FROZEN_KILL_LIMIT_MS 9000
/* Several times hang_timeout_ms. */
#define LATE_MS 2500
#define DISPATCH_LIMIT_MS 500
#define DUMPS "/sys/class/devcoredump/devcd*/data"

/* Takes the dump that is there, if any: a device keeps only one. */
static bool take_dump(char *text, size_t size)
{
	glob_t dumps;

	if (glob(DUMPS, 0, NULL, &dumps))
		return false;
	kt_read_file(text, size, "%s", dumps.gl_pathv[0]);
	kt_write_file("1", "%s", dumps.gl_pathv[0]);
	globfree(&dumps);
	return true;
}

FIXTURE(hang) {
	uint64_t queue_resets, device_resets;
	char *usage;
	int log;
	char dump[KT_PAGE];
};

FIXTURE_SETUP(hang)
{
	ASSERT_TRUE(KT_EVENTUALLY(!take_dump(self->dump, sizeof(self->dump))));
	self->usage = kt_usage();
	self->queue_resets = kt_model_counter(0, "queue_resets");
	self->device_resets = kt_model_counter(0, "device_resets");
	self->log = kt_log_open();
}

FIXTURE_TEARDOWN_PARENT(hang)
{
	kt_model(0, "clear");
}

#define RESETS(kind) (kt_model_counter(0, #kind "_resets") - self->kind##_resets)

/* Whether the dump and the log both name what was reset, the process, the queue and the packet. */
static bool reported(FIXTURE_DATA(hang) *self, const char *what, pid_t pid, uint32_t queue,
		     uint64_t packet)
{
	char line[128], *log;

	snprintf(line, sizeof(line), "%s reset: .*: pid %d \"hang\" queue %u packet %lu$", what,
		 pid,
		 queue, packet);
	if (!KT_EVENTUALLY(take_dump(self->dump, sizeof(self->dump)) &&
			   kt_lines_matching(self->dump, "%s", line)))
		return false;
	log = kt_log_read(self->log);
	return kt_lines_matching(log, "%s", line) == 1;
}

static int wait_for_exception(uint32_t id, struct kfd_hsa_hw_exception_data *exception)
{
	struct kfd_event_data event = { .event_id = id };
	int result = kt_events_wait(&event, 1, true, KT_DEADLINE_MS);

	*exception = event.hw_exception_data;
	return result;
}

static int new_program(void *unused)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_buffer vram = kt_buffer(kt_gpu(0), KT_PAGE, KT_VRAM);
	struct kt_buffer host = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);

	kt_fill(queue, vram.address, 42, KT_PAGE);
	KT_MUST(kt_finish(queue));
	queue = kt_queue(kt_gpu(0), KT_SDMA);
	kt_copy(queue, host.address, vram.address, KT_PAGE);
	return kt_finish(queue) || kt_words_other_than(host.cpu, KT_PAGE, 42);
}

/* Leaves the driver nothing but a device reset to stop @pasid's waves. */
static void defy_resets(uint32_t pasid)
{
	kt_model(0, "fault ignore-preempt:pasid=%u", pasid);
	kt_model(0, "fault fail-queue-reset");
}

TEST_F(hang, queue_reset_spares_the_neighbours)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct kt_queue *sibling = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	uint32_t event = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	struct kt_job sibling_job = kt_job_start(sibling, 1), job;
	struct kfd_hsa_hw_exception_data exception;

	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, kt_finish(queue));
	job = kt_job_start(queue, 1);
	kt_model(0, "fault ignore-preempt:pasid=%u", kt_pasid(kt_gpu(0)));
	kt_queue_update(queue, 0, 7);
	EXPECT_TRUE(kt_still(job.control));
	kt_model(0, "clear");

	EXPECT_EQ(0, wait_for_exception(event, &exception));
	EXPECT_EQ(kt_gpu(0)->id, exception.gpu_id);
	EXPECT_EQ(KFD_HW_EXCEPTION_GPU_HANG, exception.reset_cause);
	EXPECT_EQ(1, RESETS(queue));
	EXPECT_EQ(0, RESETS(device));
	EXPECT_TRUE(reported(self, "queue", getpid(), queue->args.queue_id, job.packet));
	EXPECT_EQ(0, kt_queue_destroy(queue));
	EXPECT_EQ(0, kt_job_finish(&sibling_job));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_EQ(0, new_program(NULL));
}

/* Only the long run may count on that, so only it holds the driver to limits of time. */
static bool host_is_idle(void)
{
	return kt_count(false, true);
}

static int kill_in_time(pid_t pid, unsigned int limit_ms)
{
	uint64_t start = kt_now_ms();
	int status;

	kill(pid, SIGKILL);
	status = kt_join_within(pid, host_is_idle() ? limit_ms : 2 * KT_DEADLINE_MS);
	fprintf(stderr, "# the kill took %lu ms\n", kt_now_ms() - start);
	return status;
}

TEST_F(hang, kill_of_a_queue_that_ignores_preemption)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0), *victim = kt_neighbour_start(0);

	kt_model(0, "fault ignore-preempt:pasid=%u", victim->pasid);
	ASSERT_EQ(128 + SIGKILL, kill_in_time(victim->pid, KILL_LIMIT_MS));
	EXPECT_TRUE(kt_still(&victim->control));
	EXPECT_EQ(0, RESETS(device));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
	EXPECT_TRUE(kt_usage_returns_to(self->usage));
}

static int await_device_reset(void *unused)
{
	struct kfd_hsa_hw_exception_data exception;

	kt_buffer(kt_gpu(0), KT_PAGE, KT_VRAM);
	KT_MUST(wait_for_exception(kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false), &exception));
	return !exception.memory_lost || exception.gpu_id != kt_gpu(0)->id;
}

TEST_F(hang, device_reset_wakes_every_waiter)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0), *victim = kt_neighbour_start(0);
	pid_t watcher = kt_spawn(await_device_reset, NULL);

	ASSERT_TRUE(KT_EVENTUALLY(kt_asleep_in_wait(watcher) && kt_asleep_in_wait(neighbour->pid)));
	defy_resets(victim->pasid);
	ASSERT_EQ(128 + SIGKILL, kill_in_time(victim->pid, KILL_LIMIT_MS));
	/* The process is gone, so its pages are free for reuse. */
	EXPECT_TRUE(kt_still(&victim->control));
	EXPECT_EQ(0, kt_join(watcher));
	EXPECT_EQ(EIO, kt_join(neighbour->pid));
	EXPECT_TRUE(KT_EVENTUALLY(RESETS(device) == 1));
	EXPECT_TRUE(reported(self, "device", victim->pid, 0, 0));
	EXPECT_EQ(0, kt_join(kt_spawn(new_program, NULL)));
	EXPECT_TRUE(kt_usage_returns_to(self->usage));
}

/* The kernel takes the pages back when the call returns, whatever the GPU does. */
TEST_F(hang, pages_are_not_taken_from_a_running_kernel)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_control *control = kt_shared(KT_PAGE);
	void *alias = mremap(control, 0, KT_PAGE, MREMAP_MAYMOVE);

	kt_register(kt_gpu(0), alias, KT_PAGE);
	KT_LAUNCH(queue, "spin", 1, { (uintptr_t)alias });
	kt_submit(queue);
	ASSERT_TRUE(kt_beating(control));
	defy_resets(kt_pasid(kt_gpu(0)));
	ASSERT_EQ(0, munmap(alias, KT_PAGE));
	EXPECT_TRUE(kt_still(control));
	EXPECT_TRUE(KT_EVENTUALLY(RESETS(device) == 1));
}

static int look_around(void *unused)
{
	return kt_gpu_count() == 0 || !kt_node_property(kt_gpu_node(0), "simd_count") ||
	       KT_IOCTL(GET_VERSION, get_version);
}

TEST_F(hang, kill_with_the_device_frozen)
{
	struct kt_neighbour *first = kt_neighbour_start(0), *second = kt_neighbour_start(0);

	kt_model(0, "fault freeze-cp");
	kill(first->pid, SIGKILL);
	kt_sleep_ms(KT_QUIET_MS / 2);
	EXPECT_EQ(0, look_around(NULL));
	/* It did not have to wait for the recovery. */
	if (host_is_idle())
		EXPECT_EQ(0, RESETS(device));
	EXPECT_NE(-ETIMEDOUT, kill_in_time(second->pid, FROZEN_KILL_LIMIT_MS));
	EXPECT_EQ(128 + SIGKILL, kt_join(first->pid));
	EXPECT_TRUE(KT_EVENTUALLY(RESETS(device) == 1));
	EXPECT_EQ(0, kt_join(kt_spawn(new_program, NULL)));
}

TEST_F_TIMEOUT(hang, resets_in_a_row_leak_nothing, KT_LONG_TIMEOUT)
{
	unsigned int count = kt_count(2, 20);

	for (unsigned int i = 0; i < count; i++) {
		struct kt_neighbour *victim = kt_neighbour_start(0);

		if (i % 2)
			defy_resets(victim->pasid);
		else
			kt_model(0, "fault freeze-cp");
		ASSERT_EQ(128 + SIGKILL,
			  kill_in_time(victim->pid, i % 2 ? KILL_LIMIT_MS : FROZEN_KILL_LIMIT_MS));
		ASSERT_EQ(0, kt_join(kt_spawn(new_program, NULL)));
	}
	EXPECT_TRUE(KT_EVENTUALLY(RESETS(device) == count));
	EXPECT_TRUE(kt_usage_returns_to(self->usage));
}

static int thaw_later(void *unused)
{
	kt_sleep_ms(LATE_MS);
	kt_model(0, "clear freeze-cp");
	return 0;
}

static int flush_tlb(void *frozen)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);

	KT_MUST(kt_finish(queue));
	kt_model(0, "fault freeze-cp");
	KT_STORE(*(bool *)frozen, true);
	return kt_unmap(&buffer, kt_gpu(0)) || kt_finish(queue);
}

/* A flush, preemptions and the heartbeat all meet a command processor that answers late. */
TEST_F(hang, late_answer_costs_nothing)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_queue *copies = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_job job = kt_job_start(queue, 1);
	bool *frozen = kt_shared(sizeof(*frozen));
	pid_t flusher = kt_spawn(flush_tlb, frozen), thawer;

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*frozen)));
	thawer = kt_spawn(thaw_later, NULL);
	/* A change to pinned memory preempts both queues. */
	ASSERT_EQ(0, madvise(kt_buffer(kt_gpu(0), KT_PAGE, KT_USERPTR).cpu, KT_PAGE, MADV_DONTNEED));
	EXPECT_EQ(0, kt_join(thawer));
	ASSERT_EQ(0, RESETS(device));
	EXPECT_EQ(0, RESETS(queue));
	EXPECT_EQ(0, kt_join(flusher));
	EXPECT_EQ(0, kt_finish(copies));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

TEST_F(hang, no_dispatch_limit_by_default)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);

	kt_sleep_ms(kt_count(3 * DISPATCH_LIMIT_MS, KT_DEADLINE_MS));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_EQ(0, RESETS(queue));
}

FIXTURE(limited) {
	char parameters[64];
};

FIXTURE_SETUP(limited)
{
	char parameters[128];

	snprintf(self->parameters, sizeof(self->parameters), "%s", kt_present_parameters());
	snprintf(parameters, sizeof(parameters), "%s dispatch_timeout_ms=%u", self->parameters,
		 DISPATCH_LIMIT_MS);
	kt_usage();
	kt_reload(parameters);
}

FIXTURE_TEARDOWN_PARENT(limited)
{
	kt_usage();
	kt_reload(self->parameters);
}

/* Time spent idle, behind a barrier, paused or in earlier dispatches does not count. */
TEST_F(limited, only_a_long_dispatch_is_reset)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *blocked = kt_queue(gpu, KT_AQL), *paused = kt_queue(gpu, KT_AQL);
	struct kt_queue *busy = kt_queue(gpu, KT_AQL), *endless = kt_queue(gpu, KT_AQL);
	struct kt_buffer page = kt_buffer(gpu, KT_PAGE, KT_GTT);
	uint32_t event = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	struct kt_signal *gate = kt_signal(gpu);
	struct kt_job paused_job = kt_job_start(paused, 1), job;
	struct kfd_hsa_hw_exception_data exception;
	int log = kt_log_open();
	uint64_t start;

	ASSERT_EQ(0, kt_queue_update(paused, 0, 7));
	kt_aql_barrier(blocked, KT_AQL_AND, gate, NULL, NULL);
	kt_submit(blocked);
	for (start = kt_now_ms(); kt_now_ms() - start < 3 * DISPATCH_LIMIT_MS;) {
		KT_LAUNCH(busy, "count", 1, { page.address, 10000 });
		kt_submit(busy);
	}
	ASSERT_EQ(0, kt_finish(busy));
	KT_STORE(gate->value, 0);
	ASSERT_EQ(0, kt_finish(blocked));
	KT_STORE(paused_job.control->release, 1);
	ASSERT_EQ(0, kt_queue_update(paused, 100, 7));
	ASSERT_EQ(0, kt_job_finish(&paused_job));
	ASSERT_EQ(-ETIME, kt_event_wait(event, 0));

	start = kt_now_ms();
	job = kt_job_start(endless, 1);
	ASSERT_EQ(0, wait_for_exception(event, &exception));
	EXPECT_GE(kt_now_ms() - start, DISPATCH_LIMIT_MS);
	EXPECT_TRUE(kt_still(job.control));
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "queue reset: .* queue %u packet 0$",
				       endless->args.queue_id));
	EXPECT_EQ(0, kt_finish(busy));
}

/* Here a hung queue is waited for until the test lets it go. */
FIXTURE(no_timeout) {
	char parameters[64];
};

FIXTURE_SETUP(no_timeout)
{
	char parameters[128];

	snprintf(self->parameters, sizeof(self->parameters), "%s", kt_present_parameters());
	snprintf(parameters, sizeof(parameters), "%s hang_timeout_ms=300000", self->parameters);
	kt_usage();
	kt_reload(parameters);
}

FIXTURE_TEARDOWN_PARENT(no_timeout)
{
	kt_model(0, "clear");
	kt_usage();
	kt_reload(self->parameters);
}

/* Takes a queue, a translation and pinned pages away, each of which needs the hardware's word. */
static int use_every_call(void)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_buffer pinned = kt_buffer(kt_gpu(0), KT_PAGE, KT_USERPTR);
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_job job = kt_job_start(queue, 1);

	KT_MUST(kt_unmap(&buffer, kt_gpu(0)));
	KT_MUST(kt_map(&buffer, kt_gpu(0)));
	KT_MUST(madvise(pinned.cpu, KT_PAGE, MADV_DONTNEED));
	KT_MUST(kt_queue_update(queue, 0, 7));
	KT_MUST(kt_queue_update(queue, 100, 7));
	return kt_job_finish(&job) || kt_queue_destroy(queue) || new_program(NULL);
}

/* Nobody else exits meanwhile: the kernel has an exit wait for all MMU notifiers under way. */
TEST_F(no_timeout, nobody_waits_for_the_hung_queue_of_another)
{
	uint64_t resets = kt_model_counter(0, "queue_resets");
	struct kt_neighbour *victim = kt_neighbour_start(0), *newcomer;

	kt_model(0, "fault ignore-preempt:pasid=%u", victim->pasid);
	kill(victim->pid, SIGKILL);
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_EQ(0, use_every_call());
	/* Nor does it keep the slots from being shared. */
	EXPECT_TRUE(kt_overcrowd(0));
	newcomer = kt_neighbour_start(0);

	EXPECT_TRUE(kt_beating(&victim->control));
	EXPECT_EQ(resets, kt_model_counter(0, "queue_resets"));
	kt_model(0, "clear");
	EXPECT_EQ(128 + SIGKILL, kt_join(victim->pid));
	EXPECT_EQ(0, kt_neighbour_finish(newcomer));
}

TEST_HARNESS_MAIN
