// SPDX-License-Identifier: GPL-2.0
/* Processes that together want more VRAM than there is. These need a GPU with little of it. */
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_memory.h"

#define MOST_VRAM (256 * KT_MIB)
/* What is checked of a large buffer: this much at each end and in the middle. */
#define SAMPLE (64 * KT_KIB)

FIXTURE(pressure) {
	struct kt_gpu *gpu;
	/* Two thirds of VRAM, so that no two buffers of this size fit. */
	size_t size;
	uint64_t evictions, restores;
};

FIXTURE_SETUP(pressure)
{
	self->gpu = kt_gpu(0);
	if (kt_vram_size(self->gpu) > MOST_VRAM)
		SKIP(return, "the GPU has too much VRAM");
	self->size = (kt_vram_size(self->gpu) * 2 / 3 + 2 * KT_MIB - 1) & -(2 * KT_MIB);
	/* An earlier test's processes may still be on their way out. */
	ASSERT_TRUE(KT_EVENTUALLY(!kt_gauge("vram_bytes")));
	self->evictions = kt_memory_counter("evictions");
	self->restores = kt_memory_counter("restores");
}

FIXTURE_TEARDOWN(pressure) {}

/* Another process, which holds VRAM until it is told to go. */
struct hog {
	pid_t pid;
	size_t size;
	const char *cgroup;
	uint64_t cgroup_limit;
	bool holding, go;
};

/* Whether the GPU finds nothing but @value in a buffer. */
static bool holds_only(struct kt_queue *queue, const struct kt_buffer *buffer, uint32_t value)
{
	const size_t offsets[] = { 0, buffer->size / 2 - SAMPLE / 2, buffer->size - SAMPLE };
	struct kt_buffer copy = kt_buffer(buffer->gpu, 3 * SAMPLE, KT_GTT);
	size_t errors;

	for (int i = 0; i < 3; i++)
		kt_copy(queue, copy.address + i * SAMPLE, buffer->address + offsets[i], SAMPLE);
	KT_MUST(kt_finish(queue));
	errors = kt_words_other_than(copy.cpu, copy.size, value);
	kt_buffer_destroy(&copy);
	return !errors;
}

static int be_hog(void *argument)
{
	struct hog *hog = argument;
	struct kt_gpu *gpu;
	struct kt_queue *queue;
	struct kt_buffer buffer;
	bool was_clear;

	if (hog->cgroup)
		kt_enter_memory_cgroup(hog->cgroup, hog->cgroup_limit);
	gpu = kt_gpu(0);
	queue = kt_queue(gpu, KT_SDMA);
	buffer = kt_buffer(gpu, hog->size, KT_VRAM);
	was_clear = holds_only(queue, &buffer, 0);
	kt_fill(queue, buffer.address, 0xbadc0de, buffer.size);
	KT_MUST(kt_finish(queue));
	KT_STORE(hog->holding, true);
	while (!KT_LOAD(hog->go))
		kt_sleep_ms(5);
	return !was_clear || !holds_only(queue, &buffer, 0xbadc0de);
}

static struct hog *start_hog(struct hog plan)
{
	struct hog *hog = kt_shared(sizeof(*hog));

	*hog = plan;
	hog->pid = kt_spawn(be_hog, hog);
	if (!KT_EVENTUALLY(KT_LOAD(hog->holding)))
		kt_die("the hog got no VRAM");
	return hog;
}

static int finish_hog(struct hog *hog)
{
	KT_STORE(hog->go, true);
	return kt_join(hog->pid);
}

TEST_F(pressure, cpu_and_gpu_follow_out_and_back)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	struct kt_buffer buffer = kt_buffer(self->gpu, self->size, KT_PUBLIC_VRAM);
	struct kt_buffer copy = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
	char *last = (char *)buffer.cpu + buffer.size - KT_PAGE;
	struct hog *hog = NULL;

	kt_pattern_fill(last, KT_PAGE, 0);
	for (uint32_t step = 1; step <= 2; step++) {
		if (step == 1) {
			hog = start_hog((struct hog){ .size = self->size });
			ASSERT_EQ(self->evictions + 1, kt_memory_counter("evictions"));
		} else {
			ASSERT_EQ(0, finish_hog(hog));
			ASSERT_TRUE(KT_EVENTUALLY(kt_memory_counter("restores") > self->restores));
			EXPECT_LE(self->size, kt_gauge("vram_bytes"));
			EXPECT_GT(self->size, kt_gauge("system_bytes"));
		}
		EXPECT_EQ(0, kt_pattern_errors(last, KT_PAGE, step - 1));
		kt_pattern_fill(last, KT_PAGE, step);
		kt_copy(queue, copy.address, (uintptr_t)last, KT_PAGE);
		kt_fill(queue, buffer.address, step, KT_PAGE);
		ASSERT_EQ(0, kt_finish(queue));
		EXPECT_EQ(0, kt_pattern_errors(copy.cpu, KT_PAGE, step));
		EXPECT_EQ(0, kt_words_other_than(buffer.cpu, KT_PAGE, step));
	}
}

