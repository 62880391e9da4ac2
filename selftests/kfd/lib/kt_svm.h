/* SPDX-License-Identifier: GPL-2.0 */
/* For tests of shared virtual memory. */
#ifndef KT_SVM_H
#define KT_SVM_H

#include "kt.h"

#define KT_SYSTEM KFD_IOCTL_SVM_LOCATION_SYSMEM
#define KT_ATTR(name, value) { KFD_IOCTL_SVM_ATTR_##name, value }
#define KT_FLAG(name) KFD_IOCTL_SVM_FLAG_##name

/* Makes the ioctl, and leaves its answers in @attributes. */
int kt_svm(uint32_t op, const void *start, size_t size, struct kfd_ioctl_svm_attribute *attributes,
	   size_t count);
#define KT_SVM(op, start, size, ...) ({							\
	struct kfd_ioctl_svm_attribute kt_all[] = { __VA_ARGS__ };			\
											\
	kt_svm(KFD_IOCTL_SVM_OP_##op, start, size, kt_all, sizeof(kt_all) / sizeof(*kt_all)); \
})
/* KT_SVM_SET(memory, size, KT_ATTR(ACCESS, gpu->id), KT_ATTR(GRANULARITY, 0)) */
#define KT_SVM_SET(...) KT_SVM(SET_ATTR, __VA_ARGS__)

/* The value of one attribute, and the KFD_IOCTL_SVM_ATTR_* that says how @gpu reaches the range. */
uint32_t kt_svm_value(const void *start, size_t size, uint32_t type);
uint32_t kt_svm_reach(const void *start, size_t size, const struct kt_gpu *gpu);
void kt_prefetch(const void *start, size_t size, uint32_t location);

/* Acquires every GPU, and sets the mode. Returns the first GPU. Skips the test if one lacks XNACK. */
struct kt_gpu *kt_xnack(bool on);

/* Private anonymous memory that nothing has touched, placed as by kt_reserve(). */
void *kt_anonymous(size_t size);
/* The same, which @gpu may use. */
void *kt_managed(const struct kt_gpu *gpu, size_t size);
/* The bytes of a range that are in some device's memory, as the CPU's page tables say. */
size_t kt_bytes_in_vram(const void *start, size_t size);

/* Reads a byte, as the body of a child. */
int kt_touch(void *address);

/* Has @queue copy the range, and counts the words that are not of kt_pattern_fill()'s @seed. */
size_t kt_gpu_pattern_errors(struct kt_queue *queue, const void *start, size_t size, uint32_t seed);

/* For rkfd alone: what observers see of the caller on @gpu. */
struct rkfd_svm_status kt_svm_status(const struct kt_gpu *gpu);

#endif
