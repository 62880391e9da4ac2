// SPDX-License-Identifier: GPL-2.0
/* PC sampling and streamed counters, which mainline lacks, and what rkfd keeps from a profiler. */
#include <signal.h>
#include <sys/mman.h>

#include "kt_debugger.h"
#include "kt_harness.h"
#include "kt_perfmon.h"

#define PCS(op, ...) KT_PC_SAMPLE(KFD_IOCTL_PCS_OP_##op, __VA_ARGS__)
#define SPM(op, ...) KT_SPM(KFD_IOCTL_SPM_OP_##op, __VA_ARGS__)

static int start_sampling(void)
{
	int id = kt_sampling_create(KFD_IOCTL_PCS_METHOD_HOSTTRAP, 512);

	KT_MUST(PCS(START, .trace_id = id));
	return id;
}

TEST(sessions_go_through_their_states)
{
	struct kfd_pc_sample_info info;
	int id = kt_sampling_create(KFD_IOCTL_PCS_METHOD_HOSTTRAP, 1 << 20);

	EXPECT_EQ(0, PCS(QUERY_CAPABILITIES, .sample_info_ptr = (uintptr_t)&info, .num_sample_info = 1));
	EXPECT_EQ(KFD_IOCTL_PCS_METHOD_HOSTTRAP, info.method);
	EXPECT_EQ(-ENOSPC, PCS(QUERY_CAPABILITIES, .sample_info_ptr = (uintptr_t)&info));
	EXPECT_EQ(-EFAULT, PCS(CREATE, .num_sample_info = 1));
	EXPECT_EQ(-EINVAL, kt_sampling_create(info.method, info.interval_min - 1));
	EXPECT_EQ(-EINVAL, kt_sampling_create(info.method, info.interval_max + 1));
	EXPECT_EQ(-EOPNOTSUPP, kt_sampling_create(info.method + 1, 1000));

	EXPECT_EQ(-EINVAL, PCS(START, .trace_id = id + 1));
	EXPECT_EQ(-EALREADY, PCS(STOP, .trace_id = id));
	EXPECT_EQ(0, PCS(START, .trace_id = id));
	EXPECT_EQ(-EALREADY, PCS(START, .trace_id = id));
	EXPECT_EQ(-EBUSY, PCS(DESTROY, .trace_id = id));
	EXPECT_EQ(0, PCS(STOP, .trace_id = id));
	EXPECT_EQ(0, PCS(DESTROY, .trace_id = id));
	EXPECT_EQ(-EINVAL, PCS(DESTROY, .trace_id = id));
	kt_debug_self(kt_gpu(0));
	EXPECT_EQ(-EBUSY, kt_sampling_create(info.method, 1000));
}

/* Waves that are shorter than a time slice of the model, and waves that are longer. */
TEST(samples_fall_where_the_time_goes)
{
	const struct { uint32_t workgroups, turns; } shapes[] = { { 5000, 50 }, { 32, 8000 } };
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_loops *loops = kt_buffer(queue->gpu, KT_PAGE, KT_GTT).cpu;
	struct kt_samples *samples = kt_sampling_handler();

	for (int shape = 0; shape < 2; shape++) {
		unsigned int in_loop[2] = {}, at[8] = {};
		int id = start_sampling();

		while (KT_LOAD(samples->bytes) < 8 * 2000) {
			KT_LAUNCH(queue, "two_loops", shapes[shape].workgroups,
				  { (uintptr_t)loops, shapes[shape].turns });
			ASSERT_EQ(0, kt_finish(queue));
		}
		ASSERT_EQ(0, PCS(STOP, .trace_id = id));
		for (int i = 0; i < 2000; i++)
			for (int loop = 0; loop < 2; loop++) {
				uint64_t offset = samples->pcs[i] - loops->bounds[loop];

				if (offset < sizeof(at)) {
					in_loop[loop]++;
					at[offset / 4]++;
				}
			}
		printf("# %u samples in the long loop, %u in the short one\n", in_loop[0], in_loop[1]);
		/* Each margin is over six standard deviations. */
		EXPECT_LT(abs((int)in_loop[0] - 1490), 130);
		EXPECT_LT(abs((int)in_loop[1] - 497), 130);
		for (int i = 0; i < 8; i++)
			EXPECT_LT(abs((int)at[i] - 248), 100);
		samples->bytes = 0;
	}
}

