// SPDX-License-Identifier: GPL-2.0
/* A render node's lines in /proc/PID/fdinfo. */
#include <fcntl.h>

#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_smi.h"

#define WINDOW_MS 400

/* What follows "@key:\t" in the first GPU's file, or "" if it has no such line. */
static const char *field(const char *key)
{
	static char text[KT_PAGE];
	char prefix[64], *value;

	KT_MUST(kt_read_file(text, sizeof(text), "/proc/self/fdinfo/%d", kt_gpu(0)->render_fd));
	snprintf(prefix, sizeof(prefix), "\n%s:\t", key);
	value = strstr(text, prefix);
	if (!value)
		return "";
	value += strlen(prefix);
	return strsep(&value, "\n");
}

static uint64_t number(const char *key, const char *unit)
{
	const char *text = field(key);
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end == text || strcmp(end, unit))
		kt_die("%s is \"%s\"", key, text);
	return value;
}

#define BYTES(key) (number(key, " KiB") * KT_KIB)
#define BUSY_MS(engine) (number("drm-engine-" engine, " ns") / 1000000)

TEST(names_the_client)
{
	EXPECT_STREQ("rkfd", field("drm-driver"));
	EXPECT_EQ(1, kt_lines_matching(field("drm-pdev"), "^0000:..:..\\.0$"));
	EXPECT_NE(0, number("drm-client-id", ""));
	EXPECT_EQ(getpid(), number("rkfd-pid", ""));
	EXPECT_EQ(kt_pasid(kt_gpu(0)), number("rkfd-pasid", ""));
}

TEST(counts_each_kind_of_memory)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_buffer buffers[] = {
		kt_buffer(gpu, 3 * KT_MIB, KT_VRAM),
		kt_buffer(gpu, 5 * KT_PAGE, KT_GTT),
		kt_buffer(gpu, 7 * KT_PAGE, KT_USERPTR),
	};

	EXPECT_EQ(3 * KT_MIB, BYTES("drm-total-vram"));
	EXPECT_EQ(3 * KT_MIB, BYTES("drm-resident-vram"));
	EXPECT_EQ(0, BYTES("drm-shared-vram"));
	EXPECT_EQ(5 * KT_PAGE, BYTES("drm-total-gtt"));
	EXPECT_EQ(5 * KT_PAGE, BYTES("drm-resident-gtt"));
	EXPECT_EQ(7 * KT_PAGE, BYTES("drm-total-userptr"));
	for (int i = 0; i < 3; i++)
		kt_buffer_destroy(&buffers[i]);
	EXPECT_EQ(0, BYTES("drm-total-vram") + BYTES("drm-total-gtt") + BYTES("drm-total-userptr"));
}

static int import(void *fd)
{
	KT_MUST(KT_IOCTL(IMPORT_DMABUF, import_dmabuf, .gpu_id = kt_gpu(0)->id,
			 .dmabuf_fd = *(int *)fd));
	return BYTES("drm-total-vram") != KT_MIB || BYTES("drm-shared-vram") != KT_MIB;
}

TEST(an_imported_buffer_is_shared)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_MIB, KT_VRAM);
	struct kfd_ioctl_export_dmabuf_args args = { .handle = buffer.handle };

	ASSERT_EQ(0, kt_ioctl(AMDKFD_IOC_EXPORT_DMABUF, &args));
	EXPECT_EQ(0, kt_join(kt_spawn(import, &args.dmabuf_fd)));
	EXPECT_TRUE(KT_EVENTUALLY(BYTES("drm-shared-vram") == 0));
}

static int hold_vram(void *size)
{
	kt_buffer(kt_gpu(0), *(size_t *)size, KT_VRAM);
	return pause();
}

