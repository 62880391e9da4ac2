// SPDX-License-Identifier: GPL-2.0
/* What rkfd's shared virtual memory promises beyond amdkfd's. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "kt_event.h"
#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_smi.h"
#include "kt_svm.h"

#define HUGE (2 * KT_MIB)
#define SIZE (2 * HUGE)
#define MAX_RANGES (1 << 17)

FIXTURE(either) {
	struct kt_gpu *gpu;
};

FIXTURE_VARIANT(either) {
	bool xnack;
};

FIXTURE_VARIANT_ADD(either, off) { false };
FIXTURE_VARIANT_ADD(either, on) { true };

FIXTURE_SETUP(either)
{
	self->gpu = kt_xnack(variant->xnack);
}

FIXTURE_TEARDOWN(either) {}

static char *migrated_pattern(const struct kt_gpu *gpu)
{
	char *memory = kt_managed(gpu, SIZE);

	kt_pattern_fill(memory, SIZE, 1);
	kt_prefetch(memory, SIZE, gpu->id);
	if (kt_bytes_in_vram(memory, SIZE) != SIZE)
		kt_die("the pages have not moved");
	return memory;
}

struct heir {
	char *memory;
	bool look;
};

static int inherit(void *argument)
{
	struct heir *heir = argument;

	return !KT_EVENTUALLY(KT_LOAD(heir->look)) || kt_pattern_errors(heir->memory, SIZE, 1);
}

/* Under amdkfd the child gets SIGBUS. */
TEST_F(either, migrated_pages_are_inherited)
{
	struct heir *heir = kt_shared(sizeof(*heir));
	pid_t child;

	heir->memory = migrated_pattern(self->gpu);
	child = kt_spawn(inherit, heir);
	ASSERT_EQ(0, munmap(heir->memory, SIZE));
	KT_STORE(heir->look, true);
	EXPECT_EQ(0, kt_join(child));
}

/* This crashes Linux 7.3's amdkfd. */
TEST_F(either, migrated_pages_follow_mremap)
{
	char *memory = migrated_pattern(self->gpu), *moved = kt_reserve(SIZE);

	ASSERT_EQ(moved, mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, moved));
	ASSERT_EQ(0, KT_SVM_SET(moved, SIZE, KT_ATTR(ACCESS, self->gpu->id)));
	EXPECT_EQ(0, kt_gpu_pattern_errors(kt_queue(self->gpu, KT_SDMA), moved, SIZE, 1));
	EXPECT_EQ(0, kt_pattern_errors(moved, SIZE, 1));
}

/* Under amdkfd with XNACK off, the GPU faults above the hole. */
TEST_F(either, migrated_pages_survive_a_hole)
{
	char *memory = migrated_pattern(self->gpu), *rest = memory + 3 * KT_PAGE;
	struct kt_queue *sdma = kt_queue(self->gpu, KT_SDMA);

	ASSERT_EQ(0, munmap(memory + KT_PAGE, 2 * KT_PAGE));
	EXPECT_EQ(0, kt_gpu_pattern_errors(sdma, memory, KT_PAGE, 1));
	kt_fill(sdma, (uintptr_t)rest, 7, SIZE - 3 * KT_PAGE);
	ASSERT_EQ(0, kt_finish(sdma));
	EXPECT_EQ(0, kt_words_other_than(rest, SIZE - 3 * KT_PAGE, 7));
}

struct race {
	struct kt_gpu *gpu;
	uint32_t *words;
	bool stop;
	uint32_t added;
};

static void *add_on_the_cpu(void *argument)
{
	struct race *race = argument;

	for (uint32_t state = 1; !KT_LOAD(race->stop); race->added++) {
		state = kt_step(state);
		__atomic_fetch_add(&race->words[(state >> 8) % (SIZE / 4)], 1, __ATOMIC_RELAXED);
		if (state >> 26 == 0)
			kt_sleep_ms(5);
	}
	return NULL;
}

static int leave(void *unused)
{
	return 0;
}

static void disturb(struct race *race, uint32_t choice)
{
	size_t pages = SIZE / KT_PAGE, first = choice % pages;
	size_t size = (1 + kt_step(choice) % (pages - first)) * KT_PAGE;
	char *start = (char *)race->words + first * KT_PAGE;

	switch (choice >> 16 & 7) {
	case 0:
		kt_prefetch(start, size, KT_SYSTEM);
		break;
	case 1:
		KT_MUST(KT_SVM_SET(start, size, KT_ATTR(GRANULARITY, choice % 11)));
		break;
	case 2:
		madvise(start, size, MADV_PAGEOUT);
		break;
	case 3:
		kt_join(kt_spawn(leave, NULL));
		break;
	default:
		kt_prefetch(start, size, race->gpu->id);
	}
}

