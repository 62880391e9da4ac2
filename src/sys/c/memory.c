// SPDX-License-Identifier: GPL-2.0
/* Shims for pages, mappings, MMU notifiers and cgroups. */

#include <linux/cgroup.h>
#include <linux/cgroup_dmem.h>
#include <linux/dma-mapping.h>
#include <linux/hmm.h>
#include <linux/io.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/userfaultfd_k.h>

#include "compat.h"
#include "shim.h"

/* Neither kind of request calls the OOM killer, and a large one does not even reclaim. */
#define RKFD_GFP_BASE (GFP_USER | __GFP_ACCOUNT | __GFP_COMP | __GFP_NOWARN)
#define RKFD_GFP(order) \
	((order) ? RKFD_GFP_BASE & ~__GFP_RECLAIM : RKFD_GFP_BASE | __GFP_RETRY_MAYFAIL)

shim void *rkfd_alloc_pages(unsigned int order, bool zero)
{
	return (void *)__get_free_pages(RKFD_GFP(order) | (zero ? __GFP_ZERO : 0), order);
}

shim bool rkfd_all_pages_come_zeroed(void)
{
	return want_init_on_alloc(0) || want_init_on_free();
}

shim u64 rkfd_virt_to_phys(void *address)
{
	return virt_to_phys(address);
}

shim void *rkfd_phys_to_virt(u64 address)
{
	return phys_to_virt(address);
}

shim unsigned long rkfd_totalram_pages(void)
{
	return totalram_pages();
}

shim bool rkfd_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

shim void rkfd_cond_resched(void)
{
	cond_resched();
}

shim void *rkfd_ioremap_wc(u64 address, size_t size)
{
	return (void __force *)ioremap_wc(address, size);
}

shim int rkfd_dma_mapping_error(struct device *dev, dma_addr_t address)
{
	return dma_mapping_error(dev, address);
}

/* Linux 7.2's bindings give VM_MAYSHARE the value of VM_MAYEXEC. */
shim bool rkfd_vma_may_share(struct vm_area_struct *vma)
{
	return vma->vm_flags & VM_MAYSHARE;
}

shim void rkfd_vma_set_pfnmap(struct vm_area_struct *vma)
{
	vm_flags_set(vma, VM_PFNMAP);
}

shim pgprot_t rkfd_pgprot_writecombine(pgprot_t prot)
{
	return pgprot_writecombine(prot);
}

shim pgprot_t rkfd_pgprot_noncached(pgprot_t prot)
{
	return pgprot_noncached(prot);
}

shim bool rkfd_notifier_range_blockable(const struct mmu_notifier_range *range)
{
	return mmu_notifier_range_blockable(range);
}

shim void rkfd_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

shim bool rkfd_vma_is_heap_or_stack(struct vm_area_struct *vma)
{
	return vma_is_initial_heap(vma) || vma_is_initial_stack(vma);
}

static int fault_range(struct hmm_range *range, bool locked)
{
	unsigned long timeout = msecs_to_jiffies(HMM_RANGE_DEFAULT_TIMEOUT), end = jiffies + timeout;
	struct vm_area_struct *vma;
	int result;

	if (!locked)
		return rkfd_hmm_fault_unlocked(range, timeout);
	do {
		range->notifier_seq = mmu_interval_read_begin(range->notifier);
		result = hmm_range_fault(range);
	} while (result == -EBUSY && time_before(jiffies, end));
	/* userfaultfd cannot be asked under the lock, so such a page is no hole. */
	vma = vma_lookup(range->notifier->mm, range->start);
	return result == -EFAULT && vma && userfaultfd_armed(vma) ? -EAGAIN : result;
}

/* "need" is 0 to only look, 1 to read and 2 to write. */
shim int rkfd_hmm_fault(struct mmu_interval_notifier *notifier, unsigned long start,
			unsigned long *pfns, size_t count, u8 need, void *owner, bool locked)
{
	struct hmm_range range = {
		.notifier = notifier,
		.start = start,
		.end = start + count * PAGE_SIZE,
		.hmm_pfns = pfns,
		.default_flags = (need > 0 ? HMM_PFN_REQ_FAULT : 0) | (need > 1 ? HMM_PFN_REQ_WRITE : 0),
		.dev_private_owner = owner,
	};
	int result = fault_range(&range, locked);

	/* The owner's pages are reported even if a fork shares them. Only RAM is copied on write. */
	for (size_t i = 0; !result && owner && need > 1 && i < count; i++) {
		if (!(pfns[i] & HMM_PFN_WRITE)) {
			range.dev_private_owner = NULL;
			return fault_range(&range, locked);
		}
	}
	return result;
}

/* Reclaim works for the whole machine, whichever task runs it. */
shim bool rkfd_current_works_for(struct mm_struct *mm)
{
	return current->mm == mm && !(current->flags & PF_MEMALLOC);
}

shim void rkfd_mm_add_page_table(struct mm_struct *mm, bool add)
{
	add ? mm_inc_nr_ptes(mm) : mm_dec_nr_ptes(mm);
}

/* Returns the first page frame after the folio. A file's folio is dirty whenever it is writable. */
shim unsigned long rkfd_dirty_memory_folio(unsigned long pfn)
{
	struct folio *folio = pfn_folio(pfn);

	if (!folio_test_dirty(folio) && (folio_test_anon(folio) || folio_test_swapbacked(folio)))
		folio_mark_dirty(folio);
	return folio_pfn(folio) + folio_nr_pages(folio);
}

const unsigned long rkfd_hmm_pfn_flags = HMM_PFN_FLAGS;

shim struct mem_cgroup *rkfd_memcg_of(struct mm_struct *mm)
{
	return get_mem_cgroup_from_mm(mm);
}

shim void rkfd_memcg_put(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}

shim struct mem_cgroup *rkfd_set_active_memcg(struct mem_cgroup *memcg)
{
	return set_active_memcg(memcg);
}

shim struct dmem_cgroup_region *rkfd_dmem_register(struct device *dev, u64 size)
{
	return dmem_cgroup_register_region(RKFD_DMEM_REGION(size), "drm/%s/vram", dev_name(dev));
}

shim void rkfd_dmem_unregister(struct dmem_cgroup_region *region)
{
	dmem_cgroup_unregister_region(region);
}

shim int rkfd_dmem_charge(struct dmem_cgroup_region *region, u64 size,
			  struct dmem_cgroup_pool_state **pool)
{
	return dmem_cgroup_try_charge(region, size, pool, NULL);
}

shim bool rkfd_shares_dmem_cgroup(struct task_struct *task)
{
#ifdef CONFIG_CGROUP_DMEM
	guard(rcu)();
	return task_css(task, dmem_cgrp_id) == task_css(current, dmem_cgrp_id);
#else
	return true;
#endif
}

shim void rkfd_dmem_uncharge(struct dmem_cgroup_pool_state *pool, u64 size)
{
	dmem_cgroup_uncharge(pool, size);
}
