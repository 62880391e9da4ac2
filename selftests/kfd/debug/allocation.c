// SPDX-License-Identifier: GPL-2.0
/*
 * Fails each allocation of an operation in turn. The operation may do without it
 * or give ENOMEM, and then has to succeed when it is repeated. verdict.c finds
 * the leaks that the driver's own gauges do not count.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "kt_checkpoint.h"
#include "kt_debugger.h"
#include "kt_event.h"
#include "kt_harness.h"
#include "kt_inject.h"
#include "kt_pci.h"
#include "kt_render.h"
#include "kt_svm.h"

#define ADDRESS (1ul << 40)

enum { ALL_GRANTED = 100, DID_WITHOUT, REFUSED };

/* What the operation in question works on. Each attempt has a new process. */
static struct kt_gpu *gpu;
static struct kt_buffer buffer;
static struct kt_queue queue;
static struct kt_pci pci;
static struct kfd_ioctl_ipc_export_handle_args name;
static struct kfd_event_data list[64];
static struct drm_prime_handle prime;
static struct kt_job job;
static struct kt_ring *ring;
static uint32_t syncobj;
static struct kt_debugger debugger;

static void with_nothing(void)
{
}

static void with_gpu(void)
{
	gpu = kt_gpu(0);
}

static int open_file(const char *path)
{
	return open(path, O_RDWR) < 0 ? -errno : 0;
}

static int open_kfd(void)
{
	return open_file("/dev/kfd");
}

static int open_render_node(void)
{
	return open_file("/dev/dri/renderD128");
}

static int allocate(uint32_t flags, size_t size)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args args = {
		.va_addr = ADDRESS, .size = size, .mmap_offset = ADDRESS, .gpu_id = gpu->id,
		.flags = flags,
	};
	int result = kt_ioctl(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args);

	buffer = (struct kt_buffer){ gpu, { ADDRESS }, size, args.handle, args.mmap_offset };
	return result;
}

static int allocate_vram(void)
{
	return allocate(KT_VRAM, 3 * KT_PAGE);
}

static int allocate_gtt(void)
{
	return allocate(KT_GTT | KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM, 6 * KT_PAGE);
}

static int allocate_userptr(void)
{
	return allocate(KT_USERPTR, 3 * KT_PAGE);
}

static int allocate_doorbells(void)
{
	return allocate(KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL, 2 * KT_PAGE);
}

static void with_memory(void)
{
	with_gpu();
	mmap((void *)ADDRESS, 3 * KT_PAGE, PROT_READ | PROT_WRITE,
	     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0);
}

static void with_gtt(void)
{
	with_gpu();
	KT_MUST(allocate_gtt());
}

static void with_vram(void)
{
	with_gpu();
	KT_MUST(allocate_vram());
}

static void with_stale_userptr(void)
{
	with_memory();
	KT_MUST(allocate_userptr());
	with_memory();
}

static int map(void)
{
	return kt_map(&buffer, gpu);
}

static void with_mapped_vram(void)
{
	with_vram();
	KT_MUST(map());
	kt_gpu(1);
}

static int map_on_peer(void)
{
	return kt_map(&buffer, kt_gpu(1));
}

static int unmap_and_free(void)
{
	return kt_unmap(&buffer, gpu) ?: kt_free(&buffer);
}

static int map_file(int fd, size_t size, uint64_t offset)
{
	return mmap(NULL, size, PROT_READ, MAP_SHARED, fd, offset) == MAP_FAILED ? -errno : 0;
}

static int map_for_cpu(void)
{
	return map_file(gpu->render_fd, KT_PAGE, buffer.mmap_offset);
}

static int map_doorbells(void)
{
	return map_file(kt_fd(), 2 * KT_PAGE, 3ul << 62 | (uint64_t)gpu->id << 46);
}

static int export_dmabuf(void)
{
	struct kfd_ioctl_export_dmabuf_args args = { .handle = buffer.handle };
	int result = kt_ioctl(AMDKFD_IOC_EXPORT_DMABUF, &args);

	prime.fd = args.dmabuf_fd;
	return result;
}

static void with_dmabuf(void)
{
	with_gtt();
	KT_MUST(export_dmabuf());
}

static int import_dmabuf(void)
{
	return KT_IOCTL(IMPORT_DMABUF, import_dmabuf, .gpu_id = gpu->id, .dmabuf_fd = prime.fd);
}

static int gem_import(void)
{
	return kt_ioctl_on(gpu->render_fd, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime);
}

static void with_gem_handle(void)
{
	with_dmabuf();
	KT_MUST(gem_import());
}

