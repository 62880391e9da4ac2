// SPDX-License-Identifier: GPL-2.0
/* What one process cannot see or change of another, nor of its own past. */
#include <signal.h>

#include "kt_queue_types.h"

#define SECRET 0x5ec4e7
#define DOORBELLS 1024

ANY_QUEUE_FIXTURE(queue);

struct visit {
	uint32_t type;
	struct kt_buffer victim;
	bool write;
};

/* Succeeds if the GPU faults on the address, and reads nothing from it. */
static int visit_address(void *argument)
{
	struct visit *visit = argument;
	struct kt_queue *queue;
	struct kt_buffer own;
	uint32_t fault;

	/* Keep this process's own buffers away from that address. */
	mmap(visit->victim.cpu, KT_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	queue = kt_queue(kt_gpu(0), visit->type);
	own = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	fault = kt_event(KFD_IOC_EVENT_MEMORY, false);
	kt_allow_vm_faults();
	if (visit->write)
		kt_fill(queue, visit->victim.address, 0, KT_PAGE);
	else
		kt_copy(queue, own.address, visit->victim.address, KT_PAGE);
	kt_submit(queue);
	return kt_fault_address(fault) != visit->victim.address ||
	       kt_words_other_than(own.cpu, KT_PAGE, SECRET) != KT_PAGE / sizeof(uint32_t);
}

TEST_F(queue, other_process_by_gpu)
{
	struct visit visit = { variant->type, self->page };

	/* This also puts the translation in the GPU's TLB. */
	kt_fill(self->queue, self->page.address, SECRET, KT_PAGE);
	ASSERT_EQ(0, kt_finish(self->queue));
	EXPECT_RESULT("read", 0, kt_join(kt_spawn(visit_address, &visit)));
	visit.write = true;
	EXPECT_RESULT("write", 0, kt_join(kt_spawn(visit_address, &visit)));
	EXPECT_VALUE("changed", 0, kt_words_other_than(self->page.cpu, KT_PAGE, SECRET));
	EXPECT_RESULT("owner_runs", 0, kt_finish(self->queue));
}

TEST_F(queue, freed_page_is_out_of_reach)
{
	uint32_t fault = kt_event(KFD_IOC_EVENT_MEMORY, false);

	kt_fill(self->queue, self->page.address, 1, KT_PAGE);
	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(0, kt_unmap(&self->page, self->gpu));
	ASSERT_EQ(0, kt_free(&self->page));

	kt_allow_vm_faults();
	kt_fill(self->queue, self->page.address, 2, KT_PAGE);
	kt_submit(self->queue);
	EXPECT_EQ(self->page.address, kt_fault_address(fault));
	/* The CPU's mapping still shows the page. */
	EXPECT_VALUE("changed", 0, kt_words_other_than(self->page.cpu, KT_PAGE, 1));
}

TEST_F(queue, reused_address_reaches_the_new_page)
{
	struct kt_buffer old = kt_buffer(self->gpu, KT_PAGE, KT_GTT);
	void *old_view = mmap(NULL, KT_PAGE, PROT_READ, MAP_SHARED, self->gpu->render_fd,
			      old.mmap_offset);

	kt_fill(self->queue, old.address, 1, KT_PAGE);
	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(0, kt_unmap(&old, self->gpu));
	ASSERT_EQ(old.cpu, mmap(old.cpu, KT_PAGE, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	kt_register(self->gpu, old.cpu, KT_PAGE);

	kt_fill(self->queue, old.address, 2, KT_PAGE);
	EXPECT_RESULT("finish", 0, kt_finish(self->queue));
	EXPECT_VALUE("old_page_changed", 0, kt_words_other_than(old_view, KT_PAGE, 1));
	EXPECT_VALUE("new_page_missed", 0, kt_words_other_than(old.cpu, KT_PAGE, 2));
}

/* A TLB keeps large pages apart, and has to be told to drop those too. */
TEST_F(queue, reused_address_reaches_the_new_large_page)
{
	struct kt_buffer old = kt_buffer(self->gpu, 2 * KT_MIB, KT_PUBLIC_VRAM), new = old;
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		old.address, old.size, .gpu_id = self->gpu->id, .flags = KT_VRAM
	};

	kt_fill(self->queue, old.address, 1, KT_PAGE);
	ASSERT_EQ(0, kt_finish(self->queue));
	ASSERT_EQ(0, kt_unmap(&old, self->gpu));
	ASSERT_EQ(0, kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args));
	new.handle = args.handle;
	ASSERT_EQ(0, kt_map(&new, self->gpu));

	kt_fill(self->queue, old.address, 2, KT_PAGE);
	EXPECT_RESULT("finish", 0, kt_finish(self->queue));
	EXPECT_VALUE("old_page_changed", 0, kt_words_other_than(old.cpu, KT_PAGE, 1));
}

static int fill_and_check(void *value)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_buffer buffer = kt_buffer(queue->gpu, KT_PAGE, KT_GTT);

	kt_fill(queue, buffer.address, (uintptr_t)value, KT_PAGE);
	return kt_finish(queue) || kt_words_other_than(buffer.cpu, KT_PAGE, (uintptr_t)value);
}

