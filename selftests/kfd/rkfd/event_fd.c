// SPDX-License-Identifier: GPL-2.0
/* RKFD_IOC_EVENT_FD, with read, poll, epoll and io_uring. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "kt_event.h"
#include "kt_harness.h"

/* Returns the descriptor, or an error. */
static int open_event(uint32_t id, uint64_t age, uint32_t flags)
{
	struct rkfd_ioctl_event_fd_args args = { .last_event_age = age, .event_id = id,
						 .flags = flags };

	return kt_ioctl(RKFD_IOC_EVENT_FD, &args) ?: args.fd;
}

/* Returns the age, or an error. */
static int64_t read_age(int fd)
{
	uint64_t age;

	return read(fd, &age, sizeof(age)) == sizeof(age) ? (int64_t)age : -errno;
}

static int poll_for(int fd, int ms)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	poll(&entry, 1, ms);
	return entry.revents;
}

FIXTURE(file) {
	uint32_t id;
	int fd;
};

FIXTURE_SETUP(file)
{
	self->id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	self->fd = open_event(self->id, 0, RKFD_EVENT_FD_NONBLOCK);
	ASSERT_GE(self->fd, 0);
}

FIXTURE_TEARDOWN(file)
{
}

TEST_F(file, bad_arguments)
{
	uint32_t half;

	EXPECT_EQ(-EINVAL, open_event(self->id + 1, 0, 0));
	EXPECT_EQ(-EINVAL, open_event(self->id, 0, 2));
	EXPECT_EQ(FD_CLOEXEC, fcntl(self->fd, F_GETFD));

	KT_MUST(kt_event_set(self->id));
	EXPECT_EQ(-EINVAL, read(self->fd, &half, sizeof(half)) < 0 ? -errno : 0);
	EXPECT_EQ(-EFAULT, read(self->fd, kt_reserve(KT_PAGE), 8) < 0 ? -errno : 0);
	EXPECT_EQ(2, read_age(self->fd));
}

TEST_F(file, at_most_64_for_an_event)
{
	for (int i = 1; i < 64; i++)
		ASSERT_GE(open_event(self->id, 0, 0), 0);
	EXPECT_EQ(-ENOSPC, open_event(self->id, 0, 0));
	EXPECT_GE(open_event(kt_event(KFD_IOC_EVENT_SIGNAL, true), 0, 0), 0);
	close(self->fd);
	EXPECT_GE(open_event(self->id, 0, 0), 0);
}

TEST_F(file, follows_the_age)
{
	int twin = open_event(self->id, 0, 0);

	EXPECT_EQ(0, poll_for(self->fd, 0));
	EXPECT_EQ(-EAGAIN, read_age(self->fd));
	KT_MUST(kt_event_set(self->id));
	KT_MUST(kt_event_set(self->id));
	EXPECT_EQ(POLLIN, poll_for(self->fd, 0));
	EXPECT_EQ(3, read_age(self->fd));
	EXPECT_EQ(0, poll_for(self->fd, 0));

	EXPECT_EQ(3, read_age(twin));
	EXPECT_EQ(0, kt_event_wait(self->id, 0));
	EXPECT_EQ(POLLIN, poll_for(open_event(self->id, 2, 0), 0));
	EXPECT_EQ(0, poll_for(open_event(self->id, 3, 0), 0));
}

static void *destroy_soon(void *id)
{
	kt_sleep_ms(KT_QUIET_MS);
	KT_MUST(kt_event_destroy(*(uint32_t *)id));
	return NULL;
}

TEST_F(file, hangs_up_on_destroy)
{
	int blocking = open_event(self->id, 0, 0);
	pthread_t thread;

	pthread_create(&thread, NULL, destroy_soon, &self->id);
	EXPECT_EQ(-EIO, read_age(blocking));
	ASSERT_EQ(self->id, kt_event(KFD_IOC_EVENT_SIGNAL, true));
	KT_MUST(kt_event_set(self->id));
	EXPECT_EQ(POLLHUP, poll_for(self->fd, 0));
}