static int gem_export(void)
{
	return kt_ioctl_on(gpu->render_fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime);
}

static int gem_map(void)
{
	return kt_ioctl_on(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_VA, &(struct drm_amdgpu_gem_va){
		.handle = prime.handle, .operation = AMDGPU_VA_OP_MAP, .va_address = ADDRESS,
		.flags = AMDGPU_VM_PAGE_READABLE, .map_size = KT_PAGE,
	});
}

static int gem_userptr(void)
{
	return KT_DRM(gpu->render_fd, AMDGPU_GEM_USERPTR, struct drm_amdgpu_gem_userptr, ADDRESS, KT_PAGE,
		      AMDGPU_GEM_USERPTR_REGISTER | AMDGPU_GEM_USERPTR_VALIDATE);
}

static int create_context(void)
{
	return KT_DRM(gpu->render_fd, AMDGPU_CTX, union drm_amdgpu_ctx, { AMDGPU_CTX_OP_ALLOC_CTX });
}

static void with_context(void)
{
	ring = kt_ring(kt_open_render_node(kt_gpu_node(0)), KT_PM4);
	syncobj = kt_syncobj(ring->fd);
}

static int submit(void)
{
	KT_CHUNK(ring, SYNCOBJ_TIMELINE_SIGNAL, struct drm_amdgpu_cs_chunk_syncobj, syncobj, 0, 1);
	KT_CHUNK(ring, FENCE, struct drm_amdgpu_cs_chunk_fence, ring->scratch.handle);
	return kt_ring_run(ring);
}

static int ipc_export(void)
{
	name = (struct kfd_ioctl_ipc_export_handle_args){ .handle = buffer.handle,
							  .gpu_id = gpu->id };
	return kt_ioctl(AMDKFD_IOC_IPC_EXPORT_HANDLE, &name);
}

static void with_name(void)
{
	with_gtt();
	KT_MUST(ipc_export());
}

static int ipc_import(void)
{
	struct kfd_ioctl_ipc_import_handle_args args = { .gpu_id = gpu->id };

	memcpy(args.share_handle, name.share_handle, sizeof(args.share_handle));
	return kt_ioctl(AMDKFD_IOC_IPC_IMPORT_HANDLE, &args);
}

static void with_signal_page(void)
{
	with_gpu();
	KT_MUST(allocate(KT_GTT, KFD_SIGNAL_EVENT_LIMIT * sizeof(uint64_t)));
}

static int create_first_event(void)
{
	static struct kfd_ioctl_create_event_args args;
	static bool tried;

	/* As the thunk does, this repeats with the arguments that came back. */
	if (!tried)
		args.event_page_offset = buffer.handle;
	tried = true;
	return kt_ioctl(AMDKFD_IOC_CREATE_EVENT, &args);
}

static void with_event(void)
{
	uint32_t id = kt_event(KFD_IOC_EVENT_SIGNAL, false);

	KT_MUST(kt_event_set(id));
	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i].event_id = id;
}

static int wait_on_long_list(void)
{
	return kt_events_wait(list, ARRAY_SIZE(list), true, 0);
}

static int open_event_file(void)
{
	return kt_ioctl(RKFD_IOC_EVENT_FD,
			&(struct rkfd_ioctl_event_fd_args){ .event_id = list->event_id });
}

static void with_compute_buffers(void)
{
	kt_queue_prepare(&queue, kt_gpu(0), KT_AQL);
}

static void with_sdma_buffers(void)
{
	kt_queue_prepare(&queue, kt_gpu(0), KT_SDMA);
}

static int create_queue(void)
{
	return kt_ioctl(AMDKFD_IOC_CREATE_QUEUE, &queue.args);
}

static void with_jobs(void)
{
	with_compute_buffers();
	KT_MUST(kt_queue_start(&queue));
	kt_job_start(&queue, 1);
	job = kt_job_append(&queue, 1, true);
	kt_submit(&queue);
	kt_beating(job.control);
}

static int cancel(void)
{
	return kt_ioctl(RKFD_IOC_CANCEL_DISPATCH, &(struct rkfd_ioctl_cancel_dispatch_args){
		.queue_id = queue.args.queue_id, .packet_index = job.packet,
		.flags = RKFD_CANCEL_FORCE,
	});
}

static int change_queue(void)
{
	static uint32_t stack[KT_PAGE];

	return kt_queue_update(&queue, 0, 0) ?:
	       KT_IOCTL(GET_QUEUE_WAVE_STATE, get_queue_wave_state, .queue_id = queue.args.queue_id,
			.ctl_stack_address = (uintptr_t)stack) ?:
	       KT_IOCTL(ALLOC_QUEUE_GWS, alloc_queue_gws, queue.args.queue_id, 1) ?:
	       kt_queue_destroy(&queue);
}

