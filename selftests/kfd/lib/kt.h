/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The KFD test library: a small client of /dev/kfd, for tests and benchmarks.
 *
 * Functions that return int give 0 or a negative errno, for the caller to
 * judge. The others are set-up: they print the reason and abort when they fail.
 * Nothing needs freeing before exit. A forked child starts afresh, with a
 * context of its own.
 */
#ifndef KT_H
#define KT_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <rkfd.h>

#include "kernels.h"

#define KT_KIB 1024ul
#define KT_MIB (1024 * KT_KIB)
#define KT_PAGE (4 * KT_KIB)

/* Longer than anything takes on a loaded host: only a hang reaches it. */
#define KT_DEADLINE_MS 60000
/* How long to watch for something that must not happen. */
#define KT_QUIET_MS 100

/* util.c */

void kt_die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
void kt_must(int result, const char *call, const char *file, int line);
#define KT_MUST(call) kt_must(call, #call, __FILE__, __LINE__)

uint64_t kt_now_ns(void);
uint64_t kt_now_ms(void);
void kt_sleep_ms(unsigned int ms);
/* Polls for @condition, and yields whether it came true before the deadline. */
#define KT_EVENTUALLY(condition) ({						\
	uint64_t kt_end = kt_now_ms() + KT_DEADLINE_MS;				\
	bool kt_met;								\
										\
	while (!(kt_met = (condition)) && kt_now_ms() < kt_end)			\
		kt_sleep_ms(1);							\
	kt_met;									\
})
#define KT_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define KT_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* @full if RKFD_TEST_LONG=1 is in the environment, else @quick. */
unsigned int kt_count(unsigned int quick, unsigned int full);
/* "0", or the name of the error. */
const char *kt_result_name(int result);

/* Reads a small file as a string. */
int kt_read_file(char *text, size_t size, const char *path, ...)
	__attribute__((format(printf, 3, 4)));
int kt_write_file(const char *text, const char *path, ...) __attribute__((format(printf, 2, 3)));
/* Finds the line "@name NUMBER" in @text. */
int kt_find_value(const char *text, const char *name, uint64_t *value);

/* Words that depend on @seed and on their position. Sizes are in bytes. */
void kt_pattern_fill(void *words, size_t size, uint32_t seed);
size_t kt_pattern_errors(const void *words, size_t size, uint32_t seed);
size_t kt_words_other_than(const void *words, size_t size, uint32_t value);

/* child.c */

/* Zeroed memory that children share with their parent. */
void *kt_shared(size_t size);
/* Runs @body in a child that exits with its result, and dies with its parent. */
pid_t kt_spawn(int (*body)(void *), void *argument);
/* The same, but the child's descriptors are the parent's too. That must have no context yet. */
pid_t kt_spawn_sharing_files(int (*body)(void *), void *argument);
/* The child's exit status, 128 + its signal, or -ETIMEDOUT. */
int kt_join_within(pid_t child, unsigned int ms);
int kt_join(pid_t child);
/* Whether @thread, of any process, is asleep in WAIT_EVENTS. */
bool kt_asleep_in_wait(pid_t thread);

/* chips.c */

struct kt_chip {
	const char *name;
	uint32_t version, device_id, waves_per_simd, vgpr_granule, clock_khz;
	bool has_xnack, has_discovery_table;
	struct {
		/* The KFD_DBG_TRAP_MASK_* and KFD_DBG_TRAP_FLAG_* that it has, and its debug_prop. */
		uint32_t traps, flags, properties;
		/* Where waves have the debugger's flag and their packet's index. */
		uint8_t flag_ttmp, packet_ttmp, packet_shift;
	} debug;
	/* By enum kt_sq_event. */
	uint8_t sq_events[7];
	/* The SPI's event for waves, the TA's for loads and the TCP's for lines, or 0. */
	uint8_t spi_event, ta_event, tcp_event;
	/* The ELF file of kernels.cl. */
	const char *code, *code_end;
};

/* The list ends with one that has no name. */
extern const struct kt_chip kt_chips[];
const struct kt_chip *kt_chip(unsigned int node);

/* device.c */

#define KT_TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology"
#define KT_MAX_GPUS 4

struct kt_gpu {
	uint32_t id;
	unsigned int node;
	const struct kt_chip *chip;
	unsigned int xccs;
	int render_fd;
	/* Made on first use. */
	uint64_t *doorbells;
	char *code;
};

