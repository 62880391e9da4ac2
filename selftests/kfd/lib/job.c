// SPDX-License-Identifier: GPL-2.0
/* Kernels that run in the background of a test, and are checked afterwards. */
#include "kt.h"

/* @turns steps from @state, by repeated squaring of the step's linear map. */
static uint32_t steps(uint32_t state, uint32_t turns)
{
	uint32_t offset = kt_step(0), factor = kt_step(1) - offset;

	for (; turns; turns >>= 1) {
		if (turns & 1)
			state = state * factor + offset;
		offset *= factor + 1;
		factor *= factor;
	}
	return state;
}

size_t kt_churn_errors(const struct kt_control *control, const struct kt_churn *result,
		       unsigned int workgroups)
{
	size_t errors = 0;
	uint32_t turns = 0;

	for (uint32_t i = 0; i < workgroups * KT_WORKGROUP; i++) {
		errors += result[i].in_register != steps(i, result[i].turns);
		errors += result[i].in_lds != steps(~i, result[i].turns);
		if (i % KT_WORKGROUP == 0)
			turns += result[i].turns;
	}
	return errors + (control->beats != turns) + (control->started != workgroups) +
	       (control->finished != workgroups);
}

bool kt_beating(const struct kt_control *control)
{
	uint32_t before = KT_LOAD(control->beats);

	return KT_EVENTUALLY(KT_LOAD(control->beats) != before);
}

bool kt_still(const struct kt_control *control)
{
	uint32_t before = KT_LOAD(control->beats);

	kt_sleep_ms(KT_QUIET_MS);
	return KT_LOAD(control->beats) == before;
}

struct kt_job kt_job_append(struct kt_queue *queue, unsigned int workgroups, bool concurrent)
{
	size_t size =
		sizeof(struct kt_control) + workgroups * KT_WORKGROUP * sizeof(struct kt_churn);
	struct kt_control *control = kt_buffer(queue->gpu, (size + KT_PAGE - 1) & -KT_PAGE,
					       KT_GTT).cpu;
	struct kt_job job = { control, (void *)(control + 1), kt_signal(queue->gpu), workgroups };

	job.packet = KT_LAUNCH(queue, "churn", workgroups,
			       { (uintptr_t)control, (uintptr_t)job.result },
			       .completion = job.done, .concurrent = concurrent);
	return job;
}

struct kt_job kt_job_start(struct kt_queue *queue, unsigned int workgroups)
{
	struct kt_job job = kt_job_append(queue, workgroups, false);

	kt_submit(queue);
	if (!KT_EVENTUALLY(KT_LOAD(job.control->beats)))
		kt_die("the job on queue %u does not start", queue->args.queue_id);
	return job;
}

int kt_job_finish(struct kt_job *job)
{
	KT_STORE(job->control->release, 1);
	return kt_signal_wait(job->done, KT_DEADLINE_MS) ?:
	       kt_churn_errors(job->control, job->result, job->workgroups) ? -EILSEQ : 0;
}

static int be_neighbour(void *argument)
{
	struct kt_neighbour *self = argument;
	struct kt_gpu *gpu = kt_gpu(self->gpu);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kt_signal *done = kt_signal(gpu);

	self->pasid = kt_pasid(gpu);
	kt_register(gpu, self, KT_PAGE);
	KT_LAUNCH(queue, "churn", 1, { (uintptr_t)&self->control, (uintptr_t)self->result },
		  .completion = done);
	kt_submit(queue);
	return -kt_signal_wait(done, KT_FOREVER);
}

struct kt_neighbour *kt_neighbour_start(unsigned int gpu)
{
	struct kt_neighbour *neighbour = kt_shared(KT_PAGE);

	neighbour->gpu = gpu;
	neighbour->pid = kt_spawn(be_neighbour, neighbour);
	if (!kt_beating(&neighbour->control))
		kt_die("the neighbour's job does not start");
	return neighbour;
}

int kt_neighbour_finish(struct kt_neighbour *neighbour)
{
	KT_STORE(neighbour->control.release, 1);
	return kt_join(neighbour->pid) ?:
	       kt_churn_errors(&neighbour->control, neighbour->result, 1) ? EILSEQ : 0;
}

bool kt_overcrowd(unsigned int gpu)
{
	const unsigned int count = 33;
	struct kt_queue *first = kt_queue(kt_gpu(gpu), KT_PM4);
	struct kt_buffer never = kt_buffer(kt_gpu(gpu), KT_PAGE, KT_GTT);
	uint64_t before;

	for (unsigned int i = 0; i < count; i++) {
		struct kt_queue queue;

		kt_queue_prepare_like(&queue, first);
		KT_MUST(kt_queue_start(&queue));
		kt_pm4_wait(&queue, never.address, 1);
		kt_submit(&queue);
	}
	before = kt_model_counter(gpu, "preemptions");
	return KT_EVENTUALLY(kt_model_counter(gpu, "preemptions") > before);
}