static int is_never_sampled(void *argument)
{
	struct kt_samples *samples = kt_sampling_handler();
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 4);

	kt_sleep_ms(2 * KT_QUIET_MS);
	return kt_job_finish(&job) || samples->bytes;
}

TEST(sampling_starts_and_stops_under_a_job_and_spares_others)
{
	struct kt_samples *samples = kt_sampling_handler();
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);
	struct kt_job job = kt_job_start(queue, 8);
	int id = start_sampling();
	uint64_t bytes;

	EXPECT_EQ(0, kt_join(kt_spawn(is_never_sampled, NULL)));
	ASSERT_EQ(0, kt_queue_update(queue, 100, 9));
	bytes = KT_LOAD(samples->bytes);
	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(samples->bytes) > bytes));
	ASSERT_EQ(0, PCS(STOP, .trace_id = id));
	bytes = KT_LOAD(samples->bytes);
	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_EQ(bytes, KT_LOAD(samples->bytes));
	EXPECT_EQ(0, kt_job_finish(&job));
}

/* As kt_spm_start() lays it out. */
struct sample {
	uint64_t time, unused[3];
	uint32_t count, others[7];
};

struct stream {
	struct kfd_ioctl_spm_buffer_header header;
	struct sample samples[];
};

static struct kt_queue *start_streaming(void)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);

	kt_spm_start(queue);
	return queue;
}

static int streams_without_the_ring(void *argument)
{
	kt_run_counted(start_streaming(), 50);
	return SPM(ACQUIRE) != -EBUSY || SPM(RELEASE) != -EINVAL;
}

TEST(streamed_samples_add_up)
{
	struct stream *stream = malloc(KT_MIB);
	uint64_t sum = 0, time = 1;

	if (kt_gpu(0)->xccs > 1) {
		EXPECT_EQ(-EOPNOTSUPP, SPM(ACQUIRE));
		return;
	}
	EXPECT_EQ(-EINVAL, SPM(SET_DEST_BUF));
	ASSERT_EQ(0, SPM(ACQUIRE));
	EXPECT_EQ(-EINVAL, SPM(SET_DEST_BUF, .dest_buf = (uintptr_t)stream, .buf_size = 32));
	EXPECT_EQ(-EFAULT, SPM(SET_DEST_BUF, .dest_buf = -KT_MIB, .buf_size = KT_PAGE));
	ASSERT_EQ(0, SPM(SET_DEST_BUF, .dest_buf = (uintptr_t)stream, .buf_size = KT_MIB));
	EXPECT_EQ(0, kt_join(kt_spawn(streams_without_the_ring, NULL)));
	kt_run_counted(start_streaming(), 20000);
	ASSERT_EQ(0, SPM(SET_DEST_BUF, .timeout = 10));

	EXPECT_EQ(0, stream->header.has_data_loss);
	EXPECT_GT(stream->header.bytes_copied, 10 * sizeof(struct sample));
	for (size_t i = 0; i < stream->header.bytes_copied / sizeof(struct sample); i++) {
		sum += stream->samples[i].count;
		ASSERT_LE(time, stream->samples[i].time);
		time = stream->samples[i].time;
	}
	EXPECT_EQ(20000 * KT_COUNTED_INSTRUCTIONS, sum);
	EXPECT_EQ(0, SPM(RELEASE));
}