/* This process's /dev/kfd. */
int kt_fd(void);
int kt_ioctl_on(int fd, unsigned long request, void *args);
int kt_ioctl(unsigned long request, void *args);
/* For ioctls whose output is of no interest: KT_IOCTL(SET_EVENT, set_event, .event_id = 1). */
#define KT_IOCTL(request, type, ...) \
	kt_ioctl(AMDKFD_IOC_##request, &(struct kfd_ioctl_##type##_args){ __VA_ARGS__ })

/* These read the topology, and leave /dev/kfd alone. */
unsigned int kt_gpu_count(void);
unsigned int kt_gpu_node(unsigned int index);
uint32_t kt_node_gpu_id(unsigned int node);
uint64_t kt_node_property(unsigned int node, const char *name);
int kt_open_render_node(unsigned int node);

/* The @index'th GPU, with its address space acquired. */
struct kt_gpu *kt_gpu(unsigned int index);
uint64_t kt_available_memory(const struct kt_gpu *gpu);
/* This process's number on @gpu, or 0 under amdkfd. */
uint32_t kt_pasid(const struct kt_gpu *gpu);

/* buffer.c */

#define KT_ACCESS (KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE | \
		   KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE)
#define KT_GTT (KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KT_ACCESS)
#define KT_USERPTR (KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KT_ACCESS)
/* Only public VRAM is mapped for the CPU, which under INTx reaches it very slowly. */
#define KT_VRAM (KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KT_ACCESS)
#define KT_PUBLIC_VRAM (KT_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC)

/* Memory that has one address for the CPU and the GPU. */
struct kt_buffer {
	struct kt_gpu *gpu;
	union {
		uint64_t address;
		void *cpu;
		uint32_t *words;
	};
	size_t size;
	uint64_t handle;
	uint64_t mmap_offset;
};

/* Addresses that nothing else will use, aligned to 2 MiB if they span as much. */
void *kt_reserve(size_t size);
/* Allocates, and maps for the CPU alone. */
int kt_alloc(struct kt_buffer *buffer, struct kt_gpu *gpu, size_t size, uint32_t flags);
int kt_map(const struct kt_buffer *buffer, const struct kt_gpu *gpu);
int kt_unmap(const struct kt_buffer *buffer, const struct kt_gpu *gpu);
/* Frees the handle, and leaves the CPU's mapping. */
int kt_free(const struct kt_buffer *buffer);
/* All steps at once. */
struct kt_buffer kt_buffer(struct kt_gpu *gpu, size_t size, uint32_t flags);
/* Gives the GPU whole pages that the CPU has already, as USERPTR. */
struct kt_buffer kt_register(struct kt_gpu *gpu, void *memory, size_t size);
void kt_buffer_destroy(struct kt_buffer *buffer);

/* event.c */

#define KT_FOREVER 0xffffffffu

/* The signal page, which the first call allocates and hands to the driver. */
struct kt_buffer *kt_signal_page(void);
int kt_event_create(uint32_t type, bool auto_reset, uint32_t *id);
uint32_t kt_event(uint32_t type, bool auto_reset);
/* Expiry gives -ETIME. */
int kt_events_wait(struct kfd_event_data *events, uint32_t count, bool all, uint32_t ms);
int kt_event_wait(uint32_t id, uint32_t ms);

/* Waits for a KFD_IOC_EVENT_MEMORY event, and gives the page at fault, or 0. */
uint64_t kt_fault_address(uint32_t id);

/* An HSA signal, as the command processor reads it. */
struct kt_signal {
	int64_t kind;
	int64_t value;
	uint64_t mailbox;
	uint32_t event_id;
	uint32_t reserved;
	uint64_t start, end;
	uint64_t reserved2[2];
};

/* A signal of value 1, with an auto-reset event. Set the value again to reuse it. */
struct kt_signal *kt_signal(struct kt_gpu *gpu);
/* Sleeps until the event has fired and the value is 0. The value alone does not do. */
int kt_signal_wait(struct kt_signal *signal, uint32_t ms);

/* code.c */

/* An AMDHSA kernel descriptor. */
struct kt_kernel {
	uint32_t lds_size, scratch_size, kernarg_size, reserved;
	int64_t entry_offset;
	uint32_t reserved2[5];
	uint32_t rsrc3, rsrc1, rsrc2;
	uint16_t properties;
};

