// SPDX-License-Identifier: GPL-2.0
/* Actions on shared virtual memory. It lies in the slots, so all other actions meet it. */
#include <alloca.h>
#include <sys/mman.h>

#include "calls.h"

#define MOST_ATTRIBUTES 4

static void map_memory(void)
{
	struct slot *slot = vacate_slot();

	slot->size = any_size();
	counted((long)mmap((void *)slot->address, slot->size, PROT_READ | PROT_WRITE,
			   (one_in(4) ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_FIXED |
			   (one_in(2) ? MAP_POPULATE : 0), -1, 0));
}

static struct kfd_ioctl_svm_attribute any_attribute(void)
{
	uint32_t type = one_in(3) ? KFD_IOCTL_SVM_ATTR_PREFETCH_LOC : random_below(8);
	uint32_t value = any_gpu()->id;

	if (type >= KFD_IOCTL_SVM_ATTR_SET_FLAGS)
		value = random_below(256);
	else if (type <= KFD_IOCTL_SVM_ATTR_PREFETCH_LOC && one_in(3))
		value = ANY_OF(uint32_t, KFD_IOCTL_SVM_LOCATION_SYSMEM,
			       KFD_IOCTL_SVM_LOCATION_UNDEFINED);
	return (struct kfd_ioctl_svm_attribute){ type, value };
}

static void set_or_get_attributes(void)
{
	struct range range = any_range();
	struct kfd_ioctl_svm_args *args = alloca(sizeof(*args) + MOST_ATTRIBUTES * sizeof(*args->attrs));

	*args = (struct kfd_ioctl_svm_args){
		(uintptr_t)range.start, range.size,
		one_in(4) ? KFD_IOCTL_SVM_OP_GET_ATTR : KFD_IOCTL_SVM_OP_SET_ATTR,
		1 + random_below(MOST_ATTRIBUTES),
	};
	for (size_t i = 0; i < args->nattr; i++)
		args->attrs[i] = any_attribute();
	call(kt_fd(), AMDKFD_IOC_SVM + (args->nattr * sizeof(*args->attrs) << _IOC_SIZESHIFT), args);
}

const struct action svm_actions[] = {
	{ map_memory, 4 },
	{ set_or_get_attributes, 25 },
	{}
};
