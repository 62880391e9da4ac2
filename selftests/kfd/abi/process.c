// SPDX-License-Identifier: GPL-2.0
/* A context belongs to an address space: close, fork, exec, threads, namespaces and death. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "kt_harness.h"

#define DOORBELLS_SIZE (2 * KT_PAGE)
#define THREADS 4

/* Copies a pattern through VRAM, in whatever context the caller has. */
static int copy_something(void *seed)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct kt_buffer host = kt_buffer(gpu, 2 * KT_PAGE, KT_USERPTR);
	struct kt_buffer vram = kt_buffer(gpu, KT_PAGE, KT_VRAM);

	kt_pattern_fill(host.cpu, KT_PAGE, (uintptr_t)seed);
	kt_copy(queue, vram.address, host.address, KT_PAGE);
	kt_copy(queue, host.address + KT_PAGE, vram.address, KT_PAGE);
	return kt_finish(queue) || kt_pattern_errors(host.cpu + KT_PAGE, KT_PAGE, (uintptr_t)seed);
}

TEST(opens_share_a_context)
{
	uint32_t event = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	int second = open("/dev/kfd", O_RDWR);

	EXPECT_RESULT("set", 0, kt_ioctl_on(second, AMDKFD_IOC_SET_EVENT,
					    &(struct kfd_ioctl_set_event_args){ event }));
	EXPECT_RESULT("wait", 0, kt_event_wait(event, 0));
}

TEST(close_ends_nothing)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	int fd = kt_fd();

	close(fd);
	close(kt_gpu(0)->render_fd);
	EXPECT_TRUE(kt_beating(job.control));
	ASSERT_EQ(fd, dup2(open("/dev/kfd", O_RDWR), fd));
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

struct inheritance {
	int fd;
	struct kt_queue parent_queue;
	uint64_t handle;
	uint32_t event;
	int ioctl, mmap, doorbell, destroy, free, set, own_work;
};

static int try_inheritance(void *argument)
{
	struct inheritance *it = argument;
	struct kfd_ioctl_destroy_queue_args destroy = { it->parent_queue.args.queue_id };
	void *doorbells = (void *)((uintptr_t)it->parent_queue.doorbell & -KT_PAGE);

	it->doorbell = msync(doorbells, KT_PAGE, MS_ASYNC) ? -errno : 0;
	it->ioctl = kt_ioctl_on(it->fd, AMDKFD_IOC_DESTROY_QUEUE, &destroy);
	it->mmap = mmap(NULL, DOORBELLS_SIZE, PROT_WRITE, MAP_SHARED, it->fd,
			it->parent_queue.args.doorbell_offset & -DOORBELLS_SIZE) == MAP_FAILED ?
		   -errno : 0;

	/* The parent's numbers mean nothing in the context of a fresh open. */
	kt_gpu(0);
	it->destroy = kt_ioctl(AMDKFD_IOC_DESTROY_QUEUE, &destroy);
	it->free = KT_IOCTL(FREE_MEMORY_OF_GPU, free_memory_of_gpu, .handle = it->handle);
	it->set = KT_IOCTL(SET_EVENT, set_event, .event_id = it->event);
	it->own_work = copy_something(NULL);
	return 0;
}

TEST(child_inherits_nothing)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_job job = kt_job_start(queue, 1);
	struct inheritance *it = kt_shared(sizeof(*it));

	*it = (struct inheritance){ kt_fd(), *queue, queue->ring.handle, job.done->event_id };
	ASSERT_EQ(0, kt_join(kt_spawn(try_inheritance, it)));
	EXPECT_RESULT("doorbell_mapping", -ENOMEM, it->doorbell);
	EXPECT_RESULT("ioctl", -EBADF, it->ioctl);
	EXPECT_RESULT("mmap", -EBADF, it->mmap);
	EXPECT_RESULT("queue", -EINVAL, it->destroy);
	EXPECT_RESULT("buffer", -EINVAL, it->free);
	EXPECT_RESULT("event", -EINVAL, it->set);
	EXPECT_RESULT("own_work", 0, it->own_work);
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_RESULT("parent", 0, kt_job_finish(&job));
}

