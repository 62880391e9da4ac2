// SPDX-License-Identifier: GPL-2.0
/* DBG_TRAP: who may call it, and what its operations take and give. */
#include <sys/ptrace.h>

#include "kt_debugger.h"
#include "kt_harness.h"

#define R_DEBUG 0x1234

/* How far a target has got, and how far it may go. */
struct steps {
	int done, allowed;
};

static void await_step(struct steps *steps, int step)
{
	KT_STORE(steps->done, step - 1);
	if (!KT_EVENTUALLY(KT_LOAD(steps->allowed) >= step))
		kt_die("step %d is not allowed", step);
}

static int start_runtime(void *steps)
{
	await_step(steps, 1);
	kt_gpu(0);
	await_step(steps, 2);
	KT_MUST(KT_IOCTL(RUNTIME_ENABLE, runtime_enable, R_DEBUG, KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK));
	await_step(steps, 3);
	return 0;
}

FIXTURE(target) {
	struct steps *steps;
	pid_t pid;
	struct kt_debugger debugger;
};

FIXTURE_SETUP(target)
{
	self->steps = kt_shared(sizeof(*self->steps));
	self->pid = kt_spawn(start_runtime, self->steps);
	kt_gpu(0);
}

FIXTURE_TEARDOWN(target)
{
	KT_STORE(self->steps->allowed, 3);
	EXPECT_EQ(0, kt_join(self->pid));
}

static int suspend_as_stranger(void *pid)
{
	return -KT_DEBUG(&(struct kt_debugger){ *(pid_t *)pid }, SUSPEND_QUEUES);
}

TEST_F(target, needs_its_tracer)
{
	struct kt_debugger *debugger = &self->debugger;

	EXPECT_RESULT("no_process", -ESRCH, kt_debug_attach(debugger, 0x3ffffff, 0));
	EXPECT_RESULT("no_gpu", -ESRCH, kt_debug_attach(debugger, self->pid, 0));
	KT_STORE(self->steps->allowed, 2);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(self->steps->done) == 2));
	EXPECT_RESULT("parent", -EPERM, kt_debug_attach(debugger, self->pid, 0));

	ASSERT_EQ(0, ptrace(PTRACE_SEIZE, self->pid, 0, 0));
	EXPECT_RESULT("before_enable", -EINVAL, KT_DEBUG(debugger, SET_EXCEPTIONS_ENABLED));
	EXPECT_RESULT("tracer", 0, kt_debug_attach(debugger, self->pid, 0));
	EXPECT_VALUE("r_debug", R_DEBUG, debugger->runtime.r_debug);
	EXPECT_VALUE("state", DEBUG_RUNTIME_STATE_ENABLED, debugger->runtime.runtime_state);
	EXPECT_RESULT("stranger", -EPERM, -kt_join(kt_spawn(suspend_as_stranger, &self->pid)));
	EXPECT_RESULT("again", -EALREADY, kt_debug_attach(debugger, self->pid, 0));
	EXPECT_RESULT("disable", 0, KT_DEBUG(debugger, DISABLE));
	EXPECT_RESULT("disable_again", -EINVAL, KT_DEBUG(debugger, DISABLE));
}

TEST_F(target, runtime_waits_for_the_debugger)
{
	struct kt_debugger *debugger = &self->debugger;
	struct kfd_runtime_info runtime = {};

	ASSERT_EQ(0, ptrace(PTRACE_SEIZE, self->pid, 0, 0));
	EXPECT_RESULT("before_open", 0, kt_debug_attach(debugger, self->pid, KT_ALL_EXCEPTIONS));
	EXPECT_VALUE("state", DEBUG_RUNTIME_STATE_DISABLED, debugger->runtime.runtime_state);
	EXPECT_RESULT("without_runtime", -EPERM, KT_DEBUG(debugger, SET_WAVE_LAUNCH_MODE));

	KT_STORE(self->steps->allowed, 2);
	ASSERT_EQ(0, kt_debug_await(debugger, KT_EC(PROCESS_RUNTIME), KT_DEADLINE_MS));
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_VALUE("waits", 1, KT_LOAD(self->steps->done));
	EXPECT_RESULT("cleared", -ENODATA, KT_DEBUG(debugger, QUERY_EXCEPTION_INFO,
		.query_exception_info = { (uintptr_t)&runtime, sizeof(runtime), 0, EC_PROCESS_RUNTIME }));
	EXPECT_RESULT("answer", 0, KT_DEBUG(debugger, SEND_RUNTIME_EVENT,
		.send_runtime_event = { KT_EC(PROCESS_RUNTIME), kt_gpu(0)->id }));
	EXPECT_TRUE(KT_EVENTUALLY(KT_LOAD(self->steps->done) == 2));
	EXPECT_RESULT("with_runtime", 0, KT_DEBUG(debugger, SET_WAVE_LAUNCH_MODE));
}

