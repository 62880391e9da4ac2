// SPDX-License-Identifier: GPL-2.0
/* Actions on the CPU's mappings, which the driver either serves or follows. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "calls.h"

#define DOORBELL_OFFSET (3ul << 62)
#define GPU_ID_SHIFT 46

static int any_protection(void)
{
	return one_in(4) ? random_below(8) : PROT_READ | PROT_WRITE;
}

static void map_file(void *address, size_t size, int fd, uint64_t offset)
{
	if (one_in(8))
		size = any_size();
	if (one_in(8))
		offset ^= KT_PAGE << random_below(52);
	counted((long)mmap(address, size, any_protection(),
			   (one_in(8) ? MAP_PRIVATE : MAP_SHARED) | MAP_FIXED, fd, offset));
}

static void map_buffer(void)
{
	struct slot slot = *any_slot();

	map_file((void *)slot.address, slot.size % SLOT_SIZE,
		 (one_in(8) ? any_gpu() : slot.gpu)->render_fd, slot.offset);
}

static void map_dmabuf(void)
{
	map_file(any_range().start, KT_PAGE, pick(&dmabufs), random_below(2) * KT_PAGE);
}

static void map_registers(void)
{
	uint64_t offset = (uint64_t)any_gpu()->id << GPU_ID_SHIFT;

	if (one_in(2))
		map_file(any_range().start, KT_PAGE, kt_fd(), offset);
	else
		map_file(any_range().start, 2 * KT_PAGE, kt_fd(), offset | DOORBELL_OFFSET);
}

static void unmap(void)
{
	struct range range = any_range();

	counted(munmap(range.start, range.size));
}

static void protect(void)
{
	struct range range = any_range();

	counted(mprotect(range.start, range.size, any_protection()));
}

static void advise(void)
{
	struct range range = any_range();

	counted(madvise(range.start, range.size,
			ANY_OF(int, MADV_DONTNEED, MADV_FREE, MADV_REMOVE, MADV_PAGEOUT,
			       MADV_DOFORK,
			       MADV_HUGEPAGE, MADV_POPULATE_WRITE)));
}

static void move(void)
{
	struct range range = any_range();

	counted((long)mremap(range.start, range.size, one_in(4) ? any_size() : range.size,
			     MREMAP_MAYMOVE | MREMAP_FIXED, any_slot()->address));
}

/* The kernel does the access, so a fault is an error and not a signal. */
static void touch(void)
{
	counted(syscall(SYS_getrandom, any_range().start + 8 * random_below(8), 8, GRND_INSECURE));
}

static void touch_as_debugger(void)
{
	int fd = open("/proc/self/mem", O_RDWR);
	off_t address = (uintptr_t)any_range().start + random_below(KT_PAGE);
	size_t size = random_below(64);

	counted(one_in(2) ? pread(fd, scratch(), size, address) :
			    pwrite(fd, scratch(), size, address));
	close(fd);
}

const struct action mapping_actions[] = {
	{ map_buffer, 4 },
	{ map_dmabuf, 1 },
	{ map_registers, 1 },
	{ unmap, 1 },
	{ protect, 1 },
	{ advise, 2 },
	{ move, 1 },
	{ touch, 6 },
	{ touch_as_debugger, 1 },
	{}
};
