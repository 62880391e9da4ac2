// SPDX-License-Identifier: GPL-2.0
/* A device reset is reported to whoever had VRAM, however it came by it, and to nobody else. */
#include <drm/amdgpu_drm.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "kt_harness.h"
#include "kt_svm.h"

struct holder {
	void (*take)(struct holder *holder);
	int dmabuf;
	bool ready, look;
	pid_t pid;
};

static uint32_t create(uint32_t domain)
{
	union drm_amdgpu_gem_create args = { .in = { KT_PAGE, KT_PAGE, domain } };

	KT_MUST(kt_ioctl_on(kt_gpu(0)->render_fd, DRM_IOCTL_AMDGPU_GEM_CREATE, &args));
	return args.out.handle;
}

static void create_vram(struct holder *holder)
{
	create(AMDGPU_GEM_DOMAIN_VRAM);
}

static void create_gtt(struct holder *holder)
{
	create(AMDGPU_GEM_DOMAIN_GTT);
}

static void import_on_the_render_node(struct holder *holder)
{
	KT_MUST(kt_ioctl_on(kt_gpu(0)->render_fd, DRM_IOCTL_PRIME_FD_TO_HANDLE,
			    &(struct drm_prime_handle){ .fd = holder->dmabuf }));
}

static void import_through_kfd(struct holder *holder)
{
	KT_MUST(KT_IOCTL(IMPORT_DMABUF, import_dmabuf, .gpu_id = kt_gpu(0)->id,
			 .va_addr = (uintptr_t)kt_reserve(KT_PAGE), .dmabuf_fd = holder->dmabuf));
}

static void prefetch(struct holder *holder)
{
	kt_prefetch(kt_anonymous(KT_PAGE), KT_PAGE, kt_gpu(0)->id);
}

/* Exits with 1 if it has been told that its memory is lost. */
static int hold(void *argument)
{
	struct holder *holder = argument;
	struct kfd_event_data event = {};

	kt_gpu(0);
	event.event_id = kt_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
	holder->take(holder);
	KT_STORE(holder->ready, true);
	while (!KT_LOAD(holder->look))
		kt_sleep_ms(5);
	kt_events_wait(&event, 1, true, KT_QUIET_MS);
	return !!event.hw_exception_data.memory_lost;
}

static int use_vram(void *unused)
{
	struct kt_buffer buffer;

	return -kt_alloc(&buffer, kt_gpu(0), KT_PAGE, KT_VRAM);
}

static void reset_the_device(void)
{
	uint64_t resets = kt_model_counter(0, "device_resets");
	struct kt_neighbour *victim = kt_neighbour_start(0);

	kt_model(0, "fault ignore-preempt:pasid=%u", victim->pasid);
	kt_model(0, "fault fail-queue-reset");
	kill(victim->pid, SIGKILL);
	/* A newcomer gets its VRAM only when all have been told. */
	if (kt_join(victim->pid) != 128 + SIGKILL ||
	    !KT_EVENTUALLY(kt_model_counter(0, "device_resets") > resets) ||
	    kt_join(kt_spawn(use_vram, NULL)))
		kt_die("the device was not reset");
}

FIXTURE(reset) {};
FIXTURE_SETUP(reset) {}

FIXTURE_TEARDOWN_PARENT(reset)
{
	kt_model(0, "clear");
}

TEST_F(reset, tells_all_that_had_vram)
{
	void (*const takers[])(struct holder *) = {
		create_gtt, create_vram, import_on_the_render_node, import_through_kfd, prefetch,
	};
	struct drm_prime_handle prime = { create(AMDGPU_GEM_DOMAIN_VRAM), O_RDWR };
	struct holder *holders = kt_shared(ARRAY_SIZE(takers) * sizeof(*holders));

	ASSERT_EQ(0, kt_ioctl_on(kt_gpu(0)->render_fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime));
	for (size_t i = 0; i < ARRAY_SIZE(takers); i++) {
		pid_t pid;

		holders[i] = (struct holder){ takers[i], prime.fd };
		pid = kt_spawn(hold, &holders[i]);
		holders[i].pid = pid;
		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(holders[i].ready)));
	}

	reset_the_device();
	for (size_t i = 0; i < ARRAY_SIZE(takers); i++) {
		KT_STORE(holders[i].look, true);
		EXPECT_EQ(takers[i] != create_gtt, kt_join(holders[i].pid))
			TH_LOG("for holder %zu", i);
	}
}

static int read_on_the_gpu(void *memory)
{
	struct kt_queue *queue = kt_queue(kt_xnack(true), KT_SDMA);
	uint32_t fault = kt_event(KFD_IOC_EVENT_MEMORY, false);

	KT_MUST(mprotect(memory, KT_MIB, PROT_READ));
	kt_copy(queue, kt_buffer(queue->gpu, KT_PAGE, KT_GTT).address, (uintptr_t)memory, KT_PAGE);
	kt_submit(queue);
	return kt_fault_address(fault) != (uintptr_t)memory;
}

TEST_F(reset, migrated_pages_never_read_as_zero)
{
	/* With XNACK off, restoring the pages after a fork would bring them home before the reset. */
	char *memory = kt_managed(kt_xnack(true), 2 * KT_MIB), *home = memory + KT_MIB;

	kt_pattern_fill(memory, KT_MIB, 1);
	kt_pattern_fill(home, KT_MIB, 2);
	kt_prefetch(memory, KT_MIB, kt_gpu(0)->id);
	reset_the_device();
	KT_SVM_SET(memory, KT_MIB, KT_ATTR(PREFETCH_LOC, KT_SYSTEM));
	EXPECT_EQ(128 + SIGBUS, kt_join(kt_spawn(kt_touch, memory)));
	EXPECT_EQ(0, kt_join(kt_spawn(read_on_the_gpu, memory)));
	EXPECT_EQ(0, kt_pattern_errors(home, KT_MIB, 2));
}

TEST_HARNESS_MAIN