TEST_F(either, no_update_is_lost)
{
	struct race race = { self->gpu, kt_managed(self->gpu, SIZE) };
	struct kt_control *control = kt_buffer(self->gpu, KT_PAGE, KT_GTT).cpu;
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	uint32_t state = 20, sum = 0;
	pthread_t thread;

	KT_LAUNCH(queue, "scatter", 4, { (uintptr_t)control, (uintptr_t)race.words, SIZE / 4 });
	kt_submit(queue);
	ASSERT_EQ(0, pthread_create(&thread, NULL, add_on_the_cpu, &race));
	for (unsigned int i = kt_count(30, 3000); i; i--) {
		state = kt_step(state);
		disturb(&race, state >> 8);
		if (i % 3 == 0)
			ASSERT_TRUE(kt_beating(control));
	}
	KT_STORE(race.stop, true);
	KT_STORE(control->release, 1);
	ASSERT_EQ(0, pthread_join(thread, NULL));
	ASSERT_EQ(0, kt_finish(queue));

	for (size_t i = 0; i < SIZE / 4; i++)
		sum += race.words[i];
	EXPECT_EQ(race.added + KT_WORKGROUP * control->beats, sum);
	EXPECT_LT(0, kt_svm_status(self->gpu).to_vram);
	EXPECT_LT(0, kt_svm_status(self->gpu).cpu_faults);
}

TEST_F(either, only_xnack_spares_the_pause)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	char *memory = kt_managed(self->gpu, HUGE);
	int events = kt_smi_open(KT_SMI(QUEUE_EVICTION));

	for (uint32_t seed = 1; seed < 3; seed++) {
		kt_pattern_fill(memory, HUGE, seed);
		EXPECT_EQ(0, kt_gpu_pattern_errors(queue, memory, HUGE, seed));
		ASSERT_EQ(0, madvise(memory, HUGE, MADV_DONTNEED));
	}
	EXPECT_EQ(!variant->xnack, kt_lines_matching(kt_smi_line(events, 0), "^9 .* %d$",
						     KFD_QUEUE_EVICTION_TRIGGER_SVM));
}

TEST_F(either, registering_and_freeing_stop_no_queue)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	int events = kt_smi_open(KT_SMI(QUEUE_EVICTION) | KT_SMI(UNMAP_FROM_GPU));
	char *memory = kt_anonymous(HUGE);

	kt_pattern_fill(memory, HUGE, 1);
	for (size_t size = KT_PAGE; size <= HUGE; size *= 8)
		ASSERT_EQ(0, KT_SVM_SET(memory, size, KT_ATTR(ACCESS_IN_PLACE, self->gpu->id)));
	EXPECT_EQ(0, kt_gpu_pattern_errors(queue, memory, HUGE, 1));
	ASSERT_EQ(0, munmap(memory, HUGE));
	EXPECT_EQ(1, kt_lines_matching(kt_smi_line(events, 0), "^b .*\\(200\\) .* %d$",
				       KFD_SVM_UNMAP_TRIGGER_UNMAP_FROM_CPU));
	EXPECT_STREQ("", kt_smi_line(events, 0));
}

static int keep_contents(void *memory)
{
	return !KT_EVENTUALLY(KT_LOAD(*(bool *)(memory + HUGE))) || kt_pattern_errors(memory, HUGE, 1);
}

TEST_F(either, the_gpu_writes_to_no_page_of_a_child)
{
	struct kt_queue *queue = kt_queue(self->gpu, KT_SDMA);
	char *memory = kt_managed(self->gpu, SIZE);
	bool *look = mmap(memory + HUGE, KT_PAGE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	pid_t child;

	kt_pattern_fill(memory, HUGE, 1);
	kt_prefetch(memory, HUGE, self->gpu->id);
	child = kt_spawn(keep_contents, memory);
	kt_fill(queue, (uintptr_t)memory, 7, HUGE);
	ASSERT_EQ(0, kt_finish(queue));
	KT_STORE(*look, true);
	EXPECT_EQ(0, kt_join(child));
	EXPECT_EQ(0, kt_words_other_than(memory, HUGE, 7));
}

TEST_F(either, rights_can_be_taken_away)
{
	uint32_t fault = kt_event(KFD_IOC_EVENT_MEMORY, false);
	struct kt_queue *queue = kt_queue(self->gpu, KT_AQL);
	char *memory = kt_managed(self->gpu, HUGE);
	int log = kt_log_open();

	kt_fill(queue, (uintptr_t)memory, 7, 2 * KT_PAGE);
	ASSERT_EQ(0, kt_finish(queue));
	ASSERT_EQ(0, KT_SVM_SET(memory + KT_PAGE, KT_PAGE, KT_ATTR(SET_FLAGS, KT_FLAG(GPU_RO))));
	kt_allow_vm_faults();
	kt_fill(queue, (uintptr_t)memory, 8, KT_PAGE);
	kt_fill(queue, (uintptr_t)memory + KT_PAGE, 8, KT_PAGE);
	kt_submit(queue);
	EXPECT_EQ((uintptr_t)memory + KT_PAGE, kt_fault_address(fault));
	EXPECT_EQ(0, kt_words_other_than(memory, KT_PAGE, 8));
	EXPECT_EQ(0, kt_words_other_than(memory + KT_PAGE, KT_PAGE, 7));
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "read-only page.* pid %d", getpid()));
}

