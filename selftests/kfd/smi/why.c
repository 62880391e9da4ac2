// SPDX-License-Identifier: GPL-2.0
/* Each verdict of "rkfd-smi why", by causing it. */
#include "kt_event.h"
#include "kt_harness.h"
#include "kt_smi.h"
#include "kt_svm.h"

/* Expects this verdict on the calling process, and a finding that matches the pattern. */
#define EXPECT_VERDICT(verdict, ...) do {						\
	const char *json = kt_run(NULL, "rkfd-smi why --json %d", getpid());		\
											\
	EXPECT_NE(NULL, strstr(json, "\"verdict\":\"" verdict "\",\"findings\""));	\
	EXPECT_EQ(1, kt_lines_matching(json, __VA_ARGS__));				\
} while (0)

FIXTURE(why) {
	struct kt_gpu *gpu;
	struct kt_queue *queue;
};

FIXTURE_SETUP(why)
{
	self->gpu = kt_gpu(0);
	self->queue = kt_queue(self->gpu, KT_AQL);
}

FIXTURE_TEARDOWN_PARENT(why)
{
	kt_model(0, "clear");
}

TEST_F(why, idle)
{
	ASSERT_EQ(0, kt_finish(self->queue));
	kt_waiter(kt_event(KFD_IOC_EVENT_SIGNAL, false), 0);
	EXPECT_VERDICT("idle", "\"findings\":\\[]");
}

TEST_F(why, running_kernel_with_a_barrier_behind_it)
{
	struct kt_queue *other = kt_queue(self->gpu, KT_AQL);
	struct kt_job job = kt_job_start(other, 1);

	kt_aql_barrier(self->queue, KT_AQL_AND, job.done, NULL, NULL);
	kt_submit(self->queue);
	EXPECT_VERDICT("running",
		       "\"queue_id\":1,[^}]*packet 0 is a dispatch of the kernel object at %p.*"
		       "\"barrier\"", kt_kernel(self->gpu, "churn"));
	EXPECT_EQ(0, kt_job_finish(&job));
}

static void *keep_busy(void *queue)
{
	while (!kt_finish(queue))
		;
	return NULL;
}

TEST_F(why, progressing)
{
	pthread_t thread;

	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(0, pthread_create(&thread, NULL, keep_busy, self->queue));
	EXPECT_VERDICT("progressing", "has moved on to packet [1-9]");
}

static void *pass_to_and_fro(void *queue)
{
	const size_t size = 2 * KT_MIB;
	char *memory = kt_managed(kt_gpu(0), size);

	do {
		kt_prefetch(memory, size, kt_gpu(0)->id);
		kt_fill(queue, (uintptr_t)memory, ++*memory, 4);
	} while (!kt_finish(queue));
	return NULL;
}

TEST_F(why, thrashing)
{
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, pass_to_and_fro, self->queue));
	ASSERT_TRUE(KT_EVENTUALLY(kt_svm_status(self->gpu).cpu_faults > 2));
	EXPECT_VERDICT("thrashing", "moved to VRAM .* back");
	EXPECT_EQ(1, kt_lines_matching(kt_run(NULL, "rkfd-smi"), "^%d +%u +off +1 ", getpid(),
				       self->gpu->id));
}

TEST_F(why, barriers_of_each_kind_of_queue)
{
	struct kt_queue *sdma = kt_queue(self->gpu, KT_SDMA), *pm4 = kt_queue(self->gpu, KT_PM4);
	struct kt_signal *open = kt_signal(self->gpu), *shut = kt_signal(self->gpu);

	open->value = 0;
	shut->value = 7;
	ASSERT_EQ(0, kt_finish(self->queue));
	kt_aql_barrier(self->queue, KT_AQL_AND, open, shut, NULL);
	kt_sdma_wait(sdma, (uintptr_t)&shut->value, 0);
	kt_pm4_wait(pm4, (uintptr_t)&shut->value, 0);
	kt_submit(self->queue);
	kt_submit(sdma);
	kt_submit(pm4);
	EXPECT_VERDICT("barrier",
		       "packet 1 is a barrier; the signal at %p is 0; the signal at %p is 7"
		       ".*byte 0 is a barrier; the word at %p is 7.*dword 0 is a barrier; the word at %p is 7",
		       open, shut, &shut->value, &shut->value);
	KT_STORE(shut->value, 0);
	EXPECT_EQ(0, kt_finish(self->queue));
}

TEST_F(why, unpublished_packet)
{
	self->queue->written++;
	kt_submit(self->queue);
	EXPECT_VERDICT("unpublished", "packet 0 is still INVALID");
}

