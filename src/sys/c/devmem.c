// SPDX-License-Identifier: GPL-2.0
/* Shims for device-private pages and their migration. */

#include <linux/ioport.h>
#include <linux/mempolicy.h>
#include <linux/memremap.h>
#include <linux/migrate.h>
#include <linux/mm.h>
#include <linux/pagemap.h>

#include "shim.h"

/* src/sys/migrate.rs repeats these. */
static_assert(sizeof(struct migrate_vma) <= 12 * sizeof(long));
static_assert(MIGRATE_PFN_VALID == 1 && MIGRATE_PFN_MIGRATE == 2 && MIGRATE_PFN_SHIFT == 6);
static_assert(1 << PMD_ORDER == 512);

shim struct resource *rkfd_devmem_request(u64 size)
{
	return request_free_mem_region(&iomem_resource, size, KBUILD_MODNAME);
}

shim void rkfd_devmem_release(u64 start, u64 size)
{
	release_mem_region(start, size);
}

shim int rkfd_devmem_map(struct dev_pagemap *pgmap, u64 start, u64 size,
			 const struct dev_pagemap_ops *ops, void *owner)
{
	pgmap->type = MEMORY_DEVICE_PRIVATE;
	pgmap->range = DEFINE_RANGE(start, start + size - 1);
	pgmap->nr_range = 1;
	pgmap->ops = ops;
	pgmap->owner = owner;
	return PTR_ERR_OR_ZERO(memremap_pages(pgmap, NUMA_NO_NODE));
}

/* Takes and locks the page, unless it is in use. */
shim bool rkfd_devmem_page_get(unsigned long pfn, struct dev_pagemap *pgmap, void *data)
{
	struct page *page = pfn_to_page(pfn);

	if (page_ref_count(page) || smp_load_acquire(&page->zone_device_data))
		return false;
	page->zone_device_data = data;
	zone_device_page_init(page, pgmap, 0);
	return true;
}

shim void rkfd_devmem_page_put(unsigned long pfn)
{
	folio_unlock(pfn_folio(pfn));
	folio_put(pfn_folio(pfn));
}

shim void *rkfd_devmem_page_data(struct page *page)
{
	return page->zone_device_data;
}

shim void *rkfd_devmem_pfn_data(unsigned long pfn)
{
	return pfn_to_page(pfn)->zone_device_data;
}

/* Returns the data of a page that is being freed, which can be taken again from here on. */
shim void *rkfd_devmem_take_data(struct folio *folio)
{
	return xchg(&folio->page.zone_device_data, NULL);
}

shim struct vm_area_struct *rkfd_fault_vma(struct vm_fault *vmf)
{
	return vmf->vma;
}

shim unsigned long rkfd_fault_address(struct vm_fault *vmf)
{
	return vmf->address;
}

/* "entries" holds both arrays. */
shim int rkfd_migrate_vma_setup(struct migrate_vma *migrate, struct vm_area_struct *vma,
				unsigned long start, unsigned long *entries, size_t count,
				void *owner, bool from_device, struct page *fault_page)
{
	*migrate = (struct migrate_vma){
		.vma = vma,
		.start = start,
		.end = start + count * PAGE_SIZE,
		.src = entries,
		.dst = entries + count,
		.pgmap_owner = owner,
		.flags = from_device ? MIGRATE_VMA_SELECT_DEVICE_PRIVATE : MIGRATE_VMA_SELECT_SYSTEM,
		.fault_page = fault_page,
	};
	return migrate_vma_setup(migrate);
}

/* A locked page as an entry of the target array, or zero. It inherits the old page's charge. */
shim unsigned long rkfd_migrate_alloc(struct vm_area_struct *vma, unsigned long address)
{
	struct folio *folio = vma ? vma_alloc_folio(GFP_HIGHUSER_MOVABLE, 0, vma, address) :
				    folio_alloc(GFP_HIGHUSER_MOVABLE, 0);

	if (!folio)
		return 0;
	folio_lock(folio);
	return migrate_pfn(folio_pfn(folio));
}

/* Fills a large page's worth of targets with adjacent small pages, if those are at hand. */
shim bool rkfd_migrate_alloc_adjacent(struct vm_area_struct *vma, unsigned long *targets)
{
	gfp_t gfp = (GFP_HIGHUSER_MOVABLE | __GFP_NOWARN) & ~__GFP_RECLAIM;
	struct page *page = vma && vma_policy(vma) ? NULL : alloc_pages(gfp, PMD_ORDER);

	if (!page)
		return false;
	split_page(page, PMD_ORDER);
	for (int i = 0; i < 1 << PMD_ORDER; i++, page++) {
		lock_page(page);
		targets[i] = migrate_pfn(page_to_pfn(page));
	}
	return true;
}
