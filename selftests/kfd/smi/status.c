// SPDX-License-Identifier: GPL-2.0
/* RKFD_IOC_STATUS, and what rkfd-smi makes of it. */
#include <sys/prctl.h>

#include "kt_harness.h"
#include "kt_smi.h"

#define HAS(text, ...) (kt_lines_matching(text, __VA_ARGS__) == 1)

static int ask(int fd, pid_t pid, void *data, uint32_t *size)
{
	struct rkfd_ioctl_status_args args = { (uintptr_t)data, *size, pid };
	int result = kt_ioctl_on(fd, RKFD_IOC_STATUS, &args);

	*size = args.size;
	return result;
}

/* The first record of @type about process @pid, or NULL. */
static void *find(pid_t pid, uint32_t type)
{
	static uint64_t data[KT_PAGE];
	uint32_t size = sizeof(data);
	int fd = kt_open_render_node(kt_gpu_node(0));

	KT_MUST(ask(fd, pid, data, &size));
	close(fd);
	for (struct rkfd_record *record = (void *)data; (void *)record < (void *)data + size;
	     record = (void *)(record + 1) + record->size)
		if (record->type == type)
			return record + 1;
	return NULL;
}

TEST(answer_is_cut_to_the_room)
{
	const uint32_t first = sizeof(struct rkfd_record) + sizeof(struct rkfd_device_status);
	int fd = kt_gpu(0)->render_fd;
	uint32_t whole = 0, size = first + 8, words[64];

	ASSERT_EQ(0, ask(fd, getpid(), NULL, &whole));
	memset(words, 0xff, sizeof(words));
	ASSERT_EQ(0, ask(fd, getpid(), words, &size));
	EXPECT_EQ(whole, size);
	EXPECT_EQ(RKFD_RECORD_DEVICE, words[0]);
	EXPECT_EQ(kt_gpu(0)->id, words[2]);
	EXPECT_EQ(0, kt_words_other_than((void *)words + first, sizeof(words) - first, ~0u));

	EXPECT_EQ(-EFAULT, ask(fd, 0, kt_reserve(KT_PAGE), &size));
	EXPECT_EQ(-EINVAL, ask(fd, -1, words, &size));
}

TEST(asking_makes_no_process)
{
	EXPECT_NE(NULL, find(getpid(), RKFD_RECORD_DEVICE));
	EXPECT_EQ(NULL, find(getpid(), RKFD_RECORD_PROCESS));
}

TEST(packets_that_wrap_are_read_whole)
{
	struct kt_queue *queue = kt_queue(kt_gpu(0), KT_SDMA);
	struct kt_buffer gate = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	struct rkfd_queue_status *status;

	while (queue->written < queue->args.ring_size / 4 - 2)
		KT_EMIT(queue, 0);
	kt_submit(queue);
	gate.words[1] = 5;
	kt_sdma_wait(queue, gate.address + 4, 1);
	kt_submit(queue);
	ASSERT_TRUE(KT_EVENTUALLY((status = find(getpid(), RKFD_RECORD_QUEUE))->packet ==
				  RKFD_PACKET_BARRIER));
	EXPECT_EQ(gate.address + 4, status->dependencies[0].address);
	EXPECT_EQ(5, status->dependencies[0].value);
	KT_STORE(gate.words[1], 1);
}

TEST(corrupt_pointers_do_no_harm)
{
	const uint32_t types[] = { KT_AQL, KT_PM4, KT_SDMA };

	for (int i = 0; i < 3; i++) {
		struct kt_queue *queue = kt_queue(kt_gpu(0), types[i]);

		ASSERT_EQ(0, kt_queue_update(queue, 0, 7));
		for (uint64_t pointer = -3; pointer; pointer <<= 3) {
			struct rkfd_queue_status *status;

			*queue->read_pointer = pointer;
			status = find(getpid(), RKFD_RECORD_QUEUE);
			EXPECT_EQ(RKFD_QUEUE_PAUSED, status->state);
			EXPECT_EQ((uint32_t)pointer, (uint32_t)status->read_pointer);
		}
		ASSERT_EQ(0, kt_queue_destroy(queue));
	}
}

#define SUBJECTS 5

struct subject {
	uid_t uid;
	bool dumpable;
	/* Powers that the same user's other processes lack. */
	bool other_group, capable;
	bool ready;
	pid_t pid;
};