const struct kt_kernel *kt_kernel(struct kt_gpu *gpu, const char *name);

/* queue.c */

#define KT_PM4 KFD_IOC_QUEUE_TYPE_COMPUTE
#define KT_SDMA KFD_IOC_QUEUE_TYPE_SDMA
#define KT_AQL KFD_IOC_QUEUE_TYPE_COMPUTE_AQL

struct kt_queue {
	struct kt_gpu *gpu;
	/* As CREATE_QUEUE takes and leaves them; the id is args.queue_id. */
	struct kfd_ioctl_create_queue_args args;
	struct kt_buffer ring, pointers, eop, save_area, kernargs;
	uint64_t *read_pointer, *write_pointer, *doorbell;
	/* Packets for AQL, dwords for the others. */
	uint64_t written;
	unsigned int launches;
	struct kt_signal *done;
};

/* Makes the buffers and the arguments, which a test may change before it starts the queue. */
void kt_queue_prepare(struct kt_queue *queue, struct kt_gpu *gpu, uint32_t type);
/* The same, borrowing @other's save area: only one of the two may have waves to save. */
void kt_queue_prepare_like(struct kt_queue *queue, const struct kt_queue *other);
int kt_queue_start(struct kt_queue *queue);
/* Both steps at once. */
struct kt_queue *kt_queue(struct kt_gpu *gpu, uint32_t type);
int kt_queue_update(struct kt_queue *queue, uint32_t percentage, uint32_t priority);
int kt_queue_destroy(struct kt_queue *queue);
/* Frees a destroyed queue's buffers. */
void kt_queue_release(struct kt_queue *queue);

/* Appends raw dwords to a PM4 or SDMA ring, waiting for room. */
void kt_emit(struct kt_queue *queue, const uint32_t *dwords, size_t count);
#define KT_EMIT(queue, ...) do {						\
	const uint32_t kt_dwords[] = { __VA_ARGS__ };				\
										\
	kt_emit(queue, kt_dwords, sizeof(kt_dwords) / sizeof(uint32_t));	\
} while (0)
#define KT_HALVES(value) (uint32_t)(uint64_t)(value), (uint32_t)((uint64_t)(value) >> 32)

/* Rings the doorbell. Nothing that was appended runs before this. */
void kt_submit(struct kt_queue *queue);
/* Submits, and sleeps until all earlier work is done. Expiry gives -ETIME. */
int kt_finish(struct kt_queue *queue);

/* These append to a queue of any type, to run after all earlier work. Sizes are in bytes. */
void kt_copy(struct kt_queue *queue, uint64_t to, uint64_t from, size_t size);
void kt_fill(struct kt_queue *queue, uint64_t to, uint32_t value, size_t size);
/* Takes @signal from 1 to 0 and raises its event. */
void kt_notify(struct kt_queue *queue, struct kt_signal *signal);

struct kt_launch {
	const char *kernel;
	uint32_t workgroups;
	uint64_t args[4];
	struct kt_signal *completion;
	/* AQL: leave the barrier bit clear, so that it may overlap earlier packets. */
	bool concurrent;
};

/* Appends a kernel to an AQL or PM4 queue. For AQL, returns the packet's index. */
uint64_t kt_launch(struct kt_queue *queue, const struct kt_launch *launch);
/* KT_LAUNCH(queue, "spin", 1, { control.address }, .completion = signal) */
#define KT_LAUNCH(queue, ...) kt_launch(queue, &(struct kt_launch){ __VA_ARGS__ })

/* job.c */

/* Whether a looping kernel makes progress, or makes none for KT_QUIET_MS. */
bool kt_beating(const struct kt_control *control);
bool kt_still(const struct kt_control *control);

/* A run of "churn", which goes on until told, and shows any harm that it met meanwhile. */
struct kt_job {
	struct kt_control *control;
	struct kt_churn *result;
	struct kt_signal *done;
	unsigned int workgroups;
	uint64_t packet;
};

/* Appends a job, and no more. */
struct kt_job kt_job_append(struct kt_queue *queue, unsigned int workgroups, bool concurrent);
/* Returns once the job is running. */
struct kt_job kt_job_start(struct kt_queue *queue, unsigned int workgroups);
/* Ends the job and waits for it. A wrong result gives -EILSEQ. */
int kt_job_finish(struct kt_job *job);
size_t kt_churn_errors(const struct kt_control *control, const struct kt_churn *result,
		       unsigned int workgroups);

