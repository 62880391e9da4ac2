// SPDX-License-Identifier: GPL-2.0
/* Shims for devices, tasks, sysfs and work items. */

#include <linux/compat.h>
#include <linux/devcoredump.h>
#include <linux/device_cgroup.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/sched.h>
#include <linux/sched/exec_state.h>
#include <linux/smp.h>
#include <linux/sysfs.h>
#include <linux/topology.h>
#include <linux/uaccess.h>
#include <linux/user_namespace.h>
#include <linux/vmstat.h>
#include <linux/workqueue.h>

#include "shim.h"

shim bool rkfd_in_compat_syscall(void)
{
	return in_compat_syscall();
}

shim bool rkfd_access_ok(unsigned long address, size_t size)
{
	return access_ok((const void __user *)address, size);
}

shim void rkfd_current_name(char *name, size_t size)
{
	strscpy_pad(name, current->group_leader->comm, size);
}

shim pid_t rkfd_current_tgid(void)
{
	return current->tgid;
}

shim bool rkfd_current_was_killed(void)
{
	/* Other threads of a process that calls exit() are killed too, but with no signal's code. */
	return (current->flags & PF_SIGNALED) && (current->signal->group_exit_code & 0x7f);
}

shim bool rkfd_current_is_bare_kthread(void)
{
	return current->flags & PF_KTHREAD && !current->mm;
}

shim bool rkfd_capable(int capability)
{
	return ns_capable_noaudit(&init_user_ns, capability);
}

shim bool rkfd_task_is_dumpable(struct task_struct *task)
{
	/* Pairs with commit_creds(): a task that has dropped its rights is seen as undumpable. */
	smp_rmb();
	guard(rcu)();
	return READ_ONCE(rcu_dereference(task->exec_state)->dumpable) == TASK_DUMPABLE_OWNER;
}

shim u32 rkfd_current_user(void)
{
	kuid_t uid = current_uid();

	/* A container that root made holds users of its own. */
	for (struct user_namespace *ns = current_user_ns(); ns->parent; ns = ns->parent) {
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	}
	return __kuid_val(uid);
}

shim int rkfd_devcgroup_check_char(u32 major, u32 minor)
{
	return devcgroup_check_permission(DEVCG_DEV_CHAR, major, minor,
					  DEVCG_ACC_READ | DEVCG_ACC_WRITE);
}

shim void rkfd_sysfs_attr_init(struct kobj_attribute *attribute, typeof(attribute->show) show)
{
	sysfs_attr_init(&attribute->attr);
	attribute->show = show;
}

shim struct kobject *rkfd_module_kobject(void)
{
	return &THIS_MODULE->mkobj.kobj;
}

shim void rkfd_init_delayed_work(struct delayed_work *work, work_func_t func,
				 struct lock_class_key *class)
{
	INIT_DELAYED_WORK(work, func);
	lockdep_init_map(&work->work.lockdep_map, "rkfd_work", class, 0);
}

shim void rkfd_mod_delayed_work(struct delayed_work *work, bool urgent, unsigned long delay)
{
	mod_delayed_work(urgent ? system_highpri_wq : system_dfl_wq, work, delay);
}

shim void rkfd_queue_delayed_work(struct delayed_work *work, bool urgent, unsigned long delay)
{
	queue_delayed_work(urgent ? system_highpri_wq : system_dfl_wq, work, delay);
}

shim void rkfd_dev_coredumpv(struct device *dev, void *data, size_t size)
{
	dev_coredumpv(dev, data, size, GFP_KERNEL);
}

shim void rkfd_dev_coredump_put(struct device *dev)
{
	dev_coredump_put(dev);
}

shim int rkfd_next_online_node(int after)
{
	return next_node(after, node_online_map) < MAX_NUMNODES ?
		next_node(after, node_online_map) : -1;
}

shim unsigned int rkfd_node_cpus(int node)
{
	return cpumask_weight(cpumask_of_node(node));
}

shim u32 rkfd_node_first_apic_id(int node)
{
	return rkfd_node_cpus(node) ? cpu_physical_id(cpumask_first(cpumask_of_node(node))) : 0;
}

shim unsigned long rkfd_node_pages(int node)
{
	return node_present_pages(node);
}

shim int rkfd_dev_to_node(struct device *dev)
{
	return dev_to_node(dev);
}

shim unsigned int rkfd_cpu_khz(void)
{
	return cpu_khz;
}

shim int rkfd_pci_domain(struct pci_dev *pdev)
{
	return pci_domain_nr(pdev->bus);
}
