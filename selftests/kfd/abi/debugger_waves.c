// SPDX-License-Identifier: GPL-2.0
/* Stopping waves under a debugger, and reading and editing them in their save area. */
#include "kt_debugger.h"
#include "kt_harness.h"

#define TRAPSTS_DIVIDE_BY_ZERO (1u << 2)
#define TRAPSTS_WATCHPOINT_0 (1u << 7)
#define TRAPSTS_WAVE_START (1u << 23)
#define TRAPSTS_WAVE_END (1u << 24)
#define TRAPSTS_PAGE_FAULT (1u << 28)
#define MODE_TRAP_ON_END (1u << 21)
#define S_TRAP_1 0xbf920001

FIXTURE(debugged) {
	struct kt_gpu *gpu;
	struct kt_debugger *debugger;
	struct kt_queue *queue;
	struct kt_buffer page;
	struct kt_wave waves[3];
};

FIXTURE_SETUP(debugged)
{
	self->gpu = kt_gpu(0);
	self->debugger = kt_debug_self(self->gpu);
	self->queue = kt_queue(self->gpu, KT_AQL);
	self->page = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
}

FIXTURE_TEARDOWN(debugged)
{
	EXPECT_EQ(0, KT_DEBUG(self->debugger, DISABLE));
}

static bool stops(FIXTURE_DATA(debugged) *self)
{
	kt_submit(self->queue);
	return !kt_debug_await(self->debugger, KT_EC(QUEUE_WAVE_TRAP), KT_DEADLINE_MS) &&
	       self->debugger->args.query_debug_event.queue_id == self->queue->args.queue_id &&
	       kt_debug_await_halt(self->debugger, self->queue, self->waves, 1);
}

static void go_on(FIXTURE_DATA(debugged) *self, size_t waves)
{
	for (size_t i = 0; i < waves; i++) {
		self->waves[i].hardware->status &= ~KT_STATUS_HALT;
		self->waves[i].hardware->trapsts = 0;
	}
	if (kt_debug_resume(self->debugger, self->queue->args.queue_id) != 1)
		kt_die("the queue does not resume");
}

TEST_F(debugged, breakpoint_edit_and_step)
{
	struct kt_wave *wave = self->waves;
	uint64_t pc;

	KT_LAUNCH(self->queue, "breakpoint", 1, { self->page.address });
	ASSERT_TRUE(stops(self));
	pc = wave->hardware->pc;
	EXPECT_VALUE("before_pc", S_TRAP_1, ((uint32_t *)pc)[-1]);
	EXPECT_VALUE("exec", ~0ull, wave->hardware->exec);
	EXPECT_VALUE("v7", 1, wave->vgprs[7][3]);
	EXPECT_VALUE("debug_flag", 1, wave->ttmps[self->gpu->chip->debug.flag_ttmp] >> 23 & 1);

	wave->vgprs[7][3] = 21;
	wave->hardware->mode |= KT_MODE_SINGLE_STEP;
	go_on(self, 1);
	ASSERT_TRUE(stops(self));
	EXPECT_VALUE("step", 4, wave->hardware->pc - pc);
	EXPECT_VALUE("doubled", 42, wave->vgprs[7][3]);

	wave->hardware->mode &= ~KT_MODE_SINGLE_STEP;
	go_on(self, 1);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_VALUE("edited", 42, self->page.words[3]);
	EXPECT_VALUE("other", 2, self->page.words[4]);
}

/* The kernel has run before, so the model may remember its code. */
TEST_F(debugged, breakpoint_in_a_running_kernel)
{
	uint32_t *entry = (void *)kt_kernel_entry(self->gpu, "increment"), first = *entry;

	KT_LAUNCH(self->queue, "increment", 1, { self->page.address });
	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(1, kt_debug_suspend(self->debugger, self->queue->args.queue_id));
	*entry = S_TRAP_1;
	go_on(self, 0);
	KT_LAUNCH(self->queue, "increment", 1, { self->page.address });
	ASSERT_TRUE(stops(self));
	EXPECT_VALUE("at_the_stop", 1, self->page.words[0]);

	*entry = first;
	self->waves->hardware->pc = (uintptr_t)entry;
	go_on(self, 1);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_VALUE("at_the_end", 2, self->page.words[0]);
}

