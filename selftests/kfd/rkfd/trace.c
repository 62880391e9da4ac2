// SPDX-License-Identifier: GPL-2.0
/* The trace events, and filtering them by process and GPU. */
#include <fcntl.h>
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
}

static void start(const char *field, unsigned int value)
{
	char filter[64];

	snprintf(filter, sizeof(filter), "%s == %u", field, value);
	KT_MUST(kt_write_file(filter, INSTANCE "/events/rkfd/filter"));
	KT_MUST(kt_write_file("1", INSTANCE "/events/rkfd/enable"));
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
	EXPECT_EQ(2, kt_lines_matching(text, "wait_(sleep|wake): .* first_event_id=%u events=1$", id));
	EXPECT_EQ(1, kt_lines_matching(text, "ring_entry: .* source=181 context=%#x$", id));
	EXPECT_EQ(1, kt_lines_matching(text, "event_signal: gpu_id=%u .* event_id=%u age=2$", gpu, id));
	EXPECT_EQ(1, kt_lines_matching(text, "event_signal: gpu_id=0 .* event_id=%u age=3$", id));
	EXPECT_EQ(0, kt_lines_matching(text, "tgid=%d( |$)", other));
}

TEST_F(trace, leaves_out_other_gpus)
{
	start("gpu_id", self->gpu->id + 1);
	ASSERT_EQ(0, run_a_job(NULL));
	EXPECT_EQ(0, kt_lines_matching(stop(), "gpu_id="));
}

TEST_F(trace, page_fault)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	uint32_t faults = kt_event(KFD_IOC_EVENT_MEMORY, false);
	void *hole = kt_reserve(KT_PAGE);

	start("gpu_id", self->gpu->id);
	kt_fill(queue, (uintptr_t)hole, 0, 4);
	kt_submit(queue);
	ASSERT_EQ(0, kt_event_wait(faults, KT_DEADLINE_MS));
	EXPECT_EQ(1, kt_lines_matching(stop(), "page_fault: .* tgid=%d address=%p$", getpid(), hole));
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
	KT_STORE(control->release, 1);
	EXPECT_EQ(0, kt_finish(queue));
	EXPECT_EQ(1, control->finished);
}

TEST_HARNESS_MAIN