TEST(evicted_vram_is_resident_in_gtt)
{
	size_t size = kt_vram_size(kt_gpu(0)) / 8 * 5;
	int events;

	if (size > 256 * KT_MIB)
		SKIP(return, "the GPU has too much VRAM");
	kt_buffer(kt_gpu(0), size, KT_VRAM);
	events = kt_smi_open(KT_SMI(QUEUE_EVICTION));
	kt_spawn(hold_vram, &size);
	EXPECT_TRUE(KT_EVENTUALLY(BYTES("drm-resident-gtt") == size));
	EXPECT_EQ(0, BYTES("drm-resident-vram"));
	EXPECT_EQ(size, BYTES("drm-total-vram"));
	EXPECT_EQ(1,
		  kt_lines_matching(kt_smi_line(events, 0), "^9 [0-9]+ -%d [0-9a-f]+ %d$", getpid(),
				       KFD_QUEUE_EVICTION_TRIGGER_TTM));
}

/* Each reading takes a sample, so these bounds hold however loaded the host is. */
TEST(engine_time_grows_only_with_work)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_neighbour *neighbour = kt_neighbour_start(0);
	struct kt_queue *first = kt_queue(gpu, KT_AQL), *second = kt_queue(gpu, KT_AQL);
	struct kt_queue *sdma = kt_queue(gpu, KT_SDMA);
	struct kt_buffer gate = kt_buffer(gpu, KT_PAGE, KT_GTT);
	uint64_t start, before, spent;
	struct kt_job jobs[2];

	kt_sleep_ms(KT_QUIET_MS);
	EXPECT_EQ(0, BUSY_MS("compute"));
	ASSERT_EQ(0, kt_neighbour_finish(neighbour));

	jobs[0] = kt_job_start(first, 1);
	jobs[1] = kt_job_start(second, 1);
	start = kt_now_ms();
	before = BUSY_MS("compute");
	kt_sleep_ms(WINDOW_MS);
	spent = BUSY_MS("compute") - before;
	EXPECT_GE(spent, WINDOW_MS - 1);
	EXPECT_LE(spent, kt_now_ms() - start + 2);
	EXPECT_EQ(0, BUSY_MS("dma"));

	/* Neither a paused queue counts, nor one that has been preempted and has finished since. */
	ASSERT_EQ(0, kt_queue_update(first, 0, 7));
	ASSERT_EQ(0, kt_queue_update(second, 100, 7));
	ASSERT_EQ(0, kt_job_finish(&jobs[1]));
	kt_sdma_wait(sdma, gate.address, 1);
	kt_submit(sdma);
	before = BUSY_MS("compute");
	kt_sleep_ms(WINDOW_MS);
	EXPECT_EQ(before, BUSY_MS("compute"));
	EXPECT_GE(BUSY_MS("dma"), WINDOW_MS - 1);
	KT_STORE(gate.words[0], 1);
}

static int look_inside(void *outer_fd)
{
	char text[KT_PAGE];

	kt_buffer(kt_gpu(0), KT_MIB, KT_VRAM);
	KT_MUST(kt_read_file(text, sizeof(text), "/proc/1/fdinfo/%d", *(int *)outer_fd));
	return number("rkfd-pid", "") != 1 || BYTES("drm-total-vram") != KT_MIB ||
	       !strstr(text, "rkfd-pid:\t0\n");
}

TEST(pids_are_those_of_the_container)
{
	int fd = dup(kt_gpu(0)->render_fd);

	kt_buffer(kt_gpu(0), 2 * KT_MIB, KT_VRAM);
	EXPECT_EQ(0, kt_in_container(look_inside, &fd));
}

TEST(time_evicted_is_counted)
{
	uint64_t start = kt_now_ms(), evicted = 0;
	int stall = kt_stall_userptr();
	char text[32];

	kt_sleep_ms(WINDOW_MS);
	ASSERT_TRUE(KT_EVENTUALLY(!kt_read_file(text, sizeof(text),
						"/sys/class/kfd/kfd/proc/%d/stats_%u/evicted_ms",
						getpid(), kt_gpu(0)->id)));
	evicted = strtoull(text, NULL, 10);
	EXPECT_GE(evicted, WINDOW_MS - 1);
	EXPECT_LE(evicted, kt_now_ms() - start + 2);
	close(stall);
}

TEST_HARNESS_MAIN
