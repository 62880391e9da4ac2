// SPDX-License-Identifier: GPL-2.0
/* What rkfd promises to a debugger's target, and to its neighbours. */
#include <fcntl.h>
#include <sys/ptrace.h>

#include "kt_debugger.h"
#include "kt_event.h"
#include "kt_harness.h"
#include "kt_svm.h"

#define TIMEOUT_MS 300

struct target {
	pid_t pid;
	bool attached;
	struct kt_control control;
	struct kt_churn result[KT_WORKGROUP];
};

static int be_target(void *argument)
{
	struct target *target = argument;
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue;

	kt_debug_runtime(gpu);
	queue = kt_queue(gpu, KT_AQL);
	kt_register(gpu, target, KT_PAGE);
	KT_LAUNCH(queue, "churn", 1, { (uintptr_t)&target->control, (uintptr_t)target->result });
	KT_LAUNCH(queue, "fill", 1, { (uintptr_t)&target->control.finished, 9, 1 });
	return -kt_finish(queue);
}

/* Leaves the target suspended, with all that would stop its next kernel. */
static int be_debugger(void *argument)
{
	struct target *target = argument;
	struct kt_debugger debugger;

	KT_MUST(ptrace(PTRACE_SEIZE, target->pid, 0, 0));
	KT_MUST(kt_debug_attach(&debugger, target->pid, KT_ALL_EXCEPTIONS));
	KT_MUST(kt_debug_suspend(&debugger, 0) - 1);
	KT_MUST(KT_DEBUG(&debugger, SET_WAVE_LAUNCH_MODE,
			 .launch_mode = { KFD_DBG_TRAP_WAVE_LAUNCH_MODE_HALT }));
	KT_MUST(kt_debug_trap_on(&debugger, KFD_DBG_TRAP_MASK_DBG_ADDRESS_WATCH));
	for (int i = 0; i < 4; i++)
		KT_MUST(kt_debug_watch(&debugger, kt_gpu(0), (uintptr_t)&target->control.finished,
				       KFD_DBG_TRAP_ADDRESS_WATCH_MODE_ALL) - i);
	KT_STORE(target->attached, true);
	return pause();
}

FIXTURE(suspended) {
	char *baseline;
	struct target *target;
	pid_t debugger;
};

FIXTURE_SETUP(suspended)
{
	self->baseline = kt_usage();
	self->target = kt_shared(KT_PAGE);
	self->target->pid = kt_spawn(be_target, self->target);
	ASSERT_TRUE(kt_beating(&self->target->control));
	self->debugger = kt_spawn(be_debugger, self->target);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(self->target->attached)));
	ASSERT_TRUE(kt_still(&self->target->control));
}

FIXTURE_TEARDOWN(suspended)
{
	EXPECT_TRUE(kt_usage_returns_to(self->baseline));
}

static bool dies(pid_t child)
{
	return !kill(child, SIGKILL) && kt_join(child) == 128 + SIGKILL;
}

TEST_F(suspended, target_outlives_its_debugger)
{
	struct target *target = self->target;

	ASSERT_TRUE(dies(self->debugger));
	ASSERT_TRUE(kt_beating(&target->control));
	KT_STORE(target->control.release, 1);
	EXPECT_EQ(0, kt_join(target->pid));
	EXPECT_EQ(0, kt_churn_errors(&(struct kt_control){ 1, 1, 1, target->control.beats },
				     target->result, 1));
	EXPECT_EQ(9, target->control.finished);
}

static int take_a_watchpoint(void *unused)
{
	struct kt_debugger *debugger = kt_debug_self(kt_gpu(0));

	return !KT_EVENTUALLY(kt_debug_watch(debugger, kt_gpu(0), KT_MIB, 0) >= 0);
}

TEST_F(suspended, killed_target_frees_its_watchpoints)
{
	ASSERT_EQ(0, kill(self->target->pid, SIGKILL));
	EXPECT_EQ(0, kt_join(kt_spawn(take_a_watchpoint, NULL)));
	ASSERT_TRUE(dies(self->debugger));
	EXPECT_EQ(128 + SIGKILL, kt_join(self->target->pid));
}

static uint64_t preemptions_of(const struct kt_neighbour *neighbour)
{
	char name[32];

	snprintf(name, sizeof(name), "preemptions.%u", neighbour->pasid);
	return kt_model_counter(0, name);
}

static int fill_page(void *page)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

	kt_register(kt_gpu(0), page, KT_PAGE);
	KT_LAUNCH(queue, "fill", 1, { (uintptr_t)page, 1, 1 });
	return -kt_finish(queue);
}

/* Traps on a watchpoint of its own, so it would on another's that looked at its accesses. */
static int fill_page_under_a_debugger(void *page)
{
	KT_MUST(kt_debug_trap_on(kt_debug_self(kt_gpu(0)), KFD_DBG_TRAP_MASK_DBG_ADDRESS_WATCH));
	return fill_page(page);
}