TEST(a_stream_survives_a_buffer_that_goes)
{
	void *gone = mmap(NULL, KT_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct stream *stream = malloc(KT_PAGE);
	struct kt_queue *queue = start_streaming();

	if (queue->gpu->xccs > 1)
		SKIP(return, "several XCCs cannot stream");
	ASSERT_EQ(0, SPM(ACQUIRE));
	ASSERT_EQ(0, SPM(SET_DEST_BUF, .dest_buf = (uintptr_t)gone, .buf_size = KT_PAGE));
	kt_run_counted(queue, 1);
	EXPECT_EQ(-EFAULT, SPM(SET_DEST_BUF));
	ASSERT_EQ(0, SPM(SET_DEST_BUF, .dest_buf = (uintptr_t)stream, .buf_size = 32 + 64));
	kt_run_counted(queue, 1);
	ASSERT_EQ(0, SPM(SET_DEST_BUF, .timeout = KT_FOREVER));
	EXPECT_EQ(KT_COUNTED_INSTRUCTIONS, stream->samples[0].count);
}

TEST(the_lock_changes_what_existing_queues_show)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_PM4), *earlier = kt_queue(gpu, KT_AQL);

	for (int is_locked = 1; is_locked >= 0; is_locked--) {
		KT_COUNTERS_START(queue, KT_SQ_WAVES);
		ASSERT_EQ(0, kt_profiler_lock(gpu, is_locked, is_locked));
		kt_run_counted(earlier, 2);
		ASSERT_EQ(0, kt_join(kt_spawn(kt_child_runs_counted, (void *)30)));
		EXPECT_EQ(is_locked ? 32 / gpu->xccs : 0, kt_counter(queue, 0));
	}
}

static int holds_everything(void *is_ready)
{
	struct kt_samples *samples = kt_sampling_handler();

	KT_MUST(kt_profiler_lock(kt_gpu(0), 1, 1));
	if (kt_gpu(0)->xccs == 1) {
		KT_MUST(SPM(ACQUIRE));
		KT_MUST(SPM(SET_DEST_BUF, .dest_buf = (uintptr_t)malloc(KT_MIB), .buf_size = KT_MIB));
	}
	start_sampling();
	kt_job_start(start_streaming(), 4);
	KT_STORE(*(bool *)is_ready, KT_EVENTUALLY(KT_LOAD(samples->bytes)));
	return pause();
}

TEST(a_profiler_gives_others_no_view_and_leaves_nothing_behind)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 2);
	bool *is_ready = kt_shared(sizeof(*is_ready));
	pid_t profiler = kt_spawn(holds_everything, is_ready);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*is_ready)));
	KT_COUNTERS_START(queue, KT_SQ_WAVES);
	kt_run_counted(queue, 3);
	ASSERT_EQ(0, kt_join(kt_spawn(kt_child_runs_counted, (void *)30)));
	EXPECT_EQ(3, kt_counter(queue, 0));

	kill(profiler, SIGKILL);
	kt_join(profiler);
	EXPECT_TRUE(queue->gpu->xccs > 1 || KT_EVENTUALLY(!SPM(ACQUIRE)));
	EXPECT_TRUE(KT_EVENTUALLY(!kt_profiler_lock(kt_gpu(0), 1, 0)));
	EXPECT_EQ(0, kt_job_finish(&job));
}

/* Returns whether it has the PASID in @argument, and finds the counters that that had. */
static int inherits(void *argument)
{
	uint32_t *pasid = argument;
	struct kt_queue *queue;

	if (*pasid && kt_pasid(kt_gpu(0)) != *pasid)
		return 2;
	queue = kt_queue(kt_gpu(0), KT_PM4);
	if (*pasid)
		return kt_counter(queue, 0) != ~0ull;
	*pasid = kt_pasid(kt_gpu(0));
	KT_COUNTERS_START(queue, KT_SQ_WAVES);
	kt_run_counted(queue, 1);
	return 2;
}

TEST(counters_do_not_pass_to_the_next_holder_of_a_pasid)
{
	uint32_t *pasid = kt_shared(sizeof(*pasid));
	int status = 2;

	for (int tries = 0; tries < 2000 && status == 2; tries++)
		status = kt_join(kt_spawn(inherits, pasid));
	EXPECT_EQ(0, status);
}

TEST_HARNESS_MAIN
