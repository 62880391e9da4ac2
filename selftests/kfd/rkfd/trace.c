// SPDX-License-Identifier: GPL-2.0
/* The trace events, and filtering them by process and GPU. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "kt_event.h"
#include "kt_harness.h"

/* An instance leaves the system's own trace alone. */
#define INSTANCE "/sys/kernel/tracing/instances/rkfd-selftest"

FIXTURE(trace) {
	struct kt_gpu *gpu;
};

FIXTURE_SETUP(trace)
{
	self->gpu = kt_gpu(0);
	ASSERT_EQ(0, mkdir(INSTANCE, 0700));
}

FIXTURE_TEARDOWN_PARENT(trace)
{
	rmdir(INSTANCE);
	kt_model(0, "clear");
}

static void start_with(const char *filter)
{
	KT_MUST(kt_write_file(filter, INSTANCE "/events/rkfd/filter"));
	KT_MUST(kt_write_file("1", INSTANCE "/events/rkfd/enable"));
}

static void start(const char *field, unsigned int value)
{
	char filter[64];

	snprintf(filter, sizeof(filter), "%s == %u", field, value);
	start_with(filter);
}

static char *stop(void)
{
	static char text[256 * KT_KIB];
	size_t length = 0;
	ssize_t got;
	int fd;

	KT_MUST(kt_write_file("0", INSTANCE "/events/rkfd/enable"));
	fd = open(INSTANCE "/trace", O_RDONLY);
	while ((got = read(fd, text + length, sizeof(text) - 1 - length)) > 0)
		length += got;
	close(fd);
	text[length] = '\0';
	return text;
}

static int run_a_job(void *unused)
{
	return kt_finish(kt_queue(kt_gpu(0), KT_SDMA));
}

TEST_F(trace, follows_one_process)
{
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true), gpu = self->gpu->id;
	struct kt_queue *queue;
	pid_t me = getpid(), other;
	char *text;

	start("tgid", me);
	queue = kt_queue(self->gpu, KT_PM4);
	ASSERT_GE(kt_wake_sleeper(queue, id), 0);
	KT_MUST(kt_event_set(id));
	KT_MUST(KT_IOCTL(SET_TRAP_HANDLER, set_trap_handler, .gpu_id = gpu));
	KT_MUST(kt_queue_destroy(queue));
	kt_event_set(0);
	other = kt_spawn(run_a_job, NULL);
	ASSERT_EQ(0, kt_join(other));
	text = stop();

	EXPECT_EQ(2, kt_lines_matching(text, "ioctl_enter: tgid=%d number=0x0a$", me));
	EXPECT_EQ(1, kt_lines_matching(text, "ioctl_exit: tgid=%d number=0x0a result=-22$", me));
	EXPECT_EQ(2, kt_lines_matching(text, "queue_map: gpu_id=%u tgid=%d queue_id=%u ", gpu, me,
				       queue->args.queue_id));
	EXPECT_EQ(2, kt_lines_matching(text, "queue_unmap: gpu_id=%u tgid=%d ", gpu, me));
	EXPECT_EQ(2, kt_lines_matching(text, "(evict|restore): gpu_id=%u tgid=%d$", gpu, me));
	EXPECT_EQ(2,
		  kt_lines_matching(text, "wait_(sleep|wake): .* first_event_id=%u events=1$", id));
	EXPECT_EQ(1, kt_lines_matching(text, "ring_entry: .* source=181 context=%#x$", id));
	EXPECT_EQ(1, kt_lines_matching(text, "event_signal: gpu_id=%u .* event_id=%u age=2$", gpu,
				       id));
	EXPECT_EQ(1, kt_lines_matching(text, "event_signal: gpu_id=0 .* event_id=%u age=3$", id));
	EXPECT_EQ(0, kt_lines_matching(text, "tgid=%d( |$)", other));
}

TEST_F(trace, leaves_out_other_gpus)
{
	start("gpu_id", self->gpu->id + 1);
	ASSERT_EQ(0, run_a_job(NULL));
	EXPECT_EQ(0, kt_lines_matching(stop(), ": rkfd_"));
}

TEST_F(trace, filters_by_process_and_gpu_at_once)
{
	char filter[64], *text;

	snprintf(filter, sizeof(filter), "tgid == %d && gpu_id == %u", getpid(), self->gpu->id);
	start_with(filter);
	ASSERT_EQ(0, kt_join(kt_spawn(run_a_job, NULL)));
	ASSERT_EQ(0, run_a_job(NULL));
	text = stop();
	EXPECT_EQ(1, kt_lines_matching(text, "queue_map: "));
	EXPECT_EQ(kt_lines_matching(text, ": rkfd_"),
		  kt_lines_matching(text, ": gpu_id=%u tgid=%d( |$)", self->gpu->id, getpid()));
}

