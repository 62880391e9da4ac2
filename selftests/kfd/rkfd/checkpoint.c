// SPDX-License-Identifier: GPL-2.0
/*
 * Checkpoints as Documentation/checkpoint.rst describes them, with these tests in criu's place.
 * KT_SAVE_IMAGE=FILE keeps the image of round_trip, as checkpoint-v1.gz was made.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "kt_checkpoint.h"
#include "kt_harness.h"
#include "kt_svm.h"

#define VERSION_OFFSET 4
/* The header and the records, with little of the queues' states. */
#define RECORD_BYTES 1200
/* A page of USERPTR, and one of SVM, at an address that is free in every process. */
#define OWN_MEMORY ((uint32_t *)0x500000000000)
#define OWN_WORDS (KT_PAGE / 4)
#define GROUPS 2

/* The notes of an image. */
enum { COPIED, USERPTR_HANDLE, QUEUE_ID, AGED_EVENT, MEMORY_EVENT };

asm(".section .rodata\n.balign 8\nstored_v1: .incbin \"checkpoint-v1\"\n.previous");
extern const struct kt_image stored_v1;

static void map_own_memory(void)
{
	if (mmap(OWN_MEMORY, 2 * KT_PAGE, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != OWN_MEMORY)
		kt_die("mmap: %m");
}

/* Dumps itself in the middle of a kernel, which an SDMA queue waits for to copy its own memory. */
static int be_dumped(void *argument)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *gone = kt_queue(gpu, KT_SDMA), *sdma = kt_queue(gpu, KT_SDMA);
	struct kt_queue *compute = kt_queue(gpu, KT_AQL);
	struct kt_job job = kt_job_start(compute, GROUPS);
	struct kt_image *image = argument;

	/* The lowest numbers are then not the right ones. */
	KT_MUST(kt_queue_destroy(gone));
	kt_queue_release(gone);
	map_own_memory();
	image->notes[USERPTR_HANDLE] = kt_register(gpu, OWN_MEMORY, KT_PAGE).handle;
	KT_MUST(KT_SVM_SET(OWN_MEMORY + OWN_WORDS, KT_PAGE, KT_ATTR(ACCESS_IN_PLACE, gpu->id),
			   KT_ATTR(PREFERRED_LOC, gpu->id), KT_ATTR(GRANULARITY, 3)));
	image->notes[COPIED] = kt_buffer(gpu, 2 * KT_PAGE, KT_GTT).address;
	kt_sdma_wait(sdma, (uintptr_t)&job.control->finished, GROUPS);
	kt_copy(sdma, image->notes[COPIED], (uintptr_t)OWN_MEMORY, 2 * KT_PAGE);
	kt_submit(sdma);

	image->notes[MEMORY_EVENT] = kt_event(KFD_IOC_EVENT_MEMORY, false);
	image->notes[AGED_EVENT] = kt_event(KFD_IOC_EVENT_SIGNAL, false);
	for (int i = 0; i < 3; i++)
		KT_MUST(KT_IOCTL(SET_EVENT, set_event, .event_id = image->notes[AGED_EVENT]));
	image->notes[QUEUE_ID] = compute->args.queue_id;
	return -kt_dump(image, &job);
}

static struct kt_image *dump(void)
{
	struct kt_image *image = kt_shared(sizeof(*image));

	KT_MUST(-kt_join(kt_spawn(be_dumped, image)));
	return image;
}

