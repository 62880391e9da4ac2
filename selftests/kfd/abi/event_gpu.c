// SPDX-License-Identifier: GPL-2.0
/* Events that the GPU fires: signals with whole or partial ids, and page faults. */
#include "kt_event.h"
#include "kt_harness.h"

FIXTURE(signal) {
	struct kt_queue *queue;
	uint32_t first, second;
	uint64_t interrupts;
};

FIXTURE_VARIANT(signal) {
	uint32_t queue_type;
};

FIXTURE_VARIANT_ADD(signal, pm4) { KT_PM4 };
FIXTURE_VARIANT_ADD(signal, sdma) { KT_SDMA };

FIXTURE_SETUP(signal)
{
	self->queue = kt_queue(kt_gpu(0), variant->queue_type);
	self->first = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	self->second = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	self->interrupts = kt_interrupts().count;
}

FIXTURE_TEARDOWN(signal)
{
	EXPECT_GT(kt_interrupts().count, self->interrupts);
}

TEST_F(signal, wakes_its_own_waiter)
{
	struct kt_waiter *other = kt_waiter(self->second, 0);
	uint64_t *slots = kt_signal_page()->cpu;

	EXPECT_GE(kt_wake_sleeper(self->queue, self->first), 0);
	EXPECT_VALUE("slot", KT_IDLE_SLOT, slots[self->first]);
	EXPECT_VALUE("age", 2, kt_event_age(self->first));
	EXPECT_TRUE(kt_waiter_stays(other));
}

TEST_F(signal, is_kept_for_a_later_wait)
{
	uint64_t *slots = kt_signal_page()->cpu;

	kt_raise(self->queue, self->first, self->first);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_TRUE(KT_EVENTUALLY(KT_LOAD(slots[self->first]) == KT_IDLE_SLOT));
	EXPECT_RESULT("wait", 0, kt_event_wait(self->first, KT_DEADLINE_MS));
}

TEST_F(signal, fires_debug_events)
{
	EXPECT_GE(kt_wake_sleeper(self->queue, kt_event(KFD_IOC_EVENT_DEBUG_EVENT, true)), 0);
}

TEST_F(signal, partial_ids)
{
	uint32_t id;

	do
		id = kt_event(KFD_IOC_EVENT_SIGNAL, true);
	while (id != 0x300 + self->first);

	/* Cut to the id of another event; of no event; of no slot. */
	const uint32_t contexts[] = { self->first, 4000, 0xfffffff };

	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
		struct kt_waiter *waiter = kt_waiter(id, 0);

		kt_raise(self->queue, id, contexts[i]);
		kt_submit(self->queue);
		EXPECT_EQ(0, kt_waiter_join(waiter));
	}
	EXPECT_VALUE("age", 1 + ARRAY_SIZE(contexts), kt_event_age(id));
	EXPECT_VALUE("bystander_age", 1, kt_event_age(self->first));
}

FIXTURE(fault) {
	struct kt_gpu *gpu;
	struct kt_queue *queue;
	struct kt_waiter *waiter;
};

FIXTURE_VARIANT(fault) {
	uint32_t queue_type;
};

FIXTURE_VARIANT_ADD(fault, aql) { KT_AQL };
FIXTURE_VARIANT_ADD(fault, sdma) { KT_SDMA };

FIXTURE_SETUP(fault)
{
	self->gpu = kt_gpu(0);
	self->queue = kt_queue(self->gpu, variant->queue_type);
	self->waiter = kt_waiter(kt_event(KFD_IOC_EVENT_MEMORY, false), 0);
}

FIXTURE_TEARDOWN(fault)
{
}

/* Writes to @address from the GPU, and returns the fault that this causes. */
static struct kfd_hsa_memory_exception_data write_badly(FIXTURE_DATA(fault) *self, uint64_t address)
{
	kt_allow_vm_faults();
	kt_fill(self->queue, address, 1, 64);
	kt_submit(self->queue);
	KT_MUST(kt_waiter_join(self->waiter));
	return self->waiter->events[0].memory_exception_data;
}

TEST_F(fault, not_present)
{
	uint64_t hole = (uintptr_t)kt_reserve(KT_PAGE);
	struct kfd_hsa_memory_exception_data data = write_badly(self, hole + 256);

	EXPECT_EQ(hole, data.va);
	EXPECT_EQ(self->gpu->id, data.gpu_id);
	EXPECT_VALUE("NotPresent", 1, data.failure.NotPresent);
	EXPECT_VALUE("NoExecute", 0, data.failure.NoExecute);
	EXPECT_VALUE("imprecise", 0, data.failure.imprecise);
	EXPECT_VALUE("ErrorType", KFD_MEM_ERR_NO_RAS, data.ErrorType);
	OBSERVE("ReadOnly", data.failure.ReadOnly);
}

TEST_F(fault, read_only)
{
	struct kt_buffer buffer =
		kt_buffer(self->gpu, KT_PAGE, KT_GTT & ~KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE);
	struct kfd_hsa_memory_exception_data data = write_badly(self, buffer.address);

	EXPECT_EQ(buffer.address, data.va);
	EXPECT_VALUE("NotPresent", 0, data.failure.NotPresent);
	EXPECT_VALUE("ReadOnly", 1, data.failure.ReadOnly);
	EXPECT_EQ(0, kt_words_other_than(buffer.cpu, KT_PAGE, 0));
}

TEST_F(fault, fires_every_memory_event_and_no_other)
{
	uint32_t second = kt_event(KFD_IOC_EVENT_MEMORY, true);
	uint32_t hardware = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, true);

	write_badly(self, (uintptr_t)kt_reserve(KT_PAGE));
	EXPECT_RESULT("second", 0, kt_event_wait(second, KT_DEADLINE_MS));
	EXPECT_RESULT("hardware", -ETIME, kt_event_wait(hardware, 0));
}

struct neighbour {
	bool running, may_finish;
};

static int run_neighbour(void *argument)
{
	struct neighbour *shared = argument;
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	uint32_t faults = kt_event(KFD_IOC_EVENT_MEMORY, false);
	struct kt_control *control = buffer.cpu;

	KT_LAUNCH(queue, "spin", 1, { buffer.address });
	kt_submit(queue);
	KT_STORE(shared->running, kt_beating(control));
	KT_EVENTUALLY(KT_LOAD(shared->may_finish));
	KT_STORE(control->release, 1);
	return kt_finish(queue) || control->finished != 1 || kt_event_wait(faults, 0) != -ETIME;
}

TEST_F(fault, stops_that_process_alone)
{
	struct neighbour *shared = kt_shared(sizeof(*shared));
	pid_t neighbour = kt_spawn(run_neighbour, shared);
	struct kt_queue *other = kt_queue(self->gpu, KT_AQL);
	struct kt_buffer control = kt_buffer(self->gpu, KT_PAGE, KT_GTT);

	KT_LAUNCH(other, "spin", 1, { control.address });
	kt_submit(other);
	ASSERT_TRUE(kt_beating(control.cpu));
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(shared->running)));

	write_badly(self, (uintptr_t)kt_reserve(KT_PAGE));
	EXPECT_TRUE(KT_EVENTUALLY(kt_still(control.cpu)));
	KT_STORE(shared->may_finish, true);
	EXPECT_VALUE("neighbour", 0, kt_join(neighbour));
}

TEST_HARNESS_MAIN
