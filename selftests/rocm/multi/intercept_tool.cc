// SPDX-License-Identifier: GPL-2.0
/*
 * A small profiler on ROCr's queue-intercept API, for HSA_TOOLS_LIB.
 *
 * It puts a barrier on each side of a dispatch. The dispatch gets a signal of
 * the tool's, for its timestamps, and the program's own moves to the last barrier.
 */
#include <cstdlib>

#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include "intercept.h"

struct profiler profiler;

namespace {

CoreApiTable core;
AmdExtTable amd;

void must(hsa_status_t status)
{
	if (status != HSA_STATUS_SUCCESS)
		abort();
}

hsa_barrier_and_packet_t barrier(hsa_signal_t completion)
{
	hsa_barrier_and_packet_t packet = {};

	packet.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
	packet.completion_signal = completion;
	return packet;
}

void surround(hsa_kernel_dispatch_packet_t dispatch, hsa_amd_queue_intercept_packet_writer write)
{
	auto &record = profiler.records[profiler.count];

	must(core.hsa_signal_create_fn(1, 0, nullptr, &record.opening));
	must(core.hsa_signal_create_fn(1, 0, nullptr, &record.dispatch));
	struct {
		hsa_barrier_and_packet_t opening;
		hsa_kernel_dispatch_packet_t dispatch;
		hsa_barrier_and_packet_t closing;
	} packets = { barrier(record.opening), dispatch, barrier(dispatch.completion_signal) };

	packets.dispatch.completion_signal = record.dispatch;
	__atomic_add_fetch(&profiler.count, 1, __ATOMIC_RELEASE);
	write(&packets, 3);
}

void rewrite(const void *ring, uint64_t count, uint64_t, void *,
	     hsa_amd_queue_intercept_packet_writer write)
{
	auto *packets = static_cast<const hsa_kernel_dispatch_packet_t *>(ring);

	for (auto *packet = packets; packet < packets + count; packet++) {
		bool wanted = __atomic_load_n(&profiler.running, __ATOMIC_ACQUIRE) &&
			      profiler.count < PROFILER_CAPACITY;

		if (wanted && (packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH)
			surround(*packet, write);
		else
			write(packet, 1);
	}
}

hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
			  void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
			  uint32_t scratch, uint32_t lds, hsa_queue_t **queue)
{
	if (agent.handle != profiler.agent.handle)
		return core.hsa_queue_create_fn(agent, size, type, callback, data, scratch, lds, queue);
	must(amd.hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data, scratch, lds,
						   queue));
	must(amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, 1));
	return amd.hsa_amd_queue_intercept_register_fn(*queue, rewrite, nullptr);
}

} // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *)
{
	core = *table->core_;
	amd = *table->amd_ext_;
	table->core_->hsa_queue_create_fn = create_queue;
	return true;
}
