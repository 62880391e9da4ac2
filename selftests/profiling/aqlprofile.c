// SPDX-License-Identifier: GPL-2.0
/* Counters, thread trace and SPM, with the packets that aqlprofile builds. */
#include <hsa/hsa_ven_amd_aqlprofile.h>

#include "kt_harness.h"
#include "kt_perfmon.h"
#include "kt_tokens.h"
#include "rt.h"

#define AQL(name) HSA_VEN_AMD_AQLPROFILE_##name
#define EVENT(block, number) { AQL(BLOCK_NAME_##block), 0, number }
#define SQ(event) EVENT(SQ, kt_chip(kt_gpu_node(0))->sq_events[event])
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define WAVES 40

typedef hsa_ven_amd_aqlprofile_profile_t profile_t;
typedef hsa_ven_amd_aqlprofile_event_t event_t;
typedef hsa_ven_amd_aqlprofile_info_data_t data_t;

static void submit(struct rt_queue *queue, hsa_ext_amd_aql_pm4_packet_t pm4)
{
	hsa_kernel_dispatch_packet_t packet;

	pm4.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC | 1 << HSA_PACKET_HEADER_BARRIER;
	pm4.completion_signal = rt_signal();
	memcpy(&packet, &pm4, sizeof(packet));
	if (!rt_wait(rt_submit(queue, packet)))
		kt_die("a profiler's packet does not end");
}

/* Runs "counted" before, between and after the profile's packets. */
static void profile_a_dispatch(struct rt_gpu *gpu, profile_t *profile, uint32_t waves)
{
	hsa_ext_amd_aql_pm4_packet_t start, read, stop;
	struct rt_queue *queue = rt_queue(gpu);
	void *words = rt_vram(gpu, KT_PAGE);

	profile->agent = gpu->agent;
	profile->command_buffer.size = KT_MIB;
	profile->command_buffer.ptr = rt_host_memory(KT_MIB);
	profile->output_buffer.size = 8 * KT_MIB;
	profile->output_buffer.ptr = rt_host_memory(8 * KT_MIB);
	RT_MUST(hsa_ven_amd_aqlprofile_start(profile, &start));
	RT_MUST(hsa_ven_amd_aqlprofile_stop(profile, &stop));

	RT_LAUNCH(queue, "counted", 7, RT_ARG(words));
	submit(queue, start);
	RT_LAUNCH(queue, "counted", waves, RT_ARG(words));
	if (profile->type == AQL(EVENT_TYPE_PMC)) {
		RT_MUST(hsa_ven_amd_aqlprofile_read(profile, &read));
		submit(queue, read);
	}
	submit(queue, stop);
	rt_wait(RT_LAUNCH(queue, "counted", 9, RT_ARG(words)));
}

static hsa_status_t add_up(hsa_ven_amd_aqlprofile_info_type_t type, data_t *data, void *sum)
{
	data_t *total = sum;

	if (!memcmp(&data->pmc_data.event, &total->pmc_data.event, sizeof(event_t)))
		total->pmc_data.result += data->pmc_data.result;
	return HSA_STATUS_SUCCESS;
}

static uint64_t counter(const profile_t *profile, unsigned int index)
{
	data_t total = { .pmc_data.event = profile->events[index] };

	RT_MUST(hsa_ven_amd_aqlprofile_iterate_data(profile, add_up, &total));
	return total.pmc_data.result;
}

TEST(counters_are_exact)
{
	const event_t events[] = {
		SQ(KT_SQ_WAVES), SQ(KT_SQ_INSTS), SQ(KT_SQ_INSTS_VALU),
		SQ(KT_SQ_INSTS_SALU), SQ(KT_SQ_INSTS_BRANCH),
		SQ(KT_SQ_LDS_BANK_CONFLICT), EVENT(SPI, kt_chip(kt_gpu_node(0))->spi_event),
	};
	const uint64_t each_wave[] = {
		1, KT_COUNTED_INSTRUCTIONS, KT_COUNTED_VALU, KT_COUNTED_SALU, KT_COUNTED_BRANCHES,
		KT_COUNTED_CONFLICTS, 1,
	};
	profile_t profile = { .type = AQL(EVENT_TYPE_PMC), .events = events, .event_count = COUNT(events) };

	profile_a_dispatch(rt_start(), &profile, WAVES);
	for (unsigned int i = 0; i < COUNT(events); i++)
		EXPECT_EQ(WAVES * each_wave[i], counter(&profile, i));
}

