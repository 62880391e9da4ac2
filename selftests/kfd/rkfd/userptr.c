// SPDX-License-Identifier: GPL-2.0
/* What USERPTR invalidations cost, whom they stop, and what becomes of ranges with holes. */
#include <pthread.h>
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_memory.h"

#define SIZE (16 * KT_PAGE)

TEST(only_the_owner_pauses)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_job job = kt_job_start(kt_queue(gpu, KT_AQL), 1);
	struct kt_buffer user = kt_buffer(gpu, SIZE, KT_USERPTR);
	char mine[32], theirs[32];
	uint64_t own_before, their_before;

	snprintf(mine, sizeof(mine), "preemptions.%u", kt_pasid(gpu));
	snprintf(theirs, sizeof(theirs), "preemptions.%u", neighbour->pasid);
	own_before = kt_model_counter(0, mine);
	their_before = kt_model_counter(0, theirs);
	for (int i = 0; i < 5; i++) {
		ASSERT_EQ(0, madvise(user.cpu, SIZE, MADV_DONTNEED));
		ASSERT_TRUE(kt_beating(job.control));
	}
	EXPECT_LE(own_before + 5, kt_model_counter(0, mine));
	EXPECT_EQ(their_before, kt_model_counter(0, theirs));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

TEST(range_on_no_gpu_pauses_nothing)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer user = kt_buffer(gpu, SIZE, KT_USERPTR);
	uint64_t before;

	ASSERT_EQ(0, kt_unmap(&user, gpu));
	before = kt_memory_counter("userptr_pauses");
	ASSERT_EQ(0, madvise(user.cpu, SIZE, MADV_DONTNEED));
	EXPECT_EQ(before, kt_memory_counter("userptr_pauses"));
}

TEST(invalidations_are_batched)
{
	/* More ranges than the driver notes one by one. */
	const unsigned int count = 200;
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	char *memory = mmap(NULL, count * KT_PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t pauses, invalidations;

	for (unsigned int i = 0; i < count; i++)
		kt_register(gpu, memory + i * KT_PAGE, KT_PAGE);
	pauses = kt_memory_counter("userptr_pauses");
	invalidations = kt_memory_counter("userptr_invalidations");

	ASSERT_EQ(0, madvise(memory, count * KT_PAGE, MADV_DONTNEED));
	kt_fill(queue, (uintptr_t)memory, 7, count * KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, kt_words_other_than(memory, count * KT_PAGE, 7));
	EXPECT_LE(invalidations + count, kt_memory_counter("userptr_invalidations"));
	EXPECT_EQ(pauses + 1, kt_memory_counter("userptr_pauses"));
}

TEST(hole_is_reported_backed_off_from_and_filled)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct kt_buffer user = kt_buffer(gpu, SIZE, KT_USERPTR);
	char *hole = (char *)user.cpu + SIZE / 2;
	uint64_t retries = kt_memory_counter("userptr_retries"), pauses, start;
	int log = kt_log_open();

	/* The first wait allocates, which must not land in the hole. */
	ASSERT_EQ(0, kt_finish(queue));
	start = kt_now_ms();
	ASSERT_EQ(0, munmap(hole, KT_PAGE));
	kt_fill(queue, user.address, 1, SIZE / 2);
	kt_fill(queue, (uintptr_t)hole + KT_PAGE, 1, KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, kt_words_other_than(user.cpu, SIZE / 2, 1));
	EXPECT_EQ(0, kt_words_other_than(hole + KT_PAGE, KT_PAGE, 1));

	/* Eight delays that double from 1 ms, and no pause for any of these looks. */
	pauses = kt_memory_counter("userptr_pauses");
	ASSERT_TRUE(KT_EVENTUALLY(kt_memory_counter("userptr_retries") >= retries + 9));
	EXPECT_LE(200, kt_now_ms() - start);
	EXPECT_EQ(pauses, kt_memory_counter("userptr_pauses"));

	ASSERT_EQ(hole, mmap(hole, KT_PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
	ASSERT_TRUE(KT_EVENTUALLY(kt_memory_counter("userptr_pauses") > pauses));
	kt_fill(queue, user.address, 2, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, kt_words_other_than(user.cpu, SIZE, 2));
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log),
				       "pid %d .*USERPTR range %#lx has lost 4096 bytes",
				       getpid(), user.address));
}

/* The page beyond the end of the file is still mapped, so only a fault shows that it is bad. */
TEST(bad_page_spares_the_rest_and_pauses_once)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	uint64_t retries = kt_memory_counter("userptr_retries"), pauses;
	int file = memfd_create("range", 0);
	void *memory;

	ASSERT_EQ(0, ftruncate(file, SIZE));
	memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	kt_register(gpu, memory, SIZE);
	ASSERT_EQ(0, ftruncate(file, SIZE - KT_PAGE));
	kt_fill(queue, (uintptr_t)memory, 1, SIZE - KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, kt_words_other_than(memory, SIZE - KT_PAGE, 1));

	pauses = kt_memory_counter("userptr_pauses");
	ASSERT_TRUE(KT_EVENTUALLY(kt_memory_counter("userptr_retries") >= retries + 9));
	EXPECT_EQ(pauses, kt_memory_counter("userptr_pauses"));

	ASSERT_EQ(0, ftruncate(file, SIZE));
	ASSERT_TRUE(KT_EVENTUALLY(kt_memory_counter("userptr_pauses") > pauses));
	kt_fill(queue, (uintptr_t)memory, 2, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, kt_words_other_than(memory, SIZE, 2));
}

