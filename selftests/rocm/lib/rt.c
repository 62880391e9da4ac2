// SPDX-License-Identifier: GPL-2.0
/* Agents, memory, code, queues and signals, through ROCr's public interface. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rt.h"

#define QUEUE_PACKETS 256
#define DISPATCH_HEADER								\
	(HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |	\
	 HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |	\
	 HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE)

struct rt_system rt;

void rt_must(hsa_status_t status, const char *call, const char *file, int line)
{
	const char *reason = "unknown status";

	if (status == HSA_STATUS_SUCCESS)
		return;
	hsa_status_string(status, &reason);
	kt_die("%s:%d: %s gave %#x, %s", file, line, call, status, reason);
}

/* Keeps the first global pool that has @flag. */
static hsa_status_t choose_pool(hsa_amd_memory_pool_t pool, uint32_t flag,
				hsa_amd_memory_pool_t *chosen)
{
	hsa_amd_segment_t segment;
	uint32_t flags;

	RT_MUST(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
	if (segment != HSA_AMD_SEGMENT_GLOBAL || chosen->handle)
		return HSA_STATUS_SUCCESS;
	RT_MUST(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
	if (flags & flag)
		*chosen = pool;
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t choose_host_pool(hsa_amd_memory_pool_t pool, void *chosen)
{
	return choose_pool(pool, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT, chosen);
}

static hsa_status_t choose_vram_pool(hsa_amd_memory_pool_t pool, void *chosen)
{
	return choose_pool(pool, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, chosen);
}

static hsa_status_t add_agent(hsa_agent_t agent, void *unused)
{
	hsa_device_type_t type;

	RT_MUST(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
	if (type == HSA_DEVICE_TYPE_CPU && !rt.cpu.handle) {
		rt.cpu = agent;
		return hsa_amd_agent_iterate_memory_pools(agent, choose_host_pool, &rt.memory);
	}
	if (type == HSA_DEVICE_TYPE_GPU && rt.gpu_count < KT_MAX_GPUS) {
		struct rt_gpu *gpu = &rt.gpus[rt.gpu_count++];

		gpu->agent = agent;
		return hsa_amd_agent_iterate_memory_pools(agent, choose_vram_pool, &gpu->vram);
	}
	return HSA_STATUS_SUCCESS;
}

struct rt_gpu *rt_start(void)
{
	rt = (struct rt_system){};
	RT_MUST(hsa_init());
	RT_MUST(hsa_iterate_agents(add_agent, NULL));
	if (!rt.gpu_count)
		kt_die("ROCr finds no GPU");
	return rt.gpus;
}

void *rt_host_memory(size_t size)
{
	hsa_agent_t agents[KT_MAX_GPUS];
	void *memory;

	for (unsigned int i = 0; i < rt.gpu_count; i++)
		agents[i] = rt.gpus[i].agent;
	RT_MUST(hsa_amd_memory_pool_allocate(rt.memory, size, 0, &memory));
	RT_MUST(hsa_amd_agents_allow_access(rt.gpu_count, agents, NULL, memory));
	return memset(memory, 0, size);
}

void *rt_vram(const struct rt_gpu *gpu, size_t size)
{
	void *memory;

	RT_MUST(hsa_amd_memory_pool_allocate(gpu->vram, size, 0, &memory));
	return memory;
}

static hsa_agent_t side_of(const struct rt_gpu *gpu, const void *memory)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };

	RT_MUST(hsa_amd_pointer_info(memory, &info, NULL, NULL, NULL));
	return info.agentOwner.handle == rt.cpu.handle ? rt.cpu : gpu->agent;
}

void rt_copy(const struct rt_gpu *gpu, void *to, const void *from, size_t size)
{
	hsa_signal_t done = rt_signal();

	RT_MUST(hsa_amd_memory_async_copy(to, side_of(gpu, to), from, side_of(gpu, from), size, 0,
					  NULL, done));
	if (!rt_wait(done))
		kt_die("a copy of %zu bytes does not end", size);
	RT_MUST(hsa_signal_destroy(done));
}

hsa_signal_t rt_signal(void)
{
	hsa_signal_t signal;

	RT_MUST(hsa_signal_create(1, 0, NULL, &signal));
	return signal;
}

bool rt_wait(hsa_signal_t signal)
{
	uint64_t end = kt_now_ms() + KT_DEADLINE_MS, frequency;

	RT_MUST(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
	/* ROCr looks at the value after a time-out too, which would hide a lost wake-up. */
	return hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1,
					 frequency * (KT_DEADLINE_MS / 1000 + 1),
					 HSA_WAIT_STATE_BLOCKED) < 1 && kt_now_ms() < end;
}

static void record_error(hsa_status_t status, hsa_queue_t *source, void *queue)
{
	KT_STORE(((struct rt_queue *)queue)->error, status);
}

struct rt_queue *rt_queue(struct rt_gpu *gpu)
{
	struct rt_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		kt_die("out of memory");
	queue->gpu = gpu;
	queue->kernargs = rt_host_memory(QUEUE_PACKETS * sizeof(*queue->kernargs));
	RT_MUST(hsa_queue_create(gpu->agent, QUEUE_PACKETS, HSA_QUEUE_TYPE_SINGLE, record_error,
				 queue, UINT32_MAX, UINT32_MAX, &queue->hsa));
	return queue;
}

static void load_code(struct rt_gpu *gpu)
{
	const struct kt_chip *chip = kt_chips;
	hsa_code_object_reader_t reader;
	char name[64];

	RT_MUST(hsa_agent_get_info(gpu->agent, HSA_AGENT_INFO_NAME, name));
	while (strcmp(chip->name ?: name, name))
		chip++;
	RT_MUST(hsa_code_object_reader_create_from_memory(chip->code, chip->code_end - chip->code,
							  &reader));
	RT_MUST(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
					  NULL, &gpu->code));
	RT_MUST(hsa_executable_load_agent_code_object(gpu->code, gpu->agent, reader, NULL, NULL));
	RT_MUST(hsa_executable_freeze(gpu->code, NULL));
	RT_MUST(hsa_code_object_reader_destroy(reader));
}

static void describe_kernel(struct rt_gpu *gpu, const char *kernel,
			    hsa_kernel_dispatch_packet_t *packet)
{
	hsa_executable_symbol_t symbol;
	char name[64];

	if (!gpu->code.handle)
		load_code(gpu);
	snprintf(name, sizeof(name), "%s.kd", kernel);
	RT_MUST(hsa_executable_get_symbol_by_name(gpu->code, name, &gpu->agent, &symbol));
	RT_MUST(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
					       &packet->kernel_object));
	RT_MUST(hsa_executable_symbol_get_info(symbol,
					       HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE,
					       &packet->group_segment_size));
	RT_MUST(hsa_executable_symbol_get_info(symbol,
					       HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
					       &packet->private_segment_size));
}