TEST_F(debugged, waves_launch_halted_and_know_their_place)
{
	const struct kt_chip *chip = self->gpu->chip;
	unsigned int workgroups = 0;
	uint64_t packet;

	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(0, KT_DEBUG(self->debugger, SET_WAVE_LAUNCH_MODE,
			      .launch_mode = { KFD_DBG_TRAP_WAVE_LAUNCH_MODE_HALT }));
	packet = KT_LAUNCH(self->queue, "increment", 3, { self->page.address });
	kt_submit(self->queue);
	ASSERT_TRUE(kt_debug_await_halt(self->debugger, self->queue, self->waves, 3));
	for (struct kt_wave *wave = self->waves; wave < self->waves + 3; wave++) {
		EXPECT_EQ(kt_kernel_entry(self->gpu, "increment"), (uint64_t){ wave->hardware->pc });
		EXPECT_EQ(packet, wave->ttmps[chip->debug.packet_ttmp] >> chip->debug.packet_shift & 0x1ffffff);
		workgroups |= 1 << wave->ttmps[8];
	}
	EXPECT_VALUE("workgroups", 7, workgroups);
	EXPECT_VALUE("while_halted", 0, self->page.words[0]);
	go_on(self, 3);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_VALUE("afterwards", 3, self->page.words[0]);
}

TEST_F(debugged, watchpoint)
{
	uint64_t watched = self->page.address + 1024;

	ASSERT_EQ(0, kt_debug_trap_on(self->debugger, KFD_DBG_TRAP_MASK_DBG_ADDRESS_WATCH));
	ASSERT_EQ(0, kt_debug_watch(self->debugger, self->gpu, watched,
				    KFD_DBG_TRAP_ADDRESS_WATCH_MODE_NONREAD));
	KT_LAUNCH(self->queue, "fill", 1, { watched - 256, 1, 64 });
	KT_LAUNCH(self->queue, "copy", 1, { watched + KT_WATCH_BYTES, watched, 16 });
	EXPECT_RESULT("other_accesses", 0, kt_finish(self->queue));

	KT_LAUNCH(self->queue, "fill", 1, { watched + 60, 7, 1 });
	ASSERT_TRUE(stops(self));
	EXPECT_VALUE("cause", TRAPSTS_WATCHPOINT_0, self->waves->hardware->trapsts & 0x7fff);
	EXPECT_VALUE("stored", 7, *(uint32_t *)(watched + 60));

	ASSERT_EQ(0, KT_DEBUG(self->debugger, CLEAR_NODE_ADDRESS_WATCH,
			      .clear_node_address_watch = { self->gpu->id }));
	go_on(self, 1);
	KT_LAUNCH(self->queue, "fill", 1, { watched, 8, 16 });
	EXPECT_RESULT("cleared", 0, kt_finish(self->queue));
}

TEST_F(debugged, start_and_end_of_a_wave)
{
	uint32_t traps = KFD_DBG_TRAP_MASK_TRAP_ON_WAVE_START | KFD_DBG_TRAP_MASK_TRAP_ON_WAVE_END;

	if (!(self->gpu->chip->debug.traps & traps))
		SKIP(return, "this chip has no such traps");
	ASSERT_EQ(0, kt_debug_trap_on(self->debugger, traps));
	KT_LAUNCH(self->queue, "increment", 1, { self->page.address });
	ASSERT_TRUE(stops(self));
	EXPECT_VALUE("start", TRAPSTS_WAVE_START, self->waves->hardware->trapsts);
	EXPECT_EQ(kt_kernel_entry(self->gpu, "increment"), (uint64_t){ self->waves->hardware->pc });
	go_on(self, 1);
	ASSERT_TRUE(stops(self));
	EXPECT_VALUE("end", TRAPSTS_WAVE_END, self->waves->hardware->trapsts);
	EXPECT_VALUE("has_run", 1, self->page.words[0]);
	self->waves->hardware->mode &= ~MODE_TRAP_ON_END;
	go_on(self, 1);
	EXPECT_RESULT("ends", 0, kt_finish(self->queue));
}

