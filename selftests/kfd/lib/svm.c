// SPDX-License-Identifier: GPL-2.0
/* Shared virtual memory. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kselftest.h"
#include "kt_svm.h"

int kt_svm(uint32_t op, const void *start, size_t size, struct kfd_ioctl_svm_attribute *attributes,
	   size_t count)
{
	size_t bytes = count * sizeof(*attributes);
	struct kfd_ioctl_svm_args *args = alloca(sizeof(*args) + bytes);
	int result;

	*args = (struct kfd_ioctl_svm_args){ (uintptr_t)start, size, op, count };
	memcpy(args->attrs, attributes, bytes);
	result = kt_ioctl(AMDKFD_IOC_SVM + (bytes << _IOC_SIZESHIFT), args);
	memcpy(attributes, args->attrs, bytes);
	return result;
}

static struct kfd_ioctl_svm_attribute ask(const void *start, size_t size, uint32_t type,
					  uint32_t value)
{
	struct kfd_ioctl_svm_attribute attribute = { type, value };

	KT_MUST(kt_svm(KFD_IOCTL_SVM_OP_GET_ATTR, start, size, &attribute, 1));
	return attribute;
}

uint32_t kt_svm_value(const void *start, size_t size, uint32_t type)
{
	return ask(start, size, type, 0).value;
}

uint32_t kt_svm_reach(const void *start, size_t size, const struct kt_gpu *gpu)
{
	return ask(start, size, KFD_IOCTL_SVM_ATTR_ACCESS, gpu->id).type;
}

void kt_prefetch(const void *start, size_t size, uint32_t location)
{
	KT_MUST(KT_SVM_SET(start, size, KT_ATTR(PREFETCH_LOC, location)));
}

struct kt_gpu *kt_xnack(bool on)
{
	for (unsigned int i = 0, count = kt_gpu_count(); i < count; i++)
		if (!kt_gpu(i)->chip->has_xnack && on)
			_exit(KSFT_SKIP);
	KT_MUST(KT_IOCTL(SET_XNACK_MODE, set_xnack_mode, on));
	return kt_gpu(0);
}

void *kt_anonymous(size_t size)
{
	void *memory = mmap(kt_reserve(size), size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		kt_die("cannot map %zu bytes: %m", size);
	return memory;
}

void *kt_managed(const struct kt_gpu *gpu, size_t size)
{
	void *memory = kt_anonymous(size);

	KT_MUST(KT_SVM_SET(memory, size, KT_ATTR(ACCESS, gpu->id)));
	return memory;
}

size_t kt_bytes_in_vram(const void *start, size_t size)
{
	size_t pages = size / KT_PAGE, found = 0;
	uint64_t *entries = calloc(pages, sizeof(*entries));
	int pagemap = open("/proc/self/pagemap", O_RDONLY);

	if (pread(pagemap, entries, pages * 8, (uintptr_t)start / KT_PAGE * 8) != pages * 8)
		kt_die("pagemap: %m");
	/* They count as swapped, with another type than the guest's one swap device. */
	for (size_t i = 0; i < pages; i++)
		found += (entries[i] >> 62 & 1) && (entries[i] & 0x1f);
	close(pagemap);
	free(entries);
	return found * KT_PAGE;
}

int kt_touch(void *address)
{
	return KT_LOAD(*(char *)address);
}

size_t kt_gpu_pattern_errors(struct kt_queue *queue, const void *start, size_t size, uint32_t seed)
{
	struct kt_buffer copy = kt_buffer(queue->gpu, size, KT_GTT);
	size_t errors;

	kt_copy(queue, copy.address, (uintptr_t)start, size);
	KT_MUST(kt_finish(queue));
	errors = kt_pattern_errors(copy.cpu, size, seed);
	kt_buffer_destroy(&copy);
	return errors;
}

struct rkfd_svm_status kt_svm_status(const struct kt_gpu *gpu)
{
	uint64_t records[KT_PAGE];
	struct rkfd_ioctl_status_args args = { (uintptr_t)records, sizeof(records), getpid() };
	struct rkfd_record *record = (void *)records;

	KT_MUST(kt_ioctl_on(gpu->render_fd, RKFD_IOC_STATUS, &args));
	for (; (void *)record < (void *)records + args.size; record += 1 + record->size / 8)
		if (record->type == RKFD_RECORD_SVM)
			return *(struct rkfd_svm_status *)(record + 1);
	kt_die("the status has no record of SVM");
}
