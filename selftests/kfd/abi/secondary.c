// SPDX-License-Identifier: GPL-2.0
/* The further contexts that CREATE_PROCESS gives to one address space. */
#include <sys/mman.h>

#include "internal.h"
#include "kt_harness.h"
#include "kt_svm.h"

/* Has the library use a new secondary context. Returns what it had used, for going back. */
static struct kt_process enter_secondary(void)
{
	struct kt_process before = kt_process;

	kt_process = (struct kt_process){ .fd = -1 };
	KT_MUST(kt_ioctl(AMDKFD_IOC_CREATE_PROCESS, NULL));
	return before;
}

TEST(has_its_own_names_and_queues)
{
	struct kt_queue *first = kt_queue(kt_gpu(0), KT_AQL), *second;
	struct kt_job job = kt_job_start(first, 1), other;
	uint32_t event = kt_event(KFD_IOC_EVENT_SIGNAL, false);
	struct kt_process primary = enter_secondary();

	EXPECT_RESULT("event", -EINVAL, KT_IOCTL(SET_EVENT, set_event, .event_id = event));
	EXPECT_RESULT("queue", -EINVAL, kt_queue_destroy(first));
	EXPECT_NE(0, KT_IOCTL(ACQUIRE_VM, acquire_vm, .gpu_id = first->gpu->id,
			      .drm_fd = first->gpu->render_fd));
	second = kt_queue(kt_gpu(0), KT_AQL);
	EXPECT_VALUE("queue_id", 0, second->args.queue_id);
	other = kt_job_start(second, 1);
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_EQ(0, kt_job_finish(&other));

	kt_process = primary;
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST(lacks_what_follows_the_address_space)
{
	void *memory = kt_anonymous(KT_PAGE);
	struct kt_buffer buffer;

	enter_secondary();
	EXPECT_RESULT("again", -EINVAL, kt_ioctl(AMDKFD_IOC_CREATE_PROCESS, NULL));
	EXPECT_RESULT("userptr", -EOPNOTSUPP, kt_alloc(&buffer, kt_gpu(0), KT_PAGE, KT_USERPTR));
	EXPECT_RESULT("svm", -EOPNOTSUPP, KT_SVM_SET(memory, KT_PAGE, KT_ATTR(GRANULARITY, 0)));
	EXPECT_RESULT("debug", -EOPNOTSUPP, KT_IOCTL(DBG_TRAP, dbg_trap, .pid = getpid()));
}

TEST(ends_with_its_file)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1), other;
	struct kt_process primary = enter_secondary();

	other = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	/* A mapping would keep the file open. */
	munmap(kt_gpu(0)->doorbells, 2 * KT_PAGE);
	close(kt_fd());
	EXPECT_TRUE(kt_still(other.control));
	kt_process = primary;
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_HARNESS_MAIN
