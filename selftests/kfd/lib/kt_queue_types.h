/* SPDX-License-Identifier: GPL-2.0 */
/* Fixtures that run a test once for each type of queue. */
#ifndef KT_QUEUE_TYPES_H
#define KT_QUEUE_TYPES_H

#include "kt_harness.h"

/* Tests get self->gpu, a running self->queue, a zeroed self->page, and variant->type. */
#define COMPUTE_QUEUE_FIXTURE(name)						\
	FIXTURE(name) {								\
		struct kt_gpu *gpu;						\
		struct kt_queue *queue;						\
		struct kt_buffer page;						\
	};									\
	FIXTURE_VARIANT(name) {							\
		uint32_t type;							\
	};									\
	FIXTURE_SETUP(name)							\
	{									\
		self->gpu = kt_gpu(0);						\
		self->queue = kt_queue(self->gpu, variant->type);		\
		self->page = kt_buffer(self->gpu, KT_PAGE, KT_GTT);		\
	}									\
	FIXTURE_TEARDOWN(name) {}						\
	FIXTURE_VARIANT_ADD(name, aql) { KT_AQL };				\
	FIXTURE_VARIANT_ADD(name, pm4) { KT_PM4 }

#define ANY_QUEUE_FIXTURE(name)							\
	COMPUTE_QUEUE_FIXTURE(name);						\
	FIXTURE_VARIANT_ADD(name, sdma) { KT_SDMA }

#endif