/* Each compute unit has its own instance of these blocks. */
TEST(memory_requests_add_up_over_the_units)
{
	const struct kt_chip *chip = kt_chip(kt_gpu_node(0));
	const unsigned int units = 4;
	struct rt_gpu *gpu = rt_start();
	uint64_t loads = 0, lines = 0;
	event_t events[2 * units];
	profile_t profile = { .type = AQL(EVENT_TYPE_PMC), .events = events, .event_count = 2 * units };

	for (unsigned int unit = 0; unit < units; unit++) {
		events[unit] = (event_t){ AQL(BLOCK_NAME_TA), unit, chip->ta_event };
		events[units + unit] = (event_t){ AQL(BLOCK_NAME_TCP), unit, chip->tcp_event };
	}
	profile_a_dispatch(gpu, &profile, WAVES);
	for (unsigned int unit = 0; unit < units; unit++) {
		loads += counter(&profile, unit);
		lines += counter(&profile, units + unit);
	}
	EXPECT_EQ(WAVES, loads);
	if (chip->tcp_event)
		EXPECT_EQ(WAVES * KT_COUNTED_LINES, lines);
}

TEST(cycles_and_cache_hits_are_not_invented)
{
	const event_t events[] = { EVENT(GRBM, 2), EVENT(TCC, 17), SQ(KT_SQ_CYCLES) };
	profile_t profile = { .type = AQL(EVENT_TYPE_PMC), .events = events, .event_count = COUNT(events) };

	profile_a_dispatch(rt_start(), &profile, WAVES);
	for (unsigned int i = 0; i < COUNT(events); i++)
		EXPECT_EQ(UINT64_MAX, counter(&profile, i));
}

static hsa_status_t read_trace(hsa_ven_amd_aqlprofile_info_type_t type, data_t *data, void *tokens)
{
	*(struct kt_tokens *)tokens = kt_tokens(data->trace_data.ptr, data->trace_data.size);
	return HSA_STATUS_SUCCESS;
}

TEST(thread_trace_has_the_waves_and_their_instructions)
{
	const hsa_ven_amd_aqlprofile_parameter_t parameters[] = {
		{ AQL(PARAMETER_NAME_COMPUTE_UNIT_TARGET), 0 }, { AQL(PARAMETER_NAME_SE_MASK), 1 },
		{ AQL(PARAMETER_NAME_SIMD_SELECTION), 0xf },
	};
	profile_t profile = { .type = AQL(EVENT_TYPE_TRACE), .parameters = parameters,
			      .parameter_count = COUNT(parameters) };
	struct kt_tokens tokens = {};

	profile_a_dispatch(rt_start(), &profile, WAVES);
	RT_MUST(hsa_ven_amd_aqlprofile_iterate_data(&profile, read_trace, &tokens));
	EXPECT_EQ(WAVES, tokens.starts);
	EXPECT_EQ(WAVES, tokens.ends);
	EXPECT_GT(tokens.starts_on_unit_0, 0);
	EXPECT_EQ(tokens.starts_on_unit_0 * KT_COUNTED_VALU, tokens.valu);
}

TEST(spm_samples_add_up)
{
	const event_t event = SQ(KT_SQ_INSTS);
	profile_t profile = { .type = AQL(EVENT_TYPE_TRACE), .events = &event, .event_count = 1 };
	struct kfd_ioctl_spm_buffer_header *stream = malloc(KT_MIB);
	uint32_t timeout = 10, bytes = 0;
	struct rt_gpu *gpu = rt_start();
	uint64_t sum = 0;
	bool has_lost;

	ASSERT_EQ(HSA_STATUS_SUCCESS, hsa_amd_spm_acquire(gpu->agent));
	RT_MUST(hsa_amd_spm_set_dest_buffer(gpu->agent, KT_MIB, &timeout, &bytes, stream, &has_lost));
	profile_a_dispatch(gpu, &profile, 20000);
	RT_MUST(hsa_amd_spm_set_dest_buffer(gpu->agent, 0, &timeout, &bytes, NULL, &has_lost));
	RT_MUST(hsa_amd_spm_release(gpu->agent));

	/* A sample is two global lines, and two for each of four engines. */
	for (uint16_t *sample = (void *)(stream + 1); bytes >= 320; bytes -= 320, sample += 160)
		sum += sample[32];
	EXPECT_EQ(0, bytes);
	EXPECT_FALSE(has_lost);
	EXPECT_EQ(20000 * KT_COUNTED_INSTRUCTIONS, sum);
}

TEST_HARNESS_MAIN
