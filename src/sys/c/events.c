// SPDX-License-Identifier: GPL-2.0
/* Shims for anonymous files. */

#include <linux/anon_inodes.h>
#include <linux/fs.h>

#include "shim.h"

/* FMODE_NOWAIT lets io_uring wait by polling instead of in a thread. */
shim struct file *rkfd_anon_stream_file(const char *name, const struct file_operations *fops,
					void *private, int flags)
{
	return anon_inode_getfile_fmode(name, fops, private, flags, FMODE_STREAM | FMODE_NOWAIT);
}

shim bool rkfd_kiocb_may_block(const struct kiocb *iocb)
{
	return !(iocb->ki_flags & IOCB_NOWAIT) && !(iocb->ki_filp->f_flags & O_NONBLOCK);
}
