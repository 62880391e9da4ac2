/* SPDX-License-Identifier: GPL-2.0 */
/* What the GPU kernels and the programs that launch them both need to know. */
#ifndef KT_KERNELS_H
#define KT_KERNELS_H

/* Work-items in every workgroup: one wave. */
#define KT_WORKGROUP 64

/* Lets the host watch and end a kernel that would otherwise run for ever. */
struct kt_control {
	unsigned int release;	/* set by the host to end the kernel */
	unsigned int started;	/* workgroups that have begun */
	unsigned int finished;	/* workgroups that have ended */
	unsigned int beats;	/* turns of the loop, over all workgroups */
};

/* What one work-item of "churn" leaves behind. */
struct kt_churn {
	unsigned int turns;
	unsigned int in_register;
	unsigned int in_lds;
};

/* The step that looping kernels repeat. Its result depends on every turn. */
static inline unsigned int kt_step(unsigned int state)
{
	return state * 1664525u + 1013904223u;
}

#endif
