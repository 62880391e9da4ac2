// SPDX-License-Identifier: GPL-2.0
/* Shims for what a debugger does to another task. */

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/pid_namespace.h>
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/uio.h>

#include "shim.h"

shim struct task_struct *rkfd_get_task_by_vpid(pid_t number)
{
	guard(rcu)();
	return get_pid_task(find_vpid(number), PIDTYPE_PID);
}

shim bool rkfd_current_traces(struct task_struct *task)
{
	struct task_struct *tracer;

	guard(rcu)();
	tracer = ptrace_parent(task);
	return tracer && same_thread_group(tracer, current);
}

shim struct pid *rkfd_get_pid(struct pid *pid)
{
	return get_pid(pid);
}

shim bool rkfd_is_traced(struct task_struct *task)
{
	return READ_ONCE(task->ptrace);
}

shim pid_t rkfd_own_tgid(struct task_struct *task)
{
	struct pid_namespace *namespace;

	guard(rcu)();
	namespace = task_active_pid_ns(task);
	return namespace ? task_tgid_nr_ns(task, namespace) : 0;
}

/* access_remote_vm() is not exported. The lock keeps exec() from giving @task another mm. */
shim int rkfd_write_task_mm(struct task_struct *task, struct mm_struct *mm, unsigned long address,
			    const void *bytes, int count)
{
	int result = down_read_killable(&task->signal->exec_update_lock);

	if (result)
		return result;
	if (READ_ONCE(task->mm) != mm)
		result = -ESRCH;
	else if (access_process_vm(task, address, (void *)bytes, count, FOLL_WRITE) != count)
		result = -EFAULT;
	up_read(&task->signal->exec_update_lock);
	return result;
}

shim bool rkfd_is_pipe_or_socket(struct file *file)
{
	return S_ISFIFO(file_inode(file)->i_mode) || S_ISSOCK(file_inode(file)->i_mode);
}

shim ssize_t rkfd_write_nowait(struct file *file, const void *bytes, size_t count)
{
	struct kvec vector = { .iov_base = (void *)bytes, .iov_len = count };
	struct iov_iter iter;
	struct kiocb kiocb;

	init_sync_kiocb(&kiocb, file);
	kiocb.ki_flags |= IOCB_NOWAIT;
	iov_iter_kvec(&iter, ITER_SOURCE, &vector, 1, count);
	return vfs_iocb_iter_write(file, &kiocb, &iter);
}