static void restore_and_finish(struct __test_metadata *_metadata, struct kt_image *image)
{
	struct kfd_event_data aged = { .signal_event_data.last_event_age = 1,
				       .event_id = image->notes[AGED_EVENT] };
	struct kfd_ioctl_get_process_apertures_args apertures;
	struct kt_job job;
	uint32_t *copied, gpu_id = image->devices[0].user_gpu_id;

	ASSERT_EQ(0, kt_restore(image));
	job = kt_restore_contents(image, GROUPS);
	copied = kt_restored_view(image, image->notes[COPIED]);
	EXPECT_TRUE(kt_still(job.control));
	EXPECT_EQ(-EBUSY, KT_CRIU(PROCESS_INFO));

	map_own_memory();
	kt_pattern_fill(OWN_MEMORY, 2 * KT_PAGE, 5);
	ASSERT_EQ(0, KT_CRIU(RESUME, .pid = getpid()));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_EQ(0, kt_job_finish(&job));
	EXPECT_TRUE(KT_EVENTUALLY(!kt_pattern_errors(copied, 2 * KT_PAGE, 5)));

	EXPECT_EQ(0, kt_events_wait(&aged, 1, true, 0));
	EXPECT_EQ(4, aged.signal_event_data.last_event_age);
	EXPECT_EQ(-ETIME, kt_event_wait(image->notes[MEMORY_EVENT], 0));
	EXPECT_EQ(gpu_id, kt_svm_value(OWN_MEMORY + OWN_WORDS, KT_PAGE, KFD_IOCTL_SVM_ATTR_PREFERRED_LOC));
	EXPECT_EQ(3, kt_svm_value(OWN_MEMORY + OWN_WORDS, KT_PAGE, KFD_IOCTL_SVM_ATTR_GRANULARITY));
	EXPECT_EQ(0, kt_ioctl(AMDKFD_IOC_GET_PROCESS_APERTURES, &apertures));
	EXPECT_EQ(gpu_id, apertures.process_apertures[0].gpu_id);
	EXPECT_EQ(0, KT_IOCTL(UNMAP_MEMORY_FROM_GPU, unmap_memory_from_gpu, .n_devices = 1,
			      .handle = image->notes[USERPTR_HANDLE], .device_ids_array_ptr = (uintptr_t)&gpu_id));
	EXPECT_EQ(0, KT_IOCTL(DESTROY_QUEUE, destroy_queue, .queue_id = image->notes[QUEUE_ID]));
	EXPECT_EQ(-EINVAL, kt_restore(image));
}

TEST(round_trip)
{
	struct kt_image *image = dump();
	const char *path = getenv("KT_SAVE_IMAGE");

	if (path)
		ASSERT_EQ(image->size, write(creat(path, 0644), image, image->size));
	restore_and_finish(_metadata, image);
}

/* Each GPU then goes by the other's ID. */
TEST(gpus_change_places)
{
	struct kfd_event_data fault = {};
	struct kfd_criu_device_bucket first;
	struct kt_image *image;
	uint64_t executed;
	struct kt_job job;

	if (kt_gpu_count() != 2)
		SKIP(return, "it needs two GPUs");
	image = dump();
	first = image->devices[0];
	image->devices[0] = image->devices[1];
	image->devices[1] = first;
	executed = kt_model_counter(1, "wave_instructions");
	ASSERT_EQ(0, kt_restore(image));
	job = kt_restore_contents(image, GROUPS);

	/* The copy that follows the kernel finds no memory. */
	kt_allow_vm_faults();
	ASSERT_EQ(0, KT_CRIU(RESUME, .pid = getpid()));
	EXPECT_TRUE(kt_beating(job.control));
	EXPECT_TRUE(KT_EVENTUALLY(kt_model_counter(1, "wave_instructions") > executed));
	KT_STORE(job.control->release, 1);
	fault.event_id = image->notes[MEMORY_EVENT];
	ASSERT_EQ(0, kt_events_wait(&fault, 1, true, KT_DEADLINE_MS));
	EXPECT_EQ(first.user_gpu_id, fault.memory_exception_data.gpu_id);
}

/* It was dumped on a GPU with another ID. */
TEST(version_1_opens)
{
	unsigned int node = kt_gpu_node(0);

	if (kt_gpu_count() != 1 || strcmp(kt_chip(node)->name, "gfx90a") ||
	    kt_node_property(node, "simd_count") != 16)
		SKIP(return, "the image is of the default GPU");
	restore_and_finish(_metadata,
			   memcpy(kt_shared(sizeof(struct kt_image)), &stored_v1, stored_v1.size));
}

TEST(damage_is_refused_before_anything_is_made)
{
	struct kt_image *image = dump();
	int log = kt_log_open();

	image->private[VERSION_OFFSET]++;
	EXPECT_EQ(-EINVAL, kt_restore(image));
	EXPECT_EQ(1, kt_lines_matching(kt_log_read(log), "priv_data has version 2"));
	image->private[VERSION_OFFSET]--;
	for (size_t i = 0; i < image->args.priv_data_size; i += 97) {
		image->private[i] ^= 0x10;
		EXPECT_EQ(-EINVAL, kt_restore(image));
		image->private[i] ^= 0x10;
	}
	image->args.priv_data_size -= 4;
	kt_seal(image);
	EXPECT_EQ(-EINVAL, kt_restore(image));
	image->args.priv_data_size += 4;
	kt_seal(image);
	image->buffers[1].size += KT_PAGE;
	EXPECT_EQ(-EINVAL, kt_restore(image));
	image->buffers[1].size -= KT_PAGE;
	restore_and_finish(_metadata, image);
}