static int attach_debugger(void)
{
	return KT_DEBUG(&(struct kt_debugger){ getpid() }, ENABLE, .enable.dbg_fd = STDOUT_FILENO);
}

static void with_debugger(void)
{
	with_gpu();
	debugger = *kt_debug_self(gpu);
	with_jobs();
}

static int watch_and_list_queues(void)
{
	int id = kt_debug_watch(&debugger, gpu, ADDRESS, 0);

	return id < 0 ? id : KT_DEBUG(&debugger, GET_QUEUE_SNAPSHOT,
				      .queue_snapshot = { 0, (uintptr_t)list, 1, sizeof(*list) });
}

static int share_memory(void)
{
	return KT_SVM_SET((void *)ADDRESS + KT_PAGE, KT_PAGE, KT_ATTR(ACCESS, gpu->id));
}

static int turn_xnack_on(void)
{
	return KT_IOCTL(SET_XNACK_MODE, set_xnack_mode, 1);
}

static void with_shared_memory(void)
{
	with_memory();
	kt_pattern_fill((void *)ADDRESS, 3 * KT_PAGE, 1);
	KT_MUST(KT_SVM_SET((void *)ADDRESS, 3 * KT_PAGE, KT_ATTR(ACCESS, gpu->id),
			   KT_ATTR(PREFETCH_LOC, gpu->id), KT_ATTR(GRANULARITY, 0)));
}

static int move_to_and_fro(void)
{
	int result = KT_SVM_SET((void *)ADDRESS, 2 * KT_PAGE, KT_ATTR(PREFETCH_LOC, KT_SYSTEM)) ?:
		     KT_SVM_SET((void *)ADDRESS, 3 * KT_PAGE, KT_ATTR(PREFETCH_LOC, gpu->id));

	return kt_pattern_errors((void *)ADDRESS, 3 * KT_PAGE, 1) ? -EILSEQ : result;
}

static int open_smi_file(void)
{
	return KT_IOCTL(SMI_EVENTS, smi_events, gpu->id);
}

static int describe_gpu(void)
{
	return kt_ioctl_on(kt_gpu(0)->render_fd, RKFD_IOC_STATUS,
			   &(struct rkfd_ioctl_status_args){});
}

static int dispatch_and_sleep(void)
{
	KT_LAUNCH(&queue, "count", 1, { buffer.address, 100000 });
	return kt_finish(&queue);
}

static void with_warm_queue(void)
{
	with_compute_buffers();
	KT_MUST(kt_queue_start(&queue));
	buffer = kt_buffer(kt_gpu(0), KT_PAGE, KT_GTT);
	KT_MUST(dispatch_and_sleep());
}

static void without_driver(void)
{
	pci = kt_pci(1);
	KT_MUST(kt_unbind(&pci));
	/* Enabling it has ACPI route its interrupt, with thousands of allocations of its own. */
	KT_MUST(kt_write_file("1", "/sys/bus/pci/devices/%s/enable", pci.name));
}

static void without_driver_or_msi(void)
{
	without_driver();
	KT_MUST(kt_write_file("0", "/sys/bus/pci/devices/%s/msi_bus", pci.name));
}

static int probe(void)
{
	int result = kt_bind(&pci);

	/* That is all the kernel says when it has no memory to note who holds a BAR. */
	return result == -EBUSY ? -ENOMEM : result;
}

static int create_process(void)
{
	return kt_ioctl(AMDKFD_IOC_CREATE_PROCESS, NULL);
}

static struct kt_image *image;
static struct kfd_ioctl_criu_args restoring;

static void __attribute__((constructor)) share_image(void)
{
	image = kt_shared(sizeof(*image));
}

static void with_queue_and_event(void)
{
	kt_queue(kt_gpu(0), KT_SDMA);
	kt_event(KFD_IOC_EVENT_SIGNAL, false);
	memset(image, 0, offsetof(struct kt_image, contents));
}

static int checkpoint(void)
{
	int result = kt_ioctl(AMDKFD_IOC_CRIU_OP, &image->args);
	struct kfd_ioctl_criu_args args = kt_criu_args(image, KFD_CRIU_OP_CHECKPOINT);

	return result ?: kt_ioctl(AMDKFD_IOC_CRIU_OP, &args);
}

static int be_dumped(void *unused)
{
	with_queue_and_event();
	return -checkpoint();
}