/* Another process, asleep on a job that this one can watch. */
struct kt_neighbour {
	pid_t pid;
	unsigned int gpu;
	/* 0 under amdkfd, which does not tell. */
	uint32_t pasid;
	struct kt_control control;
	struct kt_churn result[KT_WORKGROUP];
};

/* Returns once its job is running. */
struct kt_neighbour *kt_neighbour_start(unsigned int gpu);
/* Ends the job, and returns the exit status: 0, or the errno of kt_job_finish(). */
int kt_neighbour_finish(struct kt_neighbour *neighbour);

/* Adds more busy queues than the GPU has slots, and says whether some were then preempted. */
bool kt_overcrowd(unsigned int gpu);

/* aql.c */

enum { KT_AQL_INVALID = 1, KT_AQL_DISPATCH = 2, KT_AQL_AND = 3, KT_AQL_OR = 5 };

union kt_aql_packet {
	struct {
		uint16_t header, dimensions;
		uint16_t workgroup[3], reserved;
		uint32_t grid[3];
		uint32_t scratch_size, lds_size;
		uint64_t kernel, kernargs, reserved2, completion;
	};
	struct {
		uint64_t first_word;
		uint64_t dependencies[5];
	};
};

/* Returns the packet's index. */
uint64_t kt_aql_emit(struct kt_queue *queue, const union kt_aql_packet *packet);
union kt_aql_packet kt_aql_dispatch_packet(struct kt_queue *queue, const struct kt_launch *launch);
/* @type is KT_AQL_AND or KT_AQL_OR. Any of the signals may be NULL. */
uint64_t kt_aql_barrier(struct kt_queue *queue, unsigned int type, struct kt_signal *first,
			struct kt_signal *second, struct kt_signal *completion);

/* pm4.c */

#define KT_PM4_HEADER(opcode, body_dwords) \
	(3u << 30 | ((body_dwords) - 1) << 16 | (opcode) << 8 | 2)

void kt_pm4_write(struct kt_queue *queue, uint64_t address, uint32_t value);
void kt_pm4_wait(struct kt_queue *queue, uint64_t address, uint32_t value);
void kt_pm4_indirect(struct kt_queue *queue, uint64_t address, uint32_t dwords);
/* Stores @value after earlier work; then interrupts with @context, unless that is 0. */
void kt_pm4_release(struct kt_queue *queue, uint64_t address, uint64_t value, uint32_t context);

/* sdma.c */

void kt_sdma_fence(struct kt_queue *queue, uint64_t address, uint32_t value);
void kt_sdma_wait(struct kt_queue *queue, uint64_t address, uint32_t value);
void kt_sdma_add(struct kt_queue *queue, uint64_t address, int64_t addend);
void kt_sdma_timestamp(struct kt_queue *queue, uint64_t address);
void kt_sdma_trap(struct kt_queue *queue, uint32_t context);

/* model.c: the model's control port. @gpu is an index, as for kt_gpu(). */

/* Sends one line, such as "fault drop-msi" or "clear". Returns what follows "ok". */
const char *kt_model(unsigned int gpu, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
uint64_t kt_model_counter(unsigned int gpu, const char *name);

/* vm_faults.c */

/* Lets the running test, in any of its processes, make a GPU fault. Otherwise that fails it. */
void kt_allow_vm_faults(void);
/* The harness calls these around a test. The second gives the faults that were not allowed. */
void kt_vm_faults_begin(void);
uint64_t kt_vm_faults_end(void);

/* system.c */

bool kt_driver_is_rkfd(void);

/* The GPU driver's lines of /proc/interrupts, summed. */
struct kt_interrupts {
	uint64_t count;
	bool msi;
};

struct kt_interrupts kt_interrupts(void);

/* Every gauge of live objects that rkfd shows, once they have stopped changing. */
char *kt_usage(void);
/* Waits for the gauges to equal @baseline, and prints both if they never do. */
bool kt_usage_returns_to(const char *baseline);

/* A reader of the kernel's log from now on. */
int kt_log_open(void);
/* Everything logged since the last call, one message a line. */
char *kt_log_read(int log);
/* Lines of @text that match an extended regular expression. */
unsigned int kt_lines_matching(const char *text, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
