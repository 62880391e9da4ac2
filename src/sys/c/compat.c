// SPDX-License-Identifier: GPL-2.0
/* Shims for src/sys/compat, and what memory.c needs of a newer kernel. */

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/srcu.h>
#include <linux/userfaultfd_k.h>
#include <linux/wait.h>

#include "compat.h"
#include "shim.h"

#ifndef has_dma_mb
shim void rkfd_dma_barrier(bool reads, bool writes)
{
	if (reads && writes)
		dma_mb();
	else if (reads)
		dma_rmb();
	else
		dma_wmb();
}

shim void rkfd_mb(void)
{
	mb();
}
#endif

#ifndef has_SpinLockIrqBackend
shim unsigned long rkfd_spin_lock_irqsave(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	return flags;
}

shim bool rkfd_spin_trylock_irqsave(spinlock_t *lock, unsigned long *flags)
{
	return spin_trylock_irqsave(lock, *flags);
}

shim void rkfd_spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	spin_unlock_irqrestore(lock, flags);
}
#endif

#ifndef has_PollCondVarBox
struct rkfd_poll_queue {
	struct wait_queue_head waiters;
	struct rcu_head rcu;
};

shim void rkfd_free_poll_queue(struct rkfd_poll_queue *queue)
{
	wake_up_pollfree(&queue->waiters);
	kfree_rcu(queue, rcu);
}
#endif

#ifndef has_new_srcu
shim int rkfd_init_srcu(struct srcu_struct *srcu)
{
	return init_srcu_struct(srcu);
}

shim int rkfd_srcu_read_lock(struct srcu_struct *srcu)
{
	return srcu_read_lock(srcu);
}

shim void rkfd_srcu_read_unlock(struct srcu_struct *srcu, int index)
{
	srcu_read_unlock(srcu, index);
}
#endif

#ifndef has_hmm_range_fault_unlocked_timeout
/* hmm_range_fault() never drops the lock, which userfaultfd needs. Returns whether to try again. */
static bool ask_userfaultfd(struct hmm_range *range)
{
	unsigned int flags = FAULT_FLAG_REMOTE;
	struct mm_struct *mm = range->notifier->mm;
	bool asked = false, unlocked;

	if (range->default_flags & HMM_PFN_REQ_WRITE)
		flags |= FAULT_FLAG_WRITE;
	for (unsigned long address = range->start; address < range->end; address += PAGE_SIZE) {
		struct vm_area_struct *vma = vma_lookup(mm, address);

		if (!vma)
			return false;
		if (!userfaultfd_armed(vma))
			continue;
		if (fixup_user_fault(mm, address, flags, &unlocked))
			return false;
		asked = true;
	}
	return asked;
}

int rkfd_hmm_fault_unlocked(struct hmm_range *range, unsigned long timeout)
{
	struct mm_struct *mm = range->notifier->mm;
	unsigned long end = jiffies + timeout;
	bool asked = false;
	int result;

	do {
		range->notifier_seq = mmu_interval_read_begin(range->notifier);
		if (mmap_read_lock_killable(mm))
			return -EINTR;
		result = hmm_range_fault(range);
		if (result == -EFAULT && !asked && ask_userfaultfd(range)) {
			asked = true;
			end = jiffies + timeout;
			result = -EBUSY;
		}
		mmap_read_unlock(mm);
	} while (result == -EBUSY && time_before(jiffies, end));
	return result;
}
#endif
