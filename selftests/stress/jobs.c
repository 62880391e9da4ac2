// SPDX-License-Identifier: GPL-2.0
/* Short jobs that know their right results. Each returns 0, JOB_WRONG or another errno. */
#include <sys/mman.h>
#include <unistd.h>

#include "kt_checkpoint.h"
#include "kt_debugger.h"
#include "kt_svm.h"
#include "stress.h"

static int verdict(int result, size_t errors)
{
	return result ? -result : errors ? JOB_WRONG : 0;
}

static struct kt_queue *any_queue(struct kt_gpu *gpu)
{
	return kt_queue(gpu, ANY_OF(uint32_t, KT_AQL, KT_PM4, KT_SDMA));
}

/* Copies a pattern into @between and out again, and calls @meanwhile in the middle. */
static int copy_through(struct kt_buffer between, void (*meanwhile)(const struct kt_buffer *))
{
	size_t size = 16 * KT_PAGE;
	struct kt_buffer from = kt_buffer(between.gpu, size, KT_GTT);
	struct kt_buffer to = kt_buffer(between.gpu, size, KT_GTT);
	struct kt_queue *queue = any_queue(between.gpu);
	uint32_t seed = random_bits();
	int result;

	kt_pattern_fill(from.cpu, size, seed);
	kt_copy(queue, between.address + between.size - size, from.address, size);
	result = kt_finish(queue);
	if (!result) {
		meanwhile(&between);
		kt_copy(queue, to.address, between.address + between.size - size, size);
		result = kt_finish(queue);
	}
	return verdict(result, kt_pattern_errors(to.cpu, size, seed));
}

static void let_others_evict(const struct kt_buffer *buffer)
{
	kt_sleep_ms(random_below(500));
}

static int keep_data_in_vram(struct kt_gpu *gpu)
{
	return copy_through(kt_buffer(gpu, (1 + random_below(40)) * KT_MIB, KT_VRAM),
			    let_others_evict);
}

static void swap_out_and_fork(const struct kt_buffer *buffer)
{
	madvise(buffer->cpu, buffer->size, MADV_DOFORK);
	madvise(buffer->cpu, buffer->size, MADV_PAGEOUT);
	if (!_Fork())
		_exit(0);
}

static int keep_data_in_own_memory(struct kt_gpu *gpu)
{
	return copy_through(kt_buffer(gpu, 32 * KT_PAGE, KT_USERPTR), swap_out_and_fork);
}

static int compute_with_pauses(struct kt_gpu *gpu)
{
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kt_job job = kt_job_start(queue, 1 + random_below(4));
	int result = 0;

	for (int turn = random_below(4); turn && !result; turn--)
		result = kt_queue_update(queue, 0, 0) ?:
			 kt_queue_update(queue, 100, random_below(16));
	return -(result ?: kt_job_finish(&job));
}

static int sleep_on_completions(struct kt_gpu *gpu)
{
	struct kt_buffer word = kt_buffer(gpu, KT_PAGE, KT_GTT);
	struct kt_queue *queue = any_queue(gpu);
	int result = 0;

	for (uint32_t turn = 1 + random_below(50); turn && !result; turn--) {
		kt_fill(queue, word.address, turn, sizeof(uint32_t));
		result = kt_finish(queue);
		result = verdict(result, word.words[0] != turn);
	}
	return result;
}

static void migrate_about(const struct kt_buffer *buffer)
{
	for (int turn = random_below(4); turn; turn--) {
		kt_prefetch(buffer->cpu, buffer->size, one_in(3) ? KT_SYSTEM : buffer->gpu->id);
		if (one_in(2))
			kt_touch(buffer->cpu + buffer->size - 1);
	}
	let_others_evict(buffer);
}

static int keep_data_in_managed_memory(struct kt_gpu *gpu)
{
	struct kt_buffer managed = { gpu, .size = (1 + random_below(4)) * KT_MIB };

	KT_MUST(KT_IOCTL(SET_XNACK_MODE, set_xnack_mode, gpu->chip->has_xnack && one_in(2)));
	managed.cpu = kt_managed(gpu, managed.size);
	return copy_through(managed, migrate_about);
}

static int compute_under_a_debugger(struct kt_gpu *gpu)
{
	struct kt_debugger *debugger = kt_debug_self(gpu);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kt_job job = kt_job_start(queue, 1 + random_below(4));

	/* A queue that is still new cannot be suspended. */
	KT_MUST(kt_debug_await(debugger, KT_EC(QUEUE_NEW), KT_DEADLINE_MS));
	for (int turn = 1 + random_below(4); turn; turn--) {
		if (kt_debug_suspend(debugger, queue->args.queue_id) != 1)
			return EIO;
		kt_sleep_ms(random_below(20));
		if (kt_debug_resume(debugger, queue->args.queue_id) != 1)
			return EIO;
	}
	return -kt_job_finish(&job);
}

static int finish_a_copy(void *image)
{
	int result = kt_restore(image);
	struct kt_job job;

	if (result)
		return -result;
	job = kt_restore_contents(image, 2);
	return -(KT_CRIU(RESUME, .pid = getpid()) ?: kt_job_finish(&job));
}

/* Both the job and the copy that is restored from its dump have to end right. */
static int compute_through_a_checkpoint(struct kt_gpu *gpu)
{
	struct kt_job job = kt_job_start(kt_queue(gpu, KT_AQL), 2);
	struct kt_image *image = kt_shared(sizeof(*image));
	int result = kt_dump(image, &job) ?: KT_CRIU(UNPAUSE) ?: kt_job_finish(&job);

	return -result ?: kt_join_within(kt_spawn(finish_a_copy, image), 5 * KT_DEADLINE_MS);
}

struct order {
	unsigned int gpu;
	uint64_t seed;
};

static int run(void *argument)
{
	typedef int job(struct kt_gpu *);
	const struct order *order = argument;

	random_seed(order->seed);
	return ANY_OF(typeof(job *), keep_data_in_vram, keep_data_in_own_memory,
		      keep_data_in_managed_memory, compute_with_pauses, compute_under_a_debugger,
		      compute_through_a_checkpoint, sleep_on_completions)(kt_gpu(order->gpu));
}

pid_t job_start(unsigned int gpu, uint64_t seed)
{
	return kt_spawn(run, &(struct order){ gpu, seed });
}