struct inherited_buffer {
	int render_fd;
	uint64_t mmap_offset;
	void *view;
	int mapping, mmap;
};

static int reach_for_buffer(void *argument)
{
	struct inherited_buffer *it = argument;

	it->mapping = msync(it->view, KT_PAGE, MS_ASYNC) ? -errno : 0;
	it->mmap = mmap(NULL, KT_PAGE, PROT_WRITE, MAP_SHARED, it->render_fd,
			it->mmap_offset) == MAP_FAILED ? -errno : 0;
	return 0;
}

/* amdkfd leaves this to ROCm, which marks its mappings MADV_DONTFORK. */
TEST(child_reaches_no_buffer)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct inherited_buffer *it = kt_shared(sizeof(*it));

	*it = (struct inherited_buffer){ buffer.gpu->render_fd, buffer.mmap_offset };
	it->view = mmap(NULL, KT_PAGE, PROT_WRITE, MAP_SHARED, it->render_fd, it->mmap_offset);
	ASSERT_NE(MAP_FAILED, it->view);
	ASSERT_EQ(0, kt_join(kt_spawn(reach_for_buffer, it)));
	EXPECT_RESULT("mapping", kt_driver_is_rkfd() ? -ENOMEM : 0, it->mapping);
	EXPECT_RESULT("mmap", kt_driver_is_rkfd() ? -EACCES : 0, it->mmap);
}

static int scribble(void *memory)
{
	memset(memory, 0xff, KT_PAGE);
	return 0;
}

/* The job's memory is left to be copied on write, so that every fork invalidates it. */
TEST(forks_during_gpu_work)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_control *control = mmap(NULL, KT_PAGE, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kt_job job = { control, (void *)(control + 1), kt_signal(kt_gpu(0)), 1 };

	kt_register(kt_gpu(0), control, KT_PAGE);
	KT_LAUNCH(queue, "churn", 1, { (uintptr_t)control, (uintptr_t)job.result },
		  .completion = job.done);
	kt_submit(queue);
	for (unsigned int i = 0; i < 100; i++) {
		ASSERT_TRUE(kt_beating(control));
		ASSERT_EQ(0, kt_join(kt_spawn(scribble, control)));
	}
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

/* What this program does when it is run with this one argument. */
#define AFTER_EXEC "--after-exec"

static int run_then_exec(void *control)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	char inherited[16];

	kt_register(kt_gpu(0), control, KT_PAGE);
	KT_LAUNCH(queue, "spin", 1, { (uintptr_t)control });
	kt_submit(queue);
	if (!kt_beating(control))
		return 1;
	snprintf(inherited, sizeof(inherited), "%d", dup(kt_fd()));
	return execl("/proc/self/exe", "process", AFTER_EXEC, inherited, NULL);
}

/* The old context's file is still open, and must not get in the new one's way. */
static int after_exec(int inherited)
{
	int result = copy_something(NULL);

	raise(SIGSTOP);
	return result || close(inherited);
}

TEST(exec_ends_the_context)
{
	struct kt_control *control = kt_shared(KT_PAGE);
	pid_t child = kt_spawn(run_then_exec, control);
	int status;

	ASSERT_EQ(child, waitpid(child, &status, WUNTRACED));
	ASSERT_TRUE(WIFSTOPPED(status));
	EXPECT_TRUE(kt_still(control));
	kill(child, SIGCONT);
	EXPECT_RESULT("new_program", 0, kt_join(child));
}

TEST(kill_stops_the_gpu)
{
	struct kt_neighbour *victim = kt_neighbour_start(0), *bystander = kt_neighbour_start(0);

	kill(victim->pid, SIGKILL);
	EXPECT_RESULT("victim", 128 + SIGKILL, kt_join(victim->pid));
	EXPECT_TRUE(kt_still(&victim->control));
	EXPECT_RESULT("bystander", 0, kt_neighbour_finish(bystander));
}

static int hold_vram(void *unused)
{
	struct kt_buffer vram = kt_buffer(kt_gpu(0), 64 * KT_MIB, KT_VRAM);

	kt_job_start(kt_queue(vram.gpu, KT_AQL), 1);
	return 0;
}