TEST_F(either, the_mode_can_change_under_ranges)
{
	char *memory = kt_managed(self->gpu, SIZE);

	kt_pattern_fill(memory, SIZE, 1);
	kt_prefetch(memory, HUGE, self->gpu->id);
	kt_xnack(!variant->xnack);
	EXPECT_EQ(0, kt_gpu_pattern_errors(kt_queue(self->gpu, KT_SDMA), memory, SIZE, 1));
}

static int die_with_pages_everywhere(void *xnack)
{
	struct kt_gpu *gpu = kt_xnack(*(bool *)xnack);
	struct kt_control *control = kt_managed(gpu, SIZE);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);

	kt_prefetch(control, SIZE, gpu->id);
	KT_LAUNCH(queue, "scatter", 8, { (uintptr_t)control, (uintptr_t)control + HUGE, HUGE / 4 });
	kt_submit(queue);
	kt_beating(control);
	return raise(SIGKILL);
}

TEST(a_kill_leaves_nothing)
{
	char *baseline = kt_usage();

	for (unsigned int i = 0; i < kt_count(2, 100); i++) {
		bool xnack = i % 2 && kt_chip(kt_gpu_node(0))->has_xnack;

		EXPECT_EQ(128 + SIGKILL, kt_join(kt_spawn(die_with_pages_everywhere, &xnack)));
	}
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(limits_are_refused_at_once)
{
	struct kfd_ioctl_svm_attribute many[2044] = {};
	struct kt_gpu *gpu = kt_xnack(false);
	struct sysinfo machine;
	size_t size;
	char *memory;
	int log = kt_log_open();

	ASSERT_EQ(0, sysinfo(&machine));
	size = machine.totalram & -HUGE;
	memory = kt_anonymous(size);
	EXPECT_EQ(-ENOMEM, KT_SVM_SET(memory, size, KT_ATTR(ACCESS, gpu->id)));
	EXPECT_EQ(0, kt_svm_status(gpu).ranges);

	EXPECT_EQ(0, kt_svm(KFD_IOCTL_SVM_OP_SET_ATTR, memory, KT_PAGE, many, ARRAY_SIZE(many)));
	for (size_t i = 1; i < MAX_RANGES; i++)
		ASSERT_EQ(0, KT_SVM_SET(memory + i * KT_PAGE, KT_PAGE, KT_ATTR(GRANULARITY, i % 2)));
	EXPECT_EQ(-ENOMEM, KT_SVM_SET(memory + size - KT_PAGE, KT_PAGE, KT_ATTR(GRANULARITY, 0)));
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "pid %d .* %d ranges", getpid(), MAX_RANGES));
	ASSERT_EQ(0, munmap(memory, size));
	EXPECT_EQ(0, kt_svm_status(gpu).ranges);
}

FIXTURE(faults) {
	struct kt_gpu *gpu;
	struct kt_queue *queue;
};

FIXTURE_SETUP(faults)
{
	self->gpu = kt_xnack(true);
	self->queue = kt_queue(self->gpu, KT_AQL);
}

FIXTURE_TEARDOWN_PARENT(faults)
{
	kt_model(0, "clear");
}

static bool beats_without_a_fault(const struct kt_gpu *gpu, struct kt_control *control)
{
	uint64_t faults = kt_svm_status(gpu).gpu_faults, beats = KT_LOAD(control->beats);

	kt_sleep_ms(5);
	return KT_LOAD(control->beats) != beats && kt_svm_status(gpu).gpu_faults == faults;
}