static int wait_in_a_barrier(void *argument)
{
	struct subject *subject = argument;
	struct kt_queue *queue;

	kt_gpu(0);
	prctl(PR_SET_KEEPCAPS, subject->capable);
	if (setgid(subject->uid + subject->other_group) || setuid(subject->uid))
		return 1;
	prctl(PR_SET_DUMPABLE, subject->dumpable);
	queue = kt_queue(kt_gpu(0), KT_AQL);
	kt_aql_barrier(queue, KT_AQL_AND, kt_signal(kt_gpu(0)), NULL, NULL);
	kt_submit(queue);
	KT_STORE(subject->ready, true);
	/* A change of user has cancelled the signal that the parent's death would send. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pause();
}

/* How many of the queue's private fields are filled in. */
static int private_fields(pid_t pid)
{
	struct rkfd_queue_status *queue = find(pid, RKFD_RECORD_QUEUE);

	if (!queue || queue->packet != RKFD_PACKET_BARRIER)
		kt_die("the barrier of process %d does not show", pid);
	return !!queue->ring_address + !!queue->dependencies[0].address + !!queue->dependencies[0].value;
}

static int look_as_user(void *argument)
{
	struct subject *subjects = argument;

	kt_become_user(1000);
	for (int i = 1; i < SUBJECTS; i++)
		if (private_fields(subjects[i].pid))
			return 1 + i;
	return private_fields(subjects[0].pid) != 3 ||
	       !HAS(kt_run(NULL, "rkfd-smi why %d", subjects[2].pid), "packet 0 is a barrier$");
}

TEST(addresses_are_private)
{
	struct subject *subjects = kt_shared(KT_PAGE);

	subjects[0] = (struct subject){ 1000, true };
	subjects[1] = (struct subject){ 1000, false };
	subjects[2] = (struct subject){ 1001, true };
	subjects[3] = (struct subject){ 1000, true, .other_group = true };
	subjects[4] = (struct subject){ 1000, true, .capable = true };
	for (int i = 0; i < SUBJECTS; i++) {
		pid_t pid = kt_spawn(wait_in_a_barrier, &subjects[i]);

		subjects[i].pid = pid;
		ASSERT_TRUE(KT_EVENTUALLY(KT_LOAD(subjects[i].ready)));
		EXPECT_EQ(3, private_fields(pid));
	}
	EXPECT_EQ(0, kt_join(kt_spawn(look_as_user, subjects)));
}

static int list_inside(void *unused)
{
	char *text;

	kt_gpu(0);
	text = kt_run(NULL, "rkfd-smi");
	return !HAS(text, " status$") || !HAS(text, "^1 .* status$");
}

TEST(a_container_sees_its_own_processes)
{
	kt_gpu(0);
	EXPECT_EQ(0, kt_in_container(list_inside, NULL));
}

TEST(tables_and_json_show_a_process)
{
	struct kt_gpu *gpu = kt_gpu(0);
	struct kt_queue *queue = kt_queue(gpu, KT_AQL);
	struct kt_job job = kt_job_start(queue, 1);
	char *text;

	kt_buffer(gpu, 3 * KT_MIB, KT_VRAM);
	kt_buffer(gpu, 2 * KT_PAGE, KT_USERPTR);
	kt_event(KFD_IOC_EVENT_MEMORY, false);
	prctl(PR_SET_NAME, "a\"\t\n\033[2J\xff$(b)");

	text = kt_run(NULL, "rkfd-smi");
	EXPECT_TRUE(HAS(text, "^%u +0000:[0-9a-f:.]+ +running +[0-9.]+M/(4.0G|256M) +(msi|intx) ",
			gpu->id));
	EXPECT_TRUE(HAS(text, "^%d +%u +3.0M +0 +[0-9.]+[KM] +8.0K .*/4096 +0 +a", getpid(),
			gpu->id));
	EXPECT_TRUE(HAS(text, "^%d +%u +0 +aql +loaded +7 +0 +1 +dispatch$", getpid(), gpu->id));
	EXPECT_NE(NULL, strstr(text, "a\\\"\\t\\n\\u{1b}[2J\ufffd$(b)\n"));

	text = kt_run(NULL, "rkfd-smi --json status %d", getpid());
	EXPECT_EQ(1, kt_lines_matching(text, "."));
	EXPECT_NE(NULL, strstr(text, "\"name\":\"a\\\"\\t\\n\\u001b[2J\ufffd$(b)\""));
	EXPECT_TRUE(HAS(text,
			"\"pasid\":%u,.*\"vram\":3145728,.*\"userptr\":8192}.*\"other_events\":1,",
			kt_pasid(gpu)));
	EXPECT_TRUE(HAS(text, "\"ring_size\":%u,\"ring_address\":\"%#lx\"", queue->args.ring_size,
			queue->ring.address));

	text = kt_run(NULL, "rkfd-smi watch --count 2 --interval 0.3 %d", getpid());
	EXPECT_EQ(2, kt_lines_matching(text, "^GPU "));
	EXPECT_TRUE(HAS(text, " [1-9][0-9]+%% +0%% "));
	EXPECT_EQ(0, kt_job_finish(&job));
}

static int look_as_outsider(void *unused)
{
	int status;

	if (setgid(1000) || setuid(1000))
		return 2;
	return !strstr(kt_run(&status, "rkfd-smi"), "group render") || status != 1;
}

TEST(errors_say_what_is_wrong)
{
	int status;

	EXPECT_TRUE(HAS(kt_run(&status, "rkfd-smi why %d", getpid()), "uses no GPU"));
	EXPECT_EQ(1, status);
	EXPECT_TRUE(HAS(kt_run(&status, "rkfd-smi why 99999999"), "there is no process"));
	EXPECT_TRUE(HAS(kt_run(&status, "rkfd-smi status 99999999"), "there is no process"));
	EXPECT_EQ(1, status);
	EXPECT_TRUE(HAS(kt_run(&status, "rkfd-smi watch -n 1 99999999"), "there is no process"));
	EXPECT_EQ(1, status);
	EXPECT_EQ(0, kt_join(kt_spawn(look_as_outsider, NULL)));
}

TEST_HARNESS_MAIN