TEST(neighbours_notice_nothing)
{
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	uint64_t preemptions = preemptions_of(neighbour);
	struct kt_debugger *debugger = kt_debug_self(kt_gpu(0));
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	void *page = kt_shared(KT_PAGE);
	struct kt_wave wave;

	ASSERT_EQ(0, kt_debug_watch(debugger, kt_gpu(0), (uintptr_t)page,
				    KFD_DBG_TRAP_ADDRESS_WATCH_MODE_ALL));
	ASSERT_EQ(0, KT_DEBUG(debugger, SET_WAVE_LAUNCH_MODE,
			      .launch_mode = { KFD_DBG_TRAP_WAVE_LAUNCH_MODE_HALT }));
	KT_LAUNCH(queue, "trap", 1);
	kt_submit(queue);
	ASSERT_TRUE(kt_debug_await_halt(debugger, queue, &wave, 1));

	/* These get the VMID that the suspended process has given up. */
	EXPECT_EQ(0, kt_join(kt_spawn(fill_page, page)));
	EXPECT_EQ(0, kt_join(kt_spawn(fill_page_under_a_debugger, page)));
	EXPECT_EQ(-ETIME, kt_debug_await(debugger, KT_EC(QUEUE_WAVE_TRAP), 0));
	EXPECT_EQ(preemptions, preemptions_of(neighbour));
	EXPECT_EQ(0, kt_neighbour_finish(neighbour));
}

/* What ROCr's core dump does. */
TEST(every_mapping_of_the_render_node_can_be_read)
{
	int mem = open("/proc/self/mem", O_RDWR), count = 0;
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	FILE *maps = fopen("/proc/self/maps", "r");
	uint64_t word = 0;
	char line[512];

	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/dev/dri/") && ++count)
			EXPECT_EQ(8, pread(mem, &word, 8, strtoull(line, NULL, 16)));
	EXPECT_GT(count, 0);
	EXPECT_EQ(-1, pwrite(mem, &word, 8, (uintptr_t)queue->doorbell));
}

TEST(full_pipe_holds_up_nothing)
{
	struct kt_debugger *debugger = kt_debug_self(kt_gpu(0));

	while (write(debugger->pipe[1], "", 1) == 1)
		;
	ASSERT_EQ(0, fcntl(debugger->pipe[1], F_SETFL, 0));
	EXPECT_EQ(0, kt_finish(kt_queue(kt_gpu(0), KT_AQL)));
	EXPECT_EQ(0, KT_DEBUG(debugger, DISABLE));
}

TEST(trap_is_found_after_a_ring_overflow)
{
	struct kt_debugger *debugger = kt_debug_self(kt_gpu(0));
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

	kt_model(0, "fault overflow-ih");
	KT_LAUNCH(queue, "trap", 1);
	kt_submit(queue);
	EXPECT_EQ(0, kt_debug_await(debugger, KT_EC(QUEUE_WAVE_TRAP), KT_DEADLINE_MS));
	kt_model(0, "clear");
}

TEST(bad_address_stops_its_wave_with_xnack)
{
	struct kt_gpu *gpu = kt_xnack(true);
	struct kt_debugger *debugger = kt_debug_self(gpu);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kfd_hsa_memory_exception_data fault = {};
	uint32_t *pageable = kt_anonymous(KT_PAGE);
	struct kt_wave wave;

	kt_allow_vm_faults();
	KT_LAUNCH(queue, "fill", 1, { (uintptr_t)pageable, 5, 1 });
	KT_LAUNCH(queue, "fill", 1, { 0x123000, 1, 1 });
	kt_submit(queue);
	ASSERT_TRUE(kt_debug_await_halt(debugger, queue, &wave, 1));
	EXPECT_EQ(5, *pageable);
	EXPECT_TRUE(KT_EVENTUALLY(!KT_DEBUG(debugger, QUERY_EXCEPTION_INFO, .query_exception_info = {
		(uintptr_t)&fault, sizeof(fault), gpu->id, EC_DEVICE_MEMORY_VIOLATION
	})));
	EXPECT_EQ(0x123000, fault.va);
}

FIXTURE(impatient) {
	char parameters[64];
};

FIXTURE_SETUP(impatient)
{
	char parameters[128];

	snprintf(self->parameters, sizeof(self->parameters), "%s", kt_present_parameters());
	snprintf(parameters, sizeof(parameters), "%s dispatch_timeout_ms=%u", self->parameters,
		 TIMEOUT_MS);
	kt_usage();
	kt_reload(parameters);
}

FIXTURE_TEARDOWN_PARENT(impatient)
{
	kt_usage();
	kt_reload(self->parameters);
}

TEST_F(impatient, stopped_wave_is_no_hang)
{
	struct kt_debugger *debugger = kt_debug_self(kt_gpu(0));
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct kt_wave wave;

	KT_LAUNCH(queue, "breakpoint", 1, { page.address });
	kt_submit(queue);
	kt_sleep_ms(4 * TIMEOUT_MS);
	ASSERT_TRUE(kt_debug_await_halt(debugger, queue, &wave, 1));
	wave.hardware->status &= ~KT_STATUS_HALT;
	ASSERT_EQ(1, kt_debug_resume(debugger, queue->args.queue_id));
	EXPECT_EQ(0, kt_finish(queue));
	EXPECT_EQ(2, page.words[0]);
}

TEST_HARNESS_MAIN