/* Gives 1 for a refusal that has left no buffer, queue or descriptor. */
static int try_restore(void *argument)
{
	struct kt_image *image = argument;
	struct kfd_ioctl_criu_args left = { .op = KFD_CRIU_OP_PROCESS_INFO };

	kt_fd();
	if (!kt_restore(image))
		return 0;
	KT_MUST(kt_ioctl(AMDKFD_IOC_CRIU_OP, &left));
	return left.num_bos || left.num_objects || dup(0) != image->devices[0].drm_fd ? 2 : 1;
}

TEST(forged_records_leak_nothing)
{
	struct kt_image *image = dump();
	unsigned int seed = 1, refused = 0;
	char *baseline = kt_usage();

	for (unsigned int round = 0; round < kt_count(100, 3000); round++) {
		uint8_t *byte = image->private + 12 + rand_r(&seed) % RECORD_BYTES;
		uint8_t bit = 1 << rand_r(&seed) % 8;
		int result;

		*byte ^= bit;
		kt_seal(image);
		result = kt_join(kt_spawn(try_restore, image));
		ASSERT_TRUE(result == 0 || result == 1)
			TH_LOG("byte %td gave %d", byte - image->private, result);
		refused += result;
		*byte ^= bit;
	}
	EXPECT_LT(20, refused);
	EXPECT_TRUE(kt_usage_returns_to(baseline));
}

TEST(a_shared_buffer_is_refused_and_the_job_goes_on)
{
	struct kt_job job = kt_job_start(kt_queue(kt_gpu(0), KT_AQL), 1);
	struct kt_buffer buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);

	ASSERT_EQ(0, KT_IOCTL(IPC_EXPORT_HANDLE, ipc_export_handle, .handle = buffer.handle,
			      .gpu_id = buffer.gpu->id));
	EXPECT_EQ(-EOPNOTSUPP, KT_CRIU(PROCESS_INFO));
	EXPECT_TRUE(kt_beating(job.control));
	kt_buffer_destroy(&buffer);
	EXPECT_EQ(0, KT_CRIU(PROCESS_INFO));
}

struct traced {
	struct kt_control control;
	struct kt_churn result[KT_WORKGROUP];
	struct kt_image image;
	pid_t pid;
	int fd;
	bool checkpoints, is_done;
};

static int be_traced(void *argument)
{
	struct traced *it = argument;
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_AQL);

	kt_register(queue->gpu, it, KT_PAGE);
	KT_LAUNCH(queue, "churn", 1, { (uintptr_t)&it->control, (uintptr_t)it->result });
	KT_STORE(it->fd, kt_fd());
	return kt_finish(queue) || kt_churn_errors(&it->control, it->result, 1);
}

static int trace(void *argument)
{
	struct traced *it = argument;
	struct kfd_ioctl_criu_args args = { .op = KFD_CRIU_OP_PROCESS_INFO };

	KT_MUST(ptrace(PTRACE_SEIZE, it->pid, 0, 0));
	KT_MUST(kt_ioctl_on(it->fd, AMDKFD_IOC_CRIU_OP, &args));
	if (it->checkpoints) {
		it->image.args = args;
		args = kt_criu_args(&it->image, KFD_CRIU_OP_CHECKPOINT);
		KT_MUST(kt_ioctl_on(it->fd, AMDKFD_IOC_CRIU_OP, &args));
		args.op = KFD_CRIU_OP_UNPAUSE;
		KT_MUST(kt_ioctl_on(it->fd, AMDKFD_IOC_CRIU_OP, &args));
	}
	KT_STORE(it->is_done, true);
	return pause();
}

/* One tracer dies before it unpauses. The other has unpaused, but has yet to read the memory. */
TEST(a_dump_lasts_as_long_as_its_tracer)
{
	struct traced *it = kt_shared(sizeof(*it));

	it->pid = kt_spawn_sharing_files(be_traced, it);
	ASSERT_TRUE(kt_beating(&it->control));
	for (int checkpoints = 0; checkpoints < 2; checkpoints++) {
		pid_t tracer;

		it->checkpoints = checkpoints;
		it->is_done = false;
		tracer = kt_spawn(trace, it);
		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(it->is_done)));
		EXPECT_TRUE(kt_still(&it->control));
		kill(tracer, SIGKILL);
		EXPECT_TRUE(kt_beating(&it->control));
	}
	KT_STORE(it->control.release, 1);
	EXPECT_EQ(0, kt_join(it->pid));
}

TEST_HARNESS_MAIN
