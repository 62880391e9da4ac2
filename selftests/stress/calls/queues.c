// SPDX-License-Identifier: GPL-2.0
/* Actions on queues, which get real work now and then. */
#include <pthread.h>
#include <sys/mman.h>

#include "calls.h"
#include "kt_event.h"
#include "kt_svm.h"

/* Far from filling a ring, so that appending never waits. */
#define MOST_SUBMISSIONS 32
#define PAGEABLE_SIZE (32 * KT_PAGE)

/* The lock guards only the fuzzer's own idea of the ring. */
static struct lane {
	pthread_mutex_t lock;
	struct kt_queue *queue;
	struct kt_control *control;
	unsigned int submissions;
	/* What the library takes for the read pointer, since a spoiled queue may write anything. */
	uint64_t nothing_read;
} lanes[4];

/* Memory that stays, so that work can fault on it for ever. */
static char *pageable;

void queues_prepare(bool xnack)
{
	const uint32_t types[COUNT_OF(lanes)] = { KT_AQL, KT_AQL, KT_PM4, KT_SDMA };

	kt_xnack(xnack);
	pageable = kt_managed(kt_gpu(0), PAGEABLE_SIZE);
	KT_MUST(KT_SVM_SET(pageable, PAGEABLE_SIZE, KT_ATTR(GRANULARITY, 2),
			   KT_ATTR(ACCESS, kt_gpu(kt_gpu_count() - 1)->id)));
	for (size_t i = 0; i < COUNT_OF(lanes); i++) {
		struct lane *lane = &lanes[i];

		pthread_mutex_init(&lane->lock, NULL);
		lane->queue = kt_queue(any_gpu(), types[i]);
		lane->control = kt_buffer(lane->queue->gpu, KT_PAGE, KT_GTT).cpu;
		/* The library makes what work needs when it is first used. */
		kt_fill(lane->queue, (uintptr_t)lane->control, 0, sizeof(*lane->control));
		KT_MUST(kt_finish(lane->queue));
		lane->queue->read_pointer = &lane->nothing_read;
	}
}

static struct lane *any_lane(void)
{
	return &lanes[random_below(COUNT_OF(lanes))];
}

static uint32_t any_queue_id(void)
{
	return any_lane()->queue->args.queue_id;
}

static void recreate(void)
{
	struct lane *lane = any_lane();
	struct kt_queue *queue = lane->queue;
	struct kfd_ioctl_create_queue_args args;

	pthread_mutex_lock(&lane->lock);
	counted(kt_queue_destroy(queue));
	args = queue->args;
	*(uint64_t *)args.read_pointer_address = *queue->write_pointer = 0;
	queue->written = lane->submissions = 0;
	if (call(kt_fd(), AMDKFD_IOC_CREATE_QUEUE, &args)) {
		queue->args.queue_id = args.queue_id;
		queue->doorbell = queue->gpu->doorbells +
				  args.doorbell_offset % (2 * KT_PAGE) / sizeof(uint64_t);
	}
	pthread_mutex_unlock(&lane->lock);
}

static char *any_pageable(void)
{
	return pageable + random_below(PAGEABLE_SIZE / KT_PAGE) * KT_PAGE;
}

static void take_pageable(void)
{
	if (one_in(2))
		KT_STORE(*any_pageable(), 1);
	else
		counted(madvise(any_pageable(), KT_PAGE, ANY_OF(int, MADV_DONTNEED, MADV_PAGEOUT)));
}

static void append_work(struct lane *lane)
{
	struct kt_queue *queue = lane->queue;

	if (one_in(2000)) {
		/* Most likely a page fault, which stops the process's queues for good. */
		kt_fill(queue, any_slot()->address, 0, KT_PAGE);
	} else if (one_in(3)) {
		kt_fill(queue, (uintptr_t)any_pageable(), 0, 64);
	} else if (queue->args.queue_type != KT_AQL) {
		kt_raise(queue, pick(&event_ids) % KFD_SIGNAL_EVENT_LIMIT, pick(&event_ids));
	} else if (one_in(4)) {
		KT_LAUNCH(queue, "count", 1, { (uintptr_t)lane->control, random_below(20000) },
			  .concurrent = one_in(2));
	} else {
		kt_notify(queue, queue->done);
	}
}

static void submit(void)
{
	struct lane *lane = any_lane();

	pthread_mutex_lock(&lane->lock);
	if (lane->submissions++ < MOST_SUBMISSIONS) {
		append_work(lane);
		kt_submit(lane->queue);
	}
	pthread_mutex_unlock(&lane->lock);
}

static void destroy(void)
{
	CALL(DESTROY_QUEUE, destroy_queue, .queue_id = any_queue_id());
}

static void update(void)
{
	struct kfd_ioctl_create_queue_args *args = &any_lane()->queue->args;

	CALL(UPDATE_QUEUE, update_queue, .queue_id = one_in(16) ? any_queue_id() : args->queue_id,
	     .ring_base_address = args->ring_base_address, .ring_size = args->ring_size,
	     .queue_percentage = one_in(4) ? 0 : 100, .queue_priority = random_below(16));
}

static void set_cu_mask(void)
{
	*(uint32_t *)scratch() = random_bits();
	CALL(SET_CU_MASK, set_cu_mask, .queue_id = any_queue_id(), .num_cu_mask = 32,
	     .cu_mask_ptr = (uintptr_t)scratch());
}

static void get_wave_state(void)
{
	CALL(GET_QUEUE_WAVE_STATE, get_queue_wave_state, .queue_id = any_queue_id(),
	     .ctl_stack_address = (uintptr_t)scratch());
}

static void allocate_gws(void)
{
	CALL(ALLOC_QUEUE_GWS, alloc_queue_gws, .queue_id = any_queue_id(),
	     .num_gws = random_below(2) * 16);
}

static void cancel(void)
{
	struct kt_queue *queue = any_lane()->queue;

	call(kt_fd(), RKFD_IOC_CANCEL_DISPATCH, &(struct rkfd_ioctl_cancel_dispatch_args){
		.ring_base_address = one_in(2) ? queue->ring.address : 0,
		.packet_index = queue->written - random_below(3),
		.lost_ptr = (uintptr_t)scratch(),
		.queue_id = queue->args.queue_id,
		.flags = one_in(2) ? RKFD_CANCEL_FORCE : 0,
		.num_lost = random_below(3),
	});
}

const struct action queue_actions[] = {
	{ recreate, 5 },
	{ submit, 10 },
	{ take_pageable, 3 },
	{ destroy, 1 },
	{ update, 4 },
	{ set_cu_mask, 2 },
	{ get_wave_state, 3 },
	{ allocate_gws, 2 },
	{ cancel, 4 },
	{}
};