TEST(enable_checks_its_arguments)
{
	struct kt_debugger *debugger = &(struct kt_debugger){ getpid() };

	kt_gpu(0);
	EXPECT_RESULT("fd", -EBADF, KT_DEBUG(debugger, ENABLE, .enable = { .dbg_fd = 999 }));
	EXPECT_RESULT("rinfo", -EFAULT, KT_DEBUG(debugger, ENABLE, .enable = { 0, 8, 16, 1 }));
	EXPECT_RESULT("no_room", 0, KT_DEBUG(debugger, ENABLE, .enable = { .dbg_fd = 1 }));
	EXPECT_VALUE("size", sizeof(debugger->runtime), debugger->args.enable.rinfo_size);
	EXPECT_RESULT("op", -EINVAL, kt_debug_call(debugger, (typeof(debugger->args)){ .op = 99 }));
}

FIXTURE(own) {
	struct kt_gpu *gpu;
	struct kt_debugger *debugger;
};

FIXTURE_SETUP(own)
{
	self->gpu = kt_gpu(0);
	self->debugger = kt_debug_self(self->gpu);
}

FIXTURE_TEARDOWN(own)
{
	EXPECT_EQ(0, KT_DEBUG(self->debugger, DISABLE));
}

TEST_F(own, launch_settings)
{
	uint32_t traps = self->gpu->chip->debug.traps, flags = self->gpu->chip->debug.flags;
	struct kt_debugger *debugger = self->debugger;

	EXPECT_RESULT("trap", 0, kt_debug_trap_on(debugger, KFD_DBG_TRAP_MASK_DBG_ADDRESS_WATCH));
	EXPECT_RESULT("another", 0, kt_debug_trap_on(debugger, traps & -traps));
	EXPECT_VALUE("earlier", KFD_DBG_TRAP_MASK_DBG_ADDRESS_WATCH,
		     debugger->args.launch_override.enable_mask);
	EXPECT_VALUE("supported", traps, debugger->args.launch_override.support_request_mask);
	EXPECT_RESULT("unsupported", -EACCES, kt_debug_trap_on(debugger, ~traps & (traps + 1)));
	EXPECT_RESULT("override", flags ? -EPERM : -EINVAL,
		      KT_DEBUG(debugger, SET_WAVE_LAUNCH_OVERRIDE, .launch_override = { 2 }));
	EXPECT_RESULT("mode", -EINVAL, KT_DEBUG(debugger, SET_WAVE_LAUNCH_MODE, .launch_mode = { 2 }));
	EXPECT_RESULT("precise", flags ? 0 : -EACCES,
		      KT_DEBUG(debugger, SET_FLAGS, .set_flags = { KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP }));
	EXPECT_RESULT("flag", -EACCES,
		      KT_DEBUG(debugger, SET_FLAGS, .set_flags = { KFD_DBG_TRAP_FLAG_SINGLE_ALU_OP }));
	EXPECT_VALUE("flags", flags, debugger->args.set_flags.flags);
}

static int unwatch(struct kt_debugger *debugger, uint32_t gpu_id, uint32_t id)
{
	return KT_DEBUG(debugger, CLEAR_NODE_ADDRESS_WATCH, .clear_node_address_watch = { gpu_id, id });
}

TEST_F(own, four_watchpoints)
{
	for (int id = 0; id < 4; id++)
		ASSERT_EQ(id, kt_debug_watch(self->debugger, self->gpu, KT_MIB, 0));
	EXPECT_RESULT("fifth", -ENOMEM, kt_debug_watch(self->debugger, self->gpu, KT_MIB, 0));
	EXPECT_RESULT("gpu", -ENODEV, unwatch(self->debugger, self->gpu->id + 1, 2));
	EXPECT_RESULT("clear", 0, unwatch(self->debugger, self->gpu->id, 2));
	EXPECT_RESULT("again", -EINVAL, unwatch(self->debugger, self->gpu->id, 2));
	EXPECT_VALUE("reused", 2, kt_debug_watch(self->debugger, self->gpu, KT_MIB, 0));
}