static int lend_file(void *shared)
{
	KT_STORE(*(int *)shared, open_event(kt_event(KFD_IOC_EVENT_SIGNAL, true), 0, 0));
	return pause();
}

TEST(file_outlives_its_process)
{
	char *baseline = kt_usage();
	int *theirs = kt_shared(sizeof(*theirs)), fd;
	pid_t child = kt_spawn(lend_file, theirs);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*theirs)));
	fd = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, child, 0), *theirs, 0);
	ASSERT_GE(fd, 0);
	kill(child, SIGKILL);
	EXPECT_EQ(POLLHUP, poll_for(fd, KT_DEADLINE_MS));
	close(fd);
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(epoll_reports_each_completion)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	uint64_t interrupts = kt_interrupt_info().interrupts;
	int loop = epoll_create1(0), fds[50];
	uint32_t ids[ARRAY_SIZE(fds)];

	for (uint32_t i = 0; i < ARRAY_SIZE(fds); i++) {
		struct epoll_event wanted = { .events = EPOLLIN | EPOLLET, .data.u32 = i };

		ids[i] = kt_event(KFD_IOC_EVENT_SIGNAL, true);
		fds[i] = open_event(ids[i], 0, RKFD_EVENT_FD_NONBLOCK);
		ASSERT_EQ(0, epoll_ctl(loop, EPOLL_CTL_ADD, fds[i], &wanted));
	}
	for (uint32_t n = 0; n < 2 * ARRAY_SIZE(fds); n++) {
		uint32_t i = n % ARRAY_SIZE(fds);
		struct epoll_event ready[2];

		kt_raise(queue, ids[i], ids[i]);
		kt_submit(queue);
		ASSERT_EQ(1, epoll_wait(loop, ready, 2, KT_DEADLINE_MS));
		EXPECT_EQ(i, ready[0].data.u32);
		EXPECT_EQ(2 + n / ARRAY_SIZE(fds), read_age(fds[i]));
	}
	EXPECT_GT(kt_interrupt_info().interrupts, interrupts);
}

/* Nobody is in WAIT_EVENTS, so only the open file can keep the watchdog running. */
TEST_F(file, is_woken_without_an_interrupt)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);

	kt_sleep_ms(KT_QUIET_MS);
	kt_model(0, "fault stall-ih");
	kt_raise(queue, self->id, self->id);
	kt_submit(queue);
	EXPECT_EQ(POLLIN, poll_for(self->fd, KT_DEADLINE_MS));
	kt_model(0, "clear");
}

static void *map_ring(int ring, off_t part)
{
	return mmap(NULL, KT_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
}

static uint64_t threads(void)
{
	char text[KT_PAGE];

	KT_MUST(kt_read_file(text, sizeof(text), "/proc/self/status"));
	return strtoull(strstr(text, "Threads:") + strlen("Threads:"), NULL, 10);
}

TEST_F(file, io_uring_needs_no_thread)
{
	struct io_uring_params params = { .flags = IORING_SETUP_NO_SQARRAY };
	int ring = syscall(SYS_io_uring_setup, 1, &params);
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct io_uring_sqe *request;
	struct io_uring_cqe *reply;
	uint64_t age = 0;
	void *rings;

	ASSERT_GE(ring, 0);
	rings = map_ring(ring, IORING_OFF_SQ_RING);
	request = map_ring(ring, IORING_OFF_SQES);
	reply = rings + params.cq_off.cqes;
	*request = (struct io_uring_sqe){
		.opcode = IORING_OP_READ,
		.fd = open_event(self->id, 0, 0),
		.addr = (uintptr_t)&age,
		.len = sizeof(age),
	};
	KT_STORE(*(uint32_t *)(rings + params.sq_off.tail), 1);
	ASSERT_EQ(1, syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0));
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_EQ(0, KT_LOAD(*(uint32_t *)(rings + params.cq_off.tail)));
	EXPECT_EQ(1, threads());

	kt_raise(queue, self->id, self->id);
	kt_submit(queue);
	ASSERT_EQ(0, syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0));
	EXPECT_EQ(sizeof(age), reply->res);
	EXPECT_EQ(2, age);
}

TEST_HARNESS_MAIN
