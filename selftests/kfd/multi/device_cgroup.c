// SPDX-License-Identifier: GPL-2.0
/* A device cgroup that denies a render node hides that GPU, and only that one. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "kt_harness.h"

#define CGROUP "/sys/fs/cgroup/rkfd-device-test"
#define DRM_MAJOR 226

#define LOAD_FIELD(field) { BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, \
			    offsetof(struct bpf_cgroup_dev_ctx, field) }
#define SKIP_UNLESS(value, count) { BPF_JMP | BPF_JNE | BPF_K, BPF_REG_2, 0, count, value }
#define SET_ALLOWED(allowed) { BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, allowed }

static int deny_render_node(uint32_t minor)
{
	struct bpf_insn code[] = {
		SET_ALLOWED(true),
		LOAD_FIELD(major), SKIP_UNLESS(DRM_MAJOR, 3),
		LOAD_FIELD(minor), SKIP_UNLESS(minor, 1),
		SET_ALLOWED(false),
		{ BPF_JMP | BPF_EXIT },
	};
	union bpf_attr load, attach;

	memset(&load, 0, sizeof(load));
	load.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
	load.insns = (uintptr_t)code;
	load.insn_cnt = ARRAY_SIZE(code);
	load.license = (uintptr_t)"GPL";
	memset(&attach, 0, sizeof(attach));
	attach.attach_type = BPF_CGROUP_DEVICE;
	attach.target_fd = open(CGROUP, O_DIRECTORY);
	attach.attach_bpf_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	return syscall(SYS_bpf, BPF_PROG_ATTACH, &attach, sizeof(attach)) ? -errno : 0;
}

FIXTURE(confined) {
	unsigned int gpus, hidden_node;
	uint32_t hidden_id;
	int hidden_render_fd;
};

FIXTURE_SETUP(confined)
{
	self->gpus = kt_gpu_count();
	self->hidden_node = kt_gpu_node(0);
	self->hidden_id = kt_node_gpu_id(self->hidden_node);
	self->hidden_render_fd = kt_open_render_node(self->hidden_node);
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	ASSERT_EQ(0, deny_render_node(kt_node_property(self->hidden_node, "drm_render_minor")));
	ASSERT_EQ(0, kt_write_file("0", CGROUP "/cgroup.procs"));
}

FIXTURE_TEARDOWN_PARENT(confined)
{
	EXPECT_EQ(0, rmdir(CGROUP));
}

TEST_F(confined, topology)
{
	char text[KT_PAGE];

	EXPECT_RESULT("gpu_id", -EPERM, kt_read_file(text, sizeof(text),
						     KT_TOPOLOGY "/nodes/%u/gpu_id",
						     self->hidden_node));
	EXPECT_RESULT("properties", -EPERM,
		      kt_read_file(text, sizeof(text), KT_TOPOLOGY "/nodes/%u/properties",
				   self->hidden_node));
	EXPECT_EQ(self->gpus - 1, kt_gpu_count());
}

TEST_F(confined, ioctls)
{
	struct kfd_ioctl_get_process_apertures_args apertures;

	ASSERT_EQ(0, kt_ioctl(AMDKFD_IOC_GET_PROCESS_APERTURES, &apertures));
	EXPECT_EQ(self->gpus - 1, apertures.num_of_nodes);
	EXPECT_NE(self->hidden_id, apertures.process_apertures[0].gpu_id);
	EXPECT_RESULT("acquire", -EINVAL,
		      KT_IOCTL(ACQUIRE_VM, acquire_vm, .gpu_id = self->hidden_id,
						   .drm_fd = self->hidden_render_fd));
	EXPECT_RESULT("available", -EINVAL,
		      KT_IOCTL(AVAILABLE_MEMORY, get_available_memory, .gpu_id = self->hidden_id));
	EXPECT_RESULT("other_gpu", 0, kt_finish(kt_queue(kt_gpu(0), KT_AQL)));
}

TEST_HARNESS_MAIN