TEST(exit_frees_vram)
{
	uint64_t before = kt_available_memory(kt_gpu(0));

	ASSERT_EQ(0, kt_join(kt_spawn(hold_vram, NULL)));
	EXPECT_TRUE(KT_EVENTUALLY(kt_available_memory(kt_gpu(0)) >= before));
}

/* Makes and unmakes a queue and its buffers, over and over. */
static void *churn_objects(void *argument)
{
	struct kt_queue *model = argument, queue;
	uintptr_t errors = 0;

	for (uint32_t round = 1; round <= 5; round++) {
		struct kt_buffer page = kt_buffer(model->gpu, KT_PAGE, KT_USERPTR);

		kt_queue_prepare_like(&queue, model);
		KT_MUST(kt_queue_start(&queue));
		queue.done = model->done;
		kt_fill(&queue, page.address, round, KT_PAGE);
		errors += kt_finish(&queue) || kt_words_other_than(page.cpu, KT_PAGE, round);
		KT_MUST(kt_queue_destroy(&queue));
		kt_queue_release(&queue);
		kt_buffer_destroy(&page);
	}
	return (void *)errors;
}

static void *open_device(void *start)
{
	pthread_barrier_wait(start);
	return (void *)(long)(open("/dev/kfd", O_RDWR) < 0 ? errno : 0);
}

static int race_to_open(void *unused)
{
	pthread_t threads[THREADS];
	pthread_barrier_t start;
	void *error, *worst = NULL;

	pthread_barrier_init(&start, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		KT_MUST(-pthread_create(&threads[i], NULL, open_device, &start));
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], &error);
		worst = error ?: worst;
	}
	return (long)worst;
}

TEST(threads_race_to_the_first_open)
{
	for (int round = 0; round < 30; round++)
		ASSERT_EQ(0, kt_join(kt_spawn(race_to_open, NULL)));
}

TEST(threads_share_a_context)
{
	struct kt_queue *models[THREADS];
	pthread_t threads[THREADS];
	void *errors;

	/* The library sets up its shared parts on first use, which only one thread may do. */
	kt_kernel(kt_gpu(0), "fill");
	for (int i = 0; i < THREADS; i++) {
		models[i] = kt_queue(kt_gpu(0), i % 2 ? KT_AQL : KT_SDMA);
		ASSERT_EQ(0, kt_finish(models[i]));
	}
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, churn_objects, models[i]));
	for (int i = 0; i < THREADS; i++) {
		ASSERT_EQ(0, pthread_join(threads[i], &errors));
		EXPECT_EQ(NULL, errors);
	}
}

static void *start_job(void *job)
{
	*(struct kt_job *)job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	return NULL;
}

TEST(context_outlives_the_thread_that_opened_it)
{
	struct kt_job job;
	pthread_t opener;

	ASSERT_EQ(0, pthread_create(&opener, NULL, start_job, &job));
	ASSERT_EQ(0, pthread_join(opener, NULL));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_RESULT("finish", 0, kt_job_finish(&job));
}

/* Two of these run at once, and both are process 1. */
static int be_init(void *argument)
{
	unsigned int *arrived = argument;
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_job job = kt_job_start(queue, 1);

	__atomic_fetch_add(arrived, 1, __ATOMIC_SEQ_CST);
	return getpid() != 1 || queue->args.queue_id != 0 ||
	       !KT_EVENTUALLY(KT_LOAD(*arrived) == 2) ||
	       kt_job_finish(&job);
}

static int enter_pid_namespace(void *arrived)
{
	return unshare(CLONE_NEWPID) ? errno : kt_join(kt_spawn(be_init, arrived));
}

TEST(pid_namespaces)
{
	unsigned int *arrived = kt_shared(sizeof(*arrived));
	pid_t first = kt_spawn(enter_pid_namespace, arrived);
	pid_t second = kt_spawn(enter_pid_namespace, arrived);

	EXPECT_RESULT("first", 0, kt_join(first));
	EXPECT_RESULT("second", 0, kt_join(second));
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], AFTER_EXEC))
		return after_exec(atoi(argv[2]));
	return test_harness_run(argc, argv);
}