TEST_F(faults, a_page_that_both_sides_need_stays_in_ram)
{
	struct kt_control *control = kt_anonymous(HUGE);

	KT_LAUNCH(self->queue, "spin", 1, { (uintptr_t)control });
	kt_submit(self->queue);
	ASSERT_TRUE(KT_EVENTUALLY(beats_without_a_fault(self->gpu, control)));
	KT_STORE(control->release, 1);
	EXPECT_EQ(0, kt_finish(self->queue));
}

TEST_F(faults, a_buffer_replaces_what_one_has_mapped)
{
	char *memory = kt_shared(2 * KT_PAGE), *page = memory + KT_PAGE;

	kt_pattern_fill(page, KT_PAGE, 1);
	kt_copy(self->queue, (uintptr_t)memory, (uintptr_t)page, 4);
	ASSERT_EQ(0, kt_finish(self->queue));
	kt_register(self->gpu, page, KT_PAGE);
	ASSERT_EQ(0, munmap(memory, KT_PAGE));
	EXPECT_EQ(0, kt_gpu_pattern_errors(self->queue, page, KT_PAGE, 1));
}

TEST_F(faults, a_late_one_stops_nobody)
{
	uint32_t fault = kt_event(KFD_IOC_EVENT_MEMORY, false);
	struct kt_signal *done = kt_signal(self->gpu);
	char *memory = kt_reserve(HUGE);

	for (int round = 0; round < 3; round++) {
		uint64_t before = kt_model_counter(0, "retry_faults");

		mmap(memory, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		done->value = 1;
		kt_model(0, "fault stall-ih");
		KT_LAUNCH(self->queue, "increment", 1, { (uintptr_t)memory }, .completion = done);
		kt_submit(self->queue);
		ASSERT_TRUE(KT_EVENTUALLY(kt_model_counter(0, "retry_faults") > before));
		kt_prefetch(memory, HUGE, self->gpu->id);
		ASSERT_TRUE(KT_EVENTUALLY(!KT_LOAD(done->value)));
		mmap(memory, HUGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		kt_model(0, "clear");
		EXPECT_EQ(-ETIME, kt_event_wait(fault, KT_QUIET_MS));
	}
}

TEST_F(faults, one_that_an_overflow_loses_comes_again)
{
	uint32_t *memory = kt_anonymous(HUGE);
	uint64_t overflows = kt_model_counter(0, "ih_overflows");

	kt_model(0, "fault overflow-ih:count=1");
	KT_LAUNCH(self->queue, "increment", 1, { (uintptr_t)memory });
	EXPECT_EQ(0, kt_finish(self->queue));
	EXPECT_LT(overflows, kt_model_counter(0, "ih_overflows"));
	EXPECT_EQ(1, *memory);
}

/* Keeps all its entries of the retry CAM, since none of its faults can be served. */
static int fault_for_ever(void *stalled)
{
	struct kt_queue *queue = kt_queue(kt_xnack(true), KT_AQL);
	struct uffdio_register range = { { (uintptr_t)kt_anonymous(64 * HUGE), 64 * HUGE },
					 UFFDIO_REGISTER_MODE_MISSING };
	int pages = syscall(SYS_userfaultfd, 0);
	struct uffd_msg message;

	KT_MUST(kt_ioctl_on(pages, UFFDIO_API, &(struct uffdio_api){ UFFD_API }));
	KT_MUST(kt_ioctl_on(pages, UFFDIO_REGISTER, &range));
	KT_LAUNCH(queue, "scatter", 64, { kt_buffer(queue->gpu, KT_PAGE, KT_GTT).address,
					  range.range.start, range.range.len / 4 });
	kt_submit(queue);
	KT_STORE(*(bool *)stalled, read(pages, &message, sizeof(message)) > 0);
	return pause();
}

TEST_F(faults, of_a_neighbour_hold_up_nothing)
{
	bool *stalled = kt_shared(sizeof(*stalled));
	pid_t neighbour = kt_spawn(fault_for_ever, stalled);
	struct kt_queue *pm4 = kt_queue(self->gpu, KT_PM4);
	uint32_t *memory = kt_anonymous(HUGE);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*stalled)));
	EXPECT_LE(0, kt_wake_sleeper(pm4, kt_event(KFD_IOC_EVENT_SIGNAL, true)));
	KT_LAUNCH(self->queue, "increment", 5, { (uintptr_t)memory });
	EXPECT_EQ(0, kt_finish(self->queue));
	EXPECT_EQ(5, *memory);

	kill(neighbour, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join(neighbour));
	EXPECT_TRUE(KT_EVENTUALLY(kt_gauge("processes") == 1));
}

TEST_HARNESS_MAIN