static void with_image(void)
{
	if (!image->notes[0])
		KT_MUST(-kt_join(kt_spawn(be_dumped, NULL)));
	image->notes[0] = true;
	for (unsigned int i = 0; i < kt_gpu_count(); i++)
		image->devices[i].drm_fd = kt_open_render_node(kt_gpu_node(i));
	restoring = kt_criu_args(image, KFD_CRIU_OP_RESTORE);
	kt_fd();
}

/* A process gets one try. What is repeated in its place shows that it still answers. */
static int restore(void)
{
	int result = kt_ioctl(AMDKFD_IOC_CRIU_OP, &restoring);

	restoring.op = KFD_CRIU_OP_PROCESS_INFO;
	return result;
}

FIXTURE(failing) {
	char *baseline;
};

FIXTURE_VARIANT(failing) {
	void (*prepare)(void);
	int (*operate)(void);
	enum {
		NEEDS_MEMORY,
		ALLOCATES_NOTHING,
		/* No single failure stops it, since vmalloc stands in. */
		FALLS_BACK,
		DOES_WITHOUT,
	} kind;
	/* Functions of the kernel, which narrow down the allocations that fail. */
	const char *only_below, *not_below;
};

FIXTURE_VARIANT_ADD(failing, open_kfd) { with_nothing, open_kfd };
FIXTURE_VARIANT_ADD(failing, attach_debugger) { with_gpu, attach_debugger };
FIXTURE_VARIANT_ADD(failing, watch_and_list_queues) { with_debugger, watch_and_list_queues };
FIXTURE_VARIANT_ADD(failing, open_render_node) { with_nothing, open_render_node };
FIXTURE_VARIANT_ADD(failing, allocate_vram) { with_gpu, allocate_vram };
FIXTURE_VARIANT_ADD(failing, allocate_gtt) { with_gpu, allocate_gtt };
FIXTURE_VARIANT_ADD(failing, allocate_userptr) { with_memory, allocate_userptr };
FIXTURE_VARIANT_ADD(failing, allocate_doorbells) { with_gpu, allocate_doorbells };
FIXTURE_VARIANT_ADD(failing, map_gtt_twice) { with_gtt, map };
FIXTURE_VARIANT_ADD(failing, map_vram) { with_vram, map };
FIXTURE_VARIANT_ADD(failing, map_userptr) { with_stale_userptr, map };
FIXTURE_VARIANT_ADD(failing, map_on_peer) { with_mapped_vram, map_on_peer };
FIXTURE_VARIANT_ADD(failing, unmap_free) { with_mapped_vram, unmap_and_free, ALLOCATES_NOTHING };
FIXTURE_VARIANT_ADD(failing, map_for_cpu) { with_gtt, map_for_cpu };
FIXTURE_VARIANT_ADD(failing, map_doorbells) { with_gpu, map_doorbells };
FIXTURE_VARIANT_ADD(failing, export_dmabuf) { with_gtt, export_dmabuf };
FIXTURE_VARIANT_ADD(failing, import_dmabuf) { with_dmabuf, import_dmabuf };
FIXTURE_VARIANT_ADD(failing, gem_import) { with_dmabuf, gem_import };
FIXTURE_VARIANT_ADD(failing, gem_export) { with_gem_handle, gem_export };
FIXTURE_VARIANT_ADD(failing, gem_map) { with_gem_handle, gem_map };
FIXTURE_VARIANT_ADD(failing, gem_userptr) { with_memory, gem_userptr };
FIXTURE_VARIANT_ADD(failing, create_context) { with_gpu, create_context };
FIXTURE_VARIANT_ADD(failing, submit) { with_context, submit };
FIXTURE_VARIANT_ADD(failing, ipc_export) { with_gtt, ipc_export };
FIXTURE_VARIANT_ADD(failing, ipc_import) { with_name, ipc_import };
FIXTURE_VARIANT_ADD(failing, create_first_event) { with_signal_page, create_first_event };
FIXTURE_VARIANT_ADD(failing, wait_on_long_list) { with_event, wait_on_long_list, FALLS_BACK };
FIXTURE_VARIANT_ADD(failing, open_event_file) { with_event, open_event_file };
FIXTURE_VARIANT_ADD(failing, create_compute_queue) { with_compute_buffers, create_queue };
FIXTURE_VARIANT_ADD(failing, create_sdma_queue) { with_sdma_buffers, create_queue };
FIXTURE_VARIANT_ADD(failing, change_queue) { with_jobs, change_queue };
FIXTURE_VARIANT_ADD(failing, cancel) { with_jobs, cancel };
FIXTURE_VARIANT_ADD(failing, share_memory) { with_memory, share_memory };
FIXTURE_VARIANT_ADD(failing, turn_xnack_on) { with_gpu, turn_xnack_on };
FIXTURE_VARIANT_ADD(failing, migrate) { with_shared_memory, move_to_and_fro };
FIXTURE_VARIANT_ADD(failing, create_process) { with_gpu, create_process };
FIXTURE_VARIANT_ADD(failing, checkpoint) { with_queue_and_event, checkpoint };
FIXTURE_VARIANT_ADD(failing, restore) { with_image, restore };
FIXTURE_VARIANT_ADD(failing, open_smi_file) { with_gpu, open_smi_file };
FIXTURE_VARIANT_ADD(failing, describe_gpu) { with_warm_queue, describe_gpu, FALLS_BACK };
FIXTURE_VARIANT_ADD(failing, dispatch) { with_warm_queue, dispatch_and_sleep, ALLOCATES_NOTHING };
/*
 * Linux 7.3 itself oopses after a failure below drm_sysfs_minor_alloc(), and warns after one below
 * register_irq_proc(), which each new MSI goes through. The filter can spare only one function.
 */