TEST_F(pressure, under_a_kernel)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	struct kt_buffer buffer = kt_buffer(self->gpu, self->size, KT_PUBLIC_VRAM);
	/* The kernel counts in the buffer that moves, so a write that is left behind shows. */
	struct kt_control *control = buffer.cpu;
	struct kt_job job = { control, (void *)(control + 1), kt_signal(self->gpu), 2 };

	KT_LAUNCH(queue, "churn", 2, { buffer.address, (uintptr_t)job.result },
		  .completion = job.done);
	kt_submit(queue);
	ASSERT_TRUE(kt_beating(control));
	for (unsigned int round = 1; round <= 2; round++) {
		struct hog *hog = start_hog((struct hog){ .size = self->size });

		EXPECT_TRUE(kt_beating(control));
		ASSERT_EQ(0, finish_hog(hog));
		ASSERT_TRUE(KT_EVENTUALLY(kt_memory_counter("restores") >= self->restores + round));
		EXPECT_TRUE(kt_beating(control));
	}
	EXPECT_EQ(0, kt_job_finish(&job));
}

TEST_F(pressure, spares_a_small_neighbour)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct hog *first = start_hog((struct hog){ .size = self->size }), *second;
	char counter[32];
	uint64_t before;

	snprintf(counter, sizeof(counter), "preemptions.%u", neighbour->pasid);
	before = kt_model_counter(0, counter);
	second = start_hog((struct hog){ .size = self->size });
	EXPECT_EQ(self->evictions + 1, kt_memory_counter("evictions"));
	EXPECT_EQ(before, kt_model_counter(0, counter));
	EXPECT_EQ(0, finish_hog(first));
	EXPECT_EQ(0, finish_hog(second));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

TEST_F(pressure, owner_pays_for_what_is_evicted)
{
	struct hog *hog = start_hog((struct hog){ .size = self->size, .cgroup = "rkfd-evicted",
						  .cgroup_limit = 2 * self->size });

	EXPECT_GT(self->size, kt_memory_cgroup_usage("rkfd-evicted"));
	kt_buffer(self->gpu, self->size, KT_VRAM);
	EXPECT_LE(self->size, kt_memory_cgroup_usage("rkfd-evicted"));
	EXPECT_EQ(0, finish_hog(hog));
	kt_remove_cgroup("rkfd-evicted");
}

static int export_and_leave(void *size)
{
	struct kt_buffer buffer;

	kt_enter_memory_cgroup("rkfd-orphan", 2 * *(size_t *)size);
	KT_MUST(kt_alloc(&buffer, kt_gpu(0), *(size_t *)size, KT_VRAM));
	KT_MUST(KT_IOCTL(EXPORT_DMABUF, export_dmabuf, .handle = buffer.handle));
	return 0;
}

static int orphan_and_evict(void *size)
{
	if (kt_join(kt_spawn_sharing_files(export_and_leave, size)))
		return 1;
	kt_buffer(kt_gpu(0), *(size_t *)size, KT_VRAM);
	return kt_memory_cgroup_usage("rkfd-orphan") < *(size_t *)size ? 2 : 0;
}

TEST_F(pressure, cgroup_pays_after_the_owner_has_gone)
{
	EXPECT_EQ(0, kt_join(kt_spawn(orphan_and_evict, &self->size)));
	EXPECT_EQ(self->evictions + 1, kt_memory_counter("evictions"));
	kt_remove_cgroup("rkfd-orphan");
}

static int hold_vram(void *size)
{
	kt_buffer(kt_gpu(0), *(size_t *)size, KT_VRAM);
	return pause();
}

/* The neighbour's eviction has begun, and holds the buffer, once its owner pays for it. */
static int free_during_an_eviction(void *size)
{
	struct kt_buffer buffer;
	pid_t neighbour;
	int result;

	kt_enter_memory_cgroup("rkfd-freed", 4 * *(size_t *)size);
	KT_MUST(kt_alloc(&buffer, kt_gpu(0), *(size_t *)size, KT_VRAM));
	neighbour = kt_spawn(hold_vram, size);
	if (!KT_EVENTUALLY(kt_memory_cgroup_usage("rkfd-freed") >= buffer.size / 2))
		return 1;
	result = kt_free(&buffer) ?: kt_alloc(&buffer, kt_gpu(0), buffer.size, KT_VRAM);
	kill(neighbour, SIGKILL);
	return kt_join(neighbour) == 128 + SIGKILL ? -result : 2;
}

