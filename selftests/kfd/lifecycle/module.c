// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, and what a process keeps of the driver. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "kt_harness.h"
#include "kt_memory.h"
#include "kt_pci.h"

static int unload(void)
{
	return syscall(SYS_delete_module, "rkfd", O_NONBLOCK) ? -errno : 0;
}

static int load(void)
{
	int fd = open("/run/vm/rkfd.ko", O_RDONLY | O_CLOEXEC);
	int result = syscall(SYS_finit_module, fd, "", 0) ? -errno : 0;

	close(fd);
	return result;
}

static int open_and_close(void *state)
{
	close(kt_fd());
	KT_STORE(*(int *)state, 1);
	return pause();
}

TEST(a_process_keeps_it_loaded)
{
	int *opened = kt_shared(KT_PAGE);
	pid_t child = kt_spawn(open_and_close, opened);

	ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(*opened)));
	EXPECT_EQ(-EWOULDBLOCK, unload());
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, kt_join(child));
	ASSERT_TRUE(KT_EVENTUALLY(!unload()));
	EXPECT_EQ(0, load());
}

TEST(a_render_node_keeps_it_loaded)
{
	kt_open_render_node(kt_gpu_node(0));
	EXPECT_EQ(-EWOULDBLOCK, unload());
}

/* Each of these is a page or more, and nothing else in the guest makes them come and go. */
static unsigned int device_mappings(void)
{
	static char text[256 * KT_KIB];

	KT_MUST(kt_read_file(text, sizeof(text), "/proc/vmallocinfo"));
	return kt_lines_matching(text, "ioremap");
}

FIXTURE(cycles) {};
FIXTURE_SETUP(cycles) {}
FIXTURE_TEARDOWN(cycles) {}

TEST_F_TIMEOUT(cycles, leave_nothing, KT_LONG_TIMEOUT)
{
	uint64_t minor = kt_node_property(kt_gpu_node(0), "drm_render_minor");
	unsigned int mappings = device_mappings();

	for (unsigned int cycle = kt_count(3, 100); cycle--;) {
		ASSERT_TRUE(KT_EVENTUALLY(!unload()));
		ASSERT_NE(0, access("/dev/kfd", F_OK));
		ASSERT_NE(0, access("/sys/module/amdgpu", F_OK));
		ASSERT_EQ(0, load());
		ASSERT_EQ(0, kt_gpu_works(0));
	}
	/* Any object that still referred to an old GPU would keep both of these. */
	EXPECT_EQ(minor, kt_node_property(kt_gpu_node(0), "drm_render_minor"));
	EXPECT_TRUE(KT_EVENTUALLY(device_mappings() == mappings));
}

static void *open_together(void *barrier)
{
	pthread_barrier_wait(barrier);
	return (void *)(long)open("/dev/kfd", O_RDWR | O_CLOEXEC);
}

TEST(racing_opens_make_one_process)
{
	pthread_barrier_t barrier;
	pthread_t threads[16];
	void *fd;

	ASSERT_TRUE(KT_EVENTUALLY(!kt_gauge("processes")));
	pthread_barrier_init(&barrier, NULL, ARRAY_SIZE(threads));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, open_together, &barrier));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &fd);
		EXPECT_LE(0, (long)fd);
	}
	EXPECT_EQ(1, kt_gauge("processes"));
	EXPECT_EQ(kt_gpu_count(), kt_gauge("doorbell_ranges"));
}

TEST_HARNESS_MAIN
