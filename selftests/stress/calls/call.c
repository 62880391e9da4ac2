// SPDX-License-Identifier: GPL-2.0
/* Makes ioctls, and spoils some of them first. */
#include <drm/amdgpu_drm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "calls.h"

/* The most that a request can name. */
#define AREA_SIZE (4 * KT_PAGE)

/* Three areas: the arguments, scratch(), and one that cannot be written. A hole follows. */
static __thread char *areas;

void call_prepare_thread(unsigned int index)
{
	areas = mmap((void *)SCRATCH_START + index * KT_MIB, 3 * AREA_SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	if (areas == MAP_FAILED || mprotect(areas + 2 * AREA_SIZE, AREA_SIZE, PROT_READ))
		kt_die("cannot map scratch memory: %m");
}

void *scratch(void)
{
	return areas + AREA_SIZE;
}

bool counted(long result)
{
	__atomic_fetch_add(&shared->calls, 1, __ATOMIC_RELAXED);
	if (result >= 0)
		__atomic_fetch_add(&shared->successes, 1, __ATOMIC_RELAXED);
	return result >= 0;
}

static uint64_t awkward_address(void)
{
	uintptr_t read_only = (uintptr_t)areas + 2 * AREA_SIZE;

	return ANY_OF(uint64_t, 0, read_only, read_only - 4, read_only + AREA_SIZE - 4,
		      any_slot()->address, 0xffff888000000000, 0x7ffffffff000);
}

static uint64_t awkward_value(uint64_t value)
{
	uint64_t bit = 1ul << random_below(64);

	return ANY_OF(uint64_t, 0, -1, random_below(17), bit, bit - 1, -bit, value ^ bit,
		      value ^ 1ul << random_below(32), value + 1, value - 1, value + KT_PAGE,
		      value * 2, random_bits(), awkward_address(), any_slot()->handle,
		      any_gpu()->id, pick(&event_ids));
}

void spoil_field(void *args, size_t size)
{
	size_t width = size >= 8 && one_in(2) ? 8 : 4;
	char *field = args + random_below(size / width) * width;
	uint64_t value = 0;

	memcpy(&value, field, width);
	value = awkward_value(value);
	memcpy(field, &value, width);
}

/* Keeps out what is valid and only takes long. */
static void tame(unsigned long request, void *args)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args *allocation = args;
	struct kfd_ioctl_wait_events_args *wait = args;
	struct drm_amdgpu_gem_create_in *object = args;
	struct drm_amdgpu_gem_userptr *user = args;

	if (request == DRM_IOCTL_AMDGPU_GEM_CREATE && object->bo_size < 1ul << 36)
		object->bo_size %= SLOT_SIZE;
	if (request == DRM_IOCTL_AMDGPU_GEM_USERPTR && user->size < 1ul << 36)
		user->size %= SLOT_SIZE;
	if (request == AMDKFD_IOC_WAIT_EVENTS)
		wait->timeout %= 3;
	if (request == AMDKFD_IOC_ALLOC_MEMORY_OF_GPU && allocation->size < 1ul << 36)
		allocation->size %= SLOT_SIZE;
}

bool call(int fd, unsigned long request, void *args)
{
	size_t size = _IOC_SIZE(request);

	memcpy(areas, args, size);
	if (size >= 4 && one_in(4)) {
		do
			spoil_field(areas, size);
		while (one_in(3));
	}
	tame(request, areas);

	if (one_in(100)) {
		size = ANY_OF(size_t, 0, random_below(size + 1), size + 8, _IOC_SIZEMASK);
		counted(ioctl(fd, _IOC(random_below(4), _IOC_TYPE(request), _IOC_NR(request), size),
			      areas));
		return false;
	}
	/* Arguments from elsewhere would not be tame, so these cannot be read or are zero. */
	if (one_in(200)) {
		counted(ioctl(fd, request, ANY_OF(char *, NULL, areas + 2 * AREA_SIZE,
						  areas + 3 * AREA_SIZE - 4)));
		return false;
	}
	if (!counted(ioctl(fd, request, areas)))
		return false;
	memcpy(args, areas, size);
	return true;
}