TEST(gpu_faults_in_a_hole)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct kt_buffer user = kt_buffer(gpu, SIZE, KT_USERPTR);
	struct kfd_event_data fault = { .event_id = kt_event(KFD_IOC_EVENT_MEMORY, false) };

	kt_fill(queue, user.address, 1, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	ASSERT_EQ(0, munmap(user.cpu, KT_PAGE));
	kt_allow_vm_faults();
	kt_fill(queue, user.address, 2, KT_PAGE);
	kt_submit(queue);
	ASSERT_EQ(0, kt_events_wait(&fault, 1, true, KT_DEADLINE_MS));
	EXPECT_EQ(user.address, fault.memory_exception_data.va);
}

static int restore_in_a_cgroup(void *unused)
{
	const size_t size = 64 * KT_MIB;
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct kt_buffer user = kt_buffer(gpu, size, KT_USERPTR);

	/* The range's new pages are the process's to pay for, although a worker brings them in. */
	kt_enter_memory_cgroup("rkfd-userptr", 2 * size);
	madvise(user.cpu, size, MADV_DONTNEED);
	kt_fill(queue, user.address, 1, KT_PAGE);
	KT_MUST(kt_finish(queue));
	return kt_memory_cgroup_usage("rkfd-userptr") < size;
}

TEST(restored_pages_are_charged_to_the_owner)
{
	EXPECT_EQ(0, kt_join(kt_spawn(restore_in_a_cgroup, NULL)));
	kt_remove_cgroup("rkfd-userptr");
}

/* A read maps shared memory writable but clean, and the kernel drops a clean page of it unsaved. */
TEST(gpu_writes_survive_reclaim)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	void *memory = kt_shared(SIZE);

	ASSERT_EQ(0, kt_words_other_than(memory, SIZE, 0));
	kt_register(gpu, memory, SIZE);
	kt_fill(queue, (uintptr_t)memory, 6, SIZE);
	ASSERT_EQ(0, kt_finish(queue));
	ASSERT_EQ(0, madvise(memory, SIZE, MADV_PAGEOUT));
	EXPECT_EQ(0, kt_words_other_than(memory, SIZE, 6));
}

struct storm {
	struct kt_buffer buffer;
	bool stop;
	unsigned int count;
};

static void *keep_invalidating(void *argument)
{
	struct storm *storm = argument;

	for (; !KT_LOAD(storm->stop); KT_STORE(storm->count, storm->count + 1)) {
		/* These keep the data, and invalidate with or without swap space. */
		mprotect(storm->buffer.cpu, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
		mprotect(storm->buffer.cpu, SIZE, PROT_READ | PROT_WRITE);
		madvise(storm->buffer.cpu, SIZE, MADV_PAGEOUT);
		kt_sleep_ms(storm->count % 16);
	}
	return NULL;
}

TEST(mapping_races_with_invalidation)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_SDMA);
	struct storm storm = { kt_buffer(gpu, SIZE, KT_USERPTR) };
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, keep_invalidating, &storm));
	for (uint32_t round = 1; KT_LOAD(storm.count) < kt_count(64, 1000); round++) {
		kt_fill(queue, storm.buffer.address, round, SIZE);
		ASSERT_EQ(0, kt_finish(queue));
		ASSERT_EQ(0, kt_words_other_than(storm.buffer.cpu, SIZE, round));
		ASSERT_EQ(0, kt_unmap(&storm.buffer, gpu));
		ASSERT_EQ(0, kt_map(&storm.buffer, gpu));
	}
	KT_STORE(storm.stop, true);
	pthread_join(thread, NULL);
}

static void *keep_forking(void *argument)
{
	struct storm *storm = argument;

	for (; !KT_LOAD(storm->stop); KT_STORE(storm->count, storm->count + 1)) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		waitpid(child, NULL, 0);
		kt_sleep_ms(5);
	}
	return NULL;
}

/* Each fork write-protects the whole range, sooner than it can be faulted in again. */
TEST(work_goes_on_amid_forks)
{
	const size_t size = kt_count(128, 1024) * KT_MIB;
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct storm storm = { kt_buffer(kt_gpu(0), size, KT_USERPTR) };
	pthread_t thread;

	ASSERT_EQ(0, madvise(storm.buffer.cpu, size, MADV_DOFORK));
	ASSERT_EQ(0, madvise(storm.buffer.cpu, size, MADV_NOHUGEPAGE));
	/* Dropping one page of each huge page splits it. */
	for (size_t offset = 0; offset < size; offset += 2 * KT_MIB)
		ASSERT_EQ(0, madvise(storm.buffer.cpu + offset, KT_PAGE, MADV_DONTNEED));
	ASSERT_EQ(0, pthread_create(&thread, NULL, keep_forking, &storm));
	for (uint32_t round = 1; round <= 3; round++) {
		unsigned int forks = KT_LOAD(storm.count);

		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(storm.count) > forks + 1));
		kt_fill(queue, storm.buffer.address, round, SIZE);
		ASSERT_EQ(0, kt_finish(queue));
		ASSERT_EQ(0, kt_words_other_than(storm.buffer.cpu, SIZE, round));
	}
	KT_STORE(storm.stop, true);
	pthread_join(thread, NULL);
}

TEST_HARNESS_MAIN