hsa_kernel_dispatch_packet_t rt_packet(struct rt_queue *queue, const char *kernel,
				       uint32_t workgroups, const uint64_t args[4])
{
	uint64_t index = hsa_queue_load_write_index_relaxed(queue->hsa);
	hsa_kernel_dispatch_packet_t packet = {
		.header = DISPATCH_HEADER,
		.setup = 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS,
		.workgroup_size_x = KT_WORKGROUP, .workgroup_size_y = 1, .workgroup_size_z = 1,
		.grid_size_x = workgroups * KT_WORKGROUP, .grid_size_y = 1, .grid_size_z = 1,
		.kernarg_address = queue->kernargs[index % QUEUE_PACKETS],
		.completion_signal = rt_signal(),
	};

	/* Half the ring stays free, so the arguments of running kernels stay intact. */
	if (!KT_EVENTUALLY(index - hsa_queue_load_read_index_scacquire(queue->hsa) <
			   QUEUE_PACKETS / 2))
		kt_die("the queue stays full");
	memcpy(packet.kernarg_address, args, sizeof(*queue->kernargs));
	describe_kernel(queue->gpu, kernel, &packet);
	return packet;
}

hsa_signal_t rt_submit(struct rt_queue *queue, hsa_kernel_dispatch_packet_t packet)
{
	uint64_t index = hsa_queue_add_write_index_relaxed(queue->hsa, 1);
	hsa_kernel_dispatch_packet_t *slot = queue->hsa->base_address;
	uint16_t header = packet.header;

	slot += index % queue->hsa->size;
	packet.header = HSA_PACKET_TYPE_INVALID;
	*slot = packet;
	KT_STORE(slot->header, header);
	hsa_signal_store_screlease(queue->hsa->doorbell_signal, index);
	return packet.completion_signal;
}
