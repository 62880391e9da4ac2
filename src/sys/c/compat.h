/* SPDX-License-Identifier: GPL-2.0 */
/* C interfaces that differ between kernels. Kbuild defines has_NAME for those that are there. */
#ifndef RKFD_COMPAT_H
#define RKFD_COMPAT_H

#include <linux/cgroup_dmem.h>
#include <linux/hmm.h>

#ifdef has_hmm_range_fault_unlocked_timeout
#define rkfd_hmm_fault_unlocked hmm_range_fault_unlocked_timeout
#else
int rkfd_hmm_fault_unlocked(struct hmm_range *range, unsigned long timeout);
#endif

#ifdef has_dmem_cgroup_init
#define RKFD_DMEM_REGION(bytes) (&(struct dmem_cgroup_init){ .size = (bytes) })
#else
#define RKFD_DMEM_REGION(bytes) (bytes)
#endif

#endif