TEST_F(why, paused)
{
	kt_job_start(self->queue, 1);
	ASSERT_EQ(0, kt_queue_update(self->queue, 0, 7));
	EXPECT_VERDICT("paused", "UPDATE_QUEUE at packet 0");
}

TEST_F(why, evicted)
{
	struct kt_job job = kt_job_start(self->queue, 1);
	int stall = kt_stall_userptr();

	EXPECT_VERDICT("evicted", "registered or managed memory");
	EXPECT_TRUE(kt_still(job.control));
	close(stall);
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_F(why, fault)
{
	uint64_t address = kt_cause_fault();

	EXPECT_VERDICT("fault", "page fault at %#lx .not-present", address);
	EXPECT_EQ(1, kt_lines_matching(kt_run(NULL, "rkfd-smi why %d", getpid()),
				       "^Process %d .why. was stopped by a GPU page fault",
				       getpid()));
}

TEST_F(why, bad_packet)
{
	uint64_t strays = kt_interrupt_info().strays;

	kt_aql_emit(self->queue, &(union kt_aql_packet){ .header = 0x7f });
	kt_submit(self->queue);
	ASSERT_TRUE(KT_EVENTUALLY(kt_interrupt_info().strays > strays));
	EXPECT_VERDICT("bad-packet", "refused a packet");
}

TEST_F(why, queue_reset)
{
	kt_job_start(self->queue, 1);
	kt_model(0, "fault ignore-preempt:pasid=%u", kt_pasid(self->gpu));
	kt_queue_update(self->queue, 0, 7);
	EXPECT_VERDICT("queue-reset", "was reset at packet 0");
}

TEST_F(why, device_that_hung_and_was_reset)
{
	uint32_t event = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);

	kt_job_start(self->queue, 1);
	kt_model(0, "fault freeze-cp");
	ASSERT_EQ(0, kt_event_wait(event, KT_DEADLINE_MS));
	ASSERT_EQ(0, kt_neighbour_finish(kt_neighbour_start(0)));
	EXPECT_VERDICT("hung-device", "hung and was reset");
}

/* The driver would soon end these troubles by itself, so it is told not to. */
FIXTURE(unaided) {
	char parameters[64];
};

FIXTURE_SETUP(unaided)
{
	char parameters[128];

	snprintf(self->parameters, sizeof(self->parameters), "%s", kt_present_parameters());
	snprintf(parameters, sizeof(parameters), "%s irq_recovery=0 hang_timeout_ms=60000",
		 self->parameters);
	kt_usage();
	kt_reload(parameters);
}

FIXTURE_TEARDOWN_PARENT(unaided)
{
	kt_model(0, "clear");
	kt_usage();
	kt_reload(self->parameters);
}

TEST_F(unaided, hung_device_and_lost_interrupts)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	uint64_t resets = kt_model_counter(0, "device_resets");
	struct kt_waiter *waiter = kt_waiter(job.done->event_id, 0);

	/* The kernel runs on, and only the driver's heartbeat shows that anything is wrong. */
	kt_model(0, "fault freeze-cp");
	EXPECT_VERDICT("hung-device", "does not answer");
	EXPECT_EQ(1, kt_lines_matching(kt_run(NULL, "rkfd-smi"), " unresponsive "));
	kt_model(0, "clear");

	kt_model(0, "fault drop-irq");
	KT_STORE(job.control->release, 1);
	ASSERT_TRUE(KT_EVENTUALLY(!KT_LOAD(job.done->value)));
	EXPECT_VERDICT("lost-interrupts", "marked event %u,", job.done->event_id);
	EXPECT_TRUE(kt_waiter_stays(waiter));
	EXPECT_EQ(resets, kt_model_counter(0, "device_resets"));
}

static void *keep_firing(void *event)
{
	while (!kt_event_set(*(uint32_t *)event))
		usleep(1000);
	return NULL;
}

/* What a busy process shows by chance: an event that is marked at every look, and yet fires. */
TEST_F(unaided, event_that_fires_is_not_lost)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint32_t event = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	pthread_t thread;

	kt_model(0, "fault drop-irq");
	kt_raise(queue, event, event);
	kt_submit(queue);
	ASSERT_TRUE(KT_EVENTUALLY(strstr(kt_run(NULL, "rkfd-smi --json"), "\"undelivered\":1,")));
	ASSERT_EQ(0, pthread_create(&thread, NULL, keep_firing, &event));
	EXPECT_VERDICT("idle", "\"notes\":\\[]");
	EXPECT_NE(NULL, strstr(kt_run(NULL, "rkfd-smi --json"), "\"undelivered\":1,"));
	EXPECT_EQ(0, kt_event_destroy(event));
	pthread_join(thread, NULL);
}

TEST_HARNESS_MAIN