FIXTURE_VARIANT_ADD(failing, probe_msi) {
	without_driver, probe, DOES_WITHOUT, .only_below = "pci_alloc_irq_vectors_affinity"
};
FIXTURE_VARIANT_ADD(failing, probe) {
	without_driver_or_msi, probe, .not_below = "drm_sysfs_minor_alloc"
};

FIXTURE_SETUP(failing)
{
	kt_inject_setup(variant->only_below, variant->not_below);
	self->baseline = kt_usage();
}

FIXTURE_TEARDOWN(failing) {}

struct attempt {
	const FIXTURE_VARIANT(failing) *variant;
	unsigned int nth;
};

static int attempt(void *argument)
{
	const struct attempt *plan = argument;
	int countdown = open("/proc/thread-self/fail-nth", O_RDWR), result;
	char left[16] = {};

	plan->variant->prepare();
	dprintf(countdown, "%u", plan->nth);
	result = plan->variant->operate();
	if (pread(countdown, left, sizeof(left) - 1, 0) <= 0 || write(countdown, "0", 1) != 1)
		kt_die("fail-nth: %m");
	if (!result)
		return atoi(left) ? ALL_GRANTED : DID_WITHOUT;
	if (result != -ENOMEM)
		dprintf(STDERR_FILENO, "# allocation %u gave %s\n", plan->nth,
			kt_result_name(result));
	KT_MUST(plan->variant->operate());
	return result == -ENOMEM && !atoi(left) ? REFUSED : EXIT_FAILURE;
}

static int attempt_with_no_memory(void *argument)
{
	const struct attempt *plan = argument;
	int starve = open("/proc/thread-self/make-it-fail", O_WRONLY), result;

	plan->variant->prepare();
	KT_MUST(plan->variant->operate());
	if (write(starve, "1", 1) != 1)
		kt_die("make-it-fail: %m");
	result = plan->variant->operate();
	if (write(starve, "0", 1) != 1)
		kt_die("make-it-fail: %m");
	KT_MUST(plan->variant->operate());
	return result == -ENOMEM ? REFUSED : EXIT_FAILURE;
}

TEST_F_TIMEOUT(failing, each_in_turn, 4 * KT_LONG_TIMEOUT)
{
	struct attempt plan = { variant, 1 };
	unsigned int refusals = 0;
	int outcome;

	for (; (outcome = kt_join(kt_spawn(attempt, &plan))) != ALL_GRANTED; plan.nth++) {
		ASSERT_NE(128 + SIGABRT, outcome) TH_LOG("at allocation %u", plan.nth);
		EXPECT_TRUE(outcome == REFUSED || outcome == DID_WITHOUT);
		refusals += outcome == REFUSED;
	}
	TH_LOG("%u allocations failed in turn, and %u of them gave ENOMEM", plan.nth - 1, refusals);
	if (variant->kind == FALLS_BACK)
		refusals += kt_join(kt_spawn(attempt_with_no_memory, &plan)) == REFUSED;
	EXPECT_EQ(variant->kind == ALLOCATES_NOTHING, plan.nth == 1);
	EXPECT_EQ(variant->kind == NEEDS_MEMORY || variant->kind == FALLS_BACK, refusals > 0);
	EXPECT_TRUE(kt_usage_returns_to(self->baseline));
	EXPECT_EQ(0, kt_gpu_works(1));
}

TEST_HARNESS_MAIN