/* Children of one parent use the same addresses, and these are more than there are VMIDs. */
TEST(reused_vmid_forgets_the_last_process)
{
	for (uintptr_t value = 1; value <= 20; value++)
		ASSERT_EQ(0, kt_join(kt_spawn(fill_and_check, (void *)value)));
}

static int map_foreign_buffer(void *argument)
{
	const struct kt_buffer *foreign = argument;

	return mmap(NULL, KT_PAGE, PROT_READ, MAP_SHARED, kt_gpu(0)->render_fd,
		    foreign->mmap_offset) == MAP_FAILED ? errno : 0;
}

TEST(other_process_by_cpu)
{
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	int result = -kt_join(kt_spawn(map_foreign_buffer, &buffer));

	OBSERVE_AS("mmap", "%s", kt_result_name(result));
	EXPECT_TRUE(result == -EACCES || result == -EINVAL);
}

static int ring_every_doorbell(void *argument)
{
	const struct kt_queue *victim = argument;
	struct kt_queue *own = kt_queue(kt_gpu(0), KT_PM4);

	/* Ringing this process's own queue too is then harmless. */
	while (own->written < victim->written)
		kt_pm4_write(own, own->eop.address, 0);
	for (int i = 0; i < DOORBELLS; i++)
		KT_STORE(own->gpu->doorbells[i], victim->written);
	return -kt_finish(own);
}

TEST(other_process_doorbells)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_PM4);
	struct kt_buffer page = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);

	/* A packet that only lacks its doorbell, on a queue that is on the hardware. */
	ASSERT_EQ(0, kt_finish(queue));
	kt_pm4_write(queue, page.address, 1);
	ASSERT_EQ(0, kt_join(kt_spawn(ring_every_doorbell, queue)));
	EXPECT_VALUE("unrung", 0, KT_LOAD(page.words[0]));
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("rung", 1, page.words[0]);
}

/* Both processes number their events alike. */
static int fire_own_event(void *id)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);

	return kt_finish(queue) || queue->done->event_id != *(uint32_t *)id ||
	       KT_IOCTL(SET_EVENT, set_event, .event_id = queue->done->event_id);
}

TEST(other_process_events)
{
	uint32_t id = kt_signal(kt_gpu(0))->event_id;

	kt_queue(kt_gpu(0), KT_SDMA);
	ASSERT_EQ(0, kt_join(kt_spawn(fire_own_event, &id)));
	EXPECT_RESULT("wait", -ETIME, kt_event_wait(id, KT_QUIET_MS));
}

#define SOILED (16 * KT_MIB)

static int soil_vram_and_die(void *unused)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);

	kt_fill(queue, kt_buffer(queue->gpu, SOILED, KT_VRAM).address, SECRET, SOILED);
	KT_MUST(kt_finish(queue));
	return raise(SIGKILL);
}

TEST(fresh_vram_shows_no_dead_process)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_buffer host = kt_buffer(queue->gpu, 2 * SOILED, KT_GTT);
	uint64_t before = kt_available_memory(queue->gpu);

	ASSERT_EQ(128 + SIGKILL, kt_join(kt_spawn(soil_vram_and_die, NULL)));
	ASSERT_TRUE(KT_EVENTUALLY(kt_available_memory(queue->gpu) >= before));
	kt_fill(queue, host.address, 1, host.size);
	kt_copy(queue, host.address, kt_buffer(queue->gpu, SOILED, KT_VRAM).address, SOILED);
	kt_copy(queue, host.address + SOILED, kt_buffer(queue->gpu, SOILED, KT_VRAM).address,
		SOILED);
	ASSERT_EQ(0, kt_finish(queue));
	EXPECT_VALUE("not_zero", 0, kt_words_other_than(host.cpu, host.size, 0));
}

TEST_HARNESS_MAIN