TEST_F(pressure, freed_vram_is_the_owners_again_at_once)
{
	EXPECT_EQ(0, kt_join(kt_spawn(free_during_an_eviction, &self->size)));
	kt_remove_cgroup("rkfd-freed");
}

TEST_F(pressure, owner_that_cannot_pay_stays_and_nobody_fails)
{
	struct hog *hog = start_hog((struct hog){ .size = self->size, .cgroup = "rkfd-tight",
						  .cgroup_limit = self->size / 4 });
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	struct kt_buffer buffer = kt_buffer(self->gpu, self->size, KT_VRAM);

	EXPECT_EQ(self->evictions, kt_memory_counter("evictions"));
	kt_fill(queue, buffer.address, 9, buffer.size);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_EQ(0, finish_hog(hog));
	EXPECT_TRUE(KT_EVENTUALLY(kt_memory_counter("restores") > self->restores));
	EXPECT_TRUE(holds_only(queue, &buffer, 9));
	kt_remove_cgroup("rkfd-tight");
}

#define WORKERS 3
#define PARTS 8

struct crowd {
	size_t size;
	unsigned int started, ready;
};

/* Passes a pattern along its buffers, replacing one in each round so that the pressure lasts. */
static int be_worker(void *argument)
{
	struct crowd *crowd = argument;
	uint32_t seed = __atomic_add_fetch(&crowd->started, 1, __ATOMIC_SEQ_CST);
	size_t size = (crowd->size / PARTS + KT_PAGE - 1) & -KT_PAGE;
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *sdma = kt_queue(gpu, KT_SDMA), *compute = kt_queue(gpu, KT_AQL);
	struct kt_buffer parts[PARTS], host = kt_buffer(gpu, size, KT_GTT);

	for (int i = 0; i < PARTS; i++)
		parts[i] = kt_buffer(gpu, size, KT_VRAM);
	kt_pattern_fill(host.cpu, size, seed);
	kt_copy(sdma, parts[0].address, host.address, size);
	kt_fill(sdma, host.address, 0, size);
	KT_MUST(kt_finish(sdma));
	__atomic_add_fetch(&crowd->ready, 1, __ATOMIC_SEQ_CST);
	if (!KT_EVENTUALLY(KT_LOAD(crowd->ready) == WORKERS))
		return 2;

	for (unsigned int round = 0; round < kt_count(PARTS, 10 * PARTS); round++) {
		struct kt_buffer *from = &parts[round % PARTS], *to = &parts[(round + 1) % PARTS];

		kt_copy(compute, to->address, from->address, SAMPLE);
		kt_submit(compute);
		kt_copy(sdma, to->address + SAMPLE, from->address + SAMPLE, size - SAMPLE);
		KT_MUST(kt_finish(sdma));
		KT_MUST(kt_finish(compute));
		kt_buffer_destroy(from);
		*from = kt_buffer(gpu, size, KT_VRAM);
	}
	kt_copy(sdma, host.address, parts[0].address, size);
	KT_MUST(kt_finish(sdma));
	return !!kt_pattern_errors(host.cpu, size, seed);
}

TEST_F_TIMEOUT(pressure, three_processes_need_twice_the_vram, KT_LONG_TIMEOUT)
{
	struct crowd *crowd = kt_shared(sizeof(*crowd));
	char *baseline = kt_usage();
	pid_t workers[WORKERS];

	crowd->size = self->size;
	for (int i = 0; i < WORKERS; i++)
		workers[i] = kt_spawn(be_worker, crowd);
	for (int i = 0; i < WORKERS; i++)
		EXPECT_EQ(0, kt_join_within(workers[i], 10 * KT_DEADLINE_MS));
	EXPECT_LE(self->evictions + PARTS, kt_memory_counter("evictions"));
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST_F_TIMEOUT(pressure, kills_in_the_midst_leave_nothing, KT_LONG_TIMEOUT)
{
	char *baseline = kt_usage();

	for (unsigned int round = 0; round < kt_count(3, 30); round++) {
		struct crowd *crowd = kt_shared(sizeof(*crowd));
		uint64_t target = kt_memory_counter("evictions") + 1 + round % 3 * 3;
		pid_t workers[WORKERS];

		crowd->size = self->size;
		for (int i = 0; i < WORKERS; i++)
			workers[i] = kt_spawn(be_worker, crowd);
		EXPECT_TRUE(KT_EVENTUALLY(kt_memory_counter("evictions") >= target));
		for (int i = 0; i < WORKERS; i++)
			kill(workers[i], SIGKILL);
		for (int i = 0; i < WORKERS; i++)
			EXPECT_LE(0, kt_join(workers[i]));
	}
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST_HARNESS_MAIN