TEST_F(debugged, division_by_zero)
{
	if (!(self->gpu->chip->debug.traps & KFD_DBG_TRAP_MASK_FP_DIVIDE_BY_ZERO))
		SKIP(return, "this chip's debugger cannot ask for the trap");
	KT_LAUNCH(self->queue, "reciprocal", 1, { self->page.address, 0 });
	EXPECT_RESULT("by_default", 0, kt_finish(self->queue));
	ASSERT_EQ(0, kt_debug_trap_on(self->debugger, KFD_DBG_TRAP_MASK_FP_DIVIDE_BY_ZERO));
	KT_LAUNCH(self->queue, "reciprocal", 1, { self->page.address, 0x40000000 });
	EXPECT_RESULT("by_two", 0, kt_finish(self->queue));

	KT_LAUNCH(self->queue, "reciprocal", 1, { self->page.address, 0 });
	ASSERT_TRUE(stops(self));
	EXPECT_VALUE("cause", TRAPSTS_DIVIDE_BY_ZERO, self->waves->hardware->trapsts & 0x1ff);
	go_on(self, 1);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_VALUE("infinity", 0x7f800000, self->page.words[0]);
}

TEST_F(debugged, page_fault_stops_at_its_instruction)
{
	uint32_t event = kt_event(KFD_IOC_EVENT_MEMORY, false);
	uint64_t nowhere = (uintptr_t)kt_reserve(KT_PAGE);

	kt_allow_vm_faults();
	KT_LAUNCH(self->queue, "fill", 1, { nowhere, 1, 1 });
	kt_submit(self->queue);
	ASSERT_EQ(0, kt_debug_await(self->debugger, KT_EC(DEVICE_MEMORY_VIOLATION), KT_DEADLINE_MS));
	ASSERT_TRUE(kt_debug_await_halt(self->debugger, self->queue, self->waves, 1));
	EXPECT_VALUE("cause", TRAPSTS_PAGE_FAULT, self->waves->hardware->trapsts & TRAPSTS_PAGE_FAULT);
	/* global_store_dword */
	EXPECT_VALUE("instruction", 0xdc708000, *(uint32_t *)self->waves->hardware->pc & 0xfffcc000);
	EXPECT_RESULT("runtime_before", -ETIME, kt_event_wait(event, 0));

	ASSERT_EQ(0, KT_DEBUG(self->debugger, SEND_RUNTIME_EVENT,
			      .send_runtime_event = { KT_EC(DEVICE_MEMORY_VIOLATION), self->gpu->id }));
	EXPECT_RESULT("runtime_after", 0, kt_event_wait(event, KT_DEADLINE_MS));
}

TEST_F(debugged, suspended_job_keeps_its_state)
{
	struct kt_job job = kt_job_start(self->queue, 3);
	struct kt_neighbour *neighbour = kt_neighbour_start(0);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(job.control->started) == 3));
	ASSERT_EQ(1, kt_debug_suspend(self->debugger, self->queue->args.queue_id));
	EXPECT_VALUE("waves", 3, kt_saved_waves(self->queue, self->waves, 3));
	EXPECT_TRUE(kt_still(job.control));
	EXPECT_TRUE(kt_beating(&neighbour->control));
	go_on(self, 0);
	EXPECT_RESULT("job", 0, kt_job_finish(&job));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

TEST_HARNESS_MAIN