TEST_F(own, queues_come_and_go)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	struct kt_debugger *debugger = self->debugger;
	uint32_t ids[] = { queue->args.queue_id, 77 };
	struct kfd_queue_snapshot_entry entry = {};

	EXPECT_VALUE("unheard_of", 0,
		     KT_DEBUG(debugger, SUSPEND_QUEUES, .suspend_queues = { 0, (uintptr_t)ids, 1 }));
	EXPECT_VALUE("marked", KFD_DBG_QUEUE_INVALID_MASK | queue->args.queue_id, ids[0]);
	kt_queue(self->gpu, KT_SDMA);
	EXPECT_RESULT("snapshot", 0, KT_DEBUG(debugger, GET_QUEUE_SNAPSHOT,
		.queue_snapshot = { 0, 0, 0, sizeof(entry) + 8 }));
	EXPECT_VALUE("count", 2, debugger->args.queue_snapshot.num_queues);
	EXPECT_VALUE("entry_size", sizeof(entry), debugger->args.queue_snapshot.entry_size);

	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, kt_debug_await(debugger, KT_EC(QUEUE_NEW), KT_DEADLINE_MS));
	EXPECT_RESULT("no_event", -EAGAIN, KT_DEBUG(debugger, QUERY_DEBUG_EVENT));
	ids[0] = queue->args.queue_id;
	EXPECT_VALUE("suspended", 1,
		     KT_DEBUG(debugger, SUSPEND_QUEUES, .suspend_queues = { 0, (uintptr_t)ids, 2 }));
	EXPECT_VALUE("unknown", KFD_DBG_QUEUE_INVALID_MASK | 77u, ids[1]);
	EXPECT_VALUE("resumed", 1, kt_debug_resume(debugger, ids[0]));

	ASSERT_EQ(0, kt_queue_destroy(queue));
	EXPECT_RESULT("deleted", 0, kt_debug_await(debugger, KT_EC(DEVICE_QUEUE_DELETE), KT_DEADLINE_MS));
	EXPECT_EQ(self->gpu->id, debugger->args.query_debug_event.gpu_id);
}

TEST_F(own, snapshots)
{
	struct kfd_ioctl_create_queue_args *made = &kt_queue(self->gpu, KT_AQL)->args;
	struct kfd_dbg_device_info_entry device = {};
	struct kfd_queue_snapshot_entry queue = {};

	ASSERT_EQ(0, KT_DEBUG(self->debugger, GET_QUEUE_SNAPSHOT,
			      .queue_snapshot = { 0, (uintptr_t)&queue, 1, sizeof(queue) }));
	EXPECT_VALUE("status", KT_EC(QUEUE_NEW), queue.exception_status);
	EXPECT_VALUE("type", KT_AQL, queue.queue_type);
	EXPECT_EQ(made->queue_id, queue.queue_id);
	EXPECT_EQ(made->ring_base_address, queue.ring_base_address);
	EXPECT_EQ(made->ring_size, queue.ring_size);
	EXPECT_EQ(made->read_pointer_address, queue.read_pointer_address);
	EXPECT_EQ(made->write_pointer_address, queue.write_pointer_address);
	EXPECT_EQ(made->ctx_save_restore_address, queue.ctx_save_restore_address);
	EXPECT_EQ(made->ctx_save_restore_size, queue.ctx_save_restore_area_size);

	EXPECT_RESULT("no_buffer", -EINVAL, KT_DEBUG(self->debugger, GET_DEVICE_SNAPSHOT));
	ASSERT_EQ(0, KT_DEBUG(self->debugger, GET_DEVICE_SNAPSHOT,
			      .device_snapshot = { 0, (uintptr_t)&device, 1, sizeof(device) }));
	EXPECT_EQ(self->gpu->id, device.gpu_id);
	EXPECT_EQ(kt_node_property(self->gpu->node, "capability"), device.capability);
	EXPECT_EQ(kt_node_property(self->gpu->node, "location_id"), device.location_id);
	EXPECT_VALUE("debug_prop", self->gpu->chip->debug.properties, device.debug_prop);
	OBSERVE_AS("apertures", "%llx-%llx,%llx-%llx,%llx-%llx", device.lds_base, device.lds_limit,
		   device.scratch_base, device.scratch_limit, device.gpuvm_base, device.gpuvm_limit);
	OBSERVE_AS("chip", "%x:%x,%u,%u", device.vendor_id, device.device_id, device.fw_version,
		   device.gfx_target_version);
	OBSERVE_AS("shape", "%u,%u,%u,%u,%u", device.simd_count, device.max_waves_per_simd,
		   device.array_count, device.simd_arrays_per_engine, device.num_xcc);
}

TEST_HARNESS_MAIN