/* Time is too noisy to test, so this counts what would cost it. */
TEST_F(trace, one_gpu_costs_the_other_nothing)
{
	static const char *const counters[] = { "register_reads", "queue_maps", "preemptions" };
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	uint64_t before[ARRAY_SIZE(counters)];
	struct kt_queue *queue;
	struct kt_job job;
	char *text;

	if (kt_gpu_count() < 2)
		SKIP(return, "needs two GPUs");
	queue = kt_queue(kt_gpu(1), KT_PM4);
	job = kt_job_start(kt_queue(kt_gpu(1), KT_AQL), 1);
	ASSERT_EQ(0, kt_finish(queue));
	for (int i = 0; i < ARRAY_SIZE(counters); i++)
		before[i] = kt_model_counter(1, counters[i]);

	start("gpu_id", self->gpu->id);
	ASSERT_EQ(0, run_a_job(NULL));
	for (int i = 0; i < 20; i++)
		ASSERT_GE(kt_wake_sleeper(queue, id), 0);
	text = stop();

	for (int i = 0; i < ARRAY_SIZE(counters); i++) {
		EXPECT_EQ(before[i], kt_model_counter(1, counters[i]))
			TH_LOG("in %s", counters[i]);
	}
	EXPECT_EQ(1, kt_lines_matching(text, "queue_map: "));
	EXPECT_EQ(kt_lines_matching(text, ": rkfd_"),
		  kt_lines_matching(text, ": gpu_id=%u ", self->gpu->id));
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_F(trace, interrupt_comes_before_its_entry)
{
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	struct kt_queue *queue = kt_queue(self->gpu, KT_PM4);
	char *interrupt;

	start("gpu_id", self->gpu->id);
	/* On a busy host the watchdog may get to one entry first. */
	for (int i = 0; i < 10; i++)
		ASSERT_GE(kt_wake_sleeper(queue, id), 0);
	interrupt = strstr(stop(), "rkfd_interrupt: ");
	ASSERT_NE(NULL, interrupt);
	EXPECT_NE(NULL, strstr(interrupt, "rkfd_ring_entry: "));
}

TEST_F(trace, preemption)
{
	char *text;

	start("gpu_id", self->gpu->id);
	ASSERT_TRUE(kt_overcrowd(0));
	text = stop();
	EXPECT_LT(0, kt_lines_matching(text, "queue_preempt: .* tgid=%d queue_id=", getpid()));
}

TEST_F(trace, eviction)
{
	void *memory = mmap(NULL, KT_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			    0);
	struct kt_buffer buffer = kt_register(self->gpu, memory, KT_PAGE);
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	char *evict;

	start("tgid", getpid());
	ASSERT_EQ(0, madvise(memory, KT_PAGE, MADV_DONTNEED));
	kt_fill(queue, buffer.address, 1, KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	evict = strstr(stop(), "rkfd_evict: ");
	ASSERT_NE(NULL, evict);
	EXPECT_NE(NULL, strstr(evict, "rkfd_restore: "));
}

TEST_F(trace, resets)
{
	uint32_t exceptions = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	char *text;

	kt_job_start(queue, 1);
	start("tgid", getpid());
	kt_model(0, "fault ignore-preempt");
	kt_model(0, "fault fail-queue-reset");
	kt_queue_update(queue, 0, 7);
	ASSERT_EQ(0, kt_event_wait(exceptions, KT_DEADLINE_MS));
	text = stop();
	EXPECT_EQ(1, kt_lines_matching(text, "queue_reset: gpu_id=%u ", self->gpu->id));
	EXPECT_EQ(1, kt_lines_matching(text, "device_reset: gpu_id=%u ", self->gpu->id));
	EXPECT_EQ(0, kt_join(kt_spawn(run_a_job, NULL)));
}

TEST_F(trace, page_fault)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	uint32_t faults = kt_event(KFD_IOC_EVENT_MEMORY, false);
	void *hole = kt_reserve(KT_PAGE);

	start("gpu_id", self->gpu->id);
	kt_allow_vm_faults();
	kt_fill(queue, (uintptr_t)hole, 0, 4);
	kt_submit(queue);
	ASSERT_EQ(0, kt_event_wait(faults, KT_DEADLINE_MS));
	EXPECT_EQ(1,
		  kt_lines_matching(stop(), "page_fault: .* tgid=%d address=%p$", getpid(), hole));
}

TEST_F(trace, may_stop_under_running_work)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	struct kt_buffer buffer = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
	struct kt_control *control = buffer.cpu;

	start("gpu_id", self->gpu->id);
	KT_LAUNCH(queue, "spin", 1, { buffer.address });
	kt_submit(queue);
	ASSERT_TRUE(kt_beating(control));
	stop();
	ASSERT_EQ(0, rmdir(INSTANCE));
	ASSERT_TRUE(kt_beating(control));
	KT_STORE(control->release, 1);
	EXPECT_EQ(0, kt_finish(queue));
	EXPECT_EQ(1, control->finished);
}

TEST_F(trace, read_only_userptr_is_mapped_read_only_for_dma)
{
	struct kt_buffer buffer;
	char *text;

	/* No other mapping of the test is of one page and read-only. */
	KT_MUST(kt_write_file("1", INSTANCE "/events/dma/dma_map_phys/enable"));
	buffer = kt_buffer(self->gpu, KT_PAGE, KT_USERPTR & ~KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE);
	KT_MUST(kt_write_file("0", INSTANCE "/events/dma/dma_map_phys/enable"));
	text = stop();
	EXPECT_EQ(1, kt_lines_matching(text, "-%d .*dir=TO_DEVICE .*size=%zu ", getpid(), buffer.size))
		TH_LOG("%s", text);
}

TEST_HARNESS_MAIN
